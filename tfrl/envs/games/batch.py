"""A batch of games. Its turns are arrays, one set for each group of seats that share spaces."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfrl.core.array_spec import MASK, nested
from tfrl.core.env_spec import EnvConfig, EnvSpec, GameSpec, Observations
from tfrl.core.errors import InputError, RunError
from tfrl.core.limits import MAX_SEATS
from tfrl.core.measures import measures_of
from tfrl.envs.calling import call_each
from tfrl.envs.games.game import Game, Turn
from tfrl.envs.gym_batch import one_by_one
from tfrl.envs.spaces import spec_of
from tfrl.envs.validation import StepValidator, blamed_on

Place = tuple[int, str]
"""A game's index in its batch, and a seat."""
Moves = list[Observations]
"""For each group, the leaves of an action for each of its turns that has not ended."""


class Turns(NamedTuple):
    """A group's turns. A seat's ending comes before its first turn in the next episode."""

    places: list[Place]
    observations: Observations
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    measures: list[dict[str, float]]

    @property
    def movers(self) -> np.ndarray:
        return np.flatnonzero(~(self.terminated | self.truncated))


class Games(Protocol):
    spec: GameSpec
    size: int
    frames_per_second: float

    def reset(self, seeds: np.ndarray) -> list[Turns]:
        """Start as many games as there are seeds."""
        ...

    def step(self, moves: Moves, restart: bool) -> list[Turns]: ...

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]: ...

    def render(self) -> np.ndarray | None:
        """The first game, if its last step gave a turn."""
        ...

    def close(self) -> None: ...


class LateMask(InputError):
    """A game showed a mask, and its spec has none."""


