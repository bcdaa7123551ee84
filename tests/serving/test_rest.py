"""TF-Serving's REST API on a real socket, what the server refuses, and its metrics."""

import gzip
import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support import ROOT, program, serving, wait_for

import tfrl
from tfrl.core.limits import MAX_REST_BYTES
from tfrl.core.policy import require_finite
from tfrl.exporting import messages

ROW = [0, 0, 0.05, 0]


class Server:
    def __init__(self, log, address):
        self.log, self.address = log, address
        self.url = re.search(r"http://\S+", Path(log).read_text())[0]

    def ask(self, path, body=None, **headers):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/v1/models/{path}", data, headers)
        try:
            with urllib.request.urlopen(request, timeout=60) as answer:
                return answer.status, json.load(answer)
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)

    def metric(self, name, **labels):
        with urllib.request.urlopen(f"{self.url}/monitoring/prometheus/metrics") as answer:
            families = list(text_string_to_metric_families(answer.read().decode()))
        samples = (x for family in families for x in family.samples if x.name == name)
        return sum(x.value for x in samples if labels.items() <= x.labels.items())


@pytest.fixture(scope="module")
def server(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rest")
    models = {
        "cartpole": trained("ppo"),
        "counted": trained("ppo"),
        "pendulum": trained("sac"),
        "cue": trained("ppo", "toy_envs:Cue"),
        "masked": trained("a2c", "tasks:Forbidding", action_mask=True, memory=4),
    }
    models["cart:v2"] = models["a\\b" if os.name == "posix" else "a b"] = models["cartpole"]
    for name, each in models.items():
        shutil.copytree(each.export, folder / "models" / name / "1")
    with serving(folder / "models", folder / "log", "--rest-port", 0) as (_, address):
        yield Server(folder / "log", address)


def test_rows_columns_versions_and_signatures(server, trained):
    # Another process may use other kernels, which round otherwise.
    outputs = tfrl.load(trained("ppo").export).predict([ROW])
    expected = {k: pytest.approx(x, abs=1e-5) for k, x in outputs.items()}
    row = {k: pytest.approx(x[0], abs=1e-5) for k, x in outputs.items()}
    for body in ([ROW], {"observation": [ROW]}):
        assert server.ask("cartpole/versions/1:predict", {"inputs": body}) == (
            200,
            {"outputs": expected},
        )
    for body in ([ROW], [{"observation": ROW}]):
        answer = server.ask("cartpole:predict", {"instances": body})[1]
        assert answer == {"predictions": [row]}
    # A sole output has no name.
    assert np.shape(
        server.ask("pendulum:predict", {"instances": [[1, 0, 0]] * 2})[1]["predictions"]
    ) == (2, 1)
    described = server.ask("cue:predict", {"signature_name": "describe", "inputs": [0]})[1]
    assert json.loads(described["outputs"][0])["agent"] == "ppo"


def test_the_client_answers_no_rows_without_sending_them(server):
    with tfrl.Client(server.address, "cartpole") as client:
        client._predict, rows = None, np.zeros((0, 4))
        shapes = {name: x.shape for name, x in client.predict(rows).items()}
        assert shapes == {"action": (0,), "logits": (0, 2), "value": (0,)}
        assert client.act(rows, sample=True).dtype == np.int64


def test_status_and_metadata(server):
    state = {
        "version": "1",
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    assert (
        server.ask("cartpole")
        == server.ask("cartpole/versions/1")
        == (200, {"model_version_status": [state]})
    )
    metadata = server.ask("cartpole/metadata")[1]
    assert metadata["model_spec"] == {"name": "cartpole", "signature_name": "", "version": "1"}
    info = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"][
        "observation"
    ]
    assert (info["dtype"], [x["size"] for x in info["tensor_shape"]["dim"]]) == (
        "DT_FLOAT",
        ["-1", "4"],
    )


HUGE = list(itertools.product([3.4e38, -3.4e38], repeat=3))
MASKED = {"observation": [[1]], "memory": [[0] * 4]}


@pytest.mark.parametrize(
    ("path", "body", "status", "said"),
    [
        ("nope:predict", {"instances": [ROW]}, 404, "Latest(nope)"),
        ("cartpole/versions/9", None, 404, "version 9"),
        ("cartpole:predict", None, 400, "Malformed request"),
        ("cartpole:predict", b"{", 400, "JSON Parse error"),
        ("cartpole:predict", b"[" * 5000, 400, "JSON Parse error"),
        ("cartpole:predict", {"instances": [ROW], "inputs": [ROW]}, 400, "one of"),
        ("cartpole:predict", {"instances": [ROW], "signature_name": "x"}, 400, "not found"),
        ("cartpole:predict", {"instances": [ROW, [0]]}, 400, "one size"),
        ("cartpole:predict", {"instances": ROW}, 400, "shape [-1, 4]"),
        ("cartpole:predict", {"instances": [["a"] * 4]}, 400, "expected type"),
        ("cartpole:predict", {"instances": [[np.nan] * 4]}, 400, "observation holds NaN"),
        ("cartpole:predict", {"instances": [[1e39] * 4]}, 400, "observation holds NaN"),
        ("cartpole:predict", b" " * (MAX_REST_BYTES + 1), 413, "over the limit"),
        ("cartpole:predict", {"instances": [[True, 0, 0.1, 0]]}, 400, "Send numbers"),
        ("cartpole:predict", {"instances": [[10**400] * 4]}, 400, "expected type"),
        ("cartpole:predict", b'{"inputs": ' + b"[" * 99 + b"]" * 99 + b"}", 400, "one size"),
        ("pendulum:predict", {"instances": HUGE}, 400, "over 1e+30"),
        ("cue:predict", {"instances": [2**70]}, 400, "expected type"),
        ("masked:predict", {"inputs": MASKED | {"action_mask": [[1] * 5]}}, 400, "true and false"),
        ("cue:predict", {"instances": [7]}, 400, "observation must be from [5] to [6]"),
        ("cue:predict", {"instances": [5.5]}, 400, "expected type"),
        ("masked:predict", {"inputs": MASKED}, 400, "action_mask"),
        ("masked:predict", {"inputs": MASKED | {"action_mask": [[False] * 5]}}, 400, "no legal"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_errors(server, path, body, status, said):
    code, answer = server.ask(path, body)
    assert (code, list(answer), said in answer["error"]) == (status, ["error"], True), answer


def test_a_body_that_is_not_in_its_encoding(server):
    body, header = json.dumps({"instances": [ROW]}).encode(), {"Content-Encoding": "gzip"}
    code, answer = server.ask("cartpole:predict", body, **header)
    assert (code, "gzip" in answer["error"]) == (400, True)
    assert server.ask("cartpole:predict", gzip.compress(body), **header)[0] == 200


@pytest.mark.parametrize("name", ["cart:v2", "a%5Cb" if os.name == "posix" else "a%20b"])
def test_odd_names_are_served(server, name):
    assert server.ask(name)[0] == server.ask(f"{name}:predict", {"instances": [ROW]})[0] == 200


def test_an_overflow_is_an_error_on_every_route(server, trained):
    with tfrl.Client(server.address, "pendulum") as client:
        for policy in (client, tfrl.load(trained("sac").export)):
            with pytest.raises((tfrl.InputError, tfrl.RunError), match="over 1e"):
                policy.act(HUGE)
    with pytest.raises(tfrl.InputError, match="over 1e"):
        tfrl.load(trained("ppo").run).act([[3.4e38] * 4], sample=True)
    with pytest.raises(tfrl.InputError, match="action is NaN"):
        require_finite({}, {"action": np.array([np.nan])})


def test_half_sent_requests_block_no_other_and_are_ended(server):
    host, port = server.url.removeprefix("http://").split(":")
    head = b"POST /v1/models/cartpole:predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"
    never = threading.Event()
    with ExitStack() as stack:
        stack.callback(never.set)
        uploads = [stack.enter_context(socket.create_connection((host, port))) for _ in range(70)]
        for upload in uploads:
            upload.sendall(head)
        uploads[-1].close()
        channel = stack.enter_context(grpc.insecure_channel(server.address))
        predict = channel.stream_unary(f"/{messages.PREDICTION_SERVICE}/Predict")
        calls = [predict.future(iter(never.wait, True)) for _ in range(70)]
        assert server.ask("cartpole:predict", {"instances": [ROW]})[0] == 200
        with tfrl.Client(server.address, "cartpole", wait=0) as client:
            assert client.act([ROW]).shape == (1,)
        assert b" 408 " in uploads[0].recv(100)
        assert {call.code().name for call in calls} == {"CANCELLED"}
    assert "Traceback" not in Path(server.log).read_text()


def test_grpc_refuses_the_same(server):
    with (
        tfrl.Client(server.address, "cartpole") as client,
        pytest.raises(tfrl.RunError, match="INVALID_ARGUMENT: observation holds NaN"),
    ):
        client.answer({"observation": np.full((1, 4), np.inf, np.float32)}, False, [])


def test_play_carries_masks_and_memory(server, cli, trained):
    run = trained("a2c", "tasks:Forbidding", action_mask=True, memory=4).run
    common = ["--env", "tasks:Forbidding", "--seed", 0, "--sample", "--json"]
    played = cli("play", "--server", server.address, "--model", "masked", *common).json
    assert played["returns"] == cli("eval", run, *common).json["returns"]


def test_metrics_and_the_log_s_times(server):
    actions = [
        x["action"]
        for x in server.ask("counted:predict", {"instances": [ROW, [9, 0, 0, 0]]})[1]["predictions"]
    ]
    server.ask("counted:predict", b"{")
    labels = {"model": "counted", "version": "1"}
    assert server.metric("tfrl_requests_total", **labels) == 2
    assert server.metric("tfrl_errors_total", **labels) == 1
    assert server.metric("tfrl_request_latency_seconds_count", **labels) == 1
    assert server.metric("tfrl_observations_outside_bounds_total", **labels) == 1
    assert [server.metric("tfrl_actions_total", action=x, **labels) for x in "01"] == [
        actions.count(0),
        actions.count(1),
    ]
    assert re.search(r"^\d{4}-\d\d-\d\dT\S+ Loaded counted", Path(server.log).read_text(), re.M)


def test_callers_at_once_each_get_their_own_answer(server, trained):
    rows = np.random.default_rng(0).normal(size=(120, 3, 3))
    with tfrl.Client(server.address, "pendulum") as client, ThreadPoolExecutor(16) as pool:
        answers = np.array(list(pool.map(client.act, rows)))
    np.testing.assert_allclose(
        answers.reshape(-1, 1), tfrl.load(trained("sac").run).act(rows.reshape(-1, 3)), atol=1e-5
    )


def test_the_curl_line_of_the_docs(server):
    (line,) = re.findall(r"^\$ (curl .*:predict)$", (ROOT / "docs/serving.md").read_text(), re.M)
    line = line.replace("http://127.0.0.1:8501", server.url).replace("curl", program("curl"), 1)
    answer = json.loads(subprocess.run(line, shell=True, capture_output=True, check=True).stdout)
    assert answer["predictions"][0]["action"] in (0, 1)


def test_rollback_and_a_folder_made_anew_fail_no_request(cli, trained):
    for agent in ("ppo", "dqn"):
        tfrl.export(trained(agent).export, "models/m", force=True)
    tfrl.export(trained("ppo").export, "models/unpinned")
    Path("models/m/1/dangling").symlink_to("nowhere")
    with (
        serving("models", "log", "--pin", "unpinned=5", "--rest-port", 0) as (_, address),
        tfrl.Client(address, "m", wait=0) as client,
        tfrl.Client(address, "m", version=1, wait=0) as pinned,
    ):
        assert "q_values" in client.predict([ROW])
        Path("models/m/1/dangling").unlink()
        server = Server("log", address)
        assert server.metric("tfrl_requests_total", version="2") > 0
        assert cli("rollback", "models/m", "--force").status == 0
        wait_for(lambda: "logits" in client.predict([ROW]) and client.version == 3)
        assert "logits" in pinned.predict([ROW])
        wait_for(lambda: not server.metric("tfrl_requests_total", version="2"))
        shutil.rmtree("models/m")
        for _ in range(3):
            tfrl.export(trained("dqn").export, "models/m", force=True)
        wait_for(lambda: "q_values" in client.predict([ROW]) and client.version == 3)
    assert "unpinned has no version 5" in Path("log").read_text()
