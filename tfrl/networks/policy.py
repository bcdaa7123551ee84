"""What every agent's policy model offers, and its NumPy face."""

import logging
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Tensors
from tfrl.core.array_spec import MEMORY
from tfrl.core.env_spec import EnvSpec, Observations, batch_size
from tfrl.core.errors import InputError
from tfrl.core.policy import SignaturePolicy
from tfrl.experience.rollout import Request
from tfrl.networks.encoder import Encoder
from tfrl.networks.heads import in_reward_units
from tfrl.networks.model import Model
from tfrl.options.agent import AgentOptions

log = logging.getLogger(__name__)
# Copying the weights out of TensorFlow costs about as much as a few steps save.
_STEPS_WORTH_FREEZING = 4


class PolicyModel(Model):
    """Everything that acting needs, and so everything that workers get and exports hold.

    A subclass makes its layers, sets `noise_size`, calls `create_weights`, and writes `call`,
    `greedy`, `sample` and `explore`. `self.encoder(observations)` gives a network its floats.
    """

    noise_size: int
    """How many uniform numbers one action needs. The caller draws them, so graphs hold no state."""
    has_distribution = False
    """Whether its losses need TensorFlow Probability, which a run then imports early."""

    def __init__(self, spec: EnvSpec, options: AgentOptions, **settings: Any) -> None:
        super().__init__(spec, options, **settings)
        self.spec = spec
        self.encoder = Encoder(spec, options)
        # A weight, so that its schedule reaches remote workers with the other weights.
        self.exploration = self.add_weight(shape=(), initializer="zeros", trainable=False)
        self._exploration: float | np.floating | None = None

    def greedy(self, observations: Tensors) -> Tensors:
        """The `serving_default` signature: `action`, and whatever else is worth serving."""
        raise NotImplementedError

    def sample(self, observations: Tensors, noise: tf.Tensor) -> Tensors:
        """The `sample` signature. `noise` is uniform on [0, 1), [B, noise_size]."""
        raise NotImplementedError

    def explore(self, observations: Tensors, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """For training: the environment's action, the policy's own, and its log-probability."""
        raise NotImplementedError

    def imitate(self, observations: Tensors, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For --demonstrations: a loss [B] towards these actions, and the greedy error [B].

        They are in the policy's own units, as `self.actions.from_environment` gives them.
        """
        raise NotImplementedError

    def rows_of(self, actions: dict[str, np.ndarray]) -> np.ndarray:
        """From the leaves of an environment's actions to the policy's own units."""
        rows: np.ndarray = self.actions.from_environment(
            actions if self.spec.action_parts else actions["action"]
        )
        return rows

    def after_imitation(self) -> None:
        """A chance to prepare for exploring near what was imitated."""

    def set_exploration(self, share: float | np.floating) -> None:
        """Set the variable `exploration`, such as an epsilon, for `explore` to read."""
        # Assigning takes longer than a step of a small environment.
        if share != self._exploration:
            self._exploration = share
            self.exploration.assign(share)

    def blank_observations(self) -> Observations:
        """A batch of one observation, all zeros."""
        return {x.name: np.zeros((1, *x.shape), x.dtype) for x in self.spec.observations}

    @property
    def has_convolutions(self) -> bool:
        return any(len(x.shape) > 2 and "kernel" in x.name for x in self.weights)

    @property
    def outline(self) -> str:
        """Which network was built, and its size."""
        kernels = [x.shape for x in self.trainable_weights if x.name == "kernel"]
        layers = ", ".join(f"{'conv' if len(x) > 2 else 'dense'} {x[-1]}" for x in kernels)
        return f"{sum(math.prod(x.shape) for x in self.trainable_weights):,} weights ({layers})"

    def require_known_variables(self) -> None:
        """Keras does not track a plain `tf.Variable`, so it would not be trained, saved or sent."""
        traced = tf.function(self.greedy, autograph=False).get_concrete_function(
            self.blank_observations()
        )
        known = {id(x.value) for x in self.variables}
        for variable in traced.variables:
            if id(variable) not in known:
                raise InputError(
                    f"The network uses a plain tf.Variable ({variable.name}), which would be left "
                    "out of training, checkpoints and exports. Make it with self.add_weight."
                )

    def create_weights(self) -> None:
        """Build every layer. Call it last in `__init__`."""
        if not hasattr(self, "noise_size"):
            raise InputError(
                f"{type(self).__name__} must set `noise_size`: how many uniform numbers its "
                "`explore` and `sample` need for one action."
            )
        self._build_by_calling(self.blank_observations())


class LivePolicy(SignaturePolicy):
    """A `Policy` on a Keras model's current weights."""

    def __init__(self, model: PolicyModel, compiler: Compiler, rng: np.random.Generator) -> None:
        self.model, self.compiler = model, compiler
        self.spec = model.spec
        self.noise_size = model.noise_size
        self.rng = rng
        self.value_scale: Callable[[], float] = lambda: 1.0
        self._has_convolutions = model.has_convolutions
        self.is_known_slow = self._has_convolutions  # They need TensorFlow, so that is no news.
        self._greedy = self.never_alone(compiler.forward(model.greedy))
        self.sampled = self.never_alone(compiler.forward(model.sample))
        self.explore = compiler.acting(model.explore)

    def answer(self, inputs: Observations, sample: bool, wanted: list[str]) -> Observations:
        outputs: Observations
        if sample:
            noise = self.spec.noise_for(inputs, self.noise_size, self.rng)
            outputs = self.sampled(inputs, noise)
        else:
            outputs = in_reward_units(self._greedy(inputs), self.value_scale())
        return outputs

    def never_alone(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """Without AVX-512, oneDNN convolves one image fifty times as slowly as it does two."""

        def call_with_a_twin(observations: Observations, *others: np.ndarray) -> Any:
            if batch_size(observations) != 1:
                return call(observations, *others)
            twins = tf.nest.map_structure(lambda x: x.repeat(2, axis=0), (observations, *others))
            return tf.nest.map_structure(lambda x: x[:1], call(*twins))

        return call_with_a_twin if self._has_convolutions else call


class Explorer:
    """A collector's `Behaviour`. The weights may change between rollouts, but not within one."""

    def __init__(self, policy: LivePolicy) -> None:
        self.noise_size = policy.noise_size
        self.spec, self.memory = policy.spec, policy.spec.leaf(MEMORY)
        self._live = policy.explore
        self._policy = policy
        self.blank = policy.model.blank_observations()
        self._is_long = False
        self._frozen: dict[int, Callable[..., list[np.ndarray]]] = {}
        self.explore = policy.never_alone(self._explore)

    def begin(self, request: Request) -> None:
        self._is_long = request.whole_episodes or request.steps >= _STEPS_WORTH_FREEZING
        self._frozen = {}

    def _explore(self, observations: Observations, noise: np.ndarray) -> list[np.ndarray]:
        if not self._is_long:
            return self._live(observations, noise)
        if len(noise) not in self._frozen:
            self._frozen[len(noise)] = self._live.frozen(observations, noise)
            if not self._policy.is_known_slow and (obstacle := self._live.obstacle):
                self._policy.is_known_slow = True
                log.info("The policy acts through TensorFlow, not the quicker NumPy: %s.", obstacle)
        return self._frozen[len(noise)](observations, noise)
