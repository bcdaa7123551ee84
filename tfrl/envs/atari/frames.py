"""From an Atari screen to an observation. Pixels stay uint8; stacked frames are the last axis.

A style keeps whatever history it needs for each game of a batch. `rows` says which games the
screens belong to.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from tfrl.envs.atari.pong import screen
from tfrl.envs.atari.pong.court import Court
from tfrl.envs.atari.pong.motion import Motion


class Frames(Protocol):
    emulator_settings: dict[str, Any]
    shape: list[int]
    stack: int
    actions: tuple[int, ...] | None
    """The game's actions that the agent may take, if not all of them."""

    def start(self, rows: Any, screens: np.ndarray) -> np.ndarray: ...

    def push(self, rows: Any, screens: np.ndarray, actions: np.ndarray) -> np.ndarray: ...


class Stacked:
    """The last few frames, oldest first. A new game repeats its first frame."""

    def __init__(
        self,
        games: int,
        shape: list[int],
        emulator_settings: dict[str, Any],
        prepare: Callable[[np.ndarray], np.ndarray] = np.asarray,
        actions: tuple[int, ...] | None = None,
    ) -> None:
        self.shape, self.stack = shape, shape[-1]
        self.emulator_settings = emulator_settings
        self.actions = actions
        self._prepare = prepare
        # A pixel's whole stack is one little-endian integer, so pushing a frame is one shift.
        self._history = np.zeros((games, *shape[:-1]), f"<u{self.stack}")

    def start(self, rows: Any, screens: np.ndarray) -> np.ndarray:
        stacks = np.repeat(self._prepare(screens)[..., None], self.stack, axis=-1)
        self._history[rows] = stacks.view(self._history.dtype)[..., 0]
        return stacks

    def push(self, rows: Any, screens: np.ndarray, actions: np.ndarray) -> np.ndarray:
        newest = self._prepare(screens).astype(self._history.dtype) << 8 * (self.stack - 1)
        self._history[rows] = history = newest | self._history[rows] >> 8
        return history[..., None].view(np.uint8)


_STANDARD = {"img_height": 84, "img_width": 84, "maxpool": True}

FRAME_STYLES: dict[str, Callable[[int], Frames]] = {
    "standard": lambda games: Stacked(games, [84, 84, 4], _STANDARD),
    "pong-court": Court,
    "pong-court-fire": lambda games: Court(games, screen.WITH_FIRE),
    "pong-motion": lambda games: Motion(games, screen.STAY_UP_DOWN + screen.WITH_FIRE),
    "pong-motion-fire": lambda games: Motion(games, screen.WITH_FIRE),
    "karpathy-binary": lambda games: Stacked(
        games, [80, 80, 2], screen.FULL_SCREEN, screen.binary_court, (1, 2, 3)
    ),
    "karpathy-grey": lambda games: Stacked(
        games, [80, 80, 2], screen.FULL_SCREEN, screen.grey_court
    ),
}
