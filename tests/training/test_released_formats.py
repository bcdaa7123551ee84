"""Runs and exports as each format's release wrote them. Never change these files: add new ones.

expected.json holds observations, and what the policy answered when the files were made.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, points_of, serving

import tfrl

FIXTURES = ROOT / "tests/fixtures/format-1"


def assert_answers_as_it_did(policy, agent):
    expected = json.loads((FIXTURES / "expected.json").read_text())[agent]
    outputs = policy.predict(expected.pop("observations"))
    for name, values in expected.items():
        np.testing.assert_allclose(outputs[name], values, atol=1e-5)


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serving(FIXTURES / "exports", tmp_path_factory.mktemp("formats") / "log") as (_, address):
        yield address


def test_a_run_evaluates_exports_and_resumes(agent):
    run = Path(shutil.copytree(FIXTURES / "runs" / agent, "run"))
    assert_answers_as_it_did(tfrl.load(run), agent)
    assert_answers_as_it_did(tfrl.load(tfrl.export(run, "again")), agent)
    assert len(tfrl.evaluate(run, episodes=2).returns) == 2
    before = points_of(run)
    assert tfrl.resume(run, steps=before[-1]["step"] + 64).steps >= before[-1]["step"] + 64
    assert points_of(run)[: len(before)] == before


def test_an_export_evaluates_and_serves(agent, address):
    assert len(tfrl.evaluate(FIXTURES / "exports" / agent, episodes=2).returns) == 2
    with tfrl.Client(address, agent) as client:
        assert_answers_as_it_did(client, agent)
