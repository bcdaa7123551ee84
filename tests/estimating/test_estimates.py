"""The estimators against exact values."""

import csv
import math

import numpy as np
import pytest
from support import ROOT

import tfrl

# Three states and two actions. An episode starts in state 0, and is cut after three steps.
MOVES = np.array(
    [[[0.7, 0.3, 0], [0, 0.5, 0.5]], [[1, 0, 0], [0, 0.2, 0.8]], [[0.5, 0, 0.5], [0, 1, 0]]]
)
REWARDS = np.array([[0, -1], [1, 0], [4, 2]])
HORIZON = 3


def exact(choices, gamma=1.0):
    values = np.zeros(3)
    for _ in range(HORIZON):
        values = REWARDS[range(3), choices] + gamma * MOVES[range(3), choices] @ values
    return values[0]


def write(rows, header):
    with open("log.csv", "w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])


def table_log(chance_of_one, episodes=3000, with_probabilities=False, shown=lambda state: state):
    rng, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        state = 0
        for _ in range(HORIZON):
            action = int(rng.random() < chance_of_one[state])
            chance = chance_of_one[state] if action else 1 - chance_of_one[state]
            row = [episode, shown(state), action, REWARDS[state, action]]
            rows.append(row + [chance] * with_probabilities)
            state = rng.choice(3, p=MOVES[state, action])
    write(rows, "episode observation action reward" + " probability" * with_probabilities)


def following(choices):
    return lambda seen: choices[int(seen[0])]


@pytest.mark.parametrize("gamma", [1, 0.5])
def test_fitted_q_finds_the_exact_values_of_a_table(gamma):
    table_log([0.5, 0.3, 0.6])
    policies = [(0, 0, 0), (1, 1, 0), (1, 0, 1), (0, 1, 0)]
    found = tfrl.estimate(*map(following, policies), logs="log.csv", gamma=gamma)["policies"]
    for row, choices in zip(found, policies, strict=True):
        assert row["reliable"] and row["method"] == "fitted Q evaluation"
        assert row["estimate"] == pytest.approx(exact(choices, gamma), abs=0.08)
        assert row["low"] < row["estimate"] < row["high"] < row["low"] + 0.5


def test_importance_weights_are_right_where_the_state_is_hidden():
    table_log([0.5, 0.5, 0.5], 6000, with_probabilities=True, shown=lambda state: 0)
    (row,) = tfrl.estimate(lambda seen: 0, logs="log.csv")["policies"]
    assert row["method"] == "importance weights" and row["reliable"]
    assert row["estimate"] == pytest.approx(exact((0, 0, 0)), abs=0.06)


def test_weights_by_hand():
    # The policy's action paid 1 at a chance of a half, and 4 at a quarter: (2 + 16) / (2 + 4).
    block = [(0, 1, 0.5), (1, 9, 0.5), (0, 4, 0.25), (1, 9, 0.75), (1, 9, 0.75), (1, 9, 0.75)]
    write(
        [[n, 0, *row, 1] for n, row in enumerate(block * 100)],
        "episode observation action reward probability terminated",
    )
    result = tfrl.estimate(lambda seen: 0, logs="log.csv")
    assert result["policies"][0]["estimate"] == pytest.approx(3)
    assert result["logged"] == pytest.approx(41 / 6)


def test_an_action_that_was_never_logged_there_cannot_be_judged(cli):
    table_log([0.5, 0.5, 0], with_probabilities=True)
    covered, uncovered = tfrl.estimate(following((1, 1, 0)), following((1, 1, 1)), logs="log.csv")[
        "policies"
    ]
    assert covered["reliable"] and "reason" not in covered
    assert not uncovered["reliable"] and "would leave what the logs cover" in uncovered["reason"]


def test_states_that_never_recur_need_probabilities():
    rng = np.random.default_rng(0)
    seen, actions = rng.normal(size=3000), rng.integers(2, size=3000)
    rows = [[x, a, x * a, 0.5] for x, a in zip(seen, actions, strict=True)]
    for heading in ("note", "propensity_score"):
        write(rows, f"observation action reward {heading}")
        (row,) = tfrl.estimate(lambda seen: int(seen[0] > 0), logs="log.csv")["policies"]
        assert row["reliable"] == (heading != "note")
    assert row["low"] < (2 * math.pi) ** -0.5 < row["high"] < row["low"] + 0.15


def test_a_policy_is_judged_only_on_episodes_that_it_has_not_learned_from():
    """Rewards are pure noise, which a policy can learn by heart."""
    rng = np.random.default_rng(0)
    rows = np.column_stack(
        [rng.integers(40, size=4000), rng.integers(4, size=4000), rng.normal(size=4000)]
    )
    write(rows, "observation action reward")
    settings = {"logs": "log.csv", "steps": 1000, "seed": 0, "xla": False, "media": False}
    export = tfrl.export(tfrl.train(**settings).run_dir, "model")
    (honest,) = tfrl.estimate(export, logs="log.csv")["policies"]
    assert 900 < honest["episodes"] < 1100 and honest["low"] < 0 < honest["high"]
    assert tfrl.estimate(export, logs="log.csv", unseen=True)["policies"] == [honest]
    write(rows[1:], "observation action reward")  # Now tfrl cannot see that the claim is false.
    assert tfrl.estimate(export, logs="log.csv", unseen=True)["policies"][0]["low"] > 0
    write(rows[::-1], "observation action reward")  # The same episodes, in another order.
    assert tfrl.estimate(export, logs="log.csv")["policies"][0] == pytest.approx(honest)
    write(rows * [1, 1, 100], "observation action reward")
    assert "with other rewards" in tfrl.estimate(export, logs="log.csv")["policies"][0]["reason"]
    write(rows[:3000], "observation action reward")
    follower = tfrl.train(**settings | {"steps": 50, "init_from": export})
    follower = tfrl.train(**settings | {"steps": 50, "init_from": follower})
    assert tfrl.load(follower).description.network == tfrl.load(export).description.network
    everything = tfrl.train(**settings | {"steps": 50, "holdout": 0}).run_dir
    (own,) = tfrl.estimate(everything, logs="log.csv", unseen=True)["policies"]
    assert "all of this log" in own["reason"]
    write(rows, "observation action reward")
    assert "--unseen" in tfrl.estimate(everything, logs="log.csv")["policies"][0]["reason"]


def test_a_policy_that_an_earlier_release_learned_from_logs_is_not_judged_on_them():
    stored = ROOT / "tests/fixtures/format-3"
    logs = stored / "logs/decisions.csv"
    for policy in (stored / "runs/iql", stored / "exports/iql"):
        assert "--unseen" in tfrl.estimate(policy, logs=logs)["policies"][0]["reason"]


@pytest.mark.parametrize("cells", ["right", "one empty", "half empty", "of action 1", "none"])
def test_a_logger_that_saw_more_is_undone_by_its_probabilities_or_not_judged(cells):
    """Action 1 is worth 0.4, but the logger mostly takes it where it is worth 0.7."""
    rng = np.random.default_rng(0)
    is_keen = rng.random(6000) < 0.5
    actions = rng.random(6000) < (of_one := np.where(is_keen, 0.9, 0.1))
    paid = rng.random(6000) < np.where(actions, 0.1, 0.2) + 0.6 * is_keen
    chances = np.where(actions | (cells == "of action 1"), of_one, 1 - of_one).astype(object)
    chances[: {"one empty": 1, "half empty": 3000, "none": 6000}.get(cells, 0)] = ""
    write(
        zip([0] * 6000, 1 * actions, paid, chances, strict=True),
        "observation action reward action_probability",
    )
    found = tfrl.estimate(lambda seen: 0, lambda seen: 1, logs="log.csv")["policies"]
    assert [x["reliable"] for x in found] == [cells not in ("half empty", "of action 1")] * 2
    if cells in ("right", "one empty"):
        assert [x["estimate"] for x in found] == pytest.approx([0.5, 0.4], abs=0.03)


def test_what_one_policy_lacks_does_not_stop_the_others():
    table_log([0.5] * 3, 300)
    coin = np.random.default_rng(0)
    found = tfrl.estimate(lambda x: 3, lambda x: coin.integers(2), lambda x: 0, logs="log.csv")
    untried, random, plain = found["policies"]
    assert "do not cover its actions" in untried["reason"] and plain["reliable"]
    assert "answers differently" in random["reason"]


def test_an_action_that_was_logged_once_gets_no_interval():
    write([[0, 1, 2.5], *([0, 0, n % 3] for n in range(99))], "observation action reward")
    assert not tfrl.estimate(lambda seen: 1, logs="log.csv")["policies"][0]["reliable"]


def test_a_time_limit_beyond_the_cut_episodes_is_used():
    rows = [[n, 0, 0, 1, t == 9, 0] for n in range(20) for t in range(10)]
    write(rows, "episode observation action reward truncated next_observation")
    (row,) = tfrl.estimate(lambda seen: 0, logs="log.csv", max_episode_steps=50)["policies"]
    assert row["reliable"] and row["estimate"] == pytest.approx(50)


def test_the_recorded_spaces_must_be_the_policy_s(trained, cli):
    tfrl.evaluate("random", env="FrozenLake-v1", log_to="log.csv")
    done = cli("estimate", trained("ppo", "Taxi-v4").run, "--logs", "log.csv")
    assert done.status == 2 and "log of other spaces" in done.err


def test_an_unknown_time_limit_is_asked_for():
    # Action 0 ends the episode, and action 1 stays. Each costs 1.
    rows = [
        [n, 0, int(t < n % 4), -1, int(t == n % 4)] for n in range(39) for t in range(n % 4 + 1)
    ]
    rows += [[99, 0, int(t < 5), -1, int(t == 5)] for t in range(6)]
    write(rows, "episode observation action reward terminated")
    assert (
        "--max-episode-steps"
        in tfrl.estimate(lambda seen: 1, logs="log.csv")["policies"][0]["reason"]
    )
    (row,) = tfrl.estimate(lambda seen: 1, logs="log.csv", max_episode_steps=50)["policies"]
    assert row["reliable"] and row["estimate"] == pytest.approx(-50)


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("episode observation action", [0, 0, 1], "has no rewards"),
        (
            "episode observation action reward probability",
            [0, 0, 1, 0, 0],
            "row 2, column probability",
        ),
        (
            "episode observation action reward log_prob",
            [0, 0, 1, 0, -math.inf],
            "must be above zero",
        ),
    ],
)
def test_a_bad_log_is_refused(header, row, message, cli):
    write([row, row], header)
    for command in (["estimate", "toy_games:always_zero"], ["train"]):
        done = cli(*command, "--logs", "log.csv")
        assert done.status == 2 and message in done.err


