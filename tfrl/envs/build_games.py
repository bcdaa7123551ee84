"""Building a batch of games from an `EnvConfig`, and telling a game from any other environment."""

import importlib
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import numpy as np

from tfrl.core import literals
from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import EnvConfig, EnvSpec, GameSpec
from tfrl.core.errors import InputError, SeveralAgents, flag, require, suggest
from tfrl.envs import ids
from tfrl.envs.build import arguments_for, build_envs, wrapped
from tfrl.envs.games.batch import GameBatch, LateMask
from tfrl.envs.games.game import Game
from tfrl.envs.games.petting_zoo import is_petting_zoo, petting_zoo_game
from tfrl.envs.games.traits import with_traits
from tfrl.envs.process_batch import GameProcesses
from tfrl.envs.validation import blamed_on
from tfrl.system import imports, seeds

_FOR_ONE_AGENT = ("max_episode_steps", "image_size", "grayscale", "frame_stack", "single_instance")


def probe(config: EnvConfig) -> EnvSpec:
    """The spec of any environment: of its first group of seats, if it is a game."""
    with seeds.own_globals(0):
        try:
            with closing(build_envs(config, 1)) as envs:
                if config.game:
                    raise InputError(f"--game is for several agents, and {config.id} has one.")
                if envs.spec.choices and "threads" not in envs.spec.capabilities:
                    envs.reset(np.zeros(envs.size, np.int64))  # Only then does it show a mask.
                return envs.spec
        except SeveralAgents:
            return game_spec(config)


def game_spec(config: EnvConfig, stored: EnvSpec | None = None) -> EnvSpec:
    """A `stored` spec says what kind of game it is, which otherwise takes a little play."""
    known = stored.game if stored else None
    with seeds.own_globals(0), closing(build_games(config, 1, known)) as games:
        try:
            game = games.spec if known else with_traits(config, games)
        except LateMask:
            return game_spec(replace(config, action_mask=True))
    return replace(game, tells_seats=config.seat_input).spec_of(0)


def build_games(
    config: EnvConfig,
    size: int,
    known: GameSpec | None = None,
    render_mode: str | None = None,
    processes: int = 0,
) -> Any:
    """With the traits and the masks of a `known` spec. Only the first has the `render_mode`."""
    if known:
        config = replace(config, action_mask=any(x.leaf(MASK) for x in known.specs))
    games = (
        GameProcesses(config, size, processes) if processes else _batch(config, size, render_mode)
    )
    if known:
        specs = [replace(x, time_limit=known.specs[0].time_limit) for x in games.spec.specs]
        games.spec = replace(known, groups=games.spec.groups, specs=specs)
    return games


def _batch(config: EnvConfig, size: int, render_mode: str | None) -> GameBatch:
    for name in _FOR_ONE_AGENT:
        if getattr(config, name):
            raise InputError(
                f"{flag(name)} is for one agent, and {config.id} has several. Use an argument or a "
                "--wrapper of the game's own."
            )
    with ExitStack() as stack, blamed_on(config.id):
        games: list[Game] = []
        for _ in range(size):
            games.append(
                stack.enter_context(closing(_make(config, None if games else render_mode)))
            )
        if len({id(getattr(getattr(x, "env", x), "unwrapped", x)) for x in games}) < size:
            raise InputError(f"{config.id} returns the same game each time. Make a new one.")
        batch = GameBatch(config, games)
        stack.pop_all()
    return batch


def _make(config: EnvConfig, render_mode: str | None) -> Any:
    module, _, name = config.id.rpartition(":")
    library, _, name = name.partition("/")
    if module and name:
        imports.import_module(module)  # It registers the game.
    if name and library.lower() == "openspiel":
        require("pyspiel", config.id, "games")
        from tfrl.envs.games.open_spiel import OpenSpielGame

        if config.wrappers:
            raise InputError("OpenSpiel's games take no --wrapper. Leave it out.")
        return OpenSpielGame(name, {key: literals.restored(x) for key, x in config.args.items()})
    make: Any = _registered(name) if name and library.lower() == "pettingzoo" else None
    make = make or ids.look_up(config.id)
    if render_mode == "ansi":  # Not every game has text.
        with closing(plain := _make(config, None)):
            render_mode = render_mode if plain.has_text else None
    env = make(**arguments_for(make, config, render_mode)) if callable(make) else None
    for wrapper in config.wrappers if is_petting_zoo(env) else ():
        env = wrapped(env, wrapper)
    if not is_petting_zoo(env):
        raise InputError(f"{config.id} has one agent, and this needs a game of several.")
    return petting_zoo_game(config.id, env)


def _registered(name: str) -> Any:
    """In its parallel form, if it has one, where all seats get their moves in one batch."""
    require("pettingzoo", f"pettingzoo/{name}", "games")
    import pettingzoo
    from pettingzoo.env_registry.exceptions import PettingZooRegistryError

    if name.startswith("mpe/"):
        require("mpe2", f"pettingzoo/{name}", None)
        importlib.import_module("mpe2")  # It registers them.
    for kind in ("parallel", "aec"):
        try:
            registration = pettingzoo.spec(kind, name)
        except PettingZooRegistryError:
            continue

        def make(found: Any = registration, **args: Any) -> Any:
            try:
                return found.make(**args)
            except ImportError as error:
                raise InputError(
                    f"pettingzoo/{name} needs another package ({error}). Run: pip install "
                    f"'pettingzoo[{found.namespace}]'"
                ) from None
            except TypeError as error:
                if "unexpected keyword" not in str(error):
                    raise
                raise InputError(f"pettingzoo/{name}: {error}. Check --env-arg.") from None

        return make
    known = [f"pettingzoo/{x}" for x in pettingzoo.aec_registry]
    raise InputError(f"PettingZoo has no '{name}'.{suggest(f'pettingzoo/{name}', known)}")
