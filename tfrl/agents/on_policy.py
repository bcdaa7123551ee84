"""What the policy-gradient agents share: samples from a rollout, and gradients in chunks."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrl.agents.returns import explained_variance, generalized_advantages
from tfrl.agents.shaping import Shaping
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics
from tfrl.core import EnvSpec, Observations, batch_size
from tfrl.experience.rollout import Rollout
from tfrl.leaf import MEMORY
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.memory import FOLLOWS
from tfrl.networks.optimizer import Optimizer

_VALUE_CHUNK_BYTES = 8 * 2**20


class Samples(NamedTuple):
    """A rollout's real steps, flat."""

    observations: Any
    actions: Any
    log_probs: Any
    advantages: Any
    returns: Any

    def rows(self, rows: Any) -> "Samples":
        selected: Samples = tf.nest.map_structure(lambda values: values[rows], self)
        return selected


def samples_of(rollout: Rollout, advantages: np.ndarray, returns: np.ndarray) -> Samples:
    """Flatten [T, N] arrays, each action with the observation that it was chosen on."""
    is_padded, has_memory = not rollout.mask.all(), MEMORY in rollout.observations

    def flat(values: np.ndarray) -> np.ndarray:
        if has_memory:  # One environment's steps after another's, so that they can be unrolled.
            return values.swapaxes(0, 1)[rollout.mask.T]
        return values[rollout.mask] if is_padded else values.reshape(-1, *values.shape[2:])

    observations = {name: flat(values[:-1]) for name, values in rollout.observations.items()}
    if has_memory:
        goes_on = rollout.mask & ~rollout.ended
        observations[FOLLOWS] = flat(np.concatenate([np.zeros_like(goes_on[:1]), goes_on[:-1]]))
    return Samples(
        observations, *map(flat, (rollout.actions, rollout.log_probs, advantages, returns))
    )


def in_windows(firsts: np.ndarray, window: int, count: int) -> np.ndarray:
    """Row numbers [..., windows * window]: each of `firsts`, and the rows that follow it."""
    rows: np.ndarray = (firsts[..., None] + np.arange(window, dtype=np.int32)) % count
    return rows.reshape(*firsts.shape[:-1], -1)


class AdvantageEstimator:
    def __init__(
        self, policy: ActorCritic, shaping: Shaping, compiler: Compiler, gamma: float, trace: float
    ) -> None:
        self._shaping = shaping
        self._gamma, self._trace = gamma, trace
        self._chunk = max(1, _VALUE_CHUNK_BYTES // policy.spec.observation_bytes)
        self._critic = compiler.forward(lambda observations: (policy(observations)[1],))

    def __call__(self, rollout: Rollout) -> tuple[Samples, Metrics]:
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in rollout.observations.items()}
        all_values = self._values(flat).reshape(-1, rollout.rewards.shape[1])
        values, next_values = all_values[:-1], all_values[1:].copy()
        terminal = self._shaping.terminal(rollout)
        if (rollout.ended & ~terminal).any():
            next_values[rollout.ended] = self._values(rollout.last_observations)
        rewards = self._shaping.scaled(self._shaping.rewards(rollout))
        advantages = generalized_advantages(
            rewards, values, next_values, terminal, rollout.ended, self._gamma, self._trace
        )
        samples = samples_of(rollout, advantages, advantages + values)
        real_values = values[rollout.mask]
        return samples, {
            "value/mean": real_values.mean(),
            "value/explained_variance": explained_variance(
                real_values, (advantages + values)[rollout.mask]
            ),
        }

    def _values(self, observations: Observations) -> np.ndarray:
        chunks = (
            {name: values[start : start + self._chunk] for name, values in observations.items()}
            for start in range(0, batch_size(observations), self._chunk)
        )
        return np.concatenate([self._critic(chunk)[0] for chunk in chunks])


class ChunkedUpdate:
    """One gradient step on the mean loss of any number of samples, a fixed-size chunk at a time.

    Memory is that of one chunk, and batches of changing size need no new trace.
    """

    def __init__(
        self,
        loss: Callable[[Samples], tuple[tf.Tensor, Metrics]],
        optimizers: list[Optimizer],
        compiler: Compiler,
        options: Any,
    ) -> None:
        """`loss` returns the loss [B] and metrics [B] of each sample."""
        self._loss = loss
        self._optimizers = optimizers
        self._largest_chunk = options.chunk_size
        # Batches of one size need no padding. With whole episodes, the first says nothing.
        self._chunk = options.chunk_size if options.whole_episodes else 0
        self._trained = [x.value for optimizer in optimizers for x in optimizer.trained]
        self._sums = [tf.Variable(tf.zeros_like(x), trainable=False) for x in self._trained]
        self._accumulate = compiler.update(self._accumulate_chunk)
        self._finish = compiler.update(self._finish_with_chunk)

    def __call__(self, samples: Samples, learning_rates: list[np.float32]) -> Metrics:
        count = len(samples.actions)
        self._chunk = self._chunk or min(self._largest_chunk, count)
        totals: Metrics = {}
        for start in range(0, count, self._chunk):
            rows = np.arange(start, start + self._chunk)
            weights = np.where(rows < count, np.float32(1 / count), np.float32(0))
            chunk = samples if count == self._chunk else samples.rows(np.minimum(rows, count - 1))
            if start + self._chunk < count:
                metrics = self._accumulate(chunk, weights)
            else:
                metrics = self._finish(chunk, weights, np.array(learning_rates))
            totals = {name: totals.get(name, 0) + value for name, value in metrics.items()}
        return totals

    def _accumulate_chunk(self, chunk: Samples, weights: tf.Tensor) -> Metrics:
        with tf.GradientTape() as tape:
            losses, metrics = self._loss(chunk)
            loss = tf.reduce_sum(losses * weights)
        zero = tf.UnconnectedGradients.ZERO
        gradients = tape.gradient(loss, self._trained, unconnected_gradients=zero)
        for total, gradient in zip(self._sums, gradients, strict=True):
            total.assign_add(gradient)
        return {name: tf.reduce_sum(values * weights) for name, values in metrics.items()}

    def _finish_with_chunk(self, chunk: Samples, weights: tf.Tensor, rates: tf.Tensor) -> Metrics:
        metrics = self._accumulate_chunk(chunk, weights)
        sums = iter(self._sums)
        norms = []
        for index, optimizer in enumerate(self._optimizers):
            optimizer.set_rate(rates[index])
            norms.append(optimizer.apply([next(sums).read_value() for _ in optimizer.trained]))
        for total in self._sums:
            total.assign(tf.zeros_like(total))
        return metrics | {"losses/gradient_norm": tf.norm(tf.stack(norms))}


def actor_critic(spec: EnvSpec, options: Any, mixes_uniform: bool = False) -> ActorCritic:
    shared = options.shared_network
    if shared is None:
        shared = any(map(options.convolutions_for, spec.inputs))
    return ActorCritic(
        spec, options, "shared" if shared else "separate", options.initial_log_std, mixes_uniform,
        memory=options.memory, window=window_of(options), squash=options.squash,
    )  # fmt: skip


def window_of(options: Any) -> int:
    """How many consecutive samples stay together in a batch."""
    steps = math.inf if options.whole_episodes else options.rollout_steps
    longest = min(options.memory_window, steps, options.batch_size or math.inf)
    return int(longest) if options.memory else 1
