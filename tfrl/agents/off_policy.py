"""What the off-policy agents share: replay, and the bursts of updates that new steps pay for."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tfrl.agents.replay_options import ReplayOptions
from tfrl.agents.rewards import RewardTransform
from tfrl.agents.schedules import Schedules
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, averaged, repeat
from tfrl.core.env_spec import EnvSpec, Goals
from tfrl.experience.replay import Replay, Transitions
from tfrl.experience.rollout import Rollout
from tfrl.experience.samplers import Hindsight, Prioritized, Sampler, Uniform
from tfrl.networks.optimizer import Optimizer

_BURST_BYTES = 32 * 2**20
_PRIORITY_EXPONENT = _PRIORITY_CORRECTION = 0.5
Update = Callable[[Transitions, np.ndarray], Metrics]


class ReplayLearner:
    """Replay and its rewards, with one update for each 1 / `updates_per_step` new steps."""

    def __init__(
        self,
        spec: EnvSpec,
        options: ReplayOptions,
        rng: np.random.Generator,
        prioritized: bool = False,
    ) -> None:
        self.replay = Replay(spec, options.replay_size)
        self.rewards = RewardTransform(options)
        returns = self.replay, options.gamma, options.n_step
        exponents = _PRIORITY_EXPONENT, _PRIORITY_CORRECTION
        self._priorities = Prioritized(*returns, *exponents) if prioritized else None
        self._sampler: Sampler = self._priorities or Uniform(*returns)
        self._options = options
        self._rng = rng
        self._owed = 0.0
        # Every burst has one size, so the update traces once however experience arrives.
        wanted = round(options.rollout_steps * options.num_envs * options.updates_per_step)
        affordable = _BURST_BYTES // (2 * options.batch_size * spec.observation_bytes)
        self.burst = max(1, min(wanted, affordable))

    def bursts(
        self,
        train_step: Callable[..., Metrics],
        optimizers: Iterable[Optimizer],
        schedules: Schedules,
        compiler: Compiler,
        noises: int = 0,
    ) -> Update:
        """An `update` for `learn`, which runs a whole burst of `train_step` in one compiled call.

        After its batch, `train_step` gets so many Gaussian `noises` in the shape of the actions,
        and with priorities the weights.
        """
        keep, optimizers = "errors" if self._priorities else None, list(optimizers)

        def step(arguments: Any) -> Metrics:
            metrics = train_step(*arguments)
            return {name: x for name, x in metrics.items() if keep or name != "errors"}

        @compiler.update
        def train_steps(arguments: Any, rate: Any) -> Metrics:
            for optimizer in optimizers:
                optimizer.set_rate(rate)
            return repeat(step, arguments, keep=keep)

        def update(batches: Transitions, weights: np.ndarray) -> Any:
            noise = self._rng.standard_normal((noises, *batches.actions.shape), np.float32)
            arguments = (batches, *noise, weights) if keep else (batches, *noise)
            return train_steps(arguments, schedules.values["learning_rate"])

        return update

    def learn(self, rollout: Rollout, update: Update) -> Metrics:
        """Store the rollout, then `update` on [updates, batch] transitions while any are owed.

        `update` also gets their weights, which are 1 without priorities. With priorities, its
        metrics include each transition's new `errors`.
        """
        options = self._options
        if rollout.steps:
            self.remember(rollout)
        if rollout.updates:
            self._owed += rollout.updates
        elif len(self.replay) >= min(options.warmup_steps, options.replay_size):
            self._owed += rollout.steps * options.updates_per_step
        results = []
        while self._owed >= self.burst:
            self._owed -= self.burst
            results.append(self.train(update))
        return averaged(results)

    def train(self, update: Update) -> Metrics:
        """One burst of updates, whether any is owed or not."""
        options = self._options
        batches, rows, weights = self._sampler.draw(self._rng, (self.burst, options.batch_size))
        # Rewards for a changed goal come from the environment, unclipped.
        rewards = self.rewards.clipped(batches.rewards) if options.hindsight else batches.rewards
        metrics = update(batches._replace(rewards=self.rewards.scaled(rewards)), weights)
        if "errors" in metrics:
            self._sampler.update(rows, metrics.pop("errors"))
        return metrics

    def remember(self, rollout: Rollout) -> None:
        """Store a rollout, such as a demonstration, and owe no update for it."""
        rewards = self.rewards.rewards(rollout)
        if self._options.hindsight:  # It compares the real rewards with compute_reward's.
            rewards = rollout.rewards
        self.replay.add(rollout, rewards, self.rewards.terminal(rollout))

    def use_goals(self, goals: Goals) -> None:
        """With --hindsight, the run calls this before the first update."""
        options = self._options
        self._sampler = Hindsight(
            self._sampler, self.replay, goals, options.hindsight, options.gamma
        )

    def state(self) -> dict[str, object]:
        """Its parts, to include in the agent's `state`."""
        parts = {"replay": self.replay, "reward_transform": self.rewards, "updates": self}
        return parts | ({"priorities": self._priorities} if self._priorities else {})

    def get_state(self) -> dict[str, np.ndarray]:
        return {"owed": np.array(self._owed)}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._owed = float(state["owed"])
