import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats
from support import ROOT

import tfrl
from tfrl.config.config import Config
from tfrl.experiments.comparison import centre, grouped, improvement, interval
from tfrl.runs.directory import RunDirectory


def test_the_interquartile_mean_ignores_outliers():
    scores = np.array([-100.0, 1, 2, 3, 4, 5, 6, 1000])
    assert (centre(scores, "iqm"), centre(scores, "mean")) == (3.5, 115.125)


def test_the_interval_is_somewhat_over_two_standard_errors():
    scores = np.tile([-1.0, 1.0], 50)
    assert interval(scores, "mean") == approx((-0.24, 0.24), abs=0.01)
    assert interval(scores[:1], "mean") is None


def test_a_run_from_before_an_option_existed_is_grouped_with_its_default(tmp_path):
    old = ROOT / "tests/fixtures/format-1/runs/ppo"
    new = RunDirectory(shutil.copytree(old, tmp_path / "new"))
    new.write_config(Config.from_values(new.read_values() | {"seed": 99}))
    assert new.read_values().keys() > RunDirectory(old).read_values().keys()
    (group,) = grouped([old, new.path], "losses/total")
    assert len(group.curves) == 2


def test_the_probability_of_improvement_counts_ties_as_half():
    assert improvement([1, 3, 3], [1, 2, 2])["probability"] == (0.5 + 3 + 3) / 9


@pytest.mark.parametrize(("seeds", "shift"), [(4, 0), (3, 1.5), (5, 1.5), (10, 0.5)])
def test_its_interval_covers_the_truth_with_few_seeds_too(seeds, shift):
    samples = np.random.default_rng(0).normal(size=(400, 2, seeds))
    low, high = np.transpose([improvement(a + shift, b)["interval"] for a, b in samples])
    truth = stats.norm.cdf(shift / 2**0.5)
    assert np.mean((low <= truth) & (truth <= high)) > 0.92 and np.median(high - low) < 0.85


def fake_run(path, seed, score, step=1000, **options):
    run = RunDirectory(shutil.copytree(ROOT / "tests/fixtures/format-1/runs/ppo", Path(path)))
    run.write_config(
        Config.from_values(run.read_values() | {"seed": seed, "steps": 1000} | options)
    )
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
    assert result["pairs"][0]["probability"] is None
    with open("table.csv", newline="") as file:
        assert [row["label"] for row in csv.DictReader(file)] == ["ours", "ours", "'=cmd()"]


def test_one_seed_is_too_few_and_any_label_is_drawn(cli):
    labels = ["_old", r"$\x$ 5%"]
    fake_run("a", 1, 20)
    fake_run("b", 1, 10)
    words = [word for x in labels for word in ("--label", x)]
    done = cli("compare", "a", "b", *words, "--plot", "plot.svg")
    assert "Too few seeds to say" in done.out and "100%" not in done.out
    drawn = Path("plot.svg").read_text()
    assert all(f"<!-- {x} -->" in drawn for x in labels)


def test_seeds_that_do_not_overlap_are_no_certainty(cli):
    for seed in range(3):
        fake_run(f"a/{seed}", seed, 20 + seed)
        fake_run(f"b/{seed}", seed, seed)
    out = cli("compare", "a", "b", "--label", "x", "--label", "y", "--plot", "none").out
    assert "A run of x is above one of y: 100% (" in out and "(100% to" not in out


def test_only_a_run_that_reached_stop_at_may_end_early():
    for seed, facts in enumerate([(40, 1000), (50, 300), (10, 300)]):
        fake_run(f"a/{seed}", seed, *facts, stop_at=50)
    assert tfrl.compare("a")["groups"][0]["scores"] == [40, 50]


def test_each_run_is_found_once_and_has_one_label():
    fake_run("all/a", 1, 10, gamma=0.5)
    fake_run("elsewhere/set/b", 1, 20, gamma=0.6)
    Path("all/link").symlink_to("../elsewhere")
    Path("all/loop").symlink_to(".")
    groups = tfrl.compare("all", "all/a", label=["x", "x"])["groups"]
    assert [(x["label"], x["scores"]) for x in groups] == [("x #1", [10]), ("x #2", [20])]
    with pytest.raises(tfrl.InputError, match="two labels"):
        tfrl.compare("all", "all/a", label=["x", "y"])
