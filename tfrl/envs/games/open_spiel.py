"""An OpenSpiel game as a `Game`. Shimmy's adapter cuts poker short and pays losers twice."""

import random
from contextlib import suppress
from typing import Any

import numpy as np
import pyspiel
from gymnasium import Space, spaces

from tfrl.core.errors import InputError, suggest
from tfrl.envs.games.game import Turn
from tfrl.system.runtime import held_back_stderr

_Type = pyspiel.GameType
_CHANCE, _TERMINAL = int(pyspiel.PlayerId.CHANCE), int(pyspiel.PlayerId.TERMINAL)


class OpenSpielGame:
    frames_per_second: float = 1

    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        self.rules = rules = _load(name, parameters)
        kind = rules.get_type()
        self._recalls = kind.provides_information_state_tensor
        self._size = 0
        # A game may declare a tensor that it lacks.
        with suppress(pyspiel.SpielError), held_back_stderr(show_on_error=False):
            sized = (
                rules.information_state_tensor_size
                if self._recalls
                else rules.observation_tensor_size
            )
            self._size = sized()
        if kind.dynamics == _Type.Dynamics.MEAN_FIELD or not self._size:
            raise InputError(f"OpenSpiel shows a player of {name} no tensor. Choose another game.")
        # Some games deal from a generator of their own, which is seeded as they are loaded.
        takes_seed = "rng_seed" in kind.parameter_specification and "rng_seed" not in parameters
        self._seeded = (lambda x: _load(name, parameters | {"rng_seed": x})) if takes_seed else None
        self._seats = [f"player_{player}" for player in range(rules.num_players())]
        self._random = random.Random(0)

    def seats(self) -> list[str]:
        return self._seats

    def spaces(self, seat: str) -> tuple[Space, Space]:
        seen = spaces.Box(-np.inf, np.inf, (self._size,), np.float32)
        return seen, spaces.Discrete(self.rules.num_distinct_actions())

    def reset(self, seed: int | None) -> list[Turn]:
        if seed is not None:
            self._random.seed(seed)
            self.rules = self._seeded(seed) if self._seeded else self.rules
        self.state, self._paid = self.rules.new_initial_state(), [0.0] * len(self._seats)
        return self._turns()

    def step(self, actions: dict[str, Any]) -> list[Turn]:
        if self.state.is_simultaneous_node():
            self.state.apply_actions([actions.get(x, pyspiel.INVALID_ACTION) for x in self._seats])
        else:
            self.state.apply_action(*actions.values())
        return self._turns()

    def tensor(self, state: Any, player: int) -> list[float]:
        """What a policy sees: all that the player knows, where the game can give that."""
        seen = state.information_state_tensor if self._recalls else state.observation_tensor
        return seen(player)

    def last_rewards(self) -> dict[str, float]:
        return dict(zip(self._seats, self.state.rewards(), strict=True))

    def is_team(self) -> bool | None:
        utility = self.rules.get_type().utility
        if len(self._seats) == 1 or utility == _Type.Utility.IDENTICAL:
            return True
        return None if utility == _Type.Utility.GENERAL_SUM else False

    def has_secrets(self) -> bool | None:
        kind = self.rules.get_type()
        is_open = kind.information == _Type.Information.PERFECT_INFORMATION
        return not (is_open and kind.dynamics == _Type.Dynamics.SEQUENTIAL)

    def views(self) -> list[Any]:
        return []

    def text(self, seat: str) -> str | None:
        kind, player = self.rules.get_type(), self._seats.index(seat)
        if not self.has_secrets():
            return str(self.state)
        if kind.provides_information_state_string:
            return str(self.state.information_state_string(player))
        return self.state.observation_string(player) if kind.provides_observation_string else None

    def move_name(self, seat: str, action: int) -> str:
        return str(self.state.action_to_string(self._seats.index(seat), action))

    def render(self) -> Any:
        raise InputError("OpenSpiel's games draw no image. Leave out --video and --render.")

    def close(self) -> None:
        pass

    def _turns(self) -> list[Turn]:
        state, paid = self.state, self._paid
        while (mover := state.current_player()) == _CHANCE:
            outcomes, chances = zip(*state.chance_outcomes(), strict=True)
            state.apply_action(self._random.choices(outcomes, chances)[0])
        returns = state.returns()
        if mover == _TERMINAL:
            seats = enumerate(self._seats)
            return [Turn(seat, None, None, returns[n] - paid[n], True) for n, seat in seats]
        turns = []
        for player in [mover] if mover >= 0 else filter(state.legal_actions, range(len(paid))):
            seen, mask = self.tensor(state, player), state.legal_actions_mask(player)
            turns.append(Turn(self._seats[player], seen, mask, returns[player] - paid[player]))
            paid[player] = returns[player]
        return turns


def _load(name: str, parameters: dict[str, Any]) -> Any:
    known = pyspiel.registered_names()
    if name not in known:
        raise InputError(
            f"OpenSpiel has no game '{name}'.{suggest(name, known)} Give parameters as --env-arg."
        )
    try:
        with held_back_stderr(show_on_error=False):
            return pyspiel.load_game(name, parameters)
    except (pyspiel.SpielError, TypeError) as error:
        raise InputError(f"OpenSpiel cannot load {name}: {' '.join(str(error).split())}") from None
