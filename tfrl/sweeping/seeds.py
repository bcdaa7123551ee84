"""--seeds: one run for each, side by side. The same command carries on a partly done set."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfrl import names, runtime
from tfrl.config.commands import SeveralSeeds
from tfrl.config.config import Config, user_code
from tfrl.config.options import Tag, validate
from tfrl.config.resolve import resolve
from tfrl.errors import InputError, RemoteTraceback, RunError, UserCodeError, flag
from tfrl.runs.directory import RunDirectory, new_run_path, require_unused
from tfrl.runs.progress import Progress
from tfrl.sweeping.job import Job, training_for
from tfrl.sweeping.pool import Pool
from tfrl.training.checks import check_run
from tfrl.training.lifecycle import Training

log = logging.getLogger(__name__)


def train_seeds(
    arguments: dict[str, Any], follow: Callable[[Training], Progress] = Training.to_the_end
) -> tuple[Path, list[Progress]]:
    """`follow` trains a run in this process, where they go one at a time."""
    given = {name: x for name, x in arguments.items() if name not in SeveralSeeds.model_fields}
    several = validate(SeveralSeeds, arguments)
    if "seed" in given or len(set(several.seeds)) < len(several.seeds) or not several.seeds:
        raise InputError(
            "Give each seed once, in --seeds, and leave out --seed. --jobs needs --seeds."
        )
    config, parent = resolve(given.pop("agent", None), given.pop("env", None), given)
    require_separable(config, "Use --seed.")
    check_run(config)
    parent = parent or new_run_path(config)
    can_part = is_importable(config) and not (
        config.run.workers or config.run.ray or config.env.single_instance
    )
    count = min(len(several.seeds), several.jobs or runtime.cpu_count()) if can_part else 1
    values = shared_values(config, count)
    jobs = [
        {"run_dir": str(parent / f"seed-{x}"), "values": values | {"seed": x}}
        for x in several.seeds
    ]
    for job in jobs:  # All are checked before the first one starts.
        _require_same_or_new(job, config)
    if count == 1:
        return parent, [follow(training_for(job)) for job in jobs]
    return parent, _side_by_side(jobs, count)


def require_separable(config: Config, remedy: str) -> None:
    if config.run.store or config.run.publish_to:
        raise InputError(f"--store and --publish-to serve one run at a time. {remedy}")


def is_importable(config: Config) -> bool:
    return all(
        map(names.is_importable, user_code(config.to_values(), config.tagged(Tag.USER_CODE)))
    )


def shared_values(config: Config, jobs: int) -> dict[str, Any]:
    """Runs that go side by side share the cores."""
    share = (
        {"threads": max(1, runtime.cpu_count() // jobs)}
        if jobs > 1 and not config.run.threads
        else {}
    )
    return config.to_values() | share


def differences(ours: dict[str, Any], theirs: dict[str, Any], config: Config) -> list[str]:
    """The flags in which two sets of values would learn differently."""
    same = config.tagged(Tag.INCIDENTAL) | {"preset"}
    return [flag(name) for name, x in ours.items() if name not in same and theirs.get(name, x) != x]


def _require_same_or_new(job: Job, config: Config) -> None:
    path = Path(job["run_dir"])
    if not (path / "run.json").exists():
        return require_unused(path)
    theirs = RunDirectory(path).read_config().to_values() | {
        x: job["values"][x] for x in ("steps", "minutes")
    }
    if changed := differences(job["values"], theirs, config):
        raise InputError(
            f"{path} already holds a run with another {changed[0]}. Name another --run-dir."
        )


def _side_by_side(jobs: list[Job], count: int) -> list[Progress]:
    log.info(
        "Training %d seeds, %d at a time, in %s.", len(jobs), count, Path(jobs[0]["run_dir"]).parent
    )
    ends, failures = {}, []
    with Pool(count) as pool:
        for job, result in pool.results(iter(jobs)):
            if result["state"] == "failed":
                failures.append(result | {"error": f"{job['run_dir']}: {result['error']}"})
                log.warning("%s failed. The others go on.", job["run_dir"])
                continue
            ends[job["run_dir"]] = end = Progress(
                **result["progress"] | {"run_dir": Path(job["run_dir"]), "metrics": {}}
            )
            log.info("%s", end.summary())
    for failure in failures:
        if failure.get("traceback"):
            raise UserCodeError(failure["error"]) from RemoteTraceback(failure["traceback"])
        raise (InputError if failure.get("is_input") else RunError)(failure["error"])
    return [ends[job["run_dir"]] for job in jobs]
