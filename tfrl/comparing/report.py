"""The table and the plot of `tfrl compare`."""

from pathlib import Path
from typing import Any

import numpy as np

from tfrl.comparing.groups import Group, centre, grouped, interval
from tfrl.config.commands import CompareOptions
from tfrl.core import score_text
from tfrl.errors import InputError


def compare(paths: list[Path], options: CompareOptions) -> tuple[dict[str, Any], str]:
    """Return the result as JSON and as text."""
    if options.plot and Path(options.plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw to {options.plot}. Name a .png, .svg or .pdf file.")
    groups = grouped(paths, options.metric)
    summaries = [_summary(group, options.statistic) for group in groups]
    rows = [("Settings", "Seeds", "Steps", f"Final {options.statistic}", "95% interval")]
    for each in summaries:
        bounds = " to ".join(map(score_text, each["interval"])) if each["interval"] else "-"
        counts = str(len(each["runs"])), f"{each['steps']:,}"
        rows.append((each["label"], *counts, score_text(each["score"]), bounds))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    lines.append(f"\nEach run's last {options.metric}; the interval is a bootstrap over seeds.")
    if options.plot:
        _plot(groups, options, Path(options.plot))
        lines.append(f"Learning curves: {options.plot}")
    result = {"metric": options.metric, "statistic": options.statistic, "plot": options.plot}
    return result | {"groups": summaries}, "\n".join(lines)


def _summary(group: Group, statistic: str) -> dict[str, Any]:
    scores = np.array([curve.values[-1] for curve in group.curves])
    bounds = interval(scores, statistic)
    return {
        "label": group.label,
        "agent": group.settings["agent"],
        "env": group.settings["env"],
        "differences": group.differences,
        "runs": [str(curve.run) for curve in group.curves],
        "steps": int(np.median([curve.steps[-1] for curve in group.curves])),
        "scores": scores.tolist(),
        "score": float(centre(scores, statistic)),
        "interval": bounds and list(map(float, bounds)),
    }


def _plot(groups: list[Group], options: CompareOptions, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for group in groups:
        xs = [curve.steps if options.x == "steps" else curve.seconds for curve in group.curves]
        # Only where every seed has data: past that, the average would be of the survivors.
        grid = np.linspace(max(x[0] for x in xs), min(x[-1] for x in xs), 200)
        values = np.array(
            [np.interp(grid, x, c.values) for x, c in zip(xs, group.curves, strict=True)]
        )
        label = f"{group.label} ({len(xs)} seeds)" if len(xs) > 1 else group.label
        (line,) = axes.plot(
            grid, centre(values, options.statistic), label=label.replace("$", r"\$")
        )
        if bounds := interval(values, options.statistic):
            axes.fill_between(grid, *bounds, color=line.get_color(), alpha=0.2, linewidth=0)
        for x, curve in zip(xs, group.curves, strict=True):
            axes.plot(x, curve.values, color=line.get_color(), alpha=0.35, linewidth=0.6)
    axes.set_xlabel("environment steps" if options.x == "steps" else "seconds of training")
    axes.set_ylabel(options.metric)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
