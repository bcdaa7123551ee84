"""Imitation as a term of the actor's loss, as in TD3+BC (Fujimoto and Gu, 2021), but fading."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.networks.policy import PolicyModel


class ImitationLoss:
    """Zero, unless the run has --demonstrations and so feeds it before each update."""

    def __init__(self, policy: PolicyModel, held: Sequence[Any] = ()) -> None:
        """The `held` variables wait through --hold-steps, while a critic catches up."""
        self._policy, self._held = policy, {id(x) for x in held}
        self._inputs: Any = None

    def __call__(self) -> Any:
        if self._inputs is None:
            return 0.0
        stored, weight, _ = tf.nest.map_structure(tf.convert_to_tensor, self._inputs)
        batch = tf.nest.map_structure(tf.cast, stored, self._dtypes)
        return weight * tf.reduce_mean(self._policy.imitate(*batch)[0])

    def gate(self, variable: Any, gradient: tf.Tensor) -> tf.Tensor:
        """For an `Optimizer`: a held variable gets no gradient."""
        if self._inputs is None or id(variable) not in self._held:
            return gradient
        return tf.where(self._inputs[-1], tf.zeros_like(gradient), gradient)

    def feed(self, batch: Any, weight: float, is_held: bool) -> None:
        """Observations and their actions. The first call must come before the update is traced."""
        self._dtypes = tf.nest.map_structure(lambda x: x.dtype, batch)
        # An int32 variable lives on the CPU, where an update on a GPU cannot read it.
        stored = tf.nest.map_structure(lambda x: np.int64(x) if x.dtype == np.int32 else x, batch)
        inputs = stored, float(weight), is_held
        if self._inputs is None:
            self._inputs = tf.nest.map_structure(lambda x: tf.Variable(x, trainable=False), inputs)
        tf.nest.map_structure(lambda variable, x: variable.assign(x), self._inputs, inputs)
