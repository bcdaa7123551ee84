"""A running average of the weights, whose critic is steadier than the one that learns."""

from typing import Any

import tensorflow as tf

from tfrl.compiling.compiler import Compiler
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.optimizer import move_towards


class Averaged:
    """A critic partly fits the luck of its latest rollout. That part differs each time."""

    def __init__(
        self, learning: ActorCritic, copy: ActorCritic, tau: float, compiler: Compiler
    ) -> None:
        self.model = copy
        self._learning, self._tau = learning, tau
        self._count = tf.Variable(0.0, trainable=False)
        self.follow = compiler.acting(self._follow)

    @property
    def variables(self) -> list[Any]:
        """For checkpoints."""
        return [self._count, *self.model.trainable_weights]

    def _follow(self) -> list[tf.Tensor]:
        # A plain mean at first, so that it starts from weights that were loaded or imitated.
        share = tf.maximum(self._tau, 1 / self._count.assign_add(1))
        move_towards(self.model.trainable_weights, self._learning.trainable_weights, share)
        move_towards(self.model.non_trainable_weights, self._learning.non_trainable_weights, 1)
        return [share]
