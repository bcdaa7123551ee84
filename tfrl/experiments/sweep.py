"""`tfrl sweep`: trials that Optuna suggests, and then the leaders again on fresh seeds.

All that it knows is in sweep.json, which is replaced whole at each change. Optuna's study lives in
memory, and is rebuilt from that.
"""

import json
import logging
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from typing import Any

import filelock
import optuna
from optuna.trial import TrialState, create_trial

from tfrl.config.config import Config
from tfrl.config.migrations import migrate
from tfrl.config.reading import canonical_keys
from tfrl.config.resolve import resolve
from tfrl.core.env_spec import score_text
from tfrl.core.errors import InputError, RunError, SetInterrupted, check_format, damage_to, require
from tfrl.experiments import sweep_report
from tfrl.experiments.job import Job, require_same
from tfrl.experiments.pool import Pool, gpus_for, shared_values
from tfrl.experiments.seed_set import is_importable, require_separable
from tfrl.experiments.space import Setting, Space
from tfrl.experiments.sweep_report import Trial
from tfrl.options.base import validate
from tfrl.options.commands import SweepOptions
from tfrl.runs.directory import new_run_path, require_unused
from tfrl.system import runtime, seeds
from tfrl.system.files import user_path, write_text
from tfrl.training.checks import check_run
from tfrl.training.offline import with_logs

log = logging.getLogger(__name__)

SWEEP_FORMAT = 1
_EVALUATIONS, _RANDOM_TRIALS, _TRIALS_BEFORE_PRUNING = 4, 6, 4