def test_a_policy_for_other_spaces_is_refused(trained, cli):
    table_log([0.5] * 3, 20)
    done = cli("estimate", trained("ppo").export, "--logs", "log.csv")
    assert done.status == 2 and "is for other spaces than the logs" in done.err


def test_episodes_that_were_still_open_bias_nothing():
    """Each step pays 1 and ends the episode one time in ten, so the truth is 10."""
    rng, rows = np.random.default_rng(0), []
    for episode, (life, seen) in enumerate(
        zip(rng.geometric(0.1, 3000), rng.integers(1, 31, 3000), strict=True)
    ):
        rows += [[episode, 0, 0, 1, t + 1 == life, 1] for t in range(min(life, seen))]
    write(rows, "episode observation action reward terminated probability")
    (row,) = tfrl.estimate(lambda seen: 0, logs="log.csv")["policies"]
    assert row["reliable"] and 9.3 < row["low"] < 10 < row["high"] < 10.7


@pytest.mark.parametrize("noise", [0, 0.01])
def test_probabilities_whose_errors_cancel_over_the_states_are_noticed(noise):
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=2000)
    actions = 1 * (rng.random(2000) < (treated := 0.4 + 0.2 * states))
    seen = states + noise * rng.random(2000)
    write(zip(seen, actions, states, treated, strict=True), "observation action reward propensity")
    assert "do not match" in tfrl.estimate(lambda x: 0, logs="log.csv")["policies"][0]["reason"]


