"""A batch of ordinary Gymnasium environments, stepped one after another.

Gymnasium's own vector classes cannot pause one environment, which whole-episode batches and
evaluation need, and their bookkeeping costs more than a CartPole step.
"""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from tfrl.core.array_spec import MASK, ArraySpec, nested
from tfrl.core.env_spec import Actions, EnvConfig, EnvSpec, Observations
from tfrl.core.measures import measures_of
from tfrl.envs.batch import Step
from tfrl.envs.calling import call_each
from tfrl.envs.goals import has_goals
from tfrl.envs.spaces import spec_of
from tfrl.envs.validation import StepValidator, blamed_on, noting_masks, offered_mask
from tfrl.envs.wrappers import keeps_statistics, mask_method, time_limit

_PLAIN_REWARDS = frozenset({float, int, np.float64, np.float32})
_PLAIN_FLAGS = frozenset({bool, np.bool_})


class GymBatch:
    can_pause = True

    def __init__(self, config: EnvConfig, envs: list[gymnasium.Env]) -> None:
        self._name, self._has_mask = config.id, config.action_mask
        self.envs, self.size, first = envs, len(envs), envs[0]
        self._mask_methods = list(map(mask_method, envs))
        spec = spec_of(first.observation_space, first.action_space, config, first)
        can = {"goals": has_goals(first, spec), "statistics": keeps_statistics(first)}
        capabilities = frozenset(name for name, is_so in can.items() if is_so)
        self.spec = replace(spec, time_limit=time_limit(first), capabilities=capabilities)
        self.frames_per_second = first.metadata.get("render_fps") or 30
        self._validator = StepValidator(self._name, self.spec)
        self._current = {
            leaf.name: np.zeros((self.size, *leaf.shape), leaf.dtype) for leaf in spec.observations
        }
        self._tracked, self._levels = config.tracked, np.zeros((self.size, len(config.tracked)))
        self._is_one_array = len(spec.observations) == 1 and not spec.inputs[0].path

    def reset(self, seeds: np.ndarray) -> Observations:
        self._levels[:] = 0
        with blamed_on(self._name):
            for index, (env, seed) in enumerate(zip(self.envs, seeds, strict=True)):
                env.action_space.seed(int(seed))
                observation, info = self._validator.reset(env.reset(seed=int(seed)))
                self.spec = noting_masks(self.spec, info, self._mask_methods[index])
                self._store(index, observation, info)
        return self._observations()

    def step(self, actions: Actions, active: np.ndarray | None = None) -> Step:
        rewards, validator = np.zeros(self.size), self._validator
        terminated, truncated = np.zeros(self.size, bool), np.zeros(self.size, bool)
        last_observations, measures = {}, {}
        changes = np.zeros_like(self._levels) if self._tracked else None
        indices = range(self.size) if active is None else np.flatnonzero(active).tolist()
        each = one_by_one(self.spec, actions if self.spec.action_parts else {"action": actions})
        # The usual case, an array just as it was declared, is stored without a call.
        batch = next(iter(self._current.values()))
        dtype, shape = batch.dtype if self._is_one_array else None, batch.shape[1:]
        try:
            for index in indices:
                env = self.envs[index]
                result: Any = env.step(each[index])
                if type(result) is not tuple or len(result) != 5 or type(result[4]) is not dict:
                    result = validator.step(result)
                observation, reward, ended, cut, info = result
                if type(reward) not in _PLAIN_REWARDS:
                    (reward,) = validator.scalars(reward, "reward")
                if type(ended) not in _PLAIN_FLAGS or type(cut) not in _PLAIN_FLAGS:
                    (ended,) = validator.scalars(ended, "terminated")
                    (cut,) = validator.scalars(cut, "truncated")
                rewards[index] = reward
                if changes is not None:
                    changes[index] = self._changes(index, info, ended or cut)
                if MASK in info:
                    validator.note_mask(self.spec)
                if (
                    type(observation) is np.ndarray
                    and observation.dtype is dtype
                    and observation.shape == shape
                ):
                    batch[index] = observation
                else:
                    self._store(index, observation, info, ended or cut)
                if ended or cut:
                    terminated[index], truncated[index] = ended, cut
                    last = self._observations(slice(index, index + 1), ended=True)
                    last_observations[index] = {name: x[0] for name, x in last.items()}
                    measures[index] = measures_of(info) if info else {}
                    self._store(index, *validator.reset(env.reset()))
        except Exception:
            # Entered only on failure: a context manager around every step is measurably slow.
            with blamed_on(self._name):
                raise
        validator.require_finite(rewards, "reward")
        outcomes = self._observations(), rewards, terminated, truncated
        return Step(*outcomes, last_observations, measures=measures, changes=changes)

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        return call_each(self._name, self.envs, method, args, keywords)

    def render(self) -> np.ndarray:
        with blamed_on(self._name):
            return self._validator.image(self.envs[0].render())

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def _changes(self, index: int, info: Any, is_over: bool) -> list[float]:
        before, shown = (
            self._levels[index].tolist(),
            measures_of({x: info.get(x) for x in self._tracked}),
        )
        now = [shown.get(key, x) for key, x in zip(self._tracked, before, strict=True)]
        self._levels[index] = 0 if is_over else now
        return [x - y for x, y in zip(now, before, strict=True)]

    def _store(self, index: int, observation: Any, info: Any, ended: bool = False) -> None:
        mask = offered_mask(info, self._mask_methods[index]) if self._has_mask else None
        for name, value in self._validator.leaves(observation, mask, (), ended).items():
            self._current[name][index] = value

    def _observations(self, rows: slice = slice(None), ended: bool = False) -> Observations:
        copies = {name: values[rows].copy() for name, values in self._current.items()}
        self._validator.check(copies, ended)
        return copies


def one_by_one(spec: EnvSpec, actions: dict[str, np.ndarray]) -> list[Any]:
    """From the leaves of a batch to each action as an environment takes it."""
    parts = {leaf.name: _separate(leaf, actions[leaf.name]) for leaf in spec.actions}
    if not spec.action_parts:
        return parts["action"]
    rows = zip(*parts.values(), strict=True)
    return [nested(spec.actions, dict(zip(parts, row, strict=True))) for row in rows]


def _separate(leaf: ArraySpec, actions: np.ndarray) -> list[Any]:
    """Copies, which an environment may change; and a Discrete action as a Python int."""
    is_index = leaf.kind == "discrete" and not leaf.shape
    return actions.tolist() if is_index else list(map(np.array, actions))
