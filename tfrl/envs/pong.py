"""Pong's screen: where the court is, and what its grey levels mean."""

from typing import Any

import numpy as np

FULL_SCREEN = {"img_height": 210, "img_width": 160, "maxpool": False}
BACKGROUND = 87
STAY_UP_DOWN = (1, 4, 5)
"""Each with the button held, which speeds up the ball that the paddle returns."""


def grey_court(screens: np.ndarray) -> np.ndarray:
    """80x80: every second pixel of the court."""
    return screens[:, 35:195:2, ::2]


def binary_court(screens: np.ndarray) -> np.ndarray:
    """80x80: the ball and the paddles white, and all else black."""
    # The first frames of a game have another background, which is also darker than this.
    return (grey_court(screens) > 120).view(np.uint8) * np.uint8(255)


def _blur_onto(knots: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """[knots, positions]: share each pixel between its two nearest knots, so no detail is lost."""
    return np.array([np.interp(positions, knots, row) for row in np.eye(len(knots))], np.float32)


def _foveated(even: np.ndarray, strength: float) -> np.ndarray:
    """Move points of [-1, 1] closer together near 0."""
    warped: np.ndarray = np.sinh(strength * even) / np.sinh(strength)
    return warped


class Court:
    """The court in 21x12 blurred cells, which a small dense network learns from quickly.

    Ten columns cover the court, finest near the agent's side, and the paddles have one each.
    Channels 0-2 are the last three frames, scrolled so that the agent's paddle is in the middle
    row. Channels 3-4 are the last two frames, unscrolled. Channel 5 marks the scrolled walls
    and the last action, since the paddle coasts.
    """

    emulator_settings = {"img_height": 105, "img_width": 80, "maxpool": False}
    shape = [21, 12, 6]
    stack = 1
    actions: tuple[int, ...] | None = STAY_UP_DOWN

    # In the half-size screen.
    _COURT = slice(17, 97)
    _PADDLE_COLUMNS = [8, 9, 70, 71]
    _PADDLE_HEIGHT = 8
    _PADDLE_BRIGHTNESS, _BALL_BRIGHTNESS = 147 - BACKGROUND, 236 - BACKGROUND

    def __init__(self, games: int) -> None:
        pixels, even = np.arange(80) + 0.5, np.linspace(-1, 1, 21)
        column_knots = 74 - 68 * _foveated(np.linspace(1, 0, 10), 1.5)
        # The ball is two pixels' worth of brightness, and fills one cell at most.
        self._columns = _blur_onto(column_knots, pixels).T * (255 / 2 / self._BALL_BRIGHTNESS)
        self._rows = _blur_onto(40 + 40 * even, pixels)
        centres = np.arange(-4, 85)
        self._scrolled_rows = np.array([_blur_onto(80 * _foveated(even, 2), pixels - y) for y in centres])
        self._history = np.zeros((games, 80, 12, 3), np.float32)

    def start(self, rows: Any, screens: np.ndarray) -> np.ndarray:
        self._history[rows] = 0
        return self.push(rows, screens, np.zeros(len(screens)))

    def push(self, rows: Any, screens: np.ndarray, actions: np.ndarray) -> np.ndarray:
        games = len(screens)
        court = np.maximum(screens[:, self._COURT], BACKGROUND) - np.uint8(BACKGROUND)
        lanes = court[:, :, self._PADDLE_COLUMNS]
        is_ball = lanes > self._PADDLE_BRIGHTNESS + 7
        court[:, :, self._PADDLE_COLUMNS] = lanes * is_ball
        paddles = ((lanes > 23) & ~is_ball)[:, :, ::2]

        history = np.roll(self._history[rows], -1, axis=-1)
        history[:, :, :10, -1] = court.astype(np.float32) @ self._columns
        history[:, :, 10:, -1] = paddles * np.float32(255 / self._PADDLE_HEIGHT)
        self._history[rows] = history

        own = paddles[:, :, 1]
        top, half = own.argmax(axis=1), self._PADDLE_HEIGHT // 2
        # The top wall can hide the paddle's upper part.
        centre = np.where(top == 0, own.sum(axis=1) - half, top + half)
        scroll = self._scrolled_rows[centre + 4]
        flat = history.reshape(games, 80, -1)
        cells = np.zeros((games, *self.shape), np.float32)
        cells[..., :3] = (scroll @ flat).reshape(games, 21, 12, 3)
        cells[..., 3:5] = (self._rows @ flat).reshape(games, 21, 12, 3)[..., 1:]
        cells[:, :, 0, 5] = 128 * (scroll[:, :, 0] + scroll[:, :, -1])
        cells[:, 0, -1, 5], cells[:, -1, -1, 5] = 128 * (actions == 1), 128 * (actions == 2)
        return np.minimum(cells + 0.5, 255).astype(np.uint8)
