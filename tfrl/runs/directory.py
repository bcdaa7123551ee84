"""The run directory: its files, its format version and its lock."""

import importlib.metadata
import json
import logging
import platform
import tomllib
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from tfrl.config import trust
from tfrl.config.config import Config
from tfrl.config.migrations import migrate
from tfrl.config.reading import read_options
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, check_format, damage_to
from tfrl.system.files import STAGING_PREFIX, atomically, write_text

log = logging.getLogger(__name__)

RUN_FORMAT = 4
_CONFIG_CHECKSUM = ".config-checksum"
_LIBRARIES = (
    "tfrl",
    "tensorflow",
    "keras",
    "tensorflow-probability",
    "gymnasium",
    "ale-py",
    "numpy",
)


def new_run_path(config: Config) -> Path:
    """A name that sorts by time, and that no id can turn into a path elsewhere."""
    words = (name.rpartition(":")[2] for name in (config.agent, config.env_id or "logs"))
    label = "".join(x if x.isalnum() else "-" for x in "-".join(words))[:60]
    return Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-{label}-{uuid.uuid4().hex[:4]}")


def require_unused(path: Path) -> None:
    if (path / "run.json").exists():
        raise InputError(
            f"{path} already holds a run. Use `tfrl resume`, or name another --run-dir."
        )
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder. Name another --run-dir.")


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path, self._has_warned = path, False
        self.checkpoints = path / "checkpoints"
        self.metrics = path / "metrics.jsonl"
        self.videos = path / "videos"
        if not (path / "run.json").is_file():
            inside = sorted(found.parent for found in path.glob("*/run.json"))
            remedy = (
                f"Did you mean {inside[-1]}?" if inside else "Name a folder that `tfrl train` made."
            )
            raise InputError(f"{path} is not a run: it has no run.json. {remedy}")
        with damage_to(path / "run.json"):
            info = json.loads((path / "run.json").read_bytes())
            check_format(info["format"], RUN_FORMAT, str(path / "run.json"))
            # Format 1 had none.
            if info.pop("checksum", None) != (_checksum(info) if info["format"] > 1 else None):
                raise ValueError("its checksum does not match")
            self.id: str = info["id"]
            self.spec = EnvSpec.from_json(info["env_spec"])
            for leaf in (*self.spec.observations, *self.spec.actions):
                np.dtype(leaf.dtype), leaf.bounds()

    @classmethod
    def create(cls, path: Path, config: Config, spec: EnvSpec, run_id: str) -> "RunDirectory":
        require_unused(path)
        info = {
            "format": RUN_FORMAT,
            "id": run_id,
            "created": datetime.now().astimezone().isoformat(timespec="seconds"),
            "versions": {"python": platform.python_version(), **_library_versions()},
            "env_spec": spec.to_json(),
        }

        def fill(folder: Path) -> None:
            (folder / "checkpoints").mkdir(parents=True)
            _write_config(folder, config)
            write_text(
                folder / "run.json",
                json.dumps(info | {"checksum": _checksum(info)}, indent=1) + "\n",
            )

        try:
            if path.exists():
                fill(path)
            else:
                with atomically(path) as staging:
                    fill(staging)
        except OSError as error:
            raise InputError(
                f"Cannot create {path}: {error.strerror}. Name another --run-dir."
            ) from None
        trust.approve(trust.run_choices(path, config.to_values()))
        return cls(path)

    def read_values(self) -> dict[str, Any]:
        file, note = self.path / "config.toml", self.path / _CONFIG_CHECKSUM
        values = read_options(file)
        if not {"agent", "env"} <= values.keys():
            raise InputError(f"{file} names no `agent` and `env`, so it is damaged. Restore it.")
        if (
            note.exists()
            and note.read_bytes() != _checksum(values).encode()
            and not self._has_warned
        ):
            self._has_warned = True
            log.warning(
                "%s is not as the run wrote it, by %s. It is used as it is now.", file, note.name
            )
        return migrate(values, str(file))

    def read_config(self) -> Config:
        values = self.read_values()
        # Checking the options imports the agent.
        trust.check(self.path, trust.run_choices(self.path, values, ["agent"]))
        try:
            return Config.from_values(values)
        except InputError as error:
            raise InputError(f"In {self.path / 'config.toml'}: {error}") from None

    def write_config(self, config: Config) -> None:
        _write_config(self.path, config)
        trust.approve(trust.run_choices(self.path, config.to_values()))

    def read_metrics(self) -> Iterator[dict[str, Any]]:
        """The sound lines of metrics.jsonl. A run in progress may have half of another."""
        if not self.metrics.exists():
            return
        with self.metrics.open("rb") as file:
            for number, line in enumerate(file, start=1):
                if line.endswith(b"\n") and (point := parse_point(line, self.metrics, number)):
                    yield point

    def lock(self) -> filelock.BaseFileLock:
        """Become the only writer. The system releases the lock if this process is killed."""
        for file in (self.metrics, self.path / ".lock"):
            if file.is_symlink():
                raise InputError(f"{file} is a link, and would be written through. Copy the file.")
        lock = filelock.FileLock(self.path / ".lock", thread_local=False)
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(
                f"The run {self.path} is in use by another process. Wait for it, or stop it."
            ) from None
        self.checkpoints.mkdir(exist_ok=True)
        for leftover in self.checkpoints.glob(f"{STAGING_PREFIX}*"):
            leftover.unlink()
        return lock


def parse_point(line: bytes, path: Path, number: int) -> dict[str, Any] | None:
    """A line of metrics.jsonl. A damaged one gives a warning and None."""
    with suppress(ValueError, AttributeError, RecursionError):
        point: dict[str, Any] = json.loads(line)
        if all(isinstance(x, int | float) for x in point.values()) and point.keys() >= {
            "step",
            "seconds",
        }:
            return point
    log.warning("Line %d of %s is damaged, and is passed over.", number, path)
    return None


def _checksum(values: dict[str, Any]) -> str:
    return f"{zlib.crc32(json.dumps(values, sort_keys=True, default=str).encode()):08x}"


def _write_config(folder: Path, config: Config) -> None:
    write_text(folder / "config.toml", text := config.to_toml())
    write_text(folder / _CONFIG_CHECKSUM, _checksum(tomllib.loads(text)))


def _library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        for found in importlib.metadata.distributions(name=name):
            versions[name] = found.version
    return versions
