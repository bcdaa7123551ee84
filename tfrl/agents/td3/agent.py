"""TD3 (Fujimoto et al., 2018). With one critic, no delay and no target noise, it is DDPG."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.imitation import ImitationLoss
from tfrl.agents.off_policy import ReplayLearner
from tfrl.agents.schedules import Schedules
from tfrl.agents.td3.networks import DeterministicPolicy
from tfrl.agents.td3.options import Options
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Delayed, Metrics, Tensors, number
from tfrl.core.env_spec import EnvSpec
from tfrl.experience.replay import Transitions
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.critics import Critics
from tfrl.networks.optimizer import Optimizer, move_towards

_TARGET_NOISE_CLIP = 2.5  # In deviations: the paper clips a noise of 0.2 at 0.5.


class Agent:
    make_policy = DeterministicPolicy

    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy, self.target_policy = (DeterministicPolicy(spec, options) for _ in range(2))
        self.critics, self.target_critics = (
            Critics(self.policy, options, options.critics) for _ in range(2)
        )
        self.sync_targets()
        actor = self.policy.trainable_variables
        self.imitation = ImitationLoss(self.policy, held=actor)
        self.actor_optimizer = Optimizer(options, actor, self.imitation.gate)
        self.critic_optimizer = Optimizer(options, self.critics.trainable_variables)
        self.schedules, self._tau = Schedules(options), number(options.tau)
        self.replay = ReplayLearner(spec, options, rng)
        self._delayed_actor_step = Delayed(self.actor_step, options.actor_every)
        optimizers = [self.actor_optimizer, self.critic_optimizer]
        self._train = self.replay.bursts(
            self.train_step, optimizers, self.schedules, compiler, noises=1
        )

    def request(self, step: int, total_steps: int) -> Request:
        self.schedules.advance(step, total_steps)
        self.policy.set_exploration(float(step < self.options.warmup_steps))
        return Request(steps=self.options.rollout_steps, on_policy=False)

    def learn(self, rollout: Rollout) -> Metrics:
        return self.replay.learn(rollout, self._train) | self.schedules.metrics

    def train_step(self, batch: Transitions, noise: tf.Tensor) -> Metrics:
        """Algorithm 1: the critics at every step; the actor and the targets after a delay."""
        inputs, targets = self.policy.encoder(batch.observations), self.targets(batch, noise)
        with tf.GradientTape() as tape:
            estimates = self.critics(inputs, batch.actions)
            loss = sum(tf.reduce_mean(losses.squared_error(q, targets)) for q in estimates)
        norm = self.critic_optimizer.minimize(tape, loss)
        metrics = self._delayed_actor_step(self.critic_optimizer.iterations, inputs)
        return metrics | {
            "losses/total": metrics["losses/policy"] + loss,
            "losses/value": loss,
            "losses/gradient_norm": norm,
            "value/q_mean": tf.reduce_mean(estimates[0]),
            "value/q_max": tf.reduce_max(estimates[0]),
        }

    def actor_step(self, inputs: Tensors) -> Metrics:
        with tf.GradientTape() as tape:
            q = self.critics(inputs, self.policy.from_encoded(inputs))[0]
            loss = self.imitation() - tf.reduce_mean(q)
        self.actor_optimizer.minimize(tape, loss)
        self.sync_targets(self._tau)
        return {"losses/policy": loss}

    def targets(self, batch: Transitions, noise: tf.Tensor) -> tf.Tensor:
        """r + gamma * min Q'(s', pi'(s') + clipped noise), equations 10 and 14."""
        following = self.policy.encoder(batch.next_observations)
        noise = tf.clip_by_value(noise, -_TARGET_NOISE_CLIP, _TARGET_NOISE_CLIP)
        actions = self.target_policy.from_encoded(following) + self.options.target_noise * noise
        estimates = self.target_critics(following, tf.clip_by_value(actions, -1, 1))
        return losses.bootstrapped(batch.rewards, batch.discounts, tf.reduce_min(estimates, axis=0))

    def sync_targets(self, tau: Any = 1) -> None:
        move_towards(self.target_policy.torso.weights, self.policy.torso.weights, tau)
        move_towards(self.target_policy.head.weights, self.policy.head.weights, tau)
        move_towards(self.target_critics.weights, self.critics.weights, tau)

    def state(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "target_policy": self.target_policy,
            "critics": self.critics,
            "target_critics": self.target_critics,
            "actor_optimizer": self.actor_optimizer,
            "critic_optimizer": self.critic_optimizer,
            **self.replay.state(),
        }
