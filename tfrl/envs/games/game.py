"""One running game, whichever library has its rules."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from gymnasium import Space


class Turn(NamedTuple):
    """A seat that must move now, or whose episode has ended."""

    seat: str
    observation: Any
    """It may be None at an ending."""
    mask: Any
    reward: float
    """All that the seat was paid since its last move, whoever moved meanwhile."""
    terminated: bool = False
    truncated: bool = False
    info: Mapping[str, Any] = {}


class Game(Protocol):
    """A game is over when a step leaves no seat to move."""

    frames_per_second: float

    def seats(self) -> list[str]:
        """After a reset. Others may join, if they have the spaces of one of these."""
        ...

    def spaces(self, seat: str) -> tuple[Space, Space]:
        """Of its observations, without any mask, and of its actions."""
        ...

    def reset(self, seed: int | None) -> list[Turn]: ...

    def step(self, actions: dict[str, Any]) -> list[Turn]: ...

    def last_rewards(self) -> Mapping[str, float]:
        """What the last step alone paid each seat."""
        ...

    def is_team(self) -> bool | None:
        """Whether all seats want the same, if the rules say."""
        ...

    def has_secrets(self) -> bool | None:
        """Whether a seat moves without knowing all that another does, if the rules say."""
        ...

    def views(self) -> list[Any]:
        """What each seat sees now."""
        ...

    def text(self, seat: str) -> str | None:
        """The game as this seat may see it, if it has words for that."""
        ...

    def move_name(self, seat: str, action: int) -> str: ...

    def render(self) -> Any: ...

    def close(self) -> None: ...
