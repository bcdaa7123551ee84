"""Weighted importance sampling (Precup et al., 2000), for a greedy policy's discrete choices."""

import numpy as np

from tfrl.core import intervals
from tfrl.estimating.logged import Estimate, Logged

_MIN_EFFECTIVE_EPISODES = 50
_MAX_UNLOGGED_SHARE = 0.2


def importance_estimate(logs: Logged, choices: np.ndarray) -> Estimate | None:
    """None unless the logs have probabilities, and enough episodes that the policy would play.

    An episode's weight is the product of pi / mu over its steps. It needs no Markov state.
    """
    is_known = ~np.isnan(logs.log_probs[np.isin(logs.episode, logs.whole)])
    if logs.spec.action.kind != "discrete" or not is_known.all():
        return None
    agrees = (choices[logs.before] == logs.actions).all(axis=1)
    log_ratios = np.where(agrees, -logs.log_probs, -np.inf)
    weights = np.exp(np.minimum(np.bincount(logs.episode, log_ratios), 300))[logs.whole]
    # Weights average 1, less the chance of a course that the logs could never take.
    if abs(weights.mean() - 1) > _MAX_UNLOGGED_SHARE:
        return None
    shares, returns = weights / weights.sum(), logs.returns[logs.whole]
    if 1 / np.square(shares).sum() < _MIN_EFFECTIVE_EPISODES:
        return None
    mean = float(shares @ returns)
    low, high = intervals.around(mean, np.linalg.norm(shares * (returns - mean)), len(returns))
    unseen = max(0, 1 - weights.mean() - 2 * weights.std() / len(weights) ** 0.5)
    low -= unseen * (mean - returns.min())
    high += unseen * (returns.max() - mean)
    return Estimate(mean, float(low), float(high), "importance weights")
