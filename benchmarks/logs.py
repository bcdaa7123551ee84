"""What can be learned, and what can be told, from logs alone?"""

import csv
import itertools
import random
import sys
import time
from functools import partial

import gymnasium
import known_logs
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic
from harness import (
    HERE,
    TFRL,
    header,
    keep_option,
    main,
    names_option,
    option,
    peers_option,
    row,
    run_measured,
    run_peer,
    seeds_option,
    tfrl,
    workspace,
)
from scipy.stats import spearmanr

import tfrl as library

sys.path.append(str(HERE.parent / "examples"))
import inventory

EPISODES = ["--episodes", 50, "--games", 50, "--seed", 1000]


def write_log(path, env, controller_for, steps, seed=0):
    """A plain CSV file. `controller_for(episode)` acts for a whole episode. Returns the returns."""
    random.seed(seed)
    returns, written = [], 0
    with open(path, "w", newline="") as file:
        writer = csv.writer(file)
        while written < steps:
            episode, is_over = len(returns), False
            (seen, _), controller = env.reset(seed=seed * 10**6 + episode), controller_for(episode)
            returns.append(0.0)
            while not is_over:
                action = controller(seen)
                after, reward, terminated, truncated, _ = env.step(action)
                named = {"observation": seen, "action": action, "next_observation": after}
                if not written:
                    names = [f"{k}_{n}" for k, x in named.items() for n in range(np.size(x))]
                    writer.writerow(["episode", *names, "reward", "terminated", "truncated"])
                numbers = [f"{x:.6g}" for each in named.values() for x in np.ravel(each)]
                writer.writerow([episode, *numbers, reward, int(terminated), int(truncated)])
                seen, is_over, written = after, terminated or truncated, written + 1
                returns[-1] += reward
    return returns


def lander(env, is_faulty, seen):
    """Gymnasium's heuristic. The faulty one reads its speed of descent at a third of its value."""
    return heuristic(env.unwrapped, seen * (1, 1, 1, 0.35 if is_faulty else 1, 1, 1, 1, 1))


def pendulum(env, is_faulty, seen):
    """It pumps energy, and then balances. The faulty one takes a tilt of 25 degrees for upright."""
    angle, speed = np.arctan2(seen[1], seen[0]), seen[2]
    if seen[0] > 0.8:
        return np.float32([np.clip(-10 * (angle - 0.44 * is_faulty) - 2 * speed, -2, 2)])
    energy = speed**2 / 2 + 15 * (seen[0] - 1)
    return np.float32([np.clip(-energy * (speed or 1), -2, 2)])


CONTROLLED = {
    "lander": ("LunarLander-v3", lander),
    "lander-continuous": ("LunarLanderContinuous-v3", lander),
    "pendulum": ("Pendulum-v1", pendulum),
}


def faulty_log(name, folder, steps=100_000):
    """One good episode in ten. Returns its path, and the good and the faulty mean return."""
    env, control = gymnasium.make(CONTROLLED[name][0]), CONTROLLED[name][1]
    path = folder / f"{name}-{steps}.csv"
    returns = write_log(path, env, lambda n: partial(control, env, n % 10 > 0), steps)
    good = library.evaluate(partial(control, env, False), env=env.spec.id, episodes=50, seed=1000)
    return path, good.mean_return, np.delete(returns, np.s_[::10]).mean()


@names_option("tasks", CONTROLLED)
@seeds_option(1, 2, 3)
@option("--peer-seeds", type=int, nargs="*", default=[1, 2, 3], help="For d3rlpy.")
@option("--peer-updates", type=int, default=10_000, help="By default, as many as tfrl makes.")
@peers_option
@keep_option
def learning(args):
    """How far does `tfrl train --logs` get, from imitation's score to the good controller's?

    The logs have 100,000 steps. Scores are of 50 greedy episodes. Seconds are for the whole command
    on one thread. d3rlpy runs IQL, or CQL for discrete actions, with its defaults and scalers.
    """
    header("Logs", "Faulty", "Imitation", "Good", "IQL", "Share", "Seconds", "d3rlpy", "Seconds")
    with workspace(args.keep) as folder:
        folder.mkdir(parents=True, exist_ok=True)
        for name in args.tasks:
            (path, good, faulty), env = faulty_log(name, folder), CONTROLLED[name][0]

            def score(seed, *flags, path=path, env=env):
                with workspace() as run:
                    options = ["--seed", seed, "--threads", 1, "--run-dir", run, *flags]
                    seconds = tfrl("train", "--logs", path, *options)["process_seconds"]
                    return tfrl("eval", run, "--env", env, *EPISODES)["mean_return"], seconds

            imitation = score(args.seeds[0], "--greediness", 0, "--steps", 3000)[0]
            scores, seconds = zip(*map(score, args.seeds), strict=True)
            peers = [
                run_peer(args.peers, "offline", path, env, seed, args.peer_updates)
                for seed in args.peer_seeds
            ]
            row(
                name, f"{faulty:.0f}", f"{imitation:.0f}", f"{good:.0f}",
                ", ".join(f"{x:.0f}" for x in scores),
                ", ".join(f"{(x - imitation) / (good - imitation):.2f}" for x in scores),
                f"{np.mean(seconds):.0f}", ", ".join(f"{x['score']:.0f}" for x in peers),
                ", ".join(f"{x['seconds']:.0f}" for x in peers),
            )  # fmt: skip


