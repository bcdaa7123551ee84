"""The options of agents that learn from replay."""

from typing import Self

from pydantic import model_validator

from tfrl.config import agent as shared
from tfrl.core import EnvSpec
from tfrl.experience.replay import replay_bytes


class ReplayOptions(shared.AgentOptions):
    """The options that `ReplayLearner` reads. Subclass it for an agent that uses one."""

    num_envs: shared.NumEnvs = 1
    rollout_steps: shared.RolloutSteps = 1
    batch_size: shared.BatchSize = 256
    updates_per_step: shared.UpdatesPerStep = 1.0
    warmup_steps: shared.WarmupSteps = 1000
    replay_size: shared.ReplaySize = 100_000
    n_step: shared.NStep = 1
    activation: shared.Activation = "relu"
    initializer: shared.Initializer = "uniform"
    optimizer_epsilon: shared.OptimizerEpsilon = 1e-8

    @model_validator(mode="after")
    def _replay_holds_a_return(self) -> Self:
        if self.replay_size < self.n_step:
            raise ValueError("--replay-size must be at least --n-step.")
        return self

    def memory_needed(self, spec: EnvSpec) -> tuple[int, str]:
        replay = replay_bytes(spec, self.replay_size), "--replay-size"
        batch = 10 * self.batch_size * spec.observation_bytes, "--batch-size"
        parts = [super().memory_needed(spec), replay, batch]
        return sum(size for size, _ in parts), max(parts)[1]
