"""From a path to a policy: a run at one of its checkpoints, a SavedModel, or a portable file."""

import logging
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.config import trust
from tfrl.config.network_files import with_files
from tfrl.core.errors import InputError, listed
from tfrl.exporting.description import Description
from tfrl.exporting.portable import OTHERS_OPEN, SUFFIXES, PortablePolicy, files_in
from tfrl.exporting.versions import versions_in
from tfrl.system import runtime, seeds

log = logging.getLogger(__name__)
Choice = str | int | None


def load_policy(
    path: Path, seed: int | None, choice: Choice, seat: str | None = None
) -> tuple[Any, Description]:
    policies = load_policies(path, seed, choice)
    game = policies[0].spec.game
    if seat is not None:
        if not game:
            raise InputError(f"--seat is for a game of several agents, and {path} is not of one.")
        if not (policies := [x for x in policies if x.spec.game.group == game.group_of(seat)]):
            raise InputError(f"{path} holds the policy of {listed(game.groups[game.group])} only.")
    if len(policies) > 1:
        raise InputError(
            f"{path} has a policy for each of {listed([x[0] for x in game.groups])}. Choose one "
            "with --seat."
        )
    policies[0].seat = seat
    return policies[0], policies[0].description


def load_policies(path: Path, seed: int | None, choice: Choice) -> list[Any]:
    """One, but for the run of a game whose seats differ in their spaces."""
    if (path / "run.json").exists():
        return _restore(path, seed, choice)
    versions = [x for x in (path, *versions_in(path).values()) if (x / "saved_model.pb").exists()]
    is_file = path.suffix.lower() in SUFFIXES.values() and path.is_file()
    files = (
        [path]
        if is_file
        else sorted(files_in(path).values(), key=lambda x: x.suffix not in OTHERS_OPEN)
    )
    if not versions and not files:
        inside = sorted(found.parent for found in path.glob("*/run.json"))
        usual = "Name what `tfrl train` or `tfrl export` made."
        hint = f"Did you mean {inside[-1]}?" if inside else usual
        raise InputError(f"{path} is not a run (it has no run.json) and not an export. {hint}")
    if choice is not None:
        raise InputError(f"--checkpoint is for runs, and {path} is an export. Leave it out.")
    policy: Any
    if versions:
        runtime.start_tensorflow()
        from tfrl.exporting.saved_policy import SavedPolicy

        policy = SavedPolicy(versions[-1], np.random.default_rng(seeds.sampling_seed(seed)))
    else:
        policy = PortablePolicy(files[-1])
    return [policy]


def require_loadable(version: Path) -> None:
    """Any SavedModel, as a server would load it."""
    runtime.start_tensorflow()
    from tfrl.exporting.saved_policy import SavedModel

    SavedModel(version)


def _restore(path: Path, seed: int | None, choice: Choice) -> list[Any]:
    runtime.require_tensorflow()
    from tfrl.config.builder import build_policy, part_name
    from tfrl.runs import checkpoints
    from tfrl.runs.directory import RunDirectory

    run = RunDirectory(path)
    config = run.read_config().on_cpu().for_spec(run.spec)
    config = with_files(config, path, len(run.spec.groups))
    if not config.options.network_files:
        trust.check(path, trust.run_choices(path, config.to_values(), ["network"]))
    names = [part_name("policy", group) for group in range(len(run.spec.groups))]
    wanted = ("policy", "value")  # Format 3 kept IQL's critic apart.
    checkpoint = checkpoints.chosen(run.checkpoints, choice, lambda x: x.split("@")[0] in wanted)
    if choice is None and checkpoint.path.name == checkpoints.BEST and not config.run.evaluates:
        log.warning("The run went on without evaluation. For its last weights: --checkpoint latest")
    policies = [
        build_policy(config, spec, seeds.sampling_seed(None if seed is None else seed + 2 * group))
        for group, spec in enumerate(run.spec.groups)
    ]
    checkpoint.restore({name: x.model for name, x in zip(names, policies, strict=True)})
    from tfrl.exporting.saved_model import describe

    facts: Any = {name: checkpoint.info.get(name) for name in ("baseline", "limits_missed")}
    if config.run.limits and checkpoint.path.name != checkpoints.BEST:
        facts["limits_missed"] = "only the best checkpoint is known to keep them"
    for policy, scale in zip(policies, value_scales(run, checkpoint), strict=True):
        policy.value_scale = partial(float, scale)
        score, policy.path = checkpoint.info.get("score"), path
        policy.description = replace(
            describe(policy, config, run.id, checkpoint.step, score), **facts
        )
    return policies


def value_scales(run: Any, checkpoint: Any) -> list[float]:
    """Up to format 3, only the checkpoints of steps held the statistics of rewards."""
    if scales := checkpoint.info.get("value_scales"):
        return list(scales)
    config, step = run.read_config(), checkpoint.step
    from tfrl.agents.rewards import RewardTransform
    from tfrl.config.builder import part_name
    from tfrl.runs import checkpoints, migrations

    files = checkpoints.step_files(run.checkpoints) if config.options.normalize_rewards else []
    kinds = ("reward_transform", migrations.FORMER_NAMES["reward_transform"])
    read = (checkpoints.read(x, lambda name: name.startswith(kinds)) for x in files)
    kept = [x for x in read if x and x.parts and (x.step or not step)]
    transforms = [RewardTransform(config.options) for _ in run.spec.groups]
    if nearest := min(kept, key=lambda x: abs(x.step - step), default=None):
        nearest.restore({part_name(kinds[0], n): x for n, x in enumerate(transforms)})
        if nearest.step != step:
            log.info("Its values are scaled by the rewards up to step %s.", f"{nearest.step:,}")
    return [x.scale for x in transforms]
