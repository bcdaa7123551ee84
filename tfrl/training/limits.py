"""Limits in the user's units: the price of each, and whether an evaluation kept them.

A step pays the price times its change of the measure, so an episode pays for its final value. A
first price comes from the sizes of the return and the measure. A controller then moves its
logarithm until the measure sits just inside its limit (Stooke et al., 2020).
"""

import math
from dataclasses import replace

import numpy as np

from tfrl.core import intervals
from tfrl.core.measures import Limit
from tfrl.evaluation.results import Evaluation
from tfrl.experience.rollout import Rollout

_RECENT_EPISODES = 64
_CHOOSING = 1.5  # More room than one interval needs: the best of many checkpoints was lucky.
_STATE = ("prices", "margins", "size", "recent")
_FIRST_SHARE = 0.15  # Of the return, for moving the measure as far as its limit.
_LARGEST_SHARE = 100.0  # So that a limit which cannot be kept overflows nothing.
_FOLDS_IN_A_RUN, _PROPORTIONAL = 25.0, 0.3  # Both in powers of e.


class Prices:
    def __init__(self, limits: list[Limit]) -> None:
        self._limits = limits
        self._signs = np.array([x.sign for x in limits])
        self._bounds = self._signs * [x.bound for x in limits]
        self._prices, self._margins = np.zeros((2, len(limits)))
        self._size = np.zeros(())
        """The largest that returns have been."""
        self._recent = np.zeros((0, 1 + len(limits)))
        """The return of each episode, and its measures with their signs."""

    def charge(self, rollout: Rollout, total_steps: int) -> tuple[Rollout, dict[str, float]]:
        """The rollout as the learner is to see it, and the prices."""
        if rollout.changes is None:
            return rollout, {}
        none = np.zeros(len(rollout.episode_returns))
        measures = [
            x.sign * np.nan_to_num(rollout.episode_info.get(x.key, none)) for x in self._limits
        ]
        ended = np.column_stack([rollout.episode_returns, *measures])
        self._recent = np.concatenate([self._recent, ended])[-max(_RECENT_EPISODES, len(ended)) :]
        if not len(self._recent):
            return rollout, {}
        returns, measured = self._recent[:, 0], self._recent[:, 1:]
        excess = measured.mean(axis=0) + self._margins - self._bounds
        spreads, scales = measured.std(axis=0), self._scales()
        self._size = np.maximum(self._size, abs(returns.mean()) + returns.std())
        unit = (self._size or 1) / scales
        self._prices = np.where(self._prices > 0, self._prices, _FIRST_SHARE * unit)
        # A price that sways no episode holds nothing back, so a kept limit does not show it high.
        sway = np.minimum(1, self._prices * spreads / (returns.std() or 1))
        errors = np.tanh(excess / scales) * np.where(excess < 0, sway, 1)
        growth = np.exp(_FOLDS_IN_A_RUN * errors * min(rollout.steps / total_steps, 0.02))
        self._prices = np.minimum(self._prices * growth, _LARGEST_SHARE * unit)
        prices = self._prices * np.exp(_PROPORTIONAL * errors)
        rewards = rollout.rewards - np.float32(rollout.changes @ (self._signs * prices))
        tags = {
            f"limits/price/{x.key}": float(y) for x, y in zip(self._limits, prices, strict=True)
        }
        return replace(rollout, rewards=rewards), tags

    def hear(self, excesses: np.ndarray) -> None:
        """Of an evaluation. Greedy play differs from training, and needs room for its noise."""
        if len(self._recent):
            gaps = excesses - (self._recent[:, 1:].mean(axis=0) - self._bounds)
            scales = self._scales()
            self._margins += 0.3 * (gaps.clip(-scales, scales) + 0.05 * scales - self._margins)

    def get_state(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(getattr(self, f"_{name}")) for name in _STATE}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._prices, self._margins, self._size, self._recent = (np.array(state[x]) for x in _STATE)

    def _scales(self) -> np.ndarray:
        """What counts as a large change of each measure."""
        measured = self._recent[:, 1:]
        distances = np.abs(measured.mean(axis=0) - self._bounds)
        scales = np.maximum(measured.std(axis=0), distances / 2)
        return np.where(scales > 0, scales, np.where(self._bounds, np.abs(self._bounds), 1))


def excesses(result: Evaluation, limits: list[Limit]) -> np.ndarray:
    """How far past each limit the mean may be, allowing for noise. Under 0, the limit is kept."""
    found = []
    for limit in limits:
        counted = zip(result.measures, result.counted, strict=True)
        values = [limit.sign * x[limit.key] for x, counts in counted if counts and limit.key in x]
        highest = math.inf if _lacking(result, limit) else values[0]
        if len(values) > 1 and highest < math.inf:
            error = _CHOOSING * np.std(values, ddof=1) / len(values) ** 0.5
            highest = intervals.around(np.mean(values), error, len(values))[1]
        found.append(highest - limit.sign * limit.bound)
    return np.array(found)


def missed(result: Evaluation, limits: list[Limit]) -> str | None:
    """In words, if any is."""
    faults = []
    for limit, excess in zip(limits, excesses(result, limits), strict=True):
        if count := _lacking(result, limit):
            faults.append(
                f"{limit} ({count} episodes lack it in their last `info`; give it in all)"
            )
        elif excess > 0:
            mean = result.info.get(limit.key, math.nan)
            is_near = limit.sign * (mean - limit.bound) <= 0
            doubt = f", which is too near to tell from {len(result.returns)} episodes" * is_near
            faults.append(f"{limit} (it has {mean:.3g}{doubt})")
    return "; ".join(faults) or None


def _lacking(result: Evaluation, limit: Limit) -> int:
    return sum(limit.key not in x for x in result.measures)
