import csv
import json
import shutil
from pathlib import Path

import numpy as np
from pytest import approx
from support import ROOT

import tfrl
from tfrl.comparing.groups import centre, grouped, improvement, interval
from tfrl.config.config import Config
from tfrl.runs.directory import RunDirectory


def test_the_interquartile_mean_ignores_outliers():
    scores = np.array([-100.0, 1, 2, 3, 4, 5, 6, 1000])
    assert (centre(scores, "iqm"), centre(scores, "mean")) == (3.5, 115.125)


def test_the_interval_is_about_two_standard_errors():
    scores = np.tile([-1.0, 1.0], 50)
    assert interval(scores, "mean") == approx((-0.196, 0.196), abs=0.03)
    assert interval(scores[:1], "mean") is None


def test_a_run_from_before_an_option_existed_is_grouped_with_its_default(tmp_path):
    old = ROOT / "tests/fixtures/format-1/runs/ppo"
    new = RunDirectory(shutil.copytree(old, tmp_path / "new"))
    new.write_config(Config.from_values(new.read_values() | {"seed": 99}))
    assert new.read_values().keys() > RunDirectory(old).read_values().keys()
    (group,) = grouped([old, new.path], "losses/total")
    assert len(group.curves) == 2


def test_the_probability_of_improvement_counts_ties_as_half():
    chance, (low, high) = improvement(np.array([1.0, 3]), np.array([1.0, 2]))
    assert (chance, low, high) == ((0.5 + 0 + 1 + 1) / 4, 0, 1)
    assert improvement(np.array([5.0, 6]), np.array([1.0, 2])) == (1, [1, 1])


def fake_run(path, seed, score, step=1000):
    run = RunDirectory(shutil.copytree(ROOT / "tests/fixtures/format-1/runs/ppo", Path(path)))
    run.write_config(Config.from_values(run.read_values() | {"seed": seed}))
    point = {"step": step, "seconds": 1, "episodes/return_last_20": score}
    run.metrics.write_text(f"damaged\n{json.dumps(point)}\n")


def test_an_early_stop_and_a_repeated_seed_are_left_out_and_named(caplog):
    for name, *facts in [
        ("a/1", 1, 10),
        ("a/2", 2, 20),
        ("a/early", 3, 0, 250),
        ("a/twin", 1, 10),
        ("b", 1, 15),
    ]:
        fake_run(name, *facts)
    result = tfrl.compare("a", "b", label=["ours", "=cmd()"], csv="table.csv")
    assert [(x["label"], x["scores"]) for x in result["groups"]] == [
        ("ours", [10, 20]),
        ("=cmd()", [15]),
    ]
    assert "stopped early, at step 250" in caplog.text and "same seed as" in caplog.text
    assert result["pairs"][0]["probability"] == 0.5
    with open("table.csv", newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["ours", "ours", "'=cmd()"]
