"""The policy of REINFORCE, A2C and PPO: for any actions, with or without a critic or a memory."""

from typing import Any, Literal

import keras
import tensorflow as tf

from tfrl.compiling.loops import Tensors
from tfrl.core.array_spec import MASK, MEMORY
from tfrl.core.env_spec import EnvSpec
from tfrl.core.policy import NEXT_MEMORY
from tfrl.networks.heads import IMITATING_LOG_STD, by_output, with_log_prob
from tfrl.networks.joined_head import head_for
from tfrl.networks.memory import FOLLOWS, Memory
from tfrl.networks.policy import PolicyModel
from tfrl.networks.rows import PickingHead, RowScores
from tfrl.networks.torso import Torso, dense
from tfrl.options.agent import AgentOptions


class ActorCritic(PolicyModel):
    """A stochastic policy for any spaces. Calling it gives its parameters, and the values."""

    has_distribution = True

    def __init__(
        self,
        spec: EnvSpec,
        options: AgentOptions,
        critic: Literal["none", "shared", "separate"] = "none",
        initial_log_std: float = 0.0,
        mixes_uniform: bool = False,
        *,
        memory: int = 0,
        window: int = 32,
        squash: bool = False,
        log_barrier: float = 0.0,
        action_scale: float | None = None,
    ) -> None:
        """With `memory` units, a gradient goes back through up to `window` steps."""
        super().__init__(
            spec if spec.leaf(MEMORY) else spec.with_memory(memory), options, critic=critic,
            initial_log_std=initial_log_std, mixes_uniform=mixes_uniform, memory=memory,
            window=window, squash=squash, log_barrier=log_barrier, action_scale=action_scale,
        )  # fmt: skip
        self._mixes_uniform, self._log_barrier = mixes_uniform, log_barrier
        self.log_stds: list[Any] = []

        def new_log_std(size: int) -> Any:
            start = keras.initializers.Constant(initial_log_std)
            self.log_stds.append(self.add_weight(shape=(size,), initializer=start))
            return self.log_stds[-1]

        self.actions = head_for(spec.actions, new_log_std, squash, action_scale)
        if picked := spec.picked:
            self.actions = PickingHead(spec.action)
        self.noise_size = self.actions.width
        self.torso = Torso(spec, options)
        # A small gain starts the policy near uniform.
        width = self.actions.width - (picked.shape[0] if picked else 0)
        self.policy_head = dense(options, width, gain=0.01) if width else None
        self.row_head = RowScores() if picked else None
        self.critic_torso = Torso(spec, options) if critic == "separate" else None
        self.value_head = None if critic == "none" else dense(options, 1)
        self.memory = Memory(memory, window) if memory else None
        self.create_weights()

    def call(self, observations: Tensors, with_value: bool = True) -> tuple[tf.Tensor, Any]:
        """Logits or means [B, width], and values [B] (None without a critic)."""
        return self._forward(observations, with_value)[:2]

    def distribution(self, parameters: tf.Tensor) -> Any:
        """For losses: TensorFlow Probability's, with `log_prob(actions)` and `entropy()`, [B]."""
        return self.actions.distribution(parameters, self._uniform_share())

    def saturation(self, parameters: tf.Tensor) -> Any:
        """[B]: a loss that keeps softmax and tanh where they have a slope, and so can learn."""
        return self.actions.saturation(parameters, self._log_barrier)

    def critic_variables(self) -> list[Any]:
        """The variables that only the critic uses."""
        layers = [layer for layer in (self.critic_torso, self.value_head) if layer is not None]
        return [variable for layer in layers for variable in layer.trainable_variables]

    def actor_variables(self) -> list[Any]:
        """The variables that actions depend on."""
        critic = set(map(id, self.critic_variables()))
        return [x for x in self.trainable_variables if id(x) not in critic]

    def greedy(self, observations: Tensors) -> Tensors:
        parameters, values, memory = self._forward(observations, with_value=True)
        action = self.actions.for_environment(self.actions.best(parameters))
        outputs = {"value": values, self.actions.served_as: parameters, **memory}
        return by_output(action) | {
            name: x for name, x in outputs.items() if name and x is not None
        }

    def sample(self, observations: Tensors, noise: tf.Tensor) -> Tensors:
        parameters, _, memory = self._forward(observations, with_value=False)
        actions = self.actions.draw(parameters, noise)
        outputs = by_output(self.actions.for_environment(actions)) | memory
        return with_log_prob(outputs, self.actions.served_log_prob(parameters, actions))

    def explore(self, observations: Tensors, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        parameters, _, memory = self._forward(observations, with_value=False)
        actions = self.actions.draw(parameters, noise, self._uniform_share())
        log_probs = self.actions.log_prob(parameters, actions, self._uniform_share())
        return self.actions.for_environment(actions), actions, log_probs, *memory.values()

    def imitate(self, observations: Tensors, actions: tf.Tensor) -> Any:
        return self.actions.imitate(self(observations, with_value=False)[0], actions)

    def after_imitation(self) -> None:
        for log_std in self.log_stds:
            log_std.assign(tf.minimum(log_std, IMITATING_LOG_STD))

    def _forward(self, observations: Tensors, with_value: bool) -> tuple[tf.Tensor, Any, Tensors]:
        inputs = self.encoder(observations)
        (features, rows), memory = self.torso(inputs, with_rows=True), None
        if self.memory is not None:
            memory = self.memory(features, observations[MEMORY], observations.get(FOLLOWS))
            features = tf.concat([features, memory], axis=1)
        parameters, values = self.policy_head and self.policy_head(features), None
        if self.row_head is not None and (picked := self.spec.picked):
            scores = self.row_head(rows[picked.name], features, inputs[picked.name][:, :, -1:])
            parameters = scores if parameters is None else tf.concat([scores, parameters], axis=1)
        if MASK in observations:
            parameters = self.actions.masked(parameters, observations[MASK])
        if self.value_head is not None and with_value:
            if self.critic_torso is not None:
                features = self.critic_torso(inputs, memory)
            values = tf.squeeze(self.value_head(features), axis=1)
        return parameters, values, {} if memory is None else {NEXT_MEMORY: memory}

    def _uniform_share(self) -> Any:
        return self.exploration.value if self._mixes_uniform else None
