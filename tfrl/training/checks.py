"""Refusing a run that cannot work, before it has a directory and before TensorFlow loads."""

import logging
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import psutil

from tfrl.config.config import Config, user_code
from tfrl.core.env_spec import EnvSpec, Goals
from tfrl.core.errors import InputError, SeveralAgents, flag, listed, require, suggest
from tfrl.core.limits import MAX_WEIGHTS
from tfrl.envs.build import build_envs
from tfrl.envs.build_games import game_spec, probe
from tfrl.envs.trials import random_episodes
from tfrl.evaluation.video import check_video, check_window
from tfrl.exporting.versions import check_export_folder
from tfrl.options.agent import is_keras_file
from tfrl.options.base import Tag
from tfrl.runs.directory import RunDirectory
from tfrl.system import imports, runtime, seeds

if TYPE_CHECKING:
    from tfrl.agents.protocol import Agent

log = logging.getLogger(__name__)


def check_run(config: Config, stored: EnvSpec | None = None) -> EnvSpec:
    """Return the environment's spec, laid out as a `stored` network's, if the run can start."""
    run = config.run
    runtime.require_tensorflow()
    if run.video_every:
        check_video(Path("episode.mp4"))
    if run.watch_every:
        check_window()
    watched = bool(run.video_every or run.watch_every)
    _check_single_instance(config)
    if not config.env_id and (watched or run.evaluates):
        raise InputError("Evaluation and videos need an environment. Name one beside --logs.")
    spec = stored if stored and not config.env_id else _spec_of(config, stored, watched)
    for group in spec.groups:
        config.options.check(group)
        _check_size(config, group)
    _check_eval_env(config, spec)
    _check_stepping(config, spec)
    _check_limits(config, spec)
    # A preset for any images ends returns at lost lives wherever there are lives.
    if config.is_chosen("end_at_life_loss") and "lives" not in spec.capabilities:
        raise InputError("--end-at-life-loss needs an Atari id. Use --no-end-at-life-loss.")
    _check_memory(config, spec)
    if run.demonstrations and config.to_values().get("memory"):
        raise InputError(
            "--demonstrations cannot teach a --memory. Use --frame-stack, or drop one."
        )
    if run.publish_to:
        check_export_folder(Path(run.publish_to))

    network = config.options.network
    if run.store and (is_keras_file(network) or not imports.is_importable(network)):
        raise InputError("A store's actors need --network as module:name. Or use --workers.")

    named = user_code(config.to_values(), config.tagged(Tag.USER_CODE) - {"network"})
    unnamed = [name for name in named if not imports.is_importable(name)]
    in_children = run.env_processes and {config.env_id, *config.env.wrappers} & {*unnamed}
    if in_children or (unnamed and (run.workers or run.ray or run.store)):
        raise InputError(f"Other processes cannot import {unnamed[0]}. Move it into a module.")
    if unnamed:
        log.warning("%s is not in a module, so only this program can load the run.", unnamed[0])
    if run.workers or run.ray:
        require("ray", "Collecting on workers", "ray")
    if run.store:
        require("pymongo", "--store", "mongo")
        require("lz4", "--store", "mongo")
    return spec


def _spec_of(config: Config, stored: EnvSpec | None, watched: bool) -> EnvSpec:
    try:
        with closing(build_envs(config.env, 1, render=watched)) as envs:
            if watched:
                envs.reset(np.zeros(1, np.int64))
                envs.render()
        return envs.spec.laid_out_as(stored) if stored else envs.spec
    except SeveralAgents:
        _check_game(config, spec := game_spec(config.env, stored or config.probed))
        return spec


def check_same_spaces(run: RunDirectory, config: Config, spec: EnvSpec) -> None:
    mine, theirs = run.spec.groups, spec.groups
    if len(mine) != len(theirs) or not all(map(EnvSpec.fits, mine, theirs)):
        raise InputError(
            f"{run.path} was trained on {run.spec.summary()}, but {config.env_id} has "
            f"{spec.summary()}. Use the same environment and --frames."
        )


