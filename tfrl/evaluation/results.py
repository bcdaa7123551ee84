"""What some episodes showed, and how far that can be trusted."""

import html
import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.core import intervals
from tfrl.core.env_spec import score_text
from tfrl.core.errors import InputError, RunError
from tfrl.core.measures import SUCCESS, columns, means
from tfrl.evaluation.video import video_html

log = logging.getLogger(__name__)


@dataclass
class Evaluation:
    """Raw, undiscounted results, one entry an episode. A side has the mean of its seats."""

    env: str
    seed: int
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    cut: int = 0
    """Episodes stopped unfinished, because the environment has no time limit of its own."""
    measures: list[dict[str, float]] = field(default_factory=list)
    """The numbers in each episode's last `info`."""
    traces: list[int] = field(default_factory=list, repr=False, compare=False)
    """A hash of all that was seen, done and paid in each."""
    wave: int = field(default=1, repr=False, compare=False)
    """How many were played at once."""
    seats: list[str] = field(default_factory=list)
    """Against an opponent: the policy's side in each."""
    margins: list[float] = field(default_factory=list)
    """Among rivals: its return less the mean of the other sides'."""
    points: list[float | None] = field(default_factory=list)
    """Among rivals: 1, a half or 0. None if the game was cut, or the policy sat it out."""
    exploitability: float | None = None
    video: str | None = None
    """The file that they were recorded to, if any."""
    draw: Callable[[Path], Any] | None = field(default=None, repr=False, compare=False)
    """Records the first episode again, for a notebook."""

    @property
    def info(self) -> dict[str, float]:
        """The mean of each of those numbers, over the episodes that have it."""
        return means(columns(self.measures))

    @property
    def success_rate(self) -> float | None:
        """The mean of `is_success`, if the environment reports it."""
        return self.info.get(SUCCESS)

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def round_size(self) -> int:
        """The episodes of a round share one seed, and the policy takes each side in turn."""
        return len(set(self.seats)) or 1

    @property
    def counted(self) -> np.ndarray:
        """False for a repeat, where all episodes are the same, or all of each wave are.

        Episodes that coincide by chance are evidence like any others.
        """
        size, traces = self.round_size, np.array(self.traces)
        repeats = np.concatenate([np.zeros(size, bool), traces[size:] == traces[:-size]])[
            : len(traces)
        ]
        could = np.arange(len(traces)) % self.wave >= size
        return ~repeats | (not (repeats[size:].all() or (could.any() and repeats[could].all())))

    @property
    def distinct(self) -> int:
        return int(self.counted.sum())

    @property
    def share(self) -> float | None:
        """Of the points, in the games that ended."""
        ended = [x for x in self.points if x is not None]
        return float(np.mean(ended)) if ended else None

    @property
    def interval(self) -> tuple[float, float]:
        """Of the share. A cut game may have gone either way."""
        points, ends = np.array(self.points, float)[self.counted], []
        for end in (0, 1):
            known = np.nan_to_num(points, nan=end)
            # Games of one round count for less where they tend to go the same way.
            alike = self.round_size * self.by_round(known).var() / (known.var() or 1)
            ends.append(intervals.of_share(known.mean(), len(known) / max(1, alike))[end])
        return ends[0], ends[1]

    def first(self, count: int) -> "Evaluation":
        names = ("returns", "lengths", "measures", "traces", "seats", "margins", "points")
        return replace(self, **{x: getattr(self, x)[:count] for x in names})

    def by_round(self, values: Any) -> np.ndarray:
        """From a value for each episode to a mean for each whole round. Those are independent."""
        size = self.round_size
        return np.reshape(values[: len(values) // size * size], (-1, size)).mean(axis=1)

    def note_repeats(self) -> None:
        if self.distinct < len(self.returns):
            log.warning(
                "Of %d episodes only %d differ, and the repeats do not count. If %s should vary "
                "more, check that it uses the seed of its reset, or let a policy --sample.",
                len(self.returns), self.distinct, self.env,
            )  # fmt: skip

    def to_json(self) -> dict[str, Any]:
        names = ["env", "seed", "returns", "lengths", "cut", "distinct", "video", "mean_return"]
        names += [x for x in ("success_rate", "exploitability") if getattr(self, x) is not None]
        values = {x: getattr(self, x) for x in (*names, "info", *["seats"] * bool(self.seats))}
        if self.points:
            (low, high), count = self.interval, self.points.count
            values |= {"wins": count(1), "draws": count(0.5), "losses": count(0)}
            values |= {"score": self.share, "low": low, "high": high}
        return values

    def __str__(self) -> str:
        returns = np.array(self.returns)
        mean, low, high = map(score_text, (returns.mean(), returns.min(), returns.max()))
        lines = [
            f"{self.env}: mean return {mean} over {len(returns)} episodes "
            f"(from {low} to {high}, seed {self.seed})."
        ]
        if (size := self.round_size) > 1:
            own = (f"{score_text(returns[n::size].mean())} as {self.seats[n]}" for n in range(size))
            lines.append(f"It scores {'; '.join(own)}.")
        if self.share is not None:
            lines.append(
                "{wins} won, {draws} drawn and {losses} lost: {score:.2f} of the points (90% "
                "interval: {low:.2f} to {high:.2f}).".format(**self.to_json())
            )
        lines += [f"{self.cut} did not end, and were cut."] * bool(self.cut)
        if self.exploitability is not None:
            lines.append(f"Exploitability: {self.exploitability:.3g}.")
        if self.success_rate is not None:
            lines.append(f"Success rate: {self.success_rate:.1%}.")
        if others := [f"{k} {score_text(x)}" for k, x in self.info.items() if k != SUCCESS]:
            lines.append(f"Mean of the last step's info: {', '.join(others)}.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(self.video or Path(folder, "episode.mp4"))
            if not self.video and self.draw:
                with suppress(InputError, RunError):  # Not every environment can draw itself.
                    self.draw(path)
            return f"{video_html(path)}<pre>{html.escape(str(self))}</pre>"


def difference(policy: Evaluation, baseline: Evaluation) -> dict[str, Any]:
    """Of the mean returns. Episodes are paired, so what is luck for both cancels out."""
    if policy.seats != baseline.seats:
        raise InputError("The policies took different seats, so they do not compare. Add --seat.")
    # One that always plays the same episode is known exactly, and leaves the other's to count.
    varied = [x.counted for x in (policy, baseline) if x.distinct > x.round_size] or [
        policy.counted
    ]
    counted = np.all(varied, axis=0)
    ours, theirs = (policy.by_round(np.array(x.returns)[counted]) for x in (policy, baseline))
    low = high = None
    if len(ours) > 1 and (span := np.ptp([ours, theirs])):  # One score throughout has no interval.
        low, high = map(float, intervals.of_mean(ours - theirs, span=span))
    return {"difference": policy.mean_return - baseline.mean_return, "low": low, "high": high}
