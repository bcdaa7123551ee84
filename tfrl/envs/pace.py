"""How long a simulator's step takes, and whether processes would make it quicker."""

import statistics
import time
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np

from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.core.errors import InputError, RunError
from tfrl.envs.batch import EnvBatch
from tfrl.envs.build import build_envs
from tfrl.envs.games.traits import random_moves
from tfrl.envs.process_batch import ProcessBatch
from tfrl.system import imports, runtime, seeds

SLOW_STEP = 1e-3
"""Seconds. Below this, talking to a process costs much of what it saves."""
MOST_PROCESSES = 32
_STEPS, _SECONDS, _MOST_TRIED, _USUAL_EPISODE = 15, 0.2, 8, 100


class Pace(NamedTuple):
    seconds: float = 0.0
    """Of one step in one environment, with its share of a reset; 0 if that is not known."""
    processes: int = 0
    """How many can step at once with little loss, if they are safe to use."""
    obstacle: str = ""
    """Why they are not."""


class _Timed(NamedTuple):
    seconds: float
    is_busy: bool
    trace: list[bytes]


def pace_of(config: EnvConfig, spec: EnvSpec, may_spread: bool) -> Pace:
    """Only processes that leave every result as it is count as safe."""
    if spec.game or spec.capabilities & {"threads", "vector"}:
        return Pace()
    with suppress(InputError, RunError), seeds.own_globals(0):  # Training will say what is wrong.
        with closing(build_envs(config, 1)) as envs:
            alone = _timed(envs, _STEPS, _SECONDS)
        if alone.seconds < SLOW_STEP or not may_spread or config.single_instance:
            return Pace(alone.seconds)
        return Pace(alone.seconds, *_spread(config, alone))
    return Pace()


def _spread(config: EnvConfig, alone: _Timed) -> tuple[int, str]:
    if not all(map(imports.is_importable, [config.id, *config.wrappers])):
        return 0, "Processes could share the work, if it were in a module."
    cores = runtime.cpu_count()
    tried = min(2 * cores, _MOST_TRIED)
    try:
        with closing(ProcessBatch(config, tried, tried)) as envs:
            together, size = _timed(envs, len(alone.trace)), envs.bytes_of_a_process()
    except (InputError, RunError) as error:
        return 0, f"It does not run in {tried} processes: {str(error).rstrip('.')}."
    if together.trace != alone.trace:  # It has global generators, or its copies share a file.
        return 0, (
            "A seed plays differently in other processes, so it gets none. If its copies cannot "
            "disturb each other, --env-processes is quicker."
        )
    gain = tried * alone.seconds / together.seconds
    most = cores if alone.is_busy else MOST_PROCESSES
    count = most if gain > 0.7 * tried else min(most, round(gain))
    import psutil  # The client-only install lacks it.

    # A quarter of the memory, since evaluation has as many again.
    count = min(count, MOST_PROCESSES, psutil.virtual_memory().total // (8 * size))
    return count if count > 1 else 0, ""


def _timed(envs: EnvBatch, steps: int, seconds: float = np.inf) -> _Timed:
    """The first environment plays alike in any batch, and the others do not."""
    spec, times, trace = envs.spec, list[float](), []
    observations, (rng, others) = (
        envs.reset(np.arange(envs.size)),
        map(np.random.default_rng, (0, 1)),
    )
    began = time.process_time()
    while len(times) < steps and (len(times) < 3 or sum(times) < seconds):
        actions = random_moves(spec, observations, others)
        for name, x in random_moves(spec, observations, rng, is_shared=True).items():
            actions[name][0] = x[0]
        start = time.perf_counter()
        step = envs.step(actions if spec.action_parts else actions["action"])
        times.append(time.perf_counter() - start)
        observations = step.observations
        trace.append(b"".join(x[0].tobytes() for x in [step.rewards, *observations.values()]))
    start = time.perf_counter()
    envs.reset(np.arange(envs.size))
    reset = time.perf_counter() - start
    # The median, since a first step may compile or connect.
    each = statistics.median(times) + reset / (spec.time_limit or _USUAL_EPISODE)
    return _Timed(each, time.process_time() - began > (sum(times) + reset) / 2, trace)
