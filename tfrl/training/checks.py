"""Refusing a run that cannot work, before it has a directory and before TensorFlow loads."""

import logging
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil

from tfrl import names, runtime
from tfrl.config.config import Config, user_code
from tfrl.config.options import Tag
from tfrl.core import EnvSpec
from tfrl.envs.build import build_envs
from tfrl.errors import InputError, require
from tfrl.evaluation.video import check_video, check_window
from tfrl.exporting.versions import check_export_folder
from tfrl.runs.directory import RunDirectory

log = logging.getLogger(__name__)


def check_run(config: Config) -> EnvSpec:
    """Return the environment's spec, if the run can start."""
    run = config.run
    runtime.require_tensorflow()
    if run.video_every:
        check_video(Path("episode.mp4"))
    if run.watch_every:
        check_window()
    watched = bool(run.video_every or run.watch_every)
    with closing(build_envs(config.env, 1, render=watched)) as envs:
        if watched:
            envs.reset(np.zeros(1, np.int64))
            envs.render()
    config.options.check(envs.spec)
    _check_memory(config, envs.spec)
    if run.publish_to:
        check_export_folder(Path(run.publish_to))

    named = user_code(config.to_values(), config.tagged(Tag.USER_CODE))
    unnamed = [name for name in named if not names.is_importable(name)]
    if unnamed and (run.workers or run.ray or run.store):
        raise InputError(f"Other processes cannot import {unnamed[0]}. Move it into a module.")
    if unnamed:
        log.warning("%s is not in a module, so only this program can load the run.", unnamed[0])
    if run.workers or run.ray:
        require("ray", "Collecting on workers", "ray")
    if run.store:
        require("pymongo", "--store", "mongo")
        require("lz4", "--store", "mongo")
    return envs.spec


def check_same_spaces(run: RunDirectory, config: Config, spec: EnvSpec) -> None:
    if not run.spec.fits(spec):
        raise InputError(
            f"{run.path} was trained on {run.spec.summary()}, but {config.env_id} has "
            f"{spec.summary()}. Use the same environment and --frames."
        )


def _check_memory(config: Config, spec: EnvSpec) -> None:
    all_envs = config.options.num_envs * max(1, config.run.workers)
    needed, flags = config.options.model_copy(update={"num_envs": all_envs}).memory_needed(spec)
    available = psutil.virtual_memory().total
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
