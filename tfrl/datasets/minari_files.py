"""Writing and reading Minari data sets."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py  # type: ignore[import-untyped]
import minari
import numpy as np
from gymnasium import spaces
from minari.dataset.minari_storage import MinariStorage

from tfrl.core.array_spec import MASK, ArraySpec, by_name, nested
from tfrl.core.env_spec import Actions, EnvConfig, EnvSpec, Observations
from tfrl.core.errors import InputError
from tfrl.core.limits import MAX_DEMONSTRATION_BYTES
from tfrl.datasets.episodes import REWARD, Episodes, checked, concatenated
from tfrl.datasets.masks import check_masks
from tfrl.envs.batch import Step
from tfrl.envs.spaces import spec_of
from tfrl.system.files import atomically, flush_to_disk

log = logging.getLogger(__name__)


@contextmanager
def recording(path: Path) -> Iterator["_Recorder"]:
    """Each episode is stored as it ends, so those that have ended outlast any stop."""
    if path.suffix.lower() == ".csv":
        raise InputError(
            f"`record` writes a Minari data set, which is a folder. Do not name it {path.name}."
        )
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists, and is not an empty folder. Record to another.")
    path.parent.mkdir(parents=True, exist_ok=True)
    recorder = _Recorder(path.resolve() / "data")
    try:
        yield recorder
    except BaseException:
        if kept := recorder.metadata.get("total_episodes"):
            log.info("Kept the %s episodes that had ended in %s.", f"{kept:,}", path)
        raise
    finally:
        flush_to_disk(path)


class _Recorder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.metadata: dict[str, Any] = {}
        self._steps: dict[int, list[dict[str, Any]]] = defaultdict(list)

    def add(
        self,
        spec: EnvSpec,
        before: Observations,
        actions: Actions,
        step: Step,
        active: np.ndarray,
        decision: Any,
    ) -> None:
        self._spec, self._step = spec, step
        flags = {"reward": step.rewards, "terminated": step.terminated, "truncated": step.truncated}
        columns = before | actions | flags
        for row in np.flatnonzero(active).tolist():
            self._steps[row].append({name: x[row].copy() for name, x in columns.items()})
            if step.terminated[row] or step.truncated[row]:
                self._end(row)

    def end_episodes(self) -> None:
        """Those that evaluation cut."""
        for row in sorted(self._steps):
            self._end(row)

    def _end(self, row: int) -> None:
        spec, steps = self._spec, self._steps.pop(row)
        columns = {name: np.array([x[name] for x in steps]) for name in steps[0]}
        current = {name: x[row] for name, x in self._step.observations.items()}
        last = self._step.last_observations.get(row, current)
        seen = {name: np.concatenate([columns[name], [x]]) for name, x in last.items()}
        columns["truncated"][-1] |= not columns["terminated"][-1]
        episode = {
            "observations": nested(spec.inputs, seen),
            "actions": nested(spec.actions, columns),
            "rewards": columns["reward"],
            "terminations": columns["terminated"],
            "truncations": columns["truncated"],
            "infos": {MASK: seen[MASK]} if MASK in seen else {},
        }
        if self.metadata:
            return self._append(self._folder, episode)
        for leaf in (*spec.inputs, *spec.actions):
            if any("/" in str(key) for key in leaf.path):
                raise InputError(
                    f"Minari cannot store the key {leaf.path}. Rename it without a slash."
                )
        name = re.sub(r"[^\w-]", "-", self._folder.parent.name)
        self._folder.parent.mkdir(exist_ok=True)
        with atomically(self._folder) as staging:
            both = _space(spec.inputs), _space(spec.actions)
            MinariStorage.new(staging, *both, jpeg_encoding=False)
            self.metadata = MinariStorage.read_raw_metadata(staging) | {
                "dataset_id": name if re.search(r"-v\d+$", name) else f"{name}-v0",
                "minari_version": minari.__version__,
            }
            self._append(staging, episode)

    def _append(self, folder: Path, episode: dict[str, Any]) -> None:
        """Minari's own writer changes both files so that a kill can spoil earlier episodes."""
        number, length = self.metadata["total_episodes"], len(episode["rewards"])
        with h5py.File(folder / "main_data.hdf5", "a") as file:
            group = file.create_group(None)  # Nothing points to it until all of it is written.
            group.attrs.update(id=number, total_steps=length)
            group.create_group("infos")
            for name, array in _arrays(episode).items():
                group[name] = array
            file.flush()
            file[f"episode_{number}"] = group
        metadata = self.metadata | {
            "total_episodes": number + 1,
            "total_steps": self.metadata["total_steps"] + length,
            "dataset_size": round((folder / "main_data.hdf5").stat().st_size / 1e6, 1),
        }
        # The text only grows, so one write replaces it: it is never empty, and needs no copy.
        with (folder / "metadata.json").open("r+b") as file:
            file.write(json.dumps(metadata).encode())
        self.metadata = metadata


