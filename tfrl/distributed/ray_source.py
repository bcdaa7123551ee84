"""Synchronous collection on Ray workers: every rollout comes from the current weights."""

import copy
import itertools
import logging
from functools import cached_property
from typing import Any

import numpy as np

from tfrl.config.config import Config
from tfrl.config.network_files import with_contents
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, RunError, as_data, from_data
from tfrl.distributed.ray_cluster import connect, worker_environment
from tfrl.distributed.weights import WeightWatcher
from tfrl.distributed.worker import Worker
from tfrl.experience.rollout import Request, Rollout, side_by_side
from tfrl.experience.source import Weights
from tfrl.system import seeds

log = logging.getLogger(__name__)

_DEATHS_IN_A_ROW = 5


class _RemoteWorker:
    """Lives in a Ray actor. Failures are returned, so that they arrive without Ray's wrapping."""

    def __init__(
        self,
        values: dict[str, Any],
        networks: list[bytes],
        spec: EnvSpec,
        keys: tuple[int, ...],
        calls: list[Any],
    ) -> None:
        self._arguments = values, networks, spec, keys, calls

    def collect(
        self, request: Request, weights: list[np.ndarray] | None, version: int
    ) -> Rollout | dict[str, Any]:
        try:
            if weights is not None:
                self._worker.set_weights(weights, version)
            return self._worker.collect(request)
        except Exception as error:
            return as_data(error)

    def call(self, *call: Any) -> list[Any] | dict[str, Any]:
        try:
            return self._worker.call(*call)
        except Exception as error:
            return as_data(error)

    @cached_property
    def _worker(self) -> Worker:
        values, networks, spec, keys, calls = self._arguments
        config = with_contents(Config.from_values(values), networks).on_cpu(threads=1)
        worker = Worker(config, spec, seeds.generator(config.seed, seeds.Purpose.COLLECTING, *keys))
        for call in calls:  # Those that the worker it replaces had been given.
            worker.call(*call)
        return worker


class RaySource:
    def __init__(self, config: Config, spec: EnvSpec, model: Weights, step: int) -> None:
        self._ray, self._started_ray = connect(config.run.ray, config.run.workers)
        count = config.run.workers or max(1, int(self._ray.available_resources().get("CPU", 1)))
        if count > (cpus := self._ray.cluster_resources().get("CPU", 0)):
            log.warning("The cluster has %d CPUs for %d workers. Waiting for more.", cpus, count)
        actor_class = self._ray.remote(_RemoteWorker).options(
            num_cpus=1, num_gpus=0, runtime_env={"env_vars": worker_environment(config.run.ray)}
        )
        # Every worker ever started, replacements too, gets seeds of its own.
        births = itertools.count()
        self._calls: list[Any] = []
        networks = list(config.options.network_files.values())
        self._spawn = lambda: actor_class.remote(
            config.to_values(), networks, spec, (step, next(births)), self._calls
        )
        self._workers = [self._spawn() for _ in range(count)]
        self._watcher = WeightWatcher(model)
        self._weights_reference: Any = None
        self._versions = [0] * count
        self._pending: dict[Any, int] = {}
        self._rollouts: dict[int, Rollout] = {}
        self._deaths = [0] * count
        self._replaced = 0

    def collect(self, request: Request) -> Rollout | None:
        if not self._pending:
            if self._watcher.refresh():
                self._weights_reference = self._ray.put(self._watcher.weights)
            for index in range(len(self._workers)):
                self._ask(index, request)
        ready, _ = self._ray.wait(list(self._pending), num_returns=len(self._pending), timeout=0.5)
        for reference in ready:
            self._receive(self._pending.pop(reference), reference, request)
        if self._pending:
            return None
        return side_by_side([self._rollouts.pop(index) for index in range(len(self._workers))])

    def learned(self, step: int) -> dict[str, float]:
        return {"workers/replaced": self._replaced}

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        call, results = (method, args, keywords), []
        for index, reference in enumerate([x.call.remote(*call) for x in self._workers]):
            while (reply := self._reply(index, reference)) is None:
                reference = self._workers[index].call.remote(*call)
            results += reply
        self._calls.append(copy.deepcopy(call))
        return results

    def close(self, finished: bool) -> None:
        for worker in self._workers:
            self._ray.kill(worker)
        if self._started_ray:
            self._ray.shutdown()

    def _ask(self, index: int, request: Request) -> None:
        version = self._watcher.version
        weights = None if self._versions[index] == version else self._weights_reference
        self._versions[index] = version
        self._pending[self._workers[index].collect.remote(request, weights, version)] = index

    def _receive(self, index: int, reference: Any, request: Request) -> None:
        if (rollout := self._reply(index, reference)) is None:
            self._ask(index, request)
        else:
            self._rollouts[index] = rollout

    def _reply(self, index: int, reference: Any) -> Any:
        """None if the worker died. Another has then taken its place."""
        try:
            result = self._ray.get(reference)
        except self._ray.exceptions.RayTaskError as error:  # It lives, but Ray could not reply.
            raise InputError(
                f"Worker {index} cannot send its result ({error.cause!s:.200}). Return plain data."
            ) from None
        except self._ray.exceptions.RayError as error:
            self._deaths[index] += 1
            if self._deaths[index] >= _DEATHS_IN_A_ROW:
                message = f"Worker {index} died {_DEATHS_IN_A_ROW} times in a row: {error}"
                raise RunError(message) from None
            log.warning("Worker %d died, and is being replaced.", index)
            self._ray.kill(self._workers[index])
            self._workers[index], self._versions[index] = self._spawn(), 0
            self._replaced += 1
            return None
        if type(result) is dict:
            raise from_data(result, f"In worker {index}: ")
        self._deaths[index] = 0
        return result
