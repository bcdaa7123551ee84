import gc
import json
import os
import sys
import tempfile
import zlib
from pathlib import Path
from typing import NamedTuple

import filelock
import pytest
from hypothesis import settings
from support import AGENTS, ROOT, env_for, small

import tfrl
from tfrl.cli.main import main
from tfrl.system import runtime

settings.register_profile("tfrl", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("tfrl")

# So that child processes find the toy environments, and this checkout of tfrl.
os.environ["PYTHONPATH"] = os.pathsep.join(
    map(str, [ROOT / "tests/children", ROOT / "tests", ROOT])
)
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # Its idle threads spin, on cores that others need.
os.environ.pop("TFRL_STORE", None)
_state = tempfile.TemporaryDirectory()  # For what the tests trust and compile.
os.environ["XDG_STATE_HOME"] = os.environ["XDG_CACHE_HOME"] = _state.name
runtime.start_tensorflow(threads=1)
sys.modules["tensorflow"].debugging.disable_traceback_filtering()  # It slows every operation.
gc.set_threshold(100_000)  # Tracing makes millions of objects, and few of them are garbage.


def pytest_sessionfinish():
    gc.freeze()  # Or else pytest collects a heap of gigabytes five times over.


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])  # tfrl adds the folder, to import from it.


@pytest.fixture
def cli(capsys):
    def run(*words):
        capsys.readouterr()
        status = main(list(map(str, words)))
        return Outcome(status, *capsys.readouterr())

    return run


class Trained(NamedTuple):
    agent: str
    run: Path
    export: Path


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A short run of an agent and its export, made once for all workers. Do not change them."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if base.name.startswith("popen-gw") else base) / "trained"
    folder.mkdir(exist_ok=True)

    def get(agent, env=None, **options):
        key = json.dumps([agent, env or env_for(agent), options], sort_keys=True)
        name = f"{agent}-{zlib.crc32(key.encode()):08x}"
        run, export = folder / name, folder / "models" / name / "1"
        with filelock.FileLock(folder / f"{name}.lock"):
            if not export.exists():
                options = small(agent, steps=200, run_dir=run, **options)
                tfrl.export(tfrl.train(agent, env or env_for(agent), **options), export.parent)
        tfrl.trust(run)  # Each worker has its own record of what it has chosen.
        return Trained(agent, run, export)

    return get


@pytest.fixture(params=AGENTS)
def agent(request):
    return request.param
