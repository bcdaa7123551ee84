"""The real TF-Serving, with the Dockerfile's flags. test_tf_serving.py runs this file."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import grpc
import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, running, wait_for
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import tfrl
from tfrl.system.files import write_text

ROW = np.float32([[0, 0, 0.05, 0]])
BATCHING = ["--enable_batching", "--batching_parameters_file=/config/batching.config"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


@contextmanager
def repeating(*jobs):
    """Each in a thread of its own, until the block ends."""
    stop = threading.Event()

    def repeat(job):
        while not stop.wait(0.01):
            job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        threads = [pool.submit(repeat, job) for job in jobs]
        try:
            yield
        finally:
            stop.set()
    for thread in threads:
        thread.result()


@contextmanager
def tf_serving(*more):
    """Only ports and paths differ from the container's, where the folder is /models."""
    ports, copy = {"8500": free_port(), "8501": free_port()}, Path("served.config").absolute()
    places = {"/models/models.config": str(copy), "/config/": f"{ROOT}/serving/", **ports}
    entry = json.loads(re.findall(r"ENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text())[-1])
    command = [re.sub("|".join(places), lambda x: places[x[0]], word) for word in [*entry, *more]]

    def mount():
        config = Path("models/models.config").read_text()
        write_text(copy, config.replace('"/models/', f'"{Path.cwd()}/models/'))

    mount()
    with repeating(mount), running(command, "server.log"):
        yield [f"127.0.0.1:{port}" for port in ports.values()]


class Caller:
    """Google's own stub, which never retries. It notes what answered, or how it failed."""

    def __init__(self, address, **spec):
        channel = grpc.insecure_channel(address, [("grpc.enable_retries", 0)])
        self.stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        self.spec, self.answers = {"name": "m", **spec}, []

    def __call__(self, rows=ROW):
        inputs = {"observation": tf.make_tensor_proto(rows)}
        request = predict_pb2.PredictRequest(model_spec=self.spec, inputs=inputs)
        try:
            self.answers.append(self.stub.Predict(request, timeout=30).model_spec.version.value)
        except grpc.RpcError as error:
            self.answers.append(error.code().name)

    def moves_to(self, version):
        """What has answered in turn since the last time."""
        wait_for(lambda: self.answers[-1:] == [version], 60)
        answers, self.answers = self.answers, [version]
        return [answer for answer, _ in groupby(answers)]


@pytest.fixture
def export(trained):
    def add():
        tfrl.export(trained("ppo").export, "models/m", force=True)

    for _ in range(3):
        add()
    tfrl.label("models/m")
    return add


def ready(address, **choice):
    tfrl.Client(address, "m", wait=60, **choice).close()


def test_conformance_and_pong_by_the_light_client():
    shutil.copytree(ROOT / "models", "models")
    with tf_serving() as (address, _):
        outside = {
            "TFRL_CONFORMANCE_SERVER": address,
            "TFRL_CONFORMANCE_MODELS": f"{Path.cwd()}/models",
        }
        tests = [sys.executable, "-m", "pytest", "-q", ROOT / "tests/serving/test_conformance.py"]
        done = subprocess.run(tests, env=os.environ | outside, capture_output=True, text=True)
        assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout
        light = "import sys; sys.modules.update(tensorflow=None, keras=None); import tfrl.__main__"
        play = ["play", "--server", address, "--episodes", "1", "--seed", "0", "--json"]
        played = subprocess.run(
            [sys.executable, "-c", light, *play], capture_output=True, check=True
        )
    assert json.loads(played.stdout)["mean_return"] > 10


def test_swaps_labels_and_rollbacks_fail_no_caller_and_show_no_third_version(export, cli):
    tfrl.label("models/m", stable=3)
    with tf_serving() as (address, _):
        ready(address, label="stable"), ready(address, version=1), ready(address, version=2)
        newest, stable = Caller(address), Caller(address, version_label="stable")

        def after(*command, now):
            """Then long enough for the server to have unloaded whatever was retired."""
            assert cli(*command).status == 0
            time.sleep(3)
            return newest.moves_to(now[0]), stable.moves_to(now[1])

        with repeating(newest, stable):
            assert after("rollback", "models/m", now=(4, 2)) == ([3, 4], [3, 2])
            export()
            assert after("label", "models/m", "stable=5", now=(5, 5)) == ([4, 5], [2, 5])
            # To a retired version, which has yet to load, while version 2 is loaded.
            assert after("rollback", "models/m", "--to", 3, now=(6, 3)) == ([5, 6], [5, 3])
            # The label has only just left a version that is about to be retired.
            tfrl.label("models/m", stable=1)
            assert after("rollback", "models/m", "--to", 1, now=(7, 1)) == ([6, 7], [3, 1])
            for _ in range(2):
                export()
                newest.moves_to(max(int(x.name) for x in Path("models/m").glob("[0-9]*")))
            wait_for(lambda: time.time() > Path("models/m/.labels.json").stat().st_mtime + 12)
            # No label moves, so nothing waits, and three loaded versions go at once.
            seen = after("rollback", "models/m", "--to", 1, now=(10, 1))
            assert seen in (([9, 10], [1]), ([9, 1, 10], [1]))


def test_a_rollback_without_labels_goes_straight_to_a_version_that_was_not_loaded(export, cli):
    with tf_serving() as (address, _):
        ready(address, version=3), ready(address, version=2)
        with repeating(newest := Caller(address)):
            assert cli("rollback", "models/m", "--to", 1).status == 0
            assert newest.moves_to(4) in ([3, 4], [3, 1, 4])


@pytest.mark.parametrize("flags", [[], BATCHING], ids=["plain", "batching"])
def test_thirty_two_callers_at_once_are_all_answered_and_rest_agrees(export, flags):
    with tf_serving(*flags) as (address, rest):
        ready(address, version=3)
        callers = [Caller(address) for _ in range(32)]
        with ThreadPoolExecutor(32) as pool:
            list(pool.map(lambda call: [call() for _ in range(50)], callers))
        assert [x.answers for x in callers] == [[3] * 50] * 32
        body = json.dumps({"inputs": ROW.tolist()}).encode()
        with urllib.request.urlopen(f"http://{rest}/v1/models/m:predict", body) as reply:
            outputs = json.load(reply)["outputs"]
    for name, expected in tfrl.load("models/m").predict(ROW).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-4)


def test_with_batching_the_client_is_safe_from_no_rows_and_from_another_s_wrong_shape(export):
    with tf_serving(*BATCHING) as (address, _), tfrl.Client(address, "m", wait=60) as client:
        for _ in range(200):
            shapes = {name: x.shape for name, x in client.predict(ROW[:0]).items()}
        assert shapes == {"action": (0,), "logits": (0, 2), "value": (0,)}
        wrong = Caller(address)
        with repeating(*[lambda: wrong(np.zeros((1, 5), np.float32))] * 4):
            assert {client.act(ROW).shape for _ in range(500)} == {(1,)}
        assert "FAILED_PRECONDITION" in wrong.answers  # So some batches did mix the two.
