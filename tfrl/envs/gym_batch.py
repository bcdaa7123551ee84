"""A batch of ordinary Gymnasium environments, stepped one after another.

Gymnasium's own vector classes cannot pause one environment, which whole-episode batches and
evaluation need, and their bookkeeping costs more than a CartPole step.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

from tfrl.core import EnvSpec, Observations
from tfrl.envs.batch import Step
from tfrl.envs.spaces import action_leaf, observation_leaves
from tfrl.errors import InputError, RunError, UserCodeError


class GymBatch:
    can_pause = True

    def __init__(self, name: str, envs: list[gymnasium.Env]) -> None:
        self._name = name
        self._envs = envs
        self.size = len(envs)
        self.spec = EnvSpec(
            observation_leaves(envs[0].observation_space),
            action_leaf(envs[0].action_space),
            time_limit=_time_limit(envs[0]),
        )
        self.frames_per_second = envs[0].metadata.get("render_fps") or 30
        self._current = {
            leaf.name: np.zeros((self.size, *leaf.shape), leaf.dtype)
            for leaf in self.spec.observations
        }
        self._actions_are_arrays = not isinstance(envs[0].action_space, gymnasium.spaces.Discrete)

    def reset(self, seeds: np.ndarray) -> Observations:
        with self._blamed_on_environment():
            for index, (env, seed) in enumerate(zip(self._envs, seeds, strict=True)):
                env.action_space.seed(int(seed))
                self._store(index, env.reset(seed=int(seed))[0])
        return self._observations()

    def step(self, actions: np.ndarray, active: np.ndarray | None = None) -> Step:
        rewards = np.zeros(self.size)
        terminated, truncated = np.zeros(self.size, bool), np.zeros(self.size, bool)
        last_observations = {}
        indices = range(self.size) if active is None else np.flatnonzero(active).tolist()
        each: Any = actions if self._actions_are_arrays else actions.tolist()
        try:
            for index in indices:
                env = self._envs[index]
                action = np.array(each[index]) if self._actions_are_arrays else each[index]
                observation, rewards[index], ended, cut, _ = env.step(action)
                self._store(index, observation)
                if ended or cut:
                    terminated[index], truncated[index] = ended, cut
                    last_observations[index] = self._observations(index)
                    self._store(index, env.reset()[0])
        except Exception:
            # Entered only on failure: a context manager around every step is measurably slow.
            with self._blamed_on_environment():
                raise
        self._require_finite(rewards, "reward")
        return Step(self._observations(), rewards, terminated, truncated, last_observations)

    def render(self) -> np.ndarray:
        with self._blamed_on_environment():
            picture: Any = self._envs[0].render()
        if not isinstance(picture, np.ndarray) or picture.ndim != 3:
            raise InputError(f"{self._name} draws no picture: render() must return an RGB array.")
        return np.ascontiguousarray(picture[..., :3], np.uint8)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _store(self, index: int, observation: Any) -> None:
        for leaf in self.spec.observations:
            value = observation
            for key in leaf.path:
                value = value[key]
            target = self._current[leaf.name]
            value = np.asarray(value)
            if value.size != target.size // self.size:
                raise RunError(
                    f"{self._name} returned {leaf.name} with shape {value.shape}, but its "
                    f"space declares {tuple(leaf.shape)}. Make the two agree."
                )
            target[index] = value

    def _observations(self, rows: Any = slice(None)) -> Observations:
        copies = {name: np.array(values[rows]) for name, values in self._current.items()}
        for name, values in copies.items():
            if values.dtype.kind == "f":
                self._require_finite(values, name)
        return copies

    def _require_finite(self, values: np.ndarray, what: str) -> None:
        if np.count_nonzero(np.isfinite(values)) < values.size:  # Quicker than `all`.
            raise RunError(
                f"The environment {self._name} returned NaN or infinity in its {what}. "
                "Fix the environment, or clip the value with a wrapper."
            )

    @contextmanager
    def _blamed_on_environment(self) -> Iterator[None]:
        try:
            yield
        except RunError:
            raise
        except gymnasium.error.DependencyNotInstalled as error:
            raise InputError(f"{self._name} needs another package: {error}") from None
        except Exception as error:
            raise UserCodeError(f"The environment {self._name} raised {error!r}") from error


def _time_limit(env: gymnasium.Env) -> int | None:
    """The tightest limit among the wrappers, whoever put it there."""
    limits = []
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            limits.append(int(env._max_episode_steps))
        env = env.env
    return min(limits, default=None)
