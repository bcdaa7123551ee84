"""What a little random play shows of a task: its luck, its useful size of action, and its codes."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tfrl.core.array_spec import ArraySpec
from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.core.errors import InputError, RunError
from tfrl.core.measures import Limit
from tfrl.envs.batch import EnvBatch
from tfrl.envs.build import build_envs
from tfrl.envs.games.traits import random_moves
from tfrl.system import seeds

_LONGEST_EPISODE, _SHORTEST_EPISODE, _PAIRS = 1000, 5, 8
_EPISODES_FOR_SCALE, _EPISODES_FOR_LUCK = 28, 8
_STEPS_FOR_CODES, _LARGEST_CODE = 20, 31
_LUCK = 0.01  # The least change of the rewards that counts, as a share of their spread.
_NARROW = 0.05  # Of the bounds' width.


class Played(NamedTuple):
    """One episode in each environment."""

    returns: np.ndarray
    lengths: np.ndarray
    measures: list[dict[str, float]]
    seen: np.ndarray
    """[steps, environments, numbers], while all were playing."""
    rewards: np.ndarray
    """[steps, environments], likewise."""


Play = Callable[..., Played]


class Findings(NamedTuple):
    has_luck: bool = False
    """Whether copies that share a seed meet much the same fate, whatever they do."""
    action_scale: float | None = None


def try_out(
    config: EnvConfig,
    spec: EnvSpec,
    limits: list[Limit],
    steps: float = np.inf,
    may_group: bool = True,
    has_processes: bool = False,
) -> Findings:
    """Episodes are cut short to fit in about so many `steps`. No finding depends on the clock."""
    if config.single_instance or spec.capabilities & {"threads", "vector"}:
        return Findings()
    with ExitStack() as stack, suppress(InputError, RunError), seeds.own_globals(0):

        @cache
        def pair(processes: int) -> EnvBatch:
            envs = build_envs(config, 2, pausable=True, processes=processes)
            return stack.enter_context(closing(envs))

        @cache
        def play(most: int, seed: int, scale: float | None, only_luck: bool = False) -> Played:
            envs = pair(2 if has_processes and not only_luck else 0)
            return random_episodes(envs, seed, scale, most, only_luck)

        short, long = (
            int(np.clip(steps / x, 2 * _SHORTEST_EPISODE, _LONGEST_EPISODE))
            for x in (_EPISODES_FOR_SCALE, _EPISODES_FOR_LUCK)
        )
        scale = _useful_scale(spec, partial(play, long if limits else short, 0), limits)
        has_luck = may_group and _has_luck(spec, lambda x, *more: play(long, x, scale, *more))
        return Findings(has_luck, scale)
    return Findings()


def shows_codes(config: EnvConfig, grids: list[ArraySpec]) -> bool:
    """Whether their cells hold small whole numbers, and not shades or measurements."""
    if config.frames != "standard" or config.image_size or config.grayscale:
        return False
    with (
        suppress(InputError, RunError),
        seeds.own_globals(0),
        closing(build_envs(config, 1)) as envs,
    ):
        spec, rng = envs.spec, np.random.default_rng(0)
        observations, values = envs.reset(np.zeros(envs.size, np.int64)), set[float]()
        for _ in range(_STEPS_FOR_CODES):
            values.update(*(np.unique(observations[x.name]).tolist() for x in grids))
            if any(x % 1 or abs(x) > _LARGEST_CODE for x in values):
                return False
            if config.single_instance:  # It may be a real machine.
                break
            actions = random_moves(spec, observations, rng)
            observations = envs.step(
                actions if spec.action_parts else actions["action"]
            ).observations
        return len(values) > 1
    return False


def random_episodes(
    envs: EnvBatch,
    seed: int,
    scale: float | None = None,
    most: int = 10_000,
    only_luck: bool = False,
) -> Played:
    """All from one seed. With a `scale`, actions span twice that, as near to 0 as can be.

    With `only_luck`, all take the same actions, and the first has other draws after its start.
    """
    spec, rng, size = envs.spec, np.random.default_rng(seed), envs.size
    if scale is not None:
        low, high = spec.action.bounds()
        start = np.clip(-scale, low, np.maximum(low, high - 2 * scale))
        narrow = {"low": start.tolist(), "high": np.minimum(high, start + 2 * scale).tolist()}
        spec = replace(spec, action=replace(spec.action, **narrow))
    observations, active = envs.reset(np.full(size, seed)), np.ones(size, bool)
    returns, lengths, measures = np.zeros(size), np.zeros(size, int), [dict[str, float]()] * size
    seen, rewards = [], []
    for env in getattr(envs, "envs", [])[:only_luck]:
        if (generator := getattr(env.unwrapped, "_np_random", None)) is not None:
            generator.random(1000)
    while active.any() and lengths.max() < most:
        actions = random_moves(spec, observations, rng, is_shared=only_luck)
        step = envs.step(actions if spec.action_parts else actions["action"], active)
        if active.all():
            seen.append(np.hstack([observations[x.name].reshape(size, -1) for x in spec.inputs]))
            rewards.append(step.rewards)
        observations, returns, lengths = step.observations, returns + step.rewards, lengths + active
        measures = [step.measures.get(n, x) for n, x in enumerate(measures)]
        active = active & ~(step.terminated | step.truncated)
    return Played(
        returns, np.where(active, 0, lengths), measures, np.array(seen), np.array(rewards)
    )


def _useful_scale(spec: EnvSpec, play: Play, limits: list[Limit]) -> float | None:
    """The widest random actions that cost at most twice what the best do, if those are narrow."""
    action = spec.action
    if action.kind != "box" or not action.is_bounded:
        return None
    width = float(np.ptp(action.bounds(), axis=0).max()) / 2
    played = {width: (widest := play(None)), 0.0: play(0)}
    wide, still = (x.returns.mean() for x in played.values())
    if wide >= still - 4 * abs(still) or (not still and width <= 1):  # Bounds of 1 are meant.
        return None
    if np.isnan([_excesses(x, limits) for x in played.values()]).any():  # No episode ended.
        return None
    played |= {scale: play(scale) for scale in width * 10 ** -np.arange(0.5, 6.5, 0.5)}
    # The reward may leave out all that acting is for, if a limit says it.
    allowed = _excesses(widest, limits).clip(0)
    returns = {
        scale: x.returns.mean()
        for scale, x in played.items()
        if not (_excesses(x, limits) > allowed + 0.2 * _excesses(played[0], limits).clip(0)).any()
    }
    best = max(returns.values())
    scale = max(x for x, score in returns.items() if score >= best - abs(best))
    return float(f"{scale:.2g}") if 0 < scale < _NARROW * width else None


def _excesses(played: Played, limits: list[Limit]) -> np.ndarray:
    means = [np.mean([shown.get(x.key, np.nan) for shown in played.measures]) for x in limits]
    return np.array([x.sign * (mean - x.bound) for x, mean in zip(limits, means, strict=True)])


def _has_luck(spec: EnvSpec, play: Play) -> bool:
    if not _keeps_in_step(first := play(0)) or not _keeps_in_step(second := play(1)):
        return False
    if not np.ptp([first.returns, second.returns]):
        return False
    if not (goes_on := _shows_outside_world(first, second)):
        rewards = play(0, True).rewards
        goes_on = np.abs(np.diff(rewards)).mean() > _LUCK * rewards.std()
    if goes_on and not np.ptp([first.lengths, second.lengths]):
        return True
    if not (goes_on or spec.choices):  # If only the start is luck, replay learns a Box sooner.
        return False
    played = [first, second, *map(play, range(2, _PAIRS // 2 if goes_on else _PAIRS))]
    returns = np.array([x.returns for x in played])
    is_shared = returns.var(axis=1, ddof=1).mean() < 0.5 * returns.var(ddof=1)
    return bool((goes_on or is_shared) and all(map(_keeps_in_step, played)))


def _keeps_in_step(played: Played) -> bool:
    """Groups compare copies step by step."""
    return bool(_SHORTEST_EPISODE <= played.lengths.min() >= 0.9 * played.lengths.max())


def _shows_outside_world(first: Played, second: Played) -> bool:
    """Whether a number follows time and the seed, and not the actions, as a price does."""
    steps = min(len(first.seen), len(second.seen))
    own, other = first.seen[:steps].astype(float), second.seen[:steps].astype(float)
    is_shared = (own[:, 0] == own[:, 1]).all(axis=0) & (other[:, 0] == other[:, 1]).all(axis=0)
    return bool((is_shared & (np.ptp(own[:, 0] - other[:, 0], axis=0) > 0)).any())
