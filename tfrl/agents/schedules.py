"""Values that change over a run. They depend on the step alone, so they survive a resume."""

import numpy as np


def scheduled(value: float, schedule: str, step: int, total_steps: int) -> np.float32:
    """`value` at this step of a "constant", "linear" or "exponential" schedule."""
    if schedule == "exponential":
        return np.float32(value * 0.01 ** (step / total_steps))
    return np.float32(value if schedule == "constant" else annealed(value, 0, step, total_steps))


def annealed(start: float, end: float, step: int, duration: float) -> float:
    return end if step >= duration else start + (end - start) * step / duration
