import json
import os
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import TFRL, flags, points_of, running, small, wait_for

import tfrl
from tfrl.experiments.job import run_job

ENV = "toy_envs:Cue"


def state():
    return (
        json.loads(Path("s/sweep.json").read_text())["trials"]
        if Path("s/sweep.json").exists()
        else []
    )


def test_a_killed_sweep_carries_on_and_its_best_is_judged_on_fresh_seeds(cli):
    options = small(
        "ppo", steps=320, run_dir="s", trials=6, leaders=2, reruns=2, jobs=2, learning_rate=1e-9
    )
    del options["eval_every"]
    words = ["sweep", "ppo", ENV, *flags(options), "--vary", "learning-rate=log:0.01..0.03"]
    with running([*TFRL, *words], "log") as process:
        wait_for(lambda: sum(x["state"] == "complete" for x in state()) >= 2)
        process.kill()
    done = [x for x in state() if x["state"] == "complete"]
    result = cli(*words, "--json").json
    assert [x | {"reruns": []} for x in state() if x["name"] in [y["name"] for y in done]] == done
    trials, best = result["trials"], result["best"]
    assert len(trials) == 6 and trials[0]["options"] == {} and "failed" not in str(trials)
    assert best["score"] == np.mean([points_of(x)[-1]["final/score"] for x in best["reruns"]]) == 1
    seeds = [tomllib.loads(Path(x, "config.toml").read_text())["seed"] for x in best["reruns"]]
    assert not {*seeds} & {x["seed"] for x in trials}
    run = tfrl.train(config=best["config"], steps=1, media=False)
    assert (
        tomllib.loads(Path(run, "config.toml").read_text())["learning_rate"]
        == best["options"]["learning_rate"]
    )
    assert {"sweep.png", "trials.csv"} < set(os.listdir("s"))
    assert "another --epochs" in cli(*words, "--epochs", 3).err


def test_trials_that_crash_or_diverge_are_recorded_and_the_rest_go_on():
    options = small("ppo", steps=64, eval_every=64, eval_episodes=1, trials=6, leaders=1, reruns=1)
    result = tfrl.sweep("ppo", "tasks:Crashing", vary={"rollout_steps": [16, 64]}, **options)
    states = {x["options"].get("rollout_steps", 16): x["state"] for x in result["trials"]}
    assert {int(steps): state for steps, state in states.items()} == {16: "complete", 64: "failed"}


def test_a_trial_under_the_floor_is_pruned():
    values = {"agent": "ppo", "env": "toy_envs:Toy", **small("ppo", steps=128, eval_every=32)}
    result = run_job(
        {"run_dir": "run", "values": values | {"minutes": "none"}, "floors": [5, 6, 6]}
    )
    assert (result["state"], result["scores"], result["progress"]["steps"]) == (
        "pruned",
        [5, 5],
        64,
    )


@pytest.mark.parametrize(
    ("vary", "said"),
    [
        ("gamma=0.5..2", "--gamma is 2"),
        ("gama=1,0", "Did you mean --gamma"),
        ("gamma=log:0..1", "LOW..HIGH"),
        ("seed=1,2", "the same for all"),
        ("at_most=wear=1,wear=9", "takes no limits"),
        ("gamma", "NAME=VALUES"),
        ("gamma=,", "NAME=VALUES"),
    ],
)
def test_a_bad_space_is_refused_before_anything_is_made(cli, vary, said):
    done = cli("sweep", "ppo", ENV, "--vary", vary)
    assert (done.status, said in done.err, os.listdir()) == (2, True, [])


def test_limits_are_refused_since_the_score_would_reward_breaking_them(cli):
    done = cli("sweep", "ppo", "toy_work:Throttle", "--at-most", "wear=1", "--steps", 64)
    assert (done.status, "takes no limits" in done.err, os.listdir()) == (2, True, [])


def test_no_trial_may_go_on_by_itself(cli):
    done = cli("sweep", "ppo", ENV, "--extend", 2, "--steps", 64)
    assert (done.status, "Leave out --extend" in done.err, os.listdir()) == (2, True, [])


def test_an_interrupted_trial_on_logs_carries_on():
    tfrl.record("random", "data", env=ENV, episodes=50, seed=0)
    options = {"logs": "data", "steps": 32, "hidden": [4], "xla": False, "run_dir": "s"}
    options |= {"trials": 1, "reruns": 1, "jobs": 1}
    with pytest.raises(tfrl.InputError, match="leave replay_size out"):
        tfrl.sweep("iql", ENV, vary=["replay_size=500,600"], **options)
    tfrl.sweep("iql", ENV, **options)
    file = Path("s/sweep.json")
    file.write_text(file.read_text().replace('"complete"', '"running"'))
    assert tfrl.sweep("iql", ENV, **options)["best"]["state"] == "complete"
