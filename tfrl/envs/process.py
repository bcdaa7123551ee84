"""The program that holds one share of the environments or games, and calls their methods."""

from contextlib import ExitStack, closing
from typing import IO, Any

import numpy as np

from tfrl.core.env_spec import EnvConfig
from tfrl.core.errors import InputError, RunError, as_data
from tfrl.envs.build import build_envs
from tfrl.envs.build_games import build_games
from tfrl.envs.calling import packed, unpacked
from tfrl.system import seeds, subprocesses


def _serve(orders: IO[bytes], replies: IO[bytes]) -> None:
    """The first order builds them. One that fails is explained, and the process lives on."""
    envs: Any = None
    with ExitStack() as stack:
        while True:
            method, *args = unpacked(*subprocesses.receive(orders))
            try:
                if envs is None:
                    config, size, seed = args
                    seeds.seed_globals(np.random.default_rng(seed))
                    build = build_games if method == "games" else build_envs
                    envs = stack.enter_context(closing(build(EnvConfig(**config), size)))
                    spec = envs.spec.spec_of(0) if method == "games" else envs.spec
                    reply = packed([spec.to_json(), [*spec.capabilities], envs.frames_per_second])
                else:
                    reply = packed(getattr(envs, method)(*args))
            except (InputError, RunError) as error:
                reply = ["error", as_data(error)], {}
            subprocesses.send(replies, *reply)


if __name__ == "__main__":
    subprocesses.serve(_serve)
