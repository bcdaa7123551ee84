"""A2C's options."""

from typing import Literal

from tfrl.config import agent as shared
from tfrl.config.options import Positive, PositiveCount, option


class Options(shared.AgentOptions):
    """A2C"""

    learning_rate: shared.LearningRate = 7e-4
    optimizer: shared.Optimizer = "rmsprop"
    rollout_steps: shared.RolloutSteps = 5
    batch_size: PositiveCount | None = option(
        None, "Samples per gradient step. By default, the whole rollout."
    )
    target: Literal["td", "gae", "monte-carlo"] = option(
        "gae", "td: one step. gae: n-step at --gae-lambda 1. monte-carlo: whole episodes."
    )
    gae_lambda: shared.GaeLambda = 1.0
    critic_learning_rate: Positive | None = option(
        None, "For the layers that only the critic uses. By default, --learning-rate."
    )
    critic_passes: PositiveCount = option(1, "Gradient steps of the critic on each batch.")
    entropy_weight: shared.EntropyWeight = 0.0
    entropy_schedule: shared.EntropySchedule = "constant"
    value_weight: shared.ValueWeight = 0.5
    normalize_advantages: shared.NormalizeAdvantages = False
    shared_network: shared.SharedNetwork = None
    initial_log_std: shared.InitialLogStd = 0.0
    squash: shared.Squash = False
    memory: shared.Memory = 0
    memory_window: shared.MemoryWindow = 32
    chunk_size: shared.ChunkSize = 1024

    @property
    def whole_episodes(self) -> bool:
        return self.target == "monte-carlo"
