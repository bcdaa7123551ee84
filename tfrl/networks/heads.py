"""One head for each kind of action space: from a network's outputs to the environment's action.

Inside tfrl an action is a row [A]: indices from 0, or values with finite bounds scaled to
[-1, 1]. Randomness comes in as uniform noise, so no graph holds random state. Only `distribution`
uses TensorFlow Probability, which keeps it out of exported graphs.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.core import Leaf
from tfrl.networks import distributions

_IMPOSSIBLE = -1e9
_NOISE_MARGIN = 1e-7


def _open_interval(noise: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(noise, _NOISE_MARGIN, 1 - _NOISE_MARGIN)


def standard_normal(noise: tf.Tensor) -> tf.Tensor:
    """Gaussian noise from the uniform noise that a policy is given."""
    return tf.math.ndtri(_open_interval(noise))


def largest(scores: tf.Tensor) -> tf.Tensor:
    return tf.argmax(scores, axis=-1, output_type=tf.int32)


class CategoricalHead:
    """Discrete, MultiDiscrete and MultiBinary: one choice for each element."""

    served_as = "logits"

    def __init__(self, leaf: Leaf) -> None:
        self._leaf = leaf
        self.choices = leaf.choices()
        self.width = sum(self.choices)
        self.combinations = math.prod(self.choices)
        self.possible = np.arange(max(self.choices)) < np.array(self.choices)[:, None]

    def table(self, flat: tf.Tensor, padding: float = _IMPOSSIBLE) -> tf.Tensor:
        """[B, total choices] to [B, A, most choices], padded where an element has fewer."""
        if self.possible.all():
            return tf.reshape(flat, [-1, *self.possible.shape])
        positions = np.cumsum(self.possible).reshape(self.possible.shape) - 1
        return tf.where(self.possible, tf.gather(flat, positions, axis=1), padding)

    def best(self, parameters: tf.Tensor) -> tf.Tensor:
        return largest(self.table(parameters))

    def draw(self, parameters: tf.Tensor, noise: tf.Tensor, uniform: Any = None) -> tf.Tensor:
        """The Gumbel-max trick. With probability `uniform`, every choice is as likely."""
        gumbel = -tf.math.log(-tf.math.log(_open_interval(noise)))
        return largest(self._logits(parameters, uniform) + self.table(gumbel, 0.0))

    def distribution(self, parameters: tf.Tensor, uniform: Any = None) -> distributions.Factored:
        return distributions.categorical(self._logits(parameters, uniform))

    def _logits(self, parameters: tf.Tensor, share: Any) -> tf.Tensor:
        logits = self.table(parameters)
        if share is None:
            return logits
        uniform = (self.possible / self.possible.sum(axis=1, keepdims=True)).astype(np.float32)
        mixed = (1 - share) * tf.nn.softmax(logits) + share * uniform
        return tf.where(self.possible, tf.math.log(mixed + 1e-30), _IMPOSSIBLE)

    def from_combination(self, index: tf.Tensor) -> tf.Tensor:
        """[B] numbering every combination of choices, to [B, A]."""
        if len(self.choices) == 1:
            return index[:, None]
        return index[:, None] // self._strides() % np.array(self.choices, np.int32)

    def to_combination(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(actions * self._strides(), axis=1)

    def for_environment(self, actions: tf.Tensor) -> tf.Tensor:
        leaf = self._leaf
        if leaf.low != [0]:
            actions = tf.cast(actions, tf.int64) + leaf.bounds()[0].astype(np.int64)
        return tf.reshape(tf.cast(actions, leaf.dtype), [-1, *leaf.shape])

    def _strides(self) -> np.ndarray:
        return (self.combinations // np.cumprod(self.choices)).astype(np.int32)


class GaussianHead:
    """Box: the parameters are means, and `log_std` is a variable of the model."""

    served_as = None

    def __init__(self, leaf: Leaf, log_std: Any = None) -> None:
        self._leaf = leaf
        self._log_std = log_std
        self.width = leaf.size

    def best(self, parameters: tf.Tensor) -> tf.Tensor:
        return parameters

    def draw(self, parameters: tf.Tensor, noise: tf.Tensor, uniform: Any = None) -> tf.Tensor:
        return parameters + tf.exp(self._log_std.value) * standard_normal(noise)

    def distribution(self, parameters: tf.Tensor, uniform: Any = None) -> distributions.Factored:
        return distributions.gaussian(parameters, self._log_std.value)

    def for_environment(self, actions: tf.Tensor) -> tf.Tensor:
        leaf = self._leaf
        low, high = leaf.bounds()
        # What -1 and 1 stand for. Without a bound on one side, a width of 2 from the other.
        start = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
        end = np.where(np.isfinite(high), high, start + 2)
        # In float64, so that rounding cannot carry an action past a bound of any dtype.
        values = tf.cast(actions, tf.float64) * ((end - start) / 2) + (end + start) / 2
        if np.dtype(leaf.dtype).kind != "f":
            values = tf.round(values)
        values = tf.minimum(tf.maximum(values, low), high)
        return tf.reshape(tf.cast(values, leaf.dtype), [-1, *leaf.shape])
