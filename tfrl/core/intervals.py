"""Every interval that tfrl reports. SciPy is imported on use, since the client may lack it."""

from typing import Any

import numpy as np

LEVEL = 0.9
_UNSEEN_SKEW = 3.0


def around(value: Any, error: Any, count: float, level: float = LEVEL) -> tuple[Any, Any]:
    """Student's interval, for a standard error that rests on `count` independent values."""
    reach = _quantile(count, level) * error
    return value - reach, value + reach


def of_mean(values: Any, level: float = LEVEL, span: float = 0) -> tuple[Any, Any]:
    """Over the first axis: Student's interval, with Johnson's (1978) correction for skew.

    A few returns seldom show their long tail, so each end allows for more skew than was seen.
    Values that are all equal allow for one more that is `span` away.
    """
    count, mean, deviation = len(values), np.mean(values, axis=0), np.std(values, axis=0, ddof=1)
    skew = np.mean(((values - mean) / np.where(deviation, deviation, 1)) ** 3, axis=0)
    error = np.where(deviation, deviation, span / count**0.5) / count**0.5
    usual = _quantile(count, level)
    per_skew = (2 * usual**2 + 1) / (6 * count**0.5)
    below, above = (usual + per_skew * (_UNSEEN_SKEW + np.maximum(x, 0)) for x in (-skew, skew))
    return mean - below * error, mean + above * error


def of_share(share: float, count: float, level: float = LEVEL) -> tuple[float, float]:
    """Clopper and Pearson's interval. Draws make it somewhat wider than it need be."""
    from scipy.special import betaincinv

    won, lost, tail = share * count, (1 - share) * count, (1 - level) / 2
    low = betaincinv(won, lost + 1, tail) if won else 0
    return float(low), float(betaincinv(won + 1, lost, 1 - tail) if lost else 1)


def of_ranking(share: float, sizes: tuple[int, ...], level: float) -> tuple[float, float]:
    """For the `share` of pairs in which one sample is above another (Newcombe, 2006, method 5).

    A bootstrap would claim certainty whenever a few values happen not to overlap.
    """
    p, others = np.linspace(0, 1, 10_001), np.mean(sizes) - 1
    variance = p * (1 - p) * (1 + others * ((1 - p) / (2 - p) + p / (1 + p))) / np.prod(sizes)
    reach = _quantile(np.inf, level) * np.sqrt(variance) + 0.5 / np.prod(sizes)  # Half a pair.
    plausible = p[np.abs(share - p) <= reach]
    return float(plausible[0]), float(plausible[-1])


def _quantile(count: float, level: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, (1 + level) / 2))
