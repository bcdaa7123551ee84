"""Train each preset on several seeds, and evaluate each run on 100 fresh episodes.

python benchmarks/scores.py                      the small tasks, three seeds each
python benchmarks/scores.py --only pong --seeds 1
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from harness import header, row, tfrl

EVALUATION_SEED = 1_000_000


class Task(NamedTuple):
    env: str
    agent: str
    score: float
    most_steps: float
    preset: str | None = None

    @property
    def name(self):
        return f"{self.preset or self.agent}-{self.env}".lower()

    @property
    def is_pong(self):
        return self.env.startswith("Pong")


TASKS = [
    Task("CartPole-v1", "reinforce", 475, 500e3),
    Task("CartPole-v1", "a2c", 475, 300e3),
    Task("CartPole-v1", "ppo", 475, 100e3),
    Task("CartPole-v1", "dqn", 475, 100e3),
    Task("Acrobot-v1", "ppo", -100, 300e3),
    Task("Acrobot-v1", "dqn", -100, 100e3),
    Task("LunarLander-v3", "ppo", 200, 1e6),
    Task("LunarLander-v3", "dqn", 200, 400e3),
    Task("LunarLander-v3", "a2c", 150, 500e3),
    Task("Pendulum-v1", "sac", -190, 20e3),
    Task("Pendulum-v1", "ppo", -220, 200e3),
    Task("LunarLanderContinuous-v3", "sac", 200, 200e3),
    Task("LunarLanderContinuous-v3", "ppo", 200, 1e6),
    Task("PongNoFrameskip-v4", "dqn", 18, 1e6),
    Task("PongNoFrameskip-v4", "reinforce", 18, 2e6, "karpathy-mlp"),
    Task("PongNoFrameskip-v4", "reinforce", 0.01, float("inf"), "karpathy-cnn"),
    Task("PongNoFrameskip-v4", "a2c", 0.01, float("inf")),
]


def measure(task, seed, folder):
    run = folder / f"{task.name}-{seed}"
    options = ["--preset", task.preset] if task.preset else []
    trained = tfrl(
        "train", task.agent, task.env, "--seed", seed, "--threads", 1, "--run-dir", run, *options
    )
    episodes = 20 if task.is_pong else 100
    played = tfrl("eval", run, "--episodes", episodes, "--seed", EVALUATION_SEED + seed)
    return played["mean_return"], trained["steps"], trained["seconds"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help="Tasks whose name, such as ppo-cartpole-v1, contains this.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--jobs", type=int, default=2, help="Runs at once, one thread each.")
    parser.add_argument("--keep", type=Path, help="Keep the runs in this folder.")
    args = parser.parse_args()
    tasks = [t for t in TASKS if (args.only in t.name if args.only else not t.is_pong)]
    header("Environment", "Agent", "Target", "Score of each seed", "Steps", "Seconds", "Passed")
    all_passed = bool(tasks)
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
        folder = args.keep or Path(scratch)
        jobs = [[pool.submit(measure, task, seed, folder) for seed in args.seeds] for task in tasks]
        for task, futures in zip(tasks, jobs, strict=True):
            scores, steps, seconds = zip(*(future.result() for future in futures), strict=True)
            passed = sum(
                s >= task.score and n <= task.most_steps for s, n in zip(scores, steps, strict=True)
            )
            all_passed &= passed == len(scores)
            row(
                task.env, task.preset or task.agent, f"{task.score:.0f}",
                ", ".join(f"{score:.1f}" for score in scores), f"{max(steps):,}",
                f"{sum(seconds) / len(seconds):.0f}", f"{passed} of {len(scores)}",
            )  # fmt: skip
    sys.exit(0 if all_passed else 1)


if __name__ == "__main__":
    main()
