"""Reading TOML as people save it."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfrl.errors import InputError


def read_options(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from None
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        # An old Windows code page. It does no harm in comments; anywhere else it would be a guess.
        text = data.decode("ascii", "replace")
    try:
        values = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Write lines such as agent = "ppo" or '
            "steps = 1e6, with Windows paths in 'single quotes'."
        ) from None
    if "\ufffd" in str(values):
        raise InputError(f"{path} is in an unknown encoding. Save it as UTF-8.")
    return canonical_keys(values, str(path))


def canonical_keys(values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Accept dashes and capitals in option names."""
    canonical: dict[str, Any] = {}
    for key, value in values.items():
        name = key.strip().lstrip("-").lower().replace("-", "_")
        if name in canonical:
            raise InputError(f"{origin} sets {name} twice. Keep one.")
        canonical[name] = value
    return canonical
