"""SAC's options."""

from typing import Any, Self

from pydantic import model_validator

from tfrl.agents.replay_options import ReplayOptions
from tfrl.core.env_spec import EnvSpec
from tfrl.options import agent as shared
from tfrl.options.base import NonNegative, Sizes, Tag, option


class Options(ReplayOptions):
    """SAC"""

    has_critic = True
    after_imitation = {"warmup_steps": 0, "temperature": 0.01, "epsilon_start": 0.0}
    search_space = (
        "learning_rate=log:1e-4..3e-3",
        "gamma=0.95,0.98,0.99,0.995",
        "temperature=log:0.003..1",
    )
    default_hidden = (256, 256)

    max_grad_norm: shared.MaxGradNorm = 0.0
    rollout_steps: shared.RolloutSteps = 8
    replay_size: shared.ReplaySize = 300_000
    tau: shared.Tau = 0.005
    temperature: NonNegative = option(1.0, "Weight of the entropy: its first value, if learned.")
    learn_temperature: bool = option(True, "Tune the temperature to reach --target-entropy.")
    target_entropy: float | None = option(None, "By default, minus the number of action values.")
    actor_every: shared.ActorEvery = 1
    epsilon_start: shared.EpsilonStart = 0.0
    epsilon_end: shared.EpsilonEnd = 0.0
    epsilon_fraction: shared.EpsilonFraction = 1.0
    critic_hidden: Sizes | None = option(
        None, "The critics' dense layers. By default, --hidden.", Tag.NETWORK
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.learn_temperature and not self.temperature:
            raise ValueError("A learned --temperature cannot be 0. Add --no-learn-temperature.")
        return self

    def check(self, spec: EnvSpec) -> None:
        super().check(spec)
        self.require_bounded_box("sac", spec)

    def needs(self) -> dict[str, Any]:
        return {
            "--learn-temperature": (self.learn_temperature, "target_entropy"),
            "--epsilon-start": (self.epsilon_start or self.epsilon_end, "epsilon_fraction"),
        }
