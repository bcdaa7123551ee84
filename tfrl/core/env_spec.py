"""The vocabulary that every part of tfrl shares. It is plain data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfrl.core.array_spec import MASK, MEMORY, SEAT, ArraySpec, by_name, joined_mask, nested, padded
from tfrl.core.errors import InputError, flag, listed
from tfrl.core.serialization import from_json

Observations = dict[str, np.ndarray]
"""A batch of observations: one array for each leaf of the space, by the leaf's name."""
Actions = Any
"""A batch of actions: an array, or for a Dict or Tuple one array for each leaf, by its name."""
_MISSING = {
    MASK: "This policy was trained with --action-mask. Give it mask=, true where legal.",
    MEMORY: "This policy has a memory. Act through tfrl.Player(policy), which carries it.",
    SEAT: "This policy plays several seats. Give it seat=, with the name of the one that moves.",
}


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
    image_size: int | None = None
    grayscale: bool | None = None
    frame_stack: int | None = None
    channels: str | None = None
    action_mask: bool = False
    single_instance: bool = False
    game: str | None = None
    seat_input: bool = False
    lists: list[str] = field(default_factory=list)
    pick: str | None = None
    max_rows: int | None = None
    other_choices: int = 0
    tracked: list[str] = field(default_factory=list)
    """The numbers of `info` whose change each step reports."""
    logged_spaces: dict[str, Any] | None = None
    """The inferred spec of a log, as which the environment is to be shown."""

    @property
    def title(self) -> str:
        """Its id, with whatever else makes it another task."""
        return " ".join(
            [self.id, *(f"{k}={x}" for k, x in sorted(self.args.items())), *self.wrappers]
        )

    @property
    def outside_the_model(self) -> list[str]:
        """What is done to observations or actions that an export does not hold."""
        options = [flag(x) for x in ("image_size", "grayscale", "frame_stack") if getattr(self, x)]
        return [f"the wrapper {name}" for name in self.wrappers] + options


@dataclass(frozen=True)
class GameSpec:
    """An environment of several agents. Seats with the same spaces are a group, with one policy."""

    groups: list[list[str]]
    specs: list["EnvSpec"]
    """The spaces of each group."""
    group: int = 0
    """Whose spec this is a part of."""
    has_rivals: bool = False
    """Whether one seat's gain is another's loss, so that self-play's return says nothing."""
    mixes_moves: bool = False
    """Whether rivals have secrets, so that a good policy samples its moves."""
    partners: list[list[str]] = field(default_factory=list)
    """Among rivals: the sides that have more than one seat."""
    tells_seats: bool = False
    """Whether a policy that has several seats is told which one moves."""

    @property
    def seats(self) -> list[str]:
        return [seat for group in self.groups for seat in group]

    @property
    def kind(self) -> str:
        return "secrets" if self.mixes_moves else "rivals" if self.has_rivals else "team"

    def spec_of(self, group: int) -> "EnvSpec":
        spec, count = self.specs[group], len(self.groups[group])
        # The last number is for an agent that was not there in training.
        seat = ArraySpec(SEAT, "discrete", [], "int64", [0], [count], role="seat")
        leaves = spec.observations + [seat] * (self.tells_seats and count > 1)
        return replace(spec, observations=leaves, game=replace(self, group=group))

    def group_of(self, seat: str) -> int:
        if seat not in self.seats:
            raise InputError(f"There is no seat '{seat}'. The seats are {listed(self.seats)}.")
        return next(index for index, group in enumerate(self.groups) if seat in group)

    def sides_of(self, seats: Iterable[str]) -> list[tuple[str, ...]]:
        sides = {seat: tuple(side) for side in self.partners for seat in side}
        return list(dict.fromkeys(sides.get(seat, (seat,)) for seat in seats))

    def outcome(self, seat: str, returns: Mapping[str, float]) -> tuple[float, float, float]:
        """The return of this seat's side, its margin over the others' mean, and its points."""
        sides = (
            [returns[x] for x in side if x in returns] for side in self.sides_of([seat, *returns])
        )
        mine, *others = (float(np.mean(x or [0])) for x in sides)
        others = others or [0]
        # Winners may share the highest return, as where partners change with each deal.
        points = 0 if mine < max(others) else 1 if mine > min(others) else 0.5
        return mine, mine - float(np.mean(others)), points


