"""The program that steps one share of a `ProcessBatch`. It ends when its parent does."""

import os
import sys
import threading
import time
import traceback
from contextlib import closing, suppress
from typing import IO

import numpy as np

from tfrl import seeds
from tfrl.core import EnvConfig
from tfrl.envs import pipes
from tfrl.envs.build import build_envs
from tfrl.errors import InputError, RunError
from tfrl.stored import from_json


def _serve(orders: IO[bytes], replies: IO[bytes]) -> None:
    plan, _ = pipes.receive(orders)
    seeds.seed_globals(np.random.default_rng(plan["seed"]))
    with closing(build_envs(from_json(EnvConfig, plan["config"]), plan["size"])) as envs:
        spec = envs.spec
        facts = {"spec": spec.to_json(), "capabilities": list(spec.capabilities)}
        pipes.send(replies, facts | {"frames_per_second": envs.frames_per_second})
        while True:
            order, given = pipes.receive(orders)
            if order == "reset":
                pipes.send(replies, None, envs.reset(given["seeds"]))
                continue
            step = envs.step(given if spec.action_parts else given["action"], given["active"])
            arrays = {name: getattr(step, name) for name in ("rewards", "terminated", "truncated")}
            for index, last in step.last_observations.items():
                arrays |= {f"{index}/{name}": np.asarray(x) for name, x in last.items()}
            pipes.send(replies, list(step.measures.items()), arrays | step.observations)


def _outlive_no_one(parent: int) -> None:
    """A step that hangs would never notice that the pipe has closed."""
    while os.name == "nt" or os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_outlive_no_one, args=[int(sys.argv[1])], daemon=True).start()
    # What an environment prints or reads must not land in the pipes.
    orders, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with suppress(EOFError, BrokenPipeError):
        try:
            _serve(orders, replies)
        except (InputError, RunError) as error:
            trace = error.__cause__ and "".join(traceback.format_exception(error.__cause__))
            is_input = isinstance(error, InputError)
            pipes.send(replies, {"error": str(error), "traceback": trace, "is_input": is_input})


if __name__ == "__main__":
    main()
