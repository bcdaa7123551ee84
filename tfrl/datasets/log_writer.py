"""Appending rows to a CSV log from a thread, so that no decision waits for the disk."""

import glob
import json
import logging
import os
import re
import threading
import time
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tfrl.core.array_spec import MASK, SEAT, ArraySpec
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.core.errors import InputError, RunError, check_format, damage_to
from tfrl.system.files import write_text

log = logging.getLogger(__name__)

LOG_FORMAT = 1
DEFAULT_MEGABYTES = 4096
_PARTS = 32
_SECONDS_BETWEEN_WRITES = 0.2
_MAX_WAITING_CELLS = 500_000  # About half a second of work, which is all that a kill can lose.

Columns = dict[str, np.ndarray]
"""[B] for one column, or [B, n] for n numbered ones. NaN is written as an empty cell."""


def step_columns(spec: EnvSpec, observations: Observations, actions: Observations) -> Columns:
    """Under the names that `--logs` reads."""
    mask = spec.leaf(MASK)
    masks = {MASK: observations[MASK].astype(np.uint8)} if mask and not mask.path else {}
    masks |= {SEAT: observations[SEAT]} if SEAT in observations else {}
    return {"observation": joined(spec.inputs, observations), **masks} | {
        "action": joined(spec.actions, actions)
    }


def joined(leaves: list[ArraySpec], values: Observations) -> np.ndarray:
    parts = [np.reshape(values[x.name], (-1, x.size)) for x in leaves]
    return np.concatenate([x.astype(np.uint8) if x.dtype == bool else x for x in parts], axis=1)