def taxi_policies():
    """The best policy, with a growing share of its states given a fixed random action."""
    rules, values = gymnasium.make("Taxi-v4").unwrapped.P, np.zeros(500)
    table = np.array([[rules[s][a][0][1:] for a in range(6)] for s in range(500)])
    for _ in range(50):
        q = table[..., 1] + (1 - table[..., 2]) * values[table[..., 0].astype(int)]
        values = q.max(axis=1)
    rng = np.random.default_rng(0)
    draws, others = rng.random(500), rng.integers(6, size=500)
    shares = (0, 0.005, 0.01, 0.02, 0.03, 0.05, 0.08, 0.12, 0.2, 0.4)
    tables = [np.where(draws < share, others, q.argmax(axis=1)) for share in shares]
    return [lambda seen, x=x: int(x[int(np.ravel(seen)[0])]) for x in tables]


def cartpole_policies():
    """Linear controllers, from one that balances for ever to ones that overlook a reading."""
    gains = [
        (0.1, 0.3, 3, 1), (0, 0, 3, 1), (-0.2, 0, 3, 1), (-0.6, 0, 3, 1), (0, -0.3, 3, 1),
        (0, 0, 0, 1), (0, 0, 3, 0.02), (0, 0, 3, 0), (1, 0, 3, 0.1), (0, -1, 3, 1),
    ]  # fmt: skip
    return [lambda seen, x=x: int(np.dot(x, seen) > 0) for x in gains]


def inventory_policies():
    """Each fills up to one level on weekdays, and to another from Friday on."""
    levels = [(5, 5), (2, 2), (3, 3), (4, 8), (7, 7), (3, 10), (6, 10), (9, 9), (1, 6), (12, 12)]
    return [
        lambda seen, x=x: int(np.clip(x[int(seen[1] > 3)] - seen[0], 0, inventory.LARGEST_ORDER))
        for x in levels
    ]


JUDGED = {
    "taxi": ("Taxi-v4", taxi_policies),
    "cartpole": ("CartPole-v1", cartpole_policies),
    "inventory": ("inventory:Shop", inventory_policies),
}


def exploring_log(name, folder, seed, steps=100_000):
    """The first policy, with a random action at three steps in ten."""
    env_id, policies = JUDGED[name][0], JUDGED[name][1]()
    env = inventory.Shop() if name == "inventory" else gymnasium.make(env_id)

    def explore(seen):
        is_random = random.random() < 0.3
        return random.randrange(env.action_space.n) if is_random else policies[0](seen)

    write_log(path := folder / f"{name}-{seed}-{steps}.csv", env, lambda n: explore, steps, seed)
    return path, policies


def true_score(name, policy):
    """Of Taxi, from each of its starts. Of the others, over many episodes."""
    env = (
        inventory.Shop()
        if name == "inventory"
        else gymnasium.make(JUDGED[name][0], disable_env_checker=True)
    )
    count, total = {"taxi": 300, "cartpole": 100, "inventory": 5000}[name], 0
    for episode in range(count):
        (seen, _), is_over = env.reset(seed=10**7 + episode), False
        if name == "taxi":
            seen = env.unwrapped.s = np.flatnonzero(env.unwrapped.initial_state_distrib)[episode]
        while not is_over:
            seen, reward, *flags, _ = env.step(policy(seen))
            total, is_over = total + reward, any(flags)
    return total / count


