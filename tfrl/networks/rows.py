"""One network for every row of a list, so that their order and their number do not matter."""

import math
from typing import Any

import keras
import tensorflow as tf

from tfrl.networks.heads import CategoricalHead, only_legal

_WIDTH = 32


def is_there(rows: tf.Tensor) -> tf.Tensor:
    """[B, rows, 1]: 0 for padding, and else 1."""
    return tf.cast(
        tf.reduce_max(tf.abs(tf.cast(rows, tf.float32)), axis=2, keepdims=True) > 0, tf.float32
    )


def _dense(units: int, gain: float = math.sqrt(2)) -> Any:
    return keras.layers.Dense(units, kernel_initializer=keras.initializers.Orthogonal(gain))


class Rows(keras.layers.Layer):
    """Deep sets (Zaheer et al., 2017). The last number of an encoded row says if it is there."""

    def __init__(self) -> None:
        super().__init__()
        self.stages = [_dense(_WIDTH) for _ in range(2)]

    def call(self, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each row's features, and the list's: their mean, their maximum and their number."""
        there = rows[:, :, -1:]
        for stage in self.stages:
            rows = tf.nn.relu(stage(rows))
        rows, count = rows * there, tf.reduce_sum(there, axis=1)
        mean = tf.reduce_sum(rows, axis=1) / tf.maximum(count, 1.0)
        return rows, tf.concat([mean, tf.reduce_max(rows, axis=1), tf.math.log(1 + count)], axis=1)


class RowScores(keras.layers.Layer):
    """A logit for each row, from its own features and those of the whole observation."""

    def __init__(self) -> None:
        super().__init__()
        self.own, self.shared, self.score = _dense(_WIDTH), _dense(_WIDTH, 1), _dense(1, 0.01)

    def call(self, rows: tf.Tensor, features: tf.Tensor, there: tf.Tensor) -> tf.Tensor:
        mixed = tf.nn.relu(self.own(rows) + tf.expand_dims(self.shared(features), 1))
        return tf.squeeze(only_legal(self.score(mixed), there > 0), axis=2)


class PickingHead(CategoricalHead):
    """One choice among however many there are."""

    def table(self, flat: tf.Tensor, padding: float = 0.0) -> tf.Tensor:
        return tf.expand_dims(flat, 1)
