"""The options of the policy-gradient agents."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from tfrl.options import agent as shared
from tfrl.options.base import Count, NonNegative, Positive, PositiveCount, Tag, option


class OnPolicyOptions(shared.AgentOptions):
    is_on_policy = True

    group_size: PositiveCount = option(
        1, "Environments that start each episode from one seed, and are compared with each other."
    )
    action_scale: Positive | None = option(
        None, "The useful size of an action whose bounds are far wider.", Tag.NETWORK, Tag.SHAPELESS
    )
    entropy_weight: NonNegative = option(0.0, "Weight of the entropy bonus.")
    entropy_schedule: shared.Schedule = option("constant", "As for the learning rate.")
    entropy_end: NonNegative = option(0.0, "What that schedule falls towards.")
    initial_log_std: float = option(
        0.0, "Of continuous actions, whose bounds are scaled to -1 and 1."
    )

    @property
    def whole_episodes(self) -> bool:
        return self.group_size > 1

    @model_validator(mode="after")
    def _groups_are_whole(self) -> Self:
        if self.num_envs % self.group_size:
            raise ValueError("--num-envs must be a multiple of --group-size.")
        return self

    def needs(self) -> dict[str, Any]:
        return {"--entropy-weight": (self.entropy_weight, "entropy_schedule", "entropy_end")}


class ActorCriticOptions(OnPolicyOptions):
    has_critic = True

    rollout_steps: shared.RolloutSteps = 128
    batch_size: PositiveCount | None = option(
        None, "Samples per gradient step. By default, the whole rollout."
    )
    value_weight: NonNegative = option(0.5, "Weight of the critic's loss.")
    log_barrier: NonNegative = option(
        0.0, "Weight of a loss that keeps each discrete action's probability from vanishing."
    )
    shared_network: bool | None = option(
        None, "One torso for actor and critic. By default, only for images.", Tag.NETWORK
    )
    squash: bool = option(
        False,
        "Pass continuous actions through tanh, in place of clipping them.",
        Tag.NETWORK,
        Tag.SHAPELESS,
    )
    memory: Annotated[Count, Field(le=4096)] = option(
        0, "Units of a recurrent layer; 0 is none.", Tag.NETWORK
    )
    memory_window: PositiveCount = option(
        32, "Steps that a gradient goes back through the memory, at most."
    )

    @property
    def window(self) -> int:
        """How many consecutive samples stay together in a batch."""
        steps = math.inf if self.whole_episodes else self.rollout_steps
        longest = min(self.memory_window, steps, self.batch_size or math.inf)
        return int(longest) if self.memory else 1

    def needs(self) -> dict[str, Any]:
        return super().needs() | {"--memory": (self.memory, "memory_window")}
