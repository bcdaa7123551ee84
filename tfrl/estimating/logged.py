"""Logs as flat arrays, and what an estimator says of a policy."""

from typing import Any, NamedTuple

import numpy as np

from tfrl.core.array_spec import by_name
from tfrl.core.env_spec import EnvSpec, Observations, batch_size
from tfrl.core.errors import InputError
from tfrl.datasets.episodes import Episode, as_table
from tfrl.datasets.log_writer import joined

_CHUNK_BYTES = 2**20


class Estimate(NamedTuple):
    estimate: float
    low: float
    high: float
    method: str
    reason: str | None = None
    """Why it cannot be relied on, if it cannot."""


class Logged:
    """`before` and `after` number the distinct `states`."""

    def __init__(self, spec: EnvSpec, episodes: list[Episode], gamma: float) -> None:
        self.spec, self.gamma = spec, gamma
        observations, steps = as_table(episodes)
        leaves = [x for x in spec.observations if x.name in observations]
        firsts, numbers = distinct(joined(leaves, observations))
        self.states: Observations = {name: x[firsts] for name, x in observations.items()}
        self.before, self.after = numbers[steps.before], numbers[steps.after]
        self.has_next = steps.after != steps.before
        self.actions = joined(spec.actions, steps.actions)  # type: ignore[arg-type]
        self.rewards, self.log_probs, self.terminated = (
            steps.rewards,
            steps.log_probs,
            steps.terminated,
        )
        self.lengths = np.array(list(map(len, episodes)))
        self.starts = self.lengths.cumsum() - self.lengths
        self.episode = np.arange(len(episodes)).repeat(self.lengths)
        self.times = np.arange(len(self.episode)) - self.starts[self.episode]
        self.returns = np.bincount(self.episode, self.rewards * gamma**self.times)
        self.whole = np.flatnonzero([x.is_whole for x in episodes])
        if not len(self.whole):
            raise InputError(
                "The logs hold no whole episode. Log some from their start to their end."
            )

    def actions_of(self, policy: Any, states: Observations) -> np.ndarray:
        """[B, A]: its greedy actions."""
        rows, size = [], max(1, min(4096, _CHUNK_BYTES // self.spec.observation_bytes))
        for start in range(0, batch_size(states), size):
            chosen = policy({name: x[start : start + size] for name, x in states.items()})
            rows.append(joined(self.spec.actions, by_name(self.spec.actions, chosen, "actions")))
        return np.concatenate(rows)


def distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, and which of those each row is."""
    rows = np.ascontiguousarray(rows + 0)  # Which also turns -0.0 into 0.0.
    keys = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, numbers
