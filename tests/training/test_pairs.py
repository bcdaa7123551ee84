"""Faults lie where two features meet. Each pair trains, resumes and exports, or is refused."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from support import small

import tfrl

FEATURES = {
    "masks": {"action_mask": True},
    "memory": {"memory": 4},
    "stack": {"frame_stack": 2},
    "statistics": {"normalize_observations": True, "normalize_rewards": True},
    "sticky": {"sticky_noise": 0.5},
    "soap": {"optimizer": "soap"},
    "overlap": {"overlap": True},
    "processes": {"env_processes": 1},
    "single": {"single_instance": True, "num_envs": 1},
    "demonstrations": {"demonstrations": "data", "imitation_updates": 16, "hold_steps": 32},
    "evaluation": {"eval_every": 32, "eval_episodes": 2},
    "publishing": {"publish_to": "live", "eval_every": 64, "eval_episodes": 2},
    "minutes": {"minutes": 10},
    "hindsight": {"hindsight": 2},
    "priorities": {"prioritized": True},
    "quantiles": {"quantiles": 3},
    "groups": {"group_size": 2},
    "limits": {"at_most": "spent=9", "eval_every": 64, "eval_episodes": 4},
    "baseline": {"baseline": "random", "eval_every": 64, "eval_episodes": 4},
    "share": {"eval_share": 0.5, "eval_every": 64},
}
COMMON = "statistics soap evaluation minutes share"
ALONE = f"{COMMON} masks stack sticky overlap processes single demonstrations publishing baseline"
# Each kind of run: its agent, its task, what makes it so, and the features that it is tried with.
KINDS = {
    "ppo": ("ppo", "tasks:MaskedBitFlip", {}, f"{ALONE} memory groups"),
    "dqn": ("dqn", "tasks:MaskedBitFlip", {}, f"{ALONE} hindsight priorities quantiles"),
    "lists": (
        "ppo", "toy_work:CostlyOffers", {"pick": "observation"},
        f"{COMMON} masks sticky overlap processes publishing baseline memory groups limits",
    ),
    "games": ("ppo", "openspiel/tic_tac_toe", {"action_mask": True}, f"{COMMON} processes"),
    "logs": ("iql", "tasks:MaskedBitFlip", {"logs": "data"}, f"{COMMON} masks publishing baseline"),
}  # fmt: skip
REFUSED = [
    {"single", "overlap"},
    {"memory", "demonstrations"},
    {"hindsight", "stack"},
    {"single", "groups"},
    {"single", "baseline", "stack"},
]


def covering(kind):
    """A few sets of features that hold every pair which is not refused."""
    names = KINDS[kind][3].split()
    left = [{*pair} for pair in combinations(names, 2) if {*pair} not in REFUSED]
    while left:
        chosen = set()
        for pair in left:
            if not any(refused <= chosen | pair for refused in REFUSED):
                chosen |= pair
        left = [pair for pair in left if not pair <= chosen]
        yield sorted(chosen)


def train(kind, features):
    agent, env, own, _ = KINDS[kind]
    options = small(agent, steps=96, run_dir="run", action_mask=False) | own
    for name in features:
        options |= FEATURES[name]
    if "demonstrations" in features or kind == "logs":
        teacher = {k: x for k, x in options.items() if k in ("action_mask", "frame_stack")}
        run = tfrl.train("ppo", "tasks:MaskedBitFlip", **small("ppo", steps=1, **teacher))
        tfrl.record(run, "data", episodes=8, seed=0)
    return tfrl.train(agent, env, **options)


@pytest.mark.parametrize(
    ("kind", "features"),
    [(kind, x) for kind in KINDS for x in covering(kind)],
    ids=lambda x: x if isinstance(x, str) else "+".join(x),
)
def test_features_work_together(kind, features):
    train(kind, features)
    end = tfrl.resume("run", steps=160)
    assert end.steps >= 160 and np.isfinite(end.metrics["losses/total"])
    rival = {"against": "random"} if kind == "games" else {}
    scores = [
        tfrl.evaluate(x, episodes=4, seed=1, **rival) for x in (end, tfrl.export(end, "exported"))
    ]
    assert scores[0].returns == scores[1].returns and scores[0].info == scores[1].info
    assert ("masks" not in features) or scores[1].info["illegal"] == 0


@pytest.mark.parametrize("features", REFUSED, ids=lambda x: "+".join(sorted(x)))
def test_features_that_cannot_are_refused_in_a_line(features):
    with pytest.raises(tfrl.InputError) as refusal:
        train("dqn" if "hindsight" in features else "ppo", features)
    assert "\n" not in str(refusal.value) and not Path("run").exists()
