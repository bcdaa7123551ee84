"""Noticing options that the user set and an outside agent never looks at."""

from typing import Any

from tfrl.config.agent import AgentOptions


def watched(options: AgentOptions) -> tuple[AgentOptions, set[str]]:
    """A copy of the options, and the changed ones, each of which leaves the set when it is read."""
    fields = type(options).model_fields
    unread = {name for name, value in options if value != fields[name].default}

    def note(self: AgentOptions, name: str) -> Any:
        unread.discard(name)
        return object.__getattribute__(self, name)

    kind: Any = type(type(options).__name__, (type(options),), {"__getattribute__": note})
    copy = kind.model_construct(**dict(options))
    unread -= {"num_envs"}  # The collector applies it.
    return copy, unread
