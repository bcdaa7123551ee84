"""From a config to an agent and its collector. This module does not import TensorFlow."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfrl.agents.registry import agent_class
from tfrl.agents.rewards import RewardTransform
from tfrl.config.config import Config
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.envs.batch import EnvBatch
from tfrl.envs.build import build_envs
from tfrl.envs.build_games import build_games
from tfrl.experience.collector import Collector
from tfrl.experience.game_collector import GameCollector
from tfrl.system import runtime, seeds

if TYPE_CHECKING:
    from tfrl.agents.protocol import Agent
    from tfrl.compiling.compiler import Compiler
    from tfrl.networks.policy import LivePolicy

# Below this, waking a second thread takes longer than the work that it would take over.
_PRODUCTS_WORTH_THREADS = 10_000_000


class Learner(NamedTuple):
    agent: "Agent"
    policy: "LivePolicy"
    rng: np.random.Generator
    compiler: "Compiler"
    others: tuple["Learner", ...] = ()
    """In a game whose seats differ in their spaces: those of the further groups."""

    @property
    def everyone(self) -> list["Learner"]:
        return [self, *self.others]

    def value_scales(self) -> dict[str, list[float]]:
        """For a checkpoint's info, so that loading a policy needs no other part."""
        return {"value_scales": [each.policy.value_scale() for each in self.everyone]}

    def state(self) -> dict[str, Any]:
        states = enumerate(each.agent.state() for each in self.everyone)
        return {part_name(name, n): x for n, state in states for name, x in state.items()}


def part_name(name: str, group: int) -> str:
    return f"{name}@{group}" if group else name


class EnvShard(NamedTuple):
    """Environments that are ready for their first step."""

    envs: EnvBatch
    observations: Observations
    rng: np.random.Generator


def start_tensorflow_for(config: Config, spec: EnvSpec) -> None:
    run, is_dense = config.run, all(map(config.options.is_dense, spec.groups))
    # Moving a small batch to a GPU costs more than a dense network's arithmetic.
    device = run.device or ("cpu" if is_dense and not run.gpu_memory_fraction else None)
    threads = run.threads or network_threads(config, spec)
    tuning = {"onednn": not is_dense, "has_soap": config.options.optimizer == "soap"}
    runtime.start_tensorflow(threads, device, run.gpu_memory_fraction, **tuning)


def network_threads(config: Config, spec: EnvSpec) -> int:
    options, cores = config.options, runtime.cpu_count()
    if not options.is_dense(spec):
        return cores
    if options.products_per_batch(spec) < _PRODUCTS_WORTH_THREADS:
        return 1
    # An overlapped update has only the cores that the environments leave.
    return max(1, cores // 2) if config.run.overlap else cores


def build_agent(config: Config, spec: EnvSpec) -> Learner:
    compiler, rng = _compiler(config, spec), seeds.generator(config.seed, seeds.Purpose.LEARNING)
    with seeds.own_globals(config.seed, seeds.Purpose.WEIGHTS):
        agents = [agent_class(config.agent)(x, config.options, rng, compiler) for x in spec.groups]
    if config.run.xla is None:
        compiler.xla = all(_gains_from_xla(config, agent.policy) for agent in agents)
    first, *others = (
        Learner(agent, _live(config, agent.policy, compiler, None), rng, compiler)
        for agent in agents
    )
    for each in (first, *others):
        for part in each.agent.state().values():
            if isinstance(part, RewardTransform):
                each.policy.value_scale = partial(getattr, part, "scale")
    return first._replace(others=tuple(others))


def build_policy(config: Config, spec: EnvSpec, sampling_seed: int | None = None) -> "LivePolicy":
    """For a process that only acts: no critics, optimisers or replay, if the agent allows it."""
    compiler, kind = _compiler(config, spec), agent_class(config.agent)
    with seeds.own_globals(config.seed, seeds.Purpose.WEIGHTS):
        if "make_policy" in vars(kind):  # An inherited one may not be what a subclass acts with.
            model = kind.make_policy(spec, config.options)
        else:
            model = kind(spec, config.options, np.random.default_rng(0), compiler).policy
    return _live(config, model, compiler, sampling_seed)


def _compiler(config: Config, spec: EnvSpec) -> "Compiler":
    start_tensorflow_for(config, spec)
    from tfrl.compiling.compiler import Compiler

    return Compiler(config.run.eager, bool(config.run.xla))


def _gains_from_xla(config: Config, model: Any) -> bool:
    from keras.src.trainers.trainer import model_supports_jit

    if not model_supports_jit(model):
        return False
    if runtime.has_gpu():  # There XLA finds SOAP's axes by thousands of small passes.
        return config.options.optimizer != "soap"
    # XLA fuses dense updates well, but its CPU convolutions are much slower than oneDNN's.
    return not model.has_convolutions


def _live(config: Config, model: Any, compiler: "Compiler", seed: int | None) -> "LivePolicy":
    from tfrl.networks.policy import LivePolicy

    if ":" in config.agent or config.options.has_own_network:
        model.require_known_variables()
    return LivePolicy(model, compiler, np.random.default_rng(seed))


def start_shard(config: Config, rng: np.random.Generator, shards: int = 1) -> EnvShard:
    """One of `shards` even shares of the environments. It needs no TensorFlow."""
    options = config.options
    # Each shard may use every core, to fill the time in which another waits for its actions.
    threads = config.run.threads or runtime.cpu_count()
    envs = build_envs(
        replace(config.env, tracked=[x.key for x in config.run.limits]),
        options.num_envs // shards,
        pausable=options.whole_episodes,
        threads=threads,
        processes=config.run.env_processes,
    )
    try:
        observations = envs.reset(seeds.environment_seeds(rng, envs.size))
    except BaseException:
        envs.close()
        raise
    return EnvShard(envs, observations, rng)


def game_collector_of(config: Config, learner: Learner, rng: np.random.Generator) -> GameCollector:
    from tfrl.networks.policy import Explorer

    game, processes = learner.policy.spec.game, config.run.env_processes
    games = build_games(config.env, config.options.num_envs, game, processes=processes)
    try:
        return GameCollector(games, [Explorer(each.policy) for each in learner.everyone], rng)
    except BaseException:
        games.close()
        raise


def collector_of(shard: EnvShard, policy: "LivePolicy") -> Collector:
    from tfrl.networks.policy import Explorer

    explorer = Explorer(policy)
    return Collector(
        shard.envs,
        explorer,
        shard.rng,
        observations=shard.observations,
        before_rollout=explorer.begin,
    )
