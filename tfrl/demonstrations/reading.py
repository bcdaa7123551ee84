"""Demonstrations from either kind of file."""

from pathlib import Path

from tfrl.core import EnvSpec
from tfrl.demonstrations.csv_files import read_csv
from tfrl.demonstrations.episodes import Episode, with_masks
from tfrl.errors import InputError, require


def read_demonstrations(path: Path, spec: EnvSpec) -> list[Episode]:
    folders = [x for x in (path / "data", path) if (x / "metadata.json").is_file()]
    if folders:
        for module in ("minari", "h5py"):
            require(module, "A Minari data set", "minari")
        from tfrl.demonstrations.minari_files import read_minari

        episodes = read_minari(folders[0], spec)
    elif path.is_file():
        episodes = read_csv(path, spec)
    else:
        raise InputError(f"{path} is neither a CSV file nor the folder of a Minari data set.")
    if not episodes:
        raise InputError(f"{path} holds no episode. Record some with `tfrl record`.")
    return [with_masks(episode, spec) for episode in episodes]
