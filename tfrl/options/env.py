"""The options that say how to build an environment."""

import json
import tomllib
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from tfrl.core import literals
from tfrl.core.env_spec import EnvConfig
from tfrl.core.literals import require_shallow
from tfrl.options.base import (
    Count,
    Options,
    PositiveCount,
    Tag,
    option,
)
from tfrl.system import imports


def parse_env_args(value: Any) -> Any:
    """Read KEY=VALUE pairs. A value is TOML or a Python literal if it can be, and else text."""
    if not isinstance(value, str | list | tuple):
        return value
    args = {}
    for pair in [value] if isinstance(value, str) else value:
        key, equals, text = str(pair).partition("=")
        if not equals or not key:
            raise ValueError("should be KEY=VALUE")
        args[key.strip()] = _value_of(text)
    return args


def _value_of(text: str) -> Any:
    require_shallow(text, "--env-arg")
    with suppress(tomllib.TOMLDecodeError, TypeError):
        parsed = tomllib.loads(f"value = {text}")["value"]
        json.dumps(parsed)  # Dates do not survive JSON, so they stay text.
        return parsed
    with suppress(ValueError):
        # Only what is plainly Python: 1,5 and 0x may be names, or a decimal comma.
        if text.strip().startswith(("(", "[", "{", "None", "True", "False", ".", "-.")):
            return literals.parse(text)
    return text


def storable(args: Any) -> Any:
    args = parse_env_args(args)
    return {key: literals.stored(x) for key, x in args.items()} if isinstance(args, dict) else args


def _names(value: Any) -> list[str]:
    wrappers = [imports.name_of(x) for x in (value if isinstance(value, list | tuple) else [value])]
    for wrapper in wrappers:
        require_shallow(wrapper, "--wrapper")
        literals.split_call(wrapper)
    return wrappers


EnvArgs = Annotated[
    dict[str, Any],
    BeforeValidator(storable),
    Field(description="KEY=VALUE for the environment's constructor; repeatable."),
]
Wrappers = Annotated[
    list[str],
    BeforeValidator(_names),
    Field(description="A wrapper, as module:Name or 'module:Name(key=value)'; innermost first."),
    Tag.USER_CODE,
]


GameKind = Annotated[
    Literal["team", "rivals", "secrets"] | None,
    Field(description="A game's kind, in place of the one that tfrl finds. rivals see all."),
]


Lists = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(description="This key, or `observation`, has a like thing in each row; repeatable."),
    Tag.NETWORK,
]


class EnvOptions(Options):
    """Environment"""

    env_arg: EnvArgs = {}
    wrapper: Wrappers = []
    max_episode_steps: PositiveCount | None = option(
        None, "A time limit, in place of the environment's own."
    )
    frames: Literal[
        "standard",
        "pong-pixels-fire",
        "pong-court",
        "pong-court-fire",
        "pong-motion",
        "pong-motion-fire",
        "karpathy-binary",
        "karpathy-grey",
    ] = option(
        "standard",
        "Atari preprocessing. standard is 84x84x4; the others are for Pong only.",
        Tag.NETWORK,
    )
    image_size: Annotated[PositiveCount, Field(ge=4)] | None = option(
        None, "Shrink each side of an image to this, if it is longer. On Atari, 84.", Tag.NETWORK
    )
    grayscale: bool | None = option(
        None, "Turn colour to grey. By default, only on Atari.", Tag.NETWORK
    )
    frame_stack: Annotated[PositiveCount, Field(le=64)] | None = option(
        None, "Show the policy the last N observations. By default 4 on Atari, else 1.", Tag.NETWORK
    )
    channels: Literal["first", "last"] | None = option(
        None, "Where an image has its channels, if its shape does not tell.", Tag.NETWORK
    )
    action_mask: bool = option(
        False,
        "Choose only legal actions. A new run turns it on if the environment offers a mask.",
        Tag.NETWORK,
    )
    single_instance: bool = option(
        False, "Never open a second environment. Evaluation borrows the one that trains."
    )
    game: GameKind = None
    seat_input: bool = option(
        False,
        "In a game, tell a shared policy which seat moves. A new run turns it on.",
        Tag.NETWORK,
    )
    pick: str | None = option(
        None, "As --list, and the action's first choices are its rows.", Tag.NETWORK
    )
    max_rows: Annotated[PositiveCount, Field(le=4096)] | None = option(
        None, "The most things in a Sequence that is not picked from. By default 64."
    )
    other_choices: Count = option(
        0,
        "With --pick of a Sequence: how many of the action's last choices are no rows.",
        Tag.NETWORK,
    )
    list: Lists = []

    def for_id(self, env_id: str) -> EnvConfig:
        given = self.model_dump()
        given["lists"] = given.pop("list")
        return EnvConfig(env_id, given.pop("env_arg"), given.pop("wrapper"), **given)
