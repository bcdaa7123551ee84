"""What the commands do, as functions. Options are the flags, with underscores."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfrl import names, runtime, seeds
from tfrl.config.commands import EpisodeOptions
from tfrl.config.config import Config
from tfrl.config.options import validate_only
from tfrl.core import EnvConfig
from tfrl.errors import InputError
from tfrl.evaluation import playing
from tfrl.evaluation.episodes import Evaluation
from tfrl.exporting.versions import versions_in
from tfrl.files import user_path
from tfrl.runs.progress import Progress
from tfrl.training.lifecycle import Training

if TYPE_CHECKING:
    from tfrl.exporting.loading import SavedPolicy
    from tfrl.networks.policy import LivePolicy

log = logging.getLogger(__name__)
Location = str | os.PathLike[str]
Choice = str | int | None


def train(agent: Any = None, env: Any = None, **options: Any) -> Progress:
    """Train to the end. `env` is an id, a `module:Id`, or a function that makes one environment."""
    return _to_the_end(Training(agent, env, **options))


def resume(run: Location, **changes: Any) -> Progress:
    """Continue a run to its end, or to a new total of `steps`."""
    return _to_the_end(Training.resume(run, **changes))


def load(
    path: Location, *, seed: int | None = None, checkpoint: Choice = None
) -> "LivePolicy | SavedPolicy":
    """The policy of an export, or of a run at its "best" or "latest" checkpoint, or at a step.

    It has `act(observations, sample=False)` and `predict(observations)`, both for batches.
    """
    return _load(user_path(path), seed, checkpoint)[0]


def evaluate(path: Location, *, checkpoint: Choice = None, **options: Any) -> Evaluation:
    """Play episodes with the policy of a run or an export."""
    if options.get("env") is not None:
        options["env"] = names.name_of(options["env"])
    if options.get("video") is not None:
        options["video"] = os.fspath(options["video"])
    checked = playing.ready(validate_only(EpisodeOptions, options))
    policy, env = _load(user_path(path), checked.seed, checkpoint)
    return playing.play(policy, policy.spec, env, checked)


def export(run: Location, to: Location, *, checkpoint: Choice = None) -> Path:
    """Write a run's policy as the next version in the folder `to`, and return its path."""
    policy, config, step = _restore(user_path(run), None, checkpoint)
    from tfrl.exporting.saved_model import export_policy

    return export_policy(policy, config.agent, config.env, step, user_path(to))


def _to_the_end(training: Training) -> Progress:
    with training:
        for _ in training:
            pass
    return training.progress


def _load(
    path: Path, seed: int | None, choice: Choice
) -> "tuple[LivePolicy | SavedPolicy, EnvConfig]":
    runtime.require_tensorflow()
    if (path / "run.json").exists():
        live, config, _ = _restore(path, seed, choice)
        return live, config.env
    versions = [path, *versions_in(path).values()]
    complete = [version for version in versions if (version / "saved_model.pb").exists()]
    if not complete:
        raise InputError(
            f"{path} is not a run (it has no run.json) and not an export (no saved_model.pb). "
            "Name a folder that `tfrl train` or `tfrl export` made."
        )
    if choice is not None:
        raise InputError(f"--checkpoint is for runs, and {path} is an export. Leave it out.")
    runtime.start_tensorflow()
    from tfrl.exporting.loading import SavedPolicy

    saved = SavedPolicy(complete[-1], np.random.default_rng(seeds.sampling_seed(seed)))
    return saved, saved.description.env_config


class _Restored(NamedTuple):
    policy: "LivePolicy"
    config: Config
    step: int


def _restore(path: Path, seed: int | None, choice: Choice) -> _Restored:
    runtime.require_tensorflow()
    from tfrl.assembly import build_agent
    from tfrl.runs import checkpoints
    from tfrl.runs.directory import RunDirectory

    run = RunDirectory(path)
    config = run.read_config().on_cpu()
    checkpoint = checkpoints.chosen(run.checkpoints, choice, lambda name: name == "policy")
    if choice is None and checkpoint.path.name == checkpoints.BEST and not config.run.eval_every:
        log.warning("The run went on without evaluation. For its last weights: --checkpoint latest")
    built = build_agent(config, run.spec, sampling_seed=seeds.sampling_seed(seed))
    checkpoint.restore({"policy": built.agent.policy})
    return _Restored(built.policy, config, checkpoint.step)
