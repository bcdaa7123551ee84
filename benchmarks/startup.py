"""Time to any --help and to the first environment step, against `import tensorflow`."""

import statistics
import subprocess
import sys
import tempfile
import time

from harness import TFRL, header, row

from tfrl.cli.parser import COMMANDS

EXIT_AT_FIRST_STEP = """
import os
from tfrl.cli.main import run
from tfrl.envs.atari.emulator import AtariBatch
from tfrl.envs.gym_batch import GymBatch
AtariBatch.step = GymBatch.step = lambda *_: os._exit(0)
run()
"""


def seconds(*command, repeats=3):
    times = []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(repeats):
            started = time.perf_counter()
            subprocess.run(command, cwd=folder, capture_output=True, check=True)
            times.append(time.perf_counter() - started)
    return statistics.median(times)


def main():
    # No timing includes the interpreter's teardown.
    baseline = seconds(sys.executable, "-c", "import os, tensorflow; os._exit(0)")
    helps = [[], ["train", "ppo"], *([name] for name in COMMANDS)]
    timings = {
        "`import tensorflow`": baseline,
        "The slowest `--help`": max(seconds(*TFRL, *x, "--help", repeats=1) for x in helps),
    }
    for env in ("CartPole-v1", "PongNoFrameskip-v4"):
        command = sys.executable, "-c", EXIT_AT_FIRST_STEP, "train", "ppo", env
        timings[f"First step of PPO on {env}"] = seconds(*command)
    header("What", "Seconds", "Ratio")
    for name, value in timings.items():
        row(name, f"{value:.2f}", f"{value / baseline:.2f}")


if __name__ == "__main__":
    main()