@pytest.mark.parametrize("shown", [lambda rng: 0, lambda rng: rng.normal()])
def test_a_mask_that_only_the_log_or_only_the_policy_has(shown, trained):
    rng, rows = np.random.default_rng(0), []
    for _ in range(600):  # Each of CartPole's two actions is the only legal one in a third.
        mask = [[1, 0], [0, 1], [1, 1]][rng.integers(3)]
        action = rng.choice(np.flatnonzero(mask))
        rows.append([shown(rng), 0, 0, 0, action, action, 1 / sum(mask), *mask])
    seen = " ".join(f"observation_{n}" for n in range(4))
    write(rows, f"{seen} action reward probability action_mask_0 action_mask_1")

    def obedient(seen, mask):
        return int(mask[1])

    blind, careful = tfrl.estimate(trained("ppo").export, obedient, logs="log.csv")["policies"]
    assert "masks forbid" in blind["reason"]
    assert careful["reliable"] and careful["estimate"] == pytest.approx(2 / 3, abs=0.07)
    masked = tfrl.train(logs="log.csv", steps=50, seed=0, xla=False, media=False, hidden=[8])
    write([x[:-2] for x in rows], f"{seen} action reward probability")
    assert "action_mask" in tfrl.estimate(masked, logs="log.csv")["policies"][0]["reason"]


def test_a_policy_that_has_seen_no_log_leaves_the_holdout_to_its_follower(trained):
    tfrl.evaluate(source := trained("ppo").export, episodes=60, sample=True, log_to="log.csv")
    settings = {"logs": "log.csv", "steps": 50, "xla": False, "media": False, "agent": "iql"}
    for given, share in (({}, 0.25), ({"holdout": 0.5}, 0.5)):
        follower = tfrl.train(**settings, **given, init_from=source)
        assert tfrl.load(follower).description.network["holdout"] == share
