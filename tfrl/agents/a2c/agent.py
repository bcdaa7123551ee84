"""Advantage actor-critic: the synchronous form of Mnih et al., 2016."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses
from tfrl.agents.a2c.options import Options
from tfrl.agents.imitation import ImitationLoss
from tfrl.agents.on_policy import AdvantageEstimator, ChunkedUpdate, Samples, actor_critic
from tfrl.agents.returns import standardized
from tfrl.agents.schedules import Schedules, decaying
from tfrl.agents.stakes import Stakes
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, Tensors, averaged, number
from tfrl.core.env_spec import EnvSpec
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.optimizer import Optimizer


class Agent:
    make_policy = staticmethod(actor_critic)

    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options, self._rng, self.stakes = options, rng, Stakes()
        self.policy = policy = self.make_policy(spec, options)
        self.imitation = ImitationLoss(policy, held=policy.actor_variables())
        self.actor_optimizer = Optimizer(options, policy.actor_variables(), self.imitation.gate)
        self.critic_optimizer = Optimizer(options, policy.critic_variables())
        trace = {"td": 0.0, "gae": options.gae_lambda, "monte-carlo": 1.0}[options.target]
        self.advantages = AdvantageEstimator(policy, options, trace, compiler)
        critic_rate = options.critic_learning_rate or options.learning_rate
        self.schedules = Schedules(
            options,
            critic_learning_rate=decaying(critic_rate, options.learning_rate_schedule),
            entropy_weight=decaying(
                options.entropy_weight, options.entropy_schedule, options.entropy_end
            ),
        )
        self._value_weight = number(options.value_weight)
        critic = {"critic_learning_rate": self.critic_optimizer}
        both = {"learning_rate": self.actor_optimizer, **critic}
        self.train_step = ChunkedUpdate(self.loss, both, spec, options, compiler)
        self.train_critic = ChunkedUpdate(self.critic_loss, critic, spec, options, compiler)

    def request(self, step: int, total_steps: int) -> Request:
        options = self.options
        self.schedules.advance(step, total_steps)
        if options.whole_episodes:
            steps = options.rollout_steps * options.num_envs
            return Request(steps, whole_episodes=True, may_stop_at_reward=options.end_at_reward)
        return Request(options.rollout_steps)

    def learn(self, rollout: Rollout) -> Metrics:
        options, results = self.options, []
        samples, metrics = self.advantages(rollout)
        rare = self.stakes.rare_scale(samples.advantages, options.batch_size or rollout.steps)
        schedule = self.schedules.values | {"rare_scale": rare}
        if options.normalize_advantages and rollout.steps > 1:
            samples = samples._replace(advantages=standardized(samples.advantages, scale=rare))
        for batch in samples.split(self._rng, options.batch_size, options.window):
            results.append(self.train_step(batch, schedule))
            for _ in range(options.critic_passes - 1):
                self.train_critic(batch, schedule)
        return metrics | averaged(results) | self.schedules.metrics

    def loss(self, batch: Samples, schedule: Tensors) -> tuple[tf.Tensor, Metrics]:
        parameters, values = self.policy(batch.observations)
        distribution = self.policy.distribution(parameters)
        log_probs, entropy = distribution.log_prob(batch.actions), distribution.entropy()
        policy_loss = losses.policy_gradient(log_probs, batch.log_probs, batch.advantages)
        value_loss = losses.squared_error(values, batch.returns)
        total = policy_loss + self._value_weight * value_loss - schedule["entropy_weight"] * entropy
        total += self.policy.saturation(parameters) + self.imitation()
        return total, {
            "losses/total": total,
            "losses/policy": policy_loss,
            "losses/value": value_loss,
            "policy/entropy": entropy,
            "policy/kl": losses.approximate_kl(log_probs - batch.log_probs),
        }

    def critic_loss(self, batch: Samples, schedule: Tensors) -> tuple[tf.Tensor, Metrics]:
        _, values = self.policy(batch.observations)
        return self._value_weight * losses.squared_error(values, batch.returns), {}

    def state(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "actor_optimizer": self.actor_optimizer,
            "critic_optimizer": self.critic_optimizer,
            "reward_transform": self.advantages.rewards,
        }
