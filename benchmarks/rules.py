"""Does tfrl beat an engineer's own rule, with no flag but the task's declaration?"""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import (
    TFRL,
    header,
    keep_option,
    main,
    names_option,
    on_each_core,
    option,
    points_of,
    row,
    run_measured,
    seeds_option,
    workspace,
)

import tfrl


class Task(NamedTuple):
    env: str
    rule: str
    declaration: tuple[str, ...] = ()
    checks: tuple[dict, ...] = ({},)
    """The environment's arguments, for each row of the table."""


TASKS = {
    "dispatch": Task(
        "Dispatch",
        "atc",
        ("--pick", "observation"),
        ({}, {"reverse": True}, {"slots": 40, "backlog": 30}),
    ),
    "sequence": Task("Dispatch", "atc", ("--pick", "observation", "--env-arg", "as_sequence=true")),
    "house": Task("House", "preheater", checks=({"year": 1},)),
    "stock": Task("Stock", "reorder", ("--at-most", "unmet=0.02")),
    "depot": Task("Depot", "base_stock"),
    "couriers": Task("Couriers", "soonest", ("--pick", "couriers")),
    "servers": Task("Servers", "headroom", ("--at-most", "lost=0.01")),
}


@names_option("tasks", TASKS)
@seeds_option(41, 42, 43, 44, 45)
@option("--plot", type=Path, default=Path("rules.png"), help="Default: %(default)s.")
@keep_option
def scores(args):
    """By how much is the best checkpoint ahead of the rule, on the same 400 fresh episodes?

    Each run has one core. Couriers and Servers were not run during the tuning.
    """
    import rule_tasks

    gains = {}
    with workspace(args.keep) as folder:

        def train(name, seed):
            task, run = TASKS[name], folder / f"{name}-{seed}"
            options = [*task.declaration, "--seed", seed, "--threads", 1, "--run-dir", run]
            return run_measured([*TFRL, "train", f"rule_tasks:{task.env}", *options])

        costs = on_each_core(train, list(itertools.product(args.tasks, args.seeds)))
        header("Task", "Rule", "Ahead by, for each seed", "Measure", "Most CPU seconds", "Peak MB")
        for name in args.tasks:
            task = TASKS[name]
            used = np.array([[int(x.replace(",", "")) for x in costs[name, n]] for n in args.seeds])
            for changes in task.checks:
                settings = {"env_arg": changes, "episodes": 400, "games": 50, "seed": 1000}
                rule = tfrl.evaluate(
                    getattr(rule_tasks, task.rule), env=f"rule_tasks:{task.env}", **settings
                )
                runs = [tfrl.evaluate(folder / f"{name}-{n}", **settings) for n in args.seeds]
                label = ", ".join([name, *(f"{key}={x}" for key, x in changes.items())])
                gains[label] = [
                    (x.mean_return - rule.mean_return) / abs(rule.mean_return) for x in runs
                ]
                measures = [
                    f"{key} {', '.join(f'{x.info[key]:.4f}' for x in runs)}; the rule's {own:.4f}"
                    for key, own in rule.info.items()
                ]
                row(
                    label, f"{task.rule}: {rule.mean_return:.1f}",
                    ", ".join(f"{x:+.1%}" for x in gains[label]), "".join(measures),
                    *used.max(axis=0),
                )  # fmt: skip
    draw(gains, args.plot)


PUBLIC = {
    "job-shop": Task("JobShop", "most_work_remaining", ("--pick", "real_obs")),
    "highway": Task("highway", "keep_distance", ("--list", "observation")),
}


@names_option("tasks", PUBLIC)
@seeds_option(1, 2, 3)
@option("--minutes", default="2")
def public(args):
    """And on simulators that others wrote, in 30 fresh episodes? Needs: JSSEnv and highway-env"""

    def score(task, policy):
        result = tfrl.evaluate(policy, env=f"public_tasks:{task.env}", episodes=30, seed=1000)
        return f"{result.info.get('makespan', result.mean_return):,.1f}"

    def trained(name, seed):
        task, run = PUBLIC[name], folder / f"{name}-{seed}"
        options = [*task.declaration, "--minutes", args.minutes, "--seed", seed, "--run-dir", run]
        run_measured([*TFRL, "train", f"public_tasks:{task.env}", *options])
        return run

    with workspace() as folder:
        runs = on_each_core(trained, list(itertools.product(args.tasks, args.seeds)))
        header("Task", "Rule", "Each seed", "Steps")
        for name in args.tasks:
            task, own = PUBLIC[name], [runs[name, seed] for seed in args.seeds]
            row(
                name, score(task, f"public_tasks:{task.rule}"),
                ", ".join(score(task, x) for x in own), [points_of(x)[-1]["step"] for x in own],
            )  # fmt: skip


def draw(gains, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.5, 1 + 0.3 * len(gains)), layout="constrained")
    axes = figure.subplots()
    for label, each in reversed(gains.items()):
        axes.plot(100 * np.array(each), [label] * len(each), "o", color="C0", alpha=0.6)
    axes.axvline(0, color="black", linewidth=1)
    axes.set_xlabel("Percent better than the rule; a dot is a seed")
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    main(__doc__, scores, public)
