"""Environments or games that are shared out among local processes, each running `process.py`."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

import numpy as np

from tfrl.core.env_spec import Actions, EnvConfig, EnvSpec, Observations
from tfrl.core.errors import InputError, RunError, from_data
from tfrl.envs.batch import Step
from tfrl.envs.calling import packed, unpacked
from tfrl.envs.games.batch import Moves, Turns
from tfrl.system import subprocesses

log = logging.getLogger(__name__)

_PROGRAM = "tfrl.envs.process"
_WARN_AFTER_SECONDS = 30.0
_KILL_AFTER_SECONDS = 5.0
_WATCH_EVERY_SECONDS = 0.25

stopping = threading.Event()
"""Set while a run is being interrupted. A process that keeps it waiting is then killed."""


_spares: list[Any] = []


@contextmanager
def started_early(count: int) -> Iterator[None]:
    """So that they import Python's modules while this process does something else."""
    _spares.extend(children := [subprocesses.start(_PROGRAM) for _ in range(count)])
    try:
        yield
    finally:
        unused = [x for x in children if x in _spares]
        _spares[:] = [x for x in _spares if x not in unused]
        subprocesses.stop(unused)


class ProcessDied(RunError):
    """Nothing is wrong with what has been learned, so the run saves it."""


class _Processes:
    def __init__(self, kind: str, config: EnvConfig, size: int, processes: int) -> None:
        self._name, self.size = config.id, size
        edges = np.linspace(0, size, min(processes, size) + 1).round().astype(int).tolist()
        self._shares = [slice(*pair) for pair in pairwise(edges)]
        self._children = [
            _spares.pop(0) if _spares else subprocesses.start(_PROGRAM) for _ in self._shares
        ]
        self._awaited: tuple[int, float] | None = None
        self._has_killed, self._closed = False, threading.Event()
        threading.Thread(target=self._watch, name="tfrl-watchdog", daemon=True).start()
        # From the global generator, which a run seeds, so that the children's differ and repeat.
        seed = random.getrandbits(62)
        try:
            plans = [(kind, asdict(config), x.stop - x.start, seed + x.start) for x in self._shares]
            spec, capabilities, self.frames_per_second = self._ask(plans)[0]
        except BaseException:
            self.close()
            raise
        self._spec = replace(EnvSpec.from_json(spec), capabilities=frozenset(capabilities))

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        replies = self._ask([("call", method, args, keywords)] * len(self._children))
        return [result for reply in replies for result in reply]

    def bytes_of_a_process(self) -> int:
        import psutil  # The client-only install lacks it.

        return int(psutil.Process(self._children[0].pid).memory_info().rss)

    def render(self) -> np.ndarray:
        raise InputError("Environments in other processes cannot be recorded.")

    def close(self) -> None:
        self._closed.set()
        subprocesses.stop(self._children)

    def _describe(self, index: int) -> str:
        rows = self._shares[index]
        return (
            f"Process {self._children[index].pid}, which steps environments {rows.start} to "
            f"{rows.stop - 1} of {self._name},"
        )

    def _watch(self) -> None:
        """In a thread, since reading a pipe has no time limit on every system."""
        patience = _WARN_AFTER_SECONDS
        while not self._closed.wait(_WATCH_EVERY_SECONDS):
            if (awaited := self._awaited) is None:
                continue
            index, seconds = awaited[0], time.monotonic() - awaited[1]
            if stopping.is_set() and seconds > _KILL_AFTER_SECONDS:
                self._has_killed = True
                self._children[index].kill()
            elif seconds > patience:
                patience *= 2
                log.warning(
                    "%s has not answered for %d s. If it hangs, press Ctrl-C to save and stop.",
                    self._describe(index), seconds,
                )  # fmt: skip

    def _ask(self, orders: list[Any]) -> list[Any]:
        """An order is a method and its arguments. All are sent first, to be done at one time."""
        replies = []
        try:
            for index, child in enumerate(self._children):
                subprocesses.send(child.stdin, *packed(orders[index]))
            for index, child in enumerate(self._children):
                self._awaited = index, time.monotonic()
                replies.append(subprocesses.receive(child.stdout))
        except (EOFError, OSError):
            fate = f"died with status {child.wait()}. It may have crashed, or run out of memory."
            if self._has_killed:
                fate = "did not answer, and was killed so that the run could stop."
            raise ProcessDied(f"{self._describe(index)} {fate}") from None
        finally:
            self._awaited = None
        for (kind, content), _ in replies:
            if kind == "error":
                raise from_data(content)
        return [unpacked(*reply) for reply in replies]


class ProcessBatch(_Processes):
    can_pause = True

    def __init__(self, config: EnvConfig, size: int, processes: int) -> None:
        super().__init__("envs", config, size, processes)
        self.spec = self._spec

    def reset(self, seeds: np.ndarray) -> Observations:
        observations: Observations = _joined(self._ask([("reset", seeds[x]) for x in self._shares]))
        return observations

    def step(self, actions: Actions, active: np.ndarray | None = None) -> Step:
        orders = [("step", _rows(actions, x), _rows(active, x)) for x in self._shares]
        steps = [Step(*reply) for reply in self._ask(orders)]
        last, measures = dict[int, Any](), dict[int, Any]()
        for rows, step in zip(self._shares, steps, strict=True):
            last |= {rows.start + index: x for index, x in step.last_observations.items()}
            measures |= {rows.start + index: x for index, x in step.measures.items()}
        seen, rewards, terminated, truncated = map(
            _joined, zip(*(x[:4] for x in steps), strict=True)
        )
        changes = None if steps[0].changes is None else _joined([x.changes for x in steps])
        return Step(seen, rewards, terminated, truncated, last, measures=measures, changes=changes)


class GameProcesses(_Processes):
    def __init__(self, config: EnvConfig, size: int, processes: int) -> None:
        super().__init__("games", config, size, processes)
        assert self._spec.game is not None
        self.spec = self._spec.game

    def reset(self, seeds: np.ndarray) -> list[Turns]:
        return self._turns([("reset", seeds[x]) for x in self._shares])

    def step(self, moves: Moves, restart: bool) -> list[Turns]:
        ends = self._movers.cumsum(axis=0)
        shares = (map(slice, *bounds) for bounds in zip(ends - self._movers, ends, strict=True))
        return self._turns([("step", list(map(_rows, moves, x)), restart) for x in shares])

    def _turns(self, orders: list[Any]) -> list[Turns]:
        replies = [
            [
                Turns([(rows.start + n, seat) for n, seat in places], *rest)
                for places, *rest in reply
            ]
            for rows, reply in zip(self._shares, self._ask(orders), strict=True)
        ]
        self._movers = np.array([[len(x.movers) for x in reply] for reply in replies])
        return [Turns(*map(_joined, zip(*x, strict=True))) for x in zip(*replies, strict=True)]


def _rows(values: Any, rows: slice) -> Any:
    if isinstance(values, dict):
        return {name: x[rows] for name, x in values.items()}
    return None if values is None else values[rows]


def _joined(parts: Any) -> Any:
    if isinstance(parts[0], dict):
        return {name: np.concatenate([x[name] for x in parts]) for name in parts[0]}
    return [y for x in parts for y in x] if isinstance(parts[0], list) else np.concatenate(parts)
