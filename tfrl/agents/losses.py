"""Losses as pure functions. Arguments and results are [B]: one entry for each sample."""

import tensorflow as tf


def _require_vectors(*tensors: tf.Tensor) -> None:
    # [B] minus [B, 1] would broadcast to [B, B], and learn worse without any error.
    if any(len(tensor.shape) != 1 for tensor in tensors):
        raise ValueError(f"Expected vectors, got the shapes {[x.shape for x in tensors]}.")


def policy_gradient(
    log_probs: tf.Tensor, behaviour_log_probs: tf.Tensor, advantages: tf.Tensor
) -> tf.Tensor:
    """-min(1, pi / mu) * A * log pi (Williams, 1992).

    The truncated importance weight (Espeholt et al., 2018) is 1 on fresh data, and corrects
    for data that older weights collected.
    """
    _require_vectors(log_probs, behaviour_log_probs, advantages)
    importance = tf.exp(tf.minimum(log_probs - behaviour_log_probs, 0.0))
    return -tf.stop_gradient(importance * advantages) * log_probs


def clipped_surrogate(ratios: tf.Tensor, advantages: tf.Tensor, clip: tf.Tensor) -> tf.Tensor:
    """-min(r A, clip(r, 1 - c, 1 + c) A) (Schulman et al., 2017, equation 7)."""
    _require_vectors(ratios, advantages)
    clipped = tf.clip_by_value(ratios, 1 - clip, 1 + clip)
    return -tf.minimum(ratios * advantages, clipped * advantages)


def among_the_worst(values: tf.Tensor) -> tf.Tensor:
    """1 for a value over 0.7 deviations below the mean, as a quarter of normal ones are; else 0."""
    _require_vectors(values)
    limit = tf.reduce_mean(values) - 0.7 * tf.math.reduce_std(values)
    return tf.cast(values < limit, tf.float32)


def approximate_kl(log_ratios: tf.Tensor) -> tf.Tensor:
    """(r - 1) - log r: an unbiased estimate of KL(old, new) that is never negative."""
    return tf.math.expm1(log_ratios) - log_ratios


def squared_error(predictions: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    _require_vectors(predictions, targets)
    return tf.square(predictions - tf.stop_gradient(targets))


def expectile_error(predictions: tf.Tensor, targets: tf.Tensor, expectile: tf.Tensor) -> tf.Tensor:
    """|tau - [u < 0]| * u^2, for u = target - prediction (Kostrikov et al., 2021, section 4.1)."""
    weights = tf.where(targets < predictions, 1 - expectile, expectile)
    return weights * squared_error(predictions, targets)


def huber_error(predictions: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """e^2 / 2 within 1 of the target, and |e| - 1/2 beyond."""
    _require_vectors(predictions, targets)
    error = tf.abs(predictions - tf.stop_gradient(targets))
    return tf.where(error < 1, 0.5 * tf.square(error), error - 0.5)


def quantile_error(quantiles: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The quantile Huber loss (Dabney et al., 2018, equation 10), for [B, N] and [B, N].

    With u = target j - quantile i, and tau = (i + 1/2) / N: the mean over i and j of
    |tau - [u < 0]| * huber(u). The paper sums over i; the mean keeps one rate right for any N.
    """
    errors = tf.stop_gradient(targets)[:, None, :] - quantiles[:, :, None]
    count = quantiles.shape[1]
    taus = (tf.range(count, dtype=tf.float32)[:, None] + 0.5) / count
    near = tf.minimum(tf.abs(errors), 1.0)
    huber = near * (tf.abs(errors) - 0.5 * near)
    return tf.reduce_mean(tf.where(errors < 0, 1 - taus, taus) * huber, axis=[1, 2])


def bootstrapped(rewards: tf.Tensor, discounts: tf.Tensor, next_values: tf.Tensor) -> tf.Tensor:
    """r + discount * V'. A terminal step has a discount of 0, and keeps its reward.

    V' may also be several quantiles for each sample, [B, N].
    """
    _require_vectors(rewards, discounts)
    if len(next_values.shape) == 2 and next_values.shape[1] > 1:
        rewards, discounts = rewards[:, None], discounts[:, None]
    else:
        _require_vectors(next_values)
    return tf.stop_gradient(rewards + discounts * next_values)
