"""Soft actor-critic (Haarnoja et al., 2018, "Soft Actor-Critic Algorithms and Applications").

With --batch-norm the critics are CrossQ's (Bhatt et al., 2024).
"""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.off_policy import ReplayLearner
from tfrl.agents.sac.config import Options
from tfrl.agents.sac.networks import SquashedGaussianPolicy, Temperature
from tfrl.agents.schedules import scheduled
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Delayed, Metrics, number, repeat
from tfrl.core import EnvSpec
from tfrl.experience.replay import Transitions
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.critics import Critics
from tfrl.networks.optimizer import Optimizer, move_towards


class Agent:
    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = SquashedGaussianPolicy(spec, options)
        sized = options.model_copy(update={"hidden": options.critic_hidden or options.hidden})
        self.critics = Critics(self.policy, sized, batch_norm=options.batch_norm)
        self.targets = None if options.batch_norm else Critics(self.policy, sized)
        if self.targets:
            self.targets.set_weights(self.critics.get_weights())
        self.temperature = Temperature(options)
        wanted = options.target_entropy
        self._target_entropy = -spec.action.size if wanted is None else wanted
        self._optimizers = {
            "actor": Optimizer(options, self.policy.trainable_variables),
            "critic": Optimizer(options, self.critics.trainable_variables),
            "temperature": Optimizer(options, self.temperature.trainable_variables),
        }
        self._rng, self._tau = rng, number(options.tau)
        self._learner = ReplayLearner(spec, options, rng)
        self._delayed_actor = Delayed(self._actor_step, options.actor_every)
        self._update = compiler.update(self._run_burst)

    def request(self, step: int, total_steps: int) -> Request:
        o = self.options
        self._rate = scheduled(o.learning_rate, o.learning_rate_schedule, step, total_steps)
        self.policy.set_exploration(float(step < o.warmup_steps))
        return Request(steps=o.rollout_steps, on_policy=False)

    def learn(self, rollout: Rollout) -> Metrics:
        def update(batches: Transitions, weights: np.ndarray) -> Any:
            noise = self._rng.standard_normal((2, *batches.actions.shape), np.float32)
            return self._update((batches, *noise), self._rate)

        self.policy.encoder.observe(rollout.observations, rollout.mask)
        return self._learner.learn(rollout, update) | {"schedule/learning_rate": self._rate}

    def state(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "critics": self.critics,
            **({"targets": self.targets} if self.targets else {}),
            "temperature": self.temperature,
            **{f"{name}_optimizer": each for name, each in self._optimizers.items()},
            **self._learner.state(),
        }

    def estimates_and_targets(
        self, batch: Transitions, noise: tf.Tensor
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        """Each Q(s, a); and r + gamma * (min Q'(s', a') - alpha * log pi(a' | s')), equation 5."""
        next_actions, log_probs = self.policy.draw(batch.next_observations, noise)
        now = self.policy.encoder(batch.observations), batch.actions
        following = self.policy.encoder(batch.next_observations), tf.stop_gradient(next_actions)
        if self.targets:
            estimates, next_q = self.critics(*now), self.targets(*following)
        else:
            # As one batch, so that the same statistics normalise both.
            both = tf.nest.map_structure(lambda *pair: tf.concat(pair, 0), now, following)
            halves = [tf.split(q, 2) for q in self.critics(*both, by_batch=True)]
            estimates, next_q = map(list, zip(*halves, strict=True))
        next_values = tf.minimum(*next_q) - self.temperature.current() * log_probs
        return estimates, losses.bootstrapped(batch.rewards, batch.discounts, next_values)

    def critic_loss(self, estimates: list[tf.Tensor], targets: tf.Tensor) -> tf.Tensor:
        return 0.5 * sum(tf.reduce_mean(losses.squared_error(q, targets)) for q in estimates)

    def actor_loss(self, batch: Transitions, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """alpha * log pi(a | s) - min Q(s, a), equation 9; and the entropy's estimate."""
        actions, log_probs = self.policy.draw(batch.observations, noise)
        q = tf.minimum(*self.critics(self.policy.encoder(batch.observations), actions))
        loss = tf.reduce_mean(self.temperature.current() * log_probs - q)
        return loss, -tf.reduce_mean(log_probs)

    def temperature_loss(self, entropy: tf.Tensor) -> tf.Tensor:
        """Equation 18 on log alpha: the temperature falls while the entropy is above its target."""
        return self.temperature.logarithm.value * tf.stop_gradient(entropy - self._target_entropy)

    def _run_burst(self, batches: Any, rate: tf.Tensor) -> Metrics:
        for optimizer in self._optimizers.values():
            optimizer.set_rate(rate)
        return repeat(lambda each: self._step(*each), batches)

    def _step(self, batch: Transitions, target_noise: tf.Tensor, noise: tf.Tensor) -> Metrics:
        optimizer = self._optimizers["critic"]
        with tf.GradientTape() as tape:
            estimates, targets = self.estimates_and_targets(batch, target_noise)
            critic_loss = self.critic_loss(estimates, targets)
        norm = optimizer.minimize(tape, critic_loss)
        metrics = self._delayed_actor(optimizer.iterations, batch, noise)
        if self.targets:
            move_towards(self.targets.weights, self.critics.weights, self._tau)
        q = tf.minimum(*estimates)
        return metrics | {
            "losses/total": metrics["losses/policy"] + critic_loss,
            "losses/value": critic_loss,
            "losses/gradient_norm": norm,
            "policy/temperature": self.temperature.current(),
            "value/q_mean": tf.reduce_mean(q),
            "value/q_max": tf.reduce_max(q),
        }

    def _actor_step(self, batch: Transitions, noise: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            actor_loss, entropy = self.actor_loss(batch, noise)
        self._optimizers["actor"].minimize(tape, actor_loss)
        if self.options.learn_temperature:
            with tf.GradientTape() as tape:
                temperature_loss = self.temperature_loss(entropy)
            self._optimizers["temperature"].minimize(tape, temperature_loss)
        return {"losses/policy": actor_loss, "policy/entropy": entropy}
