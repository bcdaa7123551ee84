"""One array of a space, as plain data."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from tfrl.core.errors import InputError, listed

MASK, MEMORY, SEAT = "action_mask", "memory", "seat"


@dataclass(frozen=True)
class ArraySpec:
    """One array of a space.

    A discrete leaf (Discrete, MultiDiscrete or MultiBinary) holds whole numbers from `low` to
    `high` inclusive. Bounds are flat, have one entry if all are equal, and use None for infinity.
    """

    name: str
    kind: Literal["box", "discrete", "mixed"]
    shape: list[int]
    dtype: str
    low: list[float | None]
    high: list[float | None]
    path: list[str | int] = field(default_factory=list)
    role: Literal["input", "mask", "memory", "seat"] = "input"
    """Whatever a policy reads is a leaf, and travels through rollouts and signatures as one."""
    axes: str = ""
    """In order: h, w, c for channels and t for time. "-" is no image, and "?" is unclear."""
    codes: list[list[int]] = field(default_factory=list)
    """Elements of a Box that a network also reads one-hot: each one's index, low and high."""
    ids: list[int] = field(default_factory=list)
    """The only values of a discrete leaf, if they have gaps."""
    labels: dict[str, list[str]] = field(default_factory=dict)
    """For each element that stands for text, by its index: what its codes 0, 1, ... mean."""
    rows: Literal["", "list", "sequence"] = ""
    """Whether its rows are like things, of any number and in no order. Zeros are padding."""
    is_picked: bool = False
    """Whether the action's first choices are those rows."""
    item: dict[str, Any] = field(default_factory=dict, compare=False)
    """Of a `Sequence`: each thing's `shape` and `dtype`, and whether it `is_stacked`."""
    columns: list[str] = field(default_factory=list, compare=False)
    """The heading of each element, in the log that the leaf was inferred from."""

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
        return [len(self.ids)] if self.ids else [int(count) for count in high - low + 1]

    @property
    def range_text(self) -> str:
        values = self.ids or (self.kind == "discrete" and self.labels.get("0"))
        return f"one of {listed(values)}" if values else f"from {self.low} to {self.high}"

    @property
    def is_bounded(self) -> bool:
        return None not in self.low + self.high

    @property
    def is_pixels(self) -> bool:
        """Whether this is an 8-bit image, grey or with channels."""
        is_bytes = self.kind == "box" and self.dtype == "uint8" and self.high == [255]
        return is_bytes and self.image_axes is not None

    @property
    def image_axes(self) -> str | None:
        """How convolutions would read this leaf, if they can."""
        if self.axes or self.kind != "box" or self.role != "input":
            return None if self.axes in ("", "-") else self.axes
        # Format 1 stored no axes, and its networks were built by this rule.
        if len(self.shape) == 3:
            first, middle, last = self.shape
            return "chw" if first <= 4 < last or 4 < first < middle == last else "hwc"
        return "hw" if len(self.shape) == 2 else None

    def unclear_channels(self) -> InputError:
        return InputError(
            f"Which axis of {self.name}, of shape {self.shape}, holds its channels? Say "
            "--channels first or --channels last; or --network mlp if it is no image."
        )

    @property
    def sides(self) -> list[int]:
        """An image's height and width."""
        return [self.shape[str(self.image_axes).index(axis)] for axis in "hw"]

    def covers(self, other: "ArraySpec") -> bool:
        """Whether a network made for this leaf can read every value of the other."""
        if len({(x.name, x.kind, x.dtype, *x.shape) for x in (self, other)}) > 1:
            return False
        if not self.means(other) or self.is_picked != other.is_picked:
            return False
        return self.kind != "discrete" or not self.outside(np.array(other.bounds())).any()

    def means(self, other: "ArraySpec") -> bool:
        """Whether a number stands for the same in both, as far as their logs showed."""
        return self.labels == other.labels and not self.has_in_another_order(other.columns)

    def has_in_another_order(self, columns: list[str]) -> bool:
        """Whether one of its columns has another place there. A new name alone is no change."""
        ours, theirs = (
            [re.sub(r"[\W_]", "", x.lower()) for x in y] for y in (self.columns, columns)
        )
        return any(x != y and x in theirs for x, y in zip(ours, theirs, strict=False))

    @property
    def columns_text(self) -> str:
        texts = {int(n): f" ({listed(x)})" for n, x in self.labels.items() if self.kind == "box"}
        named = [x + texts.get(n, "") for n, x in enumerate(self.columns)]
        return f" of {listed(named)}" if named else ""

    def outside(self, batch: np.ndarray) -> np.ndarray:
        """[B, size]: the elements that lie beyond their bounds."""
        (low, high), flat = self.bounds(), batch.reshape(len(batch), self.size)
        beyond: np.ndarray = (flat < low) | (flat > high)
        return ~np.isin(flat, self.ids) if self.ids else beyond

    def encoded(self, batch: np.ndarray) -> np.ndarray:
        """With its code in place of each text. Letter case does not count."""
        flat = batch.reshape(len(batch), self.size).astype(object)
        for element, labels in self.labels.items():
            codes = {label.lower(): code for code, label in enumerate(labels)}
            for row in flat:
                if isinstance(text := row[int(element)], str):
                    if text.strip().lower() not in codes:
                        raise InputError(f"{self.name} knows {listed(labels)}, not {text!r:.60}.")
                    row[int(element)] = codes[text.strip().lower()]
        return flat.reshape(batch.shape)

    def decoded(self, batch: np.ndarray) -> np.ndarray:
        """The inverse of `encoded`."""
        flat = batch.reshape(len(batch), self.size).astype(object) if self.labels else batch
        for element, labels in self.labels.items():
            flat[:, int(element)] = np.array(labels, object)[flat[:, int(element)].astype(int)]
        return flat.reshape(batch.shape)

    def checked_batch(self, values: Any) -> np.ndarray:
        """A batch in this leaf's dtype. Values that a cast would change are refused."""
        given = np.asarray(values)
        if given.ndim == 0 or list(given.shape[1:]) != self.shape:
            raise InputError(
                f"{self.name} must have the shape [batch, *{self.shape}], not "
                f"{list(given.shape)}. For one observation, add a batch axis of 1."
            )
        cast = given = self.encoded(given) if self.labels and given.dtype.kind in "UO" else given
        if given.dtype != self.dtype:
            try:
                with np.errstate(all="ignore"):
                    cast = given.astype(self.dtype)
            except (TypeError, ValueError):
                raise InputError(f"{self.name} must hold numbers, not {given.dtype}.") from None
        if cast.dtype.kind != "f" and cast is not given and (cast != given).any():
            raise InputError(
                f"{self.name} is {self.dtype}, which cannot hold {given[cast != given][0]}. Give "
                "observations as the environment does: the policy scales them itself."
            )
        if cast.dtype.kind == "f" and not np.isfinite(cast).all():
            raise InputError(
                f"{self.name} holds NaN or infinity, on which no action means anything."
            )
        if self.kind == "discrete" and self.outside(cast).any():
            raise InputError(f"{self.name} must be {self.range_text}.")
        for element, labels in self.labels.items():
            if not np.isin(cast.reshape(-1, self.size)[:, int(element)], range(len(labels))).all():
                raise InputError(f"{self.name} needs one of {listed(labels)}, or its code from 0.")
        return cast


