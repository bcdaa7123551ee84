"""Each finding on a task that is built to have its fault."""

import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import FAST, flags, small

import tfrl
from tfrl.config.resolve import resolve
from tfrl.runs.progress import Counters
from tfrl.training.findings import History, diagnose

OPTIONS = small("ppo", steps=2000, run_dir="my run", **FAST["ppo"])


@pytest.mark.parametrize(
    ("trouble", "names"),
    [
        (None, []),
        ("unpaid", ["no_reward_seen"]),
        ("noise", ["not_learning"]),
        ("collapse", ["collapsed"]),
        ("growth", ["still_improving"]),
    ],
)
def test_a_fault_is_named_while_the_run_goes_on_and_at_its_end(trouble, names, cli):
    done = cli(
        "train", "tasks:Troubled", "--env-arg", f"trouble={trouble}", "--json", *flags(OPTIONS)
    )
    assert [x["name"] for x in done.json["findings"]] == names
    assert all(x["message"] in done.err for x in done.json["findings"])
    assert done.err.count("So far: ") == (trouble not in (None, "growth"))
    again = cli("resume", "my run", "--json").json
    assert again["findings"] == done.json["findings"] and again["agent"] == "ppo"


def test_the_command_for_a_run_that_still_improves_continues_it(cli):
    end = tfrl.train("tasks:Troubled", env_arg={"trouble": "growth"}, **OPTIONS)
    command = shlex.split(end.findings[0].message.partition(": tfrl ")[2])
    assert cli(*command, "--json").json["steps"] == 2 * end.steps


def test_a_caller_who_stops_early_is_not_told_to_train_on():
    options = OPTIONS | {"steps": 2 * OPTIONS["steps"], "env_arg": {"trouble": "growth"}}
    with tfrl.Training("tasks:Troubled", **options) as training:
        next(x for x in training if x.steps >= OPTIONS["steps"])
    assert training.progress.findings == []


def test_a_gain_that_is_small_beside_the_luck_of_short_episodes_is_learning():
    """As in a card game: a hand pays 1 or -1, and skill lifts the mean by 0.2."""
    config, history = resolve("ppo", "CartPole-v1", {"preset": "none"})[0], History()
    for step in range(100, 3700, 100):
        wins = 30 if step <= 2000 else 40
        pay = np.repeat([1.0, -1.0], [wins, 100 - wins])
        hands = {"episode_returns": pay, "episode_lengths": np.zeros(100), "streams": [0]}
        history.add(step, 200_000, SimpleNamespace(steps=100, rewards=pay, **hands))
    assert diagnose(history, config, Counters(step=step), Path("run"), is_over=False) == []


@pytest.mark.parametrize(
    ("steps", "gain", "name"),
    [(200_000, 0, "not_learning"), (200_000, 12, "too_short"), (10_000, 0, "too_short")],
)
def test_it_takes_evidence_to_say_that_a_run_does_not_learn(steps, gain, name):
    """The first 16 returns have a standard error of 5."""
    config, luck = resolve("ppo", "CartPole-v1", {"preset": "none"})[0], [-20.0, 20.0]
    later = [(steps * (n + 1) // 160, gain + luck[n % 2]) for n in range(160)]
    history = History(luck * 8, later, extremes=luck, has_reward=True)
    assert [x.name for x in diagnose(history, config, Counters(steps), Path(), True)] == [name]


def test_a_constant_cost_is_no_reward():
    end = tfrl.train("MountainCar-v0", max_episode_steps=5, **OPTIONS)
    assert "every episode scored -5" in end.findings[0].message


def test_a_run_that_is_too_short_to_judge_says_so():
    end = tfrl.train("CartPole-v1", **OPTIONS | {"steps": 64})
    assert [x.name for x in end.findings] == ["too_short"]
