"""A running mean and variance (Chan, Golub and LeVeque's pairwise update)."""

from typing import Any, NamedTuple

import numpy as np


class Moments(NamedTuple):
    samples: Any = 0.0
    mean: Any = 0.0
    variance: Any = 1.0

    def including(self, values: np.ndarray) -> "Moments":
        """The moments after also seeing `values`, whose first axis counts samples."""
        values = values.astype(np.float64)
        total = self.samples + len(values)
        share = len(values) / total
        shift = values.mean(axis=0) - self.mean
        variance = (1 - share) * (self.variance + share * shift**2) + share * values.var(axis=0)
        return Moments(total, self.mean + share * shift, variance)
