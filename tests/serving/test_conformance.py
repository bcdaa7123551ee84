"""TF-Serving's contract, through Google's own stubs. Nothing here imports tfrl's wire code.

It starts `tfrl serve`, unless TFRL_CONFORMANCE_SERVER gives the address of a server that has
models/pong loaded as "pong". TFRL_CONFORMANCE_MODELS, the folder that that server watches,
adds the version swap.
"""

import json
import os
import shutil
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from support import ROOT, serving, wait_for
from tensorflow_serving.apis import (
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
)

SHAPE = (24, 12, 3)
OBSERVATIONS = np.random.default_rng(0).integers(256, size=(2, *SHAPE), dtype=np.uint8)
AVAILABLE = get_model_status_pb2.ModelVersionStatus.AVAILABLE


class Server:
    def __init__(self, address, models):
        self.models = models
        self.channel = grpc.insecure_channel(address)
        self.prediction = prediction_service_pb2_grpc.PredictionServiceStub(self.channel)
        self.management = model_service_pb2_grpc.ModelServiceStub(self.channel)

    def predict(self, inputs=None, output_filter=(), **spec):
        inputs = {"observation": OBSERVATIONS} if inputs is None else inputs
        protos = {
            k: tf.make_tensor_proto(x) if isinstance(x, np.ndarray) else x
            for k, x in inputs.items()
        }
        request = predict_pb2.PredictRequest(
            model_spec={"name": "pong", **spec}, inputs=protos, output_filter=output_filter
        )
        return self.prediction.Predict(request, timeout=30)

    def metadata(self, fields=("signature_def",), name="pong"):
        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec={"name": name}, metadata_field=fields
        )
        return self.prediction.GetModelMetadata(request, timeout=30)

    def status(self, **spec):
        request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": "pong", **spec})
        return self.management.GetModelStatus(
            request, timeout=120, wait_for_ready=True
        ).model_version_status


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if address := os.environ.get("TFRL_CONFORMANCE_SERVER"):
        outside = Server(address, os.environ.get("TFRL_CONFORMANCE_MODELS"))
        wait_for(lambda: outside.status()[0].state == AVAILABLE)
        yield outside
        return
    folder = tmp_path_factory.mktemp("conformance")
    shutil.copytree(ROOT / "models", folder / "models")
    with serving(folder / "models", folder / "log") as (_, address):
        yield Server(address, folder / "models")


def uint8(shape, **values):
    return {"dtype": "DT_UINT8", "tensor_shape": {"dim": [{"size": x} for x in shape]}, **values}


def test_predict_agrees_with_the_saved_model(server):
    loaded = tf.saved_model.load(str(ROOT / "models/pong/2"))
    expected = loaded.signatures["serving_default"](observation=tf.constant(OBSERVATIONS))
    response = server.predict()
    assert (response.model_spec.name, response.model_spec.signature_name) == (
        "pong",
        "serving_default",
    )
    assert response.model_spec.version.value == server.status()[0].version
    assert set(response.outputs) == {"action", "logits", "value"}
    for name, tensor in response.outputs.items():
        np.testing.assert_allclose(tf.make_ndarray(tensor), expected[name], atol=1e-3)


def test_typed_values_fill_the_tensor(server):
    filled = server.predict({"observation": uint8((1, *SHAPE), int_val=[7])})
    whole = server.predict({"observation": np.full((1, *SHAPE), 7, np.uint8)})
    logits = (tf.make_ndarray(x.outputs["logits"]) for x in (filled, whole))
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_the_output_filter(server):
    assert list(server.predict(output_filter=["value"]).outputs) == ["value"]


def test_sample_and_describe(server):
    noise = np.full((2, 3), 0.5, np.float32)
    sampled = server.predict({"observation": OBSERVATIONS, "noise": noise}, signature_name="sample")
    assert sampled.outputs["action"] == server.predict().outputs["action"]
    described = server.predict({"dummy": np.zeros(2, np.int32)}, signature_name="describe")
    texts = tf.io.parse_tensor(
        described.outputs["description"].SerializeToString(), tf.string
    ).numpy()
    assert [json.loads(text)["env_config"]["id"] for text in texts] == ["PongNoFrameskip-v4"] * 2


