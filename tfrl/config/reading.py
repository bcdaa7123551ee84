"""Reading TOML as people save it."""

import json
import re
import tomllib
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

from tfrl.errors import InputError
from tfrl.limits import MOST_CONFIG_BYTES, MOST_NESTING

# What a word processor, a web page or Python leaves in the line that TOML stops at.
_SLIPS = {
    r"[\u2018\u2019\u201c\u201d\u201e]": 'That line has curly quotes. Type straight ones: "ppo".',
    r"[\u00a0\u2007\u200b\u202f\ufeff]": "That line has a no-break space. Type an ordinary one.",
    r"[\u2013\u2212]": "That line has a long dash. Type a plain minus sign.",
    r"=\s*(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"=\s*(None|null)\b": 'Write "none", in quotes, to unset an option.',
    r"=\s*-?\d+,\d": "Write numbers as 0.99 or 1_000_000, and lists as [64, 64].",
    r"^\s*[\w-]+\s*:": "This looks like YAML. Write name = value.",
}


class _Written(float):
    """A number that remembers its text, so that a count can tell 2.000 from 2.0."""

    text = ""

    def __str__(self) -> str:
        return self.text


def _number(text: str) -> float:
    if not re.fullmatch(r"[1-9]\d{0,2}\.000", text):
        return float(text)
    number = _Written(text)
    number.text = text
    return number


def read_options(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from None
    if len(data) > MOST_CONFIG_BYTES:
        raise InputError(f"{path} is over a config's limit of 1 MiB. Is it the right file?")
    # An old Windows code page does no harm in comments; anywhere else it would be a guess.
    text = re.sub(r"\r\n?", "\n", data.decode(json.detect_encoding(data), "replace")).rstrip("\x1a")
    require_shallow(text, str(path))
    try:
        values = tomllib.loads(text, parse_float=_number)
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_advice(text, error)}") from None
    if "\ufffd" in str(values):
        raise InputError(f"{path} is in an unknown encoding. Save it as UTF-8.")
    values = canonical_keys(values, str(path))
    for name, value in values.items():
        if isinstance(value, dict) and name not in ("env_arg", "env_kwargs", "policy_kwargs"):
            raise InputError(
                f"{path} has options under the heading [{name}]. Delete that line: only the "
                "environment's arguments have a heading, [env_arg]."
            )
    return values


def require_shallow(text: str, origin: str) -> None:
    """Before a parser runs out of stack. Brackets nest, and so do the dots of a key."""
    code = re.sub(r""""[^"\n]*"|'[^'\n]*'|#.*""", "x", text)
    depths = accumulate(1 if x in "([{" else -1 for x in re.findall(r"[][(){}]", code))
    dots = (key.count(".") for key in re.findall(r"[\w. \t-]+", code))
    if max([0, *depths, *dots]) > MOST_NESTING:
        raise InputError(f"{origin} is nested deeper than the limit of {MOST_NESTING} levels.")


def _advice(text: str, error: Exception) -> str:
    at = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(at[1]) - 1 if at else -1]
    general = "Write lines such as steps = 1e6, with text and Windows paths in 'single quotes'."
    return next((advice for slip, advice in _SLIPS.items() if re.search(slip, line)), general)


def canonical_keys(values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Accept dashes and capitals in option names."""
    canonical: dict[str, Any] = {}
    for key, value in values.items():
        name = key.strip().lstrip("-").lower().replace("-", "_")
        if name in canonical:
            raise InputError(f"{origin} sets {name} twice. Keep one.")
        canonical[name] = value
    return canonical
