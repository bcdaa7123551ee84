"""One run of a set, wherever it runs. As a program, it stays warm and takes job after job."""

import gc
import logging
import traceback
from pathlib import Path
from typing import IO, Any

from tfrl import children
from tfrl.errors import InputError, UserCodeError
from tfrl.training.lifecycle import Training

Job = dict[str, Any]
"""`run_dir`; the resolved `values`; `floors`, a score to reach at each evaluation or stop."""
Result = dict[str, Any]
"""`state`, `scores` of its evaluations, and its last `progress` or its `error`."""


def training_for(job: Job) -> Training:
    if Path(job["run_dir"], "run.json").exists():
        budget = {name: job["values"][name] for name in ("steps", "minutes")}
        return Training.resume(job["run_dir"], **budget)
    return Training(run_dir=job["run_dir"], **job["values"])


def run_job(job: Job) -> Result:
    """Whatever goes wrong is the result, so that the rest of the set goes on."""
    from tfrl.runs.directory import RunDirectory

    state, floors = "complete", job.get("floors", [])
    try:
        with training_for(job) as training:
            run = RunDirectory(training.run_dir)
            options = run.read_config().run
            count = sum(options.best_tag in point for point in run.read_metrics())
            for progress in training:
                if (score := progress.metrics.get(options.best_tag)) is not None:
                    is_behind = (
                        count < len(floors)
                        and floors[count] is not None
                        and options.is_better(floors[count], score)
                    )
                    count += 1
                    if is_behind and progress.steps < progress.total_steps:
                        state = "pruned"
                        break
        scores = [x[options.best_tag] for x in run.read_metrics() if options.best_tag in x]
        return {"state": state, "scores": scores, "progress": training.progress.to_json()}
    except Exception as error:
        trace = traceback.format_exc() if isinstance(error, UserCodeError) else ""
        failure = {
            "error": str(error) or repr(error),
            "traceback": trace,
            "is_input": isinstance(error, InputError),
        }
        return {"state": "failed", "scores": [], **failure}
    finally:
        gc.collect()  # An agent is full of cycles.


def _serve(orders: IO[bytes], replies: IO[bytes]) -> None:
    logging.basicConfig(format="Warning: %(message)s")
    while True:
        children.send(replies, run_job(children.receive(orders)[0]))


if __name__ == "__main__":
    children.serve(_serve)
