"""Files and folders that appear whole or not at all."""

import os
import shlex
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

STAGING_PREFIX = ".partial-"


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder to, and rename it to `target` on success."""
    staging = target.with_name(f"{STAGING_PREFIX}{uuid.uuid4().hex[:8]}{target.suffix}")
    try:
        yield staging
        flush_to_disk(staging)
        _replace(staging, target)
    finally:
        remove(staging)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink()


def _replace(source: Path, target: Path) -> None:
    # Windows refuses while another process, such as `tfrl eval`, has the target open.
    for _ in range(100 if os.name == "nt" else 0):
        with suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(0.1)
    os.replace(source, target)


def write_text(target: Path, text: str) -> None:
    with atomically(target) as staging:
        staging.write_text(text, encoding="utf-8")


def flush_to_disk(root: Path) -> None:
    """Without this, a power cut after a rename can leave the new name on empty contents."""
    for path in root.rglob("*") if root.is_dir() else [root]:
        if path.is_file():
            with path.open("rb+") as file:
                os.fsync(file.fileno())


def user_path(text: str | os.PathLike[str]) -> Path:
    """Expand a leading ~. Unlike `Path.expanduser`, leave an unknown ~name as it is."""
    return Path(os.path.expanduser(text))


def quoted(path: Path) -> str:
    """For a command that the user may paste into a shell."""
    return f'"{path}"' if os.name == "nt" else shlex.quote(str(path))
