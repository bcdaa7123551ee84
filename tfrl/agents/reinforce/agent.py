"""REINFORCE, the Monte Carlo policy gradient (Williams, 1992)."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.agents import losses, returns
from tfrl.agents.entropy import EntropyWeight
from tfrl.agents.on_policy import ChunkedUpdate, Samples, samples_of
from tfrl.agents.reinforce.config import Options
from tfrl.agents.schedules import scheduled
from tfrl.agents.shaping import Shaping
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics
from tfrl.core import EnvSpec
from tfrl.experience.rollout import Request, Rollout
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.optimizer import Optimizer


class Agent:
    def __init__(
        self, spec: EnvSpec, options: Options, rng: np.random.Generator, compiler: Compiler
    ) -> None:
        self.options = options
        self.policy = ActorCritic(spec, options, "none", options.initial_log_std)
        self._optimizer = Optimizer(options, self.policy.trainable_variables)
        self._shaping = Shaping(options)
        self._entropy_weight = EntropyWeight(options)
        self._update = ChunkedUpdate(self.loss, [self._optimizer], compiler, options)

    def request(self, step: int, total_steps: int) -> Request:
        o = self.options
        self._entropy_weight.advance(step, total_steps)
        self._rate = scheduled(o.learning_rate, o.learning_rate_schedule, step, total_steps)
        if o.batch_episodes:
            return Request(whole_episodes=True, episodes=o.batch_episodes)
        # Standardising per episode needs all of the episode.
        may_stop = o.end_at_reward and o.standardize != "episode"
        return Request(o.batch_steps, whole_episodes=True, may_stop_at_reward=may_stop)

    def learn(self, rollout: Rollout) -> Metrics:
        metrics = self._update(self.weighted_samples(rollout), [self._rate])
        self.policy.encoder.observe(rollout.observations, rollout.mask)
        return metrics | self._entropy_weight.metrics | {"schedule/learning_rate": self._rate}

    def state(self) -> dict[str, Any]:
        return {"policy": self.policy, "optimizer": self._optimizer, "shaping": self._shaping}

    def weighted_samples(self, rollout: Rollout) -> Samples:
        options = self.options
        rewards = self._shaping.scaled(self._shaping.rewards(rollout))
        # With no critic to bootstrap from, a time limit ends the return too.
        ended = rollout.ended | self._shaping.terminal(rollout)
        add_up = returns.full_returns if options.returns == "full" else returns.rewards_to_go
        weights = add_up(rewards, ended, options.gamma)
        samples = samples_of(rollout, weights, weights)
        if options.standardize == "off":
            return samples
        episodes = returns.episode_numbers(rollout.ended)[rollout.mask]
        groups = episodes if options.standardize == "episode" else None
        return samples._replace(advantages=returns.standardized(samples.advantages, groups))

    def loss(self, batch: Samples) -> tuple[tf.Tensor, Metrics]:
        parameters, _ = self.policy(batch.observations)
        distribution = self.policy.distribution(parameters)
        log_probs = distribution.log_prob(batch.actions)
        policy_loss = losses.policy_gradient(log_probs, batch.log_probs, batch.advantages)
        entropy = distribution.entropy()
        total = policy_loss - self._entropy_weight.value * entropy
        return total, {
            "losses/total": total,
            "losses/policy": policy_loss,
            "policy/entropy": entropy,
            "policy/kl": losses.approximate_kl(log_probs - batch.log_probs),
        }
