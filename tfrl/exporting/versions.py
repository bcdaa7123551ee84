"""A model's folder of numbered versions, as TF-Serving reads it."""

import errno
import json
import logging
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from tfrl.errors import InputError, check_format
from tfrl.files import STAGING_PREFIX, flush_to_disk, write_text

log = logging.getLogger(__name__)

LEDGER = ".versions.json"


def versions_in(folder: Path) -> dict[int, Path]:
    """By number, ascending. Any child whose name is a number counts, complete or not."""
    found = {int(x.name): x for x in _children(folder) if x.name.isascii() and x.name.isdigit()}
    return {number: path for number, path in sorted(found.items()) if number < 2**63}


def models_in(folder: Path) -> dict[str, dict[int, Path]]:
    """`folder` is one model's versions, or holds such folders."""
    if versions := versions_in(folder):
        return {folder.resolve().name: versions}
    visible = (child for child in _children(folder) if not child.name.startswith("."))
    return {child.name: found for child in visible if (found := versions_in(child))}


def check_export_folder(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot export to {folder}: {nearest} is not a writable folder.")
    if not versions_in(folder) and (models := models_in(folder)):
        raise InputError(
            f"{folder} holds whole models ({', '.join(models)}), and a version beside them would "
            f"hide them from a server. Export to {folder / 'NAME'}."
        )


def add_version(source: Path, folder: Path, copy_of: int | None = None) -> Path:
    """Copy an export in under a number that the folder has never used, whole or not at all."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=folder) as holder:
        # A child of the private folder, so that a container's user can read it.
        staging = Path(
            shutil.copytree(source, Path(holder, "export"), copy_function=shutil.copyfile)
        )
        flush_to_disk(staging)
        while True:
            ledger = read_ledger(folder)
            number = max([ledger["last"], *versions_in(folder)]) + 1
            copies = ledger["copies"] | ({} if copy_of is None else {str(number): copy_of})
            write_text(folder / LEDGER, json.dumps({"format": 1, "last": number, "copies": copies}))
            try:
                return staging.rename(folder / str(number))
            except OSError as error:
                # Another export took this number first.
                if error.errno not in (errno.EEXIST, errno.ENOTEMPTY):
                    raise


def read_ledger(folder: Path) -> dict[str, Any]:
    """The `last` number given out, and which versions are `copies` of earlier ones."""
    try:
        ledger = json.loads((folder / LEDGER).read_bytes())
        check_format(ledger["format"], 1, str(folder / LEDGER))
        return {"last": int(ledger["last"]), "copies": dict(ledger["copies"])}
    except FileNotFoundError:
        pass
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        log.warning("%s is damaged, so numbers go on from the highest version.", folder / LEDGER)
    return {"last": 0, "copies": {}}


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:  # Missing, a file, or unreadable, as lost+found is.
        return []
