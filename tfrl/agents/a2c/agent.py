"""Advantage actor-critic: the synchronous form of Mnih et al., 2016."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.a2c.config import Options
from tfrl.agents.entropy import EntropyWeight
from tfrl.agents.on_policy import (
    AdvantageEstimator,
    ChunkedUpdate,
    Samples,
    actor_critic,
    in_windows,
    window_of,
)
from tfrl.agents.returns import standardized
from tfrl.agents.schedules import scheduled
from tfrl.agents.shaping import Shaping
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, averaged, number
from tfrl.core import EnvSpec
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.optimizer import Optimizer


class Agent:
    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = actor_critic(spec, options)
        self._rng = rng
        self._shaping = Shaping(options)
        self._value_weight = number(options.value_weight)
        self._entropy_weight = EntropyWeight(options)
        trace = {"td": 0.0, "gae": options.gae_lambda, "monte-carlo": 1.0}[options.target]
        self._estimate = AdvantageEstimator(
            self.policy, self._shaping, compiler, options.gamma, trace
        )
        critic = self.policy.critic_variables()
        actor = [x for x in self.policy.trainable_variables if id(x) not in map(id, critic)]
        self._actor, self._critic = Optimizer(options, actor), Optimizer(options, critic)
        self._update = ChunkedUpdate(self.loss, [self._actor, self._critic], compiler, options)
        self._update_critic = ChunkedUpdate(self.critic_loss, [self._critic], compiler, options)

    def request(self, step: int, total_steps: int) -> Request:
        o = self.options
        self._entropy_weight.advance(step, total_steps)
        self._rates = [
            scheduled(rate, o.learning_rate_schedule, step, total_steps)
            for rate in (o.learning_rate, o.critic_learning_rate or o.learning_rate)
        ]
        if o.whole_episodes:
            steps = o.rollout_steps * o.num_envs
            return Request(steps, whole_episodes=True, may_stop_at_reward=o.end_at_reward)
        return Request(o.rollout_steps)

    def learn(self, rollout: Rollout) -> Metrics:
        samples, metrics = self._estimate(rollout)
        if self.options.normalize_advantages and rollout.steps > 1:
            samples = samples._replace(advantages=standardized(samples.advantages))
        results = []
        for batch in self._batches(samples, rollout.steps):
            results.append(self._update(batch, self._rates))
            for _ in range(self.options.critic_passes - 1):
                self._update_critic(batch, self._rates[1:])
        self.policy.encoder.observe(rollout.observations, rollout.mask)
        metrics["schedule/learning_rate"], metrics["schedule/critic_learning_rate"] = self._rates
        return metrics | self._entropy_weight.metrics | averaged(results)

    def state(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "actor_optimizer": self._actor,
            "critic_optimizer": self._critic,
            "shaping": self._shaping,
        }

    def loss(self, batch: Samples) -> tuple[tf.Tensor, Metrics]:
        parameters, values = self.policy(batch.observations)
        distribution = self.policy.distribution(parameters)
        log_probs = distribution.log_prob(batch.actions)
        policy_loss = losses.policy_gradient(log_probs, batch.log_probs, batch.advantages)
        value_loss = losses.squared_error(values, batch.returns)
        entropy = distribution.entropy()
        bonus = self._entropy_weight.value * entropy
        total = policy_loss + self._value_weight * value_loss - bonus
        total += self.policy.actions.penalty(parameters)
        return total, {
            "losses/total": total,
            "losses/policy": policy_loss,
            "losses/value": value_loss,
            "policy/entropy": entropy,
            "policy/kl": losses.approximate_kl(log_probs - batch.log_probs),
        }

    def critic_loss(self, batch: Samples) -> tuple[tf.Tensor, Metrics]:
        _, values = self.policy(batch.observations)
        return self._value_weight * losses.squared_error(values, batch.returns), {}

    def _batches(self, samples: Samples, count: int) -> list[Samples]:
        batches = math.ceil(count / (self.options.batch_size or count))
        if batches == 1:
            return [samples]
        window = window_of(self.options)
        firsts = self._rng.permutation(np.arange(0, count, window))
        parts = np.array_split(firsts, min(batches, len(firsts)))
        return [samples.rows(in_windows(part, window, count)) for part in parts]
