"""A model's folder of numbered versions, as TF-Serving reads it."""

import json
import logging
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from tfrl.core.errors import InputError, check_format
from tfrl.exporting.checksums import checksums
from tfrl.system.files import STAGING_PREFIX, atomically, remove, write_text

log = logging.getLogger(__name__)

LEDGER, HISTORY, LOCK = ".versions.json", ".history.jsonl", ".versions.lock"


def versions_in(folder: Path) -> dict[int, Path]:
    """By number, ascending. Any child whose name is a number counts, complete or not."""
    found = {int(x.name): x for x in _children(folder) if x.name.isascii() and x.name.isdigit()}
    return {number: path for number, path in sorted(found.items()) if number < 2**63}


def retired_in(folder: Path) -> dict[int, Path]:
    """The versions that a rollback has moved out of every server's sight."""
    names = ((re.fullmatch(r"retired-([0-9]+)", x.name), x) for x in _children(folder))
    return {int(found[1]): path for found, path in names if found}


def retire(version: Path) -> None:
    target = version.with_name(f"retired-{int(version.name)}")
    if target.exists():  # The number was used again, by hand.
        target.rename(f"{target}-{uuid.uuid4().hex[:8]}")
    version.rename(target)


def models_in(folder: Path) -> dict[str, dict[int, Path]]:
    """`folder` is one model's versions, or holds such folders."""
    if versions := versions_in(folder):
        return {folder.resolve().name: versions}
    visible = (child for child in _children(folder) if not child.name.startswith("."))
    return {child.name: found for child in visible if (found := versions_in(child))}


def check_export_folder(folder: Path) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"Cannot export to {folder}: {nearest} is not a writable folder.")
    if not versions_in(folder) and (models := models_in(folder)):
        raise InputError(
            f"{folder} holds whole models ({', '.join(models)}), and a version beside them would "
            f"hide them from a server. Export to {folder / 'NAME'}."
        )
    name, parent = folder.resolve().name, folder.resolve().parent
    is_beside_models = any(versions_in(x) for x in (parent, *_children(parent)))
    if re.fullmatch(r"[0-9]+|\..*", name) and not versions_in(folder) and is_beside_models:
        raise InputError(
            f"A server of {parent} would not take '{name}' for a model. Export to a folder whose "
            "name is no number, and starts with no dot."
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Become the folder's only writer. The system releases the lock if this process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        log.info("Waiting for another command that is changing %s.", folder)
        lock.acquire()
    try:
        for leftover in folder.glob(f"{STAGING_PREFIX}*"):
            remove(leftover)
        yield
    finally:
        lock.release()


def add_version(source: Path, folder: Path, copy_of: int | None = None, **notes: int) -> Path:
    """In a `locked` folder: copy an export in under an unused number, whole or not at all."""
    ledger = read_ledger(folder)
    number = max([ledger["last"], *versions_in(folder), *retired_in(folder)]) + 1
    copies = ledger["copies"] | ({} if copy_of is None else {str(number): copy_of})
    with atomically(path := folder / str(number)) as staging:
        shutil.copytree(source, staging, copy_function=shutil.copyfile)
        write_ledger(folder, last=number, copies=copies, **notes)
    note_event(folder, number, copy_of=copy_of)
    return path


def write_ledger(folder: Path, **facts: Any) -> None:
    write_text(folder / LEDGER, json.dumps({"format": 1, **facts}))


def note_event(folder: Path, version: int | None, **facts: Any) -> None:
    """That a version is now the newest, or has a `label`."""
    time = datetime.now().astimezone().isoformat(timespec="seconds")
    event = {"format": 1, "time": time, "version": version, "label": None, "copy_of": None} | facts
    with (folder / HISTORY).open("ab") as file:
        file.write(json.dumps(event).encode() + b"\n")


def history_of(folder: Path) -> list[dict[str, Any]]:
    """What each label, and the newest version, was `from` one time `until` another."""
    events = []
    with suppress(OSError):
        for line in (folder / HISTORY).read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):  # A line that a power cut spoiled.
                event = json.loads(line)
                events.append({x: event[x] for x in ("time", "version", "label", "copy_of")})
    # Earlier releases kept no history, and a version may have been copied in by hand.
    known, copies = {x["version"] for x in events if not x["label"]}, read_ledger(folder)["copies"]
    for number, path in sorted((retired_in(folder) | versions_in(folder)).items()):
        if number not in known:
            time = (
                datetime.fromtimestamp(path.stat().st_mtime)
                .astimezone()
                .isoformat(timespec="seconds")
            )
            events.append(
                {"time": time, "version": number, "label": None, "copy_of": copies.get(str(number))}
            )
    events.sort(key=lambda x: datetime.fromisoformat(x["time"]))
    spans, open_spans = [], dict[str | None, dict[str, Any]]()
    for event in events:
        time = event.pop("time")
        open_spans.pop(event["label"], {})["until"] = time
        if event["version"] is not None:
            spans.append(
                open_spans.setdefault(event["label"], event | {"from": time, "until": None})
            )
    return spans


def read_ledger(folder: Path) -> dict[str, Any]:
    """The `last` number given out, which versions are `copies`, and an `unfinished` rollback."""
    try:
        ledger = json.loads((folder / LEDGER).read_bytes())
        check_format(ledger["format"], 1, str(folder / LEDGER))
        copies = {number: int(x) for number, x in dict(ledger["copies"]).items()}
        numbers = {name: int(ledger[name]) for name in {"last", *ledger.keys() & {"unfinished"}}}
        return numbers | {"copies": copies}
    except FileNotFoundError:
        pass
    except InputError:
        raise
    except (ValueError, KeyError, TypeError):
        log.warning("%s is damaged, so it is worked out from the versions.", folder / LEDGER)
    return {"last": 0, "copies": _copies_by_content(folder)}


def _copies_by_content(folder: Path) -> dict[str, int]:
    firsts: dict[str, int] = {}
    copies = {}
    for number, path in sorted((retired_in(folder) | versions_in(folder)).items()):
        with suppress(OSError):
            if (first := firsts.setdefault(str(checksums(path)), number)) != number:
                copies[str(number)] = first
    return copies


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:  # Missing, a file, or unreadable, as lost+found is.
        return []
