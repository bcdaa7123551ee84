"""The steady speed of presets, in this checkout and at an earlier commit, in turns."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from harness import HERE, header, row, steady_speed, tfrl, unpack_commit

# Preset: agent, environment, steps, and the steps that the steady rate leaves out.
WORK = {
    "reinforce-cartpole": ("reinforce", "CartPole-v1", 120_000, 10_000),
    "a2c-cartpole": ("a2c", "CartPole-v1", 60_000, 3000),
    "zoo-ppo-cartpole": ("ppo", "CartPole-v1", 51_200, 2048),
    "dqn-cartpole": ("dqn", "CartPole-v1", 24_000, 3000),
    "zoo-sac-pendulum": ("sac", "Pendulum-v1", 700, 200),
    "ppo-pong": ("ppo", "PongNoFrameskip-v4", 16_384, 3072),
    "zoo-ppo-atari": ("ppo", "PongNoFrameskip-v4", 4096, 1024),
}


def speed(source, preset):
    agent, env, steps, warm_up = WORK[preset]
    with tempfile.TemporaryDirectory() as run:
        tfrl(
            "train", agent, env, "--preset", preset, "--steps", steps, "--seed", 1, "--no-media",
            "--eval-every", 0, "--run-dir", run, cwd=source,
        )  # fmt: skip
        return steady_speed(run, warm_up)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("presets", nargs="*", default=list(WORK))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    header("Preset", f"Steps/s at {args.commit}", "Here", "Ratio of the medians")
    with tempfile.TemporaryDirectory() as old:
        unpack_commit(args.commit, old)
        for preset in args.presets:
            rounds = [
                [speed(x, preset) for x in (Path(old), HERE.parent)] for _ in range(args.rounds)
            ]
            before, now = zip(*rounds, strict=True)
            each = (", ".join(f"{x:.0f}" for x in speeds) for speeds in (before, now))
            row(preset, *each, f"{median(now) / median(before):.2f}")


if __name__ == "__main__":
    main()
