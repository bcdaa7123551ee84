"""Keeping evaluation within its share of the budget, and within --minutes."""

import logging
import math
from typing import Any

import numpy as np

from tfrl.evaluation.results import Evaluation
from tfrl.options.run import RunOptions
from tfrl.training.budget import Budget

log = logging.getLogger(__name__)

_GRACE, _CHEAP = 0.1, 0.02  # Shares of --minutes.
_FEWEST_EPISODES, _FEWEST_FOR_LIMITS, _FEWEST_EVALUATIONS = 3, 10, 3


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
        self._episodes: int | None = kept.get("episodes")
        self._length: float = saved.get("length", 0)
        """Of recent episodes in training."""
        self._steps, self.is_given_up = 0, False
        self.begin()

    def state(self) -> dict[str, Any]:
        names = ("terms", "spent", "cost", "longest", "episodes", "length")
        return {x: getattr(self, f"_{x}") for x in names}

    def hear(self, lengths: np.ndarray) -> None:
        """Of the training episodes that have just ended."""
        self._length = float(lengths.mean()) if len(lengths) else self._length
        self._keep_time_back()

    def is_due(self, progress: float, is_scheduled: bool) -> bool:
        """Half of the allowance is there from the start. The final evaluation's part is kept."""
        if self._cost is None:  # Under --minutes, it must be known well before the end.
            return is_scheduled or (bool(self._options.minutes) and progress >= 1 / 3)
        return is_scheduled and self._spent + 2 * self._cost <= self._allowed * (1 + progress) / 2

    def episodes(self, least_length: float) -> int:
        """How many each evaluation plays. The first settles it, so that scores compare."""
        options = self._options
        if self._episodes is None:
            each = self._length or least_length
            fewest = _FEWEST_FOR_LIMITS if options.limits else _FEWEST_EPISODES
            if options.minutes:
                each, fewest = each * self._budget.step_seconds, max(fewest, options.env_processes)
            affordable = self._allowed / _FEWEST_EVALUATIONS / max(each, 1e-9)
            self._episodes = count = int(min(options.eval_episodes, max(fewest, affordable)))
            if count < (most := options.eval_episodes):
                log.info("To fit --eval-share, an evaluation has %d episodes, not %d.", count, most)
        return self._episodes

    def begin(self) -> None:
        self._began = self._clock_began = self._meter()

    def restart_clock(self) -> None:
        """For play that follows other work, such as an export."""
        self._clock_began = self._meter()

    def count(self, result: Evaluation) -> None:
        self._steps += sum(result.lengths)
        self._longest = max([self._longest, *result.lengths])

    def end(self) -> None:
        self._cost = self._meter() - self._began
        self._spent += self._cost
        self._keep_time_back()

    def is_enough_of_the_baseline(self, result: Evaluation) -> bool:
        """A rule plays one episode at a time, so it may get fewer than the policy."""
        cost = self._meter() - self._began if self._options.minutes else sum(result.lengths)
        return len(result.returns) >= _FEWEST_EPISODES and cost > self._allowed / 2

    @property
    def is_overdue(self) -> bool:
        """Whether to give up the present play. Limits cannot do without it."""
        if not (self._options.minutes and self._options.eval_share) or self._options.limits:
            return False
        is_late = self._budget.seconds_left < -_GRACE * self._budget.allowed_seconds
        return is_late or self._meter() - self._clock_began > self._allowed

    @property
    def affords_constants(self) -> bool:
        cheap = _CHEAP * self._budget.allowed_seconds
        return not self._options.minutes or ((self._cost or 0) <= cheap and not self.is_given_up)

    def _keep_time_back(self) -> None:
        if self._options.minutes and self._cost is not None:
            # Episodes often grow longer as a policy learns.
            cost = self._cost * max(1, self._length / self._longest)
            needed = cost * (3 if self.affords_constants else 1)
            self._budget.closing_seconds = 0 if self.is_given_up else min(needed, self._allowed)

    def _meter(self) -> float:
        return self._budget.seconds if self._options.minutes else self._steps
