"""Replay memory that stores each frame once.

Frames go into one ring. A transition holds the serial numbers of the K + 1 frames that make up
its observation and its next observation (K is 1 without frame stacking), and of the transition
that followed it. Episode ends, gaps in a stream and wrap-around then need no special cases:
a transition with no successor ends an n-step return, and one whose frames are overwritten is
not sampled.
"""

from typing import NamedTuple

import numpy as np

from tfrl.core import EnvSpec, Observations
from tfrl.experience.rollout import Rollout

_NONE = -1
_SPARE_FRAMES = 2048
_SMALL_FRAME_BYTES = 1024
_MOST_STREAMS = 4096


class Transitions(NamedTuple):
    observations: Observations
    actions: np.ndarray
    rewards: np.ndarray
    """The discounted sum over up to n steps."""
    discounts: np.ndarray
    """What the value of `next_observations` is multiplied by: gamma^steps, or 0 if terminal."""
    next_observations: Observations


class _Tail(NamedTuple):
    """Where a stream stopped in mid-episode."""

    sequence: int
    transition: int


def _frame_capacity(spec: EnvSpec, capacity: int) -> int:
    # Each episode's start costs K more frames. Small frames get room for the worst case; large
    # ones for episodes of 50 K steps, and shorter episodes then shorten the memory a little.
    is_small = spec.observation_bytes // spec.frame_stack <= _SMALL_FRAME_BYTES
    return int(capacity * (spec.frame_stack + 1 if is_small else 1.02)) + _SPARE_FRAMES


