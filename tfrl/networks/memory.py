"""A recurrent layer whose state is one of the policy's inputs."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

FOLLOWS = "follows"
"""In a batch to learn from, [B]: whether each row is the step after the row before it."""


class Memory(keras.layers.Layer):
    """A gated recurrent unit (Cho et al., 2014).

    Every sample holds the memory that it was acted on with. So any run of consecutive samples can
    be unrolled: a row takes the memory that the row before it gives, if it follows that row, and
    else its own, which is zero at an episode's start and carried over at a rollout's edge.
    """

    def __init__(self, units: int, window: int) -> None:
        super().__init__(autocast=False)
        self._window = window
        self.from_input = keras.layers.Dense(3 * units)
        self.recurrent = self.add_weight(shape=(units, 3 * units), initializer="orthogonal")
        # Units start out keeping their value for from 2 to 50 steps (Tallec and Ollivier, 2018).
        self._keeping = np.log(np.linspace(1, 49, units, dtype=np.float32))

    def call(self, features: tf.Tensor, memory: tf.Tensor, follows: Any = None) -> tf.Tensor:
        """The next memory of each row, [B, units]."""
        inputs, recurrent = self.from_input(features), tf.convert_to_tensor(self.recurrent.value)
        if follows is None:
            return self._step(inputs, memory, recurrent)

        count, window = features.shape[0], min(self._window, features.shape[0])

        def side_by_side(rows: tf.Tensor) -> tf.Tensor:
            padded = tf.pad(rows, [[0, -count % window], [0, 0]])
            return tf.transpose(tf.reshape(padded, [-1, window, rows.shape[1]]), [1, 0, 2])

        def step(carried: tf.Tensor, row: tuple[tf.Tensor, ...]) -> tf.Tensor:
            inputs, own, follows = row
            return self._step(inputs, tf.where(follows > 0, carried, own), recurrent)

        rows = tuple(map(side_by_side, (inputs, memory, tf.cast(follows, tf.float32)[:, None])))
        unrolled = tf.scan(step, rows, initializer=rows[1][0], parallel_iterations=1)
        return tf.reshape(tf.transpose(unrolled, [1, 0, 2]), [-1, memory.shape[1]])[:count]

    def _step(self, inputs: tf.Tensor, memory: tf.Tensor, recurrent: tf.Tensor) -> tf.Tensor:
        reset, keep, new = tf.split(inputs, 3, axis=1)
        own_reset, own_keep, own_new = tf.split(memory @ recurrent, 3, axis=1)
        new = tf.tanh(new + tf.sigmoid(reset + own_reset) * own_new)
        return new + tf.sigmoid(keep + own_keep + self._keeping) * (memory - new)
