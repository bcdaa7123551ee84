"""Proximal policy optimisation (Schulman et al., 2017)."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.imitation import ImitationLoss
from tfrl.agents.on_policy import AdvantageEstimator, Samples, actor_critic
from tfrl.agents.ppo.magnet import Magnet
from tfrl.agents.ppo.options import Options
from tfrl.agents.schedules import Schedules, annealing, decaying
from tfrl.agents.stakes import Stakes
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, Tensors, number, repeat, take_rows
from tfrl.core.env_spec import EnvSpec
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.optimizer import Optimizer

_MAX_IMPORTANCE = 2.0


class Agent:
    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options, self._rng, self._total_steps, self._slots = options, rng, 1, 0
        self.policy = policy = self.make_policy(spec, options)
        self.imitation = ImitationLoss(policy, held=policy.actor_variables())
        self.optimizer = Optimizer(options, policy.trainable_variables, self.imitation.gate)
        self.advantages = AdvantageEstimator(policy, options, options.gae_lambda, compiler)
        self.schedules = Schedules(
            options,
            clip_range=decaying(options.clip_range, options.clip_schedule),
            entropy_weight=decaying(
                options.entropy_weight, options.entropy_schedule, options.entropy_end
            ),
            epsilon=annealing(options.epsilon_start, options.epsilon_end, options.epsilon_fraction),
        )
        self.stakes, self.magnet = Stakes(), None
        if options.magnet_weight:
            self.magnet = Magnet(policy, self.make_policy(spec, options))
        self._value_weight = number(options.value_weight)
        self._train = compiler.update(self.train_steps)

    @staticmethod
    def make_policy(spec: EnvSpec, options: Options) -> ActorCritic:
        return actor_critic(spec, options, options.explores_uniformly)

    def request(self, step: int, total_steps: int) -> Request:
        self.schedules.advance(step, total_steps)
        self._total_steps = total_steps
        self.policy.set_exploration(self.schedules.values["epsilon"])
        return Request(steps=self.options.rollout_steps)

    def learn(self, rollout: Rollout) -> Metrics:
        """Algorithm 1: estimate advantages, then take several epochs of minibatch steps."""
        options, slots = self.options, self._slots_for(rollout)
        samples, metrics = self.advantages(rollout)
        rows = samples.minibatches(
            self._rng, slots, options.batch_size, options.epochs, options.window
        )
        progress = {"progress": np.float32(rollout.steps / self._total_steps)}
        progress["rare_scale"] = self.stakes.rare_scale(samples.advantages, options.batch_size)
        metrics["policy/rare_stakes"] = float(progress["rare_scale"] > 0)
        metrics |= self._train(samples.padded(slots), rows, self.schedules.values | progress)
        return metrics | self.schedules.metrics

    def _slots_for(self, rollout: Rollout) -> int:
        """Whole episodes vary in length, and each new size of update would be compiled anew."""
        if not self.options.whole_episodes:
            return int(rollout.mask.size)
        if not self._slots / 2 < rollout.steps <= self._slots:
            self._slots = rollout.steps if rollout.mask.all() else int(1.3 * rollout.steps)
        return self._slots

    def train_steps(self, samples: Samples, minibatches: tf.Tensor, schedule: Tensors) -> Metrics:
        self.optimizer.set_rate(schedule["learning_rate"])
        if self.magnet:
            self.magnet.follow(schedule["progress"], is_first=self.optimizer.iterations == 0)
        limit = 1.5 * (self.options.target_kl or math.inf)
        return repeat(
            lambda rows: self.train_step(take_rows(samples, rows), schedule),
            minibatches,
            until=lambda metrics: metrics["policy/kl"] > limit,
        )

    def train_step(self, batch: Samples, schedule: Tensors) -> Metrics:
        with tf.GradientTape() as tape:
            loss, metrics = self.loss(batch, schedule)
        norm = self.optimizer.minimize(tape, loss, clips=schedule["rare_scale"] == 0)
        return metrics | {"losses/gradient_norm": norm}

    def loss(self, batch: Samples, schedule: Tensors) -> tuple[tf.Tensor, Metrics]:
        """Equation 9."""
        advantages, rare = batch.advantages, schedule["rare_scale"]
        # A rare step of high stakes is not scaled by itself, and a rare loss is never clipped. A
        # gain may only double its action's probability, or one lucky step could wreck the policy.
        clip = tf.where((rare > 0) & (tf.abs(advantages) > 5 * rare), 1.0, schedule["clip_range"])
        if self.options.normalize_advantages and advantages.shape[0] > 1:
            centred = advantages - tf.reduce_mean(advantages)
            advantages = centred / tf.where(rare > 0, rare, tf.math.reduce_std(advantages) + 1e-8)

        parameters, values = self.policy(batch.observations)
        distribution = self.policy.distribution(parameters)
        log_ratios = distribution.log_prob(batch.actions) - batch.initial_log_probs
        ratios = tf.exp(log_ratios)
        # 1 on fresh data. Clipping around the older weights that collected stale data would let
        # even and odd updates drift apart, so it is weighted instead (Hilton et al., 2022).
        importance = tf.minimum(tf.exp(batch.initial_log_probs - batch.log_probs), _MAX_IMPORTANCE)

        surrogate = losses.clipped_surrogate(ratios, advantages, clip)
        policy_loss = tf.reduce_mean(importance * surrogate)
        value_loss = tf.reduce_mean(losses.squared_error(values, batch.returns))
        bonus = entropy = distribution.entropy()
        if self.options.focus_entropy:
            bonus *= losses.among_the_worst(batch.returns - batch.advantages)
        total = policy_loss + self._value_weight * value_loss
        total -= schedule["entropy_weight"] * tf.reduce_mean(bonus)
        total += tf.reduce_mean(self.policy.saturation(parameters)) + self.imitation()
        if self.magnet:
            distance = self.magnet.distance(batch.observations, distribution)
            total += self.options.magnet_weight * distance
        return total, {
            "losses/total": total,
            "losses/policy": policy_loss,
            "losses/value": value_loss,
            "policy/entropy": tf.reduce_mean(entropy),
            "policy/kl": tf.reduce_mean(losses.approximate_kl(log_ratios)),
            "policy/clip_fraction": tf.reduce_mean(tf.cast(tf.abs(ratios - 1) > clip, tf.float32)),
        }

    def state(self) -> dict[str, Any]:
        rewards = self.advantages.rewards
        parts = {"policy": self.policy, "optimizer": self.optimizer, "reward_transform": rewards}
        return parts | ({"magnet": self.magnet} if self.magnet else {})
