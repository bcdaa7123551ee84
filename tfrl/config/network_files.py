"""The .keras files of a user's own network: the one that --network names, and a run's copies."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from tfrl.config import trust
from tfrl.config.config import Config
from tfrl.core.errors import InputError
from tfrl.options.agent import is_keras_file
from tfrl.system import imports
from tfrl.system.keras_archive import code_in


def file_name(group: int) -> str:
    return f"network@{group}.keras" if group else "network.keras"


def files_in(run: Path) -> list[Path]:
    """One for each group of seats, or none."""
    count = len(list(run.glob("network*.keras")))
    return [file for group in range(count) if (file := run / file_name(group)).is_file()]


def choices_of(file: Path) -> list[trust.Choice]:
    try:
        return [trust.Choice("network", x) for x in code_in(file.read_bytes()).values()]
    except OSError as error:
        raise InputError(f"Cannot read the network {file}: {error.strerror}.") from None
    except ValueError as error:
        remedy = "If you trust it, load it in a function, and name that with --network module:name."
        remedy = "Copy or save it again." if "damaged" in str(error) else remedy
        raise InputError(f"{file} is not opened, since {error}. {remedy}") from None


def with_files(config: Config, run: Path | None, groups: int) -> Config:
    """So that torsos are built from the run's own copies, or else from the file of --network."""
    network = config.options.network
    files = files_in(run) if run and config.options.has_own_network else []
    source = run if files else Path(network)
    files = files or [Path(network)] * groups * is_keras_file(network)
    trust.check(source or Path(), [choice for file in files for choice in choices_of(file)])
    return with_contents(config, [file.read_bytes() for file in files])


def with_contents(config: Config, contents: list[bytes]) -> Config:
    options = config.options.model_copy()
    options._network_files = dict(enumerate(contents))
    return replace(config, options=options)


def network_of(run: Path, values: dict[str, Any], needs_its_own: bool) -> dict[str, Any]:
    """A run's options for a new run, which takes the run's copy if it must or cannot do without."""
    name, files = str(values.get("network")), files_in(run)
    is_at_hand = imports.is_importable(name) and trust.is_approved(trust.Choice("network", name))
    takes_copy = len(files) == 1 and (needs_its_own or not is_at_hand)
    return values | {"network": str(files[0])} if takes_copy else values
