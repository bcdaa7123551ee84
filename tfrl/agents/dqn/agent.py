"""Deep Q-learning (Mnih et al., 2015), with double, dueling, n-step and quantile variants."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.dqn.config import Options
from tfrl.agents.dqn.networks import QNetwork, QPolicy
from tfrl.agents.off_policy import ReplayLearner
from tfrl.agents.schedules import annealed, scheduled
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, repeat
from tfrl.core import EnvSpec
from tfrl.experience.replay import Transitions
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.heads import largest
from tfrl.networks.optimizer import Optimizer, move_towards


class Agent:
    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = QPolicy(spec, options)
        self.target = QNetwork(spec, options, self.policy.actions.combinations)
        self.target(self.policy.encoder(self.policy.blank_observations()))
        self.target.set_weights(self.policy.network.get_weights())
        self._optimizer = Optimizer(options, self.policy.trainable_variables)
        priorities = options.priority_exponent, options.priority_correction
        self._learner = ReplayLearner(
            spec, options, rng, priorities if options.prioritized else None
        )
        self._update = compiler.update(self._run_burst)

    def request(self, step: int, total_steps: int) -> Request:
        o = self.options
        self._rate = scheduled(o.learning_rate, o.learning_rate_schedule, step, total_steps)
        epsilon = annealed(o.epsilon_start, o.epsilon_end, step, o.epsilon_fraction * total_steps)
        self._epsilon = 1.0 if step < o.warmup_steps else epsilon
        self.policy.set_exploration(self._epsilon)
        return Request(steps=o.rollout_steps, on_policy=False)

    def learn(self, rollout: Rollout) -> Metrics:
        self.policy.encoder.observe(rollout.observations, rollout.mask)
        metrics = self._learner.learn(rollout, lambda *batches: self._update(batches, self._rate))
        return metrics | {"schedule/epsilon": self._epsilon, "schedule/learning_rate": self._rate}

    def state(self) -> dict[str, Any]:
        networks = {"policy": self.policy, "target": self.target}
        return {**networks, "optimizer": self._optimizer, **self._learner.state()}

    def targets(self, batch: Transitions) -> tf.Tensor:
        """[B], or with quantiles [B, quantiles]."""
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
        if self.options.quantiles:
            each = errors = losses.quantile_error(chosen, targets)
        else:
            error = losses.huber_error if self.options.loss == "huber" else losses.squared_error
            each, errors = error(chosen, targets), tf.abs(chosen - targets)
        loss = tf.reduce_mean(weights * each)
        return loss, {
            "losses/total": loss,
            "losses/value": loss,
            "value/q_mean": tf.reduce_mean(chosen),
            "value/q_max": tf.reduce_max(self.policy.q_values(scores, batch.observations)),
            **({"errors": errors} if self.options.prioritized else {}),
        }

    def _run_burst(self, batches: tuple[Transitions, tf.Tensor], rate: tf.Tensor) -> Metrics:
        self._optimizer.set_rate(rate)
        keep = "errors" if self.options.prioritized else None
        return repeat(lambda each: self._step(*each), batches, keep=keep)

    def _step(self, batch: Transitions, weights: tf.Tensor) -> Metrics:
        targets = self.targets(batch)
        with tf.GradientTape() as tape:
            loss, metrics = self.loss(batch, targets, weights)
        norm = self._optimizer.minimize(tape, loss)

        def move_target() -> None:
            move_towards(self.target.weights, self.policy.network.weights, self.options.tau)

        every = self.options.target_every or (100 if self.options.tau == 1 else 1)
        if every == 1:
            move_target()
        else:
            tf.cond(self._optimizer.iterations % every == 0, move_target, lambda: None)
        return metrics | {"losses/gradient_norm": norm}


def _pick(table: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    chosen = tf.one_hot(columns, table.shape[1])
    return tf.reduce_sum(table * (chosen[..., None] if len(table.shape) == 3 else chosen), axis=1)
