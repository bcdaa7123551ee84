"""Logs as businesses keep them: no episodes, text, ids with gaps, and several files."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support import serving

import tfrl
from tfrl.datasets.reading import read_logs
from tfrl.serving.decisions import DecisionLogs

SMALL = {"seed": 0, "xla": False, "media": False, "hidden": [32], "learning_rate": 0.01}
COLUMN = {"observation": "Device,Hour", "action": "Offer", "reward": "Sold"}


def write(path, header, rows, encoding="utf-8"):
    Path(path).parent.mkdir(exist_ok=True)
    with open(path, "w", newline="", encoding=encoding) as file:
        csv.writer(file).writerows([header.split(), *rows])


def offers(actions):
    """The first offer sells at 0.9 on a phone, and the last on a desk. Any other sells at 0.1."""
    rng = np.random.default_rng(0)
    devices, choices = rng.integers(2, size=3000), rng.integers(3, size=3000)
    sold = rng.random(3000) < np.where(choices == 2 * devices, 0.9, 0.1)
    names = [["phone", "desk, big"][x] for x in devices]
    names[5] = f" {names[5].upper()}"
    rows = zip(names, rng.integers(2, size=3000), np.array(actions)[choices], sold, strict=True)
    write("log.csv", "Device Hour Offer Sold", rows)


@pytest.mark.parametrize(
    "actions", [(0, 2, 3), (10432, 20871, 4006381333931), ("tea", "=1+1", "gin")]
)
def test_a_table_of_decisions_trains_estimates_and_serves_its_own_words(actions, cli):
    offers(actions)
    tfrl.train(logs="log.csv", column=COLUMN, steps=300, run_dir="run", **SMALL)
    export, seen = tfrl.export("run", "shop", card=True), [["Phone", 1], ["desk, big", 0]]
    for source in ("run", export, tfrl.export("run", "shop.onnx")):
        assert tfrl.load(source).act(seen).tolist() == [actions[0], actions[2]]
    assert {*tfrl.load(export).act(seen * 500, sample=True).tolist()} <= {*actions}
    with pytest.raises(tfrl.InputError, match="knows desk, big, phone, not 'tablet'"):
        tfrl.load(export).act([["tablet", 0]])
    said = json.loads((export / "assets.extra/tfrl_description.json").read_text())["env_spec"]
    assert said["observations"][0]["labels"] == {"0": ["desk, big", "phone"]}
    assert (
        "`Device` is a code from 0, for `desk, big`, `phone`" in Path("shop/README.md").read_text()
    )

    def rule(observation):
        return actions[observation[0] == "phone"]

    learned, ruled = tfrl.estimate(export, rule, logs="log.csv", column=COLUMN)["policies"]
    assert learned["reliable"] and learned["low"] < 0.9 < learned["high"]
    assert ruled["reliable"] and ruled["estimate"] == pytest.approx(0.1, abs=0.03)
    with pytest.raises(tfrl.InputError, match="Give --column that order"):
        tfrl.estimate(export, logs="log.csv", column=COLUMN | {"observation": "Hour,Device"})
    if actions[0] == "tea":
        with serving("shop", "out") as (_, address), tfrl.Client(address, "shop") as client:
            player = tfrl.LoggingPlayer(client, "live.csv")
            assert player.act(seen).tolist() == ["tea", "gin"]
            player.outcome(1, True)
            player.close()
        assert read_logs(Path("live.csv"), client.spec)[1].actions["action"].tolist() == [2, 1]


def test_a_stray_word_among_numbers_makes_no_categories():
    write("log.csv", "observation action reward", [[1, 0, 1], ["n.a.", 1, 1], [2, 1, 1]])
    with pytest.raises(
        tfrl.InputError, match=r"row 3, column observation: 'n\.a\.' is not a number"
    ):
        read_logs(Path("log.csv"), None)


def test_an_old_code_page_is_named():
    write("log.csv", "Température action reward", [[1, 0, 1]], "cp1252")
    with pytest.raises(tfrl.InputError, match="Save it as CSV UTF-8"):
        read_logs(Path("log.csv"), None, ["observation=Température"])


@pytest.mark.parametrize("columns", ["step done", "step other", "other done"])
@pytest.mark.parametrize("spans", [True, False])
def test_episodes_span_files_unless_each_file_names_them_afresh(columns, spans):
    for part, name in enumerate(["logs/day-9.csv", "logs/day-10.csv"]):
        first, last = (2 * part, 3) if spans else (0, 1)
        rows = [[n, t, part, 1, t, t == last] for n in range(3) for t in (first, first + 1)]
        write(name, f"episode observation action reward {columns}", rows)
    episodes = read_logs(Path("logs"), None)[1]
    assert (
        episodes.returns().tolist() == ([4] * 3 if spans else [2] * 6) and episodes.is_whole.all()
    )
    assert episodes.observations["observation"][:4, 0].tolist() == [0, 1, 2 * spans, 1 + 2 * spans]


def test_files_that_share_names_and_say_no_more_are_refused():
    for seen, name in enumerate(["logs/a.csv", "logs/b.csv"]):
        write(name, "episode observation action reward", [[n // 3, seen, 0, 1] for n in range(9)])
    with pytest.raises(tfrl.InputError, match="episode 0 comes again"):
        read_logs(Path("logs"), None)


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        (
            [[0, 0, 0, 1, 0], [0, 0, 0, 1, 1]],
            [[0, 0, 0, 1, 1], [0, 0, 0, 1, 2]],
            "1 follows step 1",
        ),
        ([[0, 0, 0, 1, 0]], [[0, 0, 0, 1, 0]], "is a copy of"),
        (
            [[0, 0, "tea", 1, 0]],
            [[1, 0, "gin", 1, 0], [2, 0, "", 2, 0]],
            "row 3, column action is empty",
        ),
    ],
)
def test_overlapping_files_and_blank_actions_are_refused(first, second, said):
    for name, rows in (("logs/a.csv", first), ("logs/b.csv", second)):
        write(name, "episode observation action reward step", rows)
    with pytest.raises(tfrl.InputError, match=said):
        read_logs(Path("logs"), None)


def test_words_that_recur_among_numbers_are_categories():
    write(
        "log.csv",
        "observation action reward",
        [["yes", 101, 1], ["maybe", "A7", 1], ["no", 102, 1]] * 2,
    )
    spec = read_logs(Path("log.csv"), None)[0]
    assert (spec.inputs[0].labels["0"], spec.action.labels["0"]) == (
        ["maybe", "no", "yes"],
        ["101", "102", "A7"],
    )


def test_the_same_columns_in_another_order_are_other_spaces():
    write("log.csv", "a b action reward", [[n % 2, n % 3 / 2, n % 2, 1] for n in range(30)])
    first, second = (
        tfrl.train(logs="log.csv", column={"observation": x}, steps=50, **SMALL)
        for x in ("a,b", "b,a")
    )
    with tfrl.LoggingPlayer(tfrl.load(tfrl.export(first, "model")), "live.csv") as player:
        player.act([[0, 1]])
        player.outcome(1, True)
    with pytest.raises(tfrl.InputError, match=r"of b, a; .* not .* of a, b"):
        tfrl.export(second, "model")
    with pytest.raises(tfrl.InputError, match=r"of a, b; .* needs .* of b, a"):
        tfrl.estimate(second, logs="live.csv")


def test_a_state_that_is_only_ever_reached_is_a_category_too():
    rows = [
        [0, "new", 1, 0, 0, 0, "", ""],
        [0, "trial", 2, 1, 5, 1, "paid", 3],
        [1, "", 1, 0, 0, 1, "", ""],
    ]
    header = "episode observation_0 observation_1 action reward terminated"
    write("log.csv", f"{header} next_observation_0 next_observation_1", rows)
    spec, episodes = read_logs(Path("log.csv"), None)
    assert spec.inputs[0].labels == {"0": ["", "new", "paid", "trial"]}
    assert episodes.has_last.tolist() == [True, False]
    assert episodes.last_observations["observation"][0].tolist() == [2, 3]


def test_a_server_logs_other_codes_apart_and_its_log_takes_rewards():
    logs = DecisionLogs(Path("served"), 1)
    for version, devices in enumerate((["phone", "tablet"], ["desk", "phone", "tablet"]), 1):
        write("log.csv", "observation action reward", [[x, n, 1] for x in devices for n in (0, 1)])
        spec = read_logs(Path("log.csv"), None)[0]
        logs.add("m", version, spec, spec.batch([["phone"]] * 3), {"action": np.zeros(3, int)})
    logs.close()
    for file in map(Path, ("served/m.csv", "served/m-from-2.csv")):
        header, *rows = file.read_text().splitlines()
        file.write_text("\n".join([f"{header},reward,terminated", *(f"{x},1,1" for x in rows)]))
        spec, episodes = read_logs(file, None)
        seen = spec.inputs[0].decoded(episodes.observations["observation"])
        assert seen.tolist() == [["phone"]] * 3 and episodes.is_whole.all()


@pytest.mark.parametrize(
    ("columns", "fits"),
    [("a,b c,d", True), ("a,e c,d", True), ("b,e c,d", False), ("a,b d,c", False)],
)
def test_a_column_may_be_renamed_but_not_moved(columns, fits):
    write("log.csv", "a b c d e reward", [[x] * 6 for x in (0, 0.5, 1)])
    first, second = (
        read_logs(Path("log.csv"), None, [f"observation={seen}", f"action={taken}"])[0]
        for seen, taken in map(str.split, ("a,b c,d", columns))
    )
    assert first.fits(second) == fits and (fits or first.summary() != second.summary())


def test_columns_are_known_by_their_names_however_spelled_and_in_its_own_log_by_their_places():
    rows = [[n % 7 / 2, n % 5 / 2, n % 2, n % 2] for n in range(20)]
    write("log.csv", "Observation-1 Observation-2 action reward", rows)
    column = {"observation": "observation_1,observation_2"}
    policy = tfrl.load(tfrl.train(logs="log.csv", column=column, steps=10, **SMALL))
    with tfrl.LoggingPlayer(policy, "live.csv") as player:
        player.act([[1.5, 2]])
        player.outcome(1, True)
    _, episodes = read_logs(Path("live.csv"), policy.spec)
    assert episodes.observations["observation"].tolist() == [[1.5, 2]]
    write("log.csv", "observation_2 observation_1 action reward", rows)
    with pytest.raises(tfrl.InputError, match="Give --column that order"):
        read_logs(Path("log.csv"), policy.spec, ["observation=observation_2,observation_1"])
