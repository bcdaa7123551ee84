"""Deep Q-learning (Mnih et al., 2015). A score is a Q-value, or several quantiles of the return."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.dqn.networks import QNetwork, QPolicy
from tfrl.agents.dqn.options import Options
from tfrl.agents.imitation import ImitationLoss
from tfrl.agents.off_policy import ReplayLearner
from tfrl.agents.schedules import Schedules, after_warmup, annealing
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics
from tfrl.core.env_spec import EnvSpec
from tfrl.experience.replay import Transitions
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.heads import largest
from tfrl.networks.optimizer import Optimizer, move_towards


class Agent:
    make_policy = QPolicy

    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = QPolicy(spec, options)
        self.target = QNetwork(spec, options)
        self.target(self.policy.encoder(self.policy.blank_observations()))
        self.sync_targets()
        self.imitation = ImitationLoss(self.policy)
        self.optimizer = Optimizer(options, self.policy.trainable_variables)
        falling = annealing(options.epsilon_start, options.epsilon_end, options.epsilon_fraction)
        self.schedules = Schedules(options, epsilon=after_warmup(options.warmup_steps, falling))
        self.replay = ReplayLearner(spec, options, rng, options.prioritized)
        self._train = self.replay.bursts(
            self.train_step, [self.optimizer], self.schedules, compiler
        )
        by_name = {"huber": losses.huber_error, "squared": losses.squared_error}
        self._error = losses.quantile_error if options.quantiles else by_name[options.loss]

    def request(self, step: int, total_steps: int) -> Request:
        self.schedules.advance(step, total_steps)
        self.policy.set_exploration(self.schedules.values["epsilon"])
        return Request(steps=self.options.rollout_steps, on_policy=False)

    def learn(self, rollout: Rollout) -> Metrics:
        return self.replay.learn(rollout, self._train) | self.schedules.metrics

    def train_step(self, batch: Transitions, weights: Any = 1.0) -> Metrics:
        targets, tau = self.targets(batch), self.options.tau
        with tf.GradientTape() as tape:
            loss, metrics = self.loss(batch, targets, weights)
        norm = self.optimizer.minimize(tape, loss)
        if (every := self.options.target_every or (100 if tau == 1 else 1)) == 1:
            self.sync_targets(tau)
        else:
            is_due = self.optimizer.iterations % every == 0
            tf.cond(is_due, lambda: self.sync_targets(tau), lambda: None)
        return metrics | {"losses/gradient_norm": norm}

    def targets(self, batch: Transitions) -> tf.Tensor:
        """r + gamma * Q'(s', a'), for the best a'."""
        following = self.policy.encoder(batch.next_observations)
        next_scores = self.target(following)
        # Double Q-learning (van Hasselt et al., 2016): one network picks, the other scores.
        picker = self.policy.network(following) if self.options.double else next_scores
        best = largest(self.policy.q_values(picker, batch.next_observations))
        return losses.bootstrapped(batch.rewards, batch.discounts, _pick(next_scores, best))

    def loss(
        self, batch: Transitions, targets: tf.Tensor, weights: Any = 1.0
    ) -> tuple[tf.Tensor, Metrics]:
        scores = self.policy.network(self.policy.encoder(batch.observations))
        chosen = _pick(scores, self.policy.actions.to_combination(batch.actions))
        errors = self._error(chosen, targets)
        value_loss = tf.reduce_mean(weights * errors)
        total = value_loss + self.imitation()
        return total, {
            "losses/total": total,
            "losses/value": value_loss,
            "value/q_mean": tf.reduce_mean(chosen),
            "value/q_max": tf.reduce_max(self.policy.q_values(scores, batch.observations)),
            "errors": errors if self.options.quantiles else tf.abs(chosen - targets),
        }

    def sync_targets(self, tau: Any = 1) -> None:
        move_towards(self.target.weights, self.policy.network.weights, tau)

    def state(self) -> dict[str, Any]:
        networks = {"policy": self.policy, "target": self.target}
        return {**networks, "optimizer": self.optimizer, **self.replay.state()}


def _pick(table: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    chosen = tf.one_hot(columns, table.shape[1])
    return tf.reduce_sum(table * (chosen[..., None] if len(table.shape) == 3 else chosen), axis=1)
