"""TF-Serving's three methods, with its status codes and its order of checks."""

from typing import Any

import grpc
import numpy as np
import tensorflow as tf
from grpc import StatusCode

from tfrl.serving.shelf import Shelf, Version
from tfrl.wire import messages, tensors

MAX_BATCH = 4096


class Refusal(Exception):
    def __init__(self, message: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(message[:1024])
        self.code = code


class Service:
    def __init__(self, shelf: Shelf, tensor_content: bool) -> None:
        self._shelf = shelf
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
        version = self._find(request, response)
        name = request.model_spec.signature_name or messages.DEFAULT_SIGNATURE
        if name not in version.signatures.signature_def:
            raise Refusal(
                f'Serving signature key "{name}" not found.', StatusCode.FAILED_PRECONDITION
            )
        signature = version.signatures.signature_def[name]
        inputs = _checked_inputs(request.inputs, signature.inputs)
        wanted = _checked_filter(list(request.output_filter), list(signature.outputs))
        assert version.model is not None
        try:
            outputs = version.model.run(name, inputs)
        except tf.errors.OpError as error:
            code = next(code for code in StatusCode if code.value[0] == error.error_code)
            raise Refusal(error.message, code) from None
        response.model_spec.signature_name = name
        for key in wanted:
            tensors.encode(outputs[key], response.outputs[key], as_content=self._tensor_content)
        return response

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
        if not request.HasField("model_spec"):
            raise Refusal("Missing ModelSpec")
        spec = request.model_spec
        versions = self._shelf.models.get(spec.name, {})
        if spec.HasField("version"):
            number = spec.version.value
            if number not in versions:
                message = f"Could not find version {number} of model {spec.name}"
                raise Refusal(message, StatusCode.NOT_FOUND)
            versions = {number: versions[number]}
        elif not versions:
            served = ", ".join(sorted(self._shelf.models)) or "nothing yet"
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
        if not request.HasField("model_spec"):
            raise Refusal("Missing ModelSpec")
        spec = request.model_spec
        if not spec.name:
            raise Refusal("ModelSpec has no name specified.")
        if spec.HasField("version_label"):
            raise Refusal(f"Unrecognized servable version label: {spec.version_label}")
        available = self._shelf.available(spec.name)
        is_pinned = spec.HasField("version")
        number = spec.version.value if is_pinned else max(available, default=-1)
        if number not in available:
            asked = f"Specific({spec.name}, {number})" if is_pinned else f"Latest({spec.name})"
            raise Refusal(f"Servable not found for request: {asked}", StatusCode.NOT_FOUND)
        response.model_spec.name, response.model_spec.version.value = spec.name, number
        return available[number]


def _handler(method: Any, request_type: Any) -> grpc.RpcMethodHandler:
    def handle(request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(request).SerializeToString()
        except Refusal as refusal:
            code, message = refusal.code, str(refusal)
        context.abort(code, message)

    return grpc.unary_unary_rpc_method_handler(handle, request_type.FromString)


def _checked_inputs(given: Any, expected: Any) -> dict[str, np.ndarray]:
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
        shape, pattern = tensors.shape_of(tensor), tensors.shape_of(info)
        fits = len(shape) == len(pattern) and all(
            allowed in (-1, size) for size, allowed in zip(shape, pattern, strict=True)
        )
        if not fits and not info.tensor_shape.unknown_rank:
            raise Refusal(f"Expects {name} to have the shape {pattern} but {shape} is provided")
        if shape and shape[0] > MAX_BATCH:
            raise Refusal(f"The batch of {name}, {shape[0]}, is over the limit of {MAX_BATCH}")
        try:
            inputs[name] = tensors.decode(tensor)
        except tensors.MalformedTensor as error:
            raise Refusal(f"tensor parsing error: {name}: {error}") from None
    if len({values.shape[:1] for values in inputs.values()}) > 1:
        raise Refusal("All inputs must have the same batch size")
    return inputs


def _checked_filter(asked: list[str], outputs: list[str]) -> list[str]:
    for name in asked:
        if name not in outputs:
            raise Refusal(f"output tensor alias not found in signature: {name}. Valid: {outputs}")
    if len(set(asked)) < len(asked):
        raise Refusal(f"duplicate output tensor alias in {asked}")
    return asked or outputs
