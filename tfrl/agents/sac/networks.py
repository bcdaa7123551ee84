"""The tanh-squashed Gaussian policy and the temperature."""

import math

import keras
import tensorflow as tf

from tfrl.agents.sac.options import Options
from tfrl.compiling.loops import Tensors
from tfrl.core.env_spec import EnvSpec
from tfrl.networks.distributions import squashed_log_prob
from tfrl.networks.heads import (
    IMITATING_LOG_STD,
    GaussianHead,
    log_densities,
    log_tanh_slope,
    standard_normal,
    with_log_prob,
)
from tfrl.networks.policy import PolicyModel
from tfrl.networks.torso import Torso, dense

_LOG_STD_RANGE = (-20.0, 2.0)


class SquashedGaussianPolicy(PolicyModel):
    has_distribution = True

    def __init__(self, spec: EnvSpec, options: Options) -> None:
        super().__init__(spec, options)
        self.actions = GaussianHead(spec.action)
        self.noise_size = self.actions.width
        self.torso = Torso(spec, options)
        self.head = dense(options, 2 * self.actions.width)
        self.create_weights()

    def call(self, observations: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """The mean and the log-deviation before squashing, each [B, A]."""
        mean, log_std = tf.split(self.head(self.torso(self.encoder(observations))), 2, axis=1)
        return mean, tf.clip_by_value(log_std, *_LOG_STD_RANGE)

    def draw(self, observations: Tensors, normal: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For losses: reparameterised actions in [-1, 1], and their log-probabilities."""
        mean, log_std = self(observations)
        unsquashed = mean + tf.exp(log_std) * normal
        return tf.tanh(unsquashed), squashed_log_prob(mean, log_std, unsquashed)

    def greedy(self, observations: Tensors) -> Tensors:
        return {"action": self.actions.for_environment(tf.tanh(self(observations)[0]))}

    def sample(self, observations: Tensors, noise: tf.Tensor) -> Tensors:
        mean, log_std = self(observations)
        drawn = mean + tf.exp(log_std) * standard_normal(noise)
        log_prob = self.actions.log_density(mean, log_std, drawn, squashed=True)
        return with_log_prob({"action": self.actions.for_environment(tf.tanh(drawn))}, log_prob)

    def explore(self, observations: Tensors, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        mean, log_std = self(observations)
        drawn = mean + tf.exp(log_std) * standard_normal(noise)
        log_probs = tf.reduce_sum(log_densities(mean, log_std, drawn) - log_tanh_slope(drawn), 1)
        # The noise's later digits are a number of their own, so `sample` need not take one more.
        shifted = 1024 * noise[:, 0]
        is_random = shifted - tf.floor(shifted) < self.exploration.value
        actions = tf.where(tf.expand_dims(is_random, 1), 2 * noise - 1, tf.tanh(drawn))
        log_probs = tf.where(is_random, -self.actions.width * math.log(2), log_probs)
        return self.actions.for_environment(actions), actions, log_probs

    def imitate(self, observations: Tensors, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        mean, log_std = self(observations)
        loss, error = self.actions.imitate(tf.tanh(mean), actions)
        # Where tanh is flat, reinforcement could no longer move the mean.
        tidiness = tf.square(log_std - IMITATING_LOG_STD) + tf.square(tf.nn.relu(tf.abs(mean) - 2))
        return loss + 0.1 * tf.reduce_mean(tidiness, axis=1), error


class Temperature(keras.layers.Layer):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self._fixed = None if options.learn_temperature else options.temperature
        start = math.log(options.temperature) if options.temperature else 0.0
        self.logarithm = self.add_weight(shape=(), initializer=keras.initializers.Constant(start))

    def current(self) -> tf.Tensor:
        return tf.exp(self.logarithm.value) if self._fixed is None else tf.constant(self._fixed)
