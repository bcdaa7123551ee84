import logging
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, small

import tfrl


@pytest.fixture(autouse=True)
def _beside_the_examples(monkeypatch):
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    monkeypatch.syspath_prepend(Path.cwd())


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("quickstart", "["),
        ("own_environment", "["),
        ("stop_early", "Saved in"),
        ("tune_with_optuna", "{'learning_rate'"),
    ],
)
def test_example(name, printed, capsys):
    runpy.run_path(f"{name}.py", run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1].startswith(printed)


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
