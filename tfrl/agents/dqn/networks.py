"""The Q-network, and the epsilon-greedy policy on it."""

import math

import tensorflow as tf

from tfrl.agents.dqn.options import Options
from tfrl.compiling.loops import Tensors
from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import EnvSpec
from tfrl.networks import distributions
from tfrl.networks.heads import CategoricalHead, largest, only_legal, with_log_prob
from tfrl.networks.model import Model
from tfrl.networks.policy import PolicyModel
from tfrl.networks.torso import Torso, dense


class QNetwork(Model):
    def __init__(self, spec: EnvSpec, options: Options) -> None:
        super().__init__(spec, options)
        actions = math.prod(spec.choices)
        self.torso = Torso(spec, options)
        self._shape = [-1, actions, options.quantiles] if options.quantiles else None
        # Actions start level: their true differences are small beside a full-sized layer's noise.
        self.action_head = dense(options, actions * (options.quantiles or 1), gain=0.01)
        self.value_head = dense(options, options.quantiles or 1) if options.dueling else None

    def call(self, inputs: Tensors) -> tf.Tensor:
        """[B, actions], or with quantiles [B, actions, quantiles]."""
        features = self.torso(inputs)
        scores = self.action_head(features)
        scores = tf.reshape(scores, self._shape) if self._shape else scores
        if self.value_head is None:
            return scores
        # Wang et al., 2016, equation 9.
        values = self.value_head(features)
        values = tf.expand_dims(values, 1) if self._shape else values
        return values + scores - tf.reduce_mean(scores, axis=1, keepdims=True)


class QPolicy(PolicyModel):
    noise_size = 2  # Whether to explore, and which action to explore with.

    def __init__(self, spec: EnvSpec, options: Options) -> None:
        super().__init__(spec, options)
        self.actions = CategoricalHead(spec.action)
        self.network = QNetwork(spec, options)
        self._final_epsilon = options.epsilon_end
        self.create_weights()

    def call(self, observations: Tensors) -> tf.Tensor:
        return self.q_values(self.network(self.encoder(observations)), observations)

    def q_values(self, scores: tf.Tensor, observations: Tensors) -> tf.Tensor:
        """[B, actions], from a network's outputs. An illegal action's is lower than any other."""
        means = tf.reduce_mean(scores, axis=2) if len(scores.shape) == 3 else scores
        if MASK not in observations:
            return means
        return only_legal(means, self.actions.legal_combinations(observations[MASK]))

    def greedy(self, observations: Tensors) -> Tensors:
        q_values = self(observations)
        best = self.actions.from_combination(largest(q_values))
        return {"action": self.actions.for_environment(best), "q_values": q_values}

    def sample(self, observations: Tensors, noise: tf.Tensor) -> Tensors:
        action, _, log_prob = self._epsilon_greedy(observations, noise, self._final_epsilon)
        return with_log_prob({"action": action}, log_prob)

    def explore(self, observations: Tensors, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return self._epsilon_greedy(observations, noise, self.exploration.value.read_value())

    def imitate(self, observations: Tensors, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Asks only that the action is ahead of the others, and leaves the values' level free."""
        q_values, chosen = self(observations), self.actions.to_combination(actions)
        log_probs = distributions.choices(q_values).log_prob(chosen)
        loss = -tf.maximum(log_probs, -1e4)  # If it is masked as illegal.
        return loss, tf.cast(tf.not_equal(largest(q_values), chosen), tf.float32)

    def _epsilon_greedy(
        self, observations: Tensors, noise: tf.Tensor, epsilon: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        count = self.actions.combinations
        best = largest(self(observations))
        coin, pick = tf.unstack(noise, 2, axis=1)
        if MASK in observations:
            legal = tf.cast(self.actions.legal_combinations(observations[MASK]), tf.float32)
            count = tf.reduce_sum(legal, axis=1)
            # The action that has so many legal ones before it.
            before = tf.expand_dims(tf.minimum(pick * count, count - 1), 1)
            random = tf.reduce_sum(tf.cast(tf.cumsum(legal, axis=1) <= before, tf.int32), axis=1)
        else:
            random = tf.clip_by_value(tf.cast(pick * count, tf.int32), 0, count - 1)
        chosen = tf.where(coin < epsilon, random, best)
        probability = epsilon / count + tf.where(tf.equal(chosen, best), 1.0 - epsilon, 0.0)
        actions = self.actions.from_combination(chosen)
        return self.actions.for_environment(actions), actions, tf.math.log(probability)
