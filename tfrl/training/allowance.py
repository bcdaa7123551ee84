"""Keeping evaluation within its share of the budget, and within --minutes."""

import math
from typing import Any

from tfrl.evaluation.results import Evaluation
from tfrl.options.run import RunOptions
from tfrl.training.budget import Budget

# Shares of --minutes.
_GRACE, _CHEAP = 0.1, 0.02


class Allowance:
    """Costs are seconds under --minutes. Otherwise they are steps, so that a seed repeats."""

    def __init__(self, options: RunOptions, budget: Budget, saved: dict[str, Any]) -> None:
        self._options, self._budget = options, budget
        whole = budget.allowed_seconds if options.minutes else options.steps or math.inf
        self._allowed = whole * (options.eval_share or math.inf)
        self._terms = [options.steps, options.minutes, options.eval_share, options.eval_episodes]
        kept = saved if saved.get("terms") == self._terms else {}
        self._spent: float = kept.get("spent", 0)
        self._cost: float | None = kept.get("cost")
        """Of the last evaluation."""
        self._longest: int = kept.get("longest", 1)
        self.episodes: int | None = saved.get("episodes") if options.eval_share else None
        """How many each evaluation plays, if the first has settled that."""
        self._steps = 0
        self.begin()

    def state(self) -> dict[str, Any]:
        names = ("terms", "spent", "cost", "longest")
        return {x: getattr(self, f"_{x}") for x in names} | {"episodes": self.episodes}

    def is_due(self, progress: float, is_scheduled: bool) -> bool:
        """Half of the allowance is there from the start. The final evaluation's part is kept."""
        if self._cost is None and self._options.minutes:  # Its cost must be known before the end.
            return is_scheduled or progress >= 1 / 3
        return is_scheduled and (
            self._cost is None or self._spent + 2 * self._cost <= self._allowed * (1 + progress) / 2
        )

    def begin(self) -> None:
        self._began = self._meter()

    def count(self, result: Evaluation) -> None:
        self._steps += sum(result.lengths)
        self._longest = max([self._longest, *result.lengths])

    def end(self, is_whole: bool) -> None:
        self._spent += (cost := self._meter() - self._began)
        self._cost = cost if is_whole else max(cost, self._allowed)
        self.keep_time_back(0)

    def has_enough(self, result: Evaluation) -> bool:
        """Between the waves of the first evaluation: whether one more would make it too dear."""
        cost = self._meter() - self._began + (0 if self._options.minutes else sum(result.lengths))
        played = len(result.returns)
        return self.episodes is None and cost * (1 + result.wave / played) > self._allowed / 3

    @property
    def is_overdue(self) -> bool:
        """Whether to give up the present evaluation. Limits cannot do without it."""
        if not self._is_strict:
            return False
        is_late = self._budget.seconds_left < -_GRACE * self._budget.allowed_seconds
        return is_late or self._meter() - self._began > self._allowed

    @property
    def is_hopeless(self) -> bool:
        return self._is_strict and (self._cost or 0) >= self._allowed

    @property
    def affords_constants(self) -> bool:
        return (
            not self._options.minutes or (self._cost or 0) <= _CHEAP * self._budget.allowed_seconds
        )

    def keep_time_back(self, longest_in_training: int) -> None:
        """Episodes often grow longer as a policy learns."""
        if self._options.minutes and self._cost is not None:
            cost = self._cost * max(1, longest_in_training / self._longest)
            needed = cost * (3 if self.affords_constants else 1)
            self._budget.closing_seconds = 0 if self.is_hopeless else min(needed, self._allowed)

    @property
    def _is_strict(self) -> bool:
        return bool(self._options.minutes and self._options.eval_share and not self._options.limits)

    def _meter(self) -> float:
        return self._budget.seconds if self._options.minutes else self._steps
