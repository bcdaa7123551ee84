"""Appending rows to a CSV log from a thread, so that no decision waits for the disk."""

import errno
import glob
import json
import logging
import re
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.core.array_spec import MASK, ArraySpec
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.core.errors import InputError, check_format, damage_to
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
    """A full file becomes a numbered part, and the oldest parts are deleted to stay in bounds."""

    def __init__(self, path: Path, spec: EnvSpec, megabytes: float = DEFAULT_MEGABYTES) -> None:
        self.path, self.dropped = path, 0
        self._part_bytes = megabytes * 2**20 / _PARTS
        self._waiting: deque[tuple[Columns, int]] = deque()
        self._cells, self._lock, self._closed = 0, threading.Condition(), False
        self._header, self._warned = b"", 0
        self._open(spec)
        self._thread = threading.Thread(target=self._work, name="tfrl-log", daemon=True)
        self._thread.start()

    def add(self, columns: Columns, waits: bool = False) -> bool:
        """False if the disk is so far behind that these rows are dropped."""
        cells = sum(x.size for x in columns.values())
        with self._lock:
            while self._cells and self._cells + cells > _MAX_WAITING_CELLS:
                if not waits:
                    self.dropped += len(next(iter(columns.values())))
                    return False
                self._lock.notify_all()
                self._lock.wait(_SECONDS_BETWEEN_WRITES)
            self._waiting.append((columns, cells))
            self._cells += cells
        return True

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._lock.notify_all()
        self._thread.join()

    def _open(self, spec: EnvSpec) -> None:
        path, plain = self.path, spec.without_memory()
        before = logged_spec(path)
        if path.exists() and not (path.is_file() and before and before.fits(plain)):
            raise InputError(f"{path} exists, and is no log of these spaces. Name another file.")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_text(
                spaces_file(path), json.dumps({"format": LOG_FORMAT, "env_spec": plain.to_json()})
            )
            with path.open("a+b") as file:
                file.seek(0)
                self._header = file.readline()
                if file.tell() and (file.seek(-1, 2), file.read())[1] != b"\n":
                    file.seek(0)  # A power cut left half a row.
                    file.truncate(sum(len(x) for x in file if x.endswith(b"\n")))
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._closed:
                    self._lock.wait(_SECONDS_BETWEEN_WRITES)
                is_last, batches = (
                    self._closed,
                    [self._waiting.popleft() for _ in range(len(self._waiting))],
                )
            if batches:
                self._write([columns for columns, _ in batches])
            with self._lock:
                self._cells -= sum(cells for _, cells in batches)
                self._lock.notify_all()
            if self.dropped > 2 * self._warned or (is_last and self.dropped > self._warned):
                self._warned = self.dropped
                log.warning("%s rows are missing from %s so far.", f"{self.dropped:,}", self.path)
            if is_last:
                return

    def _write(self, batches: list[Columns]) -> None:
        columns = {name: np.concatenate([x[name] for x in batches]) for name in batches[0]}
        header = (",".join(_names(columns)) + "\n").encode()
        cells = np.concatenate([_cells(x) for x in columns.values()], axis=1).tolist()
        try:
            size = self.path.stat().st_size if self.path.exists() else 0
            if size and (size > self._part_bytes or header != self._header):
                self._start_a_part()
                size = 0
            self._header = header
            # Whole rows in one call, so that a kill leaves no half of one.
            text = "".join(",".join(row) + "\n" for row in cells).encode()
            with self.path.open("ab", buffering=0) as file:
                if file.write(data := header * (size == 0) + text) < len(data):
                    file.truncate(size)
                    raise OSError(errno.ENOSPC, "The disk is full")
        except OSError as error:
            if not self.dropped:
                log.warning("Cannot write %s: %s.", self.path, error.strerror)
            self.dropped += len(cells)

    def _start_a_part(self) -> None:
        parts = earlier_parts(self.path)
        number = 1 + int(re.findall(r"part-(\d+)", parts[-1].name)[-1]) if parts else 1
        self.path.rename(
            self.path.with_name(f"{self.path.stem}.part-{number:06d}{self.path.suffix}")
        )
        for old in parts[: max(0, len(parts) + 2 - _PARTS)]:
            log.warning("Deleted %s, to keep the log within --log-megabytes.", old)
            old.unlink()


def _names(columns: Columns) -> list[str]:
    sizes = {name: x.size // len(x) for name, x in columns.items()}
    return [x if size == 1 else f"{x}_{n}" for x, size in sizes.items() for n in range(size)]


def _cells(values: np.ndarray) -> Any:
    flat = values.reshape(len(values), -1)
    if flat.dtype.kind == "M":
        return np.datetime_as_string(flat, timezone="UTC").astype(object)
    cells = flat.astype(str).astype(object)
    return np.where(np.isnan(flat), "", cells) if flat.dtype.kind == "f" else cells
