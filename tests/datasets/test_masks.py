"""A log's masks still mean what they meant when its actions were chosen."""

import csv
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from toy_envs import Toy

import tfrl
from tfrl.datasets.reading import read_logs

HEADER = ["observation", "action", "reward", "action_mask_0", "action_mask_1"]
OBEYED = [[n % 2, n % 2, n % 3, 1 - n % 2, n % 2] for n in range(200)]


def write(path, rows, header=HEADER):
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def test_a_file_whose_ones_mean_forbidden_is_refused_among_good_ones():
    write("logs/1.csv", OBEYED)
    write("logs/2.csv", [[*x[:3], x[4], x[3]] for x in OBEYED[:20]])
    with pytest.raises(tfrl.InputError, match=r"2.csv, row 2: .* 20 of 20 .* 1 must mean legal"):
        tfrl.train(logs="logs", steps=50)


def test_a_few_forbidden_actions_are_counted_and_the_first_is_named(caplog):
    write("log.csv", [*OBEYED, [0, 1, 0, 1, 0]])
    assert len(read_logs(Path("log.csv"), None)[1]) == 201
    assert "row 202" in caplog.text and "1 of 201" in caplog.text


def test_no_mask_is_passed_over_or_obeyed_against_the_users_word(caplog):
    write("log.csv", [[*x[:3], x[3:]] for x in OBEYED], [*HEADER[:3], "Action Mask"])
    read_logs(Path("log.csv"), None)
    assert "A mask in one column is not read" in caplog.text
    with pytest.raises(tfrl.InputError, match="--no-action-mask needs the environment"):
        tfrl.train(logs="log.csv", action_mask=False)


class Unsorted(Toy):
    action_space = spaces.Dict([("what", spaces.Discrete(3)), ("amount", spaces.Discrete(2))])

    def action_masks(self):
        return np.array([0, 0, 1, 1, 0], bool)


def test_a_recorded_mask_keeps_the_order_of_the_actions_keys(caplog):
    tfrl.record(lambda x: {"what": 2, "amount": 0}, "good", env=Unsorted, action_mask=True)
    assert read_logs(Path("good"), None)[0].choices == [3, 2]
    assert "forbids" not in caplog.text
    tfrl.record(lambda x: {"what": 0, "amount": 0}, "bad", env=Unsorted, action_mask=True)
    with pytest.raises(tfrl.InputError, match=r"episode 0: .* 50 of 50 steps"):
        read_logs(Path("bad"), None)


class Observed(Toy):
    observation_space = spaces.Dict({"action_mask": spaces.MultiBinary(2)})

    def __init__(self, has_another=False):
        if has_another:
            self.action_masks = lambda: np.ones(2, bool)

    def observe(self):
        return {"action_mask": np.int8([0, 1])}


@pytest.mark.parametrize(("has_another", "mask"), [(False, [0, 1]), (True, [1, 1])])
def test_a_recorded_mask_is_a_mask_beside_an_observed_one(has_another, mask):
    arguments = {"has_another": has_another}
    tfrl.record(lambda x: 1, "data", env=Observed, env_arg=arguments, action_mask=True)
    spec, episodes = read_logs(Path("data"), None)
    assert episodes.observations["action_mask"][0].tolist() == mask
    assert episodes.observations[spec.inputs[0].name][0].tolist() == [0, 1]
