"""PPO's options."""

from typing import Any

from tfrl.config import agent as shared
from tfrl.config.options import Fraction, NonNegative, Positive, Repeats, option
from tfrl.core import EnvSpec
from tfrl.errors import InputError


class Options(shared.AgentOptions):
    """PPO"""

    has_critic = True
    search_space = (
        "learning_rate=log:1e-4..3e-3",
        "gamma=0.95,0.98,0.99,0.995,0.999",
        "gae_lambda=0.8..0.98",
        "entropy_weight=0,0.001,0.01,0.03",
        "clip_range=0.1..0.3",
    )

    rollout_steps: shared.RolloutSteps = 128
    batch_size: shared.BatchSize = 128
    epochs: Repeats = option(10, "Passes over each rollout.")
    gae_lambda: shared.GaeLambda = 0.95
    clip_range: Positive = option(0.2, "How far from 1 the probability ratio may pay.")
    clip_schedule: shared.Schedule = option("constant", "As for the learning rate.")
    target_kl: Positive | None = option(
        None, "Stop learning from a rollout once a minibatch's KL passes 1.5 times this."
    )
    entropy_weight: shared.EntropyWeight = 0.0
    entropy_schedule: shared.EntropySchedule = "constant"
    entropy_floor: NonNegative = option(
        0.0, "Under this entropy, the bonus grows. It follows --entropy-schedule."
    )
    value_weight: shared.ValueWeight = 0.5
    critic_tau: shared.Tau = option(
        1.0, "Below 1, values come from an average of the weights, which moves this far a rollout."
    )
    normalize_advantages: shared.NormalizeAdvantages = True
    shared_network: shared.SharedNetwork = None
    initial_log_std: shared.InitialLogStd = 0.0
    squash: shared.Squash = False
    memory: shared.Memory = 0
    memory_window: shared.MemoryWindow = 32
    epsilon_start: Fraction = option(0.0, "Share of uniformly random actions at first.")
    epsilon_end: Fraction = option(0.0, "That share once it has finished falling.")
    epsilon_fraction: Fraction = option(1.0, "The part of the run over which it falls.")

    @property
    def explores_uniformly(self) -> bool:
        return bool(self.epsilon_start or self.epsilon_end)

    def check(self, spec: EnvSpec) -> None:
        super().check(spec)
        if self.explores_uniformly and spec.action.kind != "discrete":
            raise InputError(
                "--epsilon-start and --epsilon-end need discrete actions. "
                "Use --initial-log-std to explore continuous ones."
            )

    def needs(self) -> dict[str, Any]:
        return {
            "--memory": (self.memory, "memory_window"),
            "--entropy-weight": (self.entropy_weight or self.entropy_floor, "entropy_schedule"),
            "--epsilon-start": (self.explores_uniformly, "epsilon_fraction"),
        }
