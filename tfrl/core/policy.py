"""Anything that acts, seen from NumPy: a live model, an export or a connection to a server."""

import logging
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfrl.core.array_spec import MEMORY, SEAT, by_name
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.core.errors import InputError, RunError
from tfrl.core.limits import LARGEST_READING

log = logging.getLogger(__name__)

NEXT_MEMORY = f"next_{MEMORY}"
LOG_PROB = "log_prob"
VALUES = {"value", "q_values"}
NEWEST = -1
"""In place of a version's number."""


class VersionGone(RunError):
    """The server no longer has the version that was asked for."""


def require_finite(inputs: Observations, outputs: Observations) -> None:
    """Finite observations can overflow, which a discrete or a bounded action would hide."""
    for name, x in inputs.items():
        if x.dtype.kind == "f" and float(np.abs(x).max(initial=0)) > LARGEST_READING:
            raise InputError(f"{name} holds a value over {LARGEST_READING:g} in size. Scale it.")
    for name, x in outputs.items():
        if x.dtype.kind == "f" and not np.isfinite(x).all():
            raise InputError(f"The policy's {name} is NaN or infinity for these observations.")


class Policy(Protocol):
    """Anything that acts: a live model, a loaded export or a gRPC connection."""

    def act(self, observations: Any, *, sample: bool = False) -> Any:
        """Return one action for each observation of the batch, as the environment takes it."""
        ...


class SignaturePolicy:
    """A `Policy` on tfrl's signatures, wherever they run."""

    spec: EnvSpec
    description: Any
    """What an export says of itself, such as the environment that it was made for."""
    path: Any = None
    """The run or the export that it was loaded from, if any."""
    is_remote = False
    seat: str | None = None
    """In a game: who moves, unless a call names another seat."""

    def act(
        self, observations: Any, *, sample: bool = False, mask: Any = None, seat: Any = None
    ) -> Any:
        """One action for each observation of the batch. A `mask` is true where one is legal.

        In a game, `seat` names who moves: one seat for the batch, or one for each row.
        """
        inputs = self.inputs(observations, mask, None, seat)
        wanted = [leaf.name for leaf in self.spec.actions]
        outputs, _ = self.checked_answer(inputs, sample, wanted)
        return self.spec.action_from(outputs)

    def predict(
        self, observations: Any, *, mask: Any = None, memory: Any = None, seat: Any = None
    ) -> Observations:
        """The greedy `action`, with the agent's `logits`, `q_values`, `value` or `next_memory`."""
        outputs, _ = self.checked_answer(self.inputs(observations, mask, memory, seat), False, [])
        return outputs | {x.name: x.decoded(outputs[x.name]) for x in self.spec.actions}

    def inputs(self, observations: Any, mask: Any, memory: Any, seat: Any) -> Observations:
        is_given = seat is not None or (isinstance(observations, dict) and SEAT in observations)
        return self.spec.batch(observations, mask, memory, seat if is_given else self.seat)

    def answer(self, inputs: Observations, sample: bool, wanted: list[str]) -> Observations:
        """For checked inputs, at least the `wanted` outputs, or all of them if none is named."""
        raise NotImplementedError

    def answer_from(
        self, version: int, inputs: Observations, sample: bool, wanted: list[str]
    ) -> tuple[Observations, int]:
        """The `answer` of one version, and its number. Only a server has more than one."""
        return self.answer(inputs, sample, wanted), 0

    def checked_answer(
        self, inputs: Observations, sample: bool, wanted: list[str], version: int = NEWEST
    ) -> tuple[Observations, int]:
        """As `answer_from`, but never an action that rests on an overflow."""
        outputs, number = self.answer_from(version, inputs, sample, wanted)
        require_finite(inputs, outputs)
        return outputs, number


class Decision(NamedTuple):
    """Each is one value for the batch, or one for each row."""

    log_probs: Any = np.nan
    """NaN for greedy actions, and where a policy gives none."""
    versions: Any = 0


