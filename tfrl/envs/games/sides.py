"""Who is with whom, from the rewards of episodes that were played in pairs from one seed.

Within a pair the luck is the same, so the differences show what the moves did to each seat.
"""

from typing import NamedTuple

import numpy as np

_SURE = 3.0  # In standard errors.
_OPPOSED_BY_STEPS, _OPPOSED_BY_RETURNS, _TOGETHER = -0.05, -0.3, 0.6


class Sides(NamedTuple):
    of_seats: np.ndarray
    """A number for each seat, which partners share."""
    has_rival: np.ndarray
    """Whether each seat loses by another's gain."""


def sides_from(episodes: list[np.ndarray], is_zero_sum: bool) -> Sides:
    """An episode is its rewards, [steps, seats]. The next or the one before had the same seed."""
    from scipy.sparse.csgraph import connected_components

    pairs = list(zip(episodes[::2], episodes[1::2], strict=False))
    by_steps = [_differences(*pair) for pair in pairs]
    by_returns = [(x.sum(axis=0) - y.sum(axis=0))[None] for x, y in pairs]
    rewards, returns = np.concatenate(episodes), np.array([x.sum(axis=0) for x in episodes])
    # A cost of time is the same for all, and says nothing of what they want.
    varies = np.concatenate([*by_steps, *by_returns]).any(axis=0) & (np.ptp(rewards, axis=0) > 0)
    _, kinds = np.unique(rewards, axis=1, return_inverse=True)
    steps, totals = _correlations(by_steps), _correlations(by_returns)
    opposed = (steps < _OPPOSED_BY_STEPS) | (totals < _OPPOSED_BY_RETURNS)
    together = (kinds[:, None] == kinds) & varies | (steps > _TOGETHER) & ~opposed
    opposed |= is_zero_sum or np.ptp(returns.sum(axis=1)) < 1e-6 * np.ptp(returns, axis=0).max()
    sides = connected_components(together)[1]
    return Sides(sides, (opposed & (sides[:, None] != sides)).any(axis=1))


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Step by step, and the last step against the last, since an ending may pay everyone."""
    shared = min(len(first), len(second)) - 1
    return np.concatenate([first[:shared] - second[:shared], first[-1:] - second[-1:]])


def _correlations(samples: list[np.ndarray]) -> np.ndarray:
    """[seats, seats], or 0 where it may be chance. Only whole samples count as independent."""
    total = sum(x.T @ x for x in samples)
    errors = np.sqrt(sum((x.T @ x) ** 2 for x in samples))
    sizes = np.sqrt(np.diag(total)).clip(1e-100)
    return np.where(np.abs(total) > _SURE * errors, total / np.outer(sizes, sizes), 0)
