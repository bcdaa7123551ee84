"""Logs and demonstrations, from either kind of file."""

import filecmp
import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, require
from tfrl.datasets.episodes import Episodes
from tfrl.datasets.log_writer import earlier_parts, logged_spec

log = logging.getLogger(__name__)


def read_logs(
    path: Path, spec: EnvSpec | None, columns: Sequence[str] = (), fills_masks: bool = True
) -> tuple[EnvSpec, Episodes]:
    """Episodes that have rewards."""
    spec, episodes = read_episodes(path, spec, columns, fills_masks)
    if np.isnan(episodes.rewards).any():
        raise InputError(
            f"{path} has no rewards, so nothing says which actions were good. Add a column "
            "reward, or name yours with --column reward=NAME."
        )
    return spec, episodes


def read_episodes(
    path: Path, spec: EnvSpec | None, columns: Sequence[str] = (), fills_masks: bool = True
) -> tuple[EnvSpec, Episodes]:
    """With no spec, that which the files record, or else that which their cells suggest."""
    folders = [x for x in (path / "data", path) if (x / "metadata.json").is_file()]
    files = [*earlier_parts(path), path] if path.is_file() else _csv_files_in(path)
    recorded = list(filter(None, map(logged_spec, files[::-1])))
    if folders:
        if columns:
            raise InputError(f"--column is for CSV files, and {path} is a Minari data set.")
        for module in ("minari", "h5py"):
            require(module, "A Minari data set", "minari")
        from tfrl.datasets.minari_files import read_minari

        spec, episodes = read_minari(folders[0], spec)
    elif files:
        require("pyarrow", "Reading a CSV file", None)
        import pyarrow

        from tfrl.datasets.csv_files import read_csv

        spec = spec or next(iter(recorded), None)
        for theirs in recorded:
            require_same_spaces(path, spec or theirs, theirs)
        for first, second in combinations(files, 2) if not recorded else ():
            if first.stat().st_size and filecmp.cmp(first, second, shallow=False):
                raise InputError(f"{second} is a copy of {first}. Delete one.")
        # A writer may have been stopped before it had finished a header.
        files = [x for x in files if _has_a_line(x)] or files
        spec, episodes = read_csv(files, spec, columns, is_own=bool(recorded))
        pyarrow.default_memory_pool().release_unused()
    else:
        raise InputError(f"{path} is neither a CSV file nor the folder of a Minari data set.")
    if not len(episodes):
        raise InputError(f"{path} holds no episode. Record some with `tfrl record`.")
    if not recorded:  # tfrl's own logs say how each episode ends, if it has.
        _require_last_rewards(path, episodes)
    is_paid = not np.isnan(mean := episodes.returns().mean())
    log.info(
        "Read %s episodes (%s terminated) and %s steps from %s, with %s.",
        f"{len(episodes):,}", f"{episodes.terminated.sum():,}", f"{len(episodes.rewards):,}", path,
        f"a mean return of {mean:.6g}" if is_paid else "no rewards",
    )  # fmt: skip
    if is_paid and (left := len(episodes.rewards) - episodes.transitions):
        log.info(
            "The last steps of %s episodes neither terminate nor have a next observation, so "
            "they serve only for imitation.", f"{left:,}",
        )  # fmt: skip
    if fills_masks and (mask := spec.leaf(MASK)):  # Where none was recorded, all is legal.
        episodes.observations.setdefault(MASK, np.ones((len(episodes.rewards), *mask.shape), bool))
        episodes.last_observations.setdefault(MASK, np.ones((len(episodes), *mask.shape), bool))
    return spec, episodes


def require_same_spaces(path: Path, spec: EnvSpec, recorded: EnvSpec) -> None:
    """A log may lack a mask. A spec that was inferred has only its columns and labels."""
    ours, theirs = (replace(x, observations=x.inputs) for x in (spec, recorded))
    is_alike = ours.inputs[0].means(theirs.inputs[0]) and ours.action.means(theirs.action)
    if not (is_alike if spec.is_inferred or recorded.is_inferred else ours.fits(theirs)):
        raise InputError(
            f"{path} is a log of other spaces: it has {theirs.summary()}, and this needs "
            f"{ours.summary()}. Use a log of the same environment."
        )


def _has_a_line(file: Path) -> bool:
    with file.open("rb") as content:
        return not re.fullmatch(rb"[\w,]*", content.readline())


def _csv_files_in(folder: Path) -> list[Path]:
    """In the order of their names, with 2 before 10."""
    files = [x for x in folder.glob("*") if re.search(r"\.[ct]sv(\.(gz|bz2|xz))?$", x.name, re.I)]
    return sorted(files, key=lambda x: re.sub(r"\d+", lambda digits: digits[0].zfill(20), x.name))


def _require_last_rewards(path: Path, episodes: Episodes) -> None:
    """A last step that is no transition can be spared only if it pays much as the others do."""
    lasts = (episodes.lengths.cumsum() - 1)[~(episodes.terminated | episodes.has_last)]
    left, kept = episodes.rewards[lasts], np.delete(episodes.rewards, lasts)
    usual = kept if kept.size else np.zeros(1)
    beyond = np.maximum(left - usual.max(), usual.min() - left) * (left != 0)
    if (beyond > usual.std()).any():
        raise InputError(
            f"How do the episodes of {path} end? A last row pays {left[beyond.argmax()]:g}, unlike "
            "any other step, and nothing says what follows it. Set the column terminated to true "
            "where nothing does, and give the columns next_observation_0... where it was cut short."
        )
