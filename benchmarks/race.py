"""Who is first to the score, from the moment that the user presses Enter?

The clock runs until an evaluation first reaches 0.9, where a random policy has 0 and a good one 1.
tfrl has no flag but a seed, and an empty cache of compiled programs. Stable-Baselines3 and SBX run
PPO with the RL Zoo's settings for each task, on plain CartPole, and are evaluated at the same
steps. They also run SAC where the actions are continuous.
Each run has one core to itself, so this needs Linux. It also needs: pip install mujoco
"""

import itertools
import json
import math
import os
import time
from pathlib import Path
from statistics import geometric_mean, median

from environments import TUNING
from harness import (
    HERE,
    TFRL,
    header,
    keep_option,
    names_option,
    on_each_core,
    option,
    parser_of,
    peer_variables,
    peers_option,
    peers_python,
    row,
    running,
    seeds_option,
    workspace,
)

TASKS = ["cartpole_units", "pendulum", "acrobot", "lander", "reacher"]
LIBRARIES = {
    "tfrl": "tfrl",
    "stable_baselines3": "Stable-Baselines3 PPO",
    "sbx": "SBX PPO",
    "stable_baselines3-sac": "Stable-Baselines3 SAC",
    "sbx-sac": "SBX SAC",
}
CONTINUOUS = ("pendulum", "reacher")
TARGET, CARTPOLE_MONEY = 0.9, 250


def seconds_to_the_score(args, library, task, seed):
    """Infinity, if it is not reached within the limit; nan, if the agent cannot take the task."""
    library, _, is_sac = library.partition("-")
    if is_sac and task not in CONTINUOUS:
        return math.nan
    with workspace() as folder, (folder / "said").open("w") as said:
        if library == "tfrl":
            command = [*TFRL, "train", f"environments:{task}", "--seed", seed, "--run-dir", "run"]
            variables = os.environ | {"XDG_CACHE_HOME": str(folder)}
            log, key, unit = folder / "run/metrics.jsonl", "eval/return_mean", 1
        else:
            kind = "race_sac" if is_sac else "race"
            command = [peers_python(args.peers), HERE / "peers.py", kind, library, task, seed]
            variables, log, key = peer_variables(), folder / "said", "score"
            unit = CARTPOLE_MONEY if task == "cartpole_units" else 1
        started = time.perf_counter()
        with running(command, cwd=folder, env=variables, stdout=said, stderr=said) as process:
            while (seconds := time.perf_counter() - started) < args.limit:
                status = process.poll()
                lines = log.read_text().split("\n")[:-1] if log.exists() else []
                scores = [json.loads(x)[key] for x in lines if f'"{key}"' in x]
                if any(TUNING[task].of(unit * x) >= TARGET for x in scores):
                    return seconds
                if status:
                    raise SystemExit(f"{command} failed:\n{(folder / 'said').read_text()[-3000:]}")
                if status == 0:
                    break
                time.sleep(0.25)
    return math.inf


def plot(medians, args):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.6), layout="constrained")
    axes = figure.subplots()
    for place, (library, label) in enumerate(LIBRARIES.items()):
        seconds = [medians[task, library] for task in args.tasks]
        rows = [index + 0.17 * (place - 2) for index in range(len(seconds))]
        bars = axes.barh(rows, [min(x, args.limit) for x in seconds], 0.17, label=label)
        axes.bar_label(bars, [text(x, args) for x in seconds], padding=2, fontsize="small")
    axes.set_yticks(range(len(args.tasks)), args.tasks)
    axes.set(
        xlabel="seconds from Enter to a score of 0.9, on one core", xlim=(0, 1.15 * args.limit)
    )
    axes.invert_yaxis()
    axes.legend(frameon=False)
    figure.savefig(args.plot, dpi=110)


def text(seconds, args):
    if math.isnan(seconds):
        return ""
    return f"{seconds:.0f}" if seconds < args.limit else f"over {args.limit:.0f}"


@names_option("tasks", TASKS)
@seeds_option(1, 2, 3)
@option("--limit", type=float, default=600, help="Seconds after which a run is stopped.")
@option("--plot", type=Path, default=Path("race.png"))
@peers_option
@keep_option
def race(args):
    def measured(task, seed, library):
        if not (stored := folder / f"{library}-{task}-{seed}.json").exists():
            stored.write_text(json.dumps(seconds_to_the_score(args, library, task, seed)))
        return json.loads(stored.read_text())

    peers_python(args.peers)
    with workspace(args.keep) as folder:
        folder.mkdir(parents=True, exist_ok=True)
        times = on_each_core(measured, list(itertools.product(args.tasks, args.seeds, LIBRARIES)))
    header("Task", *LIBRARIES.values(), "tfrl's share of the fastest peer's time")
    medians, shares = {}, []
    for task in args.tasks:
        cells = []
        for library in LIBRARIES:
            each = [times[task, seed, library] for seed in args.seeds]
            medians[task, library] = middle = median(each)
            seeds = ", ".join(text(x, args) for x in each)
            cells.append("" if math.isnan(middle) else f"{text(middle, args)} ({seeds})")
        ours, *theirs = (x for name in LIBRARIES if not math.isnan(x := medians[task, name]))
        shares.append(ours / min(*theirs, args.limit))
        row(task, *cells, f"{'under ' * (min(theirs) > args.limit)}{shares[-1]:.2f}")
    print(f"\nGeometric mean of the shares: {geometric_mean(shares):.2f}")
    plot(medians, args)


if __name__ == "__main__":
    race.__doc__ = __doc__
    race(parser_of(race).parse_args())
