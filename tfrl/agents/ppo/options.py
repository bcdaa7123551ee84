"""PPO's options."""

from typing import Any

from tfrl.agents.on_policy_options import ActorCriticOptions
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError
from tfrl.options import agent as shared
from tfrl.options.base import NonNegative, Positive, Repeats, option


class Options(ActorCriticOptions):
    """PPO"""

    search_space = (
        "learning_rate=log:1e-4..3e-3",
        "gamma=0.95,0.98,0.99,0.995,0.999",
        "gae_lambda=0.8..0.98",
        "entropy_weight=0,0.001,0.01,0.03",
        "clip_range=0.1..0.3",
    )

    batch_size: shared.BatchSize = 128
    epochs: Repeats = option(10, "Passes over each rollout.")
    gae_lambda: shared.GaeLambda = 0.95
    normalize_advantages: shared.NormalizeAdvantages = True
    clip_range: Positive = option(0.2, "How far from 1 the probability ratio may pay.")
    clip_schedule: shared.Schedule = option("constant", "As for the learning rate.")
    target_kl: Positive | None = option(
        None, "Stop learning from a rollout once a minibatch's KL passes 1.5 times this."
    )
    focus_entropy: bool = option(
        False, "Give the entropy bonus only in states whose value is well below the batch's mean."
    )
    magnet_weight: NonNegative = option(
        0.0, "Weight of a pull towards a slowly moving copy of the policy, for self-play."
    )
    epsilon_start: shared.EpsilonStart = 0.0
    epsilon_end: shared.EpsilonEnd = 0.0
    epsilon_fraction: shared.EpsilonFraction = 1.0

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
        needs = super().needs()
        needs["--entropy-weight"] += ("focus_entropy",)
        return needs | {"--epsilon-start": (self.explores_uniformly, "epsilon_fraction")}
