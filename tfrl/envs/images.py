"""Shrinking, greying and stacking what any batch of environments shows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from tfrl.core.array_spec import ArraySpec
from tfrl.core.env_spec import Actions, EnvConfig, Observations
from tfrl.envs.batch import BatchWrapper, EnvBatch, Step

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
Change = Callable[[np.ndarray], np.ndarray]


class Preprocessed(BatchWrapper):
    """A stack's last axis is time, oldest first, and a new episode repeats its first frame."""

    def __init__(self, envs: EnvBatch, config: EnvConfig, stack: int) -> None:
        super().__init__(envs)
        self._stack = stack
        self._changes: dict[str, Change] = {}
        self._leaves = []
        # Beside real images, a table of floats is taken for what it is.
        has_pixels = any(leaf.is_pixels for leaf in envs.spec.inputs)
        for leaf in envs.spec.observations:
            if leaf.role == "input":
                may_change = leaf.is_pixels or not has_pixels
                wanted = (config.image_size, config.grayscale) if may_change else ()
                leaf, self._changes[leaf.name] = _shrunk(leaf, *wanted)
                leaf = _stacked(leaf, stack)
            self._leaves.append(leaf)
        self._current: Observations = {}
        self._describe()

    def reset(self, seeds: np.ndarray) -> Observations:
        self._current = self._started(self._envs.reset(seeds))
        self._describe()
        return self._current

    def step(self, actions: Actions, active: np.ndarray | None = None) -> Step:
        step, before = self._envs.step(actions, active), self._current
        now = self._pushed(before, step.observations)
        last = {}
        for index, final in step.last_observations.items():
            ending = self._pushed(_rows(before, [index]), {k: x[None] for k, x in final.items()})
            last[index] = {name: values[0] for name, values in ending.items()}
        if (fresh := step.starts).any():
            for name, values in self._started(_rows(step.observations, fresh)).items():
                now[name][fresh] = values
        if active is not None and self.can_pause and not active.all():
            for name, values in before.items():
                now[name][~active] = values[~active]
        self._current = now
        return step._replace(observations=now, last_observations=last)

    def _describe(self) -> None:
        self.spec = replace(self._envs.spec, observations=self._leaves, frame_stack=self._stack)

    def _started(self, frames: Observations) -> Observations:
        stacks = dict(frames)
        for name, change in self._changes.items():
            stacks[name] = change(frames[name])
            if self._stack > 1:
                stacks[name] = np.repeat(stacks[name][..., None], self._stack, axis=-1)
        return stacks

    def _pushed(self, stacks: Observations, frames: Observations) -> Observations:
        pushed = dict(frames)
        for name, change in self._changes.items():
            newest = change(frames[name])
            pushed[name] = _push(stacks[name], newest) if self._stack > 1 else newest
        return pushed


def _rows(observations: Observations, rows: Any) -> Observations:
    return {name: values[rows] for name, values in observations.items()}


def _push(stacks: np.ndarray, newest: np.ndarray) -> np.ndarray:
    # Moving every element back by one, as a single copy, moves every stack on by a frame.
    pushed = np.empty(stacks.shape, stacks.dtype)
    pushed.reshape(-1)[:-1] = stacks.reshape(-1)[1:]
    pushed[..., -1] = newest
    return pushed


def _stacked(leaf: ArraySpec, stack: int) -> ArraySpec:
    if stack == 1:
        return leaf
    low, high = (
        [x for x in bound for _ in range(stack)] if len(bound) > 1 else bound
        for bound in (leaf.low, leaf.high)
    )
    axes = leaf.image_axes
    axes = "-" if axes is None else axes if axes == "?" else f"{axes}t"
    return replace(leaf, shape=[*leaf.shape, stack], low=low, high=high, axes=axes)


def _shrunk(
    leaf: ArraySpec, size: int | None = None, grayscale: bool | None = None
) -> tuple[ArraySpec, Change]:
    """Each step weighs the values along one axis: colours into grey, or pixels into their areas."""
    axes, shape = leaf.image_axes or "", list(leaf.shape)
    if axes == "?" and (grayscale or (size and max(shape) > size)):
        raise leaf.unclear_channels()
    steps = []
    if grayscale and "c" in axes and shape[axes.index("c")] == 3:
        steps.append((axes.index("c"), _LUMA[None]))
    if size and "h" in axes:
        steps += [(x, _areas(shape[x], size)) for x in map(axes.index, "hw") if shape[x] > size]
    if not steps:
        return leaf, np.asarray
    for axis, weights in steps:
        shape[axis] = len(weights)

    def change(images: np.ndarray) -> np.ndarray:
        values = images.astype(np.float32)
        for axis, weights in steps:
            # One image at a time, so that its rounding does not depend on the batch.
            values = np.stack(
                [np.moveaxis(np.tensordot(weights, x, (1, axis)), 0, axis) for x in values]
            )
        return (values if images.dtype.kind == "f" else np.rint(values)).astype(images.dtype)

    low, high = leaf.bounds()
    least, most = ([x if np.isfinite(x) else None] for x in (low.min().item(), high.max().item()))
    return replace(leaf, shape=shape, low=least, high=most, axes=axes), change


def _areas(old: int, new: int) -> np.ndarray:
    """[new, old]: the share of each new pixel that each old one covers."""
    edges, pixels = np.linspace(0, old, new + 1)[:, None], np.arange(old)
    covered = np.minimum(edges[1:], pixels + 1) - np.maximum(edges[:-1], pixels)
    weights: np.ndarray = (np.maximum(covered, 0) * new / old).astype(np.float32)
    return weights
