import subprocess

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
