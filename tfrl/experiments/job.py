"""One run of a set, wherever it runs. As a program, it stays warm and takes job after job."""

import gc
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

from tfrl.config.config import Config
from tfrl.core.errors import InputError, as_data, flag
from tfrl.options.base import Tag
from tfrl.runs.directory import RunDirectory
from tfrl.system import subprocesses
from tfrl.training.lifecycle import Training

Job = dict[str, Any]
"""`run_dir`; the resolved `values`; `floors`, a score to reach at each evaluation or stop."""
Result = dict[str, Any]
"""`state`, `scores` of its evaluations, and its last `progress` or its `error`."""


def require_same(path: Path, theirs: Config, ours: Config, also: Iterable[str] = ()) -> None:
    """Refuse to carry on what would learn or be scored differently, or differs in `also`."""
    free = ours.tagged(Tag.INCIDENTAL) - ours.tagged(Tag.FIXED) - {*also}
    stored = theirs.to_values()
    for name, value in ours.to_values().items():
        if name not in free and stored.get(name) != value:
            raise InputError(
                f"{path} was started with another {flag(name)}: {stored.get(name)}, not {value}. "
                "Use that, or name another --run-dir."
            )


def training_for(job: Job) -> Training:
    path, values = Path(job["run_dir"]), job["values"]
    if not (path / "run.json").exists():
        return Training(run_dir=path, **values)
    ours, theirs = Config.from_values(values), RunDirectory(path).read_config()
    changeable = ours.tagged(Tag.INCIDENTAL) - ours.tagged(Tag.FIXED) | {
        "steps",
        "minutes",
        "extend",
    }
    changes = {name: x for name, x in ours.to_values().items() if name in changeable}
    require_same(path, Config.from_values(theirs.to_values() | changes), ours)
    return Training.resume(path, **changes)


def run_job(job: Job) -> Result:
    """Whatever goes wrong is the result, so that the rest of the set goes on."""
    state, floors = "complete", job.get("floors", [])
    try:
        with training_for(job) as training:
            run = RunDirectory(training.run_dir)
            options = run.read_config().run
            count = sum(options.best_tag in point for point in run.read_metrics())
            for progress in training:
                if (score := progress.metrics.get(options.best_tag)) is not None:
                    floor = floors[count] if count < len(floors) else None
                    is_behind = floor is not None and options.is_better(floor, score)
                    count += 1
                    if is_behind and progress.steps < progress.total_steps:
                        state = "pruned"
                        break
        evaluations = [x for x in run.read_metrics() if "eval/return_mean" in x]
        # An earlier score does not speak for the final policy.
        is_scored = evaluations and options.best_tag in evaluations[-1]
        scores = [x[options.best_tag] for x in evaluations if is_scored and options.best_tag in x]
        return {"state": state, "scores": scores, "progress": training.progress.to_json()}
    except Exception as error:
        return {"state": "failed", "scores": [], **as_data(error)}
    finally:
        gc.collect()  # An agent is full of cycles.


def _serve(orders: IO[bytes], replies: IO[bytes]) -> None:
    logging.basicConfig(format="Warning: %(message)s")
    while True:
        subprocesses.send(replies, run_job(subprocesses.receive(orders)[0]))


if __name__ == "__main__":
    subprocesses.serve(_serve)
