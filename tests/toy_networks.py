"""Users' torsos. Stored runs name `stored`, so it must not change."""

import keras
import numpy as np


def stored():
    statistics = keras.layers.Normalization()
    statistics.adapt(np.float32([[-1, -2, 0, 1], [1, 0, 0.2, 3]]))
    frozen = keras.layers.Dense(8, "tanh", trainable=False)
    return keras.Sequential([statistics, frozen, keras.layers.Dense(8, "tanh")])


class NotForXla(keras.layers.Identity):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.supports_jit = False
