"""The layers between encoded observations and an agent's heads."""

import math
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from tfrl.core.array_spec import SEAT, ArraySpec
from tfrl.core.env_spec import EnvSpec
from tfrl.networks import penalties
from tfrl.networks.model import Model
from tfrl.networks.own_network import layers_of, own_network
from tfrl.networks.rows import Rows
from tfrl.options.agent import AgentOptions

_HIDDEN_AFTER = {
    "nature-cnn": (512,),
    "small-cnn": (128,),
    "patch-cnn": (256,),
    "row-cnn": (128,),
    "karpathy-cnn": (200,),
}


def _initializer(options: AgentOptions, gain: float) -> Any:
    if options.initializer == "orthogonal":
        return keras.initializers.Orthogonal(gain)
    if options.initializer == "normal":
        # Whatever the number of inputs, which suits images that are nearly all zeros.
        return keras.initializers.RandomNormal(stddev=0.1)
    return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


def dense(options: AgentOptions, units: int, gain: float = 1.0) -> Any:
    """A dense layer with the options' initialiser. `gain` scales an orthogonal one."""
    return keras.layers.Dense(units, kernel_initializer=_initializer(options, gain))


def _convolution(options: AgentOptions, filters: int, size: Any, stride: int, padding: str) -> Any:
    return keras.layers.Conv2D(
        filters, size, stride, padding, "channels_last", activation="relu",
        kernel_initializer=_initializer(options, math.sqrt(2)),
    )  # fmt: skip


def flatten(values: tf.Tensor) -> tf.Tensor:
    return tf.reshape(values, [-1, math.prod(values.shape[1:])])


class RowPatterns(keras.layers.Layer):
    """Slides filters as wide as the image up and down it, and keeps each one's best match.

    What is learned at one height then holds at every other. A narrow dense layer beside the
    filters can still tell where things are.
    """

    def __init__(self, height: int, options: AgentOptions) -> None:
        super().__init__()
        rows = max(1, height // 2 * 2 - 1)  # Odd, and about as tall as the image.
        self.filters = _convolution(options, 32, (rows, 1), 1, "same")
        self.places = dense(options, 32, math.sqrt(2))

    def call(self, images: tf.Tensor) -> tf.Tensor:
        _, height, *across = images.shape
        matches = self.filters(tf.reshape(images, [-1, height, 1, math.prod(across)]))
        places = tf.nn.relu(self.places(flatten(images)))
        return tf.concat([tf.reduce_max(matches, axis=(1, 2)), places], axis=1)


class Convolutions(keras.layers.Layer):
    def __init__(self, kind: str, leaf: ArraySpec, options: AgentOptions) -> None:
        super().__init__()
        conv = partial(_convolution, options)
        if kind == "nature-cnn":
            self.stages = [
                conv(32, 8, 4, "valid"),
                conv(64, 4, 2, "valid"),
                conv(64, 3, 1, "valid"),
            ]
        elif kind == "small-cnn":
            self.stages = [conv(16, 4, 2, "same"), conv(32, 3, 2, "same")]
        elif kind == "patch-cnn":
            # Whatever the image's size, the first layer leaves some 16 cells a side.
            patch = max(1, min(leaf.sides) // 16)
            padding = "valid" if min(leaf.sides) >= 8 else "same"
            self.stages = [conv(16, 2 * patch, patch, padding), conv(32, 3, 2, padding)]
        elif kind == "row-cnn":
            self.stages = [RowPatterns(leaf.sides[0], options)]
        else:
            pool = keras.layers.MaxPool2D(2, padding="same", data_format="channels_last")
            self.stages = [conv(32, 4, 2, "same"), pool, conv(32, 4, 2, "same")]

    def call(self, images: tf.Tensor) -> tf.Tensor:
        for stage in self.stages:
            images = stage(images)
        return images


class Torso(Model):
    """Reads each leaf (convolutions for images), joins the results, and applies dense layers."""

    def __init__(self, spec: EnvSpec, options: AgentOptions) -> None:
        super().__init__(spec, options)
        kinds = {x.name: kind for x in spec.inputs if (kind := options.convolutions_for(x))}
        self.convolutions = {
            x.name: Convolutions(kinds[x.name], x, options) for x in spec.inputs if x.name in kinds
        }
        self.lists = {x.name: Rows() for x in spec.inputs if x.rows}
        self.custom = own_network(spec, options) if options.has_own_network else None
        hidden = max((_HIDDEN_AFTER[x] for x in kinds.values()), default=options.default_hidden)
        activation = "relu" if kinds else options.activation.replace("-", "_")
        self._activation = keras.activations.get(activation)
        sizes = hidden if options.hidden is None else options.hidden
        self.hidden = [dense(options, units, math.sqrt(2)) for units in sizes]
        self._layer_norm = options.layer_norm

    def call(
        self,
        inputs: dict[str, tf.Tensor],
        actions: tf.Tensor | None = None,
        with_rows: bool = False,
    ) -> Any:
        """A seat, and `actions` for a critic that scores them, join before the dense layers.

        `with_rows`, it also returns the features of each row of each list.
        """
        seen, rows = {name: x for name, x in inputs.items() if name != SEAT}, {}
        for name, layer in self.lists.items():
            rows[name], seen[name] = layer(seen[name])
        if self.custom is not None:
            parts = [_own_features(self.custom, seen.popitem()[1] if len(seen) == 1 else seen)]
        else:
            parts = [
                self.convolutions[name](values) if name in self.convolutions else values
                for name, values in sorted(seen.items())
            ]
        parts += [x for x in (inputs.get(SEAT), actions) if x is not None]
        features = tf.concat([flatten(part) for part in parts], axis=1)
        for layer in self.hidden:
            features = layer(features)
            if self._layer_norm:
                features = _standardized(features)
            features = self._activation(features)
        return (features, rows) if with_rows else features


def _standardized(features: tf.Tensor) -> tf.Tensor:
    """Layer normalisation with no weights, in half the operations of Keras's."""
    centred = features - tf.reduce_mean(features, axis=1, keepdims=True)
    return centred * tf.math.rsqrt(tf.reduce_mean(tf.square(centred), axis=1, keepdims=True) + 1e-5)


def _own_features(network: Any, inputs: Any) -> tf.Tensor:
    # These layers compute with a copy of their statistics, which loading weights leaves stale.
    adapted = [x for x in layers_of(network) if isinstance(x, keras.layers.Normalization)]
    for layer in adapted:
        layer.finalize_state()
    features = tf.cast(network(inputs, training=False), tf.float32)
    penalties.note(network)
    with tf.init_scope():  # So that no tensor of this graph stays behind.
        for layer in adapted:
            layer.finalize_state()
    return features
