"""How an option is declared: one typed field, from which flags, TOML keys and docs all follow."""

import decimal
import re
import types
import typing
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.fields import FieldInfo


def parse_count(value: Any) -> int:
    """Read a whole number written as 1000000, 1_000_000, 1,000,000 or 1e6."""
    text = str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        text = text.replace(",", "")
    try:
        number = decimal.Decimal(text)
        if number == number.to_integral_value() and abs(number) < 2**63:
            return int(number)
    except ArithmeticError:
        pass
    raise ValueError("should be a whole number, such as 5000 or 1e6")


def _parse_sizes(value: Any) -> Any:
    if isinstance(value, str):
        return [size for size in re.split(r"[\s,x\[\]()]+", value) if size]
    return [value] if isinstance(value, int) else value


Count = Annotated[int, Field(ge=0), BeforeValidator(parse_count)]
PositiveCount = Annotated[int, Field(ge=1), BeforeValidator(parse_count)]
Sizes = Annotated[tuple[PositiveCount, ...], BeforeValidator(_parse_sizes)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]


def option(default: Any, help: str) -> Any:
    return Field(default=default, description=help)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def value_type(field: FieldInfo) -> Any:
    """A field's type without its `| None` and its constraints."""
    annotation: Any = field.annotation
    if typing.get_origin(annotation) in (typing.Union, types.UnionType):
        annotation = typing.get_args(annotation)[0]
    is_annotated = typing.get_origin(annotation) is Annotated
    return typing.get_args(annotation)[0] if is_annotated else annotation


class Options(BaseModel):
    """A group of options. Cross-checks go in validators that raise ValueError."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _read_as_people_write(cls, values: dict[str, Any]) -> dict[str, Any]:
        values = dict(values)
        for name, field in cls.model_fields.items():
            value, kind = values.get(name), value_type(field)
            if isinstance(value, bool) and kind is float:
                raise ValueError(f"{flag(name)} should be a number, not {str(value).lower()}.")
            if not isinstance(value, str):
                continue
            # TOML has no null, and neither has a command line.
            if value.lower() == "none" and type(None) in typing.get_args(field.annotation):
                values[name] = None
            elif typing.get_origin(kind) is typing.Literal:
                values[name] = value.strip().lower().replace("_", "-")
        return values
