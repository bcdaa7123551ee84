"""SOAP (Vyas et al., 2024): Adam, along the principal axes of each layer's inputs.

Neighbouring pixels move together. Adam steps every weight that reads them the same way, and the
steps add up to a jump of the policy. Along the principal axes, what they share gets one step.
"""

import math
from typing import Any

import keras
import tensorflow as tf

_LONGEST_AXIS = 300  # Turning a longer one costs more than the layer's own gradient.
_WIDE = 32  # A narrower kernel, such as a head, has few outputs to even out its noise.
_MEASURE_EVERY = 3
_TURN_EVERY, _TURN_EVERY_AT_FIRST, _FIRST_STEPS = 48, 12, 100
_COVARIANCE_DECAY, _VELOCITY_DECAY = 0.95, 0.999


class Soap(keras.optimizers.Optimizer):
    """Only the input side of a kernel is turned. Other variables get plain Adam."""

    def __init__(self, learning_rate: float, beta_1: float, epsilon: float) -> None:
        super().__init__(learning_rate)
        self._beta_1, self._epsilon = beta_1, epsilon

    def build(self, variables: list[Any]) -> None:
        super().build(variables)
        self._moments = [
            [self.add_variable_from_reference(x, kind) for kind in ("momentum", "velocity")]
            for x in variables
        ]
        self._axes: list[list[_Axis]] = []
        channels = 1
        for variable in variables:
            sides = _input_sides(variable.shape, channels)
            self._axes.append(
                [
                    _Axis(self, math.prod(sides[:index]), side)
                    for index, side in enumerate(sides)
                    if 1 < side <= _LONGEST_AXIS
                ]
            )
            channels = variable.shape[-1] if sides else channels

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: tf.Tensor) -> None:
        index = self._get_variable_index(variable)
        axes, (momentum, velocity) = self._axes[index], (x.value for x in self._moments[index])
        done = tf.convert_to_tensor(self.iterations)

        def measure() -> None:
            for axis in axes:
                axis.measure(gradient)

        def turn() -> None:
            for axis in axes:
                change = axis.turn()
                momentum.assign(axis.times(change, momentum))
                velocity.assign(axis.times(change**2, velocity))

        if axes:
            period = tf.where(done < _FIRST_STEPS, _TURN_EVERY_AT_FIRST, _TURN_EVERY)
            tf.cond(done % _MEASURE_EVERY == 0, measure, lambda: None)
            tf.cond(done % tf.cast(period, done.dtype) == 0, turn, lambda: None)
        turned = gradient
        for axis in axes:
            turned = axis.times(tf.transpose(axis.basis), turned)
        mean = momentum.assign_add((turned - momentum) * (1 - self._beta_1))
        square = velocity.assign_add((turned**2 - velocity) * (1 - _VELOCITY_DECAY))
        step = mean / (tf.sqrt(square) + self._epsilon)
        for axis in axes:
            step = axis.times(axis.basis, step)
        count = tf.cast(done + 1, tf.float32)
        correction = tf.sqrt(1 - _VELOCITY_DECAY**count) / (1 - self._beta_1**count)
        width = variable.shape[-1] if axes else _WIDE
        self.assign_sub(variable, learning_rate * min(1, width / _WIDE) ** 0.5 * correction * step)


class _Axis:
    """One axis of a kernel that is seen as [before, size, the rest]."""

    def __init__(self, optimizer: Soap, before: int, size: int) -> None:
        self._grid = [before, size, -1]
        self.basis = optimizer.add_variable((size, size), "identity", name="basis").value
        self._covariance = optimizer.add_variable((size, size), name="covariance").value

    def times(self, matrix: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.matmul(matrix, tf.reshape(kernel, self._grid)), kernel.shape)

    def measure(self, gradient: tf.Tensor) -> None:
        grid = tf.reshape(gradient, self._grid)
        latest = tf.tensordot(grid, grid, ([0, 2], [0, 2]))
        self._covariance.assign(_COVARIANCE_DECAY * self._covariance + latest)

    def turn(self) -> tf.Tensor:
        """Take up the latest principal axes. Returns the matrix from old coordinates to new."""
        scaled = self._covariance / tf.linalg.trace(self._covariance)
        # `eigh` would fail on the NaN of a zero or diverged gradient, with no word of the cause.
        scaled = tf.where(tf.math.is_finite(scaled), scaled, 0.0)
        new = tf.linalg.eigh(scaled + 1e-6 * tf.eye(self._grid[1]))[1]
        change = tf.matmul(new, self.basis, transpose_a=True)
        self.basis.assign(new)
        return change


def _input_sides(shape: tuple[int, ...], channels: int) -> list[int]:
    """A long row of inputs is taken for places, each with the layer before's `channels`."""
    if len(shape) < 2:
        return []
    if len(shape) > 2:  # A convolution's kernel says how many it reads.
        channels = shape[-2]
    inputs = math.prod(shape[:-1])
    is_grid = inputs > _LONGEST_AXIS and inputs % channels == 0
    return [inputs // channels, channels] if is_grid else [inputs]
