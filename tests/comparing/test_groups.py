import shutil

import numpy as np
from pytest import approx
from support import ROOT

from tfrl.comparing.groups import centre, grouped, interval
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
    new.write_config(new.read_config())
    assert new.read_values().keys() > RunDirectory(old).read_values().keys()
    (group,) = grouped([old, new.path], "losses/total")
    assert len(group.curves) == 2
