"""Runs and exports as each format's release wrote them. Never change these files: add new ones.

expected.json and expected/*.npz hold observations, and what the policy answered when the files
were made.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, arrays_of, points_of, serving

import tfrl

FIXTURES = ROOT / "tests/fixtures/format-1"
NAMES = sorted(path.name for path in (FIXTURES / "runs").iterdir())


def expected_of(name):
    plain = json.loads((FIXTURES / "expected.json").read_text())
    if name in plain:
        return plain[name].pop("observations"), plain[name]
    arrays = dict(np.load(FIXTURES / f"expected/{name}.npz"))
    return {x: arrays.pop(x) for x in list(arrays) if x.startswith("observation")}, arrays


def assert_answers_as_it_did(policy, name):
    observations, expected = expected_of(name)
    outputs = policy.predict(observations)
    assert outputs.keys() == expected.keys() - {"returns", "sampled"}
    for key, values in outputs.items():
        np.testing.assert_allclose(values, expected[key], rtol=1e-4, atol=1e-5)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serving(FIXTURES / "exports", tmp_path_factory.mktemp("formats") / "log") as (_, address):
        yield address


@pytest.mark.parametrize("name", NAMES)
def test_a_run_evaluates_exports_and_resumes(name):
    run = Path(shutil.copytree(FIXTURES / "runs" / name, "run"))
    policy, (observations, expected) = tfrl.load(run, seed=0), expected_of(name)
    assert_answers_as_it_did(policy, name)
    assert_answers_as_it_did(tfrl.load(tfrl.export(run, "again")), name)
    returns = tfrl.evaluate(run, episodes=2, seed=0).returns
    if "returns" in expected:
        np.testing.assert_allclose(returns, expected["returns"], rtol=1e-3)
        sampled = policy.act(observations, sample=True)
        np.testing.assert_allclose(sampled, expected["sampled"], rtol=1e-4, atol=1e-5)
    before = points_of(run)
    assert tfrl.resume(run, steps=before[-1]["step"] + 64).steps >= before[-1]["step"] + 64
    assert points_of(run)[: len(before)] == before


@pytest.mark.parametrize("name", NAMES)
def test_every_array_of_a_checkpoint_comes_back(name):
    run = Path(shutil.copytree(FIXTURES / "runs" / name, "run"))
    old = arrays_of(run)
    with tfrl.Training.resume(run) as training:
        training._trainer._save()
    new = arrays_of(run)
    assert [x.tobytes() for x in new.values()] == [x.tobytes() for x in old.values()]


@pytest.mark.parametrize("name", NAMES)
def test_an_export_evaluates_and_serves(name, address):
    assert len(tfrl.evaluate(FIXTURES / "exports" / name, episodes=2).returns) == 2
    with tfrl.Client(address, name) as client:
        assert_answers_as_it_did(client, name)