class Search:
    def __init__(self, arguments: dict[str, Any]) -> None:
        arguments = canonical_keys(arguments, "The command")
        self._options = validate(SweepOptions, arguments)
        given = {name: x for name, x in arguments.items() if name not in SweepOptions.model_fields}
        self._ray = given.pop("ray", None)
        file = user_path(given["run_dir"]) / "sweep.json" if given.get("run_dir") else None
        earlier = _read(file)["values"] if file and file.exists() else None
        named = given.pop("agent", None), given.pop("env", None)
        config, folder = resolve(*named, {"media": False} | given, earlier)
        self._config = config = _with_evaluations(config, "eval_every" in given or bool(earlier))
        require_separable(config, "Leave them out of a sweep.")
        if config.run.workers or not is_importable(config):
            raise InputError(
                "Each trial is one process: drop --workers, and keep your code in modules."
            )
        if not config.env_id:
            raise InputError("A sweep scores its trials in an environment. Name one beside --logs.")
        if self._ray:
            require("ray", "--ray", "ray")
        # Of the agent's own space, what the command sets is not varied.
        usual = [x for x in config.options.search_space if x.partition("=")[0] not in given]
        spec = check_run(config)
        self._space = Space(self._options.vary or usual, config, spec)
        if config.run.limits or {"at_most", "at_least"} & self._space.distributions.keys():
            raise InputError("A sweep ranks by score, so it takes no limits. Compare with --seeds.")
        if config.run.logs and "replay_size" in self._space.distributions:
            raise InputError("Replay holds all of --logs, so leave replay_size out of --vary.")
        self._folder = folder or new_run_path(config)
        self._gpus = [] if self._ray else gpus_for(config, spec)
        places = 1 if config.env.single_instance else len(self._gpus) or runtime.cpu_count()
        # Suggestions and pruning draw on the trials that have ended, so most must start later.
        self._jobs = self._options.jobs or min(places, math.ceil(self._options.trials / 4))
        # As each trial stores them, so that one that was interrupted carries on.
        stored = with_logs(config, None)[0] if config.run.logs else config
        self._values = shared_values(stored, spec, self._jobs)
        if self._ray:  # Each trial has one of the cluster's cores.
            self._values["threads"] = config.run.threads or 1

    def run(self) -> dict[str, Any]:
        file = self._folder / "sweep.json"
        if not file.exists() and not (self._folder / ".lock").exists():
            require_unused(self._folder)
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            with filelock.FileLock(self._folder / ".lock", blocking=False):
                self._state = self._opened(file)
                self._require_no_strays()
                log.info("Sweep directory: %s", self._folder)
                with closing(Pool(self._jobs, self._gpus, self._ray)) as pool:
                    self._work(pool, self._trial_jobs())
                    leaders = self._leaders()
                    self._work(pool, self._rerun_jobs(leaders))
                trials = self._state["trials"]
                return sweep_report.write(self._folder, self._config, trials, leaders)
        except KeyboardInterrupt:
            raise SetInterrupted(self._folder) from None
        except filelock.Timeout:
            raise InputError(f"The sweep {self._folder} is in use by another process.") from None

    def _opened(self, file: Path) -> dict[str, Any]:
        values = self._config.to_values()
        space = {name: repr(x) for name, x in self._space.distributions.items()}
        if not file.exists():
            return {"format": SWEEP_FORMAT, "values": values, "space": space, "trials": []}
        state = _read(file)
        stored = Config.from_values(state["values"])
        require_same(self._folder, stored, self._config, ["seed", "eval_every", "eval_episodes"])
        if space != state["space"]:
            raise InputError(
                f"{self._folder} was started with another --vary. Name another --run-dir."
            )
        # The folder may be a colleague's: its trials choose nothing but what this command varies.
        distributions = self._space.distributions
        for options in filter(None, (x["options"] for x in state["trials"])):
            with damage_to(file):
                create_trial(params=options, distributions=distributions, value=0)
        ended = sum(x["state"] != "running" for x in state["trials"])
        log.info("Carrying on after %d trials.", ended)
        return state

    def _require_no_strays(self) -> None:
        """A trial is recorded before it has a folder, so these are from a record that was lost."""
        for path in sorted(self._folder.glob("trial-*")):
            if path.is_dir() and path.name not in self._entries():
                raise InputError(
                    f"{self._folder / 'sweep.json'} has no record of {path.name}, so it was "
                    "deleted or replaced. Restore it, or name another --run-dir."
                )

    def _work(self, pool: Pool, jobs: Iterator[Job]) -> None:
        for job, result in pool.results(jobs):
            entry = self._entries()[Path(job["run_dir"]).name]
            state, scores = result["state"], result["scores"]
            entry |= {"state": state, "scores": scores, "score": scores[-1] if scores else None}
            if not scores:
                unscored = f"Its last evaluation has no {self._config.run.best_tag}."
                entry |= {"state": "failed", "error": result.get("error", unscored)}
            self._save()
            outcome = entry.get("error") or score_text(entry["score"])
            flags = sweep_report.as_flags(entry.get("options", {}))
            log.info("%s %s: %s %s", entry["name"], entry["state"], outcome, flags)

    def _trial_jobs(self) -> Iterator[Job]:
        trials = self._state["trials"]
        due = [x for x in trials if x["state"] == "running"]
        yield from (self._job(x, x["options"], self._floors()) for x in due)
        while len(trials) < self._options.trials:
            options = self._suggested() if trials else {}
            entry = self._new_entry(f"trial-{len(trials):03d}", 0, len(trials))
            trials.append(entry | {"options": options, "reruns": []})
            self._save()
            yield self._job(trials[-1], options, self._floors())

    def _rerun_jobs(self, leaders: list[Trial]) -> Iterator[Job]:
        """Every leader gets the same fresh seeds."""
        count = max(self._options.reruns, *(len(x["reruns"]) for x in leaders))
        for trial in leaders:
            for index in range(len(trial["reruns"]), count):
                trial["reruns"].append(self._new_entry(f"{trial['name']}-rerun-{index}", 1, index))
            self._save()
            due = [x for x in trial["reruns"] if x["state"] == "running"]
            yield from (self._job(x, trial["options"], []) for x in due)

    def _leaders(self) -> list[Trial]:
        """The first trial of each of the best settings. Repeats of a setting count together."""
        trials = self._state["trials"]
        settings: dict[Any, list[Trial]] = {}
        for trial in trials:
            if trial["score"] is not None:
                settings.setdefault(self._space.key(trial["options"]), []).append(trial)
        is_highest = self._config.run.best_is == "highest"
        ranked = sorted(settings.values(), key=_merit, reverse=is_highest)
        complete = [[x for x in same if x["state"] == "complete"] for same in ranked]
        if not any(complete):
            raise RunError(f"Every trial failed. The first said: {trials[0].get('error')}")
        return [same[0] for same in complete if same][: self._options.leaders]

    def _suggested(self) -> dict[str, Any]:
        trials, is_highest = self._state["trials"], self._config.run.best_is == "highest"
        space = self._space.distributions
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # The liar counts running trials as poor, so that those side by side are not all alike.
        with warnings.catch_warnings(action="ignore"):  # Optuna 4 calls it experimental.
            sampler = optuna.samplers.TPESampler(
                n_startup_trials=_RANDOM_TRIALS, seed=self._seed(2, len(trials)), constant_liar=True
            )
        direction: Any = "maximize" if is_highest else "minimize"
        study = optuna.create_study(sampler=sampler, direction=direction)
        scores = [x["score"] for x in trials if x["score"] is not None]
        worst = (min if is_highest else max)(scores, default=0)
        for trial in trials:
            outcome: dict[str, Any] = {"value": worst if trial["score"] is None else trial["score"]}
            if trial["state"] == "running":
                outcome = {"state": TrialState.RUNNING}
            if params := trial["options"]:
                study.add_trial(create_trial(params=params, distributions=space, **outcome))
        return self._space.least_tried(study.ask(space).params, [x["options"] for x in trials])

    def _floors(self) -> list[float | None]:
        """The median at each evaluation but the first, when scores are mostly chance."""
        curves = [x["scores"] for x in self._state["trials"] if x["state"] == "complete"]
        if not self._options.prune or len(curves) < _TRIALS_BEFORE_PRUNING:
            return []
        return [None, *map(median, list(zip(*curves, strict=False))[1:])]

    def _job(self, entry: Trial, options: Setting, floors: list[float | None]) -> Job:
        values = self._values | options | {"seed": entry["seed"]}
        folder = self._folder.absolute() / entry["name"]
        return {"run_dir": str(folder), "values": values, "floors": floors}

    def _new_entry(self, name: str, *keys: int) -> dict[str, Any]:
        seed = self._seed(*keys)
        return {"name": name, "seed": seed, "state": "running", "score": None, "scores": []}

    def _entries(self) -> dict[str, dict[str, Any]]:
        return {x["name"]: x for trial in self._state["trials"] for x in (trial, *trial["reruns"])}

    def _seed(self, *keys: int) -> int:
        rng = seeds.generator(self._state["values"]["seed"], seeds.Purpose.SWEEPING, *keys)
        return int(rng.integers(2**31))

    def _save(self) -> None:
        write_text(self._folder / "sweep.json", json.dumps(self._state, indent=1) + "\n")


