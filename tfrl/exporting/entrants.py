"""From whatever a user names as a policy to a contestant, and to the episodes that it plays."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfrl.core.env_spec import EnvConfig
from tfrl.core.errors import InputError
from tfrl.core.policy import SignaturePolicy
from tfrl.datasets.episode_log import EpisodeLog
from tfrl.envs.build_games import probe
from tfrl.evaluation import playing
from tfrl.evaluation.contestants import Contestant, Function, RandomPlayer, Search, Trained
from tfrl.evaluation.human import Human
from tfrl.evaluation.results import Evaluation
from tfrl.evaluation.tables import Recorder
from tfrl.exporting.loading import Choice, load_policies
from tfrl.options.base import parse_count
from tfrl.options.commands import EpisodeOptions
from tfrl.system import imports
from tfrl.system.files import user_path

_MAX_SIMULATIONS = 1_000_000


def entrant(
    source: Any, seed: int, sample: bool | None = None, checkpoint: Choice = None
) -> Contestant:
    if isinstance(source, SignaturePolicy):
        return Trained([source], sample)
    if isinstance(source, str) and not os.path.exists(user_path(source)):
        word, _, count = source.strip().lower().partition(":")
        if word == "mcts":
            with suppress(ValueError):
                if 2 <= (simulations := parse_count(count)) <= _MAX_SIMULATIONS:
                    return Search(simulations, seed)
            raise InputError(
                f"Write mcts:N, with from 2 to {_MAX_SIMULATIONS:,} simulations for N."
            )
        if word in ("random", "human") and not count:
            return RandomPlayer(seed) if word == "random" else Human()
        if imports.is_name(source) or not imports.is_importable(source):
            return Function(imports.resolve(source))
    if callable(source):
        return Function(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"{source!r:.60} is no policy. Give a path, a function or a loaded policy."
        )
    return Trained(load_policies(user_path(source), seed, checkpoint), sample, user_path(source))


def play(
    player: Contestant,
    options: EpisodeOptions,
    against: Any = None,
    recorder: Recorder | None = None,
) -> Evaluation:
    """In the environment that it was made for, unless the options name another."""
    if not (player.trained_on or options.env):
        raise InputError("A function does not say which environment it is for. Add --env.")
    trained_on = player.trained_on or EnvConfig(str(options.env), action_mask=options.action_mask)
    env, opponent = playing.environment_for(trained_on, options), None
    _check_trusted(player, options)
    spec = player.policies[0].spec if isinstance(player, Trained) else None
    if spec is None or (spec.game and env != trained_on):  # It may have other sides there.
        spec = probe(env)
    if isinstance(player, RandomPlayer) and "masks" in spec.capabilities:
        spec = probe(env := replace(env, action_mask=True))
    if options.sample and isinstance(player, Function) and not spec.game:
        raise InputError("--sample means nothing for a function. Leave it out.")
    if spec.game and (recorder or options.log_to):
        raise InputError("A game of several agents cannot be recorded or logged.")
    if spec.game and (against := against or options.against):
        opponent = entrant(against, (options.seed or 0) + 1, options.sample)
        if (theirs := opponent.trained_on) and _game(theirs) not in map(_game, (env, trained_on)):
            raise InputError(f"The opponent was made for another game: {theirs.id}, not {env.id}.")
    if recorder and options.log_to:
        raise InputError("`record` writes a data set of its own. Leave out --log-to.")
    with ExitStack() as stack:
        if options.log_to:
            recorder = episodes = EpisodeLog(options.log_to, spec, options.log_megabytes, env.title)
            stack.callback(episodes.writer.close)
        player.keeps_decisions = bool(recorder)
        result = playing.play(player, spec, env, options, opponent, recorder)
    result.note_repeats()
    return result


def record_one(player: Contestant, options: EpisodeOptions, against: Any, video: Path) -> None:
    only = {"episodes": 1, "video": str(video), "render": False, "log_to": None}
    play(player, options.model_copy(update=only | {"exploitability": False}), against)


def in_one_environment(players: list[Contestant], options: EpisodeOptions) -> EpisodeOptions:
    """Options under which all play the same episodes."""
    made_for = [x.trained_on for x in players if x.trained_on and x.trained_on.id]
    if not made_for:
        return options
    first, *others = (playing.environment_for(x, options) for x in made_for)
    for name in ("id", "args", "wrappers", "max_episode_steps", "game"):
        if other := next((x for x in others if getattr(x, name) != getattr(first, name)), None):
            raise InputError(
                f"The policies were made for different environments ({name} "
                f"{getattr(first, name)!r} and {getattr(other, name)!r}). Name one, with --env, "
                "--env-arg, --wrapper, --max-episode-steps or --game."
            )
    for player in players:  # Since it is about to pass for the user's own choice.
        _check_trusted(player, options)
        if not player.trained_on and (first.pick or first.max_rows):
            declared = {x: getattr(first, x) for x in ("pick", "max_rows", "other_choices")}
            player.trained_on = EnvConfig(first.id, action_mask=options.action_mask, **declared)
    same = {"env": first.id, "env_arg": first.args, "wrapper": first.wrappers, "game": first.game}
    return options.model_copy(update=same | {"max_episode_steps": first.max_episode_steps})


def _check_trusted(player: Contestant, options: EpisodeOptions) -> None:
    if isinstance(player, Trained) and (player.path or player.policies[0].is_remote):
        playing.check_trusted(player.path, player.trained_on, options)


def _game(env: EnvConfig) -> str:
    """A lambda gets a new name in every process."""
    return "" if env.id.startswith("<") else env.id.rpartition(":")[2]
