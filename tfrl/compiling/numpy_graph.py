"""Running a small traced graph in NumPy.

A call into TensorFlow takes several times as long as a small network's arithmetic, and acting
makes one at every step. The graph is what gets translated, so that a policy is still written once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrl.compiling.numpy_kernels import Kernel, NotForNumpyError, kernel_for


class _Instruction(NamedTuple):
    kernel: Kernel
    sources: list[int]
    target: int


class NumpyGraph:
    """A concrete function as a list of NumPy calls, which read and write numbered values."""

    def __init__(self, concrete: Any) -> None:
        """Raises NotForNumpyError unless the whole function can be translated."""
        for op in concrete.graph.get_operations():
            # An assignment or an assertion has an effect, though no output depends on it.
            if op.op_def.is_stateful and op.type != "ReadVariableOp":
                raise NotForNumpyError(op.type)
        count = len(concrete.inputs) - len(concrete.captured_inputs)
        self._numbers = {tensor.name: n for n, tensor in enumerate(concrete.inputs[:count])}
        captured_names = [tensor.name for tensor in concrete.inputs[count:]]
        self._captured = dict(zip(captured_names, concrete.captured_inputs, strict=True))
        self._values: list[Any] = [None] * count
        self._readers: dict[int, Callable[[], tf.Tensor]] = {}
        self._instructions: list[_Instruction] = []
        self._outputs = [self._number(tensor) for tensor in concrete.outputs]

    def frozen(self) -> Callable[[list[np.ndarray]], list[np.ndarray]]:
        """The function, on a copy of the variables as they are now."""
        values = self._values.copy()
        for number, read in self._readers.items():
            values[number] = read().numpy()
        return partial(self._run, values)

    def _run(self, known: list[Any], arguments: list[np.ndarray]) -> list[np.ndarray]:
        values = arguments + known[len(arguments) :]
        value = values.__getitem__
        with np.errstate(all="ignore"):  # As in TensorFlow, NaN and infinity pass without a word.
            for kernel, sources, target in self._instructions:
                values[target] = kernel(*map(value, sources))
        return [values[number] for number in self._outputs]

    def _number(self, tensor: tf.Tensor) -> int:
        if tensor.name not in self._numbers:
            self._numbers[tensor.name] = self._translate(tensor)
        return self._numbers[tensor.name]

    def _translate(self, tensor: tf.Tensor) -> int:
        op = tensor.op
        if (constant := tf.get_static_value(tensor)) is not None:
            return self._add(np.asarray(constant, tensor.dtype.as_numpy_dtype))
        if op.type == "ReadVariableOp" and op.inputs[0].name in self._captured:
            number, handle = self._add(None), self._captured[op.inputs[0].name]
            read = tf.raw_ops.ReadVariableOp
            self._readers[number] = partial(read, resource=handle, dtype=tensor.dtype)
            return number
        if op.type == "IdentityN":  # A custom gradient, as silu has.
            return self._number(op.inputs[tensor.value_index])
        is_alias = op.type in ("Identity", "StopGradient")
        if is_alias or (op.type == "Reshape" and op.inputs[0].shape == tensor.shape):
            return self._number(op.inputs[0])
        kernel, inputs = kernel_for(tensor)
        sources = [self._number(each) for each in inputs]
        self._instructions.append(_Instruction(kernel, sources, self._add(None)))
        return self._instructions[-1].target

    def _add(self, value: Any) -> int:
        self._values.append(value)
        return len(self._values) - 1
