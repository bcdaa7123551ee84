"""Stepping environments of one agent with a policy, for any source of experience."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from tfrl.core.array_spec import MEMORY, ArraySpec
from tfrl.core.env_spec import Observations
from tfrl.core.errors import InputError, RunError
from tfrl.core.measures import columns
from tfrl.envs.batch import EnvBatch, Step
from tfrl.experience.noise import StickyNoise
from tfrl.experience.rollout import Request, Rollout
from tfrl.system.seeds import environment_seeds

LONGEST_WHOLE_EPISODE = 100_000

_LONGEST_GROUP_ROLLOUT = 1000  # Longer episodes, which may never end, go on in the next one.


class Behaviour(Protocol):
    """The exploring side of a policy."""

    noise_size: int

    def explore(self, observations: Observations, noise: np.ndarray) -> list[np.ndarray]:
        """Return the environment's actions, the policy's actions and their log-probabilities.

        One with a `memory` leaf also returns its next memory.
        """
        ...


class Collector:
    def __init__(
        self,
        envs: EnvBatch,
        behaviour: Behaviour,
        rng: np.random.Generator,
        *,
        observations: Observations | None = None,
        before_rollout: Callable[[Request], None] = lambda request: None,
    ) -> None:
        """`observations` are those of environments that have just been reset."""
        self.envs = envs
        self._behaviour = behaviour
        self._rng = rng
        self._noise = StickyNoise(rng, envs.size, behaviour.noise_size)
        self._before_rollout = before_rollout
        self._memory: ArraySpec | None = getattr(behaviour, "memory", None)
        self._closed = False
        self.restart(observations)

    def restart(self, observations: Observations | None = None) -> None:
        """Begin new episodes, as after something else has stepped the environments."""
        envs = self.envs
        self._observations = observations or envs.reset(environment_seeds(self._rng, envs.size))
        if self._memory:
            blank = np.zeros((envs.size, *self._memory.shape), self._memory.dtype)
            self._observations = self._observations | {MEMORY: blank}
        self._groups: _EpisodePacer | None = None
        # Not from the seed: a restarted worker must not pass for the one it replaces.
        self._streams = secrets.randbits(62) + np.arange(envs.size)
        self._sequence = np.zeros(envs.size, np.int64)
        self._returns = np.zeros(envs.size)
        self._lengths = np.zeros(envs.size, np.int64)

    def collect(self, request: Request) -> Rollout:
        if request.group_size > 1:
            request = replace(request, whole_episodes=True, episodes=self.envs.size, steps=0)
            if not (self._groups and self._groups.active.any()):
                seeds = environment_seeds(self._rng, self.envs.size // request.group_size)
                self.restart(self.envs.reset(seeds.repeat(request.group_size)))
                self._groups = _EpisodePacer(request, self.envs.size)
        if request.whole_episodes and not self.envs.can_pause:
            raise InputError(
                "The agent asks for whole episodes, and these environments cannot pause. Give its "
                "Options a `whole_episodes` property that returns True."
            )
        self._before_rollout(request)
        size, explore = self.envs.size, self._behaviour.explore
        pacer = self._groups or (_EpisodePacer(request, size) if request.whole_episodes else None)
        first_observations = self._observations
        steps: list[Step] = []
        everyone = np.ones(size, bool)
        actions, log_probs, masks, has_moved = [], [], [], False
        while pacer.active.any() if pacer else len(steps) < request.steps or not has_moved:
            if self._closed:
                raise RunError("The collector was closed.")
            noise = self._noise.draw(request.max_noise_hold)
            env_action, action, log_prob, *memory = explore(self._observations, noise)
            if action.dtype.kind == "f" and not np.isfinite(action).all():
                raise RunError("The policy chose a NaN or infinite action. Lower --learning-rate.")
            active = pacer.active if pacer else None
            step = self.envs.step(env_action, active)
            if memory:
                step = self._with_memory(step, memory[0], active)
            has_moved = has_moved or step.restarted is None or not step.restarted.all()
            self._observations = step.observations
            steps.append(step)
            actions.append(action)
            log_probs.append(log_prob)
            if pacer:
                masks.append(pacer.active)
                pacer.advance(step)
                if self._groups and len(steps) == _LONGEST_GROUP_ROLLOUT:
                    break
            else:
                masks.append(everyone if step.restarted is None else ~step.restarted)

        mask = np.array(masks)
        rewards = np.array([step.rewards for step in steps])
        terminated = np.array([step.terminated for step in steps])
        truncated = np.array([step.truncated for step in steps])
        returns, lengths = self._finish_episodes(rewards, terminated | truncated, mask)
        endings = [(step, env) for step in steps for env in sorted(step.last_observations)]
        last = [step.last_observations[env] for step, env in endings]
        measures = [step.measures.get(env, {}) for step, env in endings]
        has_lives = steps[0].life_lost is not None
        sequence, self._sequence = self._sequence, self._sequence + mask.sum(axis=0)
        return Rollout(
            observations={
                name: np.array([first, *(step.observations[name] for step in steps)])
                for name, first in first_observations.items()
            },
            actions=np.array(actions),
            log_probs=np.array(log_probs),
            rewards=rewards.astype(np.float32),
            terminated=terminated,
            truncated=truncated,
            life_lost=np.array([s.life_lost for s in steps]) if has_lives else np.zeros_like(mask),
            mask=mask,
            last_observations={
                name: np.array([each[name] for each in last]) if last else first[:0]
                for name, first in first_observations.items()
            },
            episode_returns=returns,
            episode_lengths=lengths,
            streams=self._streams,
            sequence=sequence,
            episode_info=columns(measures),
            changes=None if steps[0].changes is None else np.array([x.changes for x in steps]),
        )

    def interrupt(self) -> None:
        """Make a `collect` in another thread give up."""
        self._closed = True

    def close(self) -> None:
        self.envs.close()

    def _with_memory(self, step: Step, memory: np.ndarray, active: np.ndarray | None) -> Step:
        """An episode's last observation keeps its memory, for the bootstrap. The next has none."""
        last = {env: x | {MEMORY: memory[env]} for env, x in step.last_observations.items()}
        carried = np.where(step.starts[:, None], np.float32(0), memory)
        if active is not None:
            carried[~active] = self._observations[MEMORY][~active]
        observations = step.observations | {MEMORY: carried}
        return step._replace(observations=observations, last_observations=last)

    def _finish_episodes(
        self, rewards: np.ndarray, ended: np.ndarray, mask: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        returns, lengths = [], []
        starts = np.zeros(self.envs.size, np.int64)
        for time, env in zip(*np.nonzero(ended), strict=True):
            returns.append(self._returns[env] + rewards[starts[env] : time + 1, env].sum())
            lengths.append(self._lengths[env] + mask[starts[env] : time + 1, env].sum())
            self._returns[env], self._lengths[env], starts[env] = 0, 0, time + 1
        unfinished = mask & (np.arange(len(mask))[:, None] >= starts)
        self._returns += (rewards * unfinished).sum(axis=0)
        self._lengths += unfinished.sum(axis=0)
        return np.array(returns, np.float64), np.array(lengths, np.int64)


class _EpisodePacer:
    """Pauses each environment at an episode's end once the batch is big enough.

    Every episode that starts is played out, so short ones are not favoured and no step is wasted.
    """

    def __init__(self, request: Request, size: int) -> None:
        self._request = request
        self._started = min(size, request.episodes or size)
        self._steps = 0
        self._lengths = np.zeros(size, np.int64)
        self.active = np.arange(size) < self._started

    def advance(self, step: Step) -> None:
        request = self._request
        self._steps += int(self.active.sum())
        stops = step.terminated | step.truncated
        if request.may_stop_at_reward and not request.episodes:
            stops = stops | (step.rewards != 0)
        self._lengths = (self._lengths + self.active) * ~stops
        if self._lengths.max() > LONGEST_WHOLE_EPISODE:
            raise RunError(
                f"An episode has not ended after {LONGEST_WHOLE_EPISODE:,} steps, and this agent "
                "learns from whole episodes. Set --max-episode-steps, or use ppo."
            )
        self.active = self.active.copy()
        for env in np.flatnonzero(stops):
            if self._started < request.episodes or self._steps < request.steps:
                self._started += 1
            else:
                self.active[env] = False
