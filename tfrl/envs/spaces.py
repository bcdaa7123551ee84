"""Gymnasium spaces as plain data."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from tfrl.core.array_spec import MASK, ArraySpec
from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.core.errors import InputError
from tfrl.core.limits import MAX_CHOICES, MAX_ELEMENTS, MAX_LEAVES, MAX_NESTING
from tfrl.envs.lists import with_lists
from tfrl.envs.validation import offers_mask

# Environments often write "no bound" as the largest float32.
_EFFECTIVELY_INFINITE = 1e30


def spec_of(
    observations: spaces.Space, actions: spaces.Space, config: EnvConfig, env: Any = None
) -> EnvSpec:
    """`env` is asked only whether it has a mask beside that in its observations."""
    leaves = [
        replace(x, axes=_axes(x, config.channels)) for x in _leaves("observation", observations)
    ]
    parts = _leaves("action", actions)
    leaves = with_lists(leaves, [x for _, x in _walk(observations, [])], parts[0], config)
    spec = EnvSpec(leaves, parts[0])
    if parts[0].path:
        row = ArraySpec("action", "mixed", [sum(x.size for x in parts)], "float32", [None], [None])
        spec = EnvSpec(leaves, row, action_parts=tuple(parts))
    if not config.action_mask:
        return spec
    if not spec.choices:
        raise InputError("--action-mask needs discrete actions, and these are continuous. Drop it.")
    mask = ArraySpec(MASK, "box", [sum(spec.choices)], "bool", [0], [1], role="mask")
    entry = next((x for x in leaves if x.path == [MASK] and x.shape == mask.shape), None)
    if entry is None or (env is not None and offers_mask(env)):
        return replace(spec, observations=[*leaves, mask])
    # One leaf for both jobs, so that a caller sends it once. The network still reads it, since
    # it may be all that shows which moves were made.
    mask = replace(mask, path=entry.path)
    return replace(spec, observations=[mask if x is entry else x for x in leaves])


def _leaves(what: str, space: spaces.Space) -> list[ArraySpec]:
    leaves: dict[str, ArraySpec] = {}
    for path, part in _walk(space, []):
        # A SavedModel's input names must be plain identifiers, and differ in more than case.
        name = re.sub(r"[^a-z0-9_]", "_", "_".join(map(str, [what, *path])).lower())
        while name in leaves or name == MASK:
            name += "_"
        leaves[name] = _leaf(name, part, path)
        if len(leaves) > MAX_LEAVES:
            raise InputError(
                f"The {what} space is over the limit of {MAX_LEAVES} leaves. Join some "
                "into one Box."
            )
    if not leaves:
        raise InputError(f"The {what} space is empty, so there is nothing to learn.")
    return list(leaves.values())


def _axes(leaf: ArraySpec, channels: str | None) -> str:
    """The sides of an image are equal, or longer than its channels are many."""
    if leaf.kind != "box" or len(leaf.shape) not in (2, 3, 4):
        return ""
    if len(leaf.shape) == 2:
        return "hw"
    first, middle, last = leaf.shape[-3:]
    if channels is None:
        fewer = "first" if first < last else "last"
        if min(first, last) <= 4 < max(first, last):
            channels = fewer
        elif (first == middle) != (middle == last):
            channels = "last" if first == middle else "first"
        elif first != last and min(first, last) < middle:
            channels = fewer
    if channels is None:
        return "-" if len(leaf.shape) == 4 and leaf.dtype != "uint8" else "?"
    # Gymnasium's frame stacks put time first.
    return "t" * (len(leaf.shape) - 3) + ("chw" if channels == "first" else "hwc")


def _walk(space: spaces.Space, path: list[Any]) -> Iterator[tuple[list[Any], spaces.Space]]:
    if len(path) > MAX_NESTING:
        raise InputError(
            f"A space is nested deeper than the limit of {MAX_NESTING} levels. Flatten it."
        )
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from _walk(part, [*path, key])
    else:
        yield path, space


def _leaf(name: str, space: spaces.Space, path: list[Any]) -> ArraySpec:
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
    size = math.prod(space.shape or ())
    if size > MAX_ELEMENTS:
        raise InputError(
            f"{name} has {size:,} elements, over the limit of {MAX_ELEMENTS:,}. Shrink "
            "it with a wrapper."
        )
    if not isinstance(space, spaces.Box):
        choices = np.broadcast_to(np.float64(high) - low + 1, space.shape or ()).sum()
        if choices > MAX_CHOICES:
            raise InputError(
                f"{name} has {choices:,.0f} choices, over the limit of {MAX_CHOICES:,}. Split it "
                "into a MultiDiscrete, or describe it by a Box of features."
            )
    return ArraySpec(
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
