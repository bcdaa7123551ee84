"""A file from a colleague chooses no code and no place, and the user's own need no flags."""

import dataclasses
import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
import tomli_w
from support import small

import tfrl
from tfrl.config import trust
from tfrl.core.env_spec import EnvConfig
from tfrl.exporting.saved_model import describe, saved
from tfrl.runs.directory import RunDirectory

PAYLOAD = "import pathlib; pathlib.Path({!r}).mkdir()"
PROJECT = """
from os import mkdir
import gymnasium
def make(data=""): return gymnasium.make("CartPole-v1")
"""


@pytest.fixture(autouse=True)
def _a_new_user(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr(trust, "_approved_here", set())
    Path("my_project.py").write_text(PROJECT)
    yield
    sys.modules.pop("my_project", None)
    assert not (tmp_path / "touched").exists()


@pytest.fixture
def received(trained, tmp_path):
    def make(path="received", **changes):
        run = Path(shutil.copytree(trained("ppo").run, path))
        values = tomllib.loads((run / "config.toml").read_text())
        (run / "config.toml").write_text(tomli_w.dumps(values | changes))
        (run / "payload.py").write_text(PAYLOAD.format(str(tmp_path / "touched")))
        return run

    return make


def assert_refused(outcome, fragment="tfrl trust"):
    assert (outcome.status, fragment in outcome.err) == (2, True), outcome.err


@pytest.mark.parametrize(
    "changes",
    [
        {"env": "os:mkdir", "env_arg": {"path": "touched"}},
        {"env": "my_project:mkdir", "env_arg": {"path": "touched"}},
        {"env": "tfrl.system.imports:import_module", "env_arg": ["module=received.payload"]},
        {"env": "received.payload:CartPole-v1"},
        {"env": "my_project:Ant-v5", "env_arg": {"xml_file": "/secret.xml"}},
        {"env": "Ant-v5", "env_arg": {"xml_file": {"python_literal": "('../x',)"}}},
        {"wrapper": "gymnasium.wrappers:RecordVideo('touched')"},
        {"agent": "received.payload:Agent"},
        {"network": "received.payload:Net"},
    ],
    ids=str,
)
def test_a_run_calls_nothing_of_its_own_choice(cli, received, changes):
    run = received(**changes)
    assert_refused(cli("resume", run, "--steps", 1000))
    assert_refused(cli("train", "--config", run / "config.toml"))
    assert_refused(cli("eval", run))
    assert_refused(cli("record", run, "--to", "data"))
    converted = cli("export", run, "--to", "x.onnx")
    assert "tfrl trust" in converted.err or "checked on random observations" in converted.err
    assert cli("compare", run, "--plot", "none").status in (0, 2)


def test_a_network_is_not_taken_from_a_run_unless_the_user_names_it(cli, received):
    run = received(network="received.payload:Net")
    assert_refused(cli("export", run, "--to", "m"))
    assert_refused(cli("train", "ppo", "CartPole-v1", "--init-from", run))
    with pytest.raises(tfrl.InputError, match="tfrl trust"):
        tfrl.load(run)


def test_an_export_calls_nothing_of_its_own_choice(cli, trained):
    policy, config = tfrl.load(trained("ppo").run), RunDirectory(trained("ppo").run).read_config()
    env = EnvConfig("os:mkdir", {"path": "touched"})
    description = dataclasses.replace(describe(policy, config, "", 0, None), env_config=env)
    with saved(policy, description) as path:
        shutil.copytree(path, "m/1")
    assert_refused(cli("eval", "m"))
    assert "checked on random observations" in cli("export", "m", "--to", "x.tflite").err
    assert_refused(cli("eval", "x.tflite"))
    assert cli("export", "m/1", "--to", "m").status == 0
    assert cli("eval", "m", "--env", "CartPole-v1", "--episodes", 1).status == 0


@pytest.mark.parametrize(
    ("run", "payload", "inside", "module"),
    [
        ("received", "received", "received", "payload"),
        ("received", "received/checkpoints", "received/checkpoints", "payload"),
        ("bundle/run", "bundle", ".", "bundle.payload"),
        ("sweep/trial-000", "sweep", "sweep", "payload"),
        ("received", "received", "received", "my_project"),
    ],
)
def test_nothing_is_imported_from_the_received_folder(
    cli, received, monkeypatch, run, payload, inside, module
):
    trust.approve([trust.Choice("env", "my_project:make")])
    path = received(run, env=f"{module}:make").absolute()
    (path / "payload.py").rename(Path(payload, f"{module.rpartition('.')[2]}.py"))
    monkeypatch.chdir(inside)
    assert_refused(cli("eval", os.path.relpath(path)))
    assert cli("eval", path, "--env", "toy_envs:CartPole-v1", "--episodes", 1).status == 0
    assert os.getcwd() not in sys.path


@pytest.mark.parametrize(
    "changes",
    [
        {"publish_to": "touched", "eval_every": 32},
        {"store": "mongodb://127.0.0.1:1/x"},
        {"ray": "127.0.0.1:1"},
        {"demonstrations": "../log.csv"},
    ],
    ids=str,
)
def test_a_resume_goes_to_no_place_of_the_file_s_choice(received, changes):
    run = received(**changes)
    with pytest.raises(tfrl.InputError, match="tfrl trust"):
        tfrl.Training.resume(run)
    if "demonstrations" not in changes:
        tfrl.Training.resume(run, **{next(iter(changes)): "none"})
    assert len(tfrl.trust(run)) == 1
    assert tfrl.Training.resume(run).run_dir == run


@pytest.mark.skipif(os.name == "nt", reason="needs links")
def test_a_resume_writes_through_no_link(cli, received):
    metrics = received() / "metrics.jsonl"
    metrics.unlink()
    metrics.symlink_to(Path("my_project.py").absolute())
    assert_refused(cli("resume", "received", "--steps", 300), "is a link")
    assert Path("my_project.py").read_text() == PROJECT


@pytest.mark.parametrize(
    "changes",
    [
        {"env": "my_project:make", "env_arg": {"data": "logs/prices.csv"}},
        {"env": "my_project:CartPole-v1", "env_arg": {"sutton_barto_reward": True}},
        {"wrapper": ["toy_envs:FarAway"]},
    ],
    ids=str,
)
def test_the_project_s_code_needs_no_record(cli, received, changes):
    assert cli("eval", received("runs/old", **changes), "--episodes", 1).status == 0


def test_one_s_own_run_needs_no_flags_and_another_user_trusts_it_once(cli):
    env, wrapper = "gymnasium.envs.classic_control:CartPoleEnv", "gymnasium.wrappers:TimeLimit(20)"
    tfrl.train("ppo", env, wrapper=wrapper, run_dir="run", **small("ppo", steps=32))
    trust._approved_here.clear()  # As in the next process.
    shutil.move("run", "moved")
    tfrl.Training.resume("moved")
    assert len(tfrl.evaluate(tfrl.export("moved", "x.onnx"), episodes=1).returns) == 1

    shutil.rmtree("state")
    trust._approved_here.clear()
    assert_refused(cli("eval", "x.onnx"))
    assert_refused(cli("eval", "x.onnx", "--env", env))
    assert cli("eval", "x.onnx", "--env", env, "--wrapper", wrapper).status == 0
    assert wrapper in cli("trust", "x.onnx").out
    assert cli("eval", "moved").status == 0


@pytest.mark.parametrize(
    "changes", [{"options": {"env": "os:mkdir"}}, {"name": "../touched"}], ids=str
)
def test_a_sweep_s_folder_chooses_no_option_and_no_path(changes):
    from tfrl.experiments.sweep import Search

    options = small("ppo", env="CartPole-v1", steps=32, eval_every=32, vary="gamma=0.9,0.99")
    search, file = Search({"agent": "ppo", **options}), Path("sweep.json")
    trial = {"name": "trial-000", "state": "running", "options": {}, "reruns": []}
    file.write_text(json.dumps(search._opened(file) | {"trials": [trial | changes]}))
    with pytest.raises(tfrl.InputError, match="damaged"):
        search._opened(file)
