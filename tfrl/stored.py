"""Dataclasses as JSON that both earlier and later releases can read."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

Record = TypeVar("Record")


def later_field(default: Any) -> Any:
    """A field that format 1 lacks. Its readers refuse it, so it is written only when it is used."""
    return dataclasses.field(default=default, metadata={"written": "if used"})


def unstored_field(default: Any) -> Any:
    return dataclasses.field(default=default, compare=False, metadata={"written": "never"})


def to_json(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(to_json, value))
    if not dataclasses.is_dataclass(value):
        return value
    data = {}
    for field in dataclasses.fields(value):
        item, written = getattr(value, field.name), field.metadata.get("written", "always")
        if written == "always" or (written == "if used" and item != field.default):
            data[field.name] = to_json(item)
    return data


def from_json(kind: type[Record], data: Mapping[str, Any], **nested: Any) -> Record:
    """Unknown fields are passed over: a change that a reader must understand raises the format."""
    known = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: x for name, x in {**data, **nested}.items() if name in known})


def uses_later_fields(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(uses_later_fields, value))
    return dataclasses.is_dataclass(value) and any(
        (field.metadata.get("written") == "if used" and getattr(value, field.name) != field.default)
        or uses_later_fields(getattr(value, field.name))
        for field in dataclasses.fields(value)
    )
