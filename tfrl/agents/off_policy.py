"""What DQN and SAC share: replay, and the bursts of updates that new steps pay for."""

from collections.abc import Callable

import numpy as np

from tfrl.agents.replay_options import ReplayOptions
from tfrl.agents.shaping import Shaping
from tfrl.compiling.loops import Metrics, averaged
from tfrl.core import EnvSpec
from tfrl.experience.replay import Replay, Transitions
from tfrl.experience.rollout import Rollout

_BURST_BYTES = 32 * 2**20


class ReplayLearner:
    """Replay and reward shaping, with one update for each 1 / `updates_per_step` new steps."""

    def __init__(self, spec: EnvSpec, options: ReplayOptions, rng: np.random.Generator) -> None:
        self.replay = Replay(spec, options.replay_size)
        self.shaping = Shaping(options)
        self._options = options
        self._rng = rng
        self._owed = 0.0
        # Every burst has one size, so the update traces once however experience arrives.
        wanted = round(options.rollout_steps * options.num_envs * options.updates_per_step)
        affordable = _BURST_BYTES // (2 * options.batch_size * spec.observation_bytes)
        self._burst = max(1, min(wanted, affordable))

    def learn(self, rollout: Rollout, update: Callable[[Transitions], Metrics]) -> Metrics:
        """Store the rollout, then `update` on [updates, batch] transitions while any are owed."""
        options = self._options
        self.replay.add(rollout, self.shaping.rewards(rollout), self.shaping.terminal(rollout))
        if len(self.replay) >= min(options.warmup_steps, options.replay_size):
            self._owed += rollout.steps * options.updates_per_step
        results = []
        while self._owed >= self._burst:
            self._owed -= self._burst
            shape = (self._burst, options.batch_size)
            batches = self.replay.sample(self._rng, shape, options.gamma, options.n_step)
            results.append(update(batches._replace(rewards=self.shaping.scaled(batches.rewards))))
        return averaged(results)

    def state(self) -> dict[str, object]:
        """Its parts, to include in the agent's `state`."""
        return {"replay": self.replay, "shaping": self.shaping, "updates": self}

    def get_state(self) -> dict[str, np.ndarray]:
        return {"owed": np.array(self._owed)}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._owed = float(state["owed"])
