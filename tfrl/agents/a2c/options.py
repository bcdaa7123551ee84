"""A2C's options."""

from typing import Any, Literal

from tfrl.agents.on_policy_options import ActorCriticOptions
from tfrl.options import agent as shared
from tfrl.options.base import Positive, Repeats, option


class Options(ActorCriticOptions):
    """A2C"""

    search_space = (*ActorCriticOptions.search_space, "entropy_weight=0,0.001,0.01,0.03")

    learning_rate: shared.LearningRate = 7e-4
    optimizer: shared.Optimizer = "rmsprop"
    rollout_steps: shared.RolloutSteps = 5
    target: Literal["td", "gae", "monte-carlo"] = option(
        "gae", "td: one step. gae: n-step at --gae-lambda 1. monte-carlo: whole episodes."
    )
    gae_lambda: shared.GaeLambda = 1.0
    normalize_advantages: shared.NormalizeAdvantages = False
    critic_learning_rate: Positive | None = option(
        None, "For the layers that only the critic uses. By default, --learning-rate."
    )
    critic_passes: Repeats = option(1, "Gradient steps of the critic on each batch.")

    @property
    def whole_episodes(self) -> bool:
        return self.target == "monte-carlo" or super().whole_episodes

    def needs(self) -> dict[str, Any]:
        return super().needs() | {"--target gae": (self.target == "gae", "gae_lambda")}
