"""Pong from scratch: steps and time to a 20-game mean of 18, beside the bare emulator's speed."""

import argparse
import statistics
import tempfile
from pathlib import Path

from emulator import bare_speed
from harness import header, row, tfrl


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
    with tempfile.TemporaryDirectory() as scratch:
        after = bare_speed(args.env)
        for seed in args.seeds:
            run = Path(args.keep or scratch, f"seed-{seed}")
            options = ["--preset", args.preset, "--stop-at", 18, "--seed", seed, "--run-dir", run]
            end = tfrl("train", "ppo", args.env, *options)
            # On both sides of the run, because a shared machine's speed drifts.
            before, after = after, bare_speed(args.env)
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
