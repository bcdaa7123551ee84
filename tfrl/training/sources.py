"""Choosing and opening a run's source of experience."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tfrl import seeds
from tfrl.assembly import Built, build_agent, build_collector
from tfrl.config.resolve import Config
from tfrl.core import EnvSpec
from tfrl.experience.source import LocalSource, OverlappedSource, Source


def open_source(config: Config, spec: EnvSpec, learner: Built, run_id: str, step: int) -> Source:
    run, model = config.run, learner.agent.policy
    if run.store:
        from tfrl.distributed.store_source import StoreSource

        return StoreSource(config, spec, model, run_id, step)
    if run.workers or run.ray:
        from tfrl.distributed.ray_source import RaySource

        return RaySource(config, spec, model, step)
    # Keyed by the step, so that a resumed run does not replay its first episodes.
    rng = seeds.generator(config.seed, seeds.Purpose.COLLECTING, step)
    if not run.overlap:
        return LocalSource(build_collector(config, learner, rng))
    copy, lanes = build_agent(config, spec), _lanes(config, spec)
    build = partial(build_collector, config, copy, lanes=lanes)
    # Emulators are slow to start, so their lanes start together.
    with ThreadPoolExecutor(lanes) as pool:
        collectors = list((pool.map if lanes > 1 else map)(build, rng.spawn(lanes)))
    return OverlappedSource(collectors, _weight_copier(learner, copy))


def _weight_copier(source: Built, target: Built) -> Callable[[], Any]:
    """One call for all the weights, since every core waits for it."""
    from tfrl.networks.optimizer import move_towards  # It imports TensorFlow, now configured.

    def copy() -> list[Any]:
        move_towards(target.agent.policy.weights, source.agent.policy.weights, tau=1)
        return [0]  # A compiled call needs an output.

    return target.compiler.acting(copy)


def _lanes(config: Config, spec: EnvSpec) -> int:
    """Two where one half of the games can be emulated while the other's actions are chosen.

    Environments in Python hold the GIL, and need not be safe in two threads.
    """
    options = config.options
    return 2 if spec.is_atari and not options.whole_episodes and options.num_envs % 2 == 0 else 1
