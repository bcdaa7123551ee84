"""Anything that acts, seen from NumPy: a live model, an export or a connection to a server."""

from typing import Any, Protocol

import numpy as np

from tfrl.core import EnvSpec, Observations, batch_size
from tfrl.errors import InputError
from tfrl.leaf import MEMORY, by_name, nested

NEXT_MEMORY = f"next_{MEMORY}"


class Policy(Protocol):
    """Anything that acts: a live model, a loaded export or a gRPC connection."""

    def act(self, observations: Any, *, sample: bool = False) -> Any:
        """Return one action for each observation of the batch, as the environment takes it."""
        ...


class SignaturePolicy:
    """A `Policy` on tfrl's signatures, wherever they run."""

    spec: EnvSpec

    def act(self, observations: Any, *, sample: bool = False, mask: Any = None) -> Any:
        """One action for each observation of the batch. A `mask` is true where one is legal."""
        wanted = [leaf.name for leaf in self.spec.actions]
        outputs = self.answer(self.spec.batch(observations, mask), sample, wanted)
        return nested(self.spec.actions, outputs)

    def predict(self, observations: Any, *, mask: Any = None, memory: Any = None) -> Observations:
        """The greedy `action`, with the agent's `logits`, `q_values`, `value` or `next_memory`."""
        return self.answer(self.spec.batch(observations, mask, memory), False, [])

    def answer(self, inputs: Observations, sample: bool, wanted: list[str]) -> Observations:
        """For checked inputs, at least the `wanted` outputs, or all of them if none is named."""
        raise NotImplementedError


class Player:
    """Acts with any policy, local or served, and carries the memory of each row of the batch.

    Call `reset` for the rows whose episodes have ended. Without memory, it just passes calls on.
    """

    def __init__(self, policy: Any) -> None:
        self.policy = policy
        self._memory: np.ndarray | None = None

    def act(self, observations: Any, sample: bool = False, mask: Any = None) -> Any:
        """As the policy's own `act`. Row i of every batch must come from the same environment."""
        policy = self.policy
        if not isinstance(policy, SignaturePolicy) or not (leaf := policy.spec.leaf(MEMORY)):
            return policy.act(
                observations, sample=sample, **({} if mask is None else {"mask": mask})
            )
        spec = policy.spec
        inputs = by_name(spec.inputs, observations, "observations")
        rows = batch_size({x.name: x.checked_batch(inputs[x.name]) for x in spec.inputs[:1]})
        if self._memory is None:
            self._memory = np.zeros((rows, *leaf.shape), leaf.dtype)
        if rows != len(self._memory):
            raise InputError(
                f"This player remembers {len(self._memory)} rows, and the batch has {rows}. "
                "Call reset() before you change the batch size."
            )
        wanted = [NEXT_MEMORY, *(x.name for x in spec.actions)]
        outputs = policy.answer(spec.batch(observations, mask, self._memory), sample, wanted)
        self._memory = np.array(outputs[NEXT_MEMORY])
        return nested(spec.actions, outputs)

    def reset(self, rows: Any = None) -> None:
        """Forget these rows, given as indices or as booleans; by default all of them."""
        if rows is None:
            self._memory = None
        elif self._memory is not None and np.size(rows):
            self._memory[np.asarray(rows)] = 0

    def keep(self, rows: np.ndarray) -> None:
        """Go on with only these rows, as when the other episodes are over."""
        if self._memory is not None:
            self._memory = self._memory[rows]
