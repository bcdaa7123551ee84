"""A model's folder of numbered versions, as TF-Serving reads it."""

from pathlib import Path


def versions_in(folder: Path) -> dict[int, Path]:
    """By number, ascending. Any child whose name is a number counts, complete or not."""
    children = folder.iterdir() if folder.is_dir() else ()
    found = {int(x.name): x for x in children if x.name.isascii() and x.name.isdigit()}
    return {number: path for number, path in sorted(found.items()) if number < 2**63}


def models_in(folder: Path) -> dict[str, dict[int, Path]]:
    """`folder` is one model's versions, or holds such folders."""
    if versions := versions_in(folder):
        return {folder.resolve().name: versions}
    children = sorted(folder.iterdir()) if folder.is_dir() else ()
    return {x.name: found for x in children if x.name[0] != "." and (found := versions_in(x))}
