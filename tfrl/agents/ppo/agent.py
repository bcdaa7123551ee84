"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.entropy import EntropyWeight
from tfrl.agents.on_policy import AdvantageEstimator, Samples, actor_critic, in_windows, window_of
from tfrl.agents.ppo.averaging import Averaged
from tfrl.agents.ppo.config import Options
from tfrl.agents.schedules import annealed, scheduled
from tfrl.agents.shaping import Shaping
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, number, repeat, take_rows
from tfrl.core import EnvSpec
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.optimizer import Optimizer

_FLOOR_WEIGHT = 0.03


class Agent:
    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = actor_critic(spec, options, options.explores_uniformly)
        self._rng = rng
        self._optimizer = Optimizer(options, self.policy.trainable_variables)
        self._shaping = Shaping(options)
        self._value_weight = number(options.value_weight)
        self._entropy_weight = EntropyWeight(options)
        self._entropy_floor = number(options.entropy_floor)
        critic, self._averaged = self.policy, None
        if options.critic_tau < 1:
            critic = actor_critic(spec, options)
            self._averaged = Averaged(self.policy, critic, options.critic_tau, compiler)
        self._estimate = AdvantageEstimator(
            critic, self._shaping, compiler, options.gamma, options.gae_lambda
        )
        self._update = compiler.update(self._run_epochs)

    def request(self, step: int, total_steps: int) -> Request:
        o = self.options
        self._entropy_weight.advance(step, total_steps)
        if o.entropy_floor:
            floor = scheduled(o.entropy_floor, o.entropy_schedule, step, total_steps)
            self._entropy_floor.assign(floor)
        self._rate = scheduled(o.learning_rate, o.learning_rate_schedule, step, total_steps)
        self._clip = scheduled(o.clip_range, o.clip_schedule, step, total_steps)
        duration = o.epsilon_fraction * total_steps
        self._epsilon = annealed(o.epsilon_start, o.epsilon_end, step, duration)
        self.policy.set_exploration(self._epsilon)
        return Request(steps=o.rollout_steps)

    def learn(self, rollout: Rollout) -> Metrics:
        if self._averaged:
            self._averaged.follow()
        samples, metrics = self._estimate(rollout)
        count, slots = rollout.steps, rollout.mask.size
        if count < slots:  # Some steps only restarted an environment, and shapes must not change.
            samples = samples.rows(np.arange(slots) % count)
        metrics |= self._update(samples, self._minibatches(count, slots), self._rate, self._clip)
        # Afterwards, so that acting and learning saw the same statistics.
        self.policy.encoder.observe(rollout.observations, rollout.mask)
        metrics |= self._entropy_weight.metrics
        if self.options.explores_uniformly:
            metrics["schedule/epsilon"] = self._epsilon
        return metrics | {"schedule/learning_rate": self._rate, "schedule/clip_range": self._clip}

    def state(self) -> dict[str, Any]:
        parts = {"policy": self.policy, "optimizer": self._optimizer, "shaping": self._shaping}
        return parts | ({"averaged": self._averaged} if self._averaged else {})

    def loss(self, batch: Samples, clip: tf.Tensor) -> tuple[tf.Tensor, Metrics]:
        advantages = batch.advantages
        if self.options.normalize_advantages and advantages.shape[0] > 1:
            centred = advantages - tf.reduce_mean(advantages)
            advantages = centred / (tf.math.reduce_std(advantages) + 1e-8)

        parameters, values = self.policy(batch.observations)
        distribution = self.policy.distribution(parameters)
        log_ratios = distribution.log_prob(batch.actions) - batch.log_probs
        ratios = tf.exp(log_ratios)

        policy_loss = tf.reduce_mean(losses.clipped_surrogate(ratios, advantages, clip))
        value_loss = tf.reduce_mean(losses.squared_error(values, batch.returns))
        entropy = tf.reduce_mean(distribution.entropy())
        total = policy_loss + self._value_weight * value_loss
        total += tf.reduce_mean(self.policy.actions.penalty(parameters))
        total -= self._entropy_weight.value * entropy
        if self.options.entropy_floor:
            total += _FLOOR_WEIGHT * tf.nn.relu(self._entropy_floor - entropy) ** 2
        return total, {
            "losses/total": total,
            "losses/policy": policy_loss,
            "losses/value": value_loss,
            "policy/entropy": entropy,
            "policy/kl": tf.reduce_mean(losses.approximate_kl(log_ratios)),
            "policy/clip_fraction": tf.reduce_mean(tf.cast(tf.abs(ratios - 1) > clip, tf.float32)),
        }

    def _minibatches(self, count: int, slots: int) -> np.ndarray:
        """Shuffled row numbers, [updates, batch]. To even out the sizes, a few rows repeat."""
        window = window_of(self.options)
        windows = math.ceil(slots / window)
        batches = math.ceil(windows / (self.options.batch_size // window))
        size = math.ceil(windows / batches)
        firsts = np.tile(np.arange(0, count, window, dtype=np.int32), (self.options.epochs, 1))
        shuffled = self._rng.permuted(firsts, axis=1)
        evened = shuffled[:, np.arange(batches * size) % firsts.shape[1]].reshape(-1, size)
        return in_windows(evened, window, count)

    def _run_epochs(
        self, samples: Samples, minibatches: tf.Tensor, rate: tf.Tensor, clip: tf.Tensor
    ) -> Metrics:
        def step(rows: tf.Tensor) -> Metrics:
            batch = take_rows(samples, rows)
            with tf.GradientTape() as tape:
                loss, metrics = self.loss(batch, clip)
            return metrics | {"losses/gradient_norm": self._optimizer.minimize(tape, loss)}

        def moved_too_far(metrics: Metrics) -> tf.Tensor:
            return metrics["policy/kl"] > 1.5 * (self.options.target_kl or math.inf)

        self._optimizer.set_rate(rate)
        return repeat(step, minibatches, until=moved_too_far)
