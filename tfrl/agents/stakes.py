"""Noticing when a few rare steps carry most of what is at stake.

Standardising a batch, and clipping its gradient, give each batch the same say. That steadies
learning, but a disaster that most batches lack is then outvoted.
"""

import numpy as np

_UPDATES_REMEMBERED = 100
_FEWEST_IN_A_BATCH = 2


class Stakes:
    def __init__(self) -> None:
        self._sums = np.zeros(4)  # Fading: the powers 0, 2 and 4, and kurtosis times the second.

    def rare_scale(self, advantages: np.ndarray, batch_size: int) -> np.float32:
        """0 as a rule. While stakes are rare: the one deviation by which to divide all batches."""
        squares = np.square(advantages - advantages.mean(), dtype=np.float64)
        self._sums *= 1 - 1 / _UPDATES_REMEMBERED
        size, own_second, own_fourth = len(squares), squares.sum(), squares @ squares
        self._sums += [size, own_second, own_fourth, size * own_fourth / (own_second or 1)]
        count, second, fourth, within = self._sums
        # The kurtosis is about the number of steps for each one that matters.
        is_rare = count * fourth > second**2 * max(batch_size / _FEWEST_IN_A_BATCH, 100)
        # They must stand out in their own update too: all advantages shrink as a policy learns.
        stands_out = within > second * min(50, size / 8)
        return np.float32(np.sqrt(second / count) * (is_rare and stands_out))
