"""Labels that name a model's versions, and the config that tells TF-Serving of them."""

import json
import logging
import math
import re
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tfrl.core.errors import InputError, RunError, check_format, damage_to, listed
from tfrl.exporting.versions import locked, models_in, note_event, versions_in
from tfrl.system.files import write_text

log = logging.getLogger(__name__)

LABELS = ".labels.json"
CONFIG = "models.config"
_ALL, _NEWEST_TWO = "all {}", "latest { num_versions: 2 }"
_CONFIG_MARK = "# Written by `tfrl label`, for TF-Serving with this folder at /models.\n"


def read_labels(folder: Path) -> dict[str, int]:
    if not (file := folder / LABELS).is_file():
        return {}
    with damage_to(file, "Delete it, and label again."):
        stored = json.loads(file.read_bytes())
        check_format(stored["format"], 1, str(file))
        return {checked_label(name): int(x) for name, x in stored["labels"].items()}


def labels_to_change(folder: Path) -> dict[str, int]:
    """The config holds every model's labels, so all must be readable before anything changes."""
    _config_of(folder.resolve().parent)
    return read_labels(folder)


def checked_label(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
        raise InputError(f"A label has up to 64 letters, digits and underscores, not {name!r:.70}.")
    return name


def set_labels(
    folder: Path, changes: Mapping[str, Any], require_sound: Callable[[Path], Any]
) -> dict[str, int]:
    """All change at once, or none does. Returns every label of the model."""
    if not versions_in(folder):
        models = listed([str(folder / name) for name in models_in(folder)])
        raise InputError(
            f"{folder} holds no numbered versions. Name a model's folder. {models}".strip()
        )
    with locked(folder):
        versions, labels = versions_in(folder), labels_to_change(folder)
        for name, version in changes.items():
            labels.pop(checked_label(name), None)
            if (text := str(version).strip().lower()) in ("none", ""):
                continue
            if not re.fullmatch(r"[0-9]{1,18}", text) or int(text) not in versions:
                held = listed(list(versions))
                raise InputError(f"{folder} has no version {text!r:.30} for {name}. It has {held}.")
            try:  # TF-Serving would reject its whole config, for every model.
                require_sound(versions[int(text)])
            except RunError as error:
                raise InputError(f"{str(error).rstrip('.')}. Label another version.") from None
            labels[name] = int(text)
        write_labels(folder, labels)
    return labels


def write_labels(folder: Path, labels: dict[str, int]) -> None:
    """In a `locked` folder."""
    if labels != (before := read_labels(folder)):
        write_text(folder / LABELS, json.dumps({"format": 1, "labels": labels}))
    _write_config(folder.resolve().parent)
    for name in sorted({*labels, *before}):
        if labels.get(name) != before.get(name):
            note_event(folder, labels.get(name), label=name)


def seconds_since_labelled(folder: Path) -> float:
    """A server follows the former labels until it next reads its config."""
    file = folder / LABELS
    return abs(time.time() - file.stat().st_mtime) if file.exists() else math.inf


def _write_config(home: Path) -> None:
    file = home / CONFIG
    try:
        if file.exists() and not file.read_bytes().startswith(_CONFIG_MARK.encode()):
            log.warning("%s is your own, so it is left. Add the labels to it for TF-Serving.", file)
            return
        # Until it stands: other models have their own locks, and may be labelled meanwhile.
        while not file.exists() or file.read_text("utf-8", "replace") != _config_of(home):
            write_text(file, _config_of(home))
    except OSError as error:
        log.warning("Cannot write TF-Serving's %s: %s.", file, error.strerror)


def _config_of(home: Path) -> str:
    """A labelled model keeps every version loaded, since TF-Serving's labels do not."""
    lines = [_CONFIG_MARK + "model_config_list {"]
    for name, versions in models_in(home).items():
        labels = read_labels(next(iter(versions.values())).parent)
        lines += [
            "  config {",
            f"    name: {json.dumps(name, ensure_ascii=False)}",
            f"    base_path: {json.dumps(f'/models/{name}', ensure_ascii=False)}",
            '    model_platform: "tensorflow"',
            f"    model_version_policy {{ {_ALL if labels else _NEWEST_TWO} }}",
            *(f'    version_labels {{ key: "{x}" value: {n} }}' for x, n in sorted(labels.items())),
            "  }",
        ]
    return "\n".join([*lines, "}\n"])
