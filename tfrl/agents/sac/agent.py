"""Soft actor-critic (Haarnoja et al., 2018, "Soft Actor-Critic Algorithms and Applications")."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.imitation import ImitationLoss
from tfrl.agents.off_policy import ReplayLearner
from tfrl.agents.sac.networks import SquashedGaussianPolicy, Temperature
from tfrl.agents.sac.options import Options
from tfrl.agents.schedules import Schedules, after_warmup, annealing
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Delayed, Metrics, number
from tfrl.core.env_spec import EnvSpec
from tfrl.experience.replay import Transitions
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.critics import Critics
from tfrl.networks.optimizer import Optimizer, move_towards


class Agent:
    make_policy = SquashedGaussianPolicy

    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = SquashedGaussianPolicy(spec, options)
        sized = options.model_copy(update={"hidden": options.critic_hidden or options.hidden})
        self.critics, self.target_critics = (Critics(self.policy, sized) for _ in range(2))
        self.sync_targets()
        self.temperature = Temperature(options)
        wanted = options.target_entropy
        self._target_entropy = -spec.action.size if wanted is None else wanted
        held = self.policy.trainable_variables + self.temperature.trainable_variables
        self.imitation = ImitationLoss(self.policy, held)
        trained: dict[str, Any]
        trained = {"actor": self.policy, "critic": self.critics, "temperature": self.temperature}
        self.optimizers = {
            name: Optimizer(options, model.trainable_variables, self.imitation.gate)
            for name, model in trained.items()
        }
        falling = annealing(options.epsilon_start, options.epsilon_end, options.epsilon_fraction)
        self.schedules = Schedules(options, epsilon=after_warmup(options.warmup_steps, falling))
        self._tau = number(options.tau)
        self.replay = ReplayLearner(spec, options, rng)
        self._delayed_actor_step = Delayed(self.actor_step, options.actor_every)
        self._train = self.replay.bursts(
            self.train_step, self.optimizers.values(), self.schedules, compiler, noises=2
        )

    def request(self, step: int, total_steps: int) -> Request:
        self.schedules.advance(step, total_steps)
        self.policy.set_exploration(self.schedules.values["epsilon"])
        return Request(steps=self.options.rollout_steps, on_policy=False)

    def learn(self, rollout: Rollout) -> Metrics:
        return self.replay.learn(rollout, self._train) | self.schedules.metrics

    def train_step(self, batch: Transitions, target_noise: tf.Tensor, noise: tf.Tensor) -> Metrics:
        """Algorithm 1: the critics, the actor, the temperature, and then the targets."""
        targets, optimizer = self.targets(batch, target_noise), self.optimizers["critic"]
        with tf.GradientTape() as tape:
            critic_loss, q = self.critic_loss(batch, targets)
        norm = optimizer.minimize(tape, critic_loss)
        metrics = self._delayed_actor_step(optimizer.iterations, batch, noise)
        self.sync_targets(self._tau)
        return metrics | {
            "losses/total": metrics["losses/policy"] + critic_loss,
            "losses/value": critic_loss,
            "losses/gradient_norm": norm,
            "policy/temperature": self.temperature.current(),
            "value/q_mean": tf.reduce_mean(q),
            "value/q_max": tf.reduce_max(q),
        }

    def actor_step(self, batch: Transitions, noise: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            actor_loss, entropy = self.actor_loss(batch, noise)
        self.optimizers["actor"].minimize(tape, actor_loss)
        if self.options.learn_temperature:
            with tf.GradientTape() as tape:
                temperature_loss = self.temperature_loss(entropy)
            self.optimizers["temperature"].minimize(tape, temperature_loss)
        return {"losses/policy": actor_loss, "policy/entropy": entropy}

    def targets(self, batch: Transitions, noise: tf.Tensor) -> tf.Tensor:
        """r + gamma * (min Q'(s', a') - alpha * log pi(a' | s')), equations 2 and 3."""
        actions, log_probs = self.policy.draw(batch.next_observations, noise)
        q = tf.minimum(*self.target_critics(self.policy.encoder(batch.next_observations), actions))
        next_values = q - self.temperature.current() * log_probs
        return losses.bootstrapped(batch.rewards, batch.discounts, next_values)

    def critic_loss(self, batch: Transitions, targets: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Equation 5, for both critics; and the lower of their estimates."""
        estimates = self.critics(self.policy.encoder(batch.observations), batch.actions)
        loss = 0.5 * sum(tf.reduce_mean(losses.squared_error(q, targets)) for q in estimates)
        return loss, tf.minimum(*estimates)

    def actor_loss(self, batch: Transitions, noise: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """alpha * log pi(a | s) - min Q(s, a), equation 9; and the entropy's estimate."""
        actions, log_probs = self.policy.draw(batch.observations, noise)
        q = tf.minimum(*self.critics(self.policy.encoder(batch.observations), actions))
        loss = tf.reduce_mean(self.temperature.current() * log_probs - q)
        return loss + self.imitation(), -tf.reduce_mean(log_probs)

    def temperature_loss(self, entropy: tf.Tensor) -> tf.Tensor:
        """Equation 18 on log alpha: the temperature falls while the entropy is above its target."""
        return self.temperature.logarithm.value * tf.stop_gradient(entropy - self._target_entropy)

    def sync_targets(self, tau: Any = 1) -> None:
        move_towards(self.target_critics.weights, self.critics.weights, tau)

    def state(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "critics": self.critics,
            "target_critics": self.target_critics,
            "temperature": self.temperature,
            **{f"{name}_optimizer": each for name, each in self.optimizers.items()},
            **self.replay.state(),
        }
