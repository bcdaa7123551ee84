"""Grouping runs by their settings, and statistics over each group's seeds."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from tfrl.config.catalogue import builtin_agents
from tfrl.config.config import Config
from tfrl.config.options import Tag, tagged
from tfrl.config.run import RunOptions
from tfrl.errors import InputError, suggest
from tfrl.runs.directory import RunDirectory

log = logging.getLogger(__name__)


@dataclass
class Curve:
    run: Path
    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray


@dataclass
class Group:
    settings: dict[str, Any]
    curves: list[Curve] = field(default_factory=list)
    differences: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        differing = (f"{name}={value}" for name, value in self.differences.items())
        return " ".join([self.settings["agent"], self.settings["env"], *differing])


def grouped(paths: list[Path], metric: str) -> list[Group]:
    groups: dict[str, Group] = {}
    tags: set[str] = set()
    for run in _runs(paths):
        points = run.read_metrics()
        tags.update(*points)
        rows = [(x["step"], x["seconds"], x[metric]) for x in points if metric in x]
        if not rows:
            log.warning("%s has not logged %s, and is left out.", run.path, metric)
            continue
        settings = _settings(run)
        group = groups.setdefault(json.dumps(settings, sort_keys=True), Group(settings))
        group.curves.append(Curve(run.path, *np.array(rows).T))
    if not groups:
        raise InputError(
            f"No run has logged {metric}.{suggest(metric, tags)} Name another --metric."
        )
    for group in groups.values():
        # Between two agents nearly every option differs, and the agent's name says enough.
        kind = [group.settings[key] for key in ("agent", "env")]
        peers = [
            x.settings for x in groups.values() if [x.settings["agent"], x.settings["env"]] == kind
        ]
        group.differences = {
            key: value
            for key, value in group.settings.items()
            if any(peer.get(key) != value for peer in peers)
        }
    return list(groups.values())


def centre(values: np.ndarray, statistic: str, axis: int = 0) -> Any:
    """The mean, or the mean of the middle half (Agarwal et al., 2021)."""
    return stats.trim_mean(values, 0.25 if statistic == "iqm" else 0.0, axis=axis)


def interval(values: np.ndarray, statistic: str) -> tuple[Any, Any] | None:
    """A 95% percentile bootstrap interval over the first axis. One seed has none."""
    if len(values) < 2:
        return None
    result = stats.bootstrap(
        (values,), lambda sample, axis: centre(sample, statistic, axis), n_resamples=2000,
        axis=0, method="percentile", rng=np.random.default_rng(0),
    )  # fmt: skip
    return result.confidence_interval.low, result.confidence_interval.high


def _settings(run: RunDirectory) -> dict[str, Any]:
    values = run.read_values()
    # An option newer than the run had its default. A user's own agent may not be importable here.
    if values["agent"] in builtin_agents():
        values = Config.from_values(values).to_values()
    incidental = {"preset", *tagged(Tag.INCIDENTAL, RunOptions)}
    return {key: x for key, x in values.items() if key not in incidental}


def _runs(paths: list[Path]) -> list[RunDirectory]:
    found: dict[Path, Path] = {}
    for path in paths:
        inside = [] if (path / "run.json").exists() else sorted(path.rglob("run.json"))
        for each in [marker.parent for marker in inside] or [path]:
            found.setdefault(each.resolve(), each)
    return [RunDirectory(path) for path in found.values()]
