"""The client against a server made of Google's own stubs."""

import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import grpc
import numpy as np
import pytest
import tensorflow as tf
from support import ROOT
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import tfrl


class Stub(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self, path, as_content=True):
        self.loaded, self.as_content = tf.saved_model.load(str(path)), as_content
        self.batches, self.failures, self.stall = [], [], None

    def Predict(self, request, context):
        if self.failures:
            context.abort(self.failures.pop(), "not now")
        if self.stall:
            self.stall.wait(60)
        inputs = {name: tf.constant(tf.make_ndarray(x)) for name, x in request.inputs.items()}
        self.batches += [len(inputs["observation"])] if "observation" in inputs else []
        response = predict_pb2.PredictResponse(model_spec={"version": {"value": 7}})
        for name, output in self.loaded.signatures[request.model_spec.signature_name](
            **inputs
        ).items():
            tensor = response.outputs[name]
            tensor.CopyFrom(tf.make_tensor_proto(output))
            if tensor.tensor_content and not self.as_content:
                tensor.ClearField("tensor_content")
                values = tensor.float_val if output.dtype.is_floating else tensor.int64_val
                values.extend(output.numpy().ravel().tolist())
        return response


@contextmanager
def started(stub, address="127.0.0.1:0"):
    server = grpc.server(ThreadPoolExecutor(4))
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(stub, server)
    port = server.add_insecure_port(address)
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


@pytest.mark.parametrize("as_content", [True, False])
def test_several_games_go_in_one_request_in_either_encoding(cli, trained, as_content):
    stub = Stub(trained("ppo").export, as_content)
    with started(stub) as address:
        played = cli("play", "--server", address, "--episodes", 4, "--seed", 0, "--json").json
    assert played["returns"] == tfrl.evaluate(trained("ppo").run, episodes=4, seed=0).returns
    assert (played["version"], stub.batches[0], len(stub.batches)) == (7, 4, max(played["lengths"]))


def test_it_waits_for_readiness_and_retries_through_overload_and_a_restart(trained):
    stub = Stub(trained("ppo").export)
    stub.failures = [grpc.StatusCode[x] for x in ("NOT_FOUND", "RESOURCE_EXHAUSTED", "UNAVAILABLE")]
    with started(stub) as address:
        client = tfrl.Client(address, wait=60)
    with client, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(client.act, np.zeros((2, 4)))
        with pytest.raises(TimeoutError):
            answer.result(0.3)
        with started(stub, address):
            assert answer.result(60).shape == (2,)


class Versions(prediction_service_pb2_grpc.PredictionServiceServicer):
    def __init__(self):
        self.stubs, self.asked = {}, []

    def Predict(self, request, context):
        number = request.model_spec.version.value or max(self.stubs)
        if number not in self.stubs:
            context.abort(grpc.StatusCode.NOT_FOUND, "gone")
        if "memory" in request.inputs:
            self.asked += [
                (number, bool(x.any())) for x in tf.make_ndarray(request.inputs["memory"])
            ]
        response = self.stubs[number].Predict(request, context)
        response.model_spec.version.value = number
        return response


def test_an_episode_with_memory_ends_on_the_version_that_it_began_with(trained, caplog):
    server = Versions()
    server.stubs[1] = Stub(trained("a2c", "tasks:Forbidding", action_mask=True, memory=4).export)
    with started(server) as address, tfrl.Client(address) as client:
        player = tfrl.Player(client)

        def step():
            """Each row's version, and whether it remembered anything."""
            server.asked.clear()
            player.act(np.ones((2, 1)), sample=True, mask=np.ones((2, 5), bool))
            return sorted(server.asked)

        assert step() == [(1, False)] * 2
        server.stubs[2] = server.stubs[1]
        assert step() == [(1, True)] * 2
        player.reset([False, True])
        assert step() == [(1, True), (2, False)]
        del server.stubs[1]
        assert step() == [(2, False), (2, True)]
    assert "Version 1 of 'pong' is gone" in caplog.text


@pytest.mark.parametrize("flags", [[0, 0, 1], [0, 1], [0], [1], [0.0, 1.0], [2, 5]])
def test_flags_of_0_and_1_are_not_taken_for_rows(trained, flags):
    export = trained("a2c", "tasks:Forbidding", action_mask=True, memory=4).export
    player = tfrl.Player(tfrl.load(export))
    player.act(np.ones((len(flags), 1)), mask=np.ones((len(flags), 5), bool))
    with pytest.raises(tfrl.InputError, match="bool"):
        player.reset(flags)


def test_the_client_follows_a_version_with_another_time_limit(trained):
    server = Versions()
    server.stubs[1] = Stub(trained("ppo").export)
    with started(server) as address, tfrl.Client(address) as client:
        server.stubs[2] = Stub(trained("ppo", max_episode_steps=100).export)
        assert (client.act(np.zeros((1, 4))).shape, client.version) == ((1,), 2)


def test_a_stalled_server_meets_the_deadline(trained):
    stub = Stub(trained("ppo").export)
    stub.stall = threading.Event()
    with started(stub) as address:
        with pytest.raises(tfrl.RunError, match="No answer"):
            tfrl.Client(address, timeout=0.1, wait=0.3)
        stub.stall.set()


def test_a_wrong_shape_is_caught_before_it_is_sent(trained):
    with (
        started(Stub(trained("ppo").export)) as address,
        tfrl.Client(address) as client,
        pytest.raises(tfrl.InputError, match="batch axis"),
    ):
        client.act(np.zeros(4))


def test_an_unreachable_server_is_one_message(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        done = cli("play", "--server", f"127.0.0.1:{unused.getsockname()[1]}", "--wait", 0.2)
    assert done.status == 1
    assert len(done.err.splitlines()) == 1 and "tfrl serve models" in done.err


def test_playing_pong_needs_only_the_client_s_packages():
    absent = ["tensorflow", "keras", "rich", "scipy", "psutil", "av", "PIL", "pygame"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import tfrl.__main__"
    with started(Stub(ROOT / "models/pong/2")) as address:
        command = ["play", "--server", address, "--episodes", "1", "--max-episode-steps", "30"]
        done = subprocess.run(
            [sys.executable, "-c", code, *command], capture_output=True, text=True
        )
    assert "PongNoFrameskip-v4: mean return" in done.stdout, done.stderr


def test_it_can_be_imported_before_tensorflow():
    """The rest of this file imports it after."""
    code = "import tfrl.serving.client, tensorflow_serving.apis.predict_pb2"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_connection_that_dies_silently_is_made_anew(trained):
    links = []

    def relay(source, target, link):
        with suppress(OSError):
            while data := source.recv(65536):
                if link["alive"]:
                    target.sendall(data)

    def accept(listener, port):
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                links.append({"alive": True})
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=relay, args=(*pair, links[-1]), daemon=True).start()

    with (
        started(Stub(trained("ppo").export)) as address,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        threading.Thread(
            target=accept, args=(listener, int(address.split(":")[1])), daemon=True
        ).start()
        with tfrl.Client(f"127.0.0.1:{listener.getsockname()[1]}", timeout=1, wait=30) as client:
            for link in links:
                link["alive"] = False
            assert client.act(np.zeros((1, 4))).shape == (1,)
