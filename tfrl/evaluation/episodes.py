"""The one loop that plays whole episodes, for any contestant. One agent is a game of one seat."""

import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tfrl.core.env_spec import GameSpec, Observations, score_text
from tfrl.core.errors import InputError, listed
from tfrl.core.measures import columns, means
from tfrl.envs.games.batch import Games, Turns
from tfrl.evaluation.contestants import Contestant
from tfrl.evaluation.results import Evaluation
from tfrl.evaluation.video import Viewer
from tfrl.system import seeds

log = logging.getLogger(__name__)

STEPS_WITHOUT_A_LIMIT = 10_000
_SECONDS_BETWEEN_LINES = 3.0


@dataclass
class _Episode:
    own: list[str]
    """The policy's seats. With none, it has them all."""
    returns: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    moves: Counter[str] = field(default_factory=Counter)
    measures: list[dict[str, float]] = field(default_factory=list)
    trace: int = 0

    def is_own(self, seat: str) -> bool:
        return not self.own or seat in self.own


def play_episodes(
    table: Games,
    policy: Contestant,
    env_id: str,
    episodes: int,
    seed: int,
    *,
    opponent: Contestant | None = None,
    seat: str | None = None,
    viewers: Sequence[Viewer] = (),
    show_every: int = 1,
    max_steps: int | None = None,
    shows_progress: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
    has_enough: Callable[[Evaluation], bool] = lambda _: False,
) -> Evaluation:
    """Play in waves of `table.size`. Viewers see the first environment.

    Episode i has the same seed however many are played at once, and every episode that starts
    counts, so short ones are not favoured.
    """
    contestants = [policy, *filter(None, [opponent])]
    size = 1 if any(x.plays_alone for x in contestants) else table.size
    game, result, due = table.spec, Evaluation(env_id, seed, wave=size), time.monotonic()
    limit = max_steps or max(game.specs[0].time_limit or 0, STEPS_WITHOUT_A_LIMIT)
    for each in contestants:
        each.join(table)
    seatings = _seatings(game, policy, opponent, seat)
    rng = seeds.generator(seed, seeds.Purpose.EVALUATING)
    all_seeds = seeds.environment_seeds(rng, episodes).repeat(len(seatings))[:episodes]
    for start in range(0, episodes, size):
        own_seeds = all_seeds[start : start + size]
        wave = [_Episode(seatings[(start + n) % len(seatings)]) for n in range(len(own_seeds))]
        turns = table.reset(own_seeds)
        for each in contestants:
            each.begin()
        for step in itertools.count():
            if should_stop():
                return result
            if shows_progress and time.monotonic() > due + _SECONDS_BETWEEN_LINES:
                due, score = time.monotonic(), score_text(next(iter(wave[0].returns.values()), 0))
                log.info("Episode %d of %d, step %d: return %s.", start + 1, episodes, step, score)
            is_shown = viewers and step % show_every == 0
            if is_shown and (image := table.render()) is not None:
                for show in viewers:
                    show(image)
            going_on = set().union(*(_note(wave, x) for x in turns))
            if not going_on or step == limit * len(game.seats):
                break
            moves = [_answer(wave, game, n, x, contestants) for n, x in enumerate(turns)]
            turns = table.step(moves, restart=False)
        for index, episode in enumerate(wave):
            _report(result, episode, game, is_cut=index in going_on)
            for each, is_own in zip(contestants, (True, False), strict=False):
                own = [x for x in episode.returns if episode.is_own(x) == is_own]
                each.end(index, own, episode.returns)
        if has_enough(result):
            break
    if result.cut and not max_steps:
        log.warning(
            "%d of %d episodes were cut after %s steps. Give %s a time limit%s.", result.cut,
            episodes, f"{max(result.lengths):,}", env_id,
            ", with --max-episode-steps" * (len(game.seats) == 1),
        )  # fmt: skip
    return result


def _seatings(
    game: GameSpec, policy: Contestant, opponent: Contestant | None, wanted: str | None
) -> list[list[str]]:
    """The seats that the policy takes together, in turn: a side among rivals, and else one."""
    own = [x for x in game.seats if policy.can_play(game.group_of(x))]
    if not own:
        raise InputError(
            f"The policy was made for another game: this has {game.specs[0].summary()}."
        )
    if wanted is not None and not policy.can_play(game.group_of(wanted)):
        raise InputError(f"The policy was not made for the seat {wanted}. It plays {listed(own)}.")
    if opponent is None:
        if others := [x for x in game.seats if x not in own]:
            raise InputError(f"The policy cannot play {listed(others)}. Say who does: --against.")
        return [[]]
    unfilled = {x for x in game.seats if not opponent.can_play(game.group_of(x))}
    sides = [[x for x in side if x in own] for side in game.sides_of([wanted] if wanted else own)]
    if not (seatings := [x for x in sides if unfilled <= {*x}]):
        raise InputError(
            f"The opponent was made for another seat: it cannot play {listed(sorted(unfilled))}."
        )
    return seatings


def _note(wave: list[_Episode], turns: Turns) -> set[int]:
    """Returns the games in which one of these seats must move."""
    going_on, ended = set(), (turns.terminated | turns.truncated).tolist()
    for row, (index, seat) in enumerate(turns.places):
        episode = wave[index]
        episode.returns[seat] += turns.rewards.item(row)
        if not ended[row]:
            going_on.add(index)
        elif episode.is_own(seat):
            episode.measures.append(turns.measures[row])
    return going_on


def _answer(
    wave: list[_Episode], game: GameSpec, group: int, turns: Turns, contestants: list[Contestant]
) -> Observations:
    movers = turns.movers
    places = [turns.places[row] for row in movers.tolist()]
    seen = {name: x[movers] for name, x in turns.observations.items()}
    moves = {x.name: np.zeros((len(places), *x.shape), x.dtype) for x in game.specs[group].actions}
    for contestant, is_own in zip(contestants, (True, False), strict=False):
        if rows := [n for n, (index, x) in enumerate(places) if wave[index].is_own(x) == is_own]:
            part = seen if len(rows) == len(places) else {k: x[rows] for k, x in seen.items()}
            for name, values in contestant.moves(group, [places[n] for n in rows], part).items():
                moves[name][rows] = values
    for (index, seat), *arrays in zip(places, *seen.values(), *moves.values(), strict=True):
        episode = wave[index]
        episode.moves[seat] += 1
        episode.trace = hash((episode.trace, episode.returns[seat], *[x.tobytes() for x in arrays]))
    return moves


def _report(result: Evaluation, episode: _Episode, game: GameSpec, is_cut: bool) -> None:
    result.cut += is_cut
    result.traces.append(hash((episode.trace, *episode.returns.values())))
    result.measures.append(means(columns(episode.measures)))
    result.lengths.append(max(episode.moves[x] for x in episode.own or episode.moves))
    result.seats += [", ".join(episode.own)] * bool(episode.own)
    if not (episode.own and game.has_rivals):
        result.returns.append(float(np.mean([*episode.returns.values()])))
        return
    mine, margin, points = game.outcome(episode.own[0], episode.returns)
    result.returns.append(mine)
    result.margins.append(margin)
    result.points.append(
        None if is_cut or episode.returns.keys().isdisjoint(episode.own) else points
    )
