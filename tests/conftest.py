import gc
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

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
    """A short run of an agent and its export, made once. Do not change them."""
    folder, made = tmp_path_factory.mktemp("trained"), {}

    def get(agent, env=None, **options):
        key = json.dumps([agent, env, options])
        if key not in made:
            name = f"{agent}-{len(made)}"
            options = small(agent, steps=200, run_dir=folder / name, **options)
            run = tfrl.train(agent, env or env_for(agent), **options).run_dir
            made[key] = Trained(agent, run, tfrl.export(run, folder / "models" / name))
        return made[key]

    return get


@pytest.fixture(params=AGENTS)
def agent(request):
    return request.param
