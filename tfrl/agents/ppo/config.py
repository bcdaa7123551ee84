"""PPO's options."""

from tfrl.config import agent as shared
from tfrl.config.options import Fraction, Positive, PositiveCount, option
from tfrl.core import EnvSpec
from tfrl.errors import InputError


class Options(shared.AgentOptions):
    """PPO"""

    rollout_steps: shared.RolloutSteps = 128
    batch_size: shared.BatchSize = 128
    epochs: PositiveCount = option(10, "Passes over each rollout.")
    gae_lambda: shared.GaeLambda = 0.95
    clip_range: Positive = option(0.2, "How far from 1 the probability ratio may pay.")
    clip_schedule: shared.Schedule = option("constant", "As for the learning rate.")
    target_kl: Positive | None = option(
        None, "Stop learning from a rollout once a minibatch's KL passes 1.5 times this."
    )
    entropy_weight: shared.EntropyWeight = 0.0
    entropy_schedule: shared.EntropySchedule = "constant"
    value_weight: shared.ValueWeight = 0.5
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
