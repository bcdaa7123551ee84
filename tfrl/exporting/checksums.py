"""Noticing damage. TensorFlow checks a SavedModel's weights alone, and the others nothing."""

import hashlib
import json
from pathlib import Path

CHECKSUM_FILE = "assets.extra/tfrl_checksums.json"
_COVERED = (
    "saved_model.pb",
    "variables/variables.index",
    "assets.extra/tf_serving_warmup_requests",
)
SEAL_KEY = "tfrl_checksum"
_SEAL_MARK, _DIGITS = b"tfrl-sha256:", 64
BLANK_SEAL = _SEAL_MARK + b"0" * _DIGITS


def checksums(export: Path) -> dict[str, str]:
    """The index holds a checksum of each weight, so these also tell one export from another."""
    return {name: hashlib.sha256((export / name).read_bytes()).hexdigest() for name in _COVERED}


def write_checksums(export: Path) -> None:
    (export / CHECKSUM_FILE).write_text(json.dumps({"format": 1, **checksums(export)}))


def verify_checksums(export: Path) -> None:
    """Raises ValueError. An export that has none, as older ones and other people's, passes."""
    if (file := export / CHECKSUM_FILE).exists():
        recorded = file.read_bytes()
        for name, checksum in checksums(export).items():
            if checksum.encode() not in recorded:
                raise ValueError(f"{name} does not match {CHECKSUM_FILE}, so one is damaged")


def sealed(content: bytes) -> bytes:
    """A file whose metadata holds BLANK_SEAL, with the file's own checksum written over that."""
    return content.replace(BLANK_SEAL, _SEAL_MARK + hashlib.sha256(content).hexdigest().encode())


def verify_seal(content: bytes) -> None:
    """Raises ValueError. A file that has none passes."""
    before, mark, after = content.partition(_SEAL_MARK)
    if mark and sealed(before + BLANK_SEAL + after[_DIGITS:]) != content:
        raise ValueError(
            "it does not match its checksum. Export it again or, if you changed it on purpose, "
            f"remove {SEAL_KEY} from its metadata."
        )
