"""Gymnasium spaces as plain data."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from tfrl.core import Leaf
from tfrl.errors import InputError

# Environments often write "no bound" as the largest float32.
_EFFECTIVELY_INFINITE = 1e30


def observation_leaves(space: spaces.Space) -> list[Leaf]:
    leaves: dict[str, Leaf] = {}
    for path, part in _walk(space, []):
        # A SavedModel's input names must be plain identifiers, and differ in more than case.
        name = re.sub(r"[^a-z0-9_]", "_", "_".join(map(str, ["observation", *path])).lower())
        while name in leaves:
            name += "_"
        leaves[name] = _leaf(name, part, path)
    if not leaves:
        raise InputError("The observation space is empty, so there is nothing to learn from.")
    return list(leaves.values())


def action_leaf(space: spaces.Space) -> Leaf:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        raise InputError(
            f"No agent takes {type(space).__name__} actions. Use --wrapper with a "
            "gymnasium.ActionWrapper that offers a Box or a MultiDiscrete."
        )
    return _leaf("action", space, [])


def _walk(space: spaces.Space, path: list[Any]) -> Iterator[tuple[list[Any], spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _walk(part, [*path, key])
    else:
        yield path, space


def _leaf(name: str, space: spaces.Space, path: list[Any]) -> Leaf:
    low: Any
    high: Any
    if isinstance(space, spaces.Box):
        low, high = space.low, space.high
    elif isinstance(space, spaces.Discrete):
        low, high = space.start, int(space.start) + int(space.n) - 1
    elif isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start.astype(np.int64) + space.nvec - 1
    elif isinstance(space, spaces.MultiBinary):
        low, high = 0, 1
    else:
        raise InputError(
            f"{type(space).__name__} spaces are not supported. Use --wrapper to turn this one "
            "into a Box, Discrete, MultiDiscrete or MultiBinary."
        )
    return Leaf(
        name=name,
        kind="box" if isinstance(space, spaces.Box) else "discrete",
        shape=[int(size) for size in space.shape or ()],
        dtype=np.dtype(space.dtype).name,
        low=_compact(low),
        high=_compact(high),
        path=path,
    )


def _compact(bound: Any) -> list[float | None]:
    flat = np.ravel(bound)
    values = (flat[:1] if np.all(flat == flat[:1]) else flat).tolist()
    return [value + 0 if abs(value) < _EFFECTIVELY_INFINITE else None for value in values]
