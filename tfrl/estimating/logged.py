"""Logs as numbered states and actions, and what an estimator says of a policy."""

from typing import NamedTuple

import numpy as np

from tfrl.core import intervals
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.datasets.episodes import Episodes
from tfrl.datasets.log_writer import joined


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float
    method: str
    reason: str | None = None
    """Why it cannot be relied on, if it cannot."""


class Logged:
    """`before` and `after` number the distinct `states`."""

    def __init__(self, spec: EnvSpec, episodes: Episodes, gamma: float) -> None:
        self.spec, self.episodes, self.gamma = spec, episodes, gamma
        observations, steps = episodes.table()
        leaves = [x for x in spec.observations if x.name in observations]
        firsts, numbers = distinct(joined(leaves, observations))
        self.states: Observations = {name: x[firsts] for name, x in observations.items()}
        self.before, self.after = numbers[steps.before], numbers[steps.after]
        self.has_next, self.terminated = steps.after != steps.before, steps.terminated
        self.actions = joined(spec.actions, episodes.actions)
        self.episode = np.arange(len(episodes)).repeat(episodes.lengths)
        self.whole = np.flatnonzero(episodes.is_whole)
        self.returns = episodes.returns(gamma)[self.whole]

    def cannot_tell(self, reason: str) -> Estimate:
        seen = self.returns if len(self.returns) else np.zeros(1)
        mean, low, high = map(float, (seen.mean(), seen.min(), seen.max()))
        return Estimate(mean, low, high, "the logs' own returns", reason)


def reach(variance: float, loads: np.ndarray, counts: np.ndarray, surprises: np.ndarray) -> float:
    """How far the truth may be from an estimate whose own samples show this `variance`.

    Each sample enters with its load, and is one of so many `counts` of its kind. A few of a kind
    may all have missed a rare outcome, so they also get the variance of all the `surprises`.
    """
    squares = np.square(surprises)
    if not squares.any():
        return float(intervals.around(0, variance**0.5, np.inf)[1])
    events = squares.sum() ** 2 / (squares @ squares)  # How many samples that variance rests on.
    thinness = np.minimum(1, 3 * len(squares) / events / counts)
    variance += squares.mean() * (np.square(loads) @ thinness)
    one_more = squares.max() ** 0.5 * (loads * thinness).max()
    return float(intervals.around(0, variance**0.5, 2 + events)[1] + one_more)


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, and which of those each row is."""
    rows = np.ascontiguousarray(rows + 0)  # Which also turns -0.0 into 0.0.
    keys = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, numbers
