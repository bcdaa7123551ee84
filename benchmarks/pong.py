"""Pong from scratch: steps and time to a 20-game mean of 18, beside the bare emulator's speed."""

import argparse
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

import ale_py
import numpy as np
from harness import header, row, tfrl

from tfrl.runtime import cpu_count


def bare_emulator(steps):
    """Four frames and one grey screen a step, and nothing else."""
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale, screen = ale_py.ALEInterface(), np.empty((210, 160), np.uint8)
    ale.setInt("frame_skip", 4)
    ale.loadROM(ale_py.roms.get_rom_path("pong"))
    started = time.perf_counter()
    for _ in range(steps):
        ale.act(0)
        ale.getScreenGrayscale(screen)
        if ale.game_over():
            ale.reset_game()
    return steps / (time.perf_counter() - started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--env", default="PongNoFrameskip-v4")
    parser.add_argument("--preset", default="ppo-pong-pixels")
    parser.add_argument("--keep", type=Path, help="Keep the runs in this folder.")
    args = parser.parse_args()
    header(
        "Seed", "Steps", "20-game mean", "Greedy", "Seconds", "Steps/s", "Bare emulator", "Share"
    )
    steps = []
    with tempfile.TemporaryDirectory() as scratch, multiprocessing.Pool(cpu_count()) as pool:

        def bare_speed():
            return sum(pool.map(bare_emulator, [20_000] * cpu_count(), chunksize=1))

        after = bare_speed()
        for seed in args.seeds:
            run = Path(args.keep or scratch, f"seed-{seed}")
            options = ["--preset", args.preset, "--stop-at", 18, "--seed", seed, "--run-dir", run]
            end = tfrl("train", "ppo", args.env, *options)
            # On both sides of the run, because a shared machine's speed drifts.
            before, after = after, bare_speed()
            speed, bare = end["steps_per_second"], (before + after) / 2
            steps.append(end["steps"])
            greedy = tfrl("eval", run, "--episodes", 10, "--seed", 1000 + seed)["mean_return"]
            row(
                seed, f"{end['steps']:,}", f"{end['mean_return']:.1f}", f"{greedy:.1f}",
                f"{end['seconds']:.0f}", f"{speed:,.0f}", f"{bare:,.0f}", f"{speed / bare:.0%}",
            )  # fmt: skip
    print(f"\nMedian: {statistics.median(steps):,.0f} steps.")


if __name__ == "__main__":
    main()