def _arrays(value: Any, path: str = "") -> dict[str, Any]:
    """What dicts and tuples hold, by its path in Minari's HDF5 file."""
    if isinstance(value, tuple):
        value = {f"_index_{n}": x for n, x in enumerate(value)}
    if not isinstance(value, dict):
        return {path.removeprefix("/"): value}
    return {k: x for key, part in value.items() for k, x in _arrays(part, f"{path}/{key}").items()}


def read_minari(folder: Path, spec: EnvSpec | None) -> tuple[EnvSpec, Episodes]:
    """With no spec, the data set's own spaces serve."""
    try:
        metadata = MinariStorage.read_raw_metadata(folder)
        # Without them, Minari would import and build the environment that the file names.
        if any(metadata.get(x) is None for x in ("observation_space", "action_space")):
            raise InputError(f"{folder} does not record its spaces. Save it with a newer Minari.")
        storage = MinariStorage.read(folder)
        spec = spec or _own_spec(storage)
        return spec, _episodes(storage, spec, folder)
    except InputError:
        raise
    except Exception as error:  # JSON, HDF5 and Arrow each have kinds of their own.
        raise InputError(f"Cannot read the Minari data set {folder}: {error!r:.300}") from None


def _own_spec(storage: Any) -> EnvSpec:
    first: dict[str, Any] = next(iter(storage.get_episodes(range(storage.total_episodes)[:1])), {})
    both = storage.observation_space, storage.action_space
    spec, told = spec_of(*both, EnvConfig("")), (first.get("infos") or {}).get(MASK)
    if told is None or not spec.choices:
        return spec
    masked = spec_of(*both, EnvConfig("", action_mask=True))
    if (mask := masked.leaf(MASK)) and mask.path and np.any(told != first["observations"][MASK]):
        return replace(spec, observations=[*spec.observations, replace(mask, path=[])])
    return masked


def _episodes(storage: Any, spec: EnvSpec, folder: Path) -> Episodes:
    episodes: list[Episodes] = []
    origins, parts = list[str](), set[str]()
    steps, total = 0, storage.total_episodes
    for stored in storage.get_episodes(range(total)):
        if not len(stored["rewards"]):
            continue
        steps += len(stored["rewards"])
        if steps * spec.observation_bytes > MAX_DEMONSTRATION_BYTES:
            limit = f"the limit of {MAX_DEMONSTRATION_BYTES >> 30} GiB of observations"
            if not episodes:
                raise InputError(f"The first episode of {folder} is over {limit}. Shorten it.")
            log.warning("Only the first %d of %d episodes fit %s.", stored["id"], total, limit)
            break
        origins.append(f"{folder}, episode {stored['id']}")
        episodes.append(_split(stored, spec, origins[-1]))
        parts |= _arrays({x: stored[x] for x in ("observations", "actions")}).keys()
        parts |= _arrays(stored["infos"] or {}, "infos").keys()
    else:
        if steps != storage.total_steps:
            raise InputError(
                f"{folder} holds {steps:,} steps, and its metadata.json says "
                f"{storage.total_steps:,}. It is damaged, so copy or record it again."
            )
    used = {
        what: nested(leaves, dict.fromkeys(x.name for x in leaves))
        for what, leaves in (("observations", spec.inputs), ("actions", spec.actions))
    }
    if others := parts - _arrays(used).keys() - {f"infos/{MASK}" if spec.leaf(MASK) else ""}:
        log.info("Passed over these parts: %s.", ", ".join(sorted(others)))
    if not episodes:
        raise InputError(f"{folder} holds no episode. Record some with `tfrl record`.")
    whole, ends = concatenated(episodes), np.cumsum([len(x.rewards) for x in episodes])
    check_masks(
        spec, whole.observations | whole.actions, np.zeros(ends[-1], int),
        lambda row: origins[ends.searchsorted(row, "right")],
    )  # fmt: skip
    return whole


