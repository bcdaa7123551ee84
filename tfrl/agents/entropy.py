"""The entropy bonus of the policy-gradient agents."""

from typing import Any

from tfrl.agents.schedules import scheduled
from tfrl.compiling.loops import Metrics, number


class EntropyWeight:
    """`--entropy-weight` on its schedule, where a compiled loss can read it."""

    def __init__(self, options: Any) -> None:
        self._start, self._schedule = options.entropy_weight, options.entropy_schedule
        self._changes = self._schedule != "constant"
        self.value = number(self._start)
        self.metrics: Metrics = {}

    def advance(self, step: int, total_steps: int) -> None:
        if self._changes:
            weight = scheduled(self._start, self._schedule, step, total_steps)
            self.value.assign(weight)
            self.metrics = {"schedule/entropy_weight": weight}
