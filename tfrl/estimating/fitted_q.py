"""Fitted Q evaluation (Le et al., 2019), with the nearest logged steps as the regressor.

    Q[h](s, a) = the mean, over the steps nearest to (s, a), of r + gamma * Q[h - 1](s', pi(s'))

An average cannot diverge, as a network can with no discount. It is exact on a table of states, and
the distance to the nearest step shows where the logs do not cover what the policy does.
"""

from typing import Any

import numpy as np
from scipy import sparse

from tfrl.core import intervals
from tfrl.estimating.logged import Estimate, Logged, distinct
from tfrl.estimating.neighbours import Neighbours
from tfrl.estimating.stitching import Stitcher

METHOD = "fitted Q evaluation"
MAX_NUMBERS = 32
"""In an observation and an action. With more, no two steps are near each other."""
_RESAMPLES = 15
_MAX_UNCOVERED, _MAX_UNENDED, _MIN_EPISODES = 0.2, 0.001, 10
# The columns that are worked out together. Resampled logs follow.
_VALUE, _LOW, _HIGH, _UNCOVERED, _UNENDED, _FIRST_RESAMPLE = range(6)


class FittedQ:
    def __init__(self, logs: Logged, limit: int | None = None) -> None:
        self._logs = logs
        limit, self._has_limit = (limit, True) if limit else _time_limit(logs)
        ends = logs.starts + logs.lengths - 1
        self._horizons = np.where(logs.terminated[ends], limit, logs.lengths)[logs.whole]
        # A log may call the time limit a termination, but with time left the episode would go on.
        terminal = logs.terminated & (logs.times + 1 != limit)
        weights = np.random.default_rng(0).exponential(
            size=(len(logs.lengths), _FIRST_RESAMPLE + _RESAMPLES)
        )
        weights[:, :_FIRST_RESAMPLE] = 1
        self._weights = weights.astype(np.float32)
        everything, goes_on = np.ones_like(terminal), terminal | logs.has_next
        self._last = self._earlier = _Regressor(logs, everything, terminal, self._weights)
        if goes_on.any() and not goes_on.all():  # Only a last step can do without its next state.
            self._earlier = _Regressor(logs, goes_on, terminal, self._weights)
        near = self._earlier.neighbours
        self._stitcher = Stitcher(logs, near, terminal) if near.radius and limit > 1 else None

    def __call__(self, policy: Any, choices: np.ndarray) -> Estimate:
        returns = self._logs.returns[self._logs.whole]
        stitched = self._stitcher and self._stitcher(policy, self._horizons)
        if stitched and (lost := stitched.is_lost.mean()) > _MAX_UNCOVERED:
            value = float(stitched.returns.mean())
            low, high = min(value, returns.min()), max(value, returns.max())
            return Estimate(value, float(low), float(high), METHOD, _uncovered(lost))
        results = self._values(choices)
        value = results[_VALUE]
        _, spread = intervals.around(0, results[_FIRST_RESAMPLE:].std(ddof=1), _RESAMPLES)
        low, high = min(value, results[_LOW]), max(value, results[_HIGH])
        if stitched:  # The two err differently, so the interval holds both.
            value, lost = stitched.returns.mean(), stitched.is_lost.mean()
            lowest, highest = intervals.of_mean(stitched.returns)
            low, high = min(low, lowest), max(high, highest)
            high += lost * max(0, returns.max() - value)
        low, high, reason = low - spread, high + spread, None
        if results[_UNCOVERED] > _MAX_UNCOVERED and not stitched:
            reason = _uncovered(results[_UNCOVERED])
        elif results[_UNENDED] > _MAX_UNENDED and not self._has_limit:
            reason = (
                "Some of its episodes would last far longer than any in the logs. Say where they "
                "are cut, with --max-episode-steps."
            )
        elif len(returns) < _MIN_EPISODES:
            reason = f"The logs have only {len(returns)} whole episodes. Log more."
        elif high - low > max(np.ptp(returns), abs(value)) / 2:
            reason = "The logs cover too thinly what the policy does. Log more, or explore more."
        margin = 1e-4 * abs(value)  # For rounding.
        return Estimate(float(value), float(low - margin), float(high + margin), METHOD, reason)

    def _values(self, choices: np.ndarray) -> np.ndarray:
        """Each column's mean over the logged starts."""
        logs, horizons, weights = self._logs, self._horizons, self._weights[self._logs.whole]
        starts, at_starts = logs.before[logs.starts[logs.whole]], np.zeros(weights.shape)
        values = np.zeros((len(choices), weights.shape[1]), np.float32)
        values[:, _UNENDED] = 1
        back_up = self._last.backup(choices)
        for steps_left in range(1, horizons.max() + 1):
            if steps_left == 2 and self._earlier is not self._last:
                back_up = self._earlier.backup(choices)
            values, due = back_up(values), horizons == steps_left
            at_starts[due] = values[starts[due]]
        return np.asarray((weights * at_starts).sum(axis=0) / weights.sum(axis=0))