class Player:
    """Acts with any policy, local or served, and carries the memory of each row of the batch.

    Call `reset` for the rows whose episodes have ended. Without memory, it just passes calls on.
    One network's memory means nothing to another, so an episode stays with its first version.
    """

    def __init__(self, policy: Any, *, keeps_decisions: bool = False) -> None:
        self.policy, self._keeps_decisions = policy, keeps_decisions
        self.decision = Decision()
        """With `keeps_decisions`: what a log needs to know of the last `act`."""
        self._memory: np.ndarray | None = None
        self._versions = np.zeros(0, np.int64)

    def act(
        self, observations: Any, sample: bool = False, mask: Any = None, seat: Any = None
    ) -> Any:
        """As the policy's own `act`. Row i of every batch must come from the same environment."""
        policy = self.policy
        if not isinstance(policy, SignaturePolicy):
            return policy.act(observations, sample=sample, **{} if mask is None else {"mask": mask})
        spec = policy.spec
        wanted = [] if self._keeps_decisions else [leaf.name for leaf in spec.actions]
        if not (leaf := spec.leaf(MEMORY)):
            batch = policy.inputs(observations, mask, None, seat)
            answer, number = policy.checked_answer(batch, sample, wanted)
            self.decision = Decision(answer.get(LOG_PROB, np.nan), number)
            return spec.action_from(answer)
        inputs = by_name(spec.inputs, observations, "observations")
        first = spec.inputs[0]
        rows = len(inputs[first.name] if first.rows else first.checked_batch(inputs[first.name]))
        if self._memory is None:
            self._memory = np.zeros((rows, *leaf.shape), leaf.dtype)
            self._versions = np.full(rows, NEWEST)
        if rows != len(self._memory):
            raise InputError(
                f"This player remembers {len(self._memory)} rows, and the batch has {rows}. "
                "Call reset() before you change the batch size."
            )
        batch = policy.inputs(observations, mask, self._memory, seat)
        outputs = {x.name: np.zeros((rows, *x.shape), x.dtype) for x in spec.actions}
        outputs[NEXT_MEMORY], versions = np.zeros_like(self._memory), self._versions.copy()
        log_probs, wanted = np.full(rows, np.nan), wanted and [*outputs]
        for version in set(self._versions.tolist()):
            own = self._versions == version
            part = {name: x[own] for name, x in batch.items()}
            try:
                answered, versions[own] = policy.checked_answer(part, sample, wanted, version)
            except VersionGone as error:
                log.warning("%s Its episodes go on with the newest, and an empty memory.", error)
                part[MEMORY][:] = 0
                answered, versions[own] = policy.checked_answer(part, sample, wanted)
            for name, values in outputs.items():
                values[own] = answered[name]
            log_probs[own] = answered.get(LOG_PROB, np.nan)
        self._memory, self._versions = outputs[NEXT_MEMORY], versions
        self.decision = Decision(log_probs, versions.copy())
        return spec.action_from(outputs)

    def reset(self, rows: Any = None) -> None:
        """Forget these rows, given as indices or as booleans; by default all of them."""
        if rows is None:
            self._memory = None
        elif self._memory is not None and np.size(rows):
            given = checked_rows(rows, len(self._memory))
            self._memory[given], self._versions[given] = 0, NEWEST

    def carried(self) -> list[Any]:
        """What each row remembers, for `carry`."""
        return [] if self._memory is None else list(zip(self._memory, self._versions, strict=True))

    def carry(self, rows: list[Any]) -> None:
        """Go on with these rows, in this order. A row that is None starts an episode."""
        if isinstance(self.policy, SignaturePolicy) and (leaf := self.policy.spec.leaf(MEMORY)):
            blank = np.zeros(leaf.shape, leaf.dtype), NEWEST
            self._memory, self._versions = map(
                np.array, zip(*(x or blank for x in rows), strict=True)
            )


def checked_rows(rows: Any, count: int) -> np.ndarray:
    """What `reset` was given, if it can be read in one way alone."""
    given = np.ravel(rows)
    are_flags = given.size == count and np.isin(given, (0, 1)).all()
    is_index = given.dtype.kind in "iu" and ((-count <= given) & (given < count)).all()
    if are_flags != (given.dtype == bool) or not (are_flags or is_index):
        raise InputError(
            f"reset takes {count} booleans, or indices below {count} that cannot be read as a 0 "
            f"or 1 for each row, not {given.tolist()!r:.60}. For flags, pass "
            "np.asarray(flags, bool). For every row, pass nothing."
        )
    return given