def _check_single_instance(config: Config) -> None:
    if not config.env.single_instance:
        return
    values = config.run.model_dump()
    others = ["overlap", "workers", "ray", "store", "video_every", "watch_every"]
    clashes = [flag(name) for name in others if values[name]]
    if clashes or config.options.num_envs > 1:
        raise InputError(
            f"--single-instance leaves no environment for {(clashes or ['--num-envs'])[0]}. "
            "Drop one of the two."
        )


def _check_game(config: Config, spec: EnvSpec) -> None:
    values = config.run.model_dump()
    refused = ["workers", "ray", "store", "overlap", "publish_to", "video_every", "watch_every"]
    refused += [
        "demonstrations",
        "logs",
        "at_most",
        "at_least",
        *["stop_at", "baseline"] * spec.has_rivals,
    ]
    clashes = [x for x in refused if values[x] != type(config.run).model_fields[x].default]
    clashes += filter(
        config.is_chosen, ["sticky_noise", "group_size", *["best_metric"] * spec.has_rivals]
    )
    if clashes:
        raise InputError(
            f"{flag(clashes[0])} does not work with the several agents of {config.env_id}. "
            "Leave it out."
        )
    if "action_mask" in config.by_hand and not config.env.action_mask:
        raise InputError("In a game, every move must be legal. Leave out --no-action-mask.")
    if config.options.whole_episodes:
        raise InputError(
            f"{config.agent} learns from whole episodes here, which a game's seats cannot wait "
            "for. Use ppo or dqn."
        )


def _check_eval_env(config: Config, spec: EnvSpec) -> None:
    if config.eval_env == config.env:
        return
    if config.env.single_instance:
        raise InputError("--single-instance leaves no environment for --eval-env. Drop one.")
    if not spec.fits(other := probe(config.eval_env)) or bool(spec.game) != bool(other.game):
        raise InputError(
            f"Training has {spec.summary()}, and evaluation would have {other.summary()}. Give "
            "--eval-env and --eval-env-arg the same spaces."
        )


def _check_stepping(config: Config, spec: EnvSpec) -> None:
    if config.run.env_processes and spec.capabilities & {"threads", "vector"}:
        raise InputError(
            f"{config.env_id} steps its own batch, so --env-processes gains nothing. Leave it out."
        )
    if "vector" in spec.capabilities and config.options.whole_episodes:
        raise InputError(
            f"{config.agent} learns from whole episodes here, and the vector environment "
            f"{config.env_id} cannot pause. Use ppo, or name a factory of single environments."
        )


def _check_limits(config: Config, spec: EnvSpec) -> None:
    if not (limits := config.run.limits):
        return
    if not config.options.is_on_policy or spec.capabilities & {"threads", "vector"}:
        raise InputError("Limits need ppo, a2c or reinforce, and no Atari or vector environment.")
    for env in [config.env, config.eval_env][: 1 + (config.eval_env != config.env)]:
        with seeds.own_globals(0), closing(build_envs(env, 1, pausable=True)) as envs:
            shown = set[str]()
            for seed in range(3):
                if any(x.key not in shown for x in limits):
                    shown |= random_episodes(envs, seed).measures[0].keys()
        if key := next((x.key for x in limits if x.key not in shown), None):
            raise InputError(
                f"The last `info` of {env.id} has no number {key}.{suggest(key, shown)} "
                f"It has: {listed(sorted(shown)) or 'no numbers'}."
            )


def warn_of_idle_options(config: Config, spec: EnvSpec) -> None:
    if (picked := spec.picked) and picked.rows == "sequence" and not config.env.other_choices:
        log.warning(
            "All %d choices are taken for rows. If the last ones are not, such as one to wait, "
            "count them in --other-choices.", spec.choices[0],
        )  # fmt: skip
    for leaf in spec.inputs:
        is_table = leaf.kind == "box" and len(leaf.shape) == 2 and leaf.dtype != "uint8"
        if is_table and not (leaf.rows or spec.game) and spec.frame_stack == 1 and config.env_id:
            key = "/".join(map(str, leaf.path)) or "observation"
            pick = f", or --pick {key}" * config.options.is_on_policy
            log.info("If each row of %s is a like thing, add --list %s%s.", key, key, pick)
    for name, need in sorted((config.options.idle(spec) | config.run.idle()).items()):
        if config.is_chosen(name):
            log.warning("%s has no effect here: it needs %s.", flag(name), need)


