"""Running jobs side by side, in warm local processes or on Ray."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tfrl.config.builder import network_threads
from tfrl.config.config import Config
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import RunError, as_data
from tfrl.experiments.job import Job, Result, run_job
from tfrl.system import runtime, subprocesses

_SAVING_SECONDS = 30


def gpus_for(config: Config, spec: EnvSpec) -> list[str]:
    """The GPUs that such runs would use."""
    run = config.run
    wants_gpu = run.gpu_memory_fraction or not config.options.is_dense(spec)
    return runtime.gpu_ids() if run.device == "gpu" or (wants_gpu and not run.device) else []


def shared_values(config: Config, spec: EnvSpec, jobs: int) -> dict[str, Any]:
    """Runs that go side by side share the cores, and none takes more than it would alone."""
    values = config.to_values()
    if config.run.env_processes and "env_processes" not in config.by_hand:  # Memory holds two sets.
        values["env_processes"] = max(1, config.run.env_processes * 2 // max(2, jobs))
    if jobs == 1 or config.run.threads:
        return values
    threads = max(1, runtime.cpu_count() // jobs)
    if "threads" not in spec.capabilities:
        threads = min(threads, network_threads(config, spec))
    return values | {"threads": threads}


class Pool:
    """Takes a job from an iterator only when a place is free, so that it can depend on results."""

    def __init__(self, jobs: int, gpus: list[str], ray_address: str | None = None) -> None:
        self._size, self._gpus = jobs, gpus
        self._children: dict[int, Any] = {}
        self._ray: Any = None
        self._started_ray = False
        if ray_address:
            from tfrl.distributed.ray_cluster import connect, worker_environment

            address = None if ray_address == "local" else ray_address
            self._ray, self._started_ray = connect(address, jobs)
            limits = {"runtime_env": {"env_vars": worker_environment(address)}, "max_retries": 0}
            self._remote = self._ray.remote(run_job).options(num_cpus=1, **limits)

    def results(self, jobs: Iterator[Job]) -> Iterator[tuple[Job, Result]]:
        done: queue.SimpleQueue[tuple[int, Job, Result]] = queue.SimpleQueue()
        free = list(reversed(range(self._size)))

        def work(place: int, job: Job) -> None:
            done.put((place, job, self._run(place, job)))

        while True:
            while free and (job := next(jobs, None)):
                # Here, and not in the thread, so that none can start after a Ctrl-C.
                self._start_child(place := free.pop())
                threading.Thread(target=work, args=[place, job], daemon=True).start()
            if len(free) == self._size:
                return
            with suppress(queue.Empty):  # With no time limit, Windows would not hear Ctrl-C.
                place, job, result = done.get(timeout=1)
                free.append(place)
                yield job, result

    def close(self) -> None:
        alive = list(self._children.values())
        for child in alive:
            subprocesses.interrupt(child)  # A run under way saves first.
        subprocesses.stop(alive, _SAVING_SECONDS)
        if self._started_ray:
            self._ray.shutdown()

    def _start_child(self, place: int) -> None:
        if not self._ray and place not in self._children:
            gpus = self._gpus
            own = {"CUDA_VISIBLE_DEVICES": gpus[place % len(gpus)]} if gpus else {}
            self._children[place] = subprocesses.start("tfrl.experiments.job", **own)

    def _run(self, place: int, job: Job) -> Result:
        result: Result
        try:
            if self._ray:
                result = self._ray.get(self._remote.remote(job))
            else:
                subprocesses.send(self._children[place].stdin, job)
                result, _ = subprocesses.receive(self._children[place].stdout)
        except Exception as error:  # The end of a pipe, or one of Ray's own errors.
            if dead := self._children.pop(place, None):
                subprocesses.stop([dead])
            return {
                "state": "failed",
                "scores": [],
                **as_data(RunError(f"Its process died ({error!r:.200}).")),
            }
        return result
