"""TD3's options."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from tfrl.algorithm import EnvSpec, ReplayOptions, option


class Options(ReplayOptions):
    """TD3"""

    has_critic = True
    after_imitation = {"warmup_steps": 0}
    search_space = (
        "learning_rate=log:1e-4..3e-3",
        "gamma=0.95,0.98,0.99,0.995",
        "tau=log:0.003..0.05",
    )
    default_hidden = (256, 256)

    learning_rate: PositiveFloat = option(1e-3, "The optimiser's step size.")
    max_grad_norm: NonNegativeFloat = option(0.0, "Clip the gradient's norm; 0: do not.")
    rollout_steps: PositiveInt = option(8, "Steps per environment between updates.")
    tau: Annotated[float, Field(gt=0, le=1)] = option(
        0.005, "How far the target network moves at a time; 1 is a copy."
    )
    actor_every: PositiveInt = option(2, "Critic updates for each of the actor's.")
    critics: Annotated[int, Field(ge=1, le=16)] = option(2, "The target takes the lowest of them.")
    action_noise: NonNegativeFloat = option(0.1, "Deviation of exploration, where bounds are 1.")
    target_noise: NonNegativeFloat = option(0.2, "Deviation of the noise on the target's action.")
    target_noise_clip: NonNegativeFloat = option(0.5, "The limit of that noise.")

    def check(self, spec: EnvSpec) -> None:
        super().check(spec)
        self.require_bounded_box("td3", spec)
