"""The head of a Dict or Tuple of actions: one head for each leaf, side by side.

Its rows are float32, with the indices of discrete leaves as whole numbers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.core.array_spec import ArraySpec
from tfrl.networks.heads import CategoricalHead, GaussianHead


def head_for(
    leaves: list[ArraySpec], new_log_std: Callable[[int], Any], squash: bool, scale: float | None
) -> Any:
    """`new_log_std` makes the model's variable for a Box of so many values."""
    heads = [
        CategoricalHead(x)
        if x.kind == "discrete"
        else GaussianHead(x, new_log_std(x.size), squash, scale)
        for x in leaves
    ]
    return JoinedHead(leaves, heads) if leaves[0].path else heads[0]


class JoinedHead:
    served_as = None

    def __init__(self, leaves: list[ArraySpec], heads: list[Any]) -> None:
        self._leaves, self._heads = leaves, heads
        self.width = sum(head.width for head in heads)

    def masked(self, parameters: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        pairs = zip(self._leaves, self._heads, strict=True)
        masks = tf.split(mask, [head.width * (x.kind == "discrete") for x, head in pairs], axis=1)
        parts = zip(self._parts(parameters), masks, strict=True)
        return tf.concat([head.masked(own, legal) for (head, own), legal in parts], axis=1)

    def saturation(self, parameters: tf.Tensor, log_barrier: float) -> Any:
        return sum(head.saturation(own, log_barrier) for head, own in self._parts(parameters))

    def imitate(self, parameters: tf.Tensor, actions: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        parts = zip(self._parts(parameters), self._split(actions), strict=True)
        losses, errors = zip(*(head.imitate(own, x) for (head, own), x in parts), strict=True)
        return sum(losses), sum(errors) / len(errors)

    def best(self, parameters: tf.Tensor) -> tf.Tensor:
        return _row([head.best(own) for head, own in self._parts(parameters)])

    def draw(self, parameters: tf.Tensor, noise: tf.Tensor, uniform: Any = None) -> tf.Tensor:
        parts = zip(self._parts(parameters), self._parts(noise), strict=True)
        return _row([head.draw(own, draws) for (head, own), (_, draws) in parts])

    def distribution(self, parameters: tf.Tensor, uniform: Any = None) -> "_Joint":
        return _Joint(
            [head.distribution(own) for head, own in self._parts(parameters)], self._split
        )

    def log_prob(self, parameters: tf.Tensor, actions: tf.Tensor, uniform: Any = None) -> tf.Tensor:
        parts = zip(self._parts(parameters), self._split(actions), strict=True)
        return sum(head.log_prob(own, x) for (head, own), x in parts)

    def served_log_prob(self, parameters: tf.Tensor, actions: tf.Tensor) -> Any:
        parts = zip(self._parts(parameters), self._split(actions), strict=True)
        each = [head.served_log_prob(own, x) for (head, own), x in parts]
        return None if any(x is None for x in each) else sum(each)

    def features(self, actions: tf.Tensor) -> tf.Tensor:
        parts = zip(self._heads, self._split(actions), strict=True)
        return tf.concat([head.features(own) for head, own in parts], axis=1)

    def for_environment(self, actions: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = zip(self._leaves, self._heads, self._split(actions), strict=True)
        return {leaf.name: head.for_environment(own) for leaf, head, own in parts}

    def from_environment(self, actions: dict[str, np.ndarray]) -> np.ndarray:
        pairs = zip(self._leaves, self._heads, strict=True)
        parts = [head.from_environment(actions[leaf.name]) for leaf, head in pairs]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def _parts(self, values: tf.Tensor) -> list[tuple[Any, tf.Tensor]]:
        parts = tf.split(values, [head.width for head in self._heads], axis=1)
        return list(zip(self._heads, parts, strict=True))

    def _split(self, actions: tf.Tensor) -> list[tf.Tensor]:
        parts = tf.split(actions, [leaf.size for leaf in self._leaves], axis=1)
        pairs = zip(self._leaves, parts, strict=True)
        return [tf.cast(x, tf.int32) if leaf.kind == "discrete" else x for leaf, x in pairs]


class _Joint:
    def __init__(self, parts: list[Any], split: Callable[[tf.Tensor], list[tf.Tensor]]) -> None:
        self._parts, self._split = parts, split

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        return sum(
            x.log_prob(own) for x, own in zip(self._parts, self._split(actions), strict=True)
        )

    def entropy(self) -> tf.Tensor:
        return sum(part.entropy() for part in self._parts)

    def kl_divergence(self, other: "_Joint") -> tf.Tensor:
        return sum(own.kl_divergence(x) for own, x in zip(self._parts, other._parts, strict=True))


def _row(parts: list[tf.Tensor]) -> tf.Tensor:
    return tf.concat([tf.cast(part, tf.float32) for part in parts], axis=1)
