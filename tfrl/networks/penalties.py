"""What the regularisers of the user's own network add to any loss that it is part of."""

import threading
from typing import Any
from weakref import WeakKeyDictionary

import tensorflow as tf

_thread = threading.local()


def note(network: Any) -> None:
    """Just after calling it."""
    if losses := network.losses:
        _latest()[network] = tf.add_n([tf.reduce_sum(tf.cast(x, tf.float32)) for x in losses])


def gradients(tape: tf.GradientTape, loss: tf.Tensor, variables: Any, share: Any = 1.0) -> Any:
    """Of the loss, and of this share of the penalty of each network that the tape saw called."""
    graph = getattr(loss, "graph", None)
    penalties = [x for x in _latest().values() if getattr(x, "graph", None) is graph]
    weights = [tf.ones_like(loss), *(tf.convert_to_tensor(share) for _ in penalties)]
    return tape.gradient([loss, *penalties], variables, weights, tf.UnconnectedGradients.ZERO)


def _latest() -> Any:
    return vars(_thread).setdefault("penalties", WeakKeyDictionary())
