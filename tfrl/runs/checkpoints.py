"""Checkpoints: one .npz file of plain arrays, written atomically and checked by CRC on reading."""

import json
import logging
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from tfrl.core.errors import InputError, RunError, check_format
from tfrl.options.base import parse_count
from tfrl.runs import migrations
from tfrl.runs.variable_names import named_variables
from tfrl.system.files import atomically

CHECKPOINT_FORMAT = 4
BEST = "best.npz"
log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]


@dataclass
class Checkpoint:
    path: Path
    info: dict[str, Any]
    parts: dict[str, Arrays]

    @property
    def step(self) -> int:
        return int(self.info["step"])

    def write_again(self) -> None:
        """With its present info. All its parts must have been read."""
        parts = {name: SimpleNamespace(get_state=x.copy) for name, x in self.parts.items()}
        write(self.path, parts, self.info)

    def restore(self, parts: Mapping[str, Any]) -> None:
        is_old = self.info["format"] < 3
        if self.info["format"] == 3:
            migrations.critic_into_policy(self.parts, parts)
        afresh = migrations.without_batch_norm(self.parts) if is_old else set()
        for name in [x for x in parts if x not in afresh]:
            part, former = parts[name], migrations.FORMER_NAMES.get(name, name)
            saved = self.parts.get(name) or self.parts.get(former, {})
            if hasattr(part, "set_state"):
                part.set_state(saved)
                continue
            variables = named_variables(part, parts)
            if self.info["format"] == 1 and len(saved) == len(variables):
                # It numbered the variables, in Keras's order.
                saved = {key: saved[str(index)] for index, key in enumerate(variables)}
            if is_old:  # It gave wide kernels plain Adam, which is what SOAP's blocks start as.
                variables = {k: x for k, x in variables.items() if not x.name.startswith("block_")}
            shapes = {key: tuple(x.shape) for key, x in variables.items()}
            if shapes != {key: x.shape for key, x in saved.items()}:
                raise InputError(
                    f"The {name} in {self.path} does not fit this agent's. Use the same agent, "
                    "network options and spaces as that run."
                )
            for key, values in (migrations.with_epsilon(saved) if is_old else saved).items():
                variables[key].assign(values)


def write(path: Path, parts: Mapping[str, Any], info: Mapping[str, Any]) -> None:
    arrays: dict[str, Any] = {}
    for name, part in parts.items():
        if hasattr(part, "get_state"):
            state = part.get_state()
        else:
            state = {key: x.numpy() for key, x in named_variables(part, parts).items()}
            if not all(np.isfinite(values).all() for values in state.values()):
                raise RunError(f"The {name} holds NaN or infinity. Lower --learning-rate.")
        arrays |= {f"{name}/{key}": values for key, values in state.items()}
    text = json.dumps({"format": CHECKPOINT_FORMAT, **info, "arrays": len(arrays)})
    with atomically(path) as staging, staging.open("wb") as file:
        np.savez(file, info=np.frombuffer(text.encode(), np.uint8), allow_pickle=False, **arrays)


def read(path: Path, wanted: Callable[[str], bool] = lambda name: True) -> Checkpoint | None:
    """Read the wanted parts. A damaged file gives a warning and None."""
    parts: dict[str, Arrays] = {}
    try:
        with zipfile.ZipFile(path) as file:
            info = json.loads(_array(file, "info.npy").tobytes())
            check_format(info["format"], CHECKPOINT_FORMAT, f"The checkpoint {path}")
            if info.get("arrays", len(file.namelist()) - 1) != len(file.namelist()) - 1:
                raise ValueError("arrays are missing")
            for key in file.namelist():
                name, _, entry = key.removesuffix(".npy").partition("/")
                if entry and wanted(name):
                    parts.setdefault(name, {})[entry] = _array(file, key)
                else:
                    file.open(key).close()  # Which checks its name against a second copy.
    except InputError:
        raise
    except Exception as error:  # zipfile and NumPy raise many kinds on cut or altered bytes.
        log.warning("The checkpoint %s is damaged (%s), and is passed over.", path, error)
        return None
    return Checkpoint(path, info, parts)


def _array(file: zipfile.ZipFile, key: str) -> np.ndarray:
    with file.open(key) as member:
        array: np.ndarray = np.lib.format.read_array(member, allow_pickle=False)
        # The CRC is checked only on reaching the end, which a damaged shape would stop short of.
        if member.read(1):
            raise ValueError(f"{key} is longer than its header says")
    return array


def step_files(folder: Path) -> list[Path]:
    """Newest first."""
    return sorted(folder.glob(f"step-{'[0-9]' * 12}.npz"), reverse=True)


def save(folder: Path, parts: Mapping[str, Any], info: Mapping[str, Any], keep: int) -> None:
    write(folder / f"step-{info['step']:012d}.npz", parts, info)
    for old in step_files(folder)[keep:]:
        with suppress(PermissionError):  # On Windows, while it is being read. Next time, then.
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


def chosen(folder: Path, choice: str | int | None, wanted: Callable[[str], bool]) -> Checkpoint:
    """The "best", the "latest" or that of a step. With no choice, the best if there is one."""
    best, steps, word = list(folder.glob(BEST)), step_files(folder), str(choice).strip().lower()
    try:
        step = None if word in ("best", "latest", "none") else parse_count(word)
    except ValueError:
        raise InputError(f"--checkpoint should be best, latest or a step, not {choice}.") from None
    kept = []
    for path in {"best": best, "latest": steps}.get(word, best + steps):
        if checkpoint := read(path, wanted):
            if step in (None, checkpoint.step):
                kind = "best" if path.name == BEST else "latest" if step is None else "chosen"
                log.info("Using the %s checkpoint, from step %s.", kind, f"{checkpoint.step:,}")
                return checkpoint
            kept.append(checkpoint.step)
    if kept:
        raise InputError(f"{folder} has no checkpoint of step {step}. It has {sorted(set(kept))}.")
    if steps and word == "best":
        raise InputError(f"{folder} has no evaluated checkpoint. Use --checkpoint latest.")
    raise InputError(f"{folder} holds no whole checkpoint. Run `tfrl resume` first.")


def without_replay(state: Mapping[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in state.items() if name.partition("@")[0] != "replay"}


def networks(state: Mapping[str, Any]) -> dict[str, Any]:
    """The parts of an agent's state that are Keras layers: no optimisers, no replay."""
    return {name: part for name, part in state.items() if hasattr(part, "trainable_weights")}
