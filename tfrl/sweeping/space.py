"""What --vary says, as Optuna's distributions."""

import re
from typing import Any

from optuna import distributions

from tfrl.config.config import Config
from tfrl.config.options import Tag, parse_count, value_type
from tfrl.errors import InputError, flag


def search_space(vary: list[str], config: Config) -> dict[str, Any]:
    space = {}
    for text in vary:
        raw, _, values = text.partition("=")
        name = raw.strip().lstrip("-").lower().replace("-", "_")
        if not values.strip() or name in space:
            raise InputError(
                f"--vary should give each option once, as NAME=VALUES, not as '{text}'."
            )
        if name in config.tagged(Tag.INCIDENTAL) | {"steps", "minutes", "agent", "env", "preset"}:
            raise InputError(f"{flag(name)} must be the same for all trials. Give it as a flag.")
        fields = (
            type(config.options).model_fields
            | type(config.environment).model_fields
            | type(config.run).model_fields
        )
        space[name], extremes = _distribution(
            name, values.strip(), value_type(fields[name]) if name in fields else str
        )
        for value in extremes:
            Config.from_values(config.to_values() | {name: value})  # Refuses a bad name or value.
    return space


def _distribution(name: str, text: str, kind: Any) -> tuple[Any, list[Any]]:
    """Also the values that must be valid if all are."""
    found = re.fullmatch(r"(log:)?\s*([^;,]+?)\s*\.\.\s*([^;,]+)", text, re.IGNORECASE)
    if not found:
        # Semicolons let a choice have commas, as layer sizes do. So does an x: 64x64,256x256.
        choices = list(
            dict.fromkeys(x.strip() for x in text.split(";" if ";" in text else ",") if x.strip())
        )
        return distributions.CategoricalDistribution(choices), choices
    try:
        low, high = map(parse_count if kind is int else float, found.groups()[1:])
        spread: Any = (
            distributions.IntDistribution if kind is int else distributions.FloatDistribution
        )
        return spread(low, high, log=bool(found[1])), [low, high]
    except ValueError:
        raise InputError(
            f"--vary {name}={text} should be LOW..HIGH, with numbers that rise, and that are above "
            "0 after log:."
        ) from None
