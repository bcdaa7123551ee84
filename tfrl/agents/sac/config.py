"""SAC's options."""

from typing import Self

from pydantic import model_validator

from tfrl.agents.replay_options import ReplayOptions
from tfrl.config import agent as shared
from tfrl.config.options import NonNegative, option
from tfrl.core import EnvSpec
from tfrl.errors import InputError


class Options(ReplayOptions):
    """SAC"""

    default_hidden = (256, 256)

    max_grad_norm: shared.MaxGradNorm = 0.0
    rollout_steps: shared.RolloutSteps = 8
    replay_size: shared.ReplaySize = 300_000
    tau: shared.Tau = 0.005
    temperature: NonNegative = option(1.0, "Weight of the entropy: its first value, if learned.")
    learn_temperature: bool = option(True, "Tune the temperature to reach --target-entropy.")
    target_entropy: float | None = option(None, "By default, minus the number of action values.")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.learn_temperature and not self.temperature:
            raise ValueError("A learned --temperature cannot be 0. Add --no-learn-temperature.")
        return self

    def check(self, spec: EnvSpec) -> None:
        super().check(spec)
        if spec.action.kind != "box":
            raise InputError(
                "sac needs continuous actions, and these are discrete: use ppo or dqn."
            )
        if not spec.action.is_bounded:
            raise InputError("sac needs finite action bounds, and these are infinite: use ppo.")
