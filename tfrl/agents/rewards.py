"""The learner's view of rewards and episode ends. Reported scores are always raw."""

import numpy as np

from tfrl.experience.moments import Moments
from tfrl.experience.rollout import Rollout
from tfrl.options.agent import AgentOptions

_MAX_STREAMS, _INHERITED_SAMPLES = 4096, 1000


class RewardTransform:
    """Applies these `options` to rollouts."""

    options = ("clip_rewards", "normalize_rewards", "end_at_reward", "end_at_life_loss")

    def __init__(self, options: AgentOptions) -> None:
        self._options = options
        self._moments = Moments()
        self._returns_so_far: dict[int, float] = {}

    def terminal(self, rollout: Rollout) -> np.ndarray:
        """[T, N]: the steps after which the return counts nothing more."""
        terminal = rollout.terminated
        if self._options.end_at_reward:
            terminal = terminal | (rollout.rewards != 0)
        return terminal | rollout.life_lost if self._options.end_at_life_loss else terminal

    def rewards(self, rollout: Rollout) -> np.ndarray:
        """[T, N], clipped. Also adds them to the statistics that `scaled` uses."""
        rewards = self.clipped(rollout.rewards)
        if self._options.normalize_rewards:
            self._observe(rewards, rollout)
        return rewards

    def clipped(self, rewards: np.ndarray) -> np.ndarray:
        """With --clip-rewards, from -1 to 1."""
        return np.clip(rewards, -1, 1) if self._options.clip_rewards else rewards

    def scaled(self, rewards: np.ndarray) -> np.ndarray:
        """Apart from `rewards`, so that replay is scaled by today's statistics, not by old ones."""
        return rewards / np.float32(self.scale) if self._options.normalize_rewards else rewards

    @property
    def scale(self) -> float:
        """What `scaled` divides by, and so what a served value is multiplied by."""
        count, mean, variance = self._moments
        # The mean counts too, or rewards that share a large offset would all be huge.
        return float(max(np.sqrt(variance), abs(mean) / 4, 1e-30)) if count else 1.0

    def start_from(self, scale: float) -> None:
        """That of another run, whose critic this one begins with."""
        if self._options.normalize_rewards and scale != 1:
            self._moments = Moments(_INHERITED_SAMPLES, 0.0, scale**2)

    def get_state(self) -> dict[str, np.ndarray]:
        return {"return_moments": np.array(self._moments)}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._moments = Moments(*state["return_moments"].tolist())

    def _observe(self, rewards: np.ndarray, rollout: Rollout) -> None:
        streams = rollout.streams.tolist()
        running = np.array([self._returns_so_far.pop(stream, 0.0) for stream in streams])
        returns = np.zeros(rewards.shape)
        goes_on = ~(rollout.ended | self.terminal(rollout))
        for t, reward in enumerate(rewards):
            returns[t] = running * self._options.gamma + reward
            running = returns[t] * goes_on[t]
        self._moments = self._moments.including(returns[rollout.mask])
        if len(self._returns_so_far) > _MAX_STREAMS:
            self._returns_so_far.clear()  # Actors come and go; forget those that went.
        self._returns_so_far.update(zip(streams, running.tolist(), strict=True))
