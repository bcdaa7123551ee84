"""Ray and MongoDB at work. Name the parts to run: scaling, ray-scores, store-scores, store-pong.

The store parts need mongod on the PATH. To keep Ray off the network, run this under
unshare -rn sh -c 'ip link set lo up && exec "$@"' sh
"""

import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
from harness import TFRL, points_of, running, steady_speed, tfrl

HERE = Path(__file__).parent


def scaling(scratch):
    def speed(env, workers, steps, *options):
        run = scratch / f"{env[:4]}-{workers}"
        options += ("--workers", workers, "--steps", steps, "--eval-every", 0, "--no-media")
        tfrl("train", "ppo", env, *options, "--run-dir", run, cwd=HERE)
        return steady_speed(run, steps // 4)

    one, eight = (speed("sleepy:Sleepy", n, 1536 * n, "--num-envs", 2) for n in (1, 8))
    print(f"5 ms a step: {one:.0f} steps/s on 1 worker, {eight:.0f} on 8: {eight / one:.1f} times.")
    for workers in (0, 1, 2):
        print(
            f"Pong, {workers} workers: {speed('PongNoFrameskip-v4', workers, 24_000):.0f} steps/s."
        )


def cartpole(scratch, route, agent, *options):
    run = scratch / f"{route}-{agent}"
    end = tfrl("train", agent, "CartPole-v1", "--seed", 1, "--run-dir", run, *options)
    score = tfrl("eval", run, "--episodes", 100, "--seed", 1_000_001)["mean_return"]
    print(f"{agent} through {route}: {score:.1f} after {end['steps']:,} steps.", flush=True)


def ray_scores(scratch):
    for agent in ("ppo", "dqn"):
        cartpole(scratch, "Ray", agent, "--workers", 2)


@contextmanager
def store_with_actors(scratch, name, count):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    folder, uri = scratch / f"mongo-{name}", f"mongodb://127.0.0.1:{port}"
    folder.mkdir()
    with ExitStack() as stack:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        mongod = stack.enter_context(
            running(["mongod", "--dbpath", folder, "--port", port], **quiet)
        )
        time.sleep(4)
        for _ in range(count):
            stack.enter_context(running([*TFRL, "actor", "--store", uri], **quiet))
        yield uri, psutil.Process(mongod.pid)


def store_scores(scratch):
    for agent in ("ppo", "dqn"):
        with store_with_actors(scratch, agent, 2) as (uri, _):
            cartpole(scratch, "MongoDB", agent, "--store", uri)


def store_pong(scratch):
    """karpathy-mlp until it wins, with the CPU time that each side spent on a step."""
    run = scratch / "pong"
    with store_with_actors(scratch, "pong", 2) as (uri, mongod):
        before = psutil.Process().cpu_times()
        options = ["--store", uri, "--seed", 1, "--stop-at", 1, "--threads", 1, "--run-dir", run]
        end = tfrl("train", "reinforce", "PongNoFrameskip-v4", "--preset", "karpathy-mlp", *options)
        learner, store = psutil.Process().cpu_times(), sum(mongod.cpu_times()[:2])
    everyone = psutil.Process().cpu_times()
    costs = {
        "learner": sum(learner[2:4]) - sum(before[2:4]),
        "actors": sum(everyone[2:4]) - sum(learner[2:4]) - store,
        "mongod": store,
    }
    lag = statistics.mean(point["store/lag"] for point in points_of(run))
    print(
        f"karpathy-mlp: {end['mean_return']:.1f} after {end['steps']:,} steps, mean lag {lag:.1f}."
    )
    print({name: f"{1e6 * cost / end['steps']:.0f} us a step" for name, cost in costs.items()})


def main():
    parts = {
        x.__name__.replace("_", "-"): x for x in (scaling, ray_scores, store_scores, store_pong)
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or parts:
            parts[name](Path(scratch))


if __name__ == "__main__":
    main()
