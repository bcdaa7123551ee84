import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import TFRL, arrays_of, flags, same_arrays, small

import tfrl


def test_seeds_in_parallel_equal_single_runs_and_a_partly_done_set_carries_on():
    options = small("ppo", steps=64)
    del options["seed"]
    # In a new process, as the jobs are: this one may use oneDNN, which rounds differently.
    single = ["train", "ppo", "CartPole-v1", "--seed=3", "--threads=1", "--run-dir=alone"]
    subprocess.run([*TFRL, *single, *flags(options)], check=True, capture_output=True)
    tfrl.train("ppo", "CartPole-v1", seed=1, run_dir="set/seed-1", **options | {"steps": 32})
    ends = tfrl.train("ppo", "CartPole-v1", seeds=[1, 3], jobs=2, run_dir="set", **options)
    assert [(x.run_dir.name, x.steps) for x in ends] == [("seed-1", 64), ("seed-3", 64)]
    assert same_arrays(arrays_of(ends[1]), arrays_of("alone"))
    with pytest.raises(tfrl.InputError, match="another --gamma"):
        tfrl.train("ppo", "CartPole-v1", seeds=[1, 3], run_dir="set", gamma=0.5, **options)


def test_a_set_takes_new_incidental_options_and_refuses_runs_that_are_not_its_own():
    options = small("ppo", steps=32, run_dir="set", seeds=[1])
    del options["seed"]

    def train(**changes):
        return tfrl.train("ppo", "toy_envs:Toy", **options | changes)

    train()
    assert train(steps=64, eval_every=32)[0].eval_return == 5
    shutil.copytree("set/seed-1", "set/seed-2")
    for changes, said in [
        ({"best_is": "lowest"}, "another --best-is"),
        ({"seeds": [3, 2]}, "another --seed: 1, not 2"),
        ({"run_dir": "set/seed-1"}, "already holds a run"),
    ]:
        with pytest.raises(tfrl.InputError, match=said):
            train(**changes)
    assert not Path("set/seed-3").exists()


def test_an_interrupted_set_prints_the_command_that_carries_on(cli, monkeypatch):
    def interrupt(training):
        raise KeyboardInterrupt

    monkeypatch.setattr("tfrl.cli.progress.follow", interrupt)
    words = ["train", "ppo", "toy_envs:Toy", "--seeds", "1,2", "--jobs", "1"]
    stopped = cli(*words)
    *same, option, folder = again = shlex.split(stopped.err.rpartition(": tfrl ")[2])
    assert (stopped.status, same, option) == (130, words, "--run-dir")
    assert Path(folder).parent.name == "runs"
    assert cli(*again).err.rstrip().endswith(shlex.join(again))


def test_a_set_that_had_steps_carries_on_for_minutes():
    options = small("ppo", run_dir="set", seeds=[1], stop_at=5)
    del options["seed"]
    tfrl.train("ppo", "toy_envs:Toy", steps=32, **options)
    assert tfrl.train("ppo", "toy_envs:Toy", minutes=5, **options)[0].steps == 128


def test_seeds_go_one_at_a_time_if_only_this_program_has_their_baseline():
    options = small("ppo", steps=32, eval_every=32, eval_episodes=2, seeds=[1, 2], jobs=2)
    del options["seed"]
    ends = tfrl.train("ppo", "toy_envs:Toy", baseline=lambda _: 0, **options)
    assert [x.baseline["mean_return"] for x in ends] == [5, 5]
