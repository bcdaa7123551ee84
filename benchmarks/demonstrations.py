"""LunarLander from 50 episodes of a heuristic: imitation alone, then with reinforcement."""

import argparse
import tempfile
from pathlib import Path

from harness import header, points_of, row, tfrl

TASKS = {"ppo": ("LunarLander-v3", "discrete"), "sac": ("LunarLanderContinuous-v3", "continuous")}
EVALUATION = ["--eval-every", 10_000, "--eval-episodes", 30, "--no-media", "--threads", 1]


def evaluations(run):
    return [(x["step"], x["eval/return_mean"]) for x in points_of(run) if "eval/return_mean" in x]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agents", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--teacher", choices=["good", "weak", "none"], default="good")
    parser.add_argument("--steps", default="50000")
    args = parser.parse_args()
    header("Agent", "Seed", "Teacher", "At step 0", "Lowest later", "Last", "First step with 200")
    for agent in args.agents:
        env, kind = TASKS[agent]
        teacher = f"teachers:{'weak_' * (args.teacher == 'weak')}{kind}"
        for seed in args.seeds:
            with tempfile.TemporaryDirectory() as folder:
                data, run, taught, start = Path(folder, "data"), Path(folder, "run"), "-", []
                if args.teacher != "none":
                    recorded = tfrl(
                        "record",
                        teacher,
                        "--env",
                        env,
                        "--episodes",
                        50,
                        "--seed",
                        seed,
                        "--to",
                        data,
                    )
                    taught, start = f"{recorded['mean_return']:.0f}", ["--demonstrations", data]
                tfrl(
                    "train",
                    agent,
                    env,
                    "--seed",
                    seed,
                    "--steps",
                    args.steps,
                    "--run-dir",
                    run,
                    *start,
                    *EVALUATION,
                )
                steps, scores = zip(*evaluations(run), strict=True)
            solved = next(
                (f"{at:,}" for at, x in zip(steps, scores, strict=True) if x >= 200), "never"
            )
            first = f"{scores[0]:.0f}" if start else "-"
            row(agent, seed, taught, first, f"{min(scores[1:]):.0f}", f"{scores[-1]:.0f}", solved)


if __name__ == "__main__":
    main()
