"""Implicit Q-learning (Kostrikov et al., 2021). It never asks the value of an unlogged action."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.iql.options import Options
from tfrl.agents.off_policy import ReplayLearner
from tfrl.agents.schedules import Schedules
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, Tensors, number
from tfrl.core.env_spec import EnvSpec
from tfrl.experience.replay import Transitions
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.critics import Critics
from tfrl.networks.optimizer import Optimizer, move_towards

_MAX_WEIGHT = 100.0


class Agent:
    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = policy = self.make_policy(spec, options)
        self.critics, self.target_critics = (
            Critics(policy, options, width=policy.actions.width) for _ in range(2)
        )
        self.sync_targets()
        trained = {
            "actor": policy.actor_variables(),
            "critic": self.critics.trainable_variables,
            "value": policy.critic_variables(),
        }
        self.optimizers = {name: Optimizer(options, x) for name, x in trained.items()}
        self.schedules = Schedules(options)
        self._tau, self._expectile, self._greediness = map(
            number, (options.tau, options.expectile, options.greediness)
        )
        self.replay = ReplayLearner(spec, options, rng)
        self._train = self.replay.bursts(
            self.train_step, self.optimizers.values(), self.schedules, compiler
        )

    @staticmethod
    def make_policy(spec: EnvSpec, options: Options) -> ActorCritic:
        return ActorCritic(spec, options, "separate", initial_log_std=-0.5)

    def request(self, step: int, total_steps: int) -> Request:
        self.schedules.advance(step, total_steps)
        return Request(steps=self.options.rollout_steps, on_policy=False)

    def learn(self, rollout: Rollout) -> Metrics:
        return self.replay.learn(rollout, self._train) | self.schedules.metrics

    def train_step(self, batch: Transitions) -> Metrics:
        """Algorithm 1, with the policy extracted as it goes, as in the authors' code."""
        inputs = self.policy.encoder(batch.observations)
        actions = self.policy.actions.features(batch.actions)
        q, targets = tf.minimum(*self.target_critics(inputs, actions)), self.targets(batch)
        with tf.GradientTape(persistent=True) as tape:
            parameters, values = self.policy(batch.observations)
            each = {
                "value": tf.reduce_mean(losses.expectile_error(values, q, self._expectile)),
                "critic": self.critic_loss(inputs, actions, targets),
                "actor": self.actor_loss(parameters, batch.actions, q - values),
            }
        gradients = {name: x.gradients(tape, each[name]) for name, x in self.optimizers.items()}
        norms = {name: x.apply(gradients[name]) for name, x in self.optimizers.items()}
        self.sync_targets(self._tau)
        return {
            "losses/total": sum(each.values()),
            "losses/policy": each["actor"],
            "losses/value": each["critic"],
            "losses/expectile": each["value"],
            "losses/gradient_norm": norms["critic"],
            "value/q_mean": tf.reduce_mean(q),
            "value/q_max": tf.reduce_max(q),
        }

    def targets(self, batch: Transitions) -> tf.Tensor:
        """r + gamma * V(s'). V is an upper expectile of Q over the logged actions, equation 5."""
        next_values = self.policy(batch.next_observations)[1]
        return losses.bootstrapped(batch.rewards, batch.discounts, next_values)

    def critic_loss(self, inputs: Tensors, actions: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Equation 6, for both critics."""
        estimates = self.critics(inputs, actions)
        return sum(tf.reduce_mean(losses.squared_error(q, targets)) for q in estimates)

    def actor_loss(
        self, parameters: tf.Tensor, actions: tf.Tensor, advantages: tf.Tensor
    ) -> tf.Tensor:
        """-exp(beta * A) * log pi(a | s), equation 7. A is scaled, so that beta has no unit."""
        scaled = advantages / (tf.reduce_mean(tf.abs(advantages)) + 1e-8)
        weights = tf.exp(tf.minimum(self._greediness * scaled, math.log(_MAX_WEIGHT)))
        distribution = self.policy.distribution(parameters)
        log_probs = tf.maximum(distribution.log_prob(actions), -1e4)  # If it was illegal.
        return -tf.reduce_sum(tf.stop_gradient(weights / tf.reduce_sum(weights)) * log_probs)

    def sync_targets(self, tau: Any = 1) -> None:
        move_towards(self.target_critics.weights, self.critics.weights, tau)

    def state(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "critics": self.critics,
            "target_critics": self.target_critics,
            **{f"{name}_optimizer": each for name, each in self.optimizers.items()},
            **self.replay.state(),
        }