def test_a_message_over_grpc_s_default_limit(server):
    # As typed values, each 255 takes two bytes, which makes 6.9 MB.
    values = uint8((4000, *SHAPE), int_val=[255] * (4000 * np.prod(SHAPE)))
    response = server.predict({"observation": values})
    assert tf.make_ndarray(response.outputs["action"]).shape == (4000,)


def test_metadata(server):
    response, signatures = server.metadata(), get_model_metadata_pb2.SignatureDefMap()
    assert response.metadata["signature_def"].Unpack(signatures)
    assert (response.model_spec.name, response.model_spec.signature_name) == ("pong", "")
    assert set(signatures.signature_def) >= {"serving_default", "sample", "describe"}
    default = signatures.signature_def["serving_default"]
    assert default.method_name == "tensorflow/serving/predict"
    assert [x.size for x in default.inputs["observation"].tensor_shape.dim] == [-1, *SHAPE]
    assert default.outputs["action"].dtype == tf.int64.as_datatype_enum


def test_status_and_health(server):
    newest = server.status()[0]
    assert (newest.state, newest.status.error_code) == (AVAILABLE, 0)
    assert list(server.status(version={"value": newest.version})) == [newest]
    request = health_pb2.HealthCheckRequest(service="PredictionService")
    assert health_pb2_grpc.HealthStub(server.channel).Check(request, timeout=30).status == 1


INVALID, MISSING = StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND
ERRORS = {
    "no spec": (
        INVALID,
        "Missing ModelSpec",
        lambda s: s.prediction.Predict(predict_pb2.PredictRequest()),
    ),
    "no name": (INVALID, "name", lambda s: s.predict(name="")),
    "model": (MISSING, "Latest(other)", lambda s: s.predict(name="other")),
    "version": (MISSING, "Specific(pong, 777)", lambda s: s.predict(version={"value": 777})),
    "version zero": (MISSING, "Specific(pong, 0)", lambda s: s.predict(version={"value": 0})),
    "label": (INVALID, "version label", lambda s: s.predict(version_label="other")),
    "signature": (
        StatusCode.FAILED_PRECONDITION,
        "signature key",
        lambda s: s.predict(signature_name="other"),
    ),
    "no inputs": (INVALID, "input size", lambda s: s.predict({})),
    "input name": (INVALID, "not found", lambda s: s.predict({"other": OBSERVATIONS})),
    "content": (
        INVALID,
        "parsing",
        lambda s: s.predict({"observation": uint8((1, *SHAPE), tensor_content=b"1")}),
    ),
    "dtype": (
        INVALID,
        "uint8",
        lambda s: s.predict({"observation": OBSERVATIONS.astype(np.float32)}),
    ),
    "shape": (INVALID, "", lambda s: s.predict({"observation": np.zeros((1, 5, 5, 6), np.uint8)})),
    "filter": (INVALID, "alias not found", lambda s: s.predict(output_filter=["other"])),
    "filter twice": (INVALID, "duplicate", lambda s: s.predict(output_filter=["value", "value"])),
    "no field": (INVALID, "at least one", lambda s: s.metadata([], "other")),
    "field": (INVALID, "not supported", lambda s: s.metadata(["other"], "other")),
    "metadata model": (MISSING, "not found", lambda s: s.metadata(name="other")),
    "status model": (MISSING, "any versions", lambda s: s.status(name="other")),
    "status version": (MISSING, "find version", lambda s: s.status(version={"value": 777})),
}


@pytest.mark.parametrize("case", ERRORS)
def test_error(server, case):
    code, fragment, call = ERRORS[case]
    with pytest.raises(grpc.RpcError) as raised:
        call(server)
    assert raised.value.code() == code
    assert fragment in raised.value.details()


def test_a_swap_fails_no_request(server):
    if not server.models:
        pytest.skip("set TFRL_CONFORMANCE_MODELS to the server's folder")
    folder, new = Path(server.models, "pong"), server.status()[0].version + 1
    Path(shutil.copytree(folder / "2", folder / "incoming")).rename(folder / str(new))
    wait_for(lambda: server.predict().model_spec.version.value == new)
    assert server.predict(version={"value": new}).model_spec.version.value == new
