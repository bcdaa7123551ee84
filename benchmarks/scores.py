"""How well does tfrl learn? Each benchmark trains several seeds and prints a Markdown table."""

import itertools
import json
import multiprocessing
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean, median

import gymnasium
import numpy as np
from environments import HELD_OUT, TUNING
from harness import (
    header,
    keep_option,
    main,
    names_option,
    on_each_core,
    option,
    peers_option,
    peers_python,
    points_of,
    row,
    run_peer,
    seeds_option,
    tfrl,
    workspace,
)

from tfrl.system.runtime import cpu_count

FRESH_SEED = 1_000_000
SCALES = TUNING | HELD_OUT


@names_option("tasks", SCALES, default=[])
@option("--held-out", action="store_true", help="The five tasks that had no part in the tuning.")
@seeds_option(21, 22, 23, 24, 25)
@option("--agent", help="By default, the one that tfrl chooses.")
@option("--steps", help="In place of the recipe's, for a quick check.")
@option("--jobs", type=int, default=2, help="Runs at once, one thread each.")
@keep_option
def recipes(args):
    """How well does `tfrl train ENV` learn with no options?

    By default on the tasks that the recipes were tuned on. A score is the mean of 50 greedy
    episodes, scaled so that a random policy has 0 and a good one 1. Seconds are the mean of the
    seeds. Needs: pip install mujoco minatar minigrid
    """
    tasks = list(dict.fromkeys([*args.tasks, *(HELD_OUT if args.held_out else ())] or TUNING))
    agent = [args.agent] if args.agent else []
    steps = ["--steps", args.steps] if args.steps else []

    def measure(task, seed, folder):
        run = folder / "-".join([*agent, task, str(seed)])
        options = ["--seed", seed, "--threads", 1, "--run-dir", run, *steps]
        end = tfrl("train", *agent, f"environments:{task}", *options)
        played = tfrl("eval", run, "--episodes", 50, "--seed", 1000)
        return end | {"score": SCALES[task].of(played["mean_return"])}

    header("Task", "Preset", "Score of each seed", "Seconds", "Findings")
    with workspace(args.keep) as folder, ThreadPoolExecutor(args.jobs) as pool:
        results = pool.map(lambda job: measure(*job, folder), itertools.product(tasks, args.seeds))
        for task in tasks:
            ends = list(itertools.islice(results, len(args.seeds)))
            findings = [
                f"{seed}: {', '.join(finding['name'] for finding in end['findings'])}"
                for seed, end in zip(args.seeds, ends, strict=True)
                if end["findings"]
            ]
            row(
                task, ends[0]["preset"] or "none", ", ".join(f"{x['score']:.2f}" for x in ends),
                f"{mean(x['seconds'] for x in ends):.0f}", "; ".join(findings),
            )  # fmt: skip


# Name: what follows `tfrl train`, the key of `tfrl eval --json` that counts, and its target.
FEATURES = {
    "taxi-ppo": ("ppo Taxi-v4", "mean_return", 7.5),
    "taxi-dqn": ("dqn Taxi-v4", "mean_return", 7.5),
    "blind-cartpole": (
        "ppo tasks:blind_cartpole --memory 64 --steps 150e3 --preset ppo-memory",
        "mean_return",
        475,
    ),
    "recall": (
        "ppo tasks:Recall --memory 64 --steps 50e3 --preset ppo-memory",
        "success_rate",
        0.95,
    ),
    "bit-flip": ("tasks:BitFlip", "success_rate", 0.95),
    "bit-flip-plain": (
        "tasks:BitFlip --hindsight 0",
        "success_rate",
        None,
    ),
    "reach": ("tasks:Reach", "success_rate", 0.95),
    "fetch-reach": (
        "gymnasium_robotics:FetchReach-v4",
        "success_rate",
        0.95,
    ),
    "td3": ("td3 Pendulum-v1", "mean_return", -200),
    "catch": ("tasks:Catch --steps 150e3", "mean_return", 0.95),
}


