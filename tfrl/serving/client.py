"""A policy behind TF-Serving or `tfrl serve`. This module does not need TensorFlow."""

import logging
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import grpc
import numpy as np
from grpc import StatusCode

from tfrl.core.env_spec import Observations, batch_size
from tfrl.core.errors import InputError, RunError
from tfrl.core.policy import NEWEST, SignaturePolicy, VersionGone
from tfrl.exporting import messages, tensors
from tfrl.exporting.description import Description, describe_inputs
from tfrl.exporting.labels import checked_label

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_PASSING = (
    StatusCode.UNAVAILABLE,
    StatusCode.RESOURCE_EXHAUSTED,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.CANCELLED,
    StatusCode.NOT_FOUND,
)
# The second: TF-Serving put this request in a batch with another caller's wrong one.
_PASSING_CAUSES = (messages.UNKNOWN_LABEL, "from different tasks have different shapes")


class Client(SignaturePolicy):
    """Connects, waits until the model is ready, and learns its environment from it.

    `timeout` is the deadline of one request. `wait` is how long to keep trying, at the start and
    through a restart. `tls_ca` is a PEM file to trust in place of the system's roots. It
    follows the newest version, or that of a `label`, unless it is pinned to a `version`.
    """

    is_remote = True
    description: Description
    """The agent, the training step and the environment of the model."""
    version: int
    """The version that answered last."""

    def __init__(
        self,
        server: str = "127.0.0.1:8500",
        model: str = "pong",
        *,
        version: int | None = None,
        label: str | None = None,
        timeout: float = 5.0,
        wait: float = 20.0,
        tls: bool = False,
        tls_ca: str | Path | None = None,
        seed: int | None = None,
    ) -> None:
        if label is not None and version is not None:
            raise InputError("--label and --version each choose a version. Drop one.")
        self._server, self._model, self._pinned = server, model, version
        self._label = label if label is None else checked_label(label)
        self._timeout, self._wait = timeout, wait
        self._rng = np.random.default_rng(seed)
        self._latencies: deque[float] = deque(maxlen=100_000)
        self._tls = tls, tls_ca
        self._connect()
        try:
            self.description, self._newest = self._persistently(self._describe)
        except BaseException:
            self.close()
            raise
        self.spec = self.description.env_spec
        self._first, self.version = self.description, self._newest
        self._followed = {self._newest: self.description}

    def answer(self, inputs: Observations, sample: bool, wanted: list[str]) -> Observations:
        """One request for the whole batch."""
        return self.answer_from(NEWEST, inputs, sample, wanted)[0]

    def answer_from(
        self, version: int, inputs: Observations, sample: bool, wanted: list[str]
    ) -> tuple[Observations, int]:
        """The answer of the newest version, or of one that has answered before."""
        if not batch_size(inputs):  # With batching, each such request costs TF-Serving a thread.
            return self._persistently(lambda: self._no_rows(inputs, sample)), self.version
        return self._persistently(lambda: self._ask(version, inputs, sample, wanted))

    def latency_ms(self) -> dict[str, float]:
        """`p50` and `p99` of the answered requests, encoding and decoding included."""
        p50, p99 = 1000 * np.percentile(self._latencies or [np.nan], [50, 99])
        return {"p50": float(p50), "p99": float(p99)}

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def _connect(self) -> None:
        self._channel = _channel(self._server, *self._tls)
        self._predict = self._stub(messages.PREDICTION_SERVICE, "Predict", messages.PredictResponse)

    def _stub(self, service: str, method: str, response: Any) -> Any:
        path = f"/{service}/{method}"
        return self._channel.unary_unary(path, lambda x: x.SerializeToString(), response.FromString)

    def _ask(
        self, version: int, inputs: Observations, sample: bool, wanted: list[str]
    ) -> tuple[Observations, int]:
        started = time.perf_counter()
        request = self._followed.get(version, self.description).request(inputs, sample, self._rng)
        try:
            outputs, answered = self._call(version, *request, wanted)
        except grpc.RpcError as error:
            code = error.code()
            if version != NEWEST and code == StatusCode.NOT_FOUND:
                self._follow(NEWEST)  # This fails too while the server is only starting.
                if self._newest != version:
                    raise VersionGone(f"Version {version} of '{self._model}' is gone.") from None
            # A new version may be why: it can need other inputs.
            if version == NEWEST and code == StatusCode.INVALID_ARGUMENT and self._follow(NEWEST):
                return self._ask(version, inputs, sample, wanted)
            raise
        self._latencies.append(time.perf_counter() - started)
        if version == NEWEST and answered != self._newest:
            self._follow(answered)
        self.version = answered
        return outputs, answered

    def _no_rows(self, inputs: Observations, sample: bool) -> Observations:
        request = messages.GetModelMetadataRequest(metadata_field=["signature_def"])
        self._choose(request.model_spec, NEWEST)
        service, reply = messages.PREDICTION_SERVICE, messages.GetModelMetadataResponse
        found = self._stub(service, "GetModelMetadata", reply)(request, timeout=self._timeout)
        signatures = messages.SignatureDefMap.FromString(found.metadata["signature_def"].value)
        signature = signatures.signature_def["sample" if sample else messages.DEFAULT_SIGNATURE]
        outputs, choices = {}, sum(self.spec.sized_for(inputs).choices)
        for name, x in signature.outputs.items():
            sizes = [0, *(choices if size < 0 else size for size in tensors.shape_of(x)[1:])]
            shape = {"dim": [{"size": size} for size in sizes]}
            outputs[name] = tensors.decode(messages.TensorProto(dtype=x.dtype, tensor_shape=shape))
        return outputs

    def _choose(self, model_spec: Any, version: int) -> None:
        model_spec.name = self._model
        if (number := self._pinned if version == NEWEST else version) is not None:
            model_spec.version.value = number
        elif self._label:
            model_spec.version_label = self._label

    def _follow(self, version: int) -> bool:
        """Move to this version, and say whether it is another."""
        (new, version), old = self._describe(version), self.description
        # Against the first: that is what the caller was set up for, whatever came between.
        if change := new.breaking_change(self._first):
            raise RunError(
                f"Version {version} of '{self._model}' cannot follow version {self._newest}: "
                f"{change}. Start the client again, or pin it to the old version."
            )
        changed = version != self._newest or new != old
        if version != self._newest:
            log.info("Now playing version %d of %s.", version, self._model)
        self.description, self._newest, self._followed[version] = new, version, new
        return changed

    def _describe(self, version: int = NEWEST) -> tuple[Description, int]:
        origin = f"The model '{self._model}' at {self._server}"
        try:
            outputs, version = self._call(version, "describe", describe_inputs(), [])
        except grpc.RpcError as error:
            if error.code() == StatusCode.FAILED_PRECONDITION:
                raise InputError(f"{origin} cannot `describe` itself. Use `tfrl export`.") from None
            raise
        return Description.from_json(outputs.get("description", [b""])[0], origin), version

    def _call(
        self, version: int, signature: str, inputs: dict[str, np.ndarray], wanted: list[str]
    ) -> tuple[dict[str, np.ndarray], int]:
        request = messages.PredictRequest(output_filter=wanted)
        self._choose(request.model_spec, version)
        request.model_spec.signature_name = signature
        for name, values in inputs.items():
            tensors.encode(values, request.inputs[name])
        response = self._predict(request, timeout=self._timeout)
        try:
            outputs = {name: tensors.decode(x) for name, x in response.outputs.items()}
        except tensors.MalformedTensor as error:
            raise RunError(f"The server at {self._server} sent a bad tensor: {error}.") from None
        return outputs, response.model_spec.version.value

    def _persistently(self, attempt: Callable[[], Result]) -> Result:
        deadline, pause = time.monotonic() + self._wait, 0.02
        while True:
            try:
                return attempt()
            except grpc.RpcError as error:
                is_too_large = "larger than max" in str(error.details())
                may_pass = error.code() in _PASSING and not is_too_large
                may_pass |= any(x in str(error.details()) for x in _PASSING_CAUSES)
                if error.code() == StatusCode.DEADLINE_EXCEEDED:
                    # gRPC does not notice a connection that dies silently, as behind a NAT.
                    self._connect()
                if not may_pass or time.monotonic() + pause > deadline:
                    raise self._explained(error) from None
            time.sleep(pause)
            pause = min(2 * pause, 0.5)

    def _explained(self, error: grpc.RpcError) -> Exception:
        if messages.UNKNOWN_LABEL in str(error.details()):
            return InputError(
                f"The model '{self._model}' at {self._server} has no label '{self._label}'. Set it "
                f"with: tfrl label MODEL_DIR {self._label}=VERSION"
            )
        if error.code() == StatusCode.NOT_FOUND:
            which = "" if self._pinned is None else f"version {self._pinned} of the "
            return InputError(
                f"The server at {self._server} has no {which}model '{self._model}' ready"
                f"{self._status_report()}. Name one that it serves with --model."
            )
        if error.code() in (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED):
            cause = str(error.details()).rpartition("last error: ")[2]
            return RunError(
                f"No answer from a server at {self._server} for {self._wait:g} s ({cause}). "
                "Start one with `tfrl serve models`, or check --server and --tls."
            )
        return RunError(f"The server at {self._server} said {error.code().name}: {error.details()}")

    def _status_report(self) -> str:
        request = messages.GetModelStatusRequest(model_spec={"name": self._model})
        ask = self._stub(messages.MODEL_SERVICE, "GetModelStatus", messages.GetModelStatusResponse)
        try:
            versions = ask(request, timeout=self._timeout).model_version_status
        except grpc.RpcError as error:
            return f" ({error.details()})"
        state = messages.ModelVersionStatus.State.Name
        return f" ({', '.join(f'version {x.version} is {state(x.state)}' for x in versions)})"


def _channel(server: str, tls: bool, tls_ca: str | Path | None) -> grpc.Channel:
    if server.startswith(("http://", "https://")) or ":" not in server:
        raise InputError(f"The server should be HOST:PORT, such as 127.0.0.1:8500, not '{server}'.")
    options = [
        ("grpc.max_receive_message_length", messages.MAX_MESSAGE_BYTES),
        ("grpc.use_local_subchannel_pool", 1),  # Or a new channel would share the old connection.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 500),
    ]
    if server.startswith(("127.", "localhost:", "[::1]")):
        options.append(("grpc.enable_http_proxy", 0))
    if not (tls or tls_ca):
        return grpc.insecure_channel(server, options)
    try:
        roots = Path(tls_ca).read_bytes() if tls_ca else None
    except OSError as error:
        raise InputError(f"Cannot read the certificate {tls_ca}: {error.strerror}.") from None
    return grpc.secure_channel(server, grpc.ssl_channel_credentials(roots), options)
