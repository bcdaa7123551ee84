"""Grouping runs by their settings, and statistics over each group's seeds."""

import array
import json
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from tfrl.agents.registry import BUILTIN_AGENTS
from tfrl.core import intervals
from tfrl.core.errors import InputError, suggest
from tfrl.options.base import Tag, tagged
from tfrl.options.run import RunOptions
from tfrl.runs.directory import RunDirectory

log = logging.getLogger(__name__)


# A run that got less far than this share of its group's furthest stopped early.
_FAR_ENOUGH = 0.9
_LEVEL = 0.95
MIN_SEEDS = 3
_MAX_POINTS, _MAX_NAMED_DIFFERENCES = 2000, 4


@dataclass
class Curve:
    run: Path
    seed: Any
    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray
    recent_return: float
    """The last that --stop-at looked at."""


@dataclass
class Group:
    settings: dict[str, Any]
    preset: str
    name: str | None = None
    curves: list[Curve] = field(default_factory=list)
    differences: dict[str, Any] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of these runs does not count."""

    @property
    def kind(self) -> tuple[str, str]:
        return self.settings["agent"], self.settings["env"]

    @property
    def label(self) -> str:
        if self.name:
            return self.name
        words = [f"{name}={value}" for name, value in self.differences.items()]
        if len(words) > _MAX_NAMED_DIFFERENCES:
            words = [f"preset={self.preset}", *words[:2], f"(+{len(words) - 2} more)"]
        return " ".join([*self.kind, *words])


def grouped(paths: list[Path], metric: str, names: Sequence[str] = ()) -> list[Group]:
    groups: dict[str, Group] = {}
    tags: set[str] = set()
    for run, name in _runs(paths, names):
        rows, recent = array.array("d"), -np.inf
        for point in run.read_metrics():
            recent = point.get("episodes/return_last_20", recent)
            if metric in point:
                rows.extend((point["step"], point["seconds"], point[metric]))
            else:
                tags.update(point)
        if not rows:
            log.warning("%s has not logged %s, and is left out.", run.path, metric)
            continue
        values = _values(run)
        incidental = {"preset", *tagged(Tag.INCIDENTAL, RunOptions)}
        settings = {key: x for key, x in values.items() if key not in incidental}
        key = json.dumps([name, settings], sort_keys=True, default=str)
        group = groups.setdefault(key, Group(settings, str(values.get("preset")), name))
        table = np.reshape(rows, (-1, 3))
        # Thinned from the end, so that the last point stays.
        steps, seconds, scores = table[::-1][:: -(-len(table) // _MAX_POINTS)][::-1].T.copy()
        group.curves.append(Curve(run.path, values.get("seed"), steps, seconds, scores, recent))
    if not groups:
        raise InputError(
            f"No run has logged {metric}.{suggest(metric, tags)} Name another --metric."
        )
    for group in groups.values():
        _leave_out_what_does_not_pool(group)
        # Between two agents nearly every option differs, and the agent's name says enough.
        peers = [x.settings for x in groups.values() if x.kind == group.kind]
        for option, value in group.settings.items():
            if any(peer.get(option) != value for peer in peers):
                group.differences[option] = value
    return list(groups.values())


def _leave_out_what_does_not_pool(group: Group) -> None:
    is_timed = group.settings.get("minutes", "none") != "none"
    goal = group.settings.get("stop_at", "none")
    reach = {x.run: (x.seconds if is_timed else x.steps)[-1] for x in group.curves}
    furthest, by_seed = max(reach.values()), dict[Any, Path]()
    if not is_timed and group.settings.get("extend", 1) > 1:  # Some went on by themselves.
        furthest = min(furthest, group.settings["steps"])
    for curve in sorted(group.curves, key=lambda x: -reach[x.run]):
        is_early, step = reach[curve.run] < _FAR_ENOUGH * furthest, f"{curve.steps[-1]:,.0f}"
        if by_seed.setdefault(curve.seed, curve.run) != curve.run:
            group.left_out[str(curve.run)] = f"has the same seed as {by_seed[curve.seed]}"
        elif is_early and (goal == "none" or curve.recent_return < goal):
            group.left_out[str(curve.run)] = f"stopped early, at step {step}"
        elif is_early:
            log.warning("%s counts, though --stop-at ended it at step %s.", curve.run, step)
    for run, reason in group.left_out.items():
        log.warning("%s %s, and is left out.", run, reason)
    group.curves = [x for x in group.curves if str(x.run) not in group.left_out]


def centre(values: np.ndarray, statistic: str, axis: int = 0) -> Any:
    """The mean, or the mean of the middle half (Agarwal et al., 2021)."""
    return stats.trim_mean(values, 0.25 if statistic == "iqm" else 0.0, axis=axis)


def interval(values: np.ndarray, statistic: str) -> tuple[Any, Any] | None:
    """At 95%, over the first axis. One seed has none."""
    if (count := len(values)) < 2:
        return None
    # A trimmed mean varies as these values' mean does (Tukey and McLaughlin, 1963).
    trimmed, ranked = count // 4 * (statistic == "iqm"), np.sort(values, axis=0)
    kept = ranked.clip(ranked[trimmed], ranked[-1 - trimmed])
    spread = (kept - kept.mean(axis=0)) * count / (count - 2 * trimmed)
    return intervals.of_mean(centre(values, statistic) + spread, _LEVEL)


def improvement(first: Any, second: Any) -> dict[str, Any]:
    """How likely a run of the first is to score above one of the second. A tie counts half."""
    wins = (np.sign(np.subtract.outer(first, second)) + 1) / 2
    if min(wins.shape) < MIN_SEEDS:
        return {"probability": None, "interval": None}
    share = float(wins.mean())
    return {"probability": share, "interval": [*intervals.of_ranking(share, wins.shape, _LEVEL)]}


def _values(run: RunDirectory) -> dict[str, Any]:
    values = run.read_values()
    # An option newer than the run had its default. A user's own agent may not be importable here.
    return run.read_config().to_values() if values["agent"] in BUILTIN_AGENTS else values


def _runs(paths: list[Path], names: Sequence[str]) -> list[tuple[RunDirectory, str | None]]:
    if names and len(names) != len(paths):
        raise InputError(
            f"There are {len(paths)} paths and {len(names)} labels. Give a --label for each."
        )
    found: dict[Path, tuple[Path, str | None]] = {}
    for path, name in zip_longest(paths, names):
        for each in list(_runs_in(path, set())) or [path]:
            if (earlier := found.setdefault(each.resolve(), (each, name))[1]) != name:
                raise InputError(f"{each} has two labels, '{earlier}' and '{name}'. Give it once.")
    return [(RunDirectory(path), name) for path, name in found.values()]


def _runs_in(path: Path, seen: set[Path]) -> Iterator[Path]:
    """Through links too, which `rglob` would pass over."""
    if os.path.exists(path / "run.json"):
        yield path
    elif path.is_dir() and path.resolve() not in seen:
        seen.add(path.resolve())
        for inner in sorted(path.glob("*/")):
            yield from _runs_in(inner, seen)