@names_option("tasks", JUDGED)
@seeds_option(1, 2, 3)
@option("--details", action="store_true", help="Also print each policy's estimate.")
def estimates(args):
    """Does `tfrl estimate` rank ten policies rightly, and do its intervals hold the truth?

    The logs have 100,000 steps, and no probabilities. The truth is the mean of many episodes.
    """
    header("Task", "Seed", "Rank correlation", "Called reliable", "Of those, right", "Seconds")
    truths = {}
    for name, seed in itertools.product(args.tasks, args.seeds):
        with workspace() as folder:
            path, policies = exploring_log(name, folder, seed)
            started = time.perf_counter()
            limit = {"taxi": 200, "cartpole": 500}.get(name)
            found = library.estimate(*policies, logs=path, max_episode_steps=limit)["policies"]
            seconds = time.perf_counter() - started
        if name not in truths:
            truths[name] = [true_score(name, policy) for policy in policies]
        pairs = list(zip(found, truths[name], strict=True))
        held = [x["low"] <= truth <= x["high"] for x, truth in pairs if x["reliable"]]
        ranks = spearmanr([x["estimate"] for x in found], truths[name]).statistic
        row(name, seed, f"{ranks:.2f}", len(held), sum(held), f"{seconds:.0f}")
        for x, truth in pairs if args.details else ():
            print(
                f"{truth:.1f}",
                *(f"{x[k]:.1f}" for k in ("estimate", "low", "high")),
                x.get("reason"),
            )


@names_option("families", known_logs.FAMILIES)
@option("--logs", type=int, default=100, help="How many of each family.")
@option("--updates", type=int, default=200, help="For the policy that learns from each; 0: none.")
def honesty(args):
    """Of the 90% intervals that `tfrl estimate` calls reliable, how many hold the truth?

    Each log judges four rules, or ten where data is plentiful, and a policy that learned from that
    very log. Half of the logs have probabilities.
    """
    header("Family", "Rules: answered", "Held", "Learned: answered", "Held", "Rank correlation")
    for family in args.families:
        judged, ranks = {"rules": [], "learned": []}, []
        for seed in range(args.logs):
            with workspace() as folder:
                task, rules = known_logs.write_log(path := folder / "log.csv", family, seed)
                policies = acts = rules if family == "plentiful" else rules[::3]
                if args.updates:
                    quick = {"media": False, "hidden": [32], "learning_rate": 0.01, "threads": 1}
                    run = folder / "run"
                    with library.Training(
                        logs=path, steps=args.updates, seed=0, run_dir=run, **quick
                    ) as training:
                        learned = training.policy
                        list(training)
                    policies, acts = [*acts, learned], [*acts, learned.act]
                found = library.estimate(*policies, logs=path)["policies"]
            truths = list(map(task.truth, acts))
            for policy, x, truth in zip(policies, found, truths, strict=True):
                outcome = x["low"] <= truth <= x["high"] if x["reliable"] else np.nan
                judged["rules" if callable(policy) else "learned"].append(outcome)
            if family == "plentiful":
                ranks.append(spearmanr([x["estimate"] for x in found], truths).statistic)
        cells = []
        for outcomes in judged.values():
            answered = np.count_nonzero(~np.isnan(outcomes))
            cells += [
                f"{answered} of {len(outcomes)}",
                f"{np.nansum(outcomes) / max(1, answered):.0%}",
            ]
        row(family, *cells, f"{np.mean(ranks):.2f}" if ranks else "")


def sizes(args):
    """What do logs of a million steps cost, in episodes of 28 steps and of one?"""
    header("Episodes", "Command", "Seconds", "Peak MB")
    for length in (28, 1):
        with workspace() as folder:
            path, _ = exploring_log("inventory", folder, 1, 1_000_000)
            if length == 1:
                names, *lines = path.read_text().splitlines()
                steps = (x.split(",")[1:-2] for x in lines)
                rows = (f"e{n},{','.join(x)},1,0" for n, x in enumerate(steps))
                path.write_text("\n".join([names, *rows]))
            commands = {
                "train": ["--logs", path, "--steps", 1000, "--run-dir", folder / "run"],
                "estimate": [folder / "run", "--logs", path],
            }
            for name, words in commands.items():
                row(f"{1_000_000 // length:,}", name, *run_measured([*TFRL, name, *words]))


if __name__ == "__main__":
    main(__doc__, learning, estimates, honesty, sizes)
