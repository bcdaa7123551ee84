"""Lists of like things: declaring them in a spec, and padding Gymnasium's `Sequence`."""

from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tfrl.core.array_spec import ArraySpec
from tfrl.core.env_spec import EnvConfig
from tfrl.core.errors import InputError, RunError, flag, listed

DEFAULT_ROWS = 64


class _Rows(spaces.Box):
    """A `Sequence` after padding."""

    item: dict[str, Any]


class Padded(gymnasium.ObservationWrapper):
    """Each `Sequence` of a Box, alone or in a Dict, gets a fixed number of rows."""

    def __init__(self, env: Any, config: EnvConfig) -> None:
        super().__init__(env)
        self._name, self._spaces = config.id, dict[Any, _Rows]()
        for key, space in sequences_in(env.observation_space).items():
            is_picked = config.pick == (key or "observation") and hasattr(env.action_space, "n")
            rows = config.max_rows or DEFAULT_ROWS
            if is_picked:
                rows = int(env.action_space.n) - config.other_choices
            if rows < 1:
                raise InputError("--other-choices leaves the action no choice for a row. Lower it.")
            self._spaces[key] = _Rows(-np.inf, np.inf, (rows, np.prod(space.shape, dtype=int)))
            is_stacked = (env.observation_space[key] if key else env.observation_space).stack
            item = {"shape": [*space.shape], "dtype": str(space.dtype), "is_stacked": is_stacked}
            self._spaces[key].item = item
        whole = env.observation_space
        self.observation_space = self._spaces.get(None) or spaces.Dict(
            [*(whole.spaces | self._spaces).items()]
        )

    def observation(self, observation: Any) -> Any:
        if None in self._spaces:
            return self._padded(observation, self._spaces[None])
        return {
            **observation,
            **{k: self._padded(observation[k], x) for k, x in self._spaces.items()},
        }

    def _padded(self, things: Any, space: _Rows) -> np.ndarray:
        rows, given = np.zeros(space.shape, np.float32), np.reshape(things, (-1, space.shape[1]))
        if len(given) > len(rows):
            raise RunError(
                f"{self._name} lists {len(given):,} things, over {len(rows):,}. Raise --max-rows; "
                "with --pick, give the action a choice for each."
            )
        if not given.any(axis=1).all():
            raise RunError(
                f"{self._name} lists a row of zeros, which is padding. Add a column of ones."
            )
        rows[: len(given)] = given
        return rows


def sequences_in(space: Any) -> dict[Any, spaces.Box]:
    """The space of one thing of each, by its key in a Dict or under None."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {None: space}
    found = {key: x.feature_space for key, x in parts.items() if isinstance(x, spaces.Sequence)}
    return {key: x for key, x in found.items() if isinstance(x, spaces.Box)}


def with_lists(
    leaves: list[ArraySpec], parts: list[Any], action: ArraySpec, config: EnvConfig
) -> list[ArraySpec]:
    """`parts` are the leaves' own spaces."""
    keys = ["/".join(map(str, x.path)) or "observation" for x in leaves]
    declared = dict.fromkeys(config.lists, "list") | ({config.pick: "pick"} if config.pick else {})
    is_one_choice = action.kind == "discrete" and not (action.shape or action.path)
    for key, option in declared.items():
        name = keys[0] if (key, len(keys)) == ("observation", 1) else key
        leaf = leaves[keys.index(name)] if name in keys else None
        if leaf is None or leaf.kind != "box" or len(leaf.shape) != 2:
            shapes = listed([f"{name} {x.shape}" for name, x in zip(keys, leaves, strict=True)])
            raise InputError(
                f"{flag(option)} {key} needs a Box of [rows, numbers]. There is: {shapes}."
            )
        if option == "pick" and not (is_one_choice and action.choices()[0] >= leaf.shape[0]):
            raise InputError(
                f"--pick {key} needs a Discrete action with a choice for each of its "
                f"{leaf.shape[0]} rows, and this is {action.kind}, {action.range_text}. Use --list."
            )
        leaves[keys.index(name)] = replace(leaf, rows="list", is_picked=option == "pick")
    leaves = [
        replace(x, rows="sequence", item=y.item) if isinstance(y, _Rows) else x
        for x, y in zip(leaves, parts, strict=True)
    ]
    if config.frame_stack not in (None, 1) and any(x.rows for x in leaves):
        raise InputError(
            "A list's rows have no order, so --frame-stack cannot follow them. Leave it out."
        )
    return [replace(x, axes="-", low=[None], high=[None]) if x.rows else x for x in leaves]
