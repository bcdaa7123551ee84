"""When a run ends: after so many steps, so many minutes, or on reaching a score."""

import math
import time
from typing import Any

from tfrl.options.run import RunOptions
from tfrl.runs.progress import Counters

_MOST_FOR_START_UP, _MOST_FOR_THE_END = 0.5, 0.4


def now() -> float:
    return time.perf_counter()


class Budget:
    def __init__(self, options: RunOptions, counters: Counters, saved: dict[str, Any]) -> None:
        """`saved` is a checkpoint's info, if there is one."""
        self._options, self._counters = options, counters
        self._extended_to: int = saved.get("extended_to", 0)
        self._is_late = bool(options.minutes) and saved.get("minutes_spent") == options.minutes
        self._start_up: float = saved.get("start_up", 0)
        self.allowed_seconds = 60 * (options.minutes or math.inf)
        self.closing_seconds = 0.0
        """What is kept back for the final evaluation."""
        self.step_seconds = 0.0
        """What collecting a step took in the last rollout."""
        self.start_clock(saved.get("seconds", 0))

    def state(self) -> dict[str, Any]:
        spent = self._options.minutes if self._is_late else None
        return {
            "seconds": self.seconds,
            "start_up": self._start_up,
            "minutes_spent": spent,
            "extended_to": min(self._extended_to, self._steps),
        }

    def start_clock(self, seconds_so_far: float, start_up: float = 0) -> None:
        """The first start-up counts against --minutes, but must leave most of them."""
        self._started = now() - seconds_so_far
        self._start_up = self._start_up or min(start_up, _MOST_FOR_START_UP * self.allowed_seconds)

    @property
    def seconds(self) -> float:
        return now() - self._started

    @property
    def seconds_left(self) -> float:
        """Of --minutes. It is negative once they have passed."""
        return self.allowed_seconds - self._start_up - self.seconds

    def time_to_go(self, steps_per_second: float) -> float | None:
        steps = self._steps - self._counters.step
        seconds = min(self.seconds_left, steps / steps_per_second if steps_per_second else math.inf)
        return max(0, seconds) if seconds < math.inf else None

    @property
    def total_steps(self) -> int:
        """The total that puts the present step as far through the run as it is by either measure.

        Schedules are functions of the step and this, so they follow the clock without knowing it.
        """
        stretch = 1 if self._is_late else self._training_seconds / max(self.seconds, 1e-3)
        return math.ceil(min(max(self._counters.step, 1) * max(1, stretch), self._steps))

    @property
    def is_spent(self) -> bool:
        self.expect(0)
        is_done = self._counters.has_reached(self._options.stop_at)
        return self._is_late or is_done or self._counters.step >= self._steps

    def expect(self, update_seconds: float) -> None:
        """Stop now if that is nearer to the time than stopping after another such update."""
        self._is_late |= self.seconds + update_seconds / 2 >= self._training_seconds

    @property
    def can_extend(self) -> bool:
        options, step = self._options, self._counters.step
        is_over = self._is_late or self._counters.has_reached(options.stop_at)
        return not is_over and self._steps <= step < options.extend * (options.steps or 0)

    def extend(self) -> None:
        self._extended_to = 2 * max(int(self._steps), self._counters.step // 2 + 1)

    @property
    def _steps(self) -> float:
        steps, most = self._options.steps, self._options.extend
        return math.inf if steps is None else min(max(steps, self._extended_to), most * steps)

    @property
    def _training_seconds(self) -> float:
        closing = min(self.closing_seconds, _MOST_FOR_THE_END * self.allowed_seconds)
        return self.allowed_seconds - self._start_up - closing
