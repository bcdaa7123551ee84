"""Playing a contestant in the environment that it describes, or in one that the user names."""

import dataclasses
import logging
import shlex
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from tfrl.config import trust
from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.core.errors import InputError, flag
from tfrl.evaluation.contestants import Contestant, RandomPlayer
from tfrl.evaluation.episodes import play_episodes
from tfrl.evaluation.exploitability import exploitability
from tfrl.evaluation.human import Human
from tfrl.evaluation.results import Evaluation
from tfrl.evaluation.tables import DEFAULT_GAMES, Recorder, copies_play_alike, open_table
from tfrl.evaluation.video import check_video, check_window, video_file, window
from tfrl.options.commands import EpisodeOptions
from tfrl.system import seeds
from tfrl.system.files import user_path

log = logging.getLogger(__name__)


def ready(options: EpisodeOptions) -> EpisodeOptions:
    """Check what can be checked before any slow step, and draw a seed if there is none."""
    if options.video:
        check_video(Path(options.video))
    if options.render:
        check_window()
    seed = seeds.draw_seed() if options.seed is None else options.seed
    return options.model_copy(update={"seed": seed})


def play(
    policy: Contestant,
    spec: EnvSpec,
    env: EnvConfig,
    options: EpisodeOptions,
    opponent: Contestant | None = None,
    recorder: Recorder | None = None,
    **settings: Any,
) -> Evaluation:
    """Build the environments, play, and clean up. The `settings` are those of `play_episodes`."""
    for name in () if spec.game else ("against", "seat", "exploitability", "game"):
        if getattr(options, name):
            raise InputError(f"{flag(name)} is for a game of several agents. Leave it out.")
    seed, is_watched = options.seed or 0, bool(options.video or options.render)
    if opponent is None and (spec.has_rivals or options.seat):
        log.info("The other seats play at random. Choose an opponent with --against.")
        opponent = RandomPlayer(seed + 1)
    has_person = isinstance(policy, Human) or isinstance(opponent, Human)
    episodes = options.episodes or (1 if has_person else 100 if spec.has_rivals else 10)
    size = min(episodes, options.games or (1 if is_watched else DEFAULT_GAMES))
    # PettingZoo's text shows all of a game, so it is only for one with no secrets.
    wants_text = has_person and spec.game and not spec.game.mixes_moves
    mode = "rgb_array" if is_watched else "ansi" if wants_text else None
    with seeds.own_globals(seed):
        is_alone = env.single_instance or any(x and x.plays_alone for x in (policy, opponent))
        size = 1 if size == 1 or is_alone or copies_play_alike(spec, env) else size
    with seeds.own_globals(seed), ExitStack() as stack:
        table: Any = stack.enter_context(closing(open_table(spec, env, size, mode)))
        if recorder:
            table.recording = recorder, policy
        exploited = exploitability(table, policy) if options.exploitability else None
        rate = table.frames_per_second
        shown = [video_file(user_path(options.video), rate)] if options.video else []
        shown += [window(env.id, rate)] if options.render else []
        result = play_episodes(
            table, policy, env.id, episodes, seed, opponent=opponent, seat=options.seat,
            viewers=list(map(stack.enter_context, shown)), shows_progress=not has_person,
            **settings,
        )  # fmt: skip
    if recorder:
        recorder.end_episodes()
    result.exploitability = exploited
    return result


def check_trusted(source: Path | None, trained_on: EnvConfig, options: EpisodeOptions) -> None:
    """Check what of the environment the file at `source`, or else a server, would choose."""
    env = environment_for(trained_on, options)
    args = {key: x for key, x in env.args.items() if key not in options.env_arg}
    choices = [] if options.wrapper else [trust.Choice("wrapper", x) for x in env.wrappers]
    if source is None:
        # There is no file to trust, and what a server names can change at any time.
        missing = [f"--env {shlex.quote(env.id)}"] if ":" in env.id and not options.env else []
        if missing := missing + [f"--wrapper {shlex.quote(x.value)}" for x in choices]:
            raise InputError(
                "The model's environment is custom code, and tfrl never imports what a server "
                f"names. If you trust it and have it here, add: {' '.join(missing)}"
            )
    if not trust.is_approved(trust.Choice("env", env.id, trained_on.args)):
        if source and not options.env:
            choices.append(trust.Choice("env", env.id, args))
        elif not trust.are_safe_arguments(env.id, args):
            raise InputError(
                f"{source or 'The server'} gives {env.id} the arguments {args}, which may name a "
                "file or code. If you trust them, repeat them with --env-arg."
            )
    if source:
        trust.check(source, choices)


def environment_for(trained_on: EnvConfig, options: EpisodeOptions) -> EnvConfig:
    env_id = options.env or trained_on.id
    is_same = env_id.rpartition(":")[2] == trained_on.id.rpartition(":")[2]
    return dataclasses.replace(
        trained_on,
        id=env_id,
        args=(trained_on.args if is_same else {}) | options.env_arg,
        wrappers=options.wrapper or trained_on.wrappers,
        max_episode_steps=options.max_episode_steps or trained_on.max_episode_steps,
        game=options.game or (trained_on.game if is_same else None),
    )
