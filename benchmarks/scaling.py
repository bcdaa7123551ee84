"""CPU time and memory of whole commands, at a usual size and at ten times that size."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import TFRL, header, row

QUIET = "--eval-every 0 --no-media --threads 1"


def log_of(rows):
    rng = np.random.default_rng(0)
    table = np.c_[
        np.arange(rows) // 200, rng.normal(size=(rows, 4)) / 20, rng.integers(2, size=rows)
    ]
    names = ["episode", *(f"observation_{index}" for index in range(4)), "action"]
    np.savetxt("log.csv", table, "%g", ",", header=",".join(names), comments="")
    return "log.csv"


# What grows: its usual size, and the command for a size.
JOBS = {
    "Environments, for one rollout of 32 steps": (
        256,
        lambda n: f"train ppo CartPole-v1 --num-envs {n} --steps {32 * n} {QUIET}",
    ),
    "Steps that fill replay and are saved": (
        30_000,
        lambda n: f"train dqn CartPole-v1 --steps {n} --replay-size {n} --warmup-steps {n} {QUIET}",
    ),
    "Weights of each network": (
        100_000,
        lambda n: f"train ppo CartPole-v1 --hidden {n // 256},256 --steps 256 {QUIET}",
    ),
    "Rows of a CSV log": (
        50_000,
        lambda n: f"train ppo CartPole-v1 --demonstrations {log_of(n)} --steps 0 {QUIET}",
    ),
    "Evaluated episodes": (
        1000,
        lambda n: f"eval rule:left --env CartPole-v1 --episodes {n}",
    ),
}


def cost(command):
    """CPU seconds and the peak of resident megabytes, on Linux."""
    process = subprocess.Popen(
        [*TFRL, *command.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"tfrl {command} failed.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    header("What grows", "Sizes", "CPU seconds", "Megabytes")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("rule.py").write_text("def left(observation):\n    return 0\n")
        for name, (usual, command) in JOBS.items():
            sizes = usual, 10 * usual
            columns = sizes, *zip(*(cost(command(size)) for size in sizes), strict=True)
            row(name, *(" and ".join(f"{x:,.0f}" for x in pair) for pair in columns))


if __name__ == "__main__":
    main()