class _Regressor:
    """Steps of one cell that lead to the same state are one edge."""

    def __init__(
        self, logs: Logged, rows: np.ndarray, terminal: np.ndarray, weights: np.ndarray
    ) -> None:
        self._logs, self.neighbours = logs, Neighbours(logs, rows)
        cells, ends = self.neighbours.cells, (terminal | ~logs.has_next)[rows]
        edges, edge_of = distinct(np.column_stack([cells, np.where(ends, -1, logs.after[rows])]))
        self._after, self._cell_edges = logs.after[rows][edges], _membership(cells[edges])
        members, weights = _membership(cells), weights[logs.episode[rows]]
        self._counts = members @ weights
        self._rewards = members @ (weights * logs.rewards[rows, None].astype(np.float32))
        self._rewards[:, [_UNCOVERED, _UNENDED]] = 0
        discounts = np.full(weights.shape[1], logs.gamma, np.float32)
        discounts[_UNCOVERED] = 1
        self._flows = (_membership(edge_of) @ weights) * ~ends[edges, None] * discounts

    def backup(self, choices: np.ndarray) -> Any:
        """From each state's values with h - 1 steps left to those with h."""
        near = self.neighbours
        distances, cells, is_near = near.nearest(near.point(self._logs.states, choices))
        places, shape = (np.nonzero(is_near)[0], cells[is_near]), (len(cells), len(near.points))
        nearest = sparse.csr_array((np.ones(is_near.sum(), np.float32), places), shape)
        uncovered = np.flatnonzero(distances > near.radius + 1e-9)
        shares, edges = 1 / (nearest @ self._counts), nearest @ self._cell_edges
        # The small number keeps chances that fade from becoming denormal, and so very slow.
        rewards = nearest @ self._rewards + np.float32(1e-20)

        def back_up(values: np.ndarray) -> np.ndarray:
            following = values.take(self._after, axis=0)
            following *= self._flows
            new: np.ndarray = edges @ following
            new += rewards
            new *= shares
            # What the logs do not cover may be as bad, or as good, as anything that they do.
            new[uncovered, _LOW] = new[:, _LOW].min()
            new[uncovered, _HIGH] = new[:, _HIGH].max()
            new[uncovered, _UNCOVERED] = 1
            return new

        return back_up


def _uncovered(share: float) -> str:
    return (
        f"In {share:.0%} of its episodes, the policy would meet a state or take an action that the "
        "logs do not cover. Log some episodes of it, or explore more."
    )


def _time_limit(logs: Logged) -> tuple[int, bool]:
    """How long an episode can last, and whether that is known."""
    lengths, ends = logs.lengths[logs.whole], (logs.starts + logs.lengths - 1)[logs.whole]
    longest = int(lengths.max())
    at_longest = lengths == longest
    if (~logs.terminated[ends][at_longest]).any() or at_longest.sum() >= max(3, 0.1 * len(lengths)):
        return longest, True
    limit = logs.spec.time_limit
    return (
        (limit, True)
        if limit and longest <= limit <= max(20 * longest, 1000)
        else (3 * longest, False)
    )


def _membership(groups: np.ndarray) -> Any:
    """[groups, items]: a one where an item is in a group."""
    return sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))
