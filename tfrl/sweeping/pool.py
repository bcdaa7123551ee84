"""Running jobs side by side, in warm local processes or on Ray."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from tfrl import children
from tfrl.sweeping.job import Job, Result, run_job

_SAVING_SECONDS = 30


class Pool:
    """Takes a job from an iterator only when a place is free, so that it can depend on results."""

    def __init__(self, jobs: int, ray_address: str | None = None) -> None:
        self._size = jobs
        self._children: list[Any] = []
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._ray: Any = None
        self._started_ray = False
        if ray_address:
            from tfrl.distributed.ray_cluster import connect, worker_environment

            address = None if ray_address == "local" else ray_address
            self._ray, self._started_ray = connect(address, jobs)
            limits = {"runtime_env": {"env_vars": worker_environment(address)}, "max_retries": 0}
            self._remote = self._ray.remote(run_job).options(num_cpus=1, **limits)

    def results(self, jobs: Iterator[Job]) -> Iterator[tuple[Job, Result]]:
        done: queue.SimpleQueue[tuple[Job, Result]] = queue.SimpleQueue()
        under_way = 0
        while True:
            while under_way < self._size and (job := next(jobs, None)):
                threading.Thread(
                    target=lambda x: done.put((x, self._run(x))), args=[job], daemon=True
                ).start()
                under_way += 1
            if not under_way:
                return
            with suppress(queue.Empty):  # With no time limit, Windows would not hear Ctrl-C.
                finished = done.get(timeout=1)
                under_way -= 1
                yield finished

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        for child in self._children:
            child.terminate()  # A run under way saves first.
        children.stop(self._children, _SAVING_SECONDS)
        if self._started_ray:
            self._ray.shutdown()

    def _run(self, job: Job) -> Result:
        result: Result
        try:
            if self._ray:
                result = self._ray.get(self._remote.remote(job))
                return result
            try:
                child = self._idle.get_nowait()
            except queue.Empty:
                self._children.append(child := children.start("tfrl.sweeping.job"))
            children.send(child.stdin, job)
            result, _ = children.receive(child.stdout)
        except Exception as error:  # The end of a pipe, or one of Ray's own errors.
            return {"state": "failed", "scores": [], "error": f"Its process died ({error!r:.200})."}
        self._idle.put(child)
        return result