class GameBatch:
    def __init__(self, config: EnvConfig, games: list[Game]) -> None:
        self._config, self.games, self.size = config, games, len(games)
        self._groups: dict[str, int] = {}
        self._spaces: list[Any] = []
        self.frames_per_second, self._first_has_turn = games[0].frames_per_second, True
        with blamed_on(config.id):
            self._has_masks = (
                any(x.mask is not None for x in games[0].reset(0)) or config.action_mask
            )
            if not 0 < len(seats := games[0].seats()) <= MAX_SEATS:
                raise InputError(
                    f"{config.id} must have 1 to {MAX_SEATS} agents, not {len(seats)}."
                )
            for seat in seats:
                if (spaces := games[0].spaces(seat)) not in self._spaces:
                    self._spaces.append(spaces)
                self._groups[seat] = self._spaces.index(spaces)
        groups = [[x for x in seats if self._groups[x] == n] for n in range(len(self._spaces))]
        self.spec = GameSpec(groups, [self._spec_of(*spaces) for spaces in self._spaces])
        self._validators = [StepValidator(config.id, spec) for spec in self.spec.specs]
        self._blanks = list(map(_blank, self.spec.specs))
        self._movers: list[list[Place]] = []
        self._playing: list[set[str]] = []

    def reset(self, seeds: np.ndarray) -> list[Turns]:
        self._playing = [set() for _ in seeds]
        with blamed_on(self._config.id):
            started = [(n, self._start(n, int(seed))) for n, seed in enumerate(seeds)]
            return self._arrays(started)

    def step(self, moves: Moves, restart: bool) -> list[Turns]:
        by_game: dict[int, dict[str, Any]] = {}
        for spec, places, leaves in zip(self.spec.specs, self._movers, moves, strict=True):
            actions = one_by_one(spec, leaves) if places else []
            for (game, seat), action in zip(places, actions, strict=True):
                by_game.setdefault(game, {})[seat] = action
        results = []
        with blamed_on(self._config.id):
            for game, own in by_game.items():
                results.append((game, turns := self.games[game].step(own)))
                if not self._goes_on(game, turns) and restart:
                    results.append((game, self._start(game, None)))
            return self._arrays(results)

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        envs = [getattr(game, "env", game) for game in self.games]
        return call_each(self._config.id, envs, method, args, keywords)

    def render(self) -> np.ndarray | None:
        with blamed_on(self._config.id):
            return (
                self._validators[0].image(self.games[0].render()) if self._first_has_turn else None
            )

    def close(self) -> None:
        for game in self.games:
            game.close()

    def _spec_of(self, observations: Any, actions: Any) -> EnvSpec:
        spec = spec_of(observations, actions, replace(self._config, action_mask=False))
        has_mask = bool(self._has_masks and spec.choices)
        return spec_of(observations, actions, replace(self._config, action_mask=has_mask))

    def _start(self, game: int, seed: int | None) -> list[Turn]:
        if not self._goes_on(game, turns := self.games[game].reset(seed)):
            raise RunError(f"The environment {self._config.id} has no agent to move after a reset.")
        return turns

    def _goes_on(self, game: int, turns: list[Turn]) -> bool:
        playing, goes_on = self._playing[game], False
        for turn in turns:
            if turn.terminated or turn.truncated:
                playing.discard(turn.seat)
            else:
                playing.add(turn.seat)
                goes_on = True
        if playing and not goes_on:
            raise RunError(
                f"The environment {self._config.id} breaks PettingZoo's rules: {min(playing)} left "
                "its `agents` with no last turn. Set its termination, and let it step with None."
            )
        return goes_on

    def _arrays(self, results: Iterable[tuple[int, list[Turn]]]) -> list[Turns]:
        grouped: list[list[tuple[int, Turn]]] = [[] for _ in self._spaces]
        for game, turns in results:
            for turn in turns:
                group = self._groups.get(turn.seat)
                grouped[self._joined(game, turn.seat) if group is None else group].append(
                    (game, turn)
                )
        batches = [self._of_group(group, turns) for group, turns in enumerate(grouped)]
        self._first_has_turn = any(game == 0 for x in batches for game, _ in x.places)
        self._movers = [[x.places[row] for row in x.movers.tolist()] for x in batches]
        return batches

    def _joined(self, game: int, seat: str) -> int:
        if (spaces := self.games[game].spaces(seat)) not in self._spaces:
            raise RunError(
                f"{seat} joined {self._config.id} with spaces that no other agent has. List it in "
                "`possible_agents`."
            )
        return self._spaces.index(spaces)

    def _of_group(self, group: int, entries: list[tuple[int, Turn]]) -> Turns:
        spec, validator, count = self.spec.specs[group], self._validators[group], len(entries)
        turns = [turn for _, turn in entries]
        terminated = np.array([turn.terminated for turn in turns], bool)
        truncated = np.array([turn.truncated for turn in turns], bool)
        rewards = _numbers([turn.reward for turn in turns], validator)
        ended = terminated | truncated
        leaves = {name: x.repeat(count, axis=0) for name, x in self._blanks[group].items()}
        # Nothing looks past a termination, so what a game shows there does not matter.
        hidden = terminated | truncated & np.array([x.observation is None for x in turns], bool)
        shown = np.flatnonzero(~hidden).tolist()
        if shown:
            seen = _stacked(spec, [turns[n].observation for n in shown])
            for name, values in validator.inputs(seen, (len(shown),)).items():
                leaves[name][shown] = values
        masked = [n for n in shown if turns[n].mask is not None]
        if masked and spec.choices and MASK not in leaves:
            raise LateMask(
                f"{self._config.id} shows a mask, and its first turns had none. Use "
                "--action-mask, in training too, or show one from the start."
            )
        if MASK in leaves:
            if masked:
                masks = [turns[n].mask for n in masked]
                is_flat = not isinstance(masks[0], tuple | Mapping)
                joined = np.array(masks if is_flat else list(map(validator.mask, masks)))
                leaves[MASK][masked] = validator.mask(joined, (len(masked),))
            if count and (stuck := spec.nothing_legal(leaves[MASK]) & ~ended).any():
                raise RunError(
                    f"In {self._config.id}, {turns[stuck.argmax()].seat} must move and has no "
                    "legal move. End its episode there, skip its turn, or make passing legal."
                )
        if count:
            validator.check(leaves, ended)
        measures = [
            measures_of(x.info) if x.info and (x.terminated or x.truncated) else {} for x in turns
        ]
        places = [(game, turn.seat) for game, turn in entries]
        return Turns(places, leaves, rewards, terminated, truncated, measures)


def _blank(spec: EnvSpec) -> Observations:
    """A batch of one observation within the space, in which every move is legal."""
    return {
        x.name: np.clip(x.role == "mask", *x.bounds()).astype(x.dtype).reshape(1, *x.shape)
        for x in spec.observations
    }


def _numbers(rewards: list[Any], validator: StepValidator) -> np.ndarray:
    if not all(type(x) is float or type(x) is int for x in rewards):
        rewards = [validator.scalars(x, "reward")[0] for x in rewards]
    validator.require_finite(numbers := np.array(rewards, np.float64), "reward")
    return numbers


def _stacked(spec: EnvSpec, observations: list[Any]) -> Any:
    """From a list of nested observations to nested lists."""
    parts = {}
    for leaf in spec.inputs:
        parts[leaf.name] = observations
        for key in leaf.path:
            parts[leaf.name] = [each[key] for each in parts[leaf.name]]
    return nested(spec.inputs, parts)
