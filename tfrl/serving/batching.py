"""Gathering the requests that arrive while a model is busy into its next call."""

import threading
from collections.abc import Callable
from concurrent.futures import Future

import numpy as np

from tfrl.core import Observations, batch_size

_MOST_ROWS = 256


class Batcher:
    """Whoever finds a lane free runs all that is waiting. So a lone caller never waits."""

    def __init__(self, run: Callable[[Observations], Observations], lanes: int) -> None:
        self._run, self._free_lanes = run, lanes
        self._lock = threading.Lock()
        self._waiting: list[tuple[Observations, Future[Observations | None]]] = []

    def __call__(self, inputs: Observations) -> Observations:
        if batch_size(inputs) >= _MOST_ROWS:
            return self._run(inputs)
        turn: Future[Observations | None] | None = None
        with self._lock:
            if self._free_lanes:
                self._free_lanes -= 1
            else:
                self._waiting.append((inputs, turn := Future()))
        # What a waiting request gets is its answer, or None: the lane, to run the next batch in.
        if turn and (outputs := turn.result()) is not None:
            return outputs
        try:
            return self._run_with_those_waiting(inputs)
        finally:
            with self._lock:
                if self._waiting:
                    self._waiting.pop(0)[1].set_result(None)
                else:
                    self._free_lanes += 1

    def _run_with_those_waiting(self, inputs: Observations) -> Observations:
        others, ends = [], [batch_size(inputs)]
        with self._lock:
            while self._waiting and ends[-1] < _MOST_ROWS:
                others.append(self._waiting.pop(0))
                ends.append(ends[-1] + batch_size(others[-1][0]))
        if not others:
            return self._run(inputs)
        try:
            joined = {
                k: np.concatenate([x, *(each[k] for each, _ in others)]) for k, x in inputs.items()
            }
            outputs = self._run(joined)
        except Exception as error:
            for _, turn in others:
                turn.set_exception(error)
            raise
        for (_, turn), start, end in zip(others, ends, ends[1:], strict=False):
            turn.set_result({name: x[start:end] for name, x in outputs.items()})
        return {name: x[: ends[0]] for name, x in outputs.items()}
