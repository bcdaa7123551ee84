"""Networks that score an action in a state."""

from typing import Any

import tensorflow as tf

from tfrl.compiling.loops import Tensors
from tfrl.core.env_spec import EnvSpec
from tfrl.networks.model import Model
from tfrl.networks.policy import PolicyModel
from tfrl.networks.torso import Torso, dense
from tfrl.options.agent import AgentOptions


class Critics(Model):
    """`count` estimates of Q(s, a), from actions and what the policy's `encoder` gives."""

    def __init__(
        self, policy: PolicyModel, options: AgentOptions, count: int = 2, width: int | None = None
    ) -> None:
        """An action is `width` numbers: by default, those of a Box."""
        super().__init__(policy.spec, options, count=count, width=width)
        self.torsos = [Torso(policy.spec, options) for _ in range(count)]
        self.heads = [dense(options, 1) for _ in range(count)]
        self._build_by_calling(
            policy.encoder(policy.blank_observations()),
            tf.zeros((1, width or policy.spec.action.size)),
        )

    @classmethod
    def rebuild(cls, spec: EnvSpec, options: AgentOptions, **settings: Any) -> "Critics":
        return cls(PolicyModel(spec, options), options, **settings)

    def call(self, inputs: Tensors, actions: tf.Tensor) -> list[tf.Tensor]:
        """One estimate [B] from each critic."""
        pairs = zip(self.torsos, self.heads, strict=True)
        return [tf.squeeze(head(torso(inputs, actions)), 1) for torso, head in pairs]
