"""Weighted importance sampling (Precup et al., 2000), and checks of the logged probabilities."""

import numpy as np

from tfrl.datasets.log_writer import joined
from tfrl.estimating.logged import Estimate, Logged, distinct, reach

_MIN_EFFECTIVE_EPISODES, _MAX_SPLITS = 50, 16
_MAX_UNLOGGED_SHARE, _MAX_UNKNOWN_SHARE = 0.2, 0.02
_WRONG = (
    "The logged probabilities do not match how often the actions were taken. Each must be that of "
    "the action in its row, and every action must have had a chance."
)


def importance_estimate(logs: Logged, agrees: np.ndarray) -> Estimate | None:
    """None unless the logs have probabilities, and enough episodes that the policy would play.

    An episode's weight is the product of pi / mu over its steps. It needs no Markov state.
    """
    log_ratios = np.where(agrees, -logs.episodes.log_probs, -np.inf)
    is_known = ~np.isnan(np.bincount(logs.episode, logs.episodes.log_probs)[logs.whole])
    if logs.spec.action.kind != "discrete" or 1 - is_known.mean() > _MAX_UNKNOWN_SHARE:
        return None
    weights = np.exp(np.minimum(np.bincount(logs.episode, log_ratios), 300))[logs.whole]
    weights = np.nan_to_num(weights) * is_known
    # Weights average 1, less the chance of a course that the logs could never take.
    if abs(weights.mean() - 1) > _MAX_UNLOGGED_SHARE:
        return None
    shares, returns = weights / weights.sum(), logs.returns
    if (effective := 1 / np.square(shares).sum()) < _MIN_EFFECTIVE_EPISODES:
        return None
    mean = float(shares @ returns)
    variance = np.square(shares * (returns - mean)).sum()
    spread = reach(variance, shares, np.full(len(shares), effective), returns - returns.mean())
    unseen = max(1 - is_known.mean(), 1 - weights.mean() - 2 * weights.std() / len(weights) ** 0.5)
    low = mean - spread - unseen * (mean - returns.min())
    high = mean + spread + unseen * (returns.max() - mean)
    return Estimate(mean, float(low), float(high), "importance weights")


def step_weights(logs: Logged) -> tuple[np.ndarray, str | None]:
    """1 / mu, which undoes what the logger saw and the log does not show; or why that fails."""
    chances, ones = np.exp(logs.episodes.log_probs), np.ones(len(logs.before))
    is_known = ~np.isnan(chances)
    if logs.spec.action.kind != "discrete" or not is_known.any():
        return ones, None
    weights, actions = np.where(is_known, 1 / chances, 0), distinct(logs.actions)[1]
    # Each action's weights average 1 over any states, or less if it could not always be taken.
    numbers = joined(logs.spec.inputs, logs.states).T[:_MAX_SPLITS]
    halves = [(x > np.median(x))[logs.before] for x in numbers]
    for groups in (0 * logs.before, logs.before, *halves):
        firsts, cells = distinct(np.column_stack([groups, actions]))
        sums, variances = (np.bincount(cells, x) for x in (weights, weights * (weights - 1)))
        if (
            sums - 4 * np.sqrt(variances.clip(0))
            > 1.02 * np.bincount(groups)[1 * groups[firsts]] + 1
        ).any():
            return ones, _WRONG
    if 1 - is_known.mean() <= _MAX_UNKNOWN_SHARE:
        return weights, None
    cells = distinct(np.column_stack([logs.before, actions]))[1][is_known]
    means = np.bincount(cells, chances[is_known])[cells] / np.bincount(cells)[cells]
    if np.abs(chances[is_known] - means).mean() < 0.01:  # The logger saw what the log shows.
        return ones, None
    return ones, (
        f"{np.count_nonzero(~is_known):,} steps have no probability, and the others show that the "
        "logger saw more than the log does. Fill them in."
    )


def support_doubt(logs: Logged, agrees: np.ndarray, weights: np.ndarray) -> str | None:
    """In a state where an action was logged, its weights should make up all the visits."""
    is_covered = (np.bincount(logs.before, agrees) > 0)[logs.before]
    taken = weights * agrees
    is_short = taken.sum() + 4 * np.linalg.norm(taken) < 0.95 * is_covered.sum()
    return _WRONG if is_short and (weights != 1).any() else None
