"""Commands that change a model's folder at once, or are killed, lose nothing."""

import json
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import small

import tfrl
from tfrl.exporting import labels, releases
from tfrl.exporting.versions import add_version, locked, retired_in, versions_in, write_ledger
from tfrl.options.commands import RollbackOptions
from tfrl.training import evaluator, publisher

MODEL = Path("models/m")


@pytest.fixture(autouse=True)
def _three_versions(trained):
    with locked(MODEL):
        write_ledger(MODEL, last=0, copies={})  # Or they would be taken for copies of the first.
        for _ in range(3):
            add_version(trained("ppo").export, MODEL)


def at_once(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [pool.submit(job) for job in jobs]


def test_labels_set_at_once_are_all_kept_and_all_reach_the_config():
    shutil.copytree(MODEL, "models/n")

    def job(folder, name):
        return lambda: labels.set_labels(Path(folder), {name: 1}, lambda _: time.sleep(0.02))

    at_once(*(job(f"models/{model}", model + name) for model in "mn" for name in "abcdef"))
    assert len(tfrl.label(MODEL)) == 6
    assert Path("models/models.config").read_text().count("version_labels") == 12


def test_exports_at_once_get_a_number_each(trained):
    done = at_once(*[lambda: tfrl.export(trained("ppo").export, MODEL, force=True)] * 3)
    assert sorted(x.result().name for x in done) == ["4", "5", "6"]


def test_of_two_rollbacks_at_once_one_is_refused():
    def roll_back():
        return releases.roll_back(MODEL, RollbackOptions())

    with ThreadPoolExecutor(2) as pool:
        with locked(MODEL):
            both = [pool.submit(roll_back) for _ in range(2)]
            time.sleep(0.5)
        (refusal,) = filter(None, (x.exception() for x in both))
    assert "Another command has just changed" in str(refusal)
    assert (list(versions_in(MODEL)), list(retired_in(MODEL))) == ([1, 2, 4], [3])


def test_a_killed_command_frees_the_folder_and_the_next_clears_what_it_left():
    program = """
import os, pathlib, shutil
from tfrl.exporting import versions
versions.write_ledger = lambda *_, **__: os._exit(9)
with versions.locked(folder := pathlib.Path("models/m")):
    versions.add_version(folder / "1", folder)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    assert list(MODEL.glob(".partial-*/saved_model.pb"))
    assert tfrl.label(MODEL, stable=3) == {"stable": 3}
    assert not list(MODEL.glob(".partial-*")) and list(versions_in(MODEL)) == [1, 2, 3]


@pytest.mark.parametrize("step", ["add_version", "write_labels", "retire", "write_ledger"])
def test_a_rollback_that_was_cut_short_is_finished_by_the_next(step, cli, monkeypatch):
    tfrl.label(MODEL, stable=3)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(releases, step, lambda *_, **__: 1 / 0)
        releases.roll_back(MODEL, RollbackOptions(wait=0))
    assert tfrl.label(MODEL)["stable"] in versions_in(MODEL)
    assert cli("rollback", MODEL, "--wait", 0, "--json").json["copy_of"] == 2
    assert (list(versions_in(MODEL)), tfrl.label(MODEL)) == ([1, 2, 4], {"stable": 2})


def test_a_rollback_waits_only_while_a_server_may_follow_a_former_label(cli, monkeypatch):
    waits = []
    monkeypatch.setattr(releases.time, "sleep", lambda x: waits.append([*versions_in(MODEL), x]))
    cli("rollback", MODEL)
    assert waits == []
    tfrl.label(MODEL, stable=4), tfrl.label(MODEL, stable=1)
    cli("rollback", MODEL, "--wait", 600)
    assert waits == [[1, 2, 4, 5, pytest.approx(600, abs=60)]]


@pytest.mark.parametrize("damage", [Path.unlink, lambda x: x.write_bytes(x.read_bytes()[::-1])])
def test_a_version_that_does_not_load_gets_no_label(damage, cli):
    tfrl.label(MODEL, stable=1)
    damage(MODEL / "2/variables/variables.data-00000-of-00001")
    refused = cli("label", MODEL, "canary=3", "stable=2")
    assert (refused.status, "Label another version" in refused.err) == (2, True)
    assert tfrl.label(MODEL) == {"stable": 1}


def test_a_publisher_prunes_nothing_that_a_label_has_only_just_left(monkeypatch):
    scores = iter(range(9))
    monkeypatch.setattr(evaluator, "_scores_of", lambda *_: {"eval/return_mean": next(scores)})
    monkeypatch.setattr(publisher, "RollbackOptions", lambda: RollbackOptions(wait=3600))
    options = small("ppo", steps=96, eval_every=32, keep_versions=1, publish_to="p")
    with tfrl.Training("ppo", "toy_envs:Toy", **options) as training:
        for _ in training:
            tfrl.label("p", stable=max(versions_in(Path("p"))))
    assert list(versions_in(Path("p"))) == [1, 2, 3]


def test_a_run_that_starts_from_another_serves_its_values_in_the_same_units(trained):
    source, seen = trained("ppo", normalize_rewards=True), np.float32([[0.1, 1, 0, -1]])
    assert tfrl.load(source.run).description.value_scale > 2
    for start in (source.run, source.export):
        options = small("ppo", normalize_rewards=True, init_from=start)
        with tfrl.Training("CartPole-v1", **options) as training:
            value = training.policy.predict(seen)["value"]
        assert value == pytest.approx(tfrl.load(start).predict(seen)["value"], rel=1e-4)


def test_another_model_s_damaged_labels_stop_a_change_before_it_begins(trained, cli):
    for model in ("models/a", "models/a", "models/b"):
        tfrl.export(trained("ppo").export, model)
    tfrl.label("models/a", stable=2)
    Path("models/b/.labels.json").write_text("{")
    for words in (["rollback", "models/a"], ["label", "models/a", "stable=1"]):
        assert "is damaged" in cli(*words).err
    assert json.loads(Path("models/a/.labels.json").read_text())["labels"] == {"stable": 2}
    assert not Path("models/a/3").exists()
