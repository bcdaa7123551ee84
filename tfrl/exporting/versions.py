"""A model's folder of numbered versions, as TF-Serving reads it."""

import os
from pathlib import Path

from tfrl.errors import InputError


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


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:  # Missing, a file, or unreadable, as lost+found is.
        return []
