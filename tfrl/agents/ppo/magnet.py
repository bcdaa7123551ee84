"""A pull towards a slowly moving copy of the policy (Sokota et al., 2023).

Rivals with secrets chase each other in circles. The copy averages over a circle, so the pull damps
it; and unlike more entropy, it costs nothing once the policy has settled.
"""

from typing import Any

import tensorflow as tf

from tfrl.compiling.loops import Tensors
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.optimizer import move_towards

_LAG = 0.1  # The part of the run over which the copy catches up.


class Magnet:
    def __init__(self, policy: ActorCritic, copy: ActorCritic) -> None:
        self._policy, self._copy = policy, copy

    @property
    def variables(self) -> list[Any]:
        """For checkpoints."""
        return list(self._copy.variables)

    def follow(self, progress: tf.Tensor, is_first: tf.Tensor) -> None:
        """`progress` is the part of the run that has passed since the last call."""
        share = tf.where(is_first, 1.0, tf.minimum(progress / _LAG, 1.0))
        move_towards(self._copy.trainable_weights, self._policy.trainable_weights, share)
        move_towards(self._copy.non_trainable_weights, self._policy.non_trainable_weights, 1)

    def distance(self, observations: Tensors, distribution: Any) -> tf.Tensor:
        """The mean of KL(pi, the copy)."""
        parameters = tf.stop_gradient(self._copy(observations, with_value=False)[0])
        return tf.reduce_mean(distribution.kl_divergence(self._copy.distribution(parameters)))
