"""A2C's options."""

from typing import Any, Literal

from tfrl.config import agent as shared
from tfrl.config.options import Positive, PositiveCount, Repeats, option


class Options(shared.AgentOptions):
    """A2C"""

    has_critic = True
    search_space = (
        "learning_rate=log:1e-4..1e-2",
        "gamma=0.95,0.98,0.99,0.995",
        "entropy_weight=0,0.001,0.01,0.03",
    )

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
    critic_passes: Repeats = option(1, "Gradient steps of the critic on each batch.")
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

    def needs(self) -> dict[str, Any]:
        return {
            "--memory": (self.memory, "memory_window"),
            "--entropy-weight": (self.entropy_weight, "entropy_schedule"),
            "--target gae": (self.target == "gae", "gae_lambda"),
        }