def _split(stored: dict[str, Any], spec: EnvSpec, origin: str) -> Episodes:
    """One episode, unless whoever recorded it played on after a terminal step."""
    length = len(stored["rewards"])

    def read(leaves: list[ArraySpec], what: str, rows: int) -> Observations:
        values = by_name(leaves, stored[what], f"{what} of {origin}")
        return {x.name: read_leaf(x, np.asarray(values[x.name]), what, rows) for x in leaves}

    def read_leaf(leaf: ArraySpec, array: np.ndarray, what: str, rows: int) -> np.ndarray:
        if list(array.shape[1:]) != leaf.shape or array.dtype.kind not in "biuf":
            raise InputError(
                f"{origin}, step 0: {leaf.name} is {array.dtype}{list(array.shape[1:])}, and the "
                f"environment's is {leaf.dtype}{leaf.shape}. Record in the environment that you "
                "train on, with its wrappers and preprocessing."
            )
        if len(array) != rows:
            raise InputError(
                f"{origin} has {length} rewards and {len(array)} values of {leaf.name}, where it "
                f"needs {rows}. Store an action and a reward for each step, the observation "
                "before each, and the last observation too."
            )
        return checked(leaf, array.reshape(rows, -1), what == "actions", partial(place, leaf))

    def place(leaf: ArraySpec, row: int, element: int) -> str:
        return f"{origin}, step {row}, element {element} of {leaf.name}"

    observations = read(spec.inputs, "observations", length + 1)
    if (mask := spec.leaf(MASK)) and MASK in (stored["infos"] or {}):
        observations |= read([mask], "infos", length + 1)
    actions = read(spec.actions, "actions", length)
    rewards = read([REWARD], "rewards", length)["reward"]
    ends = np.append(np.flatnonzero(stored["terminations"][:-1]) + 1, length)
    terminated, always = (
        np.asarray(stored["terminations"], bool)[ends - 1],
        np.ones(len(ends), bool),
    )
    seen, last = ({name: x[at] for name, x in observations.items()} for at in (slice(-1), ends))
    unknown, lengths = np.full(length, np.nan), np.diff(ends, prepend=0)
    return Episodes(
        seen, actions, rewards, unknown, lengths, terminated, always, always, always, last
    )


def _space(leaves: list[ArraySpec]) -> Any:
    def joined(part: Any) -> Any:
        if isinstance(part, dict):  # Gymnasium would sort a dict, and a mask follows the order.
            return spaces.Dict([(key, joined(x)) for key, x in part.items()])
        return spaces.Tuple(map(joined, part)) if isinstance(part, tuple) else part

    return joined(nested(leaves, {leaf.name: _space_of(leaf) for leaf in leaves}))


def _space_of(leaf: ArraySpec) -> Any:
    low, high = (bound.reshape(leaf.shape) for bound in leaf.bounds())
    dtype: Any = np.dtype(leaf.dtype)
    if leaf.kind == "box":
        return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype)
    if not leaf.shape:
        return spaces.Discrete(leaf.choices()[0], start=int(low))
    if (leaf.dtype, leaf.low, leaf.high) == ("int8", [0], [1]):
        return spaces.MultiBinary(leaf.shape if len(leaf.shape) > 1 else leaf.size)
    return spaces.MultiDiscrete((high - low + 1).astype(dtype), dtype, start=low.astype(dtype))
