"""Reading TOML as people save it."""

import io
import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfrl.config.migrations import migrate
from tfrl.core.errors import InputError
from tfrl.core.limits import MAX_CONFIG_BYTES
from tfrl.core.literals import require_shallow

_TABLES = ("env_arg", "eval_env_arg", "env_kwargs", "policy_kwargs", "at_most", "at_least")


def read_config_file(path: Path) -> dict[str, Any]:
    return migrate(read_options(path), str(path))


def read_options(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}.") from None
    if len(data) > MAX_CONFIG_BYTES:
        raise InputError(f"{path} is over a config's limit of 1 MiB. Is it the right file?")
    # An old Windows code page does no harm in comments; anywhere else it would be a guess.
    text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "replace").read()
    require_shallow(text, str(path))
    try:
        values = tomllib.loads(text)
    except ValueError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write lines such as steps = 1e6 and xla = true, "
            "with text and Windows paths in straight 'single quotes'."
        ) from None
    if "\ufffd" in str(values):
        raise InputError(f"{path} is in an unknown encoding. Save it as UTF-8.")
    values = canonical_keys(values, str(path))
    for name, value in values.items():
        if isinstance(value, dict) and name not in _TABLES:
            raise InputError(
                f"{path} has options under the heading [{name}]. Delete that line: only the "
                "environment's arguments, [env_arg], and limits, [at_most], have a heading."
            )
    return values


def canonical_keys(values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Accept dashes and capitals in option names."""
    canonical: dict[str, Any] = {}
    for key, value in values.items():
        name = key.strip().lstrip("-").lower().replace("-", "_")
        if name in canonical:
            raise InputError(f"{origin} sets {name} twice. Keep one.")
        canonical[name] = value
    return canonical
