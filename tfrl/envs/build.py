"""Building a batch of environments from an `EnvConfig`."""

import inspect
import os
import sys
import warnings
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator

from tfrl import names
from tfrl.core import EnvConfig
from tfrl.envs import ids
from tfrl.envs.atari.emulator import AtariBatch
from tfrl.envs.batch import EnvBatch
from tfrl.envs.gym_batch import GymBatch
from tfrl.errors import InputError, UserCodeError, require, suggest

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


def build_envs(
    config: EnvConfig, size: int, *, pausable: bool = False, render: bool = False, threads: int = 1
) -> EnvBatch:
    """Build `size` environments. Only a `pausable` batch may be stepped in part."""
    found = ids.look_up(config.id)
    if isinstance(found, Registration) and ids.is_atari(found):
        return AtariBatch(config, found.kwargs, size, pausable, render, threads)
    if config.frames != "standard":
        raise InputError(f"--frames {config.frames} is for Pong, not {config.id}. Leave it out.")
    try:
        envs = [_make(config, found, render and index == 0) for index in range(size)]
    except InputError:
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(f"{config.id} needs another package: {error}") from None
    except Exception as error:
        raise UserCodeError(f"Building the environment {config.id} failed: {error!r}") from error
    return GymBatch(config.id, envs)


def has_display() -> bool:
    if driver := os.environ.get("SDL_VIDEODRIVER"):
        return driver != "offscreen"
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _make(config: EnvConfig, found: Any, render: bool) -> gymnasium.Env:
    creator: Any = found.entry_point if isinstance(found, Registration) else found
    if isinstance(creator, str):
        if ".mujoco." in creator:
            require("mujoco", config.id, "mujoco")
        if ".box2d." in creator:
            require("Box2D", config.id, None)
        creator = load_env_creator(creator)
    args = dict(config.args)
    accepted = _keywords(creator)
    for key in args:
        if accepted is not None and key not in accepted:
            raise InputError(
                f"{config.id} takes no argument '{key}'.{suggest(key, accepted)} "
                f"It takes: {', '.join(accepted) or 'none'}."
            )
    if render and (accepted is None or "render_mode" in accepted):
        args["render_mode"] = "rgb_array"
        # Or SDL complains on stderr as it looks for a sound card and a screen.
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        if not has_display():
            os.environ["SDL_VIDEODRIVER"] = "offscreen"
    env: gymnasium.Env
    if isinstance(found, Registration):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            limit = config.max_episode_steps
            env = gymnasium.make(found, limit, disable_env_checker=True, **args)
    else:
        env = creator(**args)
        if not isinstance(env, gymnasium.Env):
            raise InputError(f"{config.id} must return one gymnasium.Env, not {type(env)}.")
        if config.max_episode_steps:
            env = gymnasium.wrappers.TimeLimit(env, config.max_episode_steps)
    for wrapper in config.wrappers:
        env = names.resolve(wrapper)(env)
    if render and env.render_mode != "rgb_array":
        raise InputError(
            f"{config.id} cannot be recorded: it must take render_mode='rgb_array' and draw it."
        )
    return env


def _keywords(creator: Any) -> list[str] | None:
    """The arguments that a constructor accepts, or None if it takes any."""
    parameters = inspect.signature(creator).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return None
    return [parameter.name for parameter in parameters]