@names_option("tasks", FEATURES)
@seeds_option(1, 2, 3)
def features(args):
    """Do masks, memory, goals, images and TD3 each solve a task that needs them?

    Scored on 200 greedy episodes with fresh seeds.
    fetch-reach needs: pip install gymnasium-robotics==1.4.2 "mujoco<3.4"
    """
    header("Task", "Target", "Score of each seed", "Seconds")
    for name in args.tasks:
        (command, key, target), scores, seconds = FEATURES[name], [], []
        for seed in args.seeds:
            with workspace() as run:
                quiet = ["--seed", seed, "--threads", 1, "--no-media", "--run-dir", run]
                seconds.append(tfrl("train", *command.split(), *quiet)["seconds"])
                episodes = ["--episodes", 200, "--games", 50, "--seed", FRESH_SEED + seed]
                scores.append(tfrl("eval", run, *episodes)[key])
        row(name, target or "", ", ".join(f"{x:.3g}" for x in scores), f"{max(seconds):.0f}")


LANDERS = {"ppo": ("LunarLander-v3", "discrete"), "sac": ("LunarLanderContinuous-v3", "continuous")}


def evaluations(run):
    return [(x["step"], x["eval/return_mean"]) for x in points_of(run) if "eval/return_mean" in x]


@names_option("agents", LANDERS)
@seeds_option(1, 2, 3)
@option("--teacher", choices=["good", "faulty", "none"], default="good")
@option("--steps", default="50000")
def demonstrations(args):
    """What do 50 episodes of a LunarLander heuristic give, by imitation and then reinforcement?"""
    header("Agent", "Seed", "Teacher", "At step 0", "Lowest later", "Last", "Evaluations")
    for agent, seed in itertools.product(args.agents, args.seeds):
        env, kind = LANDERS[agent]
        with workspace() as folder:
            data, run, taught, start = folder / "data", folder / "run", "-", []
            if args.teacher != "none":
                teacher = f"environments:{args.teacher}_{kind}_teacher"
                episodes = ["--env", env, "--episodes", 50, "--seed", seed]
                recorded = tfrl("record", teacher, *episodes, "--to", data)
                taught, start = f"{recorded['mean_return']:.0f}", ["--demonstrations", data]
            tfrl(
                "train", agent, env, "--seed", seed, "--steps", args.steps, "--run-dir", run,
                "--eval-every", 10_000, "--eval-episodes", 30, "--no-media", "--threads", 1, *start,
            )  # fmt: skip
            steps, scores = zip(*evaluations(run), strict=True)
        solved = ", ".join(f"{x:.0f} at {at:,}" for at, x in zip(steps, scores, strict=True))
        first = f"{scores[0]:.0f}" if start else "-"
        row(agent, seed, taught, first, f"{min(scores[1:]):.0f}", f"{scores[-1]:.0f}", solved)


def bare_core(game, steps=20_000):
    """Four frames and one grey screen a step, and nothing else."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale, screen = ale_py.ALEInterface(), np.empty((210, 160), np.uint8)
    ale.setInt("frame_skip", 4)
    ale.loadROM(ale_py.roms.get_rom_path(game))
    started = time.perf_counter()
    for _ in range(steps):
        ale.act(0)
        ale.getScreenGrayscale(screen)
        if ale.game_over():
            ale.reset_game()
    return steps / (time.perf_counter() - started)


def bare_speed(env_id):
    """An Atari game's steps/s with no learning, on all the cores that this process may use."""
    import ale_py

    gymnasium.register_envs(ale_py)
    game = gymnasium.spec(env_id).kwargs["game"]
    with multiprocessing.Pool(cpu_count()) as pool:
        return sum(pool.map(bare_core, [game] * cpu_count(), chunksize=1))


# At 1M steps, with sticky actions: PPO (danijar/dreamerv3, scores/atari57-ppo_fixhp.json.gz) and
# MR.Q (facebookresearch/MRQ, results/).
PUBLISHED = {
    "Pong": (-6.8, 15),
    "Breakout": (23, 26),
    "Qbert": ("", 3600),
    "Assault": ("", 1126),
    "Seaquest": (741, 2660),
    "SpaceInvaders": (348, 479),
}