def replay_bytes(spec: EnvSpec, capacity: int) -> int:
    frames = _frame_capacity(spec, capacity) * (spec.observation_bytes // spec.frame_stack)
    return frames + capacity * (8 * spec.frame_stack + 4 * spec.action.size + 21)


class Replay:
    def __init__(self, spec: EnvSpec, capacity: int) -> None:
        self._spec = spec
        self._capacity = capacity
        self._frame_capacity = _frame_capacity(spec, capacity)
        self._stack = spec.frame_stack
        self._added = 0
        self._frames_added = 0
        self._tails: dict[int, _Tail] = {}
        # Allocated on first use, so that a process that only acts never pays for it.
        self._frames: dict[str, np.ndarray] = {}
        self._columns: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return min(self._added, self._capacity)

    def add(self, rollout: Rollout, rewards: np.ndarray, terminal: np.ndarray) -> None:
        """Store an unpadded rollout, with the learner's view [T, N] of rewards and terminals."""
        if not self._columns:
            self._allocate(rollout.actions.shape[2:], rollout.actions.dtype)
        length, width = rewards.shape
        ended = rollout.ended.T
        positions = zip(rollout.streams, rollout.sequence, strict=True)
        previous = np.array([self._previous(*at, rewards.size) for at in positions])
        windows = self._add_frames(rollout, ended, previous)

        serials = self._added + np.arange(width * length).reshape(width, length)
        successors = np.where(ended, _NONE, serials + 1)
        successors[:, -1] = _NONE
        continued = previous != _NONE
        self._columns["successor"][previous[continued] % self._capacity] = serials[continued, 0]
        new = {
            "frames": windows,
            "action": rollout.actions.swapaxes(0, 1),
            "reward": rewards.T,
            "terminal": terminal.T,
            "successor": successors,
        }
        for name, values in new.items():
            self._columns[name][serials % self._capacity] = values
        self._added += serials.size

        for env in np.flatnonzero(~ended[:, -1]):
            tail = _Tail(int(rollout.sequence[env]) + length, int(serials[env, -1]))
            self._tails[int(rollout.streams[env])] = tail
        while len(self._tails) > max(_MOST_STREAMS, width):
            del self._tails[next(iter(self._tails))]

    def sample(
        self, rng: np.random.Generator, shape: tuple[int, ...], gamma: float, n_step: int = 1
    ) -> Transitions:
        """Draw uniformly. A return is shorter than `n_step` where its episode or stream ends."""
        columns = self._columns
        first = rng.integers(len(self), size=shape)
        oldest_frame = self._frames_added - self._frame_capacity
        stale = columns["frames"][first, 0] < oldest_frame
        if stale.any():
            whole = np.flatnonzero(columns["frames"][: len(self), 0] >= oldest_frame)
            first[stale] = rng.choice(whole, np.count_nonzero(stale))

        last = first
        rewards = columns["reward"][first]
        discounts = np.where(columns["terminal"][first], np.float32(0), np.float32(gamma))
        for _ in range(n_step - 1):
            successors = columns["successor"][last]
            goes_on = (successors != _NONE) & (discounts > 0)
            last = np.where(goes_on, successors % self._capacity, last)
            rewards += goes_on * discounts * columns["reward"][last]
            discounts *= np.where(goes_on, gamma * ~columns["terminal"][last], 1)
        return Transitions(
            self._rebuild(columns["frames"][first, :-1]),
            columns["action"][first],
            rewards,
            discounts,
            self._rebuild(columns["frames"][last, 1:]),
        )

    def get_state(self) -> dict[str, np.ndarray]:
        frames = min(self._frames_added, self._frame_capacity)
        return {
            "counts": np.array([self._added, self._frames_added]),
            **{f"frames/{name}": values[:frames] for name, values in self._frames.items()},
            **{f"columns/{name}": values[: len(self)] for name, values in self._columns.items()},
        }

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        self._added, self._frames_added = state["counts"].tolist()
        self._tails = {}
        if self._added:
            self._allocate(state["columns/action"].shape[1:], state["columns/action"].dtype)
            for group, arrays in (("frames", self._frames), ("columns", self._columns)):
                for name, blank in arrays.items():
                    saved = state[f"{group}/{name}"]
                    if saved.shape == blank.shape:
                        arrays[name] = saved  # A copy of a full memory would double its size.
                    else:
                        blank[: len(saved)] = saved

    def _allocate(self, action_shape: tuple[int, ...], action_dtype: np.dtype) -> None:
        for leaf in self._spec.observations:
            shape = leaf.shape[:-1] if self._stack > 1 else leaf.shape
            self._frames[leaf.name] = np.zeros((self._frame_capacity, *shape), leaf.dtype)
        self._columns = {
            "frames": np.zeros((self._capacity, self._stack + 1), np.int64),
            "action": np.zeros((self._capacity, *action_shape), action_dtype),
            "reward": np.zeros(self._capacity, np.float32),
            "terminal": np.zeros(self._capacity, bool),
            "successor": np.zeros(self._capacity, np.int64),
        }

    def _previous(self, stream: int, sequence: int, coming_steps: int) -> int:
        """The stored transition that this stream's next one follows directly, if any."""
        tail = self._tails.pop(int(stream), None)
        if not tail or tail.sequence != sequence or tail.transition < self._added - self._capacity:
            return _NONE
        oldest = self._columns["frames"][tail.transition % self._capacity, 1]
        # Its frames must outlast the coming steps, even if each of those starts an episode.
        age = self._frames_added - oldest + coming_steps * (self._stack + 1)
        return tail.transition if age <= self._frame_capacity else _NONE

    def _add_frames(self, rollout: Rollout, ended: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """Store the frames not seen before. Return each step's K + 1 serial numbers, [N, T]."""
        stack, continued = self._stack, previous != _NONE
        # A step brings one new frame; the first step of a chain also brings its whole stack.
        starts = np.concatenate([~continued[:, None], ended[:, :-1]], axis=1)
        is_new = np.ones((*ended.shape, stack + 1), bool)
        is_new[..., :stack] = starts[..., None]
        serials = self._frames_added + np.cumsum(is_new).reshape(is_new.shape) - 1
        self._frames_added = int(serials[-1, -1, -1]) + 1
        slots = serials % self._frame_capacity
        kept = is_new & (serials >= self._frames_added - self._frame_capacity)
        envs, times, depths = np.nonzero(kept[..., :stack])
        newest = kept[..., stack]
        for name, following in rollout.next_observations().items():
            before, after = rollout.observations[name], following.swapaxes(0, 1)
            if stack == 1:
                before, after = before[..., None], after[..., None]
            self._frames[name][slots[envs, times, depths]] = before[times, envs, ..., depths]
            self._frames[name][slots[..., stack][newest]] = after[..., -1][newest]

        inherited = self._columns["frames"][previous[continued] % self._capacity, 1:]
        serials[continued, 0, :stack] = inherited
        is_new[:, 0] = True
        chain = serials[is_new]
        ends = np.cumsum(is_new).reshape(is_new.shape)[..., -1:]
        windows: np.ndarray = chain[ends - np.arange(stack + 1, 0, -1)]
        return windows

    def _rebuild(self, serials: np.ndarray) -> Observations:
        slots = serials % self._frame_capacity
        if self._stack == 1:
            return {name: frames[slots[..., 0]] for name, frames in self._frames.items()}
        return {
            name: np.stack([frames[slots[..., depth]] for depth in range(self._stack)], axis=-1)
            for name, frames in self._frames.items()
        }
