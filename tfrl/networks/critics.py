"""Networks that score an action in a state."""

import keras
import tensorflow as tf

from tfrl.config.agent import AgentOptions
from tfrl.networks.policy import PolicyModel, Tensors
from tfrl.networks.torso import Torso, dense


class Critics(keras.Model):
    """`count` estimates of Q(s, a), for Box actions and what the policy's `encoder` gives."""

    def __init__(
        self, policy: PolicyModel, options: AgentOptions, count: int = 2, batch_norm: bool = False
    ) -> None:
        super().__init__()
        self.torsos = [Torso(policy.spec, options, batch_norm) for _ in range(count)]
        self.heads = [dense(options, 1) for _ in range(count)]
        self(policy.encoder(policy.blank_observations()), tf.zeros((1, policy.spec.action.size)))

    def call(self, inputs: Tensors, actions: tf.Tensor, by_batch: bool = False) -> list[tf.Tensor]:
        """One estimate [B] from each critic."""
        pairs = zip(self.torsos, self.heads, strict=True)
        return [
            tf.squeeze(head(torso(inputs, actions, by_batch=by_batch)), 1) for torso, head in pairs
        ]