def last_games(run, least=100):
    """The mean over the last logged points that hold at least so many games."""
    points, total, count = points_of(run), 0.0, 0
    for point, before in zip(points[::-1], [*points[-2::-1], {"episodes": 0}], strict=True):
        games = point["episodes"] - before["episodes"]
        total, count = total + games * point.get("episodes/return_mean", 0), count + games
        if count >= least:
            break
    return total / count


@option("games", nargs="*", default=list(PUBLISHED))
@option("--agent", choices=["ppo", "dqn"], default="ppo")
@seeds_option(1, 2)
@keep_option
def games(args):
    """How does the recipe for images score on Atari with sticky actions, beside published scores?

    Its share is of the bare emulator's speed. Under `taskset -c 0`, both have one core.
    """
    header("Game", "Seed", "Last 100 games", "PPO", "MR.Q", "Seconds", "Steps/s", "Share")
    with workspace(args.keep) as folder:
        for game, seed in itertools.product(args.games, args.seeds):
            env, run = f"ALE/{game}-v5", folder / f"{args.agent}-{game}-{seed}"
            options = ["--preset", f"{args.agent}-pixels", "--seed", seed, "--run-dir", run]
            end = tfrl("train", args.agent, env, *options, "--steps", "1e6")
            speed = end["steps_per_second"]
            row(
                game, seed, f"{last_games(run):.1f}", *PUBLISHED.get(game, ("", "")),
                f"{end['seconds']:.0f}", f"{speed:,.0f}", f"{speed / bare_speed(env):.0%}",
            )  # fmt: skip


@names_option("games", ["asterix", "breakout", "freeway", "seaquest", "space_invaders"])
@seeds_option(1)
@keep_option
def minatar(args):
    """How does the recipe for grids score on MinAtar in 1M steps? Needs: pip install minatar"""
    header("Game", "Seed", "Last 100 games", "50 greedy games", "Seconds")
    with workspace(args.keep) as folder:
        for game, seed in itertools.product(args.games, args.seeds):
            run, task = folder / f"{game}-{seed}", ["--env-arg", f"game={game}", "--steps", "1e6"]
            options = ["--seed", seed, "--threads", 1, "--run-dir", run]
            end = tfrl("train", "environments:minatar", *task, *options)
            greedy = tfrl("eval", run, "--episodes", 50, "--seed", 1000)["mean_return"]
            row(game, seed, f"{last_games(run):.1f}", f"{greedy:.1f}", f"{end['seconds']:.0f}")


@seeds_option(1, 2, 3, 4, 5)
@option("--env", default="PongNoFrameskip-v4", help="Default: %(default)s.")
@keep_option
def pong(args):
    """How many steps and seconds does Pong take from scratch, beside the bare emulator's speed?

    PPO trains until a 20-game mean of 18, and then plays 10 greedy games.
    """
    header(
        "Seed", "Steps", "20-game mean", "Greedy", "Seconds", "Steps/s", "Bare emulator", "Share"
    )
    steps = []
    with workspace(args.keep) as folder:
        after = bare_speed(args.env)
        for seed in args.seeds:
            run = folder / f"seed-{seed}"
            options = ["--preset", "ppo-pong-pixels", "--stop-at", 18, "--seed", seed]
            end = tfrl("train", args.env, *options, "--run-dir", run)
            # On both sides of the run, because a shared machine's speed drifts.
            before, after = after, bare_speed(args.env)
            speed, bare = end["steps_per_second"], (before + after) / 2
            steps.append(end["steps"])
            greedy = tfrl("eval", run, "--episodes", 10, "--seed", 1000 + seed)["mean_return"]
            row(
                seed, f"{end['steps']:,}", f"{end['mean_return']:.1f}", f"{greedy:.1f}",
                f"{end['seconds']:.0f}", f"{speed:,.0f}", f"{bare:,.0f}", f"{speed / bare:.0%}",
            )  # fmt: skip
    print(f"\nMedian: {median(steps):,.0f} steps.")


