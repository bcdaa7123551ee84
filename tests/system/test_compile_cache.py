"""Nothing in the cache of compiled programs can stop a run, or change what it learns."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import TFRL, arrays_of, flags, same_arrays, small

from tfrl.system import compile_cache


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("TF_XLA_FLAGS", "")


def train(run):
    options = flags(small("ppo", steps=32, xla=True, run_dir=run))
    subprocess.run([*TFRL, "train", "CartPole-v1", *options], check=True, capture_output=True)
    return arrays_of(run)


def test_a_sound_program_is_used_again_and_a_damaged_one_is_compiled_anew():
    first = train("first")
    (program,) = Path("cache").rglob("*.pb")
    written = program.stat().st_mtime_ns
    assert same_arrays(train("warm"), first) and program.stat().st_mtime_ns == written
    sound = program.read_bytes()
    program.write_bytes(damaged := sound[:-9000] + bytes(4096) + sound[4096 - 9000 :])
    assert same_arrays(train("damaged"), first) and program.read_bytes() != damaged


def test_a_cache_that_goes_wrong_during_a_run_is_emptied_or_done_without():
    program = """
import shutil, numpy as np
from tfrl.system import compile_cache, runtime
runtime.start_tensorflow(1)
import tensorflow as tf
from tfrl.compiling.compiler import Compiler, _xla_programs

def count_by(step):
    total, compiler = tf.Variable(0.0), Compiler(xla=True)
    add = compiler.update(lambda x: [total.assign_add(step * x)])
    assert [add(np.float32(1))[0] for _ in range(2)] == [step, 2 * step]
    print(compiler.xla)

folder = compile_cache._folder()
count_by(1)
for file in folder.glob("*.pb"):
    file.write_bytes(b"")
_xla_programs.clear()
count_by(1)
shutil.rmtree(folder)
count_by(2)
shutil.rmtree(folder)
folder.write_text("no folder")
count_by(3)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True", "True", "False"], done.stderr
    assert "go on without it" in done.stderr


def test_the_cache_is_bounded_and_keeps_only_sealed_programs(monkeypatch):
    monkeypatch.setattr(compile_cache, "MAX_PROGRAMS", 3)
    (folder := compile_cache._folder()).mkdir(parents=True)
    for age in range(4):
        (folder / f"{age}.pb").write_text("x")
        os.utime(folder / f"{age}.pb", (1000 - age, 1000 - age))
    compile_cache.seal_new_programs()
    (folder / "0.pb").write_text("")
    compile_cache.seal_new_programs()
    compile_cache.use_compile_cache()
    assert sorted(x.name[0] + x.suffix for x in folder.iterdir()) == [
        "1.crc",
        "1.pb",
        "2.crc",
        "2.pb",
    ]
    assert str(folder) in os.environ["TF_XLA_FLAGS"]


def test_each_model_of_processor_has_its_own_folder(monkeypatch):
    monkeypatch.setattr(compile_cache, "_CPU_INFO", info := Path("cpuinfo"))

    def folder_for(model, megahertz):
        info.write_text(f"model name\t: {model}\ncpu MHz\t: {megahertz}\nflags\t: avx2\n")
        return compile_cache._folder()

    assert folder_for("Zen 2", 1) == folder_for("Zen 2", 2) != folder_for("Skylake", 1)


@pytest.mark.parametrize("trouble", ["a name on Windows", "a file in its place", "any error"])
def test_there_is_no_cache_where_none_can_be_used(trouble, monkeypatch):
    if trouble == "a name on Windows":
        monkeypatch.setenv("XDG_CACHE_HOME", "Zoë")
        monkeypatch.setattr(compile_cache.platform, "system", lambda: "Windows")
    elif trouble == "any error":
        monkeypatch.setattr(compile_cache, "_processor", lambda: 1 / 0)
    else:
        Path("cache").touch()
    compile_cache.use_compile_cache()
    assert os.environ["TF_XLA_FLAGS"] == ""
