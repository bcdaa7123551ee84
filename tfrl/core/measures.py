"""The user's own measures: the numbers in an episode's last `info`."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfrl.core.env_spec import score_text

MAX_MEASURES = 64
SUCCESS = "is_success"
_LONGEST_MEASURE_NAME = 100


class Limit(NamedTuple):
    """On the mean, over episodes, of a number in their last `info`."""

    key: str
    bound: float
    sign: int
    """1 for at most, and -1 for at least."""

    def __str__(self) -> str:
        return f"{self.key} at {'most' if self.sign > 0 else 'least'} {self.bound:g}"


def measures_of(info: Mapping[Any, Any]) -> dict[str, float]:
    """The finite numbers of an `info`. Text, arrays and private keys are left out."""
    measures = {}
    for key, value in info.items():
        if isinstance(value, np.ndarray | np.generic) and value.size == 1:
            value = value.item()
        is_named = isinstance(key, str) and 0 < len(key) <= _LONGEST_MEASURE_NAME and key[0] != "_"
        if is_named and key.isprintable() and is_number(value) and -1e30 < value < 1e30:
            measures[key] = float(value)
    return bounded(measures)


def bounded(measures: dict[str, Any]) -> dict[str, Any]:
    """The first few, so that keys which are never the same twice cannot fill the memory."""
    kept = sorted(measures, key=SUCCESS.__ne__)[:MAX_MEASURES]
    return {key: measures[key] for key in kept}


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real | np.bool_)


def columns(episodes: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
    """One array for each key, with NaN for an episode that lacks it."""
    keys = bounded({key: 0 for each in episodes for key in each})
    return {key: np.array([each.get(key, np.nan) for each in episodes]) for key in keys}


def means(measures: Mapping[str, Any]) -> dict[str, float]:
    """Over the episodes that have each key."""
    return {key: float(np.nanmean(x)) for key, x in measures.items() if not np.isnan(x).all()}


def against_baseline(comparison: dict[str, Any]) -> str:
    """In words, from what a run reports under `baseline`."""
    count, gap, low, high = (comparison[x] for x in ("episodes", "difference", "low", "high"))
    text = (
        f"Over {count} episode{'s' * (count != 1)}, the baseline scores "
        f"{score_text(comparison['mean_return'])}, and the policy {score_text(abs(gap))} "
        f"{'more' if gap >= 0 else 'less'}"
    )
    if low is not None:
        text += f" (90% interval of the difference: {score_text(low)} to {score_text(high)})"
    ours, theirs = comparison["policy_info"], comparison["info"]
    own = [
        f"{k} {score_text(x)} against {score_text(theirs[k])}"
        for k, x in ours.items()
        if k in theirs
    ]
    return f"{text}." + f" The policy has {', '.join(own)}." * bool(own)
