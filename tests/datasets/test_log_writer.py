"""Writing a log loses nothing, and what a crash tears costs only its own episode."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from support import TFRL, each_episode

import tfrl
from tfrl.datasets import log_writer
from tfrl.datasets.reading import read_logs

LOG = Path("log.csv")


def log_episodes(episodes=5, env="CartPole-v1", **options):
    return tfrl.evaluate(
        "random", env=env, episodes=episodes, games=1, log_to=LOG, **options
    ).returns


def returns_read(path=LOG):
    episodes = read_logs(path, None)[1]
    return episodes.returns()[episodes.is_whole].tolist()


def test_a_caller_logs_its_own_rewards_and_time_limits(trained):
    policy, seen = tfrl.load(trained("ppo").export), np.arange(8.0).reshape(2, 4)
    for _ in range(2):  # The second appends.
        with tfrl.LoggingPlayer(policy, LOG) as player:
            player.act(seen, sample=True)
            player.outcome([1, 2], [True, False])
            player.act(seen + 1, sample=True)
            with pytest.raises(tfrl.InputError, match="no `outcome`"):
                player.act(seen)
            player.outcome([3, 4], False, [False, True], seen + 2)
    episodes = each_episode(read_logs(LOG, None)[1])
    facts = [(x.rewards.tolist(), x.terminated, x.is_whole) for x in episodes]
    assert facts == [([1], True, True), ([2, 4], False, True), ([3], False, False)] * 2
    assert episodes[1].table()[0]["observation"][:, 0].tolist() == [4, 5, 6]
    shutil.copy(LOG, "mine.csv")
    for name, said in (("mine.csv", "is no log of these spaces"), ("x.csv.gz", "plain text")):
        with pytest.raises(tfrl.InputError, match=said):
            tfrl.LoggingPlayer(policy, name)


PROGRAM = """
import atexit, multiprocessing, sys, tfrl
player = tfrl.LoggingPlayer(tfrl.load(sys.argv[1]), "log.csv")
def play(reward):
    for _ in range(10 * reward):
        player.act([[0, 0, 0, 0]])
        player.outcome([reward], [True])
play(1)
child = multiprocessing.get_context("fork").Process(target=play, args=[2])
child.start()
child.join()
player.close()
play(3)
atexit.register(play, 4)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_rows_reach_the_disk_with_no_close_after_a_close_and_from_a_fork(trained):
    policy = tfrl.export(trained("ppo").export, "policy.onnx")
    subprocess.run([sys.executable, "-c", PROGRAM, policy], check=True, timeout=60)
    assert sorted(returns_read()) == [1] * 10 + [2] * 20 + [3] * 30 + [4] * 40


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace(",,", ",NA,").encode(),
    ],
)
def test_appending_alters_no_row_however_the_log_was_saved(saved):
    first = log_episodes()
    LOG.write_bytes(before := saved(LOG.read_text()))
    assert first + log_episodes() == returns_read()
    assert any(x.read_bytes().startswith(before) for x in Path().glob("log*.csv"))


@pytest.mark.parametrize("damage", ["missing", "torn", "glued", "killed"])
def test_a_torn_or_missing_row_costs_its_own_episode(damage, caplog):
    first, *others = log_episodes()
    lines = LOG.read_text().splitlines(keepends=True)
    if damage == "killed":
        LOG.write_text("".join(lines) + lines[1][:30].replace("e", "f", 1))
        others = [first, *others, *log_episodes()]
    else:
        lines[3] = {"missing": "", "torn": lines[3][:50] + "\n", "glued": lines[3][:50]}[damage]
        LOG.write_text("".join(lines))
    assert returns_read() == others
    assert ("lack a row are left out: 1." in caplog.text) == (damage != "killed")
    assert ("Torn rows of log.csv are left out: 1." in caplog.text) == (damage != "missing")


def test_a_log_stays_within_its_size_and_its_episodes_span_its_parts():
    played = log_episodes(100, log_megabytes=0.1)
    assert 0.08 < sum(x.stat().st_size for x in Path().glob("log*.csv")) / 2**20 <= 0.1
    kept = returns_read()
    assert len(kept) > 20 and kept == played[-len(kept) :]


def test_a_log_records_its_environments_and_warns_of_a_second(caplog):
    log_episodes(), log_episodes()
    assert "now join them" not in caplog.text
    log_episodes(env_arg={"sutton_barto_reward": True})
    assert "now join them" in caplog.text
    envs = json.loads(Path("log.csv.json").read_text())["envs"]
    assert envs == ["CartPole-v1", "CartPole-v1 sutton_barto_reward=True"]


@pytest.mark.skipif(sys.platform == "win32", reason="It needs ulimit.")
def test_a_command_whose_log_cannot_be_written_fails():
    words = [*TFRL, "eval", "random", "--env", "CartPole-v1", "--episodes", "100", "--log-to", LOG]
    limited = ["sh", "-c", 'ulimit -f 20; exec "$@"', "sh", *words, "--json"]
    done = subprocess.run(limited, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "") and "rows are missing" in done.stderr


def test_a_slow_disk_holds_up_no_server(trained, monkeypatch):
    spec, stuck = tfrl.load(trained("ppo").export).spec, threading.Event()
    writer = log_writer.LogWriter(LOG, spec)
    monkeypatch.setattr(writer, "_write", lambda batches: stuck.wait())
    kept = [writer.add({"x": np.zeros((1000, 100))}) for _ in range(20)]
    stuck.set()
    assert sum(kept) == 5
    with pytest.raises(tfrl.RunError, match="15,000 rows are missing"):
        writer.close()


def test_writers_that_share_a_log_lose_nothing_as_it_rotates():
    words = [*TFRL, "eval", "random", "--env", "CartPole-v1", "--episodes", "150", "--games", "1"]
    words += ["--log-to", LOG, "--log-megabytes", "1.5"]
    log_episodes(1)
    writers = [subprocess.Popen(words, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [x.wait() for x in writers] == [0] * 3 and len(returns_read()) == 451


def test_a_torn_header_costs_nothing_else():
    log_episodes()
    LOG.write_text("episode,st")
    assert log_episodes() == returns_read()


@pytest.mark.parametrize("is_early", [False, True])
def test_a_reset_ends_the_logged_episode_too(trained, is_early):
    with tfrl.LoggingPlayer(tfrl.load(trained("ppo").export), LOG) as player:
        player.act(seen := np.zeros((3, 4)))
        steps = [lambda: player.outcome([1, 2, 4], False), lambda: player.reset([2])]
        for step in steps[:: -1 if is_early else 1]:
            step()
        player.act(seen)
        with pytest.raises(tfrl.InputError, match="a row for each"):
            player.outcome(8, True, next_observations=seen[:2])
        player.outcome(8, True)
        player.reset([1, 1, 1])  # However that is read, it changes nothing.
    assert read_logs(LOG, None)[1].returns().tolist() == [9, 10, 4, 8]


def test_a_row_that_is_torn_inside_its_name_costs_no_namesake():
    returns = log_episodes()
    LOG.write_text(LOG.read_text() + LOG.read_text().splitlines()[1].partition(",")[0])
    assert returns_read() == returns


def test_a_game_is_not_logged(trained):
    with pytest.raises(tfrl.InputError, match="several agents"):
        tfrl.LoggingPlayer(tfrl.load(trained("ppo", "openspiel/tic_tac_toe").export), LOG)
