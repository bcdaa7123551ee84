"""The NumPy equivalents of the TensorFlow operations that dense policies use."""

import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import special

Kernel = Callable[..., Any]

# Up to here OpenBLAS multiplies on the calling thread. Beyond, it would ignore --threads.
_MAX_PRODUCTS = 2**18

_ELEMENTWISE: dict[str, Kernel] = {
    "AddV2": np.add,
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Equal": np.equal,
    "Erf": special.erf,
    "Erfc": special.erfc,
    "Exp": np.exp,
    "Floor": np.floor,
    "Greater": np.greater,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "Log": np.log,
    "LogSoftmax": lambda x: x - np.logaddexp.reduce(x, axis=-1, keepdims=True),
    "LogicalAnd": np.logical_and,
    "Maximum": np.maximum,
    "Minimum": np.minimum,
    "Mul": np.multiply,
    "Ndtri": special.ndtri,
    "Neg": np.negative,
    "RealDiv": np.divide,
    "Relu": lambda x: np.maximum(x, 0),
    "Round": np.round,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "SelectV2": np.where,
    "Selu": lambda x: 1.050701 * np.where(x > 0, x, 1.6732632 * np.expm1(x)),
    "Sigmoid": special.expit,
    "Softmax": lambda x: special.softmax(x, axis=-1),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": np.sqrt,
    "Square": np.square,
    "SquaredDifference": lambda x, y: np.square(x - y),
    "Sub": np.subtract,
    "Tanh": np.tanh,
}
# Operations that only pick elements, and the input that they pick from.
_PICKING = {
    "GatherV2": "params",
    "Split": "value",
    "SplitV": "value",
    "Transpose": "x",
    "StridedSlice": "input",
    "Unpack": "value",
}


class NotForNumpyError(Exception):
    """An operation has no equivalent here, or is large enough to be left to TensorFlow."""


def kernel_for(tensor: tf.Tensor) -> tuple[Kernel, list[tf.Tensor]]:
    """A function of arrays that computes the tensor, and the tensors that it takes."""
    op, inputs = tensor.op, list(tensor.op.inputs)
    dtype = np.dtype(tensor.dtype.as_numpy_dtype)
    if dtype.kind not in "biuf" or not all(x.shape.is_fully_defined() for x in [tensor, *inputs]):
        raise NotForNumpyError(tensor.name)
    shape = tuple(tensor.shape)
    match op.type:
        # The two libraries round and overflow differently in these.
        case "FloorDiv" | "FloorMod" if dtype.kind != "f":
            return np.floor_divide if op.type == "FloorDiv" else np.mod, inputs
        case "Mean" | "RealDiv" if dtype.kind != "f":
            raise NotForNumpyError(op.type)
        case name if name in _ELEMENTWISE:
            return _ELEMENTWISE[name], inputs
        case name if name in _PICKING:
            return _picker(tensor)
        case "Reshape" | "ExpandDims" | "Squeeze":
            return lambda x: x.reshape(shape), inputs[:1]
        case "Cast" if not op.get_attr("Truncate"):
            return lambda x: x.astype(dtype), inputs
        case "BiasAdd" if op.get_attr("data_format") == b"NHWC":
            return np.add, inputs
        case "MatMul" if op.get_attr("transpose_a") or op.get_attr("transpose_b"):
            raise NotForNumpyError("a transposed product")
        case "MatMul":
            if math.prod(inputs[0].shape) * shape[1] > _MAX_PRODUCTS:
                layer = f"{shape[0]:,} rows at once in a layer of {math.prod(inputs[1].shape):,}"
                raise NotForNumpyError(f"{layer} weights")
            return np.dot, inputs
        case "BatchMatMulV2" if not (op.get_attr("adj_x") or op.get_attr("adj_y")):
            return np.matmul, inputs
        case "Max":
            axes, keep = tuple(_constant(inputs[1]).ravel().tolist()), op.get_attr("keep_dims")
            return lambda x: np.maximum.reduce(x, axes, keepdims=keep), inputs[:1]
        case "LeakyRelu":
            slope = op.get_attr("alpha")
            return lambda x: np.where(x > 0, x, slope * x), inputs
        case "Cumsum" if not (op.get_attr("exclusive") or op.get_attr("reverse")):
            axis = _constant(inputs[1]).item()
            return lambda x: x.cumsum(axis, dtype), inputs[:1]
        case "ConcatV2":
            axis = _constant(inputs[-1]).item()
            return lambda *parts: np.concatenate(parts, axis), inputs[:-1]
        case "ArgMax":
            axis = _constant(inputs[1]).item()
            return lambda x: x.argmax(axis).astype(dtype), inputs[:1]
        case "Sum" | "Mean":
            axes, keep = tuple(_constant(inputs[1]).ravel().tolist()), op.get_attr("keep_dims")
            if op.type == "Sum":
                return lambda x: np.add.reduce(x, axes, dtype, keepdims=keep), inputs[:1]
            count = math.prod(inputs[0].shape) // math.prod(shape)  # np.mean is much slower.
            return lambda x: np.add.reduce(x, axes, dtype, keepdims=keep) / count, inputs[:1]
        case "OneHot" if op.get_attr("axis") == -1:
            depth, on, off = map(_constant, inputs[1:])
            choices = np.arange(depth.item())
            return lambda x: np.where(x[..., None] == choices, on, off), inputs[:1]
    raise NotForNumpyError(op.type)


def _constant(tensor: tf.Tensor) -> np.ndarray:
    value = tf.get_static_value(tensor)
    if value is None:
        raise NotForNumpyError(tensor.name)
    return np.asarray(value)


def _picker(tensor: tf.Tensor) -> tuple[Kernel, list[tf.Tensor]]:
    """TensorFlow runs the operation once on numbered elements, to show which ones it picks."""
    op, name = tensor.op, _PICKING[tensor.op.type]
    run = getattr(tf.raw_ops, op.type)
    # Its parameters are the inputs, the attributes and a name, in that order.
    parameters = list(inspect.signature(run).parameters)
    inputs = dict(zip(parameters, op.inputs, strict=False))
    source = inputs.pop(name)
    given = {key: _constant(x) for key, x in inputs.items()}
    given[name] = np.arange(math.prod(source.shape)).reshape(source.shape)
    outputs = run(**given, **{key: op.get_attr(key) for key in parameters[len(given) : -1]})
    positions = tf.nest.flatten(outputs)[tensor.value_index].numpy()
    return lambda x: x.take(positions), [source]
