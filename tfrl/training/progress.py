"""The record that training yields."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Progress:
    """Where a run stands: after one update, or at its end."""

    run_dir: Path
    steps: int
    total_steps: int
    episodes: int
    mean_return: float | None
    """Of the last 20 training episodes; None until one has ended."""
    eval_return: float | None
    """The mean of the evaluation that followed this update, if one did."""
    seconds: float
    """Over the whole run, resumes included."""
    steps_per_second: float
    """Of the loop, without the updates that had to compile."""
    metrics: dict[str, float]
    """This update's, by their TensorBoard tags."""

    def __fspath__(self) -> str:
        """It stands for its run directory, as in `tfrl.evaluate(tfrl.train(...))`."""
        return str(self.run_dir)

    def to_json(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name != "metrics"}
        return values | {"run_dir": str(self.run_dir)}
