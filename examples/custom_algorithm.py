"""A new algorithm, outside tfrl: imitate the actions of each batch's best episodes.

tfrl train custom_algorithm:CrossEntropy CartPole-v1 --elite-share 0.2
"""

import numpy as np
import tensorflow as tf

from tfrl import algorithm


class CrossEntropy:
    class Options(algorithm.AgentOptions):
        """Cross-entropy method"""

        learning_rate: float = algorithm.option(0.01, "The optimiser's step size.")
        elite_share: float = algorithm.option(0.3, "The share of episodes to imitate.")

        @property
        def whole_episodes(self):
            return True

    def __init__(self, spec, options, rng, compiler):
        self.options = options
        self.policy = algorithm.ActorCritic(spec, options)
        self.optimizer = algorithm.Optimizer(options, self.policy.trainable_variables)
        self.optimizer.set_rate(options.learning_rate)
        self.rng = rng
        self.update = compiler.update(self.imitate)

    def request(self, step, total_steps):
        # One episode for each environment, so that each column of the rollout is an episode.
        return algorithm.Request(whole_episodes=True, episodes=self.options.num_envs)

    def learn(self, rollout):
        returns = rollout.rewards.sum(axis=0)
        is_elite = returns >= np.quantile(returns, 1 - self.options.elite_share)
        # A fixed number of steps, so that the update is traced once.
        times, envs = self.rng.choice(np.argwhere(rollout.mask & is_elite), 256).T
        observations = {name: values[times, envs] for name, values in rollout.observations.items()}
        return self.update(observations, rollout.actions[times, envs])

    def imitate(self, observations, actions):
        with tf.GradientTape() as tape:
            parameters, _ = self.policy(observations)
            loss = -tf.reduce_mean(self.policy.distribution(parameters).log_prob(actions))
        return {"losses/total": loss, "losses/gradient_norm": self.optimizer.minimize(tape, loss)}

    def state(self):
        return {"policy": self.policy, "optimizer": self.optimizer}
