"""What a batch of environments looks like to the rest of tfrl."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfrl.core.env_spec import Actions, EnvSpec, Observations


class Step(NamedTuple):
    """The result of one step of every environment. An ended episode restarts in the same step."""

    observations: Observations
    """For an environment that has just ended, the first observation of its next episode."""
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    last_observations: dict[int, Observations]
    """The true last observation of each environment that ended, by its index."""
    life_lost: np.ndarray | None = None
    measures: Mapping[int, dict[str, float]] = {}
    """The numbers in the last `info` of each environment that ended, by its index."""
    restarted: np.ndarray | None = None
    """Where restarting takes a step of its own, which is no transition: who did."""
    changes: np.ndarray | None = None
    """[N, K]: how this step changed each number of `info` that is tracked. Each starts at 0."""

    @property
    def starts(self) -> np.ndarray:
        """Whose observation is the first of an episode."""
        return self.terminated | self.truncated if self.restarted is None else self.restarted


class EnvBatch(Protocol):
    spec: EnvSpec
    size: int
    frames_per_second: float
    can_pause: bool
    """Whether `step` may be given `active`."""

    def reset(self, seeds: np.ndarray) -> Observations: ...

    def step(self, actions: Actions, active: np.ndarray | None = None) -> Step:
        """Step the `active` environments (default: all). The others keep their observation."""
        ...

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        """The result of a method of each environment."""
        ...

    def render(self) -> np.ndarray:
        """A colour image of the first environment."""
        ...

    def close(self) -> None: ...


class BatchWrapper:
    """All of an `EnvBatch` that a wrapper leaves as it is. It adds `spec`, `reset` and `step`."""

    def __init__(self, envs: EnvBatch) -> None:
        self._envs = envs
        self.size, self.can_pause = envs.size, envs.can_pause
        self.frames_per_second = envs.frames_per_second

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        return self._envs.call(method, args, keywords)

    def render(self) -> np.ndarray:
        return self._envs.render()

    def close(self) -> None:
        self._envs.close()
