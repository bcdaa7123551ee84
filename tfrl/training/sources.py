"""Choosing and opening a run's source of experience."""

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
    copy = build_agent(config, spec)
    return OverlappedSource(
        build_collector(config, copy, rng),
        lambda: copy.agent.policy.set_weights(model.get_weights()),
    )
