import logging
import runpy
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import gymnasium
import nbclient
import nbformat
import numpy as np
import pytest
from support import FAST, ROOT, program, small

import tfrl


@pytest.fixture(autouse=True)
def _beside_the_examples(monkeypatch):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())


def run_example(name, capsys):
    return runpy.run_path(f"{name}.py", run_name="__main__"), capsys.readouterr().out.splitlines()


def test_the_quickstart_learns_and_pushes_the_cart_under_the_pole(capsys):
    _, (score, action) = run_example("quickstart", capsys)
    assert float(score) > 150
    assert action == "[1]"


def test_a_c_program_balances_the_pole_for_as_long_as_python_does():
    run = tfrl.train("ppo", "CartPole-v1", **small("ppo", steps=6000, **FAST["ppo"]))
    tfrl.export(run, "policy.c")
    subprocess.run([program("cc"), "-I.", "c/balance.c", "policy.c", "-lm"], check=True)
    steps = int(subprocess.run(["./a.out"], capture_output=True, check=True).stdout)
    env, policy, expected = gymnasium.make("CartPole-v1").unwrapped, tfrl.load(run), 1
    env.reset()
    env.state = seen = np.array([0, 0, 0.04, 0])
    while expected < 500 and not (step := env.step(policy.act([seen])[0]))[2]:
        seen, expected = step[0], expected + 1
    assert steps > 50 and steps == pytest.approx(expected, rel=0.1)


def test_an_own_environment_resumes_and_its_export_acts_as_the_run_does(capsys):
    names, printed = run_example("own_environment", capsys)
    assert names["run"].steps == 8192
    assert printed[-1] == str(tfrl.load(names["run"]).act({"agent": [[0, 0]], "goal": [[0, 3]]}))


def test_a_frozen_encoder_is_served_as_it_was_trained_and_its_policy_learns(capsys):
    names, printed = run_example("pretrained_encoder", capsys)
    assert float(printed[-1]) > 0.8
    kept = tfrl.load(names["run"]).model.torso.custom.get_weights()
    assert all(map(np.array_equal, kept, names["encoder"].get_weights()))


def test_stopping_early(capsys):
    end = run_example("stop_early", capsys)[0]["training"].progress
    assert end.eval_return >= 150 and end.steps < end.total_steps


def test_a_curriculum_reaches_its_last_stage(capsys):
    assert run_example("curriculum", capsys)[1] == ["12 1.0"]


def test_a_run_is_logged_to_mlflow(capsys, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    names, printed = run_example("log_to_mlflow", capsys)
    client = names["mlflow"].MlflowClient()
    logged, end = client.get_run(printed[-1]).data, names["training"].progress
    assert logged.params["agent"] == "ppo" and logged.metrics["eval/return_mean"] == end.eval_return
    assert "policy/saved_model.pb" in [x.path for x in client.list_artifacts(printed[-1], "policy")]


def test_the_notebook_shows_a_curve_a_video_and_a_served_action():
    with socket.create_server(("127.0.0.1", 0)) as free:
        text = Path("notebook.ipynb").read_text().replace("8500", str(free.getsockname()[1]))
    cells = nbclient.execute(nbformat.reads(text, 4), timeout=600).cells
    curve, video, served = (str(x.outputs) for x in cells if x.cell_type == "code")
    assert "data:image/png" in curve and "data:video/mp4" in video and "[1]" in served


def test_tuning_with_optuna(capsys):
    names, printed = run_example("tune_with_optuna", capsys)
    assert len(names["study"].trials) == 3
    assert printed[-1] == str(names["study"].best_params)


def test_an_outside_algorithm_learns_resumes_and_exports(cli):
    options = [
        "--elite-share",
        0.25,
        "--steps",
        3000,
        "--seed",
        0,
        "--no-media",
        "--run-dir",
        "run",
    ]
    assert cli("train", "custom_algorithm:CrossEntropy", "CartPole-v1", *options).status == 0
    tfrl.resume("run", steps=15_000)
    assert tfrl.evaluate(tfrl.export("run", "exports"), seed=0).mean_return > 60


def test_a_lambda_works_within_its_own_program(caplog):
    import gymnasium

    run = tfrl.train("a2c", lambda: gymnasium.make("CartPole-v1"), **small("a2c", steps=50))
    assert len(tfrl.evaluate(tfrl.resume(run, steps=100), episodes=2).returns) == 2
    assert [x.levelno for x in caplog.records if "not in a module" in x.message] == [
        logging.WARNING
    ] * 2


def test_importing_changes_no_logging_and_loads_no_tensorflow():
    code = """
import logging, sys
from tfrl import *
assert "tensorflow" not in sys.modules
assert not logging.root.handlers and not logging.getLogger("tfrl").handlers
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
