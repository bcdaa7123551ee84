"""Checkpoints: one .npz file of plain arrays, written atomically and checked by CRC on reading."""

import json
import logging
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.errors import InputError, RunError, check_format
from tfrl.files import atomically

CHECKPOINT_FORMAT = 1
BEST = "best.npz"
log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]
# What zipfile and NumPy raise, between them, on cut or altered bytes.
_DAMAGE = (
    OSError, EOFError, ValueError, KeyError, TypeError, RuntimeError,
    zipfile.BadZipFile, zlib.error,
)  # fmt: skip


@dataclass
class Checkpoint:
    path: Path
    info: dict[str, Any]
    parts: dict[str, Arrays]

    @property
    def step(self) -> int:
        return int(self.info["step"])

    def restore(self, parts: Mapping[str, Any]) -> None:
        for name, part in parts.items():
            saved = self.parts.get(name, {})
            if hasattr(part, "set_state"):
                part.set_state(saved)
                continue
            values = [saved[str(index)] for index in range(len(saved))]
            if [x.shape for x in values] != [tuple(x.shape) for x in part.variables]:
                raise InputError(
                    f"The {name} in {self.path} does not fit this agent's. Use the same agent, "
                    "network options and spaces as that run."
                )
            for variable, value in zip(part.variables, values, strict=True):
                variable.assign(value)


def write(path: Path, parts: Mapping[str, Any], info: Mapping[str, Any]) -> None:
    arrays: dict[str, Any] = {}
    for name, part in parts.items():
        if hasattr(part, "get_state"):
            state = part.get_state()
        else:
            state = {str(index): x.numpy() for index, x in enumerate(part.variables)}
            if not all(np.isfinite(values).all() for values in state.values()):
                raise RunError(f"The {name} holds NaN or infinity. Lower --learning-rate.")
        arrays |= {f"{name}/{key}": values for key, values in state.items()}
    text = json.dumps({"format": CHECKPOINT_FORMAT, **info})
    with atomically(path) as staging, staging.open("wb") as file:
        np.savez(file, info=np.frombuffer(text.encode(), np.uint8), allow_pickle=False, **arrays)


def read(path: Path, wanted: Callable[[str], bool] = lambda name: True) -> Checkpoint | None:
    """Read the wanted parts. A damaged file gives a warning and None."""
    parts: dict[str, Arrays] = {}
    try:
        with path.open("rb") as opened, np.load(opened, allow_pickle=False) as file:
            info = json.loads(file["info"].tobytes())
            check_format(info["format"], CHECKPOINT_FORMAT, f"The checkpoint {path}")
            for key in file:
                name, _, entry = key.partition("/")
                if entry and wanted(name):
                    parts.setdefault(name, {})[entry] = file[key]
    except InputError:
        raise
    except _DAMAGE as error:
        log.warning("The checkpoint %s is damaged (%s), and is passed over.", path, error)
        return None
    return Checkpoint(path, info, parts)


def step_files(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob("step-*.npz"), reverse=True)


def save(folder: Path, parts: Mapping[str, Any], info: Mapping[str, Any], keep: int) -> None:
    write(folder / f"step-{info['step']:012d}.npz", parts, info)
    for old in step_files(folder)[keep:]:
        old.unlink()


def latest(folder: Path) -> Checkpoint | None:
    """The newest whole checkpoint, for resuming. None if the run has not written one yet."""
    files = step_files(folder)
    for position, path in enumerate(files):
        if checkpoint := read(path):
            for damaged in files[:position]:
                # Or pruning would keep it in place of the good ones to come.
                damaged.replace(damaged.with_suffix(".damaged"))
            return checkpoint
    if files:
        raise RunError(
            f"Every checkpoint in {folder} is damaged. Restore one from a backup, or start a new "
            "run from the best weights with --init-from."
        )
    return None


def best_or_latest(folder: Path, wanted: Callable[[str], bool]) -> Checkpoint:
    for path in [*folder.glob(BEST), *step_files(folder)]:
        if checkpoint := read(path, wanted):
            kind = "best" if path.name == BEST else "latest"
            log.info("Using the %s checkpoint, from step %s.", kind, f"{checkpoint.step:,}")
            return checkpoint
    raise InputError(f"{folder} holds no whole checkpoint. Run `tfrl resume` first.")


def networks(state: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of an agent's state that are Keras layers: no optimisers, no replay."""
    return {name: part for name, part in state.items() if hasattr(part, "trainable_weights")}
