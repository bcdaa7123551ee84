"""What the policy-gradient agents share: samples from a rollout, and gradients in chunks."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrl.agents.on_policy_options import ActorCriticOptions, OnPolicyOptions
from tfrl.agents.returns import against_group, explained_variance, generalized_advantages
from tfrl.agents.rewards import RewardTransform
from tfrl.compiling.compiler import Compiler
from tfrl.compiling.loops import Metrics, Tensors
from tfrl.core.array_spec import MEMORY
from tfrl.core.env_spec import EnvSpec, Observations, batch_size
from tfrl.experience.rollout import Rollout
from tfrl.networks import penalties
from tfrl.networks.actor_critic import ActorCritic
from tfrl.networks.memory import FOLLOWS
from tfrl.networks.optimizer import Optimizer

_VALUE_CHUNK_BYTES = 8 * 2**20
_GRADIENT_CHUNK_BYTES, _MAX_CHUNK = 4 * 2**20, 512


class Samples(NamedTuple):
    """A rollout's real steps, flat. With a memory, `window` consecutive rows stay together."""

    observations: Any
    actions: Any
    log_probs: Any
    advantages: Any
    returns: Any
    initial_log_probs: Any
    """Under the weights that the update starts from. Older ones may have given `log_probs`."""

    @classmethod
    def of(cls, rollout: Rollout, *columns: np.ndarray) -> "Samples":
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
        return cls(observations, *map(flat, (rollout.actions, rollout.log_probs, *columns)))

    def rows(self, rows: Any) -> "Samples":
        selected: Samples = tf.nest.map_structure(lambda values: values[rows], self)
        return selected

    def padded(self, slots: int) -> "Samples":
        """Some steps only restart an environment, and a compiled update's shapes are fixed."""
        count = len(self.actions)
        return self if count == slots else self.rows(np.arange(slots) % count)

    def minibatches(
        self, rng: np.random.Generator, slots: int, size: int, epochs: int, window: int
    ) -> np.ndarray:
        """Shuffled row numbers, [updates, batch]. To even out the sizes, a few rows repeat."""
        windows = math.ceil(slots / window)
        batches = math.ceil(windows / (size // window))
        each = math.ceil(windows / batches)
        firsts = np.tile(np.arange(0, len(self.actions), window, dtype=np.int32), (epochs, 1))
        evened = rng.permuted(firsts, axis=1)[:, np.arange(batches * each) % firsts.shape[1]]
        return self._windows(evened.reshape(-1, each), window)

    def split(self, rng: np.random.Generator, size: int | None, window: int) -> list["Samples"]:
        """Shuffled batches of about this size, or one of everything."""
        count = len(self.actions)
        if not size or size >= count:
            return [self]
        firsts = rng.permutation(np.arange(0, count, window))
        parts = np.array_split(firsts, min(math.ceil(count / size), len(firsts)))
        return [self.rows(self._windows(part, window)) for part in parts]

    def _windows(self, firsts: np.ndarray, window: int) -> np.ndarray:
        rows = (firsts[..., None] + np.arange(window, dtype=np.int32)) % len(self.actions)
        return np.reshape(rows, (*firsts.shape[:-1], -1))


class AdvantageEstimator:
    """From a rollout to samples with their GAE advantages and the critic's targets."""

    def __init__(
        self, policy: ActorCritic, options: OnPolicyOptions, trace: float, compiler: Compiler
    ) -> None:
        self.rewards = RewardTransform(options)
        self._gamma, self._trace, self._group_size = options.gamma, trace, options.group_size
        self._chunk = max(1, _VALUE_CHUNK_BYTES // policy.spec.observation_bytes)

        @compiler.forward
        def evaluate(observations: Tensors, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            parameters, values = policy(observations)
            return values, policy.distribution(parameters).log_prob(actions)

        self._evaluate = evaluate

    def __call__(self, rollout: Rollout) -> tuple[Samples, Metrics]:
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in rollout.observations.items()}
        all_values, log_probs = (
            x.reshape(-1, rollout.rewards.shape[1]) for x in self._in_chunks(flat, rollout.actions)
        )
        values, next_values = all_values[:-1], all_values[1:].copy()
        terminal = self.rewards.terminal(rollout)
        if (rollout.ended & ~terminal).any():
            last = rollout.last_observations
            next_values[rollout.ended] = self._in_chunks(last, rollout.actions)[0]
        rewards = self.rewards.scaled(self.rewards.rewards(rollout))
        advantages = generalized_advantages(
            rewards, values, next_values, terminal, rollout.ended, self._gamma, self._trace
        )
        returns, real = advantages + values, rollout.mask
        advantages = against_group(advantages, real, self._group_size)
        return Samples.of(rollout, advantages, returns, log_probs[:-1]), {
            "value/mean": values[real].mean(),
            "value/explained_variance": explained_variance(values[real], returns[real]),
        }

    def _in_chunks(self, observations: Observations, actions: np.ndarray) -> list[np.ndarray]:
        """Values and log-probabilities. An observation that was not acted on gets any action."""
        count = batch_size(observations)
        actions = np.resize(actions, (count, actions.shape[-1]))
        results = [
            self._evaluate({name: x[rows] for name, x in observations.items()}, actions[rows])
            for rows in (slice(x, x + self._chunk) for x in range(0, count, self._chunk))
        ]
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]


class ChunkedUpdate:
    """One gradient step on the mean loss of any number of samples, a fixed-size chunk at a time.

    Memory is that of one chunk, and batches of changing size need no new trace.
    """

    def __init__(
        self,
        loss: Callable[[Samples, Tensors], tuple[tf.Tensor, Metrics]],
        optimizers: dict[str, Optimizer],
        spec: EnvSpec,
        options: OnPolicyOptions,
        compiler: Compiler,
    ) -> None:
        """`loss` gives losses [B] and metrics [B]. Each optimiser is under its rate's name."""
        self._loss, self._optimizers = loss, optimizers
        self.max_chunk = min(_MAX_CHUNK, math.ceil(_GRADIENT_CHUNK_BYTES / spec.observation_bytes))
        # Batches of one size need no padding. With whole episodes, the first says nothing.
        self._size_varies, self._chunk = options.whole_episodes, 0
        self._trained = [x.value for each in optimizers.values() for x in each.trained]
        self._sums = [tf.Variable(tf.zeros_like(x), trainable=False) for x in self._trained]
        self._accumulate = compiler.update(self._accumulate_chunk)
        self._finish = compiler.update(self._finish_with_chunk)

    def __call__(self, samples: Samples, schedule: dict[str, np.float32]) -> Metrics:
        count = len(samples.actions)
        first = self.max_chunk if self._size_varies else min(self.max_chunk, count)
        self._chunk = size = self._chunk or first
        totals: Metrics = {}
        for start in range(0, count, size):
            rows = np.arange(start, start + size)
            weights = np.where(rows < count, np.float32(1 / count), np.float32(0))
            chunk = samples if count == size else samples.rows(np.minimum(rows, count - 1))
            update = self._accumulate if start + size < count else self._finish
            metrics = update(chunk, weights, schedule)
            totals = {name: totals.get(name, 0) + value for name, value in metrics.items()}
        return totals

    def _accumulate_chunk(self, chunk: Samples, weights: tf.Tensor, schedule: Tensors) -> Metrics:
        with tf.GradientTape() as tape:
            losses, metrics = self._loss(chunk, schedule)
            loss = tf.reduce_sum(losses * weights)
        gradients = penalties.gradients(tape, loss, self._trained, share=tf.reduce_sum(weights))
        for total, gradient in zip(self._sums, gradients, strict=True):
            total.assign_add(gradient)
        return {name: tf.reduce_sum(values * weights) for name, values in metrics.items()}

    def _finish_with_chunk(self, chunk: Samples, weights: tf.Tensor, schedule: Tensors) -> Metrics:
        metrics = self._accumulate_chunk(chunk, weights, schedule)
        sums, norms = iter(self._sums), []
        for rate, optimizer in self._optimizers.items():
            optimizer.set_rate(schedule[rate])
            gradients = [next(sums).read_value() for _ in optimizer.trained]
            norms.append(optimizer.apply(gradients, clips=schedule.get("rare_scale", 0) == 0))
        for total in self._sums:
            total.assign(tf.zeros_like(total))
        return metrics | {"losses/gradient_norm": tf.norm(tf.stack(norms))}


def actor_critic(
    spec: EnvSpec, options: ActorCriticOptions, mixes_uniform: bool = False
) -> ActorCritic:
    shared = options.shared_network
    if shared is None:
        shared = any(map(options.convolutions_for, spec.inputs))
    return ActorCritic(
        spec, options, "shared" if shared else "separate", options.initial_log_std, mixes_uniform,
        memory=options.memory, window=options.window, squash=options.squash,
        log_barrier=options.log_barrier, action_scale=options.action_scale,
    )  # fmt: skip
