"""Users' torsos. Stored runs name `stored`, so it must not change."""

import keras
import numpy as np
from gymnasium import spaces
from toy_envs import Toy


def stored():
    statistics = keras.layers.Normalization()
    statistics.adapt(np.float32([[-1, -2, 0, 1], [1, 0, 0.2, 3]]))
    frozen = keras.layers.Dense(8, "tanh", trainable=False)
    return keras.Sequential([statistics, frozen, keras.layers.Dense(8, "tanh")])


class NotForXla(keras.layers.Identity):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.supports_jit = False


class Doubling(keras.Model):
    def __init__(self, units=4, **settings):
        super().__init__(**settings)
        self.dense = keras.layers.Dense(units, halved)

    def call(self, inputs):
        return 2 * self.dense(inputs)


def halved(x):
    return x / 2


def from_the_data():
    """As it is now in the current folder."""
    data, adapted = np.load("data.npy"), keras.layers.Normalization()
    adapted.adapt(data)
    given = keras.layers.Normalization(mean=data.max(0), variance=data.var(0))
    return keras.Sequential([adapted, given, keras.layers.Dense(4, "tanh", trainable=False)])


def with_a_lambda():
    adapted = keras.layers.Normalization()
    adapted.adapt(np.load("data.npy"))
    return keras.Sequential([adapted, keras.layers.Lambda(lambda x: keras.ops.tanh(x))])


class Pictures(Toy):
    observation_space = spaces.Box(0, 255, (96, 96, 3), np.uint8)

    def observe(self):
        return np.zeros((96, 96, 3), np.uint8)
