"""The vocabulary that every part of tfrl shares. All of it but `Policy` is plain data."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Protocol

import numpy as np

from tfrl.errors import InputError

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

    @property
    def observation_bytes(self) -> int:
        return sum(leaf.size * np.dtype(leaf.dtype).itemsize for leaf in self.observations)

    def fits(self, other: "EnvSpec") -> bool:
        """Whether a policy made for one of these can act in the other."""
        mine, theirs = ([(x.name, x.shape, x.dtype) for x in s.observations] for s in (self, other))
        return mine == theirs and self.action == other.action

    @property
    def is_atari(self) -> bool:
        """Whether this is a game on the native emulator, the only kind that skips frames."""
        return self.frame_skip > 1

    def summary(self) -> str:
        inputs = ", ".join(f"{leaf.dtype}{leaf.shape}" for leaf in self.observations)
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
            leaves[leaf.name] = array = np.asarray(values, leaf.dtype)
            if array.ndim == 0 or list(array.shape[1:]) != leaf.shape:
                raise InputError(
                    f"{leaf.name} must have the shape [batch, *{leaf.shape}], not "
                    f"{list(array.shape)}. For one observation, add a batch axis of 1."
                )
        return leaves

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "EnvSpec":
        leaves = [Leaf(**leaf) for leaf in data["observations"]]
        return cls(**{**data, "observations": leaves, "action": Leaf(**data["action"])})


class Policy(Protocol):
    """Anything that acts: a live model, a loaded SavedModel or a gRPC connection."""

    def act(self, observations: Any, *, sample: bool = False) -> np.ndarray:
        """Return one action for each observation of the batch, as the environment takes it."""
        ...


def score_text(score: float) -> str:
    """A return with enough digits to tell runs apart, whatever its size."""
    return f"{score:.1f}" if abs(score) >= 10 else f"{score:.3g}"
