"""Learning from logs alone, and then from a simulator."""

import csv

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from support import arrays_of

import tfrl
from tfrl.agents import losses

SMALL = {"seed": 0, "xla": False, "media": False, "hidden": [32], "learning_rate": 0.01}


class Detour(gymnasium.Env):
    """Action 1 costs 1 at once, and leads to a state in which it pays 10."""

    observation_space, action_space = gymnasium.spaces.Discrete(3), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        if self.state == 0:
            self.state = 1 + action
            return self.state, -float(action), False, False, {}
        return 0, 10.0 * (self.state == 2 and action == 1), True, False, {}


def write(header, rows, **dialect):
    with open("log.csv", "w", newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows])


def test_the_expectile_loss_by_hand():
    errors = losses.expectile_error(tf.constant([1.0, 1.0]), tf.constant([3.0, -2.0]), 0.8)
    assert errors.numpy() == pytest.approx([0.8 * 4, 0.2 * 9])


def test_a_rare_good_course_is_found_under_the_user_s_own_column_names(cli, caplog):
    env, rng, rows = Detour(), np.random.default_rng(0), []
    for episode in range(400):
        (state, _), is_over = env.reset(), False
        while not is_over:
            action = int(rng.random() < 0.25)
            after, reward, is_over, *_ = env.step(action)
            rows.append([f"visit {episode}", state, action, reward, is_over, "unused"])
            state = after
    write(["Visit", "Page", "Offer", "Profit (EUR)", "Left", "reward"], rows, delimiter=";")
    column = {
        "episode": "visit",
        "observation": "page",
        "action": "Offer",
        "reward": "Profit (EUR)",
        "terminated": "Left",
    }
    with caplog.at_level("INFO"):
        end = tfrl.train(logs="log.csv", column=column, steps=200, run_dir="run", **SMALL)
    assert (end.agent, end.steps, end.findings) == ("iql", 200, [])
    assert "taken as a choice of 0, 1" in caplog.text
    assert tfrl.resume("run", steps=400).steps == 400
    assert tfrl.load(tfrl.export("run", "model")).act([[0], [2]]).tolist() == [1, 1]
    assert tfrl.evaluate("model", env=Detour).mean_return == 9
    assert tfrl.estimate("run", logs="log.csv", column=column)["policies"][0][
        "estimate"
    ] == pytest.approx(9)
    assert "Name a simulator with --env" in cli("eval", "run").err
    assert "The logs had" in cli("eval", "run", "--env", "CartPole-v1").err
    tfrl.train(logs="log.csv", column=column, steps=200, greediness=0, run_dir="copy", **SMALL)
    assert tfrl.evaluate("copy", env=Detour).mean_return == 0
    on = tfrl.train(Detour, init_from="run", steps=1400, seed=0, xla=False, media=False)
    assert on.agent == "iql" and on.eval_return == 9 and on.mean_return > 5


def test_several_seeds_learn_from_one_log():
    write(["episode", "observation", "action", "reward"], [[0, 0.5, 1, 1]] * 4)
    assert [
        x.steps for x in tfrl.train(logs="log.csv", steps=50, seeds=[1, 2], jobs=1, xla=False)
    ] == [50, 50]


def test_continuous_actions_move_to_the_best_that_was_logged():
    rng = np.random.default_rng(0)
    seen, actions = rng.uniform(-1, 1, 2000), rng.uniform(0, 100, 2000)
    rewards = -np.abs(actions - (50 + 30 * seen))
    rows = zip(range(2000), seen, actions, rewards, [1] * 2000, strict=True)
    write(["episode", "observation", "action", "reward", "terminated"], rows)
    end = tfrl.train(logs="log.csv", steps=500, save_replay=False, **SMALL)
    tfrl.resume(end, steps=600)
    assert "replay/counts" not in arrays_of(end.run_dir)
    assert tfrl.load(end).act([[-0.7], [0.7]]).ravel() == pytest.approx([29, 71], abs=6)


@pytest.mark.parametrize("kind", ["own log", "minari"])
def test_recorded_spaces_are_kept(kind, trained):
    teacher = trained("ppo", "Taxi-v4")
    if kind == "minari":
        tfrl.record(teacher.run, "data", episodes=2, sample=True)
    else:
        tfrl.evaluate(teacher.run, log_to="data", episodes=2, sample=True)
    end = tfrl.train(logs="data", steps=50, **SMALL)
    assert tfrl.load(end).spec.fits(tfrl.load(teacher.export).spec)
    assert len(tfrl.evaluate(end, env="Taxi-v4", episodes=1).returns) == 1
    judged = tfrl.train("iql", "Taxi-v4", logs="data", steps=50, eval_episodes=1, **SMALL)
    assert judged.eval_return is not None


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sac", "Use iql"),
        ("--workers 1", "--workers cannot be used"),
        ("--eval-every 10 --column reward=profit", "need an environment"),
        ("--list observation", "need the environment"),
        ("--column rewad=x", "Did you mean reward"),
        ("--column reward=proft", "no column proft. Did you mean profit"),
    ],
)
def test_refusal(words, message, cli):
    write(["episode", "observation", "action", "profit"], [[0, 0, 0, 0]] * 3)
    done = cli("train", *words.split(), "--logs", "log.csv")
    assert done.status == 2 and message in done.err


def test_good_steps_of_different_episodes_are_joined():
    """A first 1 is worth 1, and a first 0 only 0.2, but the logger mostly wastes that chance."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(600):
        first, second = int(rng.random() < 0.5), int(rng.random() < 0.15)
        rows += [[episode, 0, first, 0.2 * (1 - first), 1 - first]]
        rows += [[episode, 1, second, second, 1]] * first
    write(["episode", "observation", "action", "reward", "terminated"], rows)
    end = tfrl.train(logs="log.csv", steps=600, **SMALL)
    assert tfrl.load(end).act([[0], [1]]).tolist() == [1, 1]


def test_a_rare_large_loss_counts_in_full():
    """Action 1 pays 5, but one time in a thousand it costs 10,000."""
    rows = [[0, n % 2, (5 - 10_000 * (n % 2000 == 1)) * (n % 2)] for n in range(40_000)]
    write(["observation", "action", "reward"], rows)
    end = tfrl.train(logs="log.csv", steps=1500, holdout=0, **SMALL | {"learning_rate": 0.002})
    assert tfrl.load(end).act([[0]]).tolist() == [0]
