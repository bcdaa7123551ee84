"""Log-probabilities and entropies. The only module that uses TensorFlow Probability."""

import warnings
from typing import Any

import tensorflow as tf

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Its import warns of its own deprecated dependencies.
    import tensorflow_probability as tfp

    _distributions, _bijectors = tfp.distributions, tfp.bijectors
    _Categorical, _Normal = _distributions.Categorical, _distributions.Normal


class Factored:
    """A distribution over action rows [B, A] whose elements are independent."""

    def __init__(self, elements: Any) -> None:
        self._elements = elements

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(self._elements.log_prob(actions), axis=-1)

    def entropy(self) -> tf.Tensor:
        return tf.reduce_sum(self._elements.entropy(), axis=-1)


def categorical(logits: tf.Tensor) -> Factored:
    """From logits [B, A, choices]."""
    return Factored(_Categorical(logits=logits))


def gaussian(mean: tf.Tensor, log_std: tf.Tensor) -> Factored:
    return Factored(_Normal(mean, tf.exp(log_std)))


def squashed_log_prob(mean: tf.Tensor, log_std: tf.Tensor, unsquashed: tf.Tensor) -> tf.Tensor:
    """The log-density of tanh(u), for Gaussian u. It takes u, since atanh fails near 1."""
    stretch = _bijectors.Tanh().forward_log_det_jacobian(unsquashed, event_ndims=1)
    return gaussian(mean, log_std).log_prob(unsquashed) - stretch
