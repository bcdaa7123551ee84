"""What --init-from needs to know of a run or an export before TensorFlow starts."""

import json
import re
from pathlib import Path
from typing import Any

from tfrl.config import trust
from tfrl.config.network_files import network_of
from tfrl.config.reading import read_config_file
from tfrl.core.errors import InputError, damage_to
from tfrl.options.agent import is_keras_file

DESCRIPTION_FILE = "assets.extra/tfrl_description.json"


def saved_model_in(path: Path) -> Path | None:
    """The path itself if it is one, and else the newest of its numbered versions."""
    found = [
        x.parent for x in path.glob("*/saved_model.pb") if re.fullmatch("[0-9]+", x.parent.name)
    ]
    is_one = (path / "saved_model.pb").is_file()
    return path if is_one else max(found, key=lambda x: int(x.name), default=None)


def description_in(export: Path) -> dict[str, Any]:
    """A copy of what its `describe` signature says. Earlier releases' exports have none."""
    if not (file := export / DESCRIPTION_FILE).is_file():
        return {}
    with damage_to(file, "Copy or export it again."):
        said = json.loads(file.read_bytes())
        return {
            "env_spec": dict(said["env_spec"]),
            "options": said["network"] | {"agent": said["agent"]},
        }


def options_of(path: Path, taken: set[str]) -> dict[str, Any]:
    """Those that its weights were learned with. The `taken` ones must name no untrusted code."""
    if (file := path / "config.toml").is_file():
        options = network_of(path, read_config_file(file), needs_its_own=True)
    else:
        options = description_in(saved_model_in(path) or path).get("options", {})
        network = str(options.get("network"))
        if "network" in taken and (network.startswith("<") or is_keras_file(network)):
            raise InputError(f"{path} holds no Keras torso. Add its --network, or name its run.")
    trust.check(path, trust.run_choices(path, options, taken))
    return dict(options)
