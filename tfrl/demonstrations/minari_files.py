"""Writing and reading Minari data sets, through Minari's own storage."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from tfrl.core import EnvSpec, Observations
from tfrl.demonstrations.episodes import Episode, checked
from tfrl.envs.batch import Step
from tfrl.errors import InputError
from tfrl.files import atomically
from tfrl.leaf import MASK, Leaf, by_name, nested
from tfrl.limits import MOST_DEMONSTRATION_BYTES


@contextmanager
def recording(path: Path) -> Iterator["_Recorder"]:
    """The data set appears only once it is whole."""
    if path.suffix.lower() == ".csv":
        raise InputError(
            f"`record` writes a Minari data set, which is a folder. Do not name it {path.name}."
        )
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists, and is not an empty folder. Record to another.")
    path.parent.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^\w-]", "-", path.resolve().name)
    with atomically(path.resolve()) as staging:
        staging.mkdir()
        yield _Recorder(staging / "data", name if re.search(r"-v\d+$", name) else f"{name}-v0")
        if path.exists():
            path.rmdir()


class _Recorder:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._storage: Any = None
        self._steps: dict[int, list[dict[str, Any]]] = defaultdict(list)
        self._last: dict[int, Observations] = {}

    def add(
        self,
        spec: EnvSpec,
        before: Observations,
        actions: Observations,
        step: Step,
        active: np.ndarray,
    ) -> None:
        self._spec = spec
        flags = {"reward": step.rewards, "terminated": step.terminated, "truncated": step.truncated}
        for row in np.flatnonzero(active).tolist():
            self._steps[row].append(
                {name: x[row].copy() for name, x in (before | actions | flags).items()}
            )
            self._last[row] = step.last_observations.get(row) or {
                name: x[row] for name, x in step.observations.items()
            }

    def end_episodes(self) -> None:
        spec = self._spec
        if self._storage is None:
            for leaf in (*spec.inputs, *spec.actions):
                if any("/" in str(key) for key in leaf.path):
                    raise InputError(
                        f"Minari cannot store the key {leaf.path}. Rename it without a slash."
                    )
            both = _space(spec.inputs), _space(spec.actions)
            self._storage = MinariStorage.new(self._folder, *both, jpeg_encoding=False)
            self._storage.update_metadata(
                {"dataset_id": self._name, "minari_version": minari.__version__}
            )
        for row, steps in sorted(self._steps.items()):
            columns = {name: np.array([x[name] for x in steps]) for name in steps[0]}
            seen = {
                name: np.concatenate([columns[name], [x]]) for name, x in self._last[row].items()
            }
            columns["truncated"][-1] |= not columns["terminated"][-1]  # If evaluation cut it.
            buffer = EpisodeBuffer(
                observations=nested(spec.inputs, seen), actions=nested(spec.actions, columns),
                rewards=list(columns["reward"]), terminations=list(columns["terminated"]),
                truncations=list(columns["truncated"]),
                infos={MASK: seen[MASK]} if MASK in seen else {},
            )  # fmt: skip
            self._storage.update_episodes([buffer])
        self._steps.clear()


def read_minari(folder: Path, spec: EnvSpec) -> list[Episode]:
    try:
        metadata = MinariStorage.read_raw_metadata(folder)
        # Without them, Minari would import and build the environment that the file names.
        if not {"observation_space", "action_space"} <= metadata.keys():
            raise InputError(f"{folder} does not record its spaces. Save it with a newer Minari.")
        if metadata["total_steps"] * spec.observation_bytes > MOST_DEMONSTRATION_BYTES:
            raise InputError(
                f"{folder} is over the limit of {MOST_DEMONSTRATION_BYTES >> 30} GiB of "
                "observations. Use fewer episodes."
            )
        storage = MinariStorage.read(folder)
        stored = storage.get_episodes(range(storage.total_episodes))
        return [
            _episode(each, spec, f"{folder}, episode {each['id']}")
            for each in stored
            if len(each["rewards"])
        ]
    except InputError:
        raise
    except Exception as error:  # JSON, HDF5 and Arrow each have kinds of their own.
        raise InputError(f"Cannot read the Minari data set {folder}: {error!r:.300}") from None


def _episode(stored: dict[str, Any], spec: EnvSpec, origin: str) -> Episode:
    def place(leaf: Leaf, row: int, element: int) -> str:
        return f"{origin}, step {row}, element {element} of {leaf.name}"

    def arrays(
        leaves: list[Leaf], values: dict[str, Any], rows: int, is_action: bool
    ) -> Observations:
        result = {}
        for leaf in leaves:
            array = np.asarray(values[leaf.name])
            if array.shape != (rows, *leaf.shape) or array.dtype.kind not in "biuf":
                raise InputError(
                    f"{origin}, step 0: {leaf.name} is "
                    f"{array.dtype}{list(array.shape[1:])}, and the "
                    f"environment's is {leaf.dtype}{leaf.shape}. Record in the "
                    "environment that you train on."
                )
            result[leaf.name] = checked(
                leaf, array.reshape(rows, -1), is_action, partial(place, leaf)
            )
        return result

    length = len(stored["rewards"])
    seen = by_name(spec.inputs, stored["observations"], f"observations of {origin}")
    observations = arrays(spec.inputs, seen, length + 1, False)
    if (mask := spec.leaf(MASK)) and MASK in (stored["infos"] or {}):
        observations |= arrays([mask], stored["infos"], length + 1, False)
    actions = arrays(
        spec.actions, by_name(spec.actions, stored["actions"], f"actions of {origin}"), length, True
    )
    reward = Leaf("reward", "box", [], "float64", [None], [None])
    rewards = arrays([reward], {"reward": stored["rewards"]}, length, False)["reward"]
    return Episode(observations, actions, rewards, bool(stored["terminations"][-1]))


def _space(leaves: list[Leaf]) -> Any:
    def joined(part: Any) -> Any:
        if isinstance(part, dict):
            return spaces.Dict({key: joined(x) for key, x in part.items()})
        return spaces.Tuple(map(joined, part)) if isinstance(part, tuple) else part

    return joined(nested(leaves, {leaf.name: _space_of(leaf) for leaf in leaves}))


def _space_of(leaf: Leaf) -> Any:
    low, high = (bound.reshape(leaf.shape) for bound in leaf.bounds())
    dtype: Any = np.dtype(leaf.dtype)
    if leaf.kind == "box":
        return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)
    if not leaf.shape:
        return spaces.Discrete(leaf.choices()[0], start=int(low))
    if (leaf.dtype, leaf.low, leaf.high) == ("int8", [0], [1]):
        return spaces.MultiBinary(leaf.shape if len(leaf.shape) > 1 else leaf.size)
    return spaces.MultiDiscrete((high - low + 1).astype(dtype), dtype, start=low.astype(dtype))
