"""Building a batch of environments from an `EnvConfig`."""

import inspect
import os
import random
import sys
import warnings
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec as Registration
from gymnasium.envs.registration import load_env_creator
from gymnasium.vector import VectorEnv

from tfrl.core import literals
from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.core.errors import InputError, SeveralAgents, UserCodeError, require, suggest
from tfrl.envs import ids
from tfrl.envs.as_logged import AsLogged
from tfrl.envs.atari.emulator import AtariBatch
from tfrl.envs.batch import EnvBatch
from tfrl.envs.games.petting_zoo import is_petting_zoo
from tfrl.envs.gym_batch import GymBatch
from tfrl.envs.images import Preprocessed
from tfrl.envs.lists import Padded, sequences_in
from tfrl.envs.process_batch import ProcessBatch
from tfrl.envs.vector_batch import VectorBatch
from tfrl.envs.wrappers import bypass_reward_normalizers, layers
from tfrl.system import imports

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")

_ONLY_ONE = (
    ". An earlier instance did start. If the simulator allows only one, use --single-instance; if "
    "one in each process, make --env-processes equal to --num-envs"
)
_built: set[str] = set()


def build_envs(
    config: EnvConfig,
    size: int,
    *,
    pausable: bool = False,
    render: bool = False,
    threads: int = 1,
    processes: int = 0,
    raw_rewards: bool = False,
) -> EnvBatch:
    """Build `size` environments, unless a ready-made vector environment insists on its own number.

    Only a `pausable` batch may be stepped in part.
    """
    if processes:
        return ProcessBatch(config, size, processes)
    found = ids.look_up(config.id)
    envs: EnvBatch
    if isinstance(found, Registration) and found.entry_point == "ale_py.env:AtariEnv":
        envs = atari = AtariBatch(config, found, size, pausable, render, threads)
        stack = config.frame_stack or atari.usual_stack
    else:
        envs = _gymnasium_batch(config, found, size, render, raw_rewards)
        stack = config.frame_stack or 1
    changes_images = config.image_size or config.grayscale
    if changes_images and not any(leaf.image_axes for leaf in envs.spec.inputs):
        envs.close()
        raise InputError(
            f"--image-size and --grayscale need images, and {config.id} has {envs.spec.summary()}. "
            "Leave them out, or name a preset that is not for pixels."
        )
    envs = Preprocessed(envs, config, stack) if changes_images or stack > 1 else envs
    logged = config.logged_spaces
    return AsLogged(config.id, envs, EnvSpec.from_json(logged)) if logged else envs


def _gymnasium_batch(
    config: EnvConfig, found: Any, size: int, render: bool, raw_rewards: bool
) -> EnvBatch:
    if config.frames != "standard":
        raise InputError(f"--frames {config.frames} is for Pong, not {config.id}. Leave it out.")
    envs: list[Any] = []
    try:
        while len(envs) < size:
            envs.append(_make(config, found, render and not envs, size))
            if raw_rewards:
                bypass_reward_normalizers(envs[-1])
            if isinstance(envs[0], VectorEnv):
                return VectorBatch(config, envs[0])
        if len({id(env.unwrapped) for env in envs}) < size:
            raise InputError(
                f"{config.id} returns the same environment each time, and {size} are needed. Make "
                "a new one in each call; or, if there can be only one, use --single-instance."
            )
        _built.add(config.id)
        return GymBatch(config, envs)
    except Exception as error:
        for env in envs:
            env.close()
        if isinstance(error, InputError):
            raise
        if isinstance(error, gymnasium.error.DependencyNotInstalled):
            raise InputError(f"{config.id} needs another package: {error}") from None
        advice = _ONLY_ONE if (envs or config.id in _built) and not config.single_instance else ""
        raise UserCodeError(
            f"Building the environment {config.id} failed: {error!r}{advice}"
        ) from error


def make_env(config: EnvConfig) -> Any:
    """One Gymnasium environment, with its wrappers."""
    return _make(config, ids.look_up(config.id), False, 1)


