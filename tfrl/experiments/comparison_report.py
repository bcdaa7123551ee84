"""The table and the plot of `tfrl compare`."""

import textwrap
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.core.env_spec import score_text
from tfrl.core.errors import InputError
from tfrl.experiments.comparison import MIN_SEEDS, Group, centre, grouped, improvement, interval
from tfrl.options.commands import CompareOptions
from tfrl.system.files import user_path
from tfrl.system.tables import aligned, write_csv

_MAX_PAIRED_GROUPS = 12


def compare(paths: list[Path], options: CompareOptions) -> dict[str, Any]:
    if options.plot and Path(options.plot).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"Cannot draw to {options.plot}. Name a .png, .svg or .pdf file.")
    groups = grouped(paths, options.metric, options.label)
    labels = [group.label for group in groups]
    for number, group in enumerate(groups, start=1):
        if labels.count(group.label) > 1:
            group.name = f"{group.label} #{number}"
    summaries = [_summary(group, options.statistic) for group in groups]
    pairs = [
        {"first": a["label"], "second": b["label"], **improvement(a["scores"], b["scores"])}
        for a, b in combinations(summaries, 2)
        if a["env"] == b["env"] and len(summaries) <= _MAX_PAIRED_GROUPS
    ]
    if options.plot:
        _plot(groups, options, user_path(options.plot))
    if options.csv:
        _write_csv(groups, summaries, options)
    result = {"metric": options.metric, "statistic": options.statistic, "plot": options.plot}
    return result | {"csv": options.csv, "groups": summaries, "pairs": pairs}


def text(result: dict[str, Any]) -> str:
    rows = [("Settings", "Seeds", "Steps", f"Final {result['statistic']}", "95% interval")]
    for each in result["groups"]:
        bounds = " to ".join(map(score_text, each["interval"])) if each["interval"] else "-"
        counts = str(len(each["runs"])), f"{each['steps']:,}"
        rows.append((each["label"], *counts, score_text(each["score"]), bounds))
    note = f"Each run's last {result['metric']}; the interval is over seeds."
    lines = [aligned(rows), "", note]
    sentence = "A run of {first} is above one of {second}: {probability:.0%} ({0:.0%} to {1:.0%})."
    lines += [sentence.format(*x["interval"], **x) for x in result["pairs"] if x["interval"]]
    if not all(x["interval"] for x in result["pairs"]):
        lines.append(f"Too few seeds to say which is above: that takes {MIN_SEEDS} on each side.")
    lines += [f"Learning curves: {result['plot']}"] if result["plot"] else []
    return "\n".join(lines)


def _write_csv(
    groups: list[Group], summaries: list[dict[str, Any]], options: CompareOptions
) -> None:
    of_group = [f"group_{x}" for x in (options.statistic, "low", "high")]
    rows: list[list[Any]] = [["label", "run", "seed", "steps", "score", *of_group]]
    for group, summary in zip(groups, summaries, strict=True):
        pooled = [summary["score"], *(summary["interval"] or (None, None))]
        rows += [
            [group.label, str(x.run), x.seed, int(x.steps[-1]), x.values[-1], *pooled]
            for x in group.curves
        ]
    write_csv(user_path(str(options.csv)), rows)


def _summary(group: Group, statistic: str) -> dict[str, Any]:
    scores = np.array([curve.values[-1] for curve in group.curves])
    bounds = interval(scores, statistic)
    return {
        "label": group.label,
        "agent": group.settings["agent"],
        "env": group.settings["env"],
        "differences": group.differences,
        "runs": [str(curve.run) for curve in group.curves],
        "left_out": group.left_out,
        "steps": int(np.median([curve.steps[-1] for curve in group.curves])),
        "scores": scores.tolist(),
        "score": float(centre(scores, statistic)),
        "interval": bounds and list(map(float, bounds)),
    }


def _plot(groups: list[Group], options: CompareOptions, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4 + 0.25 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for group in groups:
        xs = [curve.steps if options.x == "steps" else curve.seconds for curve in group.curves]
        # Only where every seed has data: past that, the average would be of the survivors.
        grid = np.linspace(max(x[0] for x in xs), min(x[-1] for x in xs), 200)
        series = list(zip(xs, (curve.values for curve in group.curves), strict=True))
        values = np.array([np.interp(grid, x, y) for x, y in series])
        (line,) = axes.plot(grid, centre(values, options.statistic), label="-")
        if bounds := interval(values, options.statistic):
            axes.fill_between(grid, *bounds, color=line.get_color(), alpha=0.2, linewidth=0)
        for x, y in series:
            # The dot is the score, and all that shows of a metric that was logged once.
            axes.plot(x, y, ".-", markevery=[-1], c=line.get_color(), alpha=0.35, lw=0.6)
    axes.set_xlabel("environment steps" if options.x == "steps" else "seconds of training")
    axes.set_ylabel(options.metric, parse_math=False)
    axes.grid(alpha=0.3)
    legend = figure.legend(loc="outside lower center", fontsize="small", frameon=False)
    # Afterwards, since a legend hides labels that start with an underscore.
    for entry, group in zip(legend.get_texts(), groups, strict=True):
        seeds = f" ({len(group.curves)} seeds)" if len(group.curves) > 1 else ""
        entry.set(text=textwrap.fill(group.label + seeds, 90), parse_math=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
