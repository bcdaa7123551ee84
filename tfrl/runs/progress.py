"""How far a run has come."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from tfrl.core.env_spec import score_text
from tfrl.core.measures import against_baseline
from tfrl.runs.curve import curve_html

RECENT_EPISODES = 20


@dataclass
class Counters:
    step: int = 0
    episodes: int = 0
    recent_returns: deque[float] = field(default_factory=lambda: deque(maxlen=RECENT_EPISODES))

    @property
    def mean_return(self) -> float | None:
        recent = self.recent_returns
        return sum(recent) / len(recent) if recent else None

    def has_reached(self, score: float | None) -> bool:
        if score is None or len(self.recent_returns) < RECENT_EPISODES:
            return False
        return sum(self.recent_returns) >= score * RECENT_EPISODES

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "recent_returns": list(self.recent_returns)}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Counters":
        return cls(data["step"], data["episodes"], deque(data["recent_returns"], RECENT_EPISODES))


class Finding(NamedTuple):
    """Something that is wrong with a run, or left to do."""

    name: str
    message: str


@dataclass(frozen=True)
class Progress:
    """Where a run stands: after one update, or at its end."""

    run_dir: Path
    agent: str
    preset: str | None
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
    findings: list[Finding]
    """Once the run has ended. It is empty if the run learned and levelled off."""
    baseline: dict[str, Any] | None = None
    """With --baseline: its `mean_return`, and the best checkpoint's `difference`."""
    is_offline: bool = False
    """Whether it learns from --logs, so that a step is an update."""
    seconds_left: float | None = None
    """By the clock under --minutes, and else at the present speed. None until that is known."""

    def __fspath__(self) -> str:
        """It stands for its run directory, as in `tfrl.evaluate(tfrl.train(...))`."""
        return str(self.run_dir)

    def summary(self) -> str:
        """How the run went."""
        score = "to judge it, use `tfrl estimate`" if self.is_offline else "no episode ended"
        if self.mean_return is not None:
            score = (
                f"last {min(RECENT_EPISODES, self.episodes)} episodes "
                f"{score_text(self.mean_return)}"
            )
        if self.eval_return is not None:
            score += f", final evaluation {score_text(self.eval_return)}"
        compared = (
            f"At the best checkpoint: {against_baseline(self.baseline)}\n" if self.baseline else ""
        )
        speed = f" ({self.steps_per_second:,.0f} steps/s)" if self.steps_per_second else ""
        return (
            f"{self.steps:,} steps in {self.seconds:.0f} s{speed}; {score}.\n{compared}"
            f"The run is in {self.run_dir}"
        )

    def _repr_html_(self) -> str:
        return curve_html(self.run_dir, "\n".join([self.summary(), *(x[1] for x in self.findings)]))

    def to_json(self) -> dict[str, Any]:
        values = {
            name: value
            for name, value in vars(self).items()
            if name not in ("metrics", "is_offline", "seconds_left")
            and (value or name != "baseline")
        }
        findings = [x._asdict() for x in self.findings]
        return values | {"run_dir": str(self.run_dir), "findings": findings}
