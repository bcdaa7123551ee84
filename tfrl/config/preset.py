"""Named sets of options, kept in presets/*.toml."""

import functools
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfrl.errors import InputError, suggest


@dataclass(frozen=True)
class Preset:
    name: str
    agent: str
    description: str
    default_for: list[str]
    """Environment ids, "atari" or "mujoco", for which this preset is used when none is named."""
    options: dict[str, Any]


@functools.cache
def all_presets() -> dict[str, Preset]:
    """One file an agent, one table a preset."""
    presets: dict[str, Preset] = {}
    for path in sorted((Path(__file__).parent / "presets").glob("*.toml")):
        tables = tomllib.loads(path.read_text(encoding="utf-8"))
        for name, options in tables.items():
            description, default_for = options.pop("description"), options.pop("default_for", [])
            base = presets[options.pop("extends")].options if "extends" in options else {}
            presets[name] = Preset(name, path.stem, description, default_for, base | options)
    return presets


def named_preset(name: str) -> Preset:
    presets = all_presets()
    if name.lower() not in presets:
        raise InputError(
            f"There is no preset '{name}'.{suggest(name, presets)} `tfrl presets` lists them."
        )
    return presets[name.lower()]


def default_preset(agent: str, env_id: str, frames: str | None = None) -> Preset | None:
    from tfrl.envs.ids import family  # Gymnasium is too slow an import for --help.

    def suits_the_frames(preset: Preset) -> bool:
        """A network that was tuned for a picture made for Pong is wrong for the screen itself."""
        return "frames" not in preset.options or str(frames).strip().lower() != "standard"

    name = env_id.rpartition(":")[2]
    for key in (name, family(name)):
        for preset in all_presets().values():
            if preset.agent == agent and key in preset.default_for and suits_the_frames(preset):
                return preset
    return None
