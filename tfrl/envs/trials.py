"""What a little random play shows of a task: how much of it is luck, and what size of action."""

import copy
import time
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.core.errors import InputError, RunError
from tfrl.core.measures import Limit
from tfrl.envs.batch import EnvBatch
from tfrl.envs.build import build_envs
from tfrl.envs.games.traits import random_moves
from tfrl.system import seeds

_LONGEST_EPISODE, _SHORTEST_EPISODE, _PAIRS, _SECONDS = 1000, 5, 8, 3.0
_NARROW = 0.05  # Of the bounds' width.


class Played(NamedTuple):
    """One episode in each environment."""

    returns: np.ndarray
    lengths: np.ndarray
    measures: list[dict[str, float]]
    seen: np.ndarray
    """[steps, environments, numbers], while all were playing."""
    draws_as_it_goes: bool


class Findings(NamedTuple):
    has_luck: bool = False
    """Whether copies that share a seed meet much the same fate, whatever they do."""
    action_scale: float | None = None


def try_out(config: EnvConfig, spec: EnvSpec, limits: list[Limit]) -> Findings:
    if config.single_instance or spec.capabilities & {"threads", "vector"}:
        return Findings()
    with (
        suppress(InputError, RunError),
        seeds.own_globals(0),
        closing(build_envs(config, 2, pausable=True)) as pair,
    ):
        first, end = random_episodes(pair, 0, most=_LONGEST_EPISODE), time.monotonic() + _SECONDS
        if scale := _useful_scale(pair, first, limits, end):
            first = random_episodes(pair, 0, scale, _LONGEST_EPISODE)
        return Findings(_has_luck(pair, first, scale, end), scale)
    return Findings()


def random_episodes(
    envs: EnvBatch, seed: int, scale: float | None = None, most: int = 10_000
) -> Played:
    """All from one seed. With a `scale`, actions span twice that, as near to 0 as can be."""
    spec, rng, size = envs.spec, np.random.default_rng(seed), envs.size
    if scale is not None:
        low, high = spec.action.bounds()
        start = np.clip(-scale, low, np.maximum(low, high - 2 * scale))
        narrow = {"low": start.tolist(), "high": np.minimum(high, start + 2 * scale).tolist()}
        spec = replace(spec, action=replace(spec.action, **narrow))
    observations, active = envs.reset(np.full(size, seed)), np.ones(size, bool)
    returns, lengths, measures = np.zeros(size), np.zeros(size, int), [dict[str, float]()] * size
    seen, before, draws = [], _generator_state(envs), False
    while active.any() and lengths.max() < most:
        if active.all():
            seen.append(np.hstack([observations[x.name].reshape(size, -1) for x in spec.inputs]))
            draws = draws or (len(seen) < 20 and _generator_state(envs) != before)
        actions = random_moves(spec, observations, rng)
        step = envs.step(actions if spec.action_parts else actions["action"], active)
        observations, returns, lengths = step.observations, returns + step.rewards, lengths + active
        measures = [step.measures.get(n, x) for n, x in enumerate(measures)]
        active = active & ~(step.terminated | step.truncated)
    return Played(returns, np.where(active, 0, lengths), measures, np.array(seen), draws)


def _useful_scale(pair: EnvBatch, widest: Played, limits: list[Limit], end: float) -> float | None:
    """The widest random actions that cost at most twice what the best do, if those are narrow."""
    action = pair.spec.action
    if action.kind != "box" or not action.is_bounded:
        return None
    width = float(np.ptp(action.bounds(), axis=0).max()) / 2
    played = {width: widest, 0.0: random_episodes(pair, 0, 0, _LONGEST_EPISODE)}
    wide, still = (x.returns.mean() for x in played.values())
    if wide >= still - 4 * abs(still) or (not still and width <= 1):  # Bounds of 1 are meant.
        return None
    for scale in width * 10 ** -np.arange(0.5, 6.5, 0.5):
        if time.monotonic() < end:
            played[scale] = random_episodes(pair, 0, scale, _LONGEST_EPISODE)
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


def _has_luck(pair: EnvBatch, first: Played, scale: float | None, end: float) -> bool:
    """Groups compare copies step by step, so their episodes must keep in step."""
    played = [first]
    while True:
        lengths = played[-1].lengths
        if not _SHORTEST_EPISODE <= lengths.min() >= 0.8 * lengths.max():
            return False
        if len(played) == 2 and (first.draws_as_it_goes or _shows_outside_world(*played)):
            return bool(np.ptp([x.returns for x in played]))
        # Where a start alone is the luck, replay learns continuous actions sooner.
        if len(played) == 2 and (not pair.spec.choices or not np.ptp([x.returns for x in played])):
            return False
        if len(played) == _PAIRS or (len(played) > 2 and time.monotonic() > end):
            returns = np.array([x.returns for x in played])
            return bool(returns.var(axis=1, ddof=1).mean() < 0.5 * returns.var(ddof=1))
        played.append(random_episodes(pair, len(played), scale, _LONGEST_EPISODE))


def _shows_outside_world(first: Played, second: Played) -> bool:
    """Whether a number follows time and the seed, and not the actions, as a price does."""
    steps = min(len(first.seen), len(second.seen))
    own, other = first.seen[:steps].astype(float), second.seen[:steps].astype(float)
    is_shared = (own[:, 0] == own[:, 1]).all(axis=0) & (other[:, 0] == other[:, 1]).all(axis=0)
    return bool((is_shared & (np.ptp(own[:, 0] - other[:, 0], axis=0) > 0)).any())


def _generator_state(envs: Any) -> Any:
    first = getattr(envs, "envs", [None])[0]
    generator = getattr(getattr(first, "unwrapped", None), "_np_random", None)
    return copy.deepcopy(getattr(getattr(generator, "bit_generator", None), "state", None))
