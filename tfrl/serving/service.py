"""TF-Serving's three methods, with its status codes and its order of checks."""

import time
from collections.abc import Callable
from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from grpc import StatusCode

from tfrl.core.env_spec import Observations
from tfrl.core.errors import InputError
from tfrl.core.limits import MAX_REQUEST_ROWS
from tfrl.core.policy import require_finite
from tfrl.exporting import messages, tensors
from tfrl.serving.decisions import DecisionLogs
from tfrl.serving.model_manager import ModelManager, Version
from tfrl.serving.monitoring import Monitor

_ACTING_SIGNATURES = (messages.DEFAULT_SIGNATURE, "sample")


class Refusal(Exception):
    def __init__(self, message: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(message[:1024])
        self.code = code


class Service:
    def __init__(
        self,
        manager: ModelManager,
        tensor_content: bool,
        monitor: Monitor | None,
        decisions: DecisionLogs | None = None,
    ) -> None:
        self.monitor, self._decisions = monitor, decisions
        self._manager = manager
        self._tensor_content = tensor_content

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        prediction = {
            "Predict": _handler(self.predict, messages.PredictRequest),
            "GetModelMetadata": _handler(self.metadata, messages.GetModelMetadataRequest),
        }
        status = {"GetModelStatus": _handler(self.status, messages.GetModelStatusRequest)}
        return [
            grpc.method_handlers_generic_handler(messages.PREDICTION_SERVICE, prediction),
            grpc.method_handlers_generic_handler(messages.MODEL_SERVICE, status),
        ]

    def predict(self, request: Any) -> Any:
        response = messages.PredictResponse()
        wanted = list(request.output_filter)
        outputs = self.run(request, response, lambda infos: _decoded(request.inputs, infos), wanted)
        for key, values in outputs.items():
            tensors.encode(values, response.outputs[key], as_content=self._tensor_content)
        return response

    def run(
        self, request: Any, response: Any, read: Callable[[Any], Observations], wanted: list[str]
    ) -> Observations:
        """A prediction, over gRPC or REST. `read` gives the inputs for a signature's own."""
        started, status = time.perf_counter(), "INTERNAL"
        # A name that is not served is no label, or any caller could make series without end.
        model = request.model_spec.name if request.model_spec.name in self._manager.models else ""
        labels = model, ""
        try:
            version = self._find(request, response)
            labels = model, str(response.model_spec.version.value)
            name = request.model_spec.signature_name or messages.DEFAULT_SIGNATURE
            if name not in version.signatures.signature_def:
                message = f'Serving signature key "{name}" not found.'
                raise Refusal(message, StatusCode.FAILED_PRECONDITION)
            signature = version.signatures.signature_def[name]
            inputs = read(signature.inputs)
            wanted = _checked_filter(wanted, list(signature.outputs))
            outputs = _outputs(version, name, inputs)
            if self.monitor and version.spec and name in _ACTING_SIGNATURES:
                self.monitor.traffic(labels, version.spec.sized_for(inputs), inputs, outputs)
            if self._decisions and version.spec and name in _ACTING_SIGNATURES:
                number = response.model_spec.version.value
                self._decisions.add(model, number, version.spec, inputs, outputs)
            response.model_spec.signature_name, status = name, "OK"
            return {key: outputs[key] for key in wanted}
        except Refusal as refusal:
            status = refusal.code.name
            raise
        finally:
            if self.monitor:
                self.monitor.request(labels, status, time.perf_counter() - started)

    def metadata(self, request: Any) -> Any:
        if not request.metadata_field:
            raise Refusal("GetModelMetadataRequest must specify at least one metadata_field")
        for field in request.metadata_field:
            if field != "signature_def":
                raise Refusal(f"Metadata field {field} is not supported")
        response = messages.GetModelMetadataResponse()
        signatures = self._find(request, response).signatures
        response.metadata["signature_def"].type_url = messages.SIGNATURE_MAP_URL
        response.metadata["signature_def"].value = signatures.SerializeToString()
        return response

    def status(self, request: Any) -> Any:
        spec = _model_spec(request)
        versions = self._manager.models.get(spec.name, {})
        if spec.HasField("version"):
            number = spec.version.value
            if number not in versions:
                message = f"Could not find version {number} of model {spec.name}"
                raise Refusal(message, StatusCode.NOT_FOUND)
            versions = {number: versions[number]}
        elif not versions:
            served = ", ".join(sorted(self._manager.models)) or "nothing yet"
            message = f"Could not find any versions of model {spec.name}; this server has {served}"
            raise Refusal(message, StatusCode.NOT_FOUND)
        response = messages.GetModelStatusResponse()
        for number, version in sorted(versions.items(), reverse=True):
            entry = response.model_version_status.add(version=number, state=version.state)
            entry.status.error_code = StatusCode.UNKNOWN.value[0] if version.error else 0
            entry.status.error_message = version.error
        return response

    def _find(self, request: Any, response: Any) -> Version:
        """Look up the request's version, and name it in the response."""
        spec = _model_spec(request)
        if not spec.name:
            raise Refusal("ModelSpec has no name specified.")
        asked_for = spec.version.value if spec.HasField("version") else None
        if spec.HasField("version_label"):
            asked_for = self._manager.labels.get(spec.name, {}).get(spec.version_label)
            if asked_for is None:
                raise Refusal(f"{messages.UNKNOWN_LABEL}: {spec.version_label}")
        available, is_pinned = self._manager.available(spec.name), asked_for is not None
        number = max(available, default=-1) if asked_for is None else asked_for
        if number not in available:
            asked = f"Specific({spec.name}, {number})" if is_pinned else f"Latest({spec.name})"
            raise Refusal(f"Servable not found for request: {asked}", StatusCode.NOT_FOUND)
        response.model_spec.name, response.model_spec.version.value = spec.name, number
        return available[number]


def _model_spec(request: Any) -> Any:
    if not request.HasField("model_spec"):
        raise Refusal("Missing ModelSpec")
    return request.model_spec


def _handler(method: Any, request_type: Any) -> grpc.RpcMethodHandler:
    def handle(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(request).SerializeToString()
        except Refusal as refusal:
            code, message = refusal.code, str(refusal)
        context.abort(code, message)

    return grpc.unary_unary_rpc_method_handler(handle, request_type.FromString)


def check_shape(name: str, shape: list[int], info: Any) -> None:
    pattern = tensors.shape_of(info)
    fits = len(shape) == len(pattern) and all(
        allowed in (-1, size) for size, allowed in zip(shape, pattern, strict=True)
    )
    if not fits and not info.tensor_shape.unknown_rank:
        raise Refusal(f"Expects {name} to have the shape {pattern} but {shape} is provided")
    if shape and shape[0] > MAX_REQUEST_ROWS:
        raise Refusal(f"The batch of {name}, {shape[0]}, is over the limit of {MAX_REQUEST_ROWS}")


def _outputs(version: Version, signature: str, inputs: Observations) -> Observations:
    if len({values.shape[:1] for values in inputs.values()}) > 1:
        raise Refusal("All inputs must have the same batch size")
    assert version.model is not None
    run = version.model.run
    try:
        if version.spec and signature in _ACTING_SIGNATURES:
            inputs = inputs | version.spec.batch(inputs)
            if "noise" in inputs and not ((inputs["noise"] >= 0) & (inputs["noise"] <= 1)).all():
                raise Refusal("noise must be from 0 to 1")
            if "noise" in inputs and version.spec.picked:
                count = version.spec.sized_for(inputs).choices[0]
                if inputs["noise"].shape[1] != count:
                    raise Refusal(f"noise needs a number for each of the {count} choices")
            outputs = run(signature, inputs)
            require_finite(inputs, outputs)
            return outputs
        return run(signature, inputs)
    except InputError as error:
        raise Refusal(str(error)) from None
    except tf.errors.OpError as error:
        code = next(code for code in StatusCode if code.value[0] == error.error_code)
        raise Refusal(error.message, code) from None


def _decoded(given: Any, expected: Any) -> dict[str, np.ndarray]:
    if len(given) != len(expected):
        raise Refusal(
            f"input size does not match signature: {len(given)}!={len(expected)}. "
            f"Sent extra: {sorted(set(given) - set(expected))}. "
            f"Missing but required: {sorted(set(expected) - set(given))}."
        )
    inputs = {}
    for name, info in expected.items():
        if name not in given:
            raise Refusal(f"input tensor alias {name} not found in request; sent {sorted(given)}")
        tensor = given[name]
        if tensor.dtype != info.dtype:
            wanted, sent = tensors.type_name(info.dtype), tensors.type_name(tensor.dtype)
            raise Refusal(f"Expects {name} to be {wanted} but {sent} is provided")
        check_shape(name, tensors.shape_of(tensor), info)
        try:
            inputs[name] = tensors.decode(tensor)
        except tensors.MalformedTensor as error:
            raise Refusal(f"tensor parsing error: {name}: {error}") from None
    return inputs


def _checked_filter(asked: list[str], outputs: list[str]) -> list[str]:
    for name in asked:
        if name not in outputs:
            raise Refusal(f"output tensor alias not found in signature: {name}. Valid: {outputs}")
    if len(set(asked)) < len(asked):
        raise Refusal(f"duplicate output tensor alias in {asked}")
    return asked or outputs
