from contextlib import closing

import numpy as np
import pytest
from gymnasium.vector.utils import concatenate, create_empty_array
from toy_envs import Offering

from tfrl.config.resolve import resolve
from tfrl.core.env_spec import EnvConfig
from tfrl.envs.build import build_envs

SOURCES = ["info", "method", "entry"]
FORMS = ["flat", "floats", "table", "tuple", "dict"]
BATCHES = [("toy_envs:Offering", {})] + [
    ("toy_envs:offering_batch", {"mode": mode}) for mode in ("NextStep", "SameStep", "Disabled")
]


def play_legally(envs):
    observations = envs.reset(np.arange(envs.size))
    for _ in range(12):
        chosen = observations["action_mask"].reshape(-1, 2, 3).argmax(-1)
        parts = {"action_a": chosen[:, 0], "action_b": chosen[:, 1]}
        step = envs.step(parts if envs.spec.action_parts else chosen)
        observations = step.observations
        assert (observations["action_mask"].sum(1) == 2).all()
        yield from step.last_observations.values()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("env", "args"), BATCHES)
def test_a_mask_is_noticed_and_obeyed_wherever_it_is_offered(env, args, source, form):
    args = args | {"sources": [source], "form": form}
    plain = build_envs(EnvConfig(env, args, frame_stack=2), 2)
    assert "action_mask" not in plain.reset(np.arange(2)) and "masks" in plain.spec.capabilities
    last = list(play_legally(build_envs(EnvConfig(env, args, frame_stack=2, action_mask=True), 2)))
    assert len(last) == 4
    if source == "entry":
        assert [x["action_mask"].sum() for x in last] == [2] * 4


@pytest.mark.parametrize(("env", "args"), BATCHES[:2])
def test_no_mask_is_noticed_where_there_is_none(env, args):
    envs = build_envs(EnvConfig(env, args | {"sources": []}), 2)
    envs.reset(np.arange(2))
    assert "masks" not in envs.spec.capabilities


def test_masks_are_noticed_and_obeyed_in_other_processes():
    options = {"env_arg": {"sources": ["info"]}, "env_processes": 1}
    assert resolve("toy_envs:Offering", None, options)[0].env.action_mask
    config = EnvConfig("toy_envs:Offering", action_mask=True)
    with closing(build_envs(config, 2, processes=1)) as envs:
        assert len(list(play_legally(envs))) == 4


@pytest.mark.parametrize(
    ("sources", "obeyed", "names"),
    [
        (["entry"], True, ["action_mask", "observation_observation"]),
        # These two are the inputs of stored runs.
        (["entry"], False, ["observation_action_mask", "observation_observation"]),
        (
            ["entry", "info"],
            True,
            ["observation_action_mask", "observation_observation", "action_mask"],
        ),
    ],
)
def test_what_a_policy_reads(sources, obeyed, names):
    config = EnvConfig("toy_envs:Offering", {"sources": sources}, action_mask=obeyed)
    assert [x.name for x in build_envs(config, 1).spec.observations] == names


@pytest.mark.parametrize("form", FORMS)
def test_a_caller_s_observation_brings_its_mask(form):
    spec = build_envs(EnvConfig("toy_envs:Offering", {"form": form}, action_mask=True), 1).spec
    env = Offering(form=form)
    space = env.observation_space
    batch = concatenate(space, [env.reset(seed=0)[0]] * 3, create_empty_array(space, 3))
    assert spec.batch(batch)["action_mask"].tolist() == [env.legal.ravel().tolist()] * 3