def warn_of_unseen_gpu(config: Config, spec: EnvSpec) -> None:
    """TensorFlow's own word on missing libraries is hidden, with the rest of its start-up."""
    would_gain = config.run.device is None and not config.options.is_dense(spec)
    if would_gain and not runtime.has_gpu() and runtime.gpu_ids():
        log.warning("This machine has a GPU that TensorFlow cannot see. %s", runtime.gpu_advice())


def connect_parts(agent: "Agent", config: Config, goals: Goals | None) -> None:
    """An outside agent may lack the part that a shared option works through."""
    from tfrl.agents.protocol import replay_of
    from tfrl.agents.rewards import RewardTransform

    if goals and (replay := replay_of(agent)):
        replay.use_goals(goals)
    if not any(isinstance(x, RewardTransform) for x in agent.state().values()):
        for name in filter(config.is_chosen, RewardTransform.options):
            log.warning("%s has no RewardTransform in its state for %s.", config.agent, flag(name))


def check_statistics(config: Config, spec: EnvSpec, resumed: bool) -> None:
    if "statistics" not in spec.capabilities:
        return
    message = (
        f"A wrapper of {config.env_id} keeps running statistics, which no checkpoint or export "
        "holds. Use --normalize-observations or --normalize-rewards in its place, in a new run."
    )
    if not resumed:
        raise InputError(message)
    log.warning("%s", message)


def _check_size(config: Config, spec: EnvSpec) -> None:
    """Roughly: the dense layers, and what an image's convolutions leave for the first of them."""
    options, values = config.options, config.to_values()
    inputs = sum(
        sum(x.choices())
        if x.kind == "discrete"
        else x.size // (8 if options.convolutions_for(x) else 1)
        for x in spec.inputs
    ) * (not options.has_own_network)
    outputs = (sum(spec.choices) + spec.action.size) * (values.get("quantiles") or 1)
    for name in sorted({"hidden", "critic_hidden"} & values.keys(), reverse=True):
        widths = [
            inputs,
            *(getattr(options, name) or options.hidden or options.default_hidden),
            outputs,
        ]
        if (weights := sum(a * b for a, b in pairwise(widths))) > MAX_WEIGHTS:
            raise InputError(
                f"The network would have {weights:,} weights, over the limit of {MAX_WEIGHTS:,}. "
                f"Lower {flag(name)}, or shrink the spaces."
            )


def _check_memory(config: Config, spec: EnvSpec) -> None:
    all_envs = config.options.num_envs * max(1, config.run.workers)
    all_envs *= len(spec.game.seats) if spec.game else 1
    needed, flags = config.options.model_copy(update={"num_envs": all_envs}).memory_needed(spec)
    # A batch is one-hot by the time that the network has it, and so are the scores of its actions.
    one_hot = sum(sum(x.choices()) for x in spec.inputs if x.kind == "discrete") + sum(spec.choices)
    rows = getattr(config.options, "batch_size", None) or 0
    rollout = all_envs * (getattr(config.options, "rollout_steps", None) or 1)
    needed += 16 * one_hot * max(min(rows, 4096), rollout)
    available = psutil.virtual_memory().total
    with suppress(AttributeError):  # `ulimit -v`, where the system has it.
        cap = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
        available = min(available, cap) if cap > 0 else available
    with suppress(OSError, ValueError):  # A container's limit, where there is one.
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    if needed > 0.9 * available:
        raise InputError(
            f"This run's experience needs {needed / 1e9:,.1f} GB of memory, and the machine has "
            f"{available / 1e9:,.1f} GB. Lower {flags}."
        )


def check_store(config: Config, run_id: str) -> None:
    """Fail before TensorFlow loads if the store is out of reach, or its study is taken."""
    if config.run.store:
        from tfrl.distributed.store import Store

        with Store(config.run.store, config.run.study) as store:
            store.require_free(run_id)
