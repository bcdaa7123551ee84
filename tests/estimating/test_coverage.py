"""The quick part of `benchmarks/logs.py honesty`: reliable intervals hold the truth."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import tfrl

KNOWN = runpy.run_path(str(ROOT / "benchmarks/known_logs.py"))


@pytest.mark.parametrize(
    ("family", "logs", "least_answered"),
    [
        ("thin", 30, 0.2),
        ("rare-reward", 30, 0.5),
        ("pure-noise", 20, 0.9),
        ("plentiful", 8, 0.9),
        ("continuous-state", 4, 0.4),
    ],
)
def test_intervals_that_are_called_reliable_hold(family, logs, least_answered):
    held = []
    for seed in range(logs):
        task, rules = KNOWN["write_log"](Path("log.csv"), family, seed)
        found = tfrl.estimate(*rules[::3], logs="log.csv")["policies"]
        truths = map(task.truth, rules[::3])
        held += [
            x["low"] <= y <= x["high"] for x, y in zip(found, truths, strict=True) if x["reliable"]
        ]
    assert len(held) >= least_answered * 4 * logs and np.mean(held) >= 0.85
