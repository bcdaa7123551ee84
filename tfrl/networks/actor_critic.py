"""The policy of REINFORCE, A2C and PPO: categorical or Gaussian, with or without a critic."""

from typing import Any, Literal

import keras
import tensorflow as tf

from tfrl.config.agent import AgentOptions
from tfrl.core import EnvSpec
from tfrl.networks import distributions
from tfrl.networks.actions import BoxActions, DiscreteActions, standard_normal
from tfrl.networks.policy import PolicyModel, Tensors
from tfrl.networks.torso import Torso, dense


class ActorCritic(PolicyModel):
    def __init__(
        self,
        spec: EnvSpec,
        options: AgentOptions,
        critic: Literal["none", "shared", "separate"] = "none",
        initial_log_std: float = 0.0,
        mixes_uniform: bool = False,
    ) -> None:
        super().__init__(spec, options)
        self._is_discrete = spec.action.kind == "discrete"
        self._mixes_uniform = mixes_uniform
        self.actions: Any = (DiscreteActions if self._is_discrete else BoxActions)(spec.action)
        self.noise_size = self.actions.width
        if not self._is_discrete:
            start = keras.initializers.Constant(initial_log_std)
            self.log_std = self.add_weight(shape=(self.actions.width,), initializer=start)
        self.torso = Torso(spec, options)
        # A small gain starts the policy near uniform.
        self.policy_head = dense(options, self.actions.width, gain=0.01)
        self.critic_torso = Torso(spec, options) if critic == "separate" else None
        self.value_head = None if critic == "none" else dense(options, 1)
        self.create_weights()

    def call(self, observations: Tensors, with_value: bool = True) -> tuple[tf.Tensor, Any]:
        """Logits or means [B, width], and values [B] (None without a critic)."""
        inputs = self.encoder(observations)
        features = self.torso(inputs)
        parameters = self.policy_head(features)
        if self.value_head is None or not with_value:
            return parameters, None
        if self.critic_torso is not None:
            features = self.critic_torso(inputs)
        return parameters, tf.squeeze(self.value_head(features), axis=1)

    def distribution(self, parameters: tf.Tensor) -> distributions.Factored:
        """What training samples from, uniform exploration included."""
        if self._is_discrete:
            return distributions.categorical(self._exploring_logits(parameters))
        return distributions.gaussian(parameters, self.log_std.value)

    def critic_variables(self) -> list[Any]:
        layers = [layer for layer in (self.critic_torso, self.value_head) if layer is not None]
        return [variable for layer in layers for variable in layer.trainable_variables]

    def greedy(self, observations: Tensors) -> Tensors:
        parameters, values = self(observations)
        outputs = {} if values is None else {"value": values}
        actions = parameters
        if self._is_discrete:
            outputs["logits"] = parameters
            actions = self.actions.best(self.actions.table(parameters))
        return {"action": self.actions.for_environment(actions), **outputs}

    def sample(self, observations: Tensors, noise: tf.Tensor) -> Tensors:
        parameters, _ = self(observations, with_value=False)
        parameters = self.actions.table(parameters) if self._is_discrete else parameters
        return {"action": self.actions.for_environment(self._draw(parameters, noise))}

    def explore(self, observations: Tensors, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parameters, _ = self(observations, with_value=False)
        source = self._exploring_logits(parameters) if self._is_discrete else parameters
        actions = self._draw(source, noise)
        log_probs = self.distribution(parameters).log_prob(actions)
        return self.actions.for_environment(actions), actions, log_probs

    def _exploring_logits(self, parameters: tf.Tensor) -> tf.Tensor:
        logits = self.actions.table(parameters)
        if self._mixes_uniform:
            logits = self.actions.with_uniform(logits, self.exploration.value)
        return logits

    def _draw(self, parameters: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        if self._is_discrete:
            return self.actions.sample(parameters, noise)
        return parameters + tf.exp(self.log_std.value) * standard_normal(noise)
