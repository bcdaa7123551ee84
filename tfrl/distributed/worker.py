"""A collector in another process, with a copy of the policy. Ray and the store both run it."""

from dataclasses import replace
from typing import Any

import numpy as np

from tfrl.config.builder import build_policy, collector_of, start_shard
from tfrl.config.config import Config
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import RunError
from tfrl.experience.rollout import Request, Rollout
from tfrl.system import seeds

MIN_CHUNK_STEPS = 256


class Worker:
    def __init__(self, config: Config, spec: EnvSpec, rng: np.random.Generator) -> None:
        config = config.for_spec(spec)
        policy = build_policy(config, spec)
        self._model = policy.model
        seeds.seed_globals(rng.spawn(1)[0])
        self._collector = collector_of(start_shard(config, rng), policy)
        self._num_envs = config.options.num_envs
        self._version = 0

    def set_weights(self, weights: list[np.ndarray], version: int) -> None:
        if [x.shape for x in weights] != [tuple(x.shape) for x in self._model.weights]:
            raise RunError("The network here is not the learner's. Give both the same code.")
        self._model.set_weights(weights)
        self._version = version

    def collect(self, request: Request) -> Rollout:
        if not request.on_policy:
            # A round trip for every step would be all overhead. The learner then owes more updates.
            request = replace(request, steps=max(request.steps, MIN_CHUNK_STEPS // self._num_envs))
        rollout = self._collector.collect(request)
        rollout.policy_version = np.array(self._version, np.int64)
        return rollout

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        return self._collector.envs.call(method, args, keywords)

    def close(self) -> None:
        self._collector.close()
