"""Train an encoder with Keras, freeze it, and let a policy act on what it finds in a picture."""

import gymnasium
import keras
import numpy as np

import tfrl

SIDE = 12


def picture(rng, spot):
    """Noise, with one bright cell."""
    pixels = rng.integers(20, size=(SIDE, SIDE, 1), dtype=np.uint8)
    pixels[*spot] = 255
    return pixels


class Quadrant(gymnasium.Env):
    """Pays 1 for naming the quarter of the picture that holds the bright cell."""

    observation_space = gymnasium.spaces.Box(0, 255, (SIDE, SIDE, 1), np.uint8)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.spot = self.np_random.integers(SIDE, size=2)
        return picture(self.np_random, self.spot), {}

    def step(self, action):
        lower, right = self.spot >= SIDE / 2
        return (
            picture(self.np_random, self.spot),
            float(action == 2 * lower + right),
            True,
            False,
            {},
        )


keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
spots = rng.integers(SIDE, size=(4000, 2))
encoder = keras.Sequential(
    [
        keras.Input((SIDE, SIDE, 1)),
        keras.layers.Rescaling(1 / 255),
        keras.layers.Conv2D(8, 3, padding="same", activation="relu"),
        keras.layers.BatchNormalization(momentum=0.9),
        keras.layers.Flatten(),
        keras.layers.Dropout(0.05),
        keras.layers.Dense(2),
    ]
)
encoder.compile(keras.optimizers.Adam(3e-3), "mse")
encoder.fit(np.array([picture(rng, x) for x in spots]), spots / 5.5 - 1, epochs=8, verbose=0)
encoder.trainable = False

# The encoder gets pixels from 0 to 255, as it did above, and the run keeps a copy of it.
run = tfrl.train(Quadrant, network=encoder, steps=16_000, seed=0)
served = tfrl.load(tfrl.export(run, "exports/quadrant"))
print(tfrl.evaluate(served, episodes=200, seed=0).mean_return)
