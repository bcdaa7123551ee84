"""The run directory: its files, its format version and its lock."""

import importlib.metadata
import json
import platform
import uuid
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from tfrl.config.config import Config
from tfrl.config.reading import read_options
from tfrl.core import EnvSpec
from tfrl.errors import InputError, check_format
from tfrl.files import STAGING_PREFIX, atomically, write_text

RUN_FORMAT = 2
_LIBRARIES = ("tfrl", "tensorflow", "keras", "gymnasium", "ale-py", "numpy")


def new_run_path(config: Config) -> Path:
    """A name that sorts by time, and that no id can turn into a path elsewhere."""
    words = (name.rpartition(":")[2] for name in (config.agent, config.env_id))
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
        self.path = path
        self.checkpoints = path / "checkpoints"
        self.metrics = path / "metrics.jsonl"
        self.videos = path / "videos"
        if not (path / "run.json").is_file():
            inside = sorted(found.parent for found in path.glob("*/run.json"))
            remedy = (
                f"Did you mean {inside[-1]}?" if inside else "Name a folder that `tfrl train` made."
            )
            raise InputError(f"{path} is not a run: it has no run.json. {remedy}")
        try:
            info = json.loads((path / "run.json").read_bytes())
            check_format(info["format"], RUN_FORMAT, f"The run {path}")
            self.id: str = info["id"]
            self.spec = EnvSpec.from_json(info["env_spec"])
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"{path / 'run.json'} is damaged ({error}). Restore it.") from None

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
            write_text(folder / "config.toml", config.to_toml())
            write_text(folder / "run.json", json.dumps(info, indent=1) + "\n")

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
        return cls(path)

    def read_values(self) -> dict[str, Any]:
        return read_options(self.path / "config.toml")

    def read_config(self) -> Config:
        return Config.from_values(self.read_values())

    def write_config(self, config: Config) -> None:
        write_text(self.path / "config.toml", config.to_toml())

    def read_metrics(self) -> list[dict[str, Any]]:
        """The complete lines of metrics.jsonl. A run in progress may have half of another."""
        text = self.metrics.read_text(encoding="utf-8") if self.metrics.exists() else ""
        return [json.loads(line) for line in text.split("\n")[:-1]]

    def lock(self) -> filelock.BaseFileLock:
        """Become the only writer. The system releases the lock if this process is killed."""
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


def _library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        for found in importlib.metadata.distributions(name=name):
            versions[name] = found.version
    return versions
