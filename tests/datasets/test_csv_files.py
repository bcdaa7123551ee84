import bz2
import gzip
import logging
import lzma
from pathlib import Path

import pytest
from support import each_episode

import tfrl
from tfrl.core.env_spec import EnvConfig
from tfrl.datasets import csv_table
from tfrl.datasets.reading import read_episodes
from tfrl.envs.build import build_envs

CLEAN = """episode,observation_0,action,reward,terminated
a,0.5,1,1.25,false
b,-1,1,0,false
a,0.25,0,2,true
"""


def read(content, name="log.csv", **env):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    spec = build_envs(EnvConfig("toy_envs:Toy", **env), 1).spec
    return each_episode(read_episodes(Path(name), spec)[1])


def log_of(columns, *rows):
    """Each row gives an episode, an observation and the further columns. Every action is 1."""
    return f"action,episode,observation,{columns}\n" + "".join(f"1,{row}\n" for row in rows)


def seen(episodes):
    return [x.observations["observation"].ravel().tolist() for x in episodes]


def replayed(episode):
    return episode.rollout(lambda actions: actions["action"])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "sep=;\n"
        + CLEAN.replace(",", ";").replace(".", ",").upper().replace("A;", "a;").replace("B;", "b;"),
        "Essai n° 3, été\n\n".encode("cp1252") + CLEAN.replace("\n", "\r,,,,\r").encode(),
        CLEAN.replace(",", ", ").replace("observation_0", '"Observation 0"').replace("false", ""),
        "".join(
            f"{note},{line},\n"
            for note, line in zip(["note", '"x, y"', "", "z"], CLEAN.split(), strict=True)
        ),
        CLEAN.replace("b,", CLEAN.split()[0] + "\n# restarted\nb,").replace("-1", "\u22121"),
        CLEAN.replace("reward", "rewards").replace("terminated", "terminals"),
        CLEAN.replace("reward", "Reward (EUR)").replace("terminated", "done"),
        CLEAN.replace("reward", '"Reward\n[EUR]"').replace("a,", "#1,"),
        CLEAN.replace(",", ";").replace("terminated", "terminated;Preis, netto"),
        CLEAN.replace("ated", 'ated,"note; free"').replace("0,false", '0,false,"two,\nlines"'),
        "Episode, actions and rewards\n" + CLEAN,
    ],
)
def test_a_log_as_people_save_it(content):
    first, second = read(content)
    assert first.observations["observation"].tolist() == [[0.5], [0.25]]
    assert (first.actions["action"].tolist(), first.rewards.tolist()) == ([1, 0], [1.25, 2])
    assert (first.terminated, second.terminated, second.observations["observation"][0]) == (
        True,
        False,
        -1,
    )


@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", gzip), ("GZ", gzip), ("bz2", bz2), ("xz", lzma)]
)
def test_a_compressed_log_is_read_whole_or_refused(suffix, module, monkeypatch):
    data, name = module.compress(CLEAN.encode()), f"log.csv.{suffix}"
    assert seen(read(data, name)) == [[0.5, 0.25], [-1]]
    with pytest.raises(tfrl.InputError, match="Cannot read"):
        read(data[:-9], name)
    monkeypatch.setattr(csv_table, "MAX_CSV_BYTES", 1000)
    with pytest.raises(tfrl.InputError, match="over the limit"):
        read(module.compress(CLEAN.encode() + b"\n" * 1000), name)


def test_what_was_read_and_what_was_passed_over_is_said(caplog):
    caplog.set_level(logging.INFO, "tfrl")
    read("Monday\n" + CLEAN.replace("reward,terminated", "rewards,terminated,Cost") + "# end\n")
    assert caplog.messages == [
        "Took the column rewards for reward.",
        "Passed over these columns: Cost.",
        "Passed over these rows of titles, comments or headers: 1, 6.",
        "Read 2 episodes (1 terminated) and 3 steps from log.csv, with a mean return of 1.625.",
        "The last steps of 1 episodes neither terminate nor have a next observation, so they "
        "serve only for imitation.",
    ]
    read(CLEAN.replace("reward", "profit"))
    assert "columns: profit" in caplog.messages[-2] and "with no rewards" in caplog.messages[-1]


@pytest.mark.parametrize("later", ["fine", '5" disk', 'size 5"'])
def test_a_stray_quote_swallows_no_rows(later):
    with pytest.raises(tfrl.InputError, match=r"row 3 .*quote"):
        read(log_of("note", "a,0,", 'a,0,"oops', "a,0,", f"a,0,{later}", "a,0,"))


@pytest.mark.parametrize(
    ("separator", "cells", "meant"),
    [
        (",", ['"1,200"', "950"], None),
        (";", ["1,200", "950"], None),
        (";", ["-1.200", "950"], None),
        (";", ["1.200", "0,5"], None),
        (";", ["1.5", "0,5"], None),
        (";", ["1.200,5", "950"], None),
        (";", ["1,200", "0,5"], [1.2, 0.5]),
        (";", ["1.200", "0.125"], [1.2, 0.125]),
        (",", ["1.200", "950"], [1.2, 950]),
    ],
)
def test_a_mark_that_could_be_of_thousands_is_not_guessed(separator, cells, meant):
    rows = [["episode", "action", "observation"], *(["a", "1", x] for x in cells)]
    text = "\n".join(map(separator.join, rows))
    if meant:
        assert seen(read(text)) == [pytest.approx(meant)]
    else:
        with pytest.raises(tfrl.InputError, match=r"row \d, column observation.*thousands"):
            read(text)


