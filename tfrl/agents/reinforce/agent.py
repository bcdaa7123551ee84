"""REINFORCE, the Monte Carlo policy gradient (Williams, 1992)."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses, returns
from tfrl.agents.imitation import ImitationLoss
from tfrl.agents.on_policy import ChunkedUpdate, Samples
from tfrl.agents.reinforce.options import Options
from tfrl.agents.rewards import RewardTransform
from tfrl.agents.schedules import Schedules, decaying
from tfrl.agents.stakes import Stakes
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, Tensors
from tfrl.core.env_spec import EnvSpec
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.optimizer import Optimizer


class Agent:
    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = self.make_policy(spec, options)
        self.imitation = ImitationLoss(self.policy)
        self.optimizer = Optimizer(options, self.policy.trainable_variables)
        self.rewards, self.stakes = RewardTransform(options), Stakes()
        entropy_weight = decaying(
            options.entropy_weight, options.entropy_schedule, options.entropy_end
        )
        self.schedules = Schedules(options, entropy_weight=entropy_weight)
        optimizers = {"learning_rate": self.optimizer}
        self.train_step = ChunkedUpdate(self.loss, optimizers, spec, options, compiler)

    @staticmethod
    def make_policy(spec: EnvSpec, options: Options) -> ActorCritic:
        return ActorCritic(
            spec, options, "none", options.initial_log_std, action_scale=options.action_scale
        )

    def request(self, step: int, total_steps: int) -> Request:
        options = self.options
        self.schedules.advance(step, total_steps)
        if options.batch_episodes:
            return Request(whole_episodes=True, episodes=options.batch_episodes)
        # Standardising per episode needs all of the episode.
        may_stop = options.end_at_reward and options.standardize != "episode"
        return Request(options.batch_steps, whole_episodes=True, may_stop_at_reward=may_stop)

    def learn(self, rollout: Rollout) -> Metrics:
        metrics = self.train_step(self.weighted_samples(rollout), self.schedules.values)
        return metrics | self.schedules.metrics

    def weighted_samples(self, rollout: Rollout) -> Samples:
        options = self.options
        rewards = self.rewards.scaled(self.rewards.rewards(rollout))
        # With no critic to bootstrap from, a time limit ends the return too.
        ended = rollout.ended | self.rewards.terminal(rollout)
        add_up = returns.full_returns if options.returns == "full" else returns.rewards_to_go
        weights = add_up(rewards, ended, options.gamma)
        weights = returns.against_group(weights, rollout.mask, options.group_size)
        samples = Samples.of(rollout, weights, weights, rollout.log_probs)
        if options.standardize == "off":
            return samples
        episodes = returns.episode_numbers(rollout.ended)[rollout.mask]
        groups = episodes if options.standardize == "episode" else None
        rare = self.stakes.rare_scale(samples.advantages, rollout.steps)
        return samples._replace(advantages=returns.standardized(samples.advantages, groups, rare))

    def loss(self, batch: Samples, schedule: Tensors) -> tuple[tf.Tensor, Metrics]:
        distribution = self.policy.distribution(self.policy(batch.observations)[0])
        log_probs, entropy = distribution.log_prob(batch.actions), distribution.entropy()
        policy_loss = losses.policy_gradient(log_probs, batch.log_probs, batch.advantages)
        total = policy_loss - schedule["entropy_weight"] * entropy + self.imitation()
        return total, {
            "losses/total": total,
            "losses/policy": policy_loss,
            "policy/entropy": entropy,
            "policy/kl": losses.approximate_kl(log_probs - batch.log_probs),
        }

    def state(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "optimizer": self.optimizer,
            "reward_transform": self.rewards,
        }
