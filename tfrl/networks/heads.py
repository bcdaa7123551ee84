"""One head for each kind of action space: from a network's outputs to the environment's action.

Inside tfrl an action is a row [A]: indices from 0, or values with finite bounds scaled to
[-1, 1]. Randomness comes in as uniform noise, so no graph holds random state.
"""

import functools
import math
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.core.array_spec import ArraySpec
from tfrl.core.policy import LOG_PROB, VALUES
from tfrl.networks import distributions

_IMPOSSIBLE = -1e30
# Beyond this tanh is so flat that a mean which drifted there could not find its way back.
_FARTHEST_SQUASHED_MEAN = 2.0
IMITATING_LOG_STD = -1.5
"""How widely a Gaussian policy explores around what it has imitated."""
_DOUBT = 0.02
_NOISE_MARGIN = 1e-7


def _open_interval(noise: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(noise, _NOISE_MARGIN, 1 - _NOISE_MARGIN)


def standard_normal(noise: tf.Tensor) -> tf.Tensor:
    """Gaussian noise from the uniform noise that a policy is given."""
    return tf.math.ndtri(_open_interval(noise))


def log_densities(mean: Any, log_std: Any, drawn: tf.Tensor) -> tf.Tensor:
    """[B, A]: of each element of a Gaussian draw."""
    deviations = (drawn - mean) * tf.exp(-log_std)
    return -0.5 * tf.square(deviations) - (log_std + 0.5 * math.log(2 * math.pi))


def log_tanh_slope(unsquashed: tf.Tensor) -> tf.Tensor:
    """log(1 - tanh(u)^2), in a form that stays finite where tanh rounds to 1."""
    return 2 * (math.log(2) - unsquashed - tf.nn.softplus(-2 * unsquashed))


def largest(scores: tf.Tensor) -> tf.Tensor:
    return tf.argmax(scores, axis=-1, output_type=tf.int32)


def only_legal(scores: tf.Tensor, legal: tf.Tensor) -> tf.Tensor:
    return tf.where(legal, scores, _IMPOSSIBLE)


def in_reward_units(outputs: dict[str, Any], scale: float, where: Any = np.where) -> dict[str, Any]:
    """Critics learn from rewards divided by `scale`. An illegal action's score stays as it is."""
    names = outputs.keys() & VALUES if scale != 1 else ()
    return outputs | {
        name: outputs[name]
        * where(outputs[name] > _IMPOSSIBLE / 2, np.float32(scale), np.float32(1))
        for name in names
    }


def with_log_prob(outputs: dict[str, tf.Tensor], log_prob: Any) -> dict[str, tf.Tensor]:
    return outputs if log_prob is None else outputs | {LOG_PROB: log_prob}


def by_output(action: Any) -> dict[str, tf.Tensor]:
    """What a head's `for_environment` gives, under the names of a signature's outputs."""
    return action if isinstance(action, dict) else {"action": action}


class CategoricalHead:
    """Discrete, MultiDiscrete and MultiBinary: one choice for each element."""

    served_as = "logits"

    def __init__(self, leaf: ArraySpec) -> None:
        self._leaf = leaf
        self.choices = leaf.choices()
        self.width = sum(self.choices)
        self.combinations = math.prod(self.choices)
        self.possible = np.arange(max(self.choices)) < np.array(self.choices)[:, None]

    def table(self, flat: tf.Tensor, padding: float = _IMPOSSIBLE) -> tf.Tensor:
        """[B, total choices] to [B, A, most choices], padded where an element has fewer."""
        if self.possible.all():
            return tf.reshape(flat, [-1, *self.possible.shape])
        positions = np.cumsum(self.possible).reshape(self.possible.shape) - 1
        return tf.where(self.possible, tf.gather(flat, positions, axis=1), padding)

    def masked(self, parameters: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """All that follows from these, entropy and ratios too, leaves illegal choices out."""
        return only_legal(parameters, mask)

    def saturation(self, parameters: tf.Tensor, log_barrier: float) -> Any:
        """The mean of -log pi over legal choices (Agarwal et al., 2021).

        The entropy's pull on an action fades with its probability, and this one's does not. So a
        policy goes on trying other moves where its favourite fails every time.
        """
        return log_barrier * self._mean_surprise(parameters) if log_barrier else 0.0

    def imitate(self, parameters: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Cross-entropy, with enough doubt left to explore; and the share of wrong choices."""
        log_probs = distributions.choices(self.table(parameters)).log_prob(actions)
        surprise = -tf.reduce_sum(tf.where(log_probs > _IMPOSSIBLE / 2, log_probs, 0.0), 1)
        is_wrong = tf.cast(tf.not_equal(self.best(parameters), actions), tf.float32)
        return surprise + _DOUBT * self._mean_surprise(parameters), tf.reduce_mean(is_wrong, 1)

    def _mean_surprise(self, parameters: tf.Tensor) -> tf.Tensor:
        logits = self.table(parameters)
        uniform = distributions.choices(only_legal(0.0, logits > _IMPOSSIBLE / 2))
        return tf.reduce_sum(uniform.cross_entropy(distributions.choices(logits)), 1)

    def legal_combinations(self, mask: tf.Tensor) -> tf.Tensor:
        """[B, combinations]: those whose every choice is legal."""
        if len(self.choices) == 1:
            return mask
        picks = np.arange(self.combinations)[:, None] // self._strides() % self.choices
        columns = picks + np.cumsum([0, *self.choices[:-1]])
        return functools.reduce(tf.logical_and, (tf.gather(mask, x, axis=1) for x in columns.T))

    def from_environment(self, actions: np.ndarray) -> np.ndarray:
        flat = actions.reshape(len(actions), -1)
        ids, low = self._leaf.ids, self._leaf.bounds()[0]
        return np.asarray(np.searchsorted(ids, flat) if ids else flat - low, np.int32)

    def best(self, parameters: tf.Tensor) -> tf.Tensor:
        return largest(self.table(parameters))

    def draw(self, parameters: tf.Tensor, noise: tf.Tensor, uniform: Any = None) -> tf.Tensor:
        """The Gumbel-max trick. With probability `uniform`, every choice is as likely."""
        gumbel = -tf.math.log(-tf.math.log(_open_interval(noise)))
        return largest(self._logits(parameters, uniform) + self.table(gumbel, 0.0))

    def distribution(self, parameters: tf.Tensor, uniform: Any = None) -> Any:
        return distributions.categorical(self._logits(parameters, uniform))

    def log_prob(self, parameters: tf.Tensor, actions: tf.Tensor, uniform: Any = None) -> tf.Tensor:
        """That of `distribution`, for acting."""
        log_probs = tf.nn.log_softmax(self._logits(parameters, uniform))
        return tf.reduce_sum(
            tf.one_hot(actions, log_probs.shape[-1] or tf.shape(log_probs)[-1]) * log_probs,
            axis=[1, 2],
        )

    served_log_prob = log_prob

    def features(self, actions: tf.Tensor) -> tf.Tensor:
        """[B, width]: actions as a critic reads them."""
        parts = zip(tf.unstack(actions, len(self.choices), axis=1), self.choices, strict=True)
        return tf.concat([tf.one_hot(index, count) for index, count in parts], axis=1)

    def _logits(self, parameters: tf.Tensor, share: Any) -> tf.Tensor:
        logits = self.table(parameters)
        if share is None:
            return logits
        is_legal = logits > _IMPOSSIBLE / 2
        legal = tf.cast(is_legal, tf.float32)
        uniform = legal / tf.reduce_sum(legal, axis=-1, keepdims=True)
        mixed = (1 - share) * tf.nn.softmax(logits) + share * uniform
        return tf.where(is_legal, tf.math.log(mixed + 1e-30), _IMPOSSIBLE)

    def from_combination(self, index: tf.Tensor) -> tf.Tensor:
        """[B] numbering every combination of choices, to [B, A]."""
        if len(self.choices) == 1:
            return index[:, None]
        return index[:, None] // self._strides() % np.array(self.choices, np.int32)

    def to_combination(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(actions * self._strides(), axis=1)

    def for_environment(self, actions: tf.Tensor) -> tf.Tensor:
        leaf = self._leaf
        if leaf.ids:
            actions = tf.gather(np.array(leaf.ids, np.int64), actions)
        elif leaf.low != [0]:
            actions = tf.cast(actions, tf.int64) + leaf.bounds()[0].astype(np.int64)
        return tf.reshape(tf.cast(actions, leaf.dtype), [-1, *leaf.shape])

    def _strides(self) -> np.ndarray:
        return (self.combinations // np.cumprod(self.choices)).astype(np.int32)


class GaussianHead:
    """Box: the parameters are means, and `log_std` is a variable of the model."""

    served_as = None

    def __init__(
        self, leaf: ArraySpec, log_std: Any = None, squash: bool = False, scale: float | None = None
    ) -> None:
        """With a `scale`, wider bounds are a formality: the action is centre + scale * sinh(x)."""
        self._leaf, self._scale = leaf, scale or np.inf
        self._is_loose = np.ptp(leaf.bounds(), axis=0) > 2 * self._scale
        self._squashed = squash & np.isfinite(leaf.bounds()).all(axis=0) & ~self._is_loose
        self._log_std = log_std
        self.width = leaf.size

    def masked(self, parameters: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        return parameters

    def saturation(self, parameters: tf.Tensor, log_barrier: float) -> Any:
        if not self._squashed.any():
            return 0.0
        beyond = tf.nn.relu(tf.abs(parameters) - _FARTHEST_SQUASHED_MEAN) * self._squashed
        return 0.1 * tf.reduce_sum(tf.square(beyond), axis=1)

    def imitate(self, parameters: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The absolute distance, as loss and as error. A teacher's slips hardly move a median."""
        distance = tf.reduce_mean(tf.abs(parameters - actions), axis=1)
        return distance, distance

    def best(self, parameters: tf.Tensor) -> tf.Tensor:
        return parameters

    def draw(self, parameters: tf.Tensor, noise: tf.Tensor, uniform: Any = None) -> tf.Tensor:
        return parameters + tf.exp(self._log_std.value) * standard_normal(noise)

    def distribution(self, parameters: tf.Tensor, uniform: Any = None) -> Any:
        return distributions.gaussian(parameters, self._log_std.value.read_value())

    def log_prob(self, parameters: tf.Tensor, actions: tf.Tensor, uniform: Any = None) -> tf.Tensor:
        """That of `distribution`, for acting."""
        each = log_densities(parameters, self._log_std.value.read_value(), actions)
        return tf.reduce_sum(each, axis=1)

    def served_log_prob(self, parameters: tf.Tensor, actions: tf.Tensor) -> Any:
        return self.log_density(parameters, self._log_std.value.read_value(), actions)

    def log_density(self, mean: Any, log_std: Any, drawn: tf.Tensor, squashed: bool = False) -> Any:
        """Of what `for_environment` makes of a Gaussian draw, in the environment's units.

        At a bound it is the probability of all that is clipped to there. Whole numbers have none.
        """
        if np.dtype(self._leaf.dtype).kind != "f":
            return None
        (low, high), (start, end) = self._leaf.bounds(), self._span()
        varies, is_squashed = end > start, self._squashed | squashed
        stretch = np.log(np.where(varies, (end - start) / 2, 1)).astype(np.float32)
        each = log_densities(mean, log_std, drawn) - stretch
        each -= log_tanh_slope(drawn) * is_squashed.astype(np.float32)
        if self._is_loose.any():  # log cosh(x) is half of -log(1 - tanh(x)^2).
            each += 0.5 * log_tanh_slope(drawn) * self._is_loose.astype(np.float32)
        for side, bound, edge in zip((-1, 1), (low, high), self._scaled_bounds(), strict=True):
            edge = np.where(np.isfinite(bound), side * edge, 1).astype(np.float32)
            tail = 0.5 * tf.math.erfc((edge - side * mean) * tf.exp(-log_std) / math.sqrt(2))
            is_clipped = (side * drawn >= edge) & (np.isfinite(bound) & ~is_squashed)
            each = tf.where(is_clipped, tf.math.log(tail + 1e-30), each)
        return tf.reduce_sum(each * varies.astype(np.float32), axis=1)

    def features(self, actions: tf.Tensor) -> tf.Tensor:
        return tf.clip_by_value(actions, *self._scaled_bounds())

    def _scaled_bounds(self) -> Any:
        bounds = np.array(self._leaf.bounds())
        usual = np.where(np.isfinite(bounds), [[-1], [1]], bounds)
        return np.where(self._is_loose, self._scaled(bounds), usual).astype(np.float32)

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        start, end = self._span()
        scaled = (values - (end + start) / 2) / ((end - start) / 2 + 1e-30)
        return np.where(self._is_loose, np.arcsinh(scaled), scaled)

    def for_environment(self, actions: tf.Tensor) -> tf.Tensor:
        """Stretch values from -1 to 1 over the Box, and keep them within it."""
        leaf, (low, high), (start, end) = self._leaf, self._leaf.bounds(), self._span()
        if self._squashed.any():
            actions = tf.where(self._squashed, tf.tanh(actions), actions)
        if self._is_loose.any():
            held = tf.clip_by_value(actions, -30.0, 30.0)
            actions = tf.where(self._is_loose, 0.5 * (tf.exp(held) - tf.exp(-held)), actions)
        # In float64, so that rounding cannot carry an action past a bound of any dtype.
        values = tf.cast(actions, tf.float64) * ((end - start) / 2) + (end + start) / 2
        if np.dtype(leaf.dtype).kind != "f":
            values = tf.round(values)
        values = tf.minimum(tf.maximum(values, low), high)
        return tf.reshape(tf.cast(values, leaf.dtype), [-1, *leaf.shape])

    def from_environment(self, actions: np.ndarray) -> np.ndarray:
        values = self._scaled(actions.reshape(len(actions), -1))
        edge = np.tanh(_FARTHEST_SQUASHED_MEAN)
        return np.where(self._squashed, np.arctanh(values.clip(-edge, edge)), values).astype(
            np.float32
        )

    def _span(self) -> tuple[np.ndarray, np.ndarray]:
        """What -1 and 1 stand for. Without a bound on one side, a width of 2 from the other."""
        low, high = self._leaf.bounds()
        start = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 2, -1))
        end = np.where(np.isfinite(high), high, start + 2)
        if not self._is_loose.any():
            return start, end
        centre = np.clip(0, low + self._scale, high - self._scale)  # As near to zero as it can be.
        start, end = np.where(
            self._is_loose, [centre - self._scale, centre + self._scale], [start, end]
        )
        return start, end
