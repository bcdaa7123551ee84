"""What goes live in a model's folder: the version that is served now, a new one, or an old one."""

import logging
from pathlib import Path
from typing import Any

from tfrl.core import EnvSpec
from tfrl.errors import InputError, RunError
from tfrl.exporting.loading import SavedPolicy
from tfrl.exporting.versions import add_version, models_in, read_ledger, versions_in
from tfrl.leaf import MEMORY

log = logging.getLogger(__name__)


def live_version(folder: Path) -> SavedPolicy | None:
    """The newest version that loads, which is the one that a server answers with."""
    loaded = map(_sound, reversed(versions_in(folder).values()))
    return next(filter(None, loaded), None)


def require_same_spaces(live: SavedPolicy | None, spec: EnvSpec, remedy: str) -> None:
    if live and not (spec.fits(live.spec) and spec.leaf(MEMORY) == live.spec.leaf(MEMORY)):
        raise InputError(
            f"{live.path} is live with {live.spec.summary()}, and this policy has "
            f"{spec.summary()}, which would break its callers. Use another folder, or {remedy}."
        )


def listing(folder: Path) -> list[dict[str, Any]]:
    """Each version of the model, or of all the models, in this folder."""
    rows = []
    for model, versions in _models(folder).items():
        copies, live = read_ledger(next(iter(versions.values())).parent)["copies"], None
        for number, path in versions.items():
            row = {"model": model, "version": number, "path": str(path), "live": False}
            if policy := _sound(path):
                live, said = row, policy.description
                row |= {
                    key: getattr(said, key)
                    for key in ("agent", "step", "run", "created", "score", "metric")
                }
                row |= {"env": said.env_config.id, "copy_of": copies.get(str(number))}
            rows.append(row)
        if live:
            live["live"] = True
    return rows


def roll_back(folder: Path, to: int | None, force: bool) -> tuple[Path, int]:
    """Copy an earlier version in as the newest. Return its path, and the number that it had.

    Both servers load a higher number before they unload anything, so no request fails.
    """
    if not (versions := versions_in(folder)):
        raise InputError(f"{folder} holds models. Name one: {', '.join(_models(folder))}.")
    live, copies = live_version(folder), read_ledger(folder)["copies"]
    # Going back twice goes further back, and not to the version that was just left.
    origin = copies.get(live.path.name, int(live.path.name)) if live else 0
    wanted = (
        [to]
        if to is not None
        else [x for x in reversed(versions) if copies.get(str(x), x) < origin]
    )
    earlier = next(filter(None, (_sound(versions[x]) for x in wanted if x in versions)), None)
    if earlier is None:
        which = "before the live one" if to is None else to
        raise InputError(f"{folder} has no sound version {which}. See `tfrl versions {folder}`.")
    if not force:
        require_same_spaces(live, earlier.spec, "add --force")
    number = int(earlier.path.name)
    return add_version(earlier.path, folder, copies.get(str(number), number)), number


def _models(folder: Path) -> dict[str, dict[int, Path]]:
    if not (models := models_in(folder)):
        raise InputError(f"{folder} holds no numbered model versions. `tfrl export` writes them.")
    return models


def _sound(path: Path) -> SavedPolicy | None:
    try:
        return SavedPolicy(path)
    except (InputError, RunError) as error:
        log.warning("%s", error)
        return None