@pytest.mark.parametrize(
    "text",
    [
        log_of("step,done", "a,3,10,1", "b,5,9,0", "a,2,9,0", "b,4,8,0", "a,1,8,0"),
        log_of("Timestep", "a,1,0", "b,4,1", "a,2,2", "a,3,3", "b,5,4"),
        log_of("time", "a,1,10:00", "b,4,10:00", "a,2,09:00", "b,5,", "a,3"),
    ],
)
def test_rows_come_in_the_order_of_their_steps(text):
    assert seen(read(text)) == [[1, 2, 3], [4, 5]]


TWO_EPISODES = ["0,0,"] * 3 + ["1,0,"] * 3


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (log_of("step", "0,0,0", "0,0,1", "0,0,0"), "row 4, .*step 0 follows step 0"),
        (log_of("step", "0,0,0", "0,0,1", "0,0,3", "1,0,0", "1,0,4"), "row 4, .*3 follows step 1"),
        (log_of("date", *(f"a,0,2026-01-0{x}" for x in "1234657")), "out of order, by the column"),
        (log_of("reward", "a,0,1", "a,0,2", "Total,0,3"), "row 4 is a total"),
        (b"PK\3\4", "zip archive"),
        (log_of("note", *TWO_EPISODES * 2), "row 8, .*episode 0 comes again"),
        (log_of("note", *TWO_EPISODES[:3]) * 2, "row 6, .*episode 0 comes again"),
        (log_of("note", "1,0,", "1.0,0,"), "row 3, .*1 and 1.0 one episode or two"),
        (log_of("time", "a,0,2026-01-02 10:00", "a,0,2026-01-01 11:00"), "newest rows first"),
        (log_of("date", "a,0,3/9/2024", "a,0,2/9/2024"), "newest rows first"),
        (log_of("t", "a,0,0.2", "a,0,0.1"), "newest rows first"),
        ("1,a,0,\n" + log_of("note", "a,0,"), "row 1 is above the header"),
        (log_of("Reward (EUR),Reward (USD)", "a,0,1,1"), "Name one reward"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_log_that_could_be_read_two_ways_is_refused(text, said):
    with pytest.raises(tfrl.InputError, match=said):
        read(text)


def test_names_that_are_alike_stay_apart():
    names = ["1.1", "1.10", "é", "è"]
    assert len(read(log_of("note", *(f"{x},0," for x in names)).encode("cp1252"))) == 4


@pytest.mark.parametrize("usual", [0, -1])
@pytest.mark.parametrize("column", ["note", "truncated"])
def test_a_reward_on_the_last_row_counts_or_is_asked_about(usual, column):
    rows = [f"a,0,{usual},0,0.5", "a,0.5,10,1,0.75"]
    with pytest.raises(tfrl.InputError, match=r"How do the episodes .* end\? A last row pays 10"):
        read(log_of(f"reward,{column},other", *rows))
    ended = replayed(*read(log_of("reward,terminated,other", *rows)))
    cut = replayed(*read(log_of(f"reward,{column},next_observation", *rows)))
    assert ended.rewards.ravel().tolist() == cut.rewards.ravel().tolist() == [usual, 10]
    assert (ended.terminated.any(), cut.terminated.any()) == (True, False)
    assert cut.last_observations["observation"].tolist() == [[0.75]]


def test_a_last_step_like_the_others_is_left_out_of_replay():
    rollout = replayed(*read(log_of("reward", "a,0,1", "a,0.5,1", "a,1,1")))
    assert rollout.rewards.shape == (2, 1) and rollout.next_observations()["observation"][-1] == 1


def test_done_at_the_time_limit_is_no_termination():
    episodes = read(log_of("done", "a,0,0", "a,0,1", "b,0,1"), max_episode_steps=2)
    assert [x.terminated for x in episodes] == [False, True]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("0.25,0", "0.25,2", r"row 4, column action: 2 is outside its space"),
        ("0.25,0", "0.25,0.5", r"row 4, column action: 0.5 does not fit"),
        ("-1", "nan", "row 3, column observation_0: nan is not a finite"),
        ("-1", "", "row 3, column observation_0: '' is not a number"),
        ("-1", '"1,000"', "row 3, column observation_0 has a comma"),
        ("0.5", "0,5", "row 2 has 6 cells"),
        ("-1,1,0,", "-1,1,", "row 3 has 4 cells"),
        ("b,", ",", "row 3, column episode is empty"),
        ("1.25,false", "1.25,true", "row 2: episode a ends, and goes on"),
        ("observation_0", "obsevation_0", "no column observation_0.*Did you mean"),
        ("reward", "observation_1", "has the column observation_1"),
        ("reward", "action", "column action twice"),
        ("episode", "game", "no column episode, and yet it has"),
    ],
)
def test_what_does_not_fit_is_named_with_its_place(old, new, said):
    with pytest.raises(tfrl.InputError, match=said):
        read(CLEAN.replace(old, new))