def has_display() -> bool:
    if driver := os.environ.get("SDL_VIDEODRIVER"):
        return driver != "offscreen"
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def _make(config: EnvConfig, found: Any, render: bool, size: int) -> Any:
    is_registered = isinstance(found, Registration)
    creator: Any = found.entry_point or found.vector_entry_point if is_registered else found
    if isinstance(creator, str):
        if ".mujoco." in creator:
            require("mujoco", config.id, "mujoco")
        if ".box2d." in creator:
            require("Box2D", config.id, None)
        creator = load_env_creator(creator)
    args, accepted = (
        arguments_for(creator, config, "rgb_array" if render else None),
        _keywords(creator),
    )
    env: Any
    limit = config.max_episode_steps
    if is_registered and found.entry_point is None:
        seed = {"seed": _draw_seed()} if "seed" in (accepted or ()) else {}
        env = gymnasium.make_vec(found, size, "vector_entry_point", **seed | found.kwargs | args)
    elif is_registered:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            env = gymnasium.make(found, limit, disable_env_checker=True, **args)
    else:
        env = _call_factory(creator, size, args)
        if is_petting_zoo(env):
            env.close()
            raise SeveralAgents(f"{config.id} has several agents, and this needs one alone.")
        if not isinstance(env, gymnasium.Env | VectorEnv):
            raise InputError(
                f"{config.id} must return a gymnasium.Env or VectorEnv, or a PettingZoo "
                f"environment, not {type(env)}."
            )
        if limit and not isinstance(env, VectorEnv):  # EnvPool's are both.
            env = gymnasium.wrappers.TimeLimit(env, limit)
    if limit and isinstance(env, VectorEnv):
        env.close()
        raise InputError(
            f"--max-episode-steps cannot cut one episode of the vector environment {config.id}. "
            "Set its own limit, with --env-arg."
        )
    for layer in layers(env) if limit else ():
        # A limit of the factory's own would end episodes first.
        if isinstance(layer, gymnasium.wrappers.TimeLimit) and layer._max_episode_steps != limit:
            layer._max_episode_steps = sys.maxsize
    for wrapper in config.wrappers:
        env = wrapped(env, wrapper)
    if not isinstance(env, VectorEnv) and sequences_in(getattr(env, "observation_space", None)):
        env = Padded(env, config)
    if render and env.render_mode != "rgb_array":
        raise InputError(
            f"{config.id} cannot be recorded: it must take render_mode='rgb_array' and draw it."
        )
    return env


def arguments_for(creator: Any, config: EnvConfig, render_mode: str | None) -> dict[str, Any]:
    args = {key: literals.restored(value) for key, value in config.args.items()}
    accepted = _keywords(creator)
    for key in args:
        if accepted is not None and key not in accepted:
            raise InputError(
                f"{config.id} takes no argument '{key}'.{suggest(key, accepted)} "
                f"It takes: {', '.join(accepted) or 'none'}."
            )
    if render_mode and (accepted is None or "render_mode" in accepted):
        args["render_mode"] = render_mode
        # Or SDL complains on stderr as it looks for a sound card and a screen.
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        if not has_display():
            os.environ["SDL_VIDEODRIVER"] = "offscreen"
    return args


def _call_factory(factory: Any, size: int, args: dict[str, Any]) -> Any:
    """Some simulators, as EnvPool's, take their seed when they are built, and ignore `reset`'s."""
    parameters = inspect.signature(factory).parameters
    if "num_envs" in parameters:
        args = {"num_envs": size} | args
    if "seed" in args or "seed" not in parameters:
        return factory(**args)
    if "num_envs" not in args and isinstance(parameters["seed"].default, int):
        # A single environment's fixed seed may choose the task itself, such as a maze.
        if not isinstance(env := factory(**args), VectorEnv):
            return env
        env.close()
    return factory(**args, seed=_draw_seed())


def _draw_seed() -> int:
    """From the global generator, which runs and evaluations seed. It leaves room to count up."""
    return random.getrandbits(30)


def wrapped(env: Any, wrapper: str) -> Any:
    name, args, keywords = literals.split_call(wrapper)
    wrap = imports.resolve(name)
    try:
        inspect.signature(wrap).bind(env, *args, **keywords)
    except TypeError as error:
        raise InputError(
            f"The wrapper {name}: {error}. Write --wrapper '{name}(key=value)'."
        ) from None
    return wrap(env, *args, **keywords)


def _keywords(creator: Any) -> list[str] | None:
    """The arguments that a constructor accepts, or None if it takes any."""
    parameters = inspect.signature(creator).parameters
    return None if any(x.kind is x.VAR_KEYWORD for x in parameters.values()) else list(parameters)
