"""TensorFlow checks an export's weights as it loads them, but not its graph. This does."""

import hashlib
import json
from pathlib import Path

CHECKSUM_FILE = "assets.extra/tfrl_checksums.json"
_COVERED = (
    "saved_model.pb",
    "variables/variables.index",
    "assets.extra/tf_serving_warmup_requests",
)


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
