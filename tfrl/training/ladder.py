"""Rating a policy against fixed opponents: a random player at 0, and a few earlier selves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MAX_OPPONENTS, GAMES_FOR_EACH_OPPONENT = 4, 128
CLEAR_GAP = 100
"""In Elo points. Ratings of one policy differ by less, from the luck of their games."""
_FARTHEST = 800


class Rung(NamedTuple):
    step: int
    rating: float
    weights: list[np.ndarray]


class Ladder:
    """Earlier selves, spread over the run. Each keeps the rating that it was given."""

    def __init__(self) -> None:
        self.rungs: list[Rung] = []
        self.peak = -np.inf

    def rate(self, step: int, margins: list[list[float]], weights: list[np.ndarray]) -> float:
        """From its margins against a random player and against each rung. It becomes one too."""
        # A game counts by its stakes, since many small wins may not pay.
        shares = [
            0.5 + np.mean(x) / 2 / (np.abs(x).sum() / np.count_nonzero(x) if any(x) else 1)
            for x in margins
        ]
        rating = rating_from(shares, [0, *(x.rating for x in self.rungs)])
        self.add(Rung(step, rating, weights))
        return rating

    def add(self, rung: Rung) -> None:
        self.peak = max(self.peak, rung.rating)
        self.rungs.append(rung)
        if len(self.rungs) > MAX_OPPONENTS:
            steps = np.array([0, *(x.step for x in self.rungs)])
            del self.rungs[int((steps[2:] - steps[:-2]).argmin())]  # It leaves the smallest gap.

    def get_state(self) -> dict[str, np.ndarray]:
        facts = np.array([(x.step, x.rating, len(x.weights)) for x in self.rungs]).reshape(-1, 3)
        arrays = {f"{n}.{i}": x for n, rung in enumerate(self.rungs) for i, x in enumerate(rung[2])}
        return arrays | {"rungs": facts, "peak": np.array(self.peak)}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self.peak = float(state["peak"])
        self.rungs = [
            Rung(int(step), rating, [state[f"{n}.{i}"] for i in range(int(count))])
            for n, (step, rating, count) in enumerate(state["rungs"].tolist())
        ]


def rating_from(shares: Sequence[float], ratings: Sequence[float]) -> float:
    """The Elo rating that expects these shares of the points, against opponents so rated."""
    candidates = np.arange(min(ratings) - _FARTHEST, max(ratings) + _FARTHEST)
    expected = 1 / (1 + 10 ** ((np.array(ratings) - candidates[:, None]) / 400))
    return float(candidates[np.abs(expected.sum(axis=1) - sum(shares)).argmin()])