# Published SAC after 300,000 steps.
CONTROL_TARGETS = {"HalfCheetah": 8500, "Hopper": 2100, "Walker2d": 2400, "Ant": 3500}
LABELS = {
    "sac": "tfrl sac-control",
    "ppo": "tfrl ppo-control",
    "sbx": "SBX SAC",
    "stable_baselines3": "Stable-Baselines3 SAC",
}
PLOTTED_POINTS = 20


def control_run(agent, env, seed, run):
    shutil.rmtree(run, ignore_errors=True)
    end = tfrl("train", agent, env, "--seed", seed, "--threads", 1, "--run-dir", run)
    score = tfrl("eval", run, "--episodes", 20, "--seed", 1000 + seed)["mean_return"]
    points = [x for x in points_of(run) if "episodes/return_mean" in x]
    return end | {
        "score": score,
        "curve": [(x["seconds"], x["episodes/return_mean"]) for x in points],
    }


def control_results(args, folder):
    """The result of each task, learner and seed."""

    def result_of(task, learner, seed):
        run, env = folder / f"{learner}-{task}-{seed}", f"{task}-v5"
        if not (stored := run.with_suffix(".json")).exists():
            if learner in ("sac", "ppo"):
                result = control_run(learner, env, seed, run)
            else:
                result = run_peer(args.peers, "control", learner, env, seed, args.seconds)
            stored.write_text(json.dumps(result))
        return json.loads(stored.read_text())

    if set(args.learners) - {"sac", "ppo"}:
        peers_python(args.peers)  # Installed once, before several threads ask for it.
    folder.mkdir(parents=True, exist_ok=True)
    return on_each_core(result_of, list(itertools.product(args.tasks, args.learners, args.seeds)))


def smoothed(curve):
    parts = np.array_split(np.array(curve), min(PLOTTED_POINTS, len(curve)))
    return np.array([part.mean(axis=0) for part in parts]).T


def plot_control(folder, path):
    """Every run in the folder, from this call or an earlier one."""
    from matplotlib.figure import Figure

    lines, tasks = {}, [task for task in CONTROL_TARGETS if any(folder.glob(f"*-{task}-*.json"))]
    figure = Figure(figsize=(5 + 2 * len(tasks), 3.6), layout="constrained")
    for axes, task in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks, strict=True):
        for colour, (learner, label) in enumerate(LABELS.items()):
            for stored in folder.glob(f"{learner}-{task}-*.json"):
                seconds, returns = smoothed(json.loads(stored.read_text())["curve"])
                (lines[label],) = axes.plot(seconds / 60, returns, color=f"C{colour}", linewidth=1)
        published = axes.axhline(CONTROL_TARGETS[task], c="grey", ls=":")
        lines["Published SAC, greedy, at 300,000 steps"] = published
        axes.set(title=f"{task}-v5", xlabel="minutes on one core")
        axes.grid(alpha=0.3)
    figure.supylabel("return in training", fontsize="medium")
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


@option("tasks", nargs="*", default=list(CONTROL_TARGETS))
@option("--learners", nargs="+", choices=LABELS, default=list(LABELS))
@seeds_option(1, 2, 3)
@option("--seconds", type=float, default=600)
@peers_option
@keep_option
@option("--plot", type=Path, default=Path("control-time.png"))
def control(args):
    """What does a minute of training buy on MuJoCo, beside SBX and Stable-Baselines3?

    Every run has one core to itself, so this needs Linux. The peers use the RL Zoo's settings for
    --seconds. With --keep, finished runs are not made again.
    """
    with workspace(args.keep) as folder:
        results = control_results(args, folder)
        plot_control(folder, args.plot)
    header("Task", "Learner", "Greedy score of each seed", "Mean", "Steps", "Seconds", "Steps/s")
    for task, learner in itertools.product(args.tasks, args.learners):
        runs = [results[task, learner, seed] for seed in args.seeds]
        keys = "score", "steps", "seconds", "steps_per_second"
        row(
            task, LABELS[learner], ", ".join(f"{x['score']:.0f}" for x in runs),
            *(f"{mean(x[key] for x in runs):,.0f}" for key in keys),
        )  # fmt: skip


if __name__ == "__main__":
    main(__doc__, recipes, features, demonstrations, games, minatar, pong, control)
