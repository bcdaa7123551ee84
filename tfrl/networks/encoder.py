"""From an environment's observations to floats. It is part of the model, so it is served too."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrl.config.agent import AgentOptions, is_channels_first
from tfrl.core import EnvSpec, Leaf, Observations
from tfrl.experience.moments import Moments

_NORMALIZED_LIMIT = 10.0


class Normalizer(keras.layers.Layer):
    """Standardises with running statistics, which change only when `observe` is called."""

    def __init__(self, shape: list[int]) -> None:
        super().__init__(autocast=False)
        double = {"dtype": "float64", "trainable": False, "autocast": False}
        self.count = self.add_weight(shape=(), initializer="zeros", **double)
        self.mean = self.add_weight(shape=tuple(shape), initializer="zeros", **double)
        self.variance = self.add_weight(shape=tuple(shape), initializer="ones", **double)

    def call(self, values: tf.Tensor) -> tf.Tensor:
        centred = tf.cast(values, tf.float64) - self.mean.value
        scaled = tf.cast(centred * tf.math.rsqrt(self.variance.value + 1e-8), tf.float32)
        return tf.clip_by_value(scaled, -_NORMALIZED_LIMIT, _NORMALIZED_LIMIT)

    def observe(self, values: np.ndarray) -> None:
        self.set_weights(list(map(np.asarray, Moments(*self.get_weights()).including(values))))


class Encoder(keras.layers.Layer):
    def __init__(self, spec: EnvSpec, options: AgentOptions) -> None:
        super().__init__(autocast=False)
        self._spec = spec
        self._options = options
        self.normalizers = {
            leaf.name: Normalizer(leaf.shape)
            for leaf in spec.observations
            if options.normalize_observations and leaf.kind == "box" and not leaf.is_pixels
        }
        self.built = True

    def call(self, observations: dict[str, Any]) -> dict[str, tf.Tensor]:
        return {x.name: self._encode(x, observations[x.name]) for x in self._spec.observations}

    def observe(self, observations: Observations, mask: np.ndarray) -> None:
        """Add a rollout's real steps to the running statistics."""
        for name, normalizer in self.normalizers.items():
            normalizer.observe(observations[name][:-1][mask])

    def _encode(self, leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
        scale = self._options.input_scale
        if leaf.kind == "discrete":
            values = _one_hot(leaf, values)
        elif leaf.name in self.normalizers:
            values = self.normalizers[leaf.name](values)
        else:
            values = tf.cast(values, tf.float32)
            if leaf.dtype == "uint8" and leaf.high == [255]:
                scale /= 255
        if self._options.frame_difference:
            values = values[..., -1:] - values[..., -2:-1]
        if self._options.convolutions_for(leaf) or leaf.is_pixels:
            # Always channels last: CPU kernels, and so TF-Serving, take nothing else.
            if len(leaf.shape) == 2:
                values = values[..., None]
            elif is_channels_first(leaf):
                values = tf.transpose(values, [0, 2, 3, 1])
        return values if scale == 1 else values * scale


def _one_hot(leaf: Leaf, values: tf.Tensor) -> tf.Tensor:
    """[B, ...] to [B, total choices]: one block for each element."""
    choices = leaf.choices()
    element = np.repeat(np.arange(leaf.size), choices)
    value = leaf.bounds()[0][element] + np.concatenate([np.arange(count) for count in choices])
    flat = tf.cast(tf.reshape(values, [-1, leaf.size]), tf.int64)
    return tf.cast(tf.equal(tf.gather(flat, element, axis=1), value.astype(np.int64)), tf.float32)
