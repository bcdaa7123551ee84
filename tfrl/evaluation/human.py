"""A person at the terminal, as a seat in a game."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import Observations, score_text
from tfrl.core.errors import InputError, suggest
from tfrl.envs.games.batch import Place
from tfrl.evaluation.contestants import Contestant

_SYMBOLS = "XO#@"


class Human(Contestant):
    plays_alone = True

    def join(self, table: Any) -> None:
        if any(x.action.kind != "discrete" or x.action.shape for x in table.spec.specs):
            raise InputError("A person can play only where a move is one Discrete choice.")
        if sys.stdin is None or sys.stdin.closed:
            raise InputError("A person types moves on standard input, which is closed. Open it.")
        with suppress(AttributeError, OSError):  # It is no file, or has been read from.
            sys.stdin.reconfigure(errors="replace")  # type: ignore[union-attr]
        self._spec, self._game = table.spec, getattr(table, "games", [None])[0]

    def moves(self, group: int, places: list[Place], seen: Observations) -> Observations:
        game, leaf, chosen = self._game, self._spec.specs[group].action, []
        for row, (_, seat) in enumerate(places):
            own = {name: x[row] for name, x in seen.items()}
            legal = np.flatnonzero(own.pop(MASK, np.ones(leaf.choices()))) + leaf.bounds()[0][0]
            _say(f"\n{(game and game.text(seat)) or _drawn(own)}")
            names = {x: game.move_name(seat, x) if game else str(x) for x in map(int, legal)}
            chosen.append(_ask(seat or "the agent", names))
        return {"action": np.array(chosen)}

    def end(self, game: int, seats: list[str], returns: Mapping[str, float]) -> None:
        if seats and self._spec.has_rivals:
            mine, _, points = self._spec.outcome(seats[0], returns)
            verdict = {1: "You won", 0.5: "It is a draw", 0: "You lost"}[points]
            board = self._game.text(seats[0])
            _say(f"\n{board}\n" * bool(board) + f"{verdict}, with a return of {score_text(mine)}.")


def _ask(seat: str, names: dict[int, str]) -> int:
    """A move has its name and its number, but no word that could mean another move."""
    moves, numbers = {x: n for n, x in names.items()}, {str(n): n for n in names}
    listing = ", ".join(x if x == str(n) else f"{n} for {x}" for n, x in names.items())
    if len(moves) < len(names):
        moves = numbers
    elif any(x.lstrip("-").isdigit() for x in moves):
        listing = ", ".join(moves)
    else:
        # Case counts in notation: bxc3 is a pawn's move, and Bxc3 a bishop's.
        moves = numbers | {x.lower(): n for x, n in moves.items() if x.isalpha()} | moves
    while True:
        _say(f"Your move as {seat} ({listing}): ", end="")
        word = (line := sys.stdin.readline()).strip()
        if (key := word.lower() if word.isalpha() and word not in moves else word) in moves:
            return moves[key]
        if not line or key in ("q", "quit"):
            _say("\nThe game was left unfinished.")
            raise KeyboardInterrupt
        _say(f"{word!r:.40} is not a legal move.{suggest(word, moves)} Type one, or q to leave.")


def _drawn(leaves: Observations) -> str:
    """A few planes of zeros and ones are taken for a board, with a kind of piece on each."""
    first, *others = leaves.values()
    is_planes = first.ndim == 3 and first.shape[2] <= len(_SYMBOLS) and np.isin(first, (0, 1)).all()
    if others or not is_planes:
        return "\n".join(f"{name}: {values}" for name, values in leaves.items())
    cells = np.where(first.any(axis=2), np.array(list(_SYMBOLS))[first.argmax(axis=2)], ".")
    return "\n".join(map(" ".join, cells))


def _say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)
