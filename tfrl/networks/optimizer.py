"""A Keras optimiser tied to its variables, with gradient clipping."""

from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

from tfrl.compiling.loops import number
from tfrl.networks import penalties
from tfrl.networks.soap import Soap
from tfrl.options.agent import AgentOptions


class Adam(keras.optimizers.Adam):
    """Keras's steps, as one operation for each variable. Its thirty are slow to trace."""

    def _backend_update_step(self, gradients: Any, variables: Any, rate: tf.Tensor) -> None:
        steps = tf.cast(self.iterations + 1, tf.float32)
        numbers = {
            "beta1_power": self.beta_1**steps, "beta2_power": self.beta_2**steps, "lr": rate,
            "beta1": self.beta_1, "beta2": self.beta_2, "epsilon": self.epsilon,
        }  # fmt: skip
        numbers = {name: tf.convert_to_tensor(x, tf.float32) for name, x in numbers.items()}
        for gradient, variable in zip(gradients, variables, strict=True):
            index = self._get_variable_index(variable)
            momentum, velocity = self._momentums[index].value, self._velocities[index].value
            tf.raw_ops.ResourceApplyAdam(
                var=variable.value.handle, m=momentum.handle, v=velocity.handle, grad=gradient,
                **{name: tf.cast(x, variable.dtype) for name, x in numbers.items()},
            )  # fmt: skip


class Optimizer:
    """Trains a list of variables as the options say, at `learning_rate` until `set_rate`."""

    def __init__(
        self,
        options: AgentOptions,
        trained: list[Any],
        gate: Callable[[Any, tf.Tensor], tf.Tensor] = lambda variable, gradient: gradient,
    ) -> None:
        self.trained, self._gate = trained, gate
        self._max_norm = number(options.max_grad_norm) if options.max_grad_norm else None
        if options.optimizer != "rmsprop":
            self._keras = (Soap if options.optimizer == "soap" else Adam)(
                options.learning_rate,
                beta_1=options.adam_momentum,
                epsilon=options.optimizer_epsilon,
            )
        else:
            self._keras = keras.optimizers.RMSprop(
                options.learning_rate,
                rho=options.rmsprop_decay,
                momentum=options.rmsprop_momentum,
                # Keras adds epsilon under the root; the option means the same for both optimisers.
                epsilon=options.optimizer_epsilon**2,
            )
        self._keras.build(trained)

    @property
    def variables(self) -> list[Any]:
        """The optimiser's own state, for checkpoints."""
        return list(self._keras.variables)

    def slots(self) -> Iterator[tuple[Any, Any, str]]:
        """Each variable of that state which belongs to a trained one, with it and its kind."""
        for kind in ("momentum", "velocity"):
            slots = [x for x in self.variables if x.name.endswith(kind)]
            yield from ((*pair, kind) for pair in zip(slots, self.trained, strict=False))

    @property
    def iterations(self) -> tf.Tensor:
        """How many steps it has taken."""
        return tf.convert_to_tensor(self._keras.iterations)

    def set_rate(self, rate: tf.Tensor) -> None:
        """Follow a schedule. It can be called inside a compiled update."""
        self._keras.learning_rate.assign(rate)

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> list[tf.Tensor]:
        """Of the trained variables; zero for one that the loss does not depend on."""
        gradients = penalties.gradients(tape, loss, [variable.value for variable in self.trained])
        return [tf.convert_to_tensor(gradient) for gradient in gradients]

    def apply(self, gradients: list[tf.Tensor], clips: Any = True) -> tf.Tensor:
        """Take one step, and return the gradient's norm before clipping."""
        gradients = list(map(self._gate, self.trained, gradients))
        norm = tf.linalg.global_norm(gradients)
        if self._max_norm is not None:
            scale = tf.where(clips, self._max_norm / tf.maximum(norm, self._max_norm), 1.0)
            gradients = [gradient * scale for gradient in gradients]
        self._keras.apply(gradients, self.trained)
        return norm

    def minimize(self, tape: tf.GradientTape, loss: tf.Tensor, clips: Any = True) -> tf.Tensor:
        """`apply` the `gradients`."""
        return self.apply(self.gradients(tape, loss), clips)


def move_towards(targets: list[Any], sources: list[Any], tau: Any) -> None:
    """Polyak averaging; a `tau` of 1 copies."""
    is_copy = isinstance(tau, int | float) and tau == 1
    for pair in zip(targets, sources, strict=True):
        # The backing variables, since Keras's operators are slow to trace.
        old, new = (x.value if isinstance(x, keras.Variable) else x for x in pair)
        if is_copy:
            old.assign(new)
        elif old.dtype.is_floating:
            old.assign_add(tf.cast(tau, old.dtype) * (new - old))
