"""What a run starts from: fresh weights, another run's, or its own checkpoint."""

import logging
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.agents.rewards import RewardTransform
from tfrl.config import trust
from tfrl.config.budgets import bounds_for, replaced_budget
from tfrl.config.builder import Learner
from tfrl.config.config import Config
from tfrl.config.network_files import files_in
from tfrl.config.reading import canonical_keys
from tfrl.config.resolve import absolute_paths, store_from_environment
from tfrl.config.starting import description_in, saved_model_in
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, flag, suggest
from tfrl.exporting.loading import value_scales
from tfrl.options.base import Tag, tagged
from tfrl.options.removed import removed
from tfrl.options.run import RunOptions
from tfrl.options.sb3_names import our_name_for
from tfrl.runs import checkpoints
from tfrl.runs.directory import RunDirectory
from tfrl.runs.migrations import FORMER_NAMES
from tfrl.training.checks import check_same_spaces

log = logging.getLogger(__name__)


def resumed_config(run: RunDirectory, changes: dict[str, Any]) -> Config:
    changes = canonical_keys(changes, "The command")
    changeable = RunOptions.model_fields.keys() - tagged(Tag.FIXED, RunOptions)
    for name in changes:
        if name not in changeable:
            hint = our_name_for(name, changeable) or suggest(flag(name), map(flag, changeable))
            raise InputError(
                removed(name)
                or f"A resume cannot change {flag(name)}.{hint} "
                "To go on with other options, start a new run with --init-from."
            )
    changes |= absolute_paths(changes)
    values = run.read_config().to_values()
    trust.check_run(run.path, values, [*changes, *["network"] * bool(files_in(run.path))])
    values |= replaced_budget(values, changes)
    values |= bounds_for(values | changes, changes)
    if values.get("store", "none") != "none":
        values["store"] = store_from_environment(values["store"])
    return Config.from_values(values | changes, frozenset(changes))


def check_new_total(
    run: RunDirectory, config: Config, step: int, seconds: float, is_over: bool
) -> None:
    new, old = config.run, run.read_config().run
    if is_over and new.extend > old.extend:
        raise InputError(f"This run has ended. To train on, give --steps, above {step:,}.")
    is_shortened = "steps" in config.by_hand and new.extend < old.extend
    is_changed = new.steps is not None and (new.steps != old.steps or is_shortened)
    if is_changed and (new.steps or 0) < min(step, (old.steps or step) * old.extend):
        raise InputError(
            f"--steps is the new total, and this run is already at {step:,}. Ask for more."
        )
    if new.minutes and new.minutes != old.minutes and 60 * new.minutes <= seconds:
        raise InputError(
            f"--minutes is the new total, and this run has already had {seconds / 60:.3g}. Ask "
            "for more."
        )
    for gone, other in permutations(("steps", "minutes")):
        if getattr(old, gone) and getattr(new, gone) is None:
            log.info("%s replaces the run's limit of %s.", flag(other), flag(gone))


def stored_spec(config: Config, existing: RunDirectory | None) -> EnvSpec | None:
    """The spec of the run whose network this one goes on with, if any."""
    if existing is None and config.run.init_from:
        if export := saved_model_in(Path(config.run.init_from)):
            spec = description_in(export).get("env_spec")
            return EnvSpec.from_json(spec).without_memory() if spec else None
        existing = RunDirectory(Path(config.run.init_from))
    return existing.spec if existing else None


def load_state(
    learner: Learner, config: Config, spec: EnvSpec, saved: checkpoints.Checkpoint | None
) -> None:
    state = learner.state()
    if saved:
        if "replay" in state and "replay" not in saved.parts:
            log.warning("Replay was not saved with this run, so it fills again before learning.")
            state = checkpoints.without_replay(state)
        saved.restore(state)
        learner.rng.bit_generator.state = saved.info["random_state"]
    elif export := config.run.init_from and saved_model_in(Path(config.run.init_from)):
        _start_from_export(learner, export)
    elif config.run.init_from:
        other, networks = RunDirectory(Path(config.run.init_from)), checkpoints.networks(state)
        check_same_spaces(other, config, spec)
        theirs = other.read_values()
        for name in sorted(config.tagged(Tag.SHAPELESS) & theirs.keys()):
            is_used = name != "activation" or config.options.is_dense(spec)
            if is_used and theirs[name] != config.to_values()[name]:
                raise InputError(
                    f"The weights of {other.path} were learned with {flag(name)} {theirs[name]}, "
                    "and mean nothing without it. Use the same."
                )
        wanted = {
            *networks,
            *FORMER_NAMES.values(),
            *(x.replace("policy", "value") for x in networks),
        }
        (chosen := checkpoints.chosen(other.checkpoints, None, wanted.__contains__)).restore(
            networks
        )
        for each, scale in zip(learner.everyone, value_scales(other, chosen), strict=True):
            _inherit_scale(each, scale)


def _inherit_scale(learner: Learner, scale: float) -> None:
    for part in learner.agent.state().values():
        if isinstance(part, RewardTransform):
            part.start_from(scale)


def _start_from_export(learner: Learner, export: Path) -> None:
    """An export holds the policy alone, so any critic of its own starts afresh."""
    from tfrl.agents.protocol import OffPolicyAgent
    from tfrl.exporting.saved_model import example_observations
    from tfrl.exporting.saved_policy import SavedPolicy
    from tfrl.networks.actor_critic import ActorCritic
    from tfrl.networks.heads import in_reward_units

    saved = SavedPolicy(export)
    own = next((x for x in learner.everyone if saved.spec.fits(x.policy.spec)), None)
    if own is None:
        raise InputError(
            f"{export} was trained on {saved.spec.summary()}, but this run has "
            f"{learner.policy.spec.summary()}. Use the same environment and --frames."
        )
    variables, weights = own.policy.model.variables, saved.saved_model.weights()
    if len(weights) < len(variables) and isinstance(own.policy.model, ActorCritic):
        critic = (own.policy.model.critic_torso, own.policy.model.value_head)
        lacking = {id(x) for layer in critic if layer is not None for x in layer.variables}
        variables = [x for x in variables if id(x) not in lacking]
    if is_same := [tuple(x.shape) for x in variables] == [x.shape for x in weights]:
        for variable, values in zip(variables, weights, strict=True):
            variable.assign(values)
        # An option such as the activation shows in no weight's shape.
        seen = example_observations(saved.spec, 16, np.random.default_rng(0))
        ours = own.policy.answer(seen, False, [])
        theirs = in_reward_units(saved.answer(seen, False, []), 1 / saved.description.value_scale)
        is_same = all(k in ours and np.allclose(ours[k], x, 1e-2, 1e-3) for k, x in theirs.items())
    if not is_same:
        raise InputError(
            f"The network of {export} is not this run's. Name its agent, "
            f"{saved.description.agent}, and the network options that it was trained with."
        )
    _inherit_scale(own, saved.description.value_scale)
    if isinstance(own.agent, OffPolicyAgent):
        own.agent.sync_targets()
