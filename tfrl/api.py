"""What the commands do, as functions. Options are the flags, with underscores."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfrl.config import trust as trusted
from tfrl.config.network_files import choices_of, files_in
from tfrl.core.errors import InputError, require
from tfrl.evaluation import playing
from tfrl.exporting import entrants, exporter
from tfrl.exporting.labels import set_labels
from tfrl.exporting.loading import Choice, load_policy, require_loadable
from tfrl.options import commands
from tfrl.options.agent import is_keras_file
from tfrl.options.base import validate_only
from tfrl.runs.progress import Progress
from tfrl.system import imports, runtime
from tfrl.system.files import user_path
from tfrl.training.lifecycle import Training

if TYPE_CHECKING:
    from tfrl.core.policy import SignaturePolicy

log = logging.getLogger(__name__)
Location = str | os.PathLike[str]


def train(agent: Any = None, env: Any = None, **options: Any) -> Any:
    """Train to the end, and return the last `Progress`; with `seeds`, a list of one for each.

    `env` is an id, a `module:Id`, or a function that makes one environment. Given alone, as in
    `train("CartPole-v1")`, it gets the agent and the recipe that suit it.
    """
    if "seeds" not in options:
        return Training(agent, env, **options).to_the_end()
    runtime.require_tensorflow()
    from tfrl.experiments.seed_set import train_seeds

    return train_seeds(options | {"agent": agent, "env": env})[1]


def resume(run: Location, **changes: Any) -> Progress:
    """Continue a run to its end, or to a new total of `steps` or `minutes`."""
    return Training.resume(run, **changes).to_the_end()


def sweep(agent: Any = None, env: Any = None, **options: Any) -> dict[str, Any]:
    """Search for good options. Returns the `trials`, the `leaders` and the `best` of those."""
    runtime.require_tensorflow()
    require("optuna", "A sweep", "sweep")
    from tfrl.experiments.sweep import Search

    return Search(options | {"agent": agent, "env": env}).run()


def compare(*runs: Location, **options: Any) -> dict[str, Any]:
    """Compare runs, or folders of them. Returns their `groups`, and the `pairs` of those."""
    runtime.require_tensorflow()
    from tfrl.experiments import comparison_report

    listed = [each for x in runs for each in (x if isinstance(x, list | tuple) else [x])]
    checked = validate_only(commands.CompareOptions, {"plot": None} | _as_text(options))
    return comparison_report.compare(list(map(user_path, listed)), checked)


def load(
    path: Location, *, seed: int | None = None, checkpoint: Choice = None, seat: str | None = None
) -> "SignaturePolicy":
    """The policy of an export, or of a run at its "best" or "latest" checkpoint, or at a step.

    It has `act(observations, sample=False)` and `predict(observations)`, both for batches.
    """
    policy: SignaturePolicy = load_policy(user_path(path), seed, checkpoint, seat)[0]
    return policy


def evaluate(path: Any, *, checkpoint: Choice = None, **options: Any) -> Any:
    """Play episodes with a run, an export, a loaded policy, or a function of one observation.

    Returns an `Evaluation`. A list of policies plays the same episodes, and gets a list.
    """
    against, sources = options.pop("against", None), path if isinstance(path, list) else [path]
    named = options | ({} if against is None else {"against": _name(against)})
    checked = playing.ready(validate_only(commands.EpisodeOptions, _as_text(named)))
    if len(sources) > 1 and (checked.video or checked.log_to):
        raise InputError("--video and --log-to are for one policy at a time. Name one.")
    players = [entrants.entrant(x, checked.seed or 0, checked.sample, checkpoint) for x in sources]
    if len(players) > 1:
        checked = entrants.in_one_environment(players, checked)
    results = [entrants.play(player, checked, against) for player in players]
    for player, result in zip(players, results, strict=True):
        result.video = checked.video and str(user_path(checked.video))
        result.draw = partial(entrants.record_one, player, checked, against)
    return results if isinstance(path, list) else results[0]


def estimate(*policies: Any, checkpoint: Choice = None, **options: Any) -> dict[str, Any]:
    """What policies would score, from `logs` alone. Returns what `--json` prints."""
    checked = validate_only(commands.EstimateOptions, _as_text(options))
    if not (checked.logs and policies):
        raise InputError("Name a policy, and the logs to judge it by: POLICY --logs PATH.")
    require("scipy", "An estimate", None)
    from tfrl.estimating.estimates import estimate_all

    named = [(_name(x), entrants.entrant(x, 0, False, checkpoint)) for x in policies]
    return estimate_all(user_path(checked.logs), named, checked)


def label(folder: Location, **labels: int | None) -> dict[str, int]:
    """Point labels at versions of a model, as in `stable=3`; None removes one. Returns them all."""
    return set_labels(user_path(folder), labels, require_loadable)


def record(
    policy: Any, to: Location, *, checkpoint: Choice = None, **options: Any
) -> dict[str, Any]:
    """Play as `evaluate` does, into a Minari data set. Returns its `path` and its totals."""
    for module in ("minari", "h5py"):
        require(module, "Recording", "minari")
    from tfrl.datasets.minari_files import recording

    checked = playing.ready(validate_only(commands.EpisodeOptions, _as_text(options)))
    with recording(user_path(to)) as recorder:
        player = entrants.entrant(policy, checked.seed or 0, checked.sample, checkpoint)
        result = entrants.play(player, checked, recorder=recorder)
    totals = {"episodes": len(result.returns), "steps": sum(result.lengths)}
    return {"path": str(user_path(to)), **result.to_json(), **totals}


def export(run: Location, to: Location, *, checkpoint: Choice = None, **options: Any) -> Path:
    """Write a policy as the next version in the folder `to`, and return its path.

    With `format="onnx"`, `"litert"`, `"keras"` or `"c"` that is a file. `run` may be a SavedModel.
    """
    checked = validate_only(commands.ExportOptions, options)
    return exporter.export(user_path(run), user_path(to), checkpoint, checked)


def trust(path: Location) -> list[str]:
    """Allow, from now on, the code and the places that a run or an export names. Returns those."""
    source = user_path(path)
    if (source / "run.json").exists():
        runtime.require_tensorflow()
        from tfrl.runs.directory import RunDirectory

        choices = trusted.run_choices(source, RunDirectory(source).read_values())
        choices += [choice for file in files_in(source) for choice in choices_of(file)]
    elif is_keras_file(source.name):
        choices = choices_of(source)
    else:
        choices = trusted.env_choices(load_policy(source, None, None)[1].env_config)
    trusted.approve(choices)
    return list(map(str, choices))


def _name(policy: Any) -> str:
    if isinstance(policy, str | os.PathLike):
        return os.fspath(policy)
    return str(getattr(policy, "path", None) or getattr(policy, "__name__", type(policy).__name__))


def _as_text(options: dict[str, Any]) -> dict[str, Any]:
    named = {"env": imports.name_of(options["env"])} if options.get("env") is not None else {}
    return {
        k: os.fspath(x) if isinstance(x, os.PathLike) else x for k, x in options.items()
    } | named
