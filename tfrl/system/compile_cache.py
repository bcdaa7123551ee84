"""Keeping XLA's programs between processes. They are machine code, so no run ever holds one.

XLA runs whatever it finds, and fails a run whose program it cannot read or store. So each program
has a checksum beside it, and any trouble with the cache means doing without.
"""

import hashlib
import importlib.metadata
import os
import platform
import re
import shutil
import zlib
from contextlib import suppress
from pathlib import Path

MAX_PROGRAMS = 200
_ROOM_NEEDED = 2**28
_FLAG = "--tf_xla_persistent_cache_directory"
_CPU_ONLY = "--tf_xla_persistent_cache_device_types=CPU"  # XLA's key names no GPU model.
_CPU_INFO = Path("/proc/cpuinfo")


def use_compile_cache() -> None:
    """Before TensorFlow is imported."""
    with suppress(Exception):
        flags, folder = os.environ.get("TF_XLA_FLAGS", ""), _folder()
        if _FLAG in flags or not _suits_xla(str(folder)):
            return
        folder.mkdir(0o700, parents=True, exist_ok=True)
        newest = sorted(folder.glob("*.pb"), key=os.path.getmtime)[-MAX_PROGRAMS:]
        sound = {file for x in newest if (seal := _seal_of(x)).exists() for file in (x, seal)}
        for file in set(folder.iterdir()) - sound:
            file.unlink(missing_ok=True)
        if os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > _ROOM_NEEDED:
            os.environ["TF_XLA_FLAGS"] = f"{flags} {_FLAG}={folder} {_CPU_ONLY}".strip()


def seal_new_programs() -> None:
    """After one has run. The next process discards those that have no seal, or have changed."""
    with suppress(Exception):
        sealed = {x.stem.rpartition(".")[0] for x in _folder().glob("*.crc")}
        for program in _folder().glob("*.pb"):
            if program.stem not in sealed:
                _seal_of(program).touch()


def clear_compile_cache() -> None:
    with suppress(Exception):
        _folder().mkdir(0o700, parents=True, exist_ok=True)
        for file in _folder().iterdir():
            file.unlink(missing_ok=True)


def _seal_of(program: Path) -> Path:
    return program.with_suffix(f".{zlib.crc32(program.read_bytes()):08x}.crc")


def _suits_xla(path: str) -> bool:
    """It splits its flags at spaces, takes a path for a pattern, and on Windows knows ASCII."""
    return not re.search(r"""[\s*?\["']""", path) and (
        path.isascii() or platform.system() != "Windows"
    )


def _folder() -> Path:
    """One for each kind of processor, since several machines may share a home folder."""
    names = ("tensorflow", "tensorflow-cpu")
    versions = [x.version for name in names for x in importlib.metadata.distributions(name=name)]
    maker = repr([versions, platform.machine(), _processor(), os.environ.get("XLA_FLAGS")])
    cache = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME") or "~/.cache")).absolute()
    return cache / "tfrl" / f"xla-{hashlib.sha256(maker.encode()).hexdigest()[:16]}"


def _processor() -> list[str]:
    """Its model and features. Where the system does not list them, the machine's own name."""
    if not _CPU_INFO.exists():
        return [platform.processor(), platform.node()]
    facts = r"^(?:model name|flags|CPU part|Features)\s*:.*"
    return sorted(set(re.findall(facts, _CPU_INFO.read_text(), re.MULTILINE)))
