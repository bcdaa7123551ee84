"""Self-play as a source of ordinary rollouts, so that agents need not know of games.

A seat's transition runs from its move to its next turn, and has all that it was paid between.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfrl.core.array_spec import MEMORY, SEAT
from tfrl.core.env_spec import Observations
from tfrl.core.errors import RunError
from tfrl.core.measures import columns
from tfrl.envs.games.batch import Games, Place, Turns
from tfrl.experience.packing import Steps, packed
from tfrl.experience.rollout import Request, Rollout
from tfrl.system.seeds import environment_seeds

_NONE = -1


class GameCollector:
    """Each group of seats is played by its own `Explorer`, and gets rollouts of its own."""

    def __init__(self, games: Games, explorers: Sequence[Any], rng: np.random.Generator) -> None:
        self.envs, self._explorers = games, explorers
        self._groups = [
            _Group(explorer, games.size * len(seats), rng)
            for explorer, seats in zip(explorers, games.spec.groups, strict=True)
        ]
        self._turns = games.reset(environment_seeds(rng, games.size))

    def collect(self, request: Request) -> Rollout:
        """Of the first group that has `request.steps` transitions for each of its seats."""
        for explorer in self._explorers:
            explorer.begin(request)
        while True:
            for index, group in enumerate(self._groups):
                if group.complete >= request.steps * group.width:
                    return group.rollout(request.steps, index)
            moves = list(map(_Group.answer, self._groups, self._turns))
            self._turns = self.envs.step(moves, restart=True)

    def close(self) -> None:
        self.envs.close()


@dataclass
class _Episode:
    """Of one seat."""

    number: int
    last_move: int = _NONE
    """Its row in the table."""
    score: float = 0.0
    length: int = 0
    memory: Any = 0.0


class _Group:
    """A table with a row for each turn. A turn completes the transition of its `previous` move."""

    def __init__(self, explorer: Any, width: int, rng: np.random.Generator) -> None:
        self._explorer, self.width, self._rng = explorer, width, rng
        self._episodes: dict[Place, _Episode] = {}
        self._ended: list[tuple[_Episode, dict[str, float]]] = []
        self._parts: list[dict[str, np.ndarray]] = []
        self._rows = self._begun = self.complete = 0
        self._leaves: list[str] = []
        example = explorer.explore(explorer.blank, np.zeros((1, explorer.noise_size), np.float32))
        self._no_outputs = [_first(x, 0) for x in example]

    def answer(self, turns: Turns) -> Observations:
        """Note the turns, and choose a move for each that needs one."""
        episodes, previous = self._follow(turns)
        seen, movers = dict(turns.observations), turns.movers
        if (spec := self._explorer.spec).leaf(SEAT):
            seen[SEAT] = spec.seat_numbers([seat for _, seat in turns.places])
        if memory := self._explorer.memory:
            seen[MEMORY] = np.zeros((len(episodes), *memory.shape), memory.dtype)
            for row, episode in enumerate(episodes):
                seen[MEMORY][row] = episode.memory
        self._leaves = list(seen)
        moves, actions, log_probs, *memories = self._explore(seen, movers)
        for row, remembered in zip(movers.tolist(), *memories, strict=True) if memories else ():
            episodes[row].memory = remembered
        self._parts.append(
            seen
            | {
                "previous": previous,
                "episode": np.array([episode.number for episode in episodes], np.int64),
                "actions": _spread(actions, movers, len(episodes)),
                "log_probs": _spread(log_probs, movers, len(episodes)),
                "rewards": turns.rewards,
                "terminated": turns.terminated,
                "truncated": turns.truncated,
            }
        )
        self._rows += len(episodes)
        self.complete += int(np.count_nonzero(previous != _NONE))
        return moves if isinstance(moves, dict) else {"action": moves}

    def rollout(self, steps: int, group: int) -> Rollout:
        """The oldest transitions. The rest wait, so that every rollout has one size."""
        table = {name: np.concatenate([x[name] for x in self._parts]) for name in self._parts[0]}
        after = np.flatnonzero(table["previous"] != _NONE)[: steps * self.width]
        after = after[table["episode"][after].argsort(stable=True)]
        before = table["previous"][after]
        choices = (table[name][before] for name in ("actions", "log_probs"))
        outcomes = (table[name][after] for name in ("rewards", "terminated", "truncated"))
        ended, self._ended = self._ended, []
        table["previous"][after] = _NONE
        self.complete -= len(after)
        self._keep_what_is_open(table)
        return packed(
            {name: table[name] for name in self._leaves},
            Steps(before, after, *choices, *outcomes),
            self.width,
            episode_returns=np.array([episode.score for episode, _ in ended], np.float64),
            episode_lengths=np.array([episode.length for episode, _ in ended], np.int64),
            episode_info=columns([measures for _, measures in ended]),
            group=np.array(group),
        )

    def _follow(self, turns: Turns) -> tuple[list[_Episode], np.ndarray]:
        """Each turn's episode, and the row of the move that it answers."""
        episodes, previous = [], []
        ends = (turns.terminated | turns.truncated).tolist()
        for row, (place, reward) in enumerate(
            zip(turns.places, turns.rewards.tolist(), strict=True)
        ):
            if (episode := self._episodes.get(place)) is None:
                self._begun += 1
                episode = self._episodes[place] = _Episode(self._begun)
            episodes.append(episode)
            previous.append(episode.last_move)
            episode.score += reward
            if ends[row]:
                self._ended.append((self._episodes.pop(place), turns.measures[row]))
            else:
                episode.last_move, episode.length = self._rows + row, episode.length + 1
        return episodes, np.array(previous, np.int64)

    def _explore(self, seen: Observations, movers: np.ndarray) -> list[Any]:
        if not len(movers):
            return self._no_outputs
        # Padded to a power of two, since each size of batch is traced anew.
        rows = np.resize(movers, 1 << (len(movers) - 1).bit_length())
        noise = self._rng.random((len(rows), self._explorer.noise_size), np.float32)
        outputs = self._explorer.explore({name: x[rows] for name, x in seen.items()}, noise)
        if not np.isfinite(outputs[1]).all():
            raise RunError("The policy chose a NaN or infinite action. Lower --learning-rate.")
        return [_first(x, len(movers)) for x in outputs]

    def _keep_what_is_open(self, table: dict[str, np.ndarray]) -> None:
        previous = table["previous"]
        waiting = np.flatnonzero(previous != _NONE)
        open_moves = np.array([x.last_move for x in self._episodes.values()], np.int64)
        kept = np.unique(np.concatenate([waiting, previous[waiting], open_moves]))
        part = {name: x[kept] for name, x in table.items()}
        moved = np.searchsorted(kept, part["previous"])
        part["previous"] = np.where(part["previous"] == _NONE, _NONE, moved)
        for episode, row in zip(
            self._episodes.values(), kept.searchsorted(open_moves), strict=True
        ):
            episode.last_move = int(row)
        self._parts, self._rows = [part], len(kept)


def _first(values: Any, count: int) -> Any:
    return {k: x[:count] for k, x in values.items()} if isinstance(values, dict) else values[:count]


def _spread(values: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """With zeros for the turns that were endings."""
    spread = np.zeros((count, *values.shape[1:]), values.dtype)
    spread[rows] = values
    return spread
