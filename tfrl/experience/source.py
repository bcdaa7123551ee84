"""Where the next rollout comes from."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

import numpy as np

from tfrl.experience.collector import Collector
from tfrl.experience.rollout import Request, Rollout


class Source(Protocol):
    def collect(self, request: Request) -> Rollout | None:
        """The next rollout, or None after a short wait, so that the caller can stay responsive."""
        ...

    def learned(self, step: int) -> dict[str, float]:
        """Hear that the last rollout is learned, and return the source's own metrics."""
        ...

    def close(self, finished: bool) -> None: ...


class Weights(Protocol):
    def get_weights(self) -> list[np.ndarray]: ...

    def set_weights(self, weights: list[np.ndarray]) -> None: ...


class LocalSource:
    """Collects in this process, with the very policy that learns."""

    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def collect(self, request: Request) -> Rollout:
        return self._collector.collect(request)

    def learned(self, step: int) -> dict[str, float]:
        return {}

    def close(self, finished: bool) -> None:
        self._collector.close()


class OverlappedSource(LocalSource):
    """Collects the next rollout in a thread while the caller learns from this one.

    The thread acts with a copy of the policy that changes only between rollouts, so the run
    stays repeatable. The data is one update old, which its log-probabilities account for.
    """

    def __init__(self, collector: Collector, refresh_copy: Callable[[], None]) -> None:
        super().__init__(collector)
        self._refresh_copy = refresh_copy
        self._thread = ThreadPoolExecutor(1, "tfrl-collector")
        self._next: Future[Rollout] | None = None

    def collect(self, request: Request) -> Rollout:
        rollout = (self._next or self._start(request)).result()
        self._next = self._start(request)
        return rollout

    def close(self, finished: bool) -> None:
        self._collector.interrupt()
        self._thread.submit(self._collector.close)
        # After an interrupt or a failure, an environment that hangs must not hold up the exit.
        self._thread.shutdown(wait=finished)

    def _start(self, request: Request) -> Future[Rollout]:
        self._refresh_copy()
        return self._thread.submit(self._collector.collect, request)