def _merit(same: list[Trial]) -> tuple[float, float]:
    """Of equal final scores, the one that got there sooner."""
    return mean(x["score"] for x in same), mean(mean(x["scores"]) for x in same)


def _read(file: Path) -> dict[str, Any]:
    with damage_to(file):
        state: dict[str, Any] = json.loads(file.read_bytes())
        check_format(state["format"], SWEEP_FORMAT, str(file))
        for trial in state["trials"]:
            trial["options"] = migrate(trial["options"], str(file))
            for entry in (trial, *trial["reruns"]):
                if not re.fullmatch(r"trial-\d+(-rerun-\d+)?", entry["name"]):
                    raise ValueError(f"{entry['name']!r} is no trial")
        space = migrate(state["space"], str(file))
        return state | {"values": migrate(state["values"], str(file)), "space": space}


def _with_evaluations(config: Config, is_chosen: bool) -> Config:
    """Trials are scored, and pruned, by their evaluations."""
    if is_chosen and not config.run.evaluates:
        raise InputError("A sweep scores its trials by evaluation. Leave out --eval-every 0.")
    run = config.run
    if "extend" in config.by_hand and run.extend > 1:
        raise InputError("A sweep's trials all have the same steps. Leave out --extend.")
    every = run.eval_every if is_chosen or not run.steps else None
    every = every or (-(-run.steps // _EVALUATIONS) if run.steps else 25_000)
    # Trials compare only if all have the same steps and the same evaluations.
    same = {"eval_every": every, "extend": 1} | ({} if run.minutes else {"eval_share": None})
    return replace(config, run=run.model_copy(update=same))