@dataclass(frozen=True)
class EnvSpec:
    """The spaces that an `EnvConfig` results in. Agents are built from this alone."""

    observations: list[ArraySpec]
    action: ArraySpec
    frame_stack: int = 1
    """Above 1, the observation's last axis is a sliding window of frames, oldest first."""
    time_limit: int | None = None
    frame_skip: int = 1
    sticky_actions: float = 0.0
    action_parts: tuple[ArraySpec, ...] = ()
    """The leaves of a Dict or Tuple of actions. `action` is then "mixed": all of them in a row."""
    game: GameSpec | None = None
    is_inferred: bool = False
    """Whether it was worked out from the numbers of a log."""
    capabilities: frozenset[str] = field(default=frozenset(), compare=False)
    """What live environments can do. "lives": report a lost life. "threads": step without the GIL.
    "goals": compute the reward of any goal. "masks": offer masks that were not asked for, as seen
    at a reset. "vector": step as a user's own batch, which cannot pause. "statistics": scale by
    running statistics of their own.
    """

    @cached_property
    def inputs(self) -> list[ArraySpec]:
        """The leaves of the observation itself. A mask is one only as an entry of its Dict."""
        return [leaf for leaf in self.observations if leaf.role == "input" or leaf.path]

    @cached_property
    def observes_mask(self) -> bool:
        """Whether the observation is a Dict with an `action_mask` entry."""
        return any(leaf.path[:1] == [MASK] for leaf in self.inputs)

    @cached_property
    def goal_leaves(self) -> tuple[ArraySpec, ArraySpec] | None:
        """The achieved and the desired goal, if the observation has both and they are alike."""
        entries = {leaf.path[0]: leaf for leaf in self.inputs if len(leaf.path) == 1}
        achieved, desired = entries.get("achieved_goal"), entries.get("desired_goal")
        if achieved and desired and achieved.shape == desired.shape:
            return achieved, desired
        return None

    @property
    def actions(self) -> list[ArraySpec]:
        """The leaves of the action."""
        return list(self.action_parts) or [self.action]

    @cached_property
    def choices(self) -> list[int]:
        """How many values each discrete element of the action can take. A mask joins them."""
        return [n for leaf in self.actions if leaf.kind == "discrete" for n in leaf.choices()]

    @property
    def groups(self) -> list["EnvSpec"]:
        """The spec of each policy that the environment needs."""
        return list(map(self.game.spec_of, range(len(self.game.groups)))) if self.game else [self]

    @property
    def has_rivals(self) -> bool:
        return bool(self.game and self.game.has_rivals)

    @cached_property
    def picked(self) -> ArraySpec | None:
        """The list whose rows are the action's first choices."""
        return next((leaf for leaf in self.observations if leaf.is_picked), None)

    def with_rows(self, shapes: Mapping[str, Sequence[int]]) -> "EnvSpec":
        """With as many rows in each list as these shapes have, and a choice for each."""
        lists = [x for x in self.observations if x.rows and len(shapes.get(x.name, ())) > 1]
        sized = {x.name: replace(x, shape=[shapes[x.name][-2], x.shape[1]]) for x in lists}
        action = self.action
        if (old := self.picked) and old.name in sized:
            count = self.choices[0] + sized[old.name].shape[0] - old.shape[0]
            action = replace(action, high=[int(action.bounds()[0][0]) + count - 1])
            sized |= {MASK: replace(mask, shape=[count])} if (mask := self.leaf(MASK)) else {}
        leaves = [sized.get(x.name, x) for x in self.observations]
        return replace(self, observations=leaves, action=action) if sized else self

    def sized_for(self, inputs: Observations) -> "EnvSpec":
        return self.with_rows({name: x.shape for name, x in inputs.items()})

    def noise_for(self, inputs: Observations, size: int, rng: np.random.Generator) -> np.ndarray:
        """For a sampled action. Each further row that may be picked takes one more number."""
        size += inputs[self.picked.name].shape[1] - self.picked.shape[0] if self.picked else 0
        return rng.random((batch_size(inputs), size), np.float32)

    def legal(self, observations: Observations) -> np.ndarray | None:
        """[B, choices], if a mask or a list's padding rules any out."""
        if not self.picked:
            return observations.get(MASK)
        is_there = observations[self.picked.name].any(axis=2)
        others = [(0, 0), (0, self.choices[0] - self.picked.shape[0])]
        return np.asarray(
            np.pad(is_there, others, constant_values=True) & observations.get(MASK, True)
        )

    def leaf(self, name: str) -> ArraySpec | None:
        """The leaf of this name, if the policy reads one."""
        return next((leaf for leaf in self.observations if leaf.name == name), None)

    @property
    def observation_bytes(self) -> int:
        """The size of one observation."""
        return sum(leaf.size * np.dtype(leaf.dtype).itemsize for leaf in self.observations)

    def fits(self, other: "EnvSpec") -> bool:
        """Whether a policy made for this spec can act in the other."""
        other = other.laid_out_as(self).with_rows({x.name: x.shape for x in self.observations})
        mine, theirs = (
            [y for y in x.observations if y.role in ("input", "mask")] for x in (self, other)
        )
        covered = len(mine) == len(theirs) and all(map(ArraySpec.covers, mine, theirs))
        is_alike = all(map(ArraySpec.means, self.actions, other.actions))
        return covered and is_alike and self.actions == other.actions

    def summary(self) -> str:
        """The spaces in a few words, for messages."""
        inputs = ", ".join(
            f"{_key(x)}{x.dtype}{x.shape}{x.columns_text}"
            + (f" from {x.low} to {x.high}" if x.kind == "discrete" else "")
            for x in self.observations
        )
        actions = ", ".join(
            f"{_key(x)}{x.kind} actions{x.columns_text * (x.size > 1)} {x.range_text}"
            for x in self.actions
        )
        return f"observations {inputs}; {actions}"

    def batch(
        self, observations: Any, mask: Any = None, memory: Any = None, seat: Any = None
    ) -> Observations:
        """Check a batch, nested as the space is or keyed by leaf name, and split it into leaves."""
        plain = [leaf for leaf in self.inputs if leaf.role == "input"]
        given = by_name(plain, observations, "observations")
        if lists := {x.name: padded(x, given[x.name]) for x in plain if x.rows}:
            given |= lists
            self = self.sized_for(lists)
            plain = [leaf for leaf in self.inputs if leaf.role == "input"]
        is_nested = isinstance(observations, Mapping) and not given.keys() <= observations.keys()
        if mask is None and is_nested and self.leaf(MASK) and MASK in observations:
            rows = len(plain[0].checked_batch(given[plain[0].name]))
            with suppress(ValueError):  # Then its shape is wrong, which is explained below.
                mask = joined_mask(self.actions, observations[MASK], (rows,))
        if seat is not None and self.game and self.leaf(SEAT):
            own = self.game.groups[self.game.group]
            for name in {x for x in np.ravel(seat).tolist() if isinstance(x, str)} - {*own}:
                raise InputError(f"This policy has no seat '{name}'. The seats are {listed(own)}.")
            rows = len(plain[0].checked_batch(given[plain[0].name]))
            seat = self.seat_numbers(np.ravel(seat).tolist() * (1 if np.ndim(seat) else rows))
        for name, values in ((MASK, mask), (MEMORY, memory), (SEAT, seat)):
            if self.leaf(name):
                if values is None and isinstance(observations, Mapping):
                    values = observations.get(name)
                if values is None:
                    raise InputError(_MISSING[name])
                given[name] = values
            elif values is not None and name != SEAT:
                raise InputError(f"This policy was trained without {flag(name)}, and takes none.")
        leaves = {leaf.name: leaf.checked_batch(given[leaf.name]) for leaf in self.observations}
        if len(leaves) > 1 and len(set(map(len, leaves.values()))) > 1:
            raise InputError(f"These must have one batch size: {', '.join(leaves)}.")
        if (legal := self.legal(leaves)) is not None and (stuck := self.nothing_legal(legal)).any():
            cause = MASK if MASK in leaves else "An empty list, with no --other-choices,"
            raise InputError(
                f"{cause} leaves no legal action in row {stuck.argmax()} of the batch."
            )
        return leaves

    def seat_numbers(self, seats: list[Any]) -> np.ndarray:
        """A seat's number is its place in its group. It may be given in place of the name."""
        names = self.game.groups[self.game.group] if self.game else []
        numbers = {name: n for n, name in enumerate(names)}
        return np.array([numbers.get(x, len(names)) if isinstance(x, str) else x for x in seats])

    def action_from(self, outputs: Observations) -> Any:
        """Nested as the space is, and as text where the logs had text."""
        return nested(self.actions, {x.name: x.decoded(outputs[x.name]) for x in self.actions})

    def nothing_legal(self, masks: np.ndarray) -> np.ndarray:
        """[B]: the masks that leave some element of the action without a choice."""
        starts = np.cumsum([0, *self.choices[:-1]])
        return np.asarray(~np.logical_or.reduceat(masks, starts, axis=1).all(axis=1))

    def with_memory(self, units: int) -> "EnvSpec":
        """The spec of a policy that also reads what it remembered at the step before."""
        leaf = ArraySpec(MEMORY, "box", [units], "float32", [-1], [1], role="memory")
        return replace(self, observations=[*self.observations, leaf]) if units else self

    def without_memory(self) -> "EnvSpec":
        return replace(self, observations=[x for x in self.observations if x.role != "memory"])

    def laid_out_as(self, other: "EnvSpec") -> "EnvSpec":
        """With the order of keys and the image axes that another run's network was built for."""
        axes = {leaf.name: leaf.axes for leaf in other.observations}
        leaves = [replace(leaf, axes=axes.get(leaf.name, "")) for leaf in self.observations]
        leaves, parts = _in_order_of(other.observations, leaves), self.action_parts
        # A flat mask follows the order of the actions, so that order cannot change under one.
        parts = parts if self.leaf(MASK) else tuple(_in_order_of(other.actions, parts))
        game = other.game if self.game and other.game else self.game
        return replace(self, observations=leaves, action_parts=parts, game=game)

    def to_json(self) -> dict[str, Any]:
        """Plain data for `from_json`. Only a live environment has capabilities."""
        data = asdict(replace(self, game=None))
        del data["capabilities"], data["game"]
        if self.game:
            data["game"] = vars(self.game) | {"specs": [x.to_json() for x in self.game.specs]}
        return data

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "EnvSpec":
        """Fields of a later release are passed over."""
        leaves = [from_json(ArraySpec, leaf) for leaf in data["observations"]]
        parts = tuple(from_json(ArraySpec, leaf) for leaf in data.get("action_parts", ()))
        action = from_json(ArraySpec, data["action"])
        if game := data.get("game"):
            game = from_json(GameSpec, game, specs=list(map(cls.from_json, game["specs"])))
        return from_json(
            cls, data, observations=leaves, action=action, action_parts=parts, game=game
        )


def _key(leaf: ArraySpec) -> str:
    return f"{'/'.join(map(str, leaf.path))}: " if leaf.path else ""


def _in_order_of(model: list[ArraySpec], leaves: Iterable[ArraySpec]) -> list[ArraySpec]:
    places = {(x.role, *x.path): place for place, x in enumerate(model)}
    return sorted(leaves, key=lambda x: places.get((x.role, *x.path), len(places)))


class Goals(NamedTuple):
    """An environment's goals: the names of their leaves, and functions of batches of both."""

    achieved: str
    desired: str
    reward: Callable[[np.ndarray, np.ndarray], np.ndarray]
    terminated: Callable[[np.ndarray, np.ndarray], np.ndarray] | None


def score_text(score: float) -> str:
    """A return with enough digits to tell runs apart, whatever its size."""
    return f"{score:.1f}" if abs(score) >= 10 else f"{score:.3g}"
