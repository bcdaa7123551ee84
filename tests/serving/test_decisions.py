"""The probability of a served action, the logs that keep it, and labels."""

import csv
import json
import os
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from support import serving, small, wait_for
from tensorflow_serving.config import model_server_config_pb2

import tfrl
from tfrl.core import intervals
from tfrl.datasets.reading import read_logs


def rows_of(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def sampled(policy, observation, count, **mask):
    inputs = policy.spec.batch(np.repeat([observation], count, axis=0), **mask)
    return policy.answer(inputs, True, [])


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_a_choice_is_as_frequent_as_its_log_prob_says(agent, trained):
    policy = tfrl.load(trained(agent, "Taxi-v4").export, seed=0)
    outputs = sampled(policy, 7, 20_000, mask=np.tile([1, 0, 1, 1, 0, 0], (20_000, 1)))
    actions, firsts, counts = np.unique(outputs["action"], return_index=True, return_counts=True)
    assert actions.tolist() == [0, 2, 3]
    assert np.exp(outputs["log_prob"][firsts]) == pytest.approx(counts / 20_000, abs=0.01)


@pytest.mark.parametrize(
    ("agent", "options"),
    [("ppo", {}), ("ppo", {"squash": True}), ("sac", {}), ("td3", {"action_noise": 1.0})],
)
def test_a_density_is_in_the_environment_s_units(agent, options, trained):
    policy = tfrl.load(trained(agent, "Pendulum-v1", **options).export, seed=0)
    outputs = sampled(policy, [1, 0, 0], 40_000)
    actions, chances = outputs["action"][:, 0], np.exp(outputs["log_prob"])
    # The mean of 1 / density over the draws in a range is that range's width.
    assert np.mean((np.abs(actions) < 1) / chances) == pytest.approx(2, rel=0.03)
    for bound in () if agent == "sac" or options.get("squash") else (-2, 2):
        assert chances[actions == bound] == pytest.approx(np.mean(actions == bound), abs=0.01)


def test_labels_logs_and_history(trained, cli):
    for _ in range(4):
        tfrl.export(trained("ppo").export, "models/cart", force=True)
    assert cli("label", "models/cart", "stable=1", "canary=4", "--json").json["labels"] == {
        "stable": 1,
        "canary": 4,
    }
    config = text_format.Parse(
        Path("models/models.config").read_text(), model_server_config_pb2.ModelServerConfig()
    )
    (model,) = config.model_config_list.config
    assert dict(model.version_labels) == {
        "stable": 1,
        "canary": 4,
    } and model.model_version_policy.HasField("all")
    with serving("models", "out", "--rest-port", 0, "--log-to", "decisions") as (server, address):
        words = ["play", "--server", address, "--model", "cart", "--json", "--episodes", 3]
        played = cli(*words, "--label", "stable", "--sample", "--log-to", "own.csv").json
        assert played["version"] == 1
        assert "has no label 'gone'" in cli(*words, "--label", "gone", "--wait", 0).err
        url = next(x for x in Path("out").read_text().split() if x.startswith("http://"))
        body = json.dumps({"instances": [[0, 0, 0, 0]]}).encode()
        with urllib.request.urlopen(f"{url}/v1/models/cart/labels/stable:predict", body) as reply:
            assert reply.headers["X-Model-Version"] == "1"
        with tfrl.Client(address, "cart", label="stable") as client:
            tfrl.label("models/cart", stable=2)
            asked = []
            wait_for(lambda: asked.append(client.act(np.zeros((1, 4)))) or client.version == 2)
        steps = sum(played["lengths"])
        wait_for(lambda: len(rows_of("decisions/cart.csv")) == steps + 1 + len(asked), 10)
        server.kill()
    own, served = rows_of("own.csv"), rows_of("decisions/cart.csv")
    for name in ("observation_2", "action", "log_prob", "version"):
        assert [x[name] for x in own] == [x[name] for x in served[:steps]]
    assert served[-1]["log_prob"] == "" and own[0]["time"].endswith("Z")
    _, episodes = read_logs(Path("own.csv"), None)
    assert episodes.returns().tolist() == played["returns"]
    assert "has no rewards" in cli("train", "--logs", "decisions").err

    assert cli("rollback", "models/cart", "--wait", 0).status == 0
    assert tfrl.label("models/cart") == {"stable": 2, "canary": 3}
    history = cli("versions", "models", "--json").json["history"]
    stable = [(x["version"], x["until"] is None) for x in history if x["label"] == "stable"]
    assert stable == [(1, False), (2, True)]
    assert [(x["version"], x["copy_of"]) for x in history if not x["label"]][-2:] == [
        (4, None),
        (5, 3),
    ]
    for pair, message in [
        ("stable=9", "no version '9'"),
        ("a-b=1", "underscores"),
        ("stable", "NAME=VERSION"),
    ]:
        assert message in cli("label", "models/cart", "canary=1", pair).err
    assert tfrl.label("models/cart", canary=None) == {"stable": 2}


def test_publishing_never_prunes_a_labelled_version(monkeypatch):
    scores = iter(range(100))
    monkeypatch.setattr(
        "tfrl.training.evaluator._scores_of", lambda *_: {"eval/return_mean": next(scores)}
    )
    options = small("ppo", steps=96, eval_every=32, publish_to="model", keep_versions=1)
    with tfrl.Training("CartPole-v1", **options) as training:
        for _ in training:
            tfrl.label("model", stable=1)
            os.utime("model/.labels.json", (0, 0))  # Pruning waits for servers to read a new label.
    assert sorted(x.name for x in Path("model").glob("[0-9]")) == ["1", "3"]


def test_several_policies_play_the_same_episodes(trained, cli):
    run, export = trained("ppo").run, trained("ppo").export
    result = cli("eval", run, export, "toy_games:always_zero", "--json").json
    same, *others = result["differences"]
    assert same["difference"] == 0 and same["low"] == -same["high"]
    gaps = np.subtract(result["policies"][2]["returns"], result["policies"][0]["returns"])
    assert (others[0]["low"], others[0]["high"]) == pytest.approx(intervals.of_mean(gaps))
    assert "different environments" in cli("eval", run, trained("sac").run).err
