import numpy as np
from pytest import approx

from tfrl.comparing.groups import centre, interval


def test_the_interquartile_mean_ignores_outliers():
    scores = np.array([-100.0, 1, 2, 3, 4, 5, 6, 1000])
    assert (centre(scores, "iqm"), centre(scores, "mean")) == (3.5, 115.125)


def test_the_interval_is_about_two_standard_errors():
    scores = np.tile([-1.0, 1.0], 50)
    assert interval(scores, "mean") == approx((-0.196, 0.196), abs=0.03)
    assert interval(scores[:1], "mean") is None
