"""The vocabulary that every part of tfrl shares. All of it but `Policy` is plain data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from tfrl.errors import InputError
from tfrl.stored import from_json, later_field, to_json, unstored_field

Observations = dict[str, np.ndarray]
"""A batch of observations: one array for each leaf of the space, by the leaf's name."""


def batch_size(observations: Observations) -> int:
    return len(next(iter(observations.values())))


@dataclass(frozen=True)
class EnvConfig:
    """How to build an environment."""

    id: str
    args: dict[str, Any] = field(default_factory=dict)
    wrappers: list[str] = field(default_factory=list)
    max_episode_steps: int | None = None
    frames: str = "standard"


@dataclass(frozen=True)
class Leaf:
    """One array of a space.

    A discrete leaf (Discrete, MultiDiscrete or MultiBinary) holds whole numbers from `low` to
    `high` inclusive. Bounds are flat, have one entry if all are equal, and use None for infinity.
    """

    name: str
    kind: Literal["box", "discrete"]
    shape: list[int]
    dtype: str
    low: list[float | None]
    high: list[float | None]
    path: list[str | int] = field(default_factory=list)
    role: Literal["input", "mask", "memory"] = later_field("input")
    """Whatever a policy reads is a leaf, and travels through rollouts and signatures as one."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bound of every element, flat."""
        low = np.array([-np.inf if x is None else x for x in self.low], np.float64)
        high = np.array([np.inf if x is None else x for x in self.high], np.float64)
        return np.broadcast_to(low, self.size), np.broadcast_to(high, self.size)

    def choices(self) -> list[int]:
        """How many values each element of a discrete leaf can take."""
        low, high = self.bounds()
        return [int(count) for count in high - low + 1]

    @property
    def is_bounded(self) -> bool:
        return None not in self.low + self.high

    @property
    def is_pixels(self) -> bool:
        """Whether this is an 8-bit picture, grey or with channels."""
        is_bytes = self.kind == "box" and self.dtype == "uint8" and self.high == [255]
        return is_bytes and len(self.shape) in (2, 3)

    def covers(self, other: "Leaf") -> bool:
        """Whether a network made for this leaf can read every value of the other."""
        if len({(x.name, x.kind, x.dtype, *x.shape) for x in (self, other)}) > 1:
            return False
        return self.kind == "box" or not self.outside(np.array(other.bounds())).any()

    def outside(self, batch: np.ndarray) -> np.ndarray:
        """[B, size]: the elements that lie beyond their bounds."""
        (low, high), flat = self.bounds(), batch.reshape(len(batch), self.size)
        beyond: np.ndarray = (flat < low) | (flat > high)
        return beyond

    def checked_batch(self, values: Any) -> np.ndarray:
        """A batch in this leaf's dtype. Values that a cast would change are refused."""
        given = np.asarray(values)
        if given.ndim == 0 or list(given.shape[1:]) != self.shape:
            raise InputError(
                f"{self.name} must have the shape [batch, *{self.shape}], not "
                f"{list(given.shape)}. For one observation, add a batch axis of 1."
            )
        with np.errstate(all="ignore"):
            cast = given.astype(self.dtype, copy=False)
        if cast.dtype.kind != "f" and cast is not given and (cast != given).any():
            raise InputError(
                f"{self.name} is {self.dtype}, which cannot hold {given[cast != given][0]}. Give "
                "observations as the environment does: the policy scales them itself."
            )
        if self.kind == "discrete" and self.outside(cast).any():
            raise InputError(f"{self.name} must be from {self.low} to {self.high}.")
        return cast


@dataclass(frozen=True)
class EnvSpec:
    """The spaces that an `EnvConfig` results in. Agents are built from this alone."""

    observations: list[Leaf]
    action: Leaf
    frame_stack: int = 1
    """Above 1, the observation's last axis is a sliding window of frames, oldest first."""
    time_limit: int | None = None
    frame_skip: int = 1
    sticky_actions: float = 0.0
    capabilities: frozenset[str] = unstored_field(frozenset())
    """Of live environments. "lives": a lost life is reported. "threads": stepping frees the GIL."""

    @property
    def observation_bytes(self) -> int:
        """The size of one observation."""
        return sum(leaf.size * np.dtype(leaf.dtype).itemsize for leaf in self.observations)

    def fits(self, other: "EnvSpec") -> bool:
        """Whether a policy made for this spec can act in the other."""
        mine, theirs = ([x for x in s.observations if x.role != "memory"] for s in (self, other))
        covered = len(mine) == len(theirs) and all(map(Leaf.covers, mine, theirs))
        return covered and self.action == other.action

    @property
    def is_atari(self) -> bool:
        """Whether this is a game on the native emulator. `capabilities` says what that allows."""
        return self.frame_skip > 1

    def summary(self) -> str:
        """The spaces in a few words, for messages."""
        inputs = ", ".join(
            f"{x.dtype}{x.shape}" + (f" from {x.low} to {x.high}" if x.kind == "discrete" else "")
            for x in self.observations
        )
        action = self.action
        return f"observations {inputs}; {action.kind} actions from {action.low} to {action.high}"

    def batch(self, observations: Any) -> Observations:
        """Check a batch, nested as the space is or keyed by leaf name, and split it into leaves."""
        is_mapping = isinstance(observations, Mapping)
        is_flat = is_mapping and all(leaf.name in observations for leaf in self.observations)
        leaves = {}
        for leaf in self.observations:
            values = observations
            for key in [leaf.name] if is_flat else leaf.path:
                try:
                    values = values[key]
                except (KeyError, IndexError, TypeError):
                    raise InputError(f"The observations have no part {leaf.path}.") from None
            leaves[leaf.name] = leaf.checked_batch(values)
        return leaves

    def to_json(self) -> dict[str, Any]:
        """Plain data for `from_json`."""
        data: dict[str, Any] = to_json(self)
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "EnvSpec":
        """Fields of a later release are passed over."""
        leaves = [from_json(Leaf, leaf) for leaf in data["observations"]]
        return from_json(cls, data, observations=leaves, action=from_json(Leaf, data["action"]))


class Policy(Protocol):
    """Anything that acts: a live model, a loaded SavedModel or a gRPC connection."""

    def act(self, observations: Any, *, sample: bool = False) -> np.ndarray:
        """Return one action for each observation of the batch, as the environment takes it."""
        ...


def score_text(score: float) -> str:
    """A return with enough digits to tell runs apart, whatever its size."""
    return f"{score:.1f}" if abs(score) >= 10 else f"{score:.3g}"
