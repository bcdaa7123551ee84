"""Recorded episodes as columns, checked against the spaces, and as a rollout."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tfrl.core.array_spec import MASK, ArraySpec
from tfrl.core.env_spec import Observations
from tfrl.core.errors import InputError
from tfrl.experience.packing import Steps, packed
from tfrl.experience.rollout import Rollout

# A logged action may have been rounded on its way to a file.
_BOUND_TOLERANCE = 1e-3
_LONGEST_COLUMN, _NUMBERS_HASHED = 10_000, 64
REWARD = ArraySpec("reward", "box", [], "float64", [None], [None])


@dataclass
class Episodes:
    """N steps of E episodes, each episode's together and in order."""

    observations: Observations
    """[N, ...]"""
    actions: Observations
    """[N, ...], as the environment took them."""
    rewards: np.ndarray
    log_probs: np.ndarray
    """[N], of each action under the policy that took it. Both are NaN where they are not known."""
    lengths: np.ndarray
    terminated: np.ndarray
    has_start: np.ndarray
    has_end: np.ndarray
    """[E]: whether the log has its first step, and its last."""
    has_last: np.ndarray
    last_observations: Observations
    """[E, ...]: what followed the last step, where it `has_last`."""

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def starts(self) -> np.ndarray:
        return np.asarray(self.lengths.cumsum() - self.lengths)

    @property
    def is_whole(self) -> np.ndarray:
        return np.asarray(self.has_start & self.has_end)

    @property
    def times(self) -> np.ndarray:
        return np.arange(len(self.rewards)) - self.starts.repeat(self.lengths)

    @property
    def transitions(self) -> int:
        """How many steps are terminal or have a next observation."""
        return len(self.rewards) - int(np.count_nonzero(~(self.terminated | self.has_last)))

    def returns(self, gamma: float = 1.0) -> np.ndarray:
        return np.add.reduceat(self.rewards * gamma**self.times, self.starts)

    def where(self, kept: np.ndarray) -> "Episodes":
        rows = [kept.repeat(self.lengths)] * 4 + [kept] * 6
        columns = zip(vars(self).values(), rows, strict=False)
        return Episodes(*(_each(lambda x, at=at: x[at], values) for values, at in columns))

    def held_out(self, key: int, share: float) -> np.ndarray:
        """[E]: a random share, which depends on no name, file or order of the episodes.

        Episodes with the same numbers are told apart by counting them.
        """
        order = (marks := self.fingerprints()).argsort(stable=True)
        copies = np.empty_like(marks)
        copies[order] = np.arange(len(marks)) - marks[order].searchsorted(marks[order])
        return np.asarray(_mixed(_mixed(marks ^ np.uint64(key)) + copies) < share * 2**64)

    def key(self) -> int:
        """For `held_out`. Its upper half follows from the decisions, and the rest from all."""
        decisions, whole = (int(self.fingerprints(x).sum()) % 2**31 for x in (False, True))
        return decisions << 31 | whole

    def fingerprints(self, with_rewards: bool = True) -> np.ndarray:
        seen = [x for name, x in sorted(self.observations.items()) if name != MASK]
        marks = _mixed(self.times.astype(np.uint64))
        for values in (
            *seen,
            *(x for _, x in sorted(self.actions.items())),
            self.rewards * with_rewards,
        ):
            columns = values.reshape(len(values), -1).T
            for column in columns[:: 1 + len(columns) // _NUMBERS_HASHED]:
                marks = _mixed(marks + (column.astype(np.float32) + 0).view(np.uint32))
        return np.add.reduceat(marks, self.starts)

    def table(self) -> tuple[Observations, Steps]:
        """All observations, and all steps. Where nothing follows a step, `after` is `before`."""
        before, lasts = np.arange(len(self.rewards)), self.starts + self.lengths - 1
        after, terminated, truncated = before + 1, *np.zeros((2, len(before)), bool)
        after[lasts] = np.where(self.has_last, len(before) + self.has_last.cumsum() - 1, lasts)
        terminated[lasts], truncated[lasts] = self.terminated, ~self.terminated
        ends = {name: x[self.has_last] for name, x in self.last_observations.items()}
        seen = {name: np.concatenate([x, ends[name]]) for name, x in self.observations.items()}
        actions: Any = self.actions
        return seen, Steps(
            before, after, actions, self.log_probs, self.rewards, terminated, truncated
        )

    def rollout(self, to_rows: Callable[[Any], np.ndarray]) -> Rollout | None:
        """Their transitions, if they have any. `to_rows` gives the policy's own actions."""
        observations, steps = self.table()
        is_known = (steps.terminated | (steps.after != steps.before)) & ~np.isnan(steps.rewards)
        steps = Steps(*(x[is_known] for x in steps._replace(actions=to_rows(steps.actions))))
        width = 1 + len(steps.before) // _LONGEST_COLUMN
        return packed(observations, steps, width) if is_known.any() else None


def concatenated(parts: list[Episodes]) -> Episodes:
    columns = zip(*(vars(x).values() for x in parts), strict=True)
    return Episodes(*(_each(lambda *x: np.concatenate(x), *values) for values in columns))


def checked(
    leaf: ArraySpec, values: np.ndarray, is_action: bool, place: Callable[[int, int], str]
) -> np.ndarray:
    """Numbers [T, size] in the leaf's shape and dtype. `place` names a row and an element."""
    low, high = leaf.bounds()
    with np.errstate(all="ignore"):
        cast = values.astype(leaf.dtype)
    faults = {"is not a finite number": ~np.isfinite(cast if cast.dtype.kind == "f" else values)}
    if leaf.kind == "discrete" or is_action:
        slack = _BOUND_TOLERANCE * np.nan_to_num(high - low, posinf=1)
        is_beyond = (values < low - slack) | (values > high + slack)
        is_outside = is_beyond if leaf.kind == "box" else leaf.outside(values)
        faults[f"is outside its space, {leaf.range_text}"] = is_outside
    if cast.dtype.kind != "f":
        faults[f"does not fit its space's {leaf.dtype}"] = cast != values
    for fault, where in faults.items():
        if where.any():
            row, element = np.argwhere(where)[0]
            raise InputError(
                f"{place(row, element)}: {values[row, element]:.15g} {fault}. Correct it, or "
                "record in the environment that you train on."
            )
    return cast.reshape(len(values), *leaf.shape)


def _each(change: Callable[..., np.ndarray], *columns: Any) -> Any:
    if isinstance(columns[0], dict):
        return {name: change(*(x[name] for x in columns)) for name in columns[0]}
    return change(*columns)


def _mixed(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser. Stored policies rely on it, so it must never change."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)
