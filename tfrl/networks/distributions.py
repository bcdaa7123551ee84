"""TensorFlow Probability's distributions, for losses. Action rows [B, A] are their events.

Its import takes half a second, so only a process that updates makes it. Acting and exports use the
plain formulas of the heads, which NumPy, ONNX and LiteRT can run too.
"""

import functools
import threading
from contextlib import suppress
from typing import Any

import tensorflow as tf

from tfrl.system.quick_import import quick_imports, without_collecting


@functools.cache
def _tfp() -> Any:
    with without_collecting():
        import tensorflow_probability

    return tensorflow_probability


def import_in_the_background() -> None:
    """The first rollout hides it, wherever that waits for emulators, processes or workers."""

    with quick_imports():  # Not in the thread, where the user's code might meet its stand-ins.
        import tf_keras  # noqa: F401

    def attempt() -> None:
        with suppress(Exception):  # The first update tries again, and reports it.
            _tfp()

    threading.Thread(target=attempt, name="tfrl-import").start()


def choices(logits: tf.Tensor) -> Any:
    """Each choice by itself, over the last axis."""
    return _tfp().distributions.Categorical(logits=logits)


def categorical(logits: tf.Tensor) -> Any:
    """Of rows of independent choices, from [B, A, choices]."""
    return _tfp().distributions.Independent(choices(logits), 1)


def gaussian(mean: tf.Tensor, log_std: tf.Tensor) -> Any:
    distributions = _tfp().distributions
    return distributions.Independent(distributions.Normal(mean, tf.exp(log_std)), 1)


def squashed_log_prob(mean: tf.Tensor, log_std: tf.Tensor, unsquashed: tf.Tensor) -> tf.Tensor:
    """The log-density of tanh(u), for Gaussian u. It takes u, since atanh fails near 1."""
    stretch = _tfp().bijectors.Tanh().forward_log_det_jacobian(unsquashed, event_ndims=1)
    return gaussian(mean, log_std).log_prob(unsquashed) - stretch
