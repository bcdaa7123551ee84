"""Values that change over a run. They depend on the step alone, so they survive a resume."""

from collections.abc import Callable

import numpy as np

from tfrl.options.agent import AgentOptions

Schedule = Callable[[int, int], float | np.float32]
"""From the step and the run's total to a value."""


def scheduled(value: float, schedule: str, step: int, total_steps: int) -> np.float32:
    """`value` at this step of a "constant", "linear" or "exponential" schedule."""
    share = {"constant": 1, "linear": max(0, 1 - step / total_steps)}.get(schedule)
    return np.float32(value * (0.01 ** (step / total_steps) if share is None else share))


def decaying(value: float, schedule: str, end: float = 0.0) -> Schedule:
    return lambda step, total: end + scheduled(value - end, schedule, step, total)


def annealing(start: float, end: float, fraction: float) -> Schedule:
    """A line from `start` to `end` over this fraction of the run."""
    return lambda step, total: (
        end if step >= fraction * total else start + (end - start) * step / (fraction * total)
    )


def after_warmup(warmup_steps: int, epsilon: Schedule) -> Schedule:
    """Every action of the warm-up is random."""
    return lambda step, total: 1 if step < warmup_steps else epsilon(step, total)


class Schedules:
    """The `learning_rate` and any others. Their `values` are an argument of a compiled update."""

    def __init__(self, options: AgentOptions, **others: Schedule) -> None:
        rate = decaying(options.learning_rate, options.learning_rate_schedule)
        self._schedules = {"learning_rate": rate, **others}
        self.advance(0, 1)

    def advance(self, step: int, total_steps: int) -> None:
        self.values = {
            name: np.float32(x(step, total_steps)) for name, x in self._schedules.items()
        }

    @property
    def metrics(self) -> dict[str, np.float32]:
        return {f"schedule/{name}": value for name, value in self.values.items()}
