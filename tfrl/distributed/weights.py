"""Noticing when a policy's weights have changed, so that they travel only then."""

import numpy as np

from tfrl.experience.source import Weights


class WeightWatcher:
    def __init__(self, model: Weights, version: int = 0) -> None:
        self._model = model
        self.version = version
        self.weights: list[np.ndarray] = []

    def refresh(self) -> bool:
        """Take the model's weights as the next version, if they differ from the last."""
        weights = self._model.get_weights()
        if self.weights and all(map(np.array_equal, weights, self.weights)):
            return False
        self.weights, self.version = weights, self.version + 1
        return True