def now() -> np.datetime64:
    return np.datetime64(time.time_ns() // 10**6, "ms")


def spaces_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def logged_spec(path: Path) -> EnvSpec | None:
    """The spaces of a log that tfrl wrote."""
    if not (file := spaces_file(path)).is_file():
        return None
    with damage_to(file, "Restore it, or delete it to do without."):
        about = json.loads(file.read_bytes())
        check_format(about["format"], LOG_FORMAT, str(file))
        return EnvSpec.from_json(about["env_spec"])


def earlier_parts(path: Path) -> list[Path]:
    """Oldest first."""
    return sorted(
        path.parent.glob(f"{glob.escape(path.stem)}.part-{'[0-9]' * 6}{glob.escape(path.suffix)}")
    )


class LogWriter:
    """A full file becomes a numbered part, and the oldest parts are deleted to stay in bounds.

    Its thread is no daemon, so a program that exits without closing it still waits for the rows.
    """

    def __init__(
        self, path: Path, spec: EnvSpec, megabytes: float = DEFAULT_MEGABYTES, env: str = ""
    ) -> None:
        self.path, self.dropped, self._cause = path, 0, "the disk fell behind"
        self._most_bytes, self._warned, self._process = megabytes * 2**20, 0, 0
        self._open(spec, env)

    def add(self, columns: Columns, waits: bool = False) -> bool:
        """False if the disk is so far behind that these rows are dropped."""
        if self._process != os.getpid():  # A child that was forked has no share in earlier rows.
            self._lock, self._writing = threading.Lock(), threading.Lock()
            self._process, self._waiting, self._cells = os.getpid(), list[Columns](), 0
        if self._cells >= _MAX_WAITING_CELLS:
            if not waits:
                self.dropped += len(next(iter(columns.values())))
                return False
            self.flush()
        with self._lock:
            self._waiting.append(columns)
            self._cells += sum(x.size for x in columns.values())
            is_first = len(self._waiting) == 1
        if not threading.main_thread().is_alive():  # Python is exiting, and waits for no thread.
            self.flush()
        elif is_first:
            (timer := threading.Timer(_SECONDS_BETWEEN_WRITES, self.flush)).daemon = False
            timer.start()
        return True

    def flush(self) -> None:
        if self._process != os.getpid():
            return
        with self._writing:
            with self._lock:
                batches, self._waiting, cells = self._waiting, [], self._cells
            if batches:
                self._write(batches)
            with self._lock:
                self._cells -= cells
            if self.dropped > 2 * self._warned:
                self._warned = self.dropped
                log.warning("%s", self._losses())

    def close(self) -> None:
        """For a command: it fails if any row is missing."""
        self.flush()
        if self.dropped:
            raise RunError(self._losses())

    def _losses(self) -> str:
        return f"{self.dropped:,} rows are missing from {self.path}: {self._cause}."

    def _open(self, spec: EnvSpec, env: str) -> None:
        path, plain, before = self.path, spec.without_memory(), logged_spec(self.path)
        if any(x.rows for x in spec.inputs):
            raise InputError("A CSV log has fixed columns, so only `record` can keep a list.")
        if path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip"):
            raise InputError(f"A log is plain text, so do not name it {path.name}. Use .csv.")
        if path.exists() and not (path.is_file() and before and before.fits(plain)):
            raise InputError(f"{path} exists, and is no log of these spaces. Name another file.")
        envs = json.loads(spaces_file(path).read_bytes()).get("envs", []) if path.exists() else []
        if env and envs and env not in envs:
            log.warning("%s holds steps of %s, and those of %s now join them.", path, envs[0], env)
        about = {"format": LOG_FORMAT, "env_spec": plain.to_json()}
        about["envs"] = [*dict.fromkeys(filter(None, [*envs, env]))]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(spaces_file(path), json.dumps(about))
            path.touch()
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None

    def _write(self, batches: list[Columns]) -> None:
        columns = {name: np.concatenate([x[name] for x in batches]) for name in batches[0]}
        header = (",".join(_names(columns)) + "\n").encode()
        cells = np.concatenate([_cells(x) for x in columns.values()], axis=1).tolist()
        rows = [(",".join(row) + "\n").encode() for row in cells]
        count = max(1, int(self._most_bytes / _PARTS / len(rows[0])))
        for start in range(0, len(rows), count):
            try:
                with filelock.FileLock(self.path.with_name(f".{self.path.name}.lock")):
                    self._append(header, b"".join(rows[start : start + count]))
            except OSError as error:
                self._cause = str(error.strerror)
                self.dropped += len(rows[start : start + count])

    def _append(self, header: bytes, rows: bytes) -> None:
        """Nothing that is in the file is ever changed."""
        with self.path.open("a+b", buffering=0) as file:
            size, is_ours = file.tell(), (file.seek(0), file.read(len(header)))[1] == header
            if not size or (is_ours and size < self._most_bytes / _PARTS):
                is_torn = size and (file.seek(-1, os.SEEK_END), file.read(1))[1] != b"\n"
                data = (b"\n" * is_torn if size else header) + rows
                while data:  # After a short write, the next one says why.
                    data = data[file.write(data) :]
                return
        self._start_a_part()
        self._append(header, rows)

    def _start_a_part(self) -> None:
        path, parts = self.path, earlier_parts(self.path)
        number = 1 + int(re.findall(r"part-(\d+)", parts[-1].name)[-1]) if parts else 1
        path.rename(path.with_name(f"{path.stem}.part-{number:06d}{path.suffix}"))
        room = self._most_bytes * (1 - 2 / _PARTS)  # The rest is for the next file.
        for index, part in enumerate(reversed(earlier_parts(path))):
            if (room := room - part.stat().st_size) < 0 and index:
                log.warning("Deleted %s, to keep the log within --log-megabytes.", part)
                part.unlink()


def _names(columns: Columns) -> list[str]:
    sizes = {name: x.size // len(x) for name, x in columns.items()}
    return [x if size == 1 else f"{x}_{n}" for x, size in sizes.items() for n in range(size)]


def _cells(values: np.ndarray) -> Any:
    flat = values.reshape(len(values), -1)
    if flat.dtype.kind == "M":
        return np.datetime_as_string(flat, timezone="UTC").astype(object)
    cells = flat.astype(str).astype(object)
    return np.where(np.isnan(flat), "", cells) if flat.dtype.kind == "f" else cells