def padded(leaf: ArraySpec, lists: Any) -> np.ndarray:
    """A batch of lists, with rows of zeros to make them all as long, and none empty."""
    if isinstance(lists, np.ndarray) and lists.ndim == 3 and lists.shape[1]:
        return lists
    try:
        each = [np.asarray(x, float) for x in lists]
        if any(x.size and (x.ndim < 2 or x[0].size != leaf.shape[1]) for x in each):
            raise ValueError
    except (TypeError, ValueError):
        raise InputError(
            f"{leaf.name} must be numbers of the shape [batch, rows, {leaf.shape[1]}]. For one "
            "observation, add a batch axis of 1."
        ) from None
    batch = np.zeros((len(each), max([1, *(len(x) for x in each if x.size)]), leaf.shape[1]))
    for own, rows in zip(batch, each, strict=True):
        own[: rows.size // leaf.shape[1]] = rows.reshape(-1, leaf.shape[1])
    return batch


def unpadded(leaf: ArraySpec, rows: np.ndarray) -> Any:
    """One `Sequence`, as its environment gave it."""
    things = rows[rows.any(axis=1)].astype(leaf.item["dtype"]).reshape(-1, *leaf.item["shape"])
    return things if leaf.item["is_stacked"] else tuple(things)


def nested(leaves: list[ArraySpec], values: Mapping[str, Any], depth: int = 0) -> Any:
    """Values by leaf name, in the dicts and tuples of their space."""
    if len(leaves[0].path) == depth:
        return values[leaves[0].name]
    keys = list(dict.fromkeys(leaf.path[depth] for leaf in leaves))
    parts = [nested([x for x in leaves if x.path[depth] == key], values, depth + 1) for key in keys]
    return tuple(parts) if keys == list(range(len(keys))) else dict(zip(keys, parts, strict=True))


def joined_mask(actions: list[ArraySpec], given: Any, batch: tuple[int, ...] = ()) -> np.ndarray:
    """One flat mask for each of a batch, from one that may be nested as the actions are."""
    if isinstance(given, Mapping) and actions[0].path:
        discrete = [leaf for leaf in actions if leaf.kind == "discrete"]
        given = tuple(by_name(discrete, given, "action masks").values())
    if not isinstance(given, tuple):
        return np.reshape(given, (*batch, -1))
    return np.concatenate([joined_mask(actions, x, batch) for x in given if x is not None], -1)


def by_name(leaves: list[ArraySpec], values: Any, what: str) -> dict[str, Any]:
    """The inverse of `nested`. Values that are keyed by leaf name already pass too."""
    if isinstance(values, Mapping) and all(leaf.name in values for leaf in leaves):
        return {leaf.name: values[leaf.name] for leaf in leaves}
    parts = {}
    for leaf in leaves:
        parts[leaf.name] = values
        try:
            for key in leaf.path:
                parts[leaf.name] = parts[leaf.name][key]
        except (KeyError, IndexError, TypeError):
            raise InputError(f"The {what} have no part {leaf.path}.") from None
    return parts
