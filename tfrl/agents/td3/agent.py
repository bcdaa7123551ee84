"""TD3 (Fujimoto et al., 2018). With one critic, no delay and no target noise, it is DDPG."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl import algorithm
from tfrl.agents.td3.config import Options
from tfrl.algorithm import EnvSpec, Optimizer, Transitions, losses

Tensors = dict[str, tf.Tensor]


class DeterministicPolicy(algorithm.PolicyModel):
    def __init__(self, spec: EnvSpec, options: Options) -> None:
        super().__init__(spec, options)
        self.actions = algorithm.GaussianHead(spec.action)
        self.noise_size = self.actions.width
        self._deviation = options.action_noise
        self.torso = algorithm.Torso(spec, options)
        self.head = algorithm.dense(options, self.actions.width)
        self.create_weights()

    def call(self, observations: Tensors) -> tf.Tensor:
        return self.from_encoded(self.encoder(observations))

    def from_encoded(self, inputs: Tensors) -> tf.Tensor:
        return tf.tanh(self.head(self.torso(inputs)))

    def greedy(self, observations: Tensors) -> Tensors:
        return {"action": self.actions.for_environment(self(observations))}

    def sample(self, observations: Tensors, noise: tf.Tensor) -> Tensors:
        return {"action": self.actions.for_environment(self._noisy(observations, noise))}

    def explore(self, observations: Tensors, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        warming_up = self.exploration.value > 0
        actions = tf.where(warming_up, 2 * noise - 1, self._noisy(observations, noise))
        # Nothing here uses a log-probability.
        return self.actions.for_environment(actions), actions, 0 * noise[:, 0]

    def imitate(self, observations: Tensors, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        # Short of the bounds, where tanh is too flat for reinforcement to move it.
        return self.actions.imitate(self(observations), tf.clip_by_value(actions, -0.98, 0.98))

    def _noisy(self, observations: Tensors, noise: tf.Tensor) -> tf.Tensor:
        shaken = self(observations) + self._deviation * algorithm.standard_normal(noise)
        return tf.clip_by_value(shaken, -1, 1)


class Agent:
    def __init__(
        self,
        spec: EnvSpec,
        options: Options,
        rng: np.random.Generator,
        compiler: algorithm.Compiler,
    ) -> None:
        self.options = options
        self.policy, self.target_policy = (DeterministicPolicy(spec, options) for _ in range(2))
        self.critics, self.targets = (
            algorithm.Critics(self.policy, options, options.critics) for _ in range(2)
        )
        self._move_targets(tau=1)
        self._actor = Optimizer(options, self.policy.trainable_variables)
        self._critic = Optimizer(options, self.critics.trainable_variables)
        self._rng, self._tau = rng, tf.Variable(options.tau, trainable=False)
        self._learner = algorithm.ReplayLearner(spec, options, rng)
        self._delayed_actor = algorithm.Delayed(self._actor_step, options.actor_every)
        self._update = compiler.update(self._run_burst)

    def request(self, step: int, total_steps: int) -> algorithm.Request:
        o = self.options
        self._rate = algorithm.scheduled(
            o.learning_rate, o.learning_rate_schedule, step, total_steps
        )
        self.policy.set_exploration(float(step < o.warmup_steps))
        return algorithm.Request(steps=o.rollout_steps, on_policy=False)

    def learn(self, rollout: algorithm.Rollout) -> dict[str, Any]:
        def update(batches: Transitions, weights: np.ndarray) -> Any:
            noise = self._rng.standard_normal(batches.actions.shape, np.float32)
            return self._update((batches, noise), self._rate)

        self.policy.encoder.observe(rollout.observations, rollout.mask)
        return self._learner.learn(rollout, update) | {"schedule/learning_rate": self._rate}

    def state(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "target_policy": self.target_policy,
            "critics": self.critics,
            "targets": self.targets,
            "actor_optimizer": self._actor,
            "critic_optimizer": self._critic,
            **self._learner.state(),
        }

    def smoothed_targets(self, batch: Transitions, noise: tf.Tensor) -> tf.Tensor:
        """r + gamma * min Q'(s', pi'(s') + clipped noise), equations 10 and 14."""
        limit, following = (
            self.options.target_noise_clip,
            self.policy.encoder(batch.next_observations),
        )
        shake = tf.clip_by_value(self.options.target_noise * noise, -limit, limit)
        actions = tf.clip_by_value(self.target_policy.from_encoded(following) + shake, -1, 1)
        next_values = tf.reduce_min(self.targets(following, actions), axis=0)
        return losses.bootstrapped(batch.rewards, batch.discounts, next_values)

    def _run_burst(self, batches: Any, rate: tf.Tensor) -> dict[str, Any]:
        self._actor.set_rate(rate)
        self._critic.set_rate(rate)
        return algorithm.repeat(lambda each: self._step(*each), batches)

    def _step(self, batch: Transitions, noise: tf.Tensor) -> Tensors:
        inputs, targets = (
            self.policy.encoder(batch.observations),
            self.smoothed_targets(batch, noise),
        )
        with tf.GradientTape() as tape:
            estimates = self.critics(inputs, batch.actions)
            loss = sum(tf.reduce_mean(losses.squared_error(q, targets)) for q in estimates)
        norm = self._critic.minimize(tape, loss)
        metrics = self._delayed_actor(self._critic.iterations, inputs)
        return metrics | {
            "losses/total": metrics["losses/policy"] + loss,
            "losses/value": loss,
            "losses/gradient_norm": norm,
            "value/q_mean": tf.reduce_mean(estimates[0]),
            "value/q_max": tf.reduce_max(estimates[0]),
        }

    def _actor_step(self, inputs: Tensors) -> Tensors:
        with tf.GradientTape() as tape:
            loss = -tf.reduce_mean(self.critics(inputs, self.policy.from_encoded(inputs))[0])
        self._actor.minimize(tape, loss)
        self._move_targets(self._tau)
        return {"losses/policy": loss}

    def _move_targets(self, tau: Any) -> None:
        for target, source in ((self.target_policy, self.policy), (self.targets, self.critics)):
            algorithm.move_towards(target.trainable_weights, source.trainable_weights, tau)
