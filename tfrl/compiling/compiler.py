"""Turning a Python function of tensors into a fast function of NumPy arrays."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.compiling.fingerprint import fingerprint
from tfrl.compiling.numpy_graph import NumpyGraph
from tfrl.compiling.numpy_kernels import NotForNumpyError
from tfrl.system.compile_cache import clear_compile_cache, seal_new_programs

log = logging.getLogger(__name__)

# XLA never frees a program, and each takes some 17 MB and seconds to compile. So agents of the
# same shape, as in a sweep over seeds or rates, run one program on their own variables.
_xla_programs: dict[str, Any] = {}


@dataclass
class Compiler:
    """How an agent's functions run: eagerly, as graphs, or as graphs compiled by XLA."""

    eager: bool = False
    xla: bool = False
    traces: int = 0
    """How many graphs have been traced so far."""

    def update(self, function: Callable[..., Any]) -> "Compiled":
        """For training steps. Each new input shape is a new trace, so keep shapes fixed."""
        return Compiled(function, self, is_update=True)

    def acting(self, function: Callable[..., Any]) -> "Compiled":
        """For the call that is made at every step, on a batch of one fixed size."""
        return Compiled(function, self)

    def forward(self, function: Callable[..., Any]) -> "Compiled":
        """For inference. One trace serves every batch size."""
        return Compiled(function, self, any_batch=True)


class Compiled:
    """Takes nests of arrays, and returns arrays nested as the function's own result is."""

    def __init__(
        self,
        function: Callable[..., Any],
        compiler: Compiler,
        is_update: bool = False,
        any_batch: bool = False,
    ):
        self._function = function
        self._compiler = compiler
        self._is_update = is_update
        self._any_batch = any_batch
        self._traces: dict[Any, DirectCall] = {}
        self._tracing = threading.Lock()
        self.obstacle = ""
        """Why the last `frozen` function could not be translated to NumPy, if it could not."""

    def __call__(self, *args: Any) -> Any:
        if self._compiler.eager:
            outputs = self._function(*tf.nest.map_structure(tf.constant, args))
            return tf.nest.map_structure(lambda x: x if x is None else np.asarray(x), outputs)
        arrays = tf.nest.flatten(args)
        trace = self._trace_for(args, arrays)
        return trace(arrays) if trace.is_proven else self._first_call(trace, args, arrays)

    def frozen(self, *example: Any) -> Callable[..., Any]:
        """A quicker way to make calls of the example's shapes, valid until a variable changes."""
        if self._compiler.eager:
            return self
        trace = self._trace_for(example, tf.nest.flatten(example))
        run, self.obstacle = trace.frozen(), trace.obstacle
        return lambda *args: run(tf.nest.flatten(args))

    def _first_call(self, trace: "DirectCall", args: Any, arrays: list[np.ndarray]) -> Any:
        """XLA compiles, loads or stores its program now. If that fails, no variable has changed."""
        try:
            try:
                return trace.prove(arrays)
            except tf.errors.OpError as error:
                if "unsupported operations" in error.message:  # The cache is not at fault.
                    raise
            clear_compile_cache()
            result = trace.prove(arrays)
            log.warning("A compiled program could not be read or stored, so the cache was emptied.")
            return result
        except tf.errors.OpError as error:
            log.warning("XLA failed, so updates go on without it: %.300s", error.message)
        self._compiler.xla = False
        self._traces.clear()
        return self(*args)

    def _trace_for(self, args: Any, arrays: list[np.ndarray]) -> "DirectCall":
        key = tuple(array.shape[self._any_batch :] for array in arrays)
        with self._tracing:
            if key not in self._traces:
                self._traces[key] = self._trace(args, arrays)
                self._compiler.traces += 1
        return self._traces[key]

    def _trace(self, args: Any, arrays: list[np.ndarray]) -> "DirectCall":
        def of_flat_tensors(*tensors: tf.Tensor) -> Any:
            return self._function(*tf.nest.pack_sequence_as(args, list(tensors)))

        specs = [
            tf.TensorSpec((None, *x.shape[1:]) if self._any_batch else x.shape, x.dtype)
            for x in arrays
        ]
        xla = self._is_update and self._compiler.xla
        graph = tf.function(of_flat_tensors, autograph=False, jit_compile=xla)
        return DirectCall(graph.get_concrete_function(*specs), xla)


class DirectCall:
    """Calls a concrete function without binding its arguments anew.

    For a small network that binding takes several times as long as the arithmetic.
    """

    def __init__(self, concrete: Any, xla: bool = False) -> None:
        concrete.add_to_graph()
        self._concrete = concrete  # Its name is valid only while it lives.
        self._name = concrete.name
        self._program, self.obstacle, self.is_proven = None, "", not xla
        if xla:
            self._program = _xla_programs.setdefault(fingerprint(concrete), concrete.inference_fn)
        self._captured = list(concrete.captured_inputs)
        self._types = [output.dtype.as_datatype_enum for output in concrete.outputs]
        self._structure = structure = concrete.structured_outputs
        self._is_flat = type(structure) in (tuple, list) and all(map(tf.is_tensor, structure))
        is_table = type(structure) is dict and not any(
            x is None or tf.nest.is_nested(x) for x in structure.values()
        )
        self._keys = sorted(structure) if is_table else None

    def __call__(self, arrays: list[np.ndarray]) -> Any:
        if self._program is not None:
            # One operation converts all the arrays sooner than `tf.constant` does two.
            tensors = tf.raw_ops.IdentityN(input=arrays) if arrays else []
            outputs = self._program.call_flat(*tensors, *self._captured)
        else:
            outputs = tf.raw_ops.StatefulPartitionedCall(
                args=arrays + self._captured, Tout=self._types, f=self._name
            )
        return self._packed([output.numpy() for output in outputs])

    def prove(self, arrays: list[np.ndarray]) -> Any:
        result, self.is_proven = self(arrays), True
        seal_new_programs()
        return result

    def frozen(self) -> Callable[[list[np.ndarray]], Any]:
        if self._in_numpy is None:
            return self
        run = self._in_numpy.frozen()
        return lambda arrays: self._packed(run(arrays))

    @cached_property
    def _in_numpy(self) -> NumpyGraph | None:
        try:
            return NumpyGraph(self._concrete)
        except NotForNumpyError as error:
            self.obstacle = f"it uses {error}"
        except RecursionError:
            self.obstacle = "it has too many layers"
        return None

    def _packed(self, values: list[np.ndarray]) -> Any:
        if self._is_flat:  # As when acting, where the general way would be noticed.
            return type(self._structure)(values)
        if self._keys:
            return dict(zip(self._keys, values, strict=True))
        leaves = iter(values)
        return tf.nest.map_structure(lambda x: x if x is None else next(leaves), self._structure)
