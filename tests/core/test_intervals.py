"""Each interval holds the truth as often as it says, over many seeded cases."""

import numpy as np
import pytest
from scipy import stats

from tfrl.core import intervals
from tfrl.evaluation.results import Evaluation, difference
from tfrl.experiments.comparison import interval

CASES = 1000
RETURNS = {
    "normal": stats.norm(3),
    "exponential": stats.expon(),
    "long-tailed": stats.lognorm(1),
    "power law": stats.lomax(3),
    "rare success": stats.bernoulli(0.2),
    "counts": stats.poisson(0.5),
}


def draw(name, *shape):
    return RETURNS[name].rvs(shape, random_state=np.random.default_rng(shape))


def coverage(bounds, truth):
    low, high = np.array(bounds, float).T
    return np.mean((low <= truth) & (truth <= high))


def test_an_interval_of_a_mean_is_student_s_with_room_for_skew():
    # A standard error of 1 / sqrt(3), no skew, and t = 2.92 for two degrees of freedom.
    reach = (2.92 + 3 * (2 * 2.92**2 + 1) / (6 * 3**0.5)) / 3**0.5
    assert intervals.of_mean(np.array([1.0, 2, 3])) == pytest.approx((2 - reach, 2 + reach), 1e-4)
    low, high = intervals.of_mean(draw("normal", 200, CASES))
    assert np.median(high - low) < 1.2 * 2 * 1.645 / 200**0.5


@pytest.mark.parametrize("episodes", [3, 5, 10, 30, 200])
@pytest.mark.parametrize("name", RETURNS)
def test_a_difference_holds_with_few_episodes_and_skewed_returns(name, episodes):
    luck, bounds = draw("normal", CASES, episodes), []
    for shared, gaps in zip(luck, draw(name, CASES, episodes), strict=True):
        ours, theirs = (
            Evaluation("", 0, [*x], traces=[*range(episodes)]) for x in (shared + gaps, shared)
        )
        bounds.append([difference(ours, theirs)[x] for x in ("low", "high")])
    assert coverage(bounds, RETURNS[name].mean()) >= 0.85


@pytest.mark.parametrize("games", [2, 10, 100])
@pytest.mark.parametrize("chances", [(0.5, 0, 0.5), (0.02, 0, 0.98), (0.1, 0.6, 0.3)])
@pytest.mark.parametrize("deal_decides", [False, True])
def test_a_share_holds_even_if_both_games_of_a_deal_go_the_same_way(games, chances, deal_decides):
    points = np.random.default_rng(games).choice([0, 0.5, 1], (CASES, games), p=chances)
    points = points[:, ::2].repeat(2, axis=1) if deal_decides else points
    played = {"traces": [*range(games)], "seats": ["a", "b"] * (games // 2)}
    bounds = [Evaluation("", 0, points=[*x], **played).interval for x in points]
    assert coverage(bounds, np.dot(chances, [0, 0.5, 1])) >= 0.85


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("name", ["normal", "exponential", "long-tailed"])
def test_the_intervals_of_a_comparison_hold(name, seeds):
    scores, kind = draw(name, seeds, CASES), RETURNS[name]
    middle = kind.expect(lb=kind.ppf(0.25), ub=kind.ppf(0.75), conditional=True)
    for statistic, truth in (("mean", kind.mean()), ("iqm", middle)):
        assert coverage(np.transpose(interval(scores, statistic)), truth) >= 0.9
    wins = (scores[:, None, :200] > scores[:, 200:400]).mean(axis=(0, 1))
    assert coverage([intervals.of_ranking(x, (seeds, seeds), 0.95) for x in wins], 0.5) >= 0.9


@pytest.mark.parametrize("count", [3, 15])
def test_an_interval_around_a_standard_error_holds(count):
    values = draw("normal", count, CASES)
    bounds = intervals.around(values.mean(axis=0), values.std(axis=0, ddof=1) / count**0.5, count)
    assert 0.87 <= coverage(np.transpose(bounds), 3) <= 0.93
