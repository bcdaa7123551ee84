"""What an agent asks for, and the experience that it gets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfrl.core.env_spec import Observations
from tfrl.core.measures import bounded


@dataclass(frozen=True)
class Request:
    """How much experience an agent wants next."""

    steps: int = 0
    """Steps of each environment; with `whole_episodes`, the least number of steps in all."""
    whole_episodes: bool = False
    episodes: int = 0
    """With `whole_episodes`: exactly this many episodes, in place of `steps`."""
    may_stop_at_reward: bool = False
    """With `whole_episodes` and `steps`: any reward ends a return, so the batch may end there."""
    on_policy: bool = True
    """Whether the experience must come from recent weights."""
    max_noise_hold: int = 1
    """For how many steps an environment may keep the same exploration noise. The loop sets it."""
    group_size: int = 1
    """Above 1: each environment plays one episode, and so many neighbours share a seed."""


@dataclass
class Rollout:
    """T steps of N environments, time-major. It needs nothing else to be learned from."""

    observations: Observations
    """[T + 1, N, ...]: what each action was chosen on, then the observation after the last."""
    actions: np.ndarray
    """[T, N, A]: in the policy's own units (indices from 0, or values scaled to [-1, 1])."""
    log_probs: np.ndarray
    """[T, N]: of each action, under the policy that chose it."""
    rewards: np.ndarray
    """[T, N]: raw."""
    terminated: np.ndarray
    truncated: np.ndarray
    life_lost: np.ndarray
    mask: np.ndarray
    """[T, N]: false after an environment has paused, and for a step that only restarted it."""
    last_observations: Observations
    """[E, ...]: the true last observation of each episode that ended, in time-major order."""
    episode_returns: np.ndarray
    episode_lengths: np.ndarray
    """[E]: like the returns, over the whole episode, even if it began in an earlier rollout."""
    streams: np.ndarray
    """[N]: identifies each environment for as long as it lives."""
    sequence: np.ndarray
    """[N]: steps that each stream took before this rollout, so that a gap can be noticed."""
    policy_version: np.ndarray = field(default_factory=lambda: np.zeros((), np.int64))
    episode_info: dict[str, np.ndarray] = field(default_factory=dict)
    """[E] for each number in the episodes' last `info`; NaN where an episode lacked it."""
    group: np.ndarray | None = None
    """In a game: whose steps these are. Its episodes then break off too, with no return."""
    changes: np.ndarray | None = None
    """[T, N, K]: how each step changed the numbers of `info` that have limits."""
    updates: int | None = None
    """From logs: how many updates to make. They are the run's steps, in place of its own."""

    @classmethod
    def of_nothing(cls, updates: int) -> "Rollout":
        fields: dict[str, Any] = dict.fromkeys(cls.__annotations__, np.zeros(0))
        fields |= {"group": None, "changes": None, "updates": updates}
        return cls(**fields)

    @property
    def steps(self) -> int:
        """How many real steps it holds."""
        return int(np.count_nonzero(self.mask))

    @property
    def ended(self) -> np.ndarray:
        """[T, N]: where an episode ended, for either reason."""
        ended: np.ndarray = self.terminated | self.truncated
        return ended

    def next_observations(self) -> Observations:
        """[T, N, ...]: what each action led to. Never the first observation of a new episode."""
        following = {name: values[1:].copy() for name, values in self.observations.items()}
        for name, values in following.items():
            values[self.ended] = self.last_observations[name]
        return following

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Flat, with a slash between a field and its leaves."""
        arrays = {}
        for name, value in vars(self).items():
            if isinstance(value, dict):
                arrays.update({f"{name}/{leaf}": part for leaf, part in value.items()})
            elif value is not None:
                arrays[name] = value
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Rollout":
        """The inverse of `to_arrays`."""
        values: dict[str, Any] = {}
        for key, array in arrays.items():
            name, _, leaf = key.partition("/")
            if leaf:
                values.setdefault(name, {})[leaf] = array
            else:
                values[name] = array
        return cls(**values)


def side_by_side(rollouts: list[Rollout]) -> Rollout:
    """Join the rollouts of several workers into one with all their environments."""
    if len(rollouts) == 1:
        return rollouts[0]
    length = max(len(rollout.rewards) for rollout in rollouts)
    end_times = np.concatenate([np.nonzero(rollout.ended)[0] for rollout in rollouts])
    time_major = np.argsort(end_times, kind="stable")
    per_episode = {"last_observations", "episode_returns", "episode_lengths", "episode_info"}

    def join(key: str, parts: list[np.ndarray]) -> np.ndarray:
        name = key.partition("/")[0]
        if name == "policy_version":
            return np.asarray(np.min(parts))
        if name in per_episode:
            return np.concatenate(parts)[time_major]
        if name in ("streams", "sequence"):
            return np.concatenate(parts)
        rows = length + (name == "observations")
        padding = [[(0, rows - len(part))] + [(0, 0)] * (part.ndim - 1) for part in parts]
        return np.concatenate([np.pad(*pair) for pair in zip(parts, padding, strict=True)], axis=1)

    arrays = [rollout.to_arrays() for rollout in rollouts]
    for key in bounded({key: 0 for each in rollouts for key in each.episode_info}):
        for each in arrays:
            each.setdefault(f"episode_info/{key}", np.full(len(each["episode_returns"]), np.nan))
    shared = [key for key in arrays[0] if all(key in each for each in arrays)]
    return Rollout.from_arrays({key: join(key, [x[key] for x in arrays]) for key in shared})
