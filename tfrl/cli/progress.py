"""A progress bar on a terminal, and plain lines anywhere else."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta

from rich import progress as rich
from rich.console import Console

from tfrl.core.env_spec import score_text
from tfrl.runs.progress import Progress
from tfrl.system.activity import note_output
from tfrl.training.lifecycle import Training

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.25


def follow(training: Training, until: Callable[[Progress], bool] = lambda _: False) -> Progress:
    """Train to the end, or `until` it is good enough, showing progress."""
    on_terminal = sys.stderr.isatty()
    bar = rich.Progress(
        rich.BarColumn(bar_width=None),
        rich.TextColumn("{task.description}", markup=False),
        console=Console(stderr=True, soft_wrap=True),
        auto_refresh=False,
        disable=not on_terminal,
        transient=True,
        expand=True,
    )
    pause = _SECONDS_BETWEEN_FRAMES if on_terminal else _SECONDS_BETWEEN_LINES
    evaluated = None
    with training:
        # Not at once: the first updates compile, so their speed would predict nothing.
        task, due = bar.add_task("Compiling..."), 0.0
        if on_terminal:
            bar.start()
        try:
            for progress in training:
                evaluated = evaluated if progress.eval_return is None else progress.eval_return
                due = due or time.monotonic() + _SECONDS_BETWEEN_FRAMES
                if time.monotonic() >= due or progress.steps >= progress.total_steps:
                    due, line = time.monotonic() + pause, _line(progress, evaluated)
                    done, total = progress.steps, progress.total_steps
                    bar.update(task, completed=done, total=total, description=line, refresh=True)
                    note_output()
                    if not on_terminal:
                        print(line, file=sys.stderr, flush=True)
                if until(progress):
                    break
        finally:
            if on_terminal:
                bar.stop()
    return training.progress


def _line(progress: Progress, evaluated: float | None) -> str:
    recent = "-" if progress.mean_return is None else score_text(progress.mean_return)
    parts = [f"{progress.steps:,}/{progress.total_steps:,}", f"return {recent}"]
    parts += [] if evaluated is None else [f"eval {score_text(evaluated)}"]
    if speed := progress.steps_per_second:
        parts += [f"{speed:,.0f} steps/s"]
    if progress.seconds_left is not None:
        parts += [f"{timedelta(seconds=round(progress.seconds_left))} left"]
    return "  ".join(parts)
