"""What kind of game it is, where its rules do not say: found from a little random play."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from tfrl.core.env_spec import EnvConfig, EnvSpec, GameSpec, Observations, batch_size
from tfrl.core.errors import InputError
from tfrl.envs.games.batch import GameBatch, Place
from tfrl.envs.games.sides import sides_from
from tfrl.envs.validation import blamed_on

_EPISODES, _TURNS, _MAX_ROUNDS = 150, 3000, 8


def with_traits(config: EnvConfig, batch: GameBatch) -> GameSpec:
    """The user's word counts first, and then that of the rules."""
    seats, declared = np.array(batch.spec.seats), batch.games[0].is_team()
    is_team = config.game == "team" if config.game else True if len(seats) == 1 else declared
    play, partners = _RandomPlay(batch), []
    with blamed_on(config.id):
        for _ in range(_MAX_ROUNDS):  # Only thin evidence takes more than one.
            is_known = declared is not None and (is_team or len(seats) == 2)
            play.more(_TURNS // 20 if is_known else _TURNS)
            if is_team or is_known:
                break
            sides, has_rival = sides_from(play.episodes, is_zero_sum=declared is False)
            partners = [seats[sides == x].tolist() for x in np.flatnonzero(np.bincount(sides) > 1)]
            if has_rival.all() or not sides.any():
                break
    if is_team is None and sides.any() and not has_rival.any():
        raise InputError(
            f"Cannot tell who is with whom in {config.id}: in {len(play.episodes)} random games, "
            f"the rewards of {seats[0]} and {seats[sides.argmax()]} moved neither together nor "
            "apart. Add --game team, --game rivals if they see all, or --game secrets."
        )
    has_secrets = config.game == "secrets" if config.game else play.has_secrets
    specs = [replace(x, time_limit=play.limit or None) for x in batch.spec.specs]
    game = replace(batch.spec, specs=specs)
    if not (has_rival.any() if is_team is None else not is_team):
        return game
    partners = [x for x in partners if len(x) < len(seats)]
    return replace(game, has_rivals=True, mixes_moves=bool(has_secrets), partners=partners)


def random_moves(
    spec: EnvSpec, observations: Observations, rng: np.random.Generator, is_shared: bool = False
) -> Observations:
    """Uniform over what is legal. The rows may share one draw."""
    rows, moves, start = batch_size(observations), {}, 0
    draws, masks = 1 if is_shared else rows, spec.legal(observations)
    for leaf in spec.actions:
        low, high = leaf.bounds()
        if leaf.kind == "box":
            first = np.where(np.isfinite(low), low, np.minimum(high, 1) - 2)
            values = rng.uniform(
                first, np.where(np.isfinite(high), high, first + 2), (draws, leaf.size)
            )
        else:
            picks = []
            for count in leaf.choices():
                legal = 1 if masks is None else masks[:, start : start + count]
                picks.append(((1 + rng.random((draws, count))) * legal).argmax(axis=1))
                start += count
            values = np.take(leaf.ids, picks).T if leaf.ids else np.stack(picks, axis=1) + low
        moves[leaf.name] = np.resize(values.astype(leaf.dtype), (rows, *leaf.shape))
    return moves


class _RandomPlay:
    def __init__(self, batch: GameBatch) -> None:
        self._batch, self._game, self._rng = batch, batch.games[0], np.random.default_rng(0)
        self._others_saw: dict[Any, int] = {}
        self.episodes: list[np.ndarray] = []
        """The rewards of each, [steps, seats]."""
        self.has_secrets = self._game.has_secrets()
        """If the rules do not say: whether one view of a mover's went with two of another's."""
        self.limit = 0

    def more(self, turns: int) -> None:
        """Pairs of episodes from one seed, for about this many turns."""
        for _ in range(_EPISODES // 2):
            seed = np.array([len(self.episodes)])
            if (turns := turns - self._episode(seed) - self._episode(seed)) <= 0:
                break

    def _episode(self, seed: np.ndarray) -> int:
        batch, lengths, rewards = self._batch, Counter[Place](), list[Any]()
        turns = batch.reset(seed)
        while any(len(x.movers) for x in turns) and (lengths.total() < _TURNS // 2 or not rewards):
            moves = []
            for spec, own in zip(batch.spec.specs, turns, strict=True):
                seen = {name: x[own.movers] for name, x in own.observations.items()}
                moves.append(random_moves(spec, seen, self._rng))
                lengths.update(own.places[row] for row in own.movers)
                if self.has_secrets is None and len(own.movers):
                    view, views = (
                        (own.places[own.movers[0]], _digest(seen)),
                        _digest(self._game.views()),
                    )
                    self.has_secrets = self._others_saw.setdefault(view, views) != views or None
            turns, paid = batch.step(moves, restart=False), self._game.last_rewards()
            rewards.append([np.asarray(paid.get(seat, 0)).item() for seat in batch.spec.seats])
            cut = [lengths[x.places[row]] for x in turns for row in np.flatnonzero(x.truncated)]
            self.limit = max([self.limit, *cut])
        self.episodes.append(np.array(rewards, float))
        return lengths.total()


def _digest(seen: Any) -> int:
    if isinstance(seen, dict | list | tuple):
        return hash(tuple(map(_digest, seen.values() if isinstance(seen, dict) else seen)))
    return hash(np.asarray(seen).tobytes())
