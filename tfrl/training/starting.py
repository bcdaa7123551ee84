"""What a run starts from: fresh weights, another run's, or its own checkpoint."""

import logging
import uuid
from pathlib import Path
from typing import Any

from tfrl.assembly import Built
from tfrl.config.options import flag
from tfrl.config.reading import canonical_keys
from tfrl.config.resolve import Config, store_from_environment
from tfrl.config.run import FIXED_AT_START, RunOptions
from tfrl.core import EnvSpec
from tfrl.errors import InputError, suggest
from tfrl.files import user_path
from tfrl.training import checkpoints
from tfrl.training.checks import check_same_spaces
from tfrl.training.run_dir import RunDirectory

log = logging.getLogger(__name__)

# These change what a network computes, though not the shape of any weight.
_SHAPELESS_OPTIONS = ("activation", "layer_norm", "input_scale")


def new_run_id() -> str:
    return uuid.uuid4().hex


def resumed_config(run: RunDirectory, changes: dict[str, Any]) -> Config:
    changes = canonical_keys(changes, "The command")
    changeable = [name for name in RunOptions.model_fields if name not in FIXED_AT_START]
    for name in changes:
        if name not in changeable:
            raise InputError(
                f"A resume cannot change {flag(name)}.{suggest(flag(name), map(flag, changeable))} "
                "To go on with other options, start a new run with --init-from."
            )
    if changes.get("publish_to") not in (None, "none"):
        changes["publish_to"] = str(user_path(changes["publish_to"]).absolute())
    values = run.read_values()
    if values.get("store", "none") != "none":
        values["store"] = store_from_environment(values["store"])
    return Config.from_values(values | changes)


def check_new_total(run: RunDirectory, config: Config, step: int) -> None:
    total = config.run.steps
    if total < step and total < run.read_config().run.steps:
        raise InputError(
            f"--steps is the new total, and this run is already at {step:,}. Ask for more."
        )


def check_store(config: Config, run_id: str) -> None:
    """Fail before TensorFlow loads if the store is out of reach, or its study is taken."""
    if config.run.store:
        from tfrl.distributed.store import Store

        with Store(config.run.store, config.run.study) as store:
            store.require_free(run_id)


def load_state(
    learner: Built, config: Config, spec: EnvSpec, saved: checkpoints.Checkpoint | None
) -> None:
    state = learner.agent.state()
    if saved:
        if "replay" in state and "replay" not in saved.parts:
            log.warning("Replay was not saved with this run, so it fills again before learning.")
            del state["replay"]
        saved.restore(state)
        learner.rng.bit_generator.state = saved.info["random_state"]
    elif config.run.init_from:
        other, networks = RunDirectory(Path(config.run.init_from)), checkpoints.networks(state)
        check_same_spaces(other, config, spec)
        theirs = other.read_values()
        for name in _SHAPELESS_OPTIONS:
            is_used = name != "activation" or config.options.is_dense(spec)
            if is_used and theirs[name] != getattr(config.options, name):
                raise InputError(
                    f"The weights of {other.path} were learned with {flag(name)} {theirs[name]}, "
                    "and mean nothing without it. Use the same."
                )
        checkpoints.best_or_latest(other.checkpoints, networks.__contains__).restore(networks)


def announce(config: Config, spec: EnvSpec, path: Path, step: int, resumed: bool) -> None:
    preset = f"preset {config.preset}" if config.preset else "default options"
    action = f"Resuming at step {step:,}:" if resumed else "Training"
    log.info("%s %s on %s (%s, seed %d).", action, config.agent, config.env_id, preset, config.seed)
    if spec.is_atari:
        sticky = f"sticky actions ({spec.sticky_actions})" if spec.sticky_actions else ""
        log.info("%s has %s.", config.env_id, sticky or "no sticky actions")
    log.info("Run directory: %s", path)
