"""One damaged byte gives the right result, a fallback, or a message that names the file."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import points_of, same_arrays, small

import tfrl
from tfrl.runs import checkpoints
from tfrl.runs.directory import RunDirectory


def damaged(path, count):
    """Yields with one byte of the file changed at a time."""
    rng, sound = np.random.default_rng(0), path.read_bytes()
    for position in rng.integers(len(sound), size=count):
        changed = bytearray(sound)
        changed[position] ^= 1 << rng.integers(8)
        path.write_bytes(changed)
        yield position
    path.write_bytes(sound)


@pytest.fixture
def run(trained):
    return Path(shutil.copytree(trained("ppo").run, "run"))


def test_a_checkpoint(run):
    path = checkpoints.step_files(run / "checkpoints")[0]
    sound = checkpoints.read(path, "policy".__eq__)
    for position in damaged(path, 1500):
        if read := checkpoints.read(path, "policy".__eq__):
            assert read.info == sound.info and same_arrays(
                read.parts["policy"], sound.parts["policy"]
            ), position


@pytest.mark.parametrize("name", ["run.json", "config.toml", ".config-checksum"])
def test_a_run_s_description(run, name, caplog):
    def opened():
        directory = RunDirectory(run)
        return directory.id, directory.spec, directory.read_config()

    sound = opened()
    for position in damaged(run / name, 300):
        caplog.clear()
        try:
            assert opened() == sound or name in caplog.text, position
        except tfrl.InputError as error:
            assert name in str(error)


@pytest.mark.parametrize(
    "name",
    [
        "saved_model.pb",
        "variables/variables.index",
        "variables/variables.data-00000-of-00001",
        "fingerprint.pb",
    ],
)
def test_an_export(trained, name):
    export = Path(shutil.copytree(trained("ppo").export, "export"))
    sound = tfrl.load(export).predict(np.ones((1, 4)))
    for _ in damaged(export / name, 6):
        try:
            assert same_arrays(tfrl.load(export).predict(np.ones((1, 4))), sound)
        except tfrl.RunError as error:
            assert "export" in str(error)


@pytest.mark.parametrize("kind", ["onnx", "litert"])
def test_a_portable_file(trained, kind):
    path = Path(tfrl.export(trained("ppo").export, "files", format=kind))
    sound, refusals = tfrl.load(path).predict(np.ones((1, 4))), 0
    for position in damaged(path, 200):
        try:
            assert same_arrays(tfrl.load(path).predict(np.ones((1, 4))), sound), position
        except tfrl.RunError as error:
            assert path.name in str(error) and "checksum" in str(error)
            refusals += 1
    assert refusals > 190


@pytest.mark.parametrize("line", [b"\xff{", b'{"step": 964, "seconds": 1}', b"[]"])
def test_a_resume_keeps_the_lines_after_a_damaged_one(line, caplog):
    caplog.set_level(logging.WARNING)
    run = tfrl.train("ppo", "CartPole-v1", **small("ppo", steps=256)).run_dir
    before, lines = points_of(run), (run / "metrics.jsonl").read_bytes().split(b"\n")
    (run / "metrics.jsonl").write_bytes(b"\n".join([lines[0], line, *lines[2:]]))
    tfrl.resume(run, steps=288)
    assert list(RunDirectory(run).read_metrics())[-7:-1] == before[2:]
    assert ("Line 2 of" in caplog.text) == (b"964" not in line)
