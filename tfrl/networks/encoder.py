"""From an environment's observations to floats. It is part of the model, so it is served too."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrl.core.array_spec import SEAT, ArraySpec
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.experience.moments import Moments
from tfrl.networks.rows import is_there
from tfrl.options.agent import AgentOptions

_NORMALIZED_LIMIT = 10.0
_IMAGES_MEASURED = 3000
_IMAGE_STRIDE = 7


class Normalizer(keras.layers.Layer):
    """Standardises with running statistics, which change only when `observe` is called."""

    is_settled = False

    def __init__(self, shape: list[int]) -> None:
        super().__init__(autocast=False)
        double = {"dtype": "float64", "trainable": False, "autocast": False}
        self.count = self.add_weight(shape=(), initializer="zeros", **double)
        self.mean = self.add_weight(shape=tuple(shape), initializer="zeros", **double)
        self.variance = self.add_weight(shape=tuple(shape), initializer="zeros", **double)

    def call(self, values: tf.Tensor) -> tf.Tensor:
        mean, variance = self.mean.value.read_value(), self.variance.value.read_value()
        # No epsilon, which would assume a unit. What has not been seen to vary shows as zero.
        scale = tf.where(variance > 1e-24 * mean * mean, tf.math.rsqrt(variance + 1e-36), 0)
        scaled = tf.cast((tf.cast(values, tf.float64) - mean) * scale, tf.float32)
        return tf.clip_by_value(scaled, -_NORMALIZED_LIMIT, _NORMALIZED_LIMIT)

    def observe(self, values: np.ndarray) -> None:
        self.set_weights(list(map(np.asarray, Moments(*self.get_weights()).including(values))))


class ImageNormalizer(keras.layers.Layer):
    """Takes away what the first frames have in common, which leaves the things that move."""

    def __init__(self, shape: list[int]) -> None:
        super().__init__(autocast=False)
        self.count = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self.mean = self.add_weight(shape=tuple(shape), initializer="zeros", trainable=False)
        self.variance = self.add_weight(shape=(), initializer="zeros", trainable=False)

    def call(self, images: tf.Tensor) -> tf.Tensor:
        # One scale for all pixels: their own deviations would blow up those that hardly change.
        # Until something has been seen to change, the network is shown nothing.
        variance = self.variance.value.read_value()
        scale = tf.where(variance > 0, 0.5 * tf.math.rsqrt(variance + 1e-12), 0.0)
        return (tf.cast(images, tf.float32) - self.mean.value) * scale

    @property
    def is_settled(self) -> bool:
        return bool(self.count.numpy() >= _IMAGES_MEASURED and self.variance.numpy() > 0)

    def observe(self, images: np.ndarray) -> None:
        count, mean, variance = Moments(*self.get_weights()).including(images[::_IMAGE_STRIDE])
        self.set_weights([np.asarray(count), mean, np.asarray(variance.mean())])


class Encoder(keras.layers.Layer):
    def __init__(self, spec: EnvSpec, options: AgentOptions) -> None:
        super().__init__(autocast=False)
        self._spec = spec
        self._options = options
        self.is_frozen = False
        self.normalizers: dict[str, Any] = {}
        for leaf in spec.inputs:
            if options.center_images and self._is_image(leaf):
                self.normalizers[leaf.name] = ImageNormalizer(leaf.shape)
            elif options.normalize_observations and leaf.kind == "box" and not leaf.is_pixels:
                self.normalizers[leaf.name] = Normalizer(leaf.shape[bool(leaf.rows) :])
        self.built = True

    def call(self, observations: dict[str, Any]) -> dict[str, tf.Tensor]:
        inputs = {x.name: self._encode(x, observations[x.name]) for x in self._spec.inputs}
        if seat := self._spec.leaf(SEAT):
            inputs[SEAT] = _one_hot(seat, observations[SEAT])
        return inputs

    def observe(self, observations: Observations, mask: np.ndarray) -> None:
        """Add a rollout's real steps to the running statistics."""
        goals = self._spec.goal_leaves if getattr(self._options, "hindsight", 0) else None
        for name, normalizer in self.normalizers.items():
            if not (normalizer.is_settled or self.is_frozen):
                values = observations[name][:-1][mask]
                if goals and name == goals[1].name:  # Hindsight puts achieved goals in its place.
                    values = np.concatenate([values, observations[goals[0].name][1:][mask]])
                if values.ndim > 1 + len(normalizer.mean.shape):  # All rows share statistics.
                    values = values[values.any(axis=2)]
                if len(values):
                    normalizer.observe(values)

    def _is_image(self, leaf: ArraySpec) -> bool:
        return bool(self._options.convolutions_for(leaf) or leaf.is_pixels)

    def _encode(self, leaf: ArraySpec, values: tf.Tensor) -> tf.Tensor:
        scale, raw = self._options.input_scale, values
        is_raw = self._options.raw_inputs and self._options.has_own_network
        if leaf.kind == "discrete":
            values = _one_hot(leaf, values)
        elif leaf.name in self.normalizers:
            values = self.normalizers[leaf.name](values)
        else:
            values = tf.cast(values, tf.float32)
            if leaf.dtype == "uint8" and leaf.high == [255] and not is_raw:
                scale /= 255
        if leaf.rows:
            values = tf.concat([values * (there := is_there(raw)), there], axis=2)
        if leaf.codes and not is_raw:
            elements = [x for x, low, high in leaf.codes for _ in range(low, high + 1)]
            codes = np.concatenate([np.arange(low, high + 1) for _, low, high in leaf.codes])
            matches = tf.equal(tf.gather(raw, elements, axis=1), codes.astype(leaf.dtype))
            values = tf.concat([values, tf.cast(matches, tf.float32)], axis=1)
        if self._options.frame_difference:
            values = values[..., -1:] - values[..., -2:-1]
        if self._is_image(leaf) and leaf.image_axes != "?":
            values = _channels_last(values, str(leaf.image_axes))
        return values if scale == 1 else values * scale


def _channels_last(images: tf.Tensor, axes: str) -> tf.Tensor:
    """[B, H, W, colours x frames]. CPU kernels, and so TF-Serving, take nothing else."""
    sides = [1 + axes.index(side) for side in "hw"]
    if sides != [1, 2]:
        others = [axis for axis in range(1, 1 + len(axes)) if axis not in sides]
        images = tf.transpose(images, [0, *sides, *others])
    if len(axes) == 3:
        return images
    return tf.reshape(images, [-1, *images.shape[1:3], math.prod(images.shape[3:])])


def _one_hot(leaf: ArraySpec, values: tf.Tensor) -> tf.Tensor:
    """[B, ...] to [B, total choices]: one block for each element."""
    choices = leaf.choices()
    element = np.repeat(np.arange(leaf.size), choices)
    value = leaf.bounds()[0][element] + np.concatenate([np.arange(count) for count in choices])
    flat = tf.cast(tf.reshape(values, [-1, leaf.size]), tf.int64)
    spread = flat if leaf.size == 1 else tf.gather(flat, element, axis=1)  # One broadcasts.
    return tf.cast(tf.equal(spread, value.astype(np.int64)), tf.float32)
