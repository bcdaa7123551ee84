"""The policy of REINFORCE, A2C and PPO: categorical or Gaussian, with or without a critic."""

from typing import Any, Literal

import keras
import tensorflow as tf

from tfrl.config.agent import AgentOptions
from tfrl.core import EnvSpec
from tfrl.networks.heads import CategoricalHead, GaussianHead
from tfrl.networks.policy import PolicyModel, Tensors
from tfrl.networks.torso import Torso, dense


class ActorCritic(PolicyModel):
    """A stochastic policy for any spaces. Calling it gives its parameters, and the values."""

    def __init__(
        self,
        spec: EnvSpec,
        options: AgentOptions,
        critic: Literal["none", "shared", "separate"] = "none",
        initial_log_std: float = 0.0,
        mixes_uniform: bool = False,
    ) -> None:
        super().__init__(spec, options)
        self._mixes_uniform = mixes_uniform
        self.actions: Any
        if spec.action.kind == "discrete":
            self.actions = CategoricalHead(spec.action)
        else:
            start = keras.initializers.Constant(initial_log_std)
            self.log_std = self.add_weight(shape=(spec.action.size,), initializer=start)
            self.actions = GaussianHead(spec.action, self.log_std)
        self.noise_size = self.actions.width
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

    def distribution(self, parameters: tf.Tensor) -> Any:
        """What training samples from. It has `log_prob(actions)` and `entropy()`, each [B]."""
        return self.actions.distribution(parameters, self._uniform_share())

    def critic_variables(self) -> list[Any]:
        """The variables that only the critic uses."""
        layers = [layer for layer in (self.critic_torso, self.value_head) if layer is not None]
        return [variable for layer in layers for variable in layer.trainable_variables]

    def greedy(self, observations: Tensors) -> Tensors:
        parameters, values = self(observations)
        action = self.actions.for_environment(self.actions.best(parameters))
        outputs = {"action": action, "value": values, self.actions.served_as: parameters}
        return {name: x for name, x in outputs.items() if name and x is not None}

    def sample(self, observations: Tensors, noise: tf.Tensor) -> Tensors:
        parameters, _ = self(observations, with_value=False)
        return {"action": self.actions.for_environment(self.actions.draw(parameters, noise))}

    def explore(self, observations: Tensors, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parameters, _ = self(observations, with_value=False)
        actions = self.actions.draw(parameters, noise, self._uniform_share())
        log_probs = self.distribution(parameters).log_prob(actions)
        return self.actions.for_environment(actions), actions, log_probs

    def _uniform_share(self) -> Any:
        return self.exploration.value if self._mixes_uniform else None
