"""--seeds: one run for each, side by side. The same command carries on a partly done set."""

import logging
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from tfrl.config.config import Config, user_code
from tfrl.config.resolve import resolve
from tfrl.core.errors import (
    InputError,
    SetInterrupted,
    from_data,
)
from tfrl.experiments.job import Job, training_for
from tfrl.experiments.pool import Pool, gpus_for, shared_values
from tfrl.options.base import Tag, validate
from tfrl.options.commands import SeveralSeeds
from tfrl.runs.directory import RunDirectory, new_run_path, require_unused
from tfrl.runs.progress import Finding, Progress
from tfrl.system import imports, runtime
from tfrl.system.files import user_path
from tfrl.training.checks import check_run, warn_of_idle_options
from tfrl.training.lifecycle import Training
from tfrl.training.offline import with_logs

log = logging.getLogger(__name__)


def train_seeds(
    arguments: dict[str, Any], follow: Callable[[Training], Progress] = Training.to_the_end
) -> tuple[Path, list[Progress]]:
    """`follow` trains a run in this process, where they go one at a time."""
    given = {name: x for name, x in arguments.items() if name not in SeveralSeeds.model_fields}
    several = validate(SeveralSeeds, arguments)
    seeds = several.seeds
    if "seed" in given or len(set(seeds)) < len(seeds) or not seeds:
        raise InputError(
            "Give each seed once, in --seeds, and leave out --seed. --jobs needs --seeds."
        )
    folder = given.get("run_dir")
    begun = sorted(user_path(folder).glob("seed-*/run.json")) if folder else []
    earlier = RunDirectory(begun[0].parent).read_values() | {"threads": None} if begun else None
    config, parent = resolve(given.pop("agent", None), given.pop("env", None), given, earlier)
    require_separable(config, "Use --seed.")
    spec = check_run(config) if config.env_id else with_logs(config, None)[1]
    parent = parent or new_run_path(config)
    if (parent / "run.json").exists():  # `compare` would see that run, and none inside it.
        require_unused(parent)
    goes_alone = config.run.workers or config.run.ray or config.env.single_instance
    gpus = gpus_for(config, spec)
    wanted = several.jobs or len(gpus) or runtime.cpu_count()
    count = 1 if goes_alone or not is_importable(config) else min(len(seeds), wanted)
    values = shared_values(config, spec, count)
    jobs = [{"run_dir": str(parent / f"seed-{x}"), "values": values | {"seed": x}} for x in seeds]
    trainings = list(map(training_for, jobs))  # All are checked before the first one starts.
    warn_of_idle_options(config, spec)
    if config.reason:
        log.info("%s", config.reason)
    try:
        ends = list(map(follow, trainings)) if count == 1 else _side_by_side(jobs, count, gpus)
    except KeyboardInterrupt:
        raise SetInterrupted(parent) from None
    return parent, ends


def require_separable(config: Config, remedy: str) -> None:
    if config.run.store or config.run.publish_to:
        raise InputError(f"--store and --publish-to serve one run at a time. {remedy}")


def is_importable(config: Config) -> bool:
    names = user_code(config.to_values(), {"baseline", *config.tagged(Tag.USER_CODE)})
    return all(map(imports.is_importable, names))


def _side_by_side(jobs: list[Job], count: int, gpus: list[str]) -> list[Progress]:
    parent = Path(jobs[0]["run_dir"]).parent
    log.info("Training %d seeds, %d at a time, in %s.", len(jobs), count, parent)
    ends, failures = {}, []
    with closing(Pool(count, gpus)) as pool:
        for job, result in pool.results(iter(jobs)):
            if result["state"] == "failed":
                failures.append(from_data(result, f"{job['run_dir']}: "))
                log.warning("%s The other seeds go on.", failures[-1])
                continue
            findings = [Finding(**x) for x in result["progress"]["findings"]]
            ours = {"run_dir": Path(job["run_dir"]), "metrics": {}, "findings": findings}
            ends[job["run_dir"]] = end = Progress(**result["progress"] | ours)
            for finding in findings:
                log.info("%s: %s", job["run_dir"], finding.message)
            log.info("%s", end.summary())
    if failures:
        raise failures[0]
    return [ends[job["run_dir"]] for job in jobs]
