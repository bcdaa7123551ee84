import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import build, points_of, small, taught

import tfrl
from tfrl.experience.replay import Replay
from tfrl.experience.rollout import Request

MODES = ["NextStep", "SameStep", "Disabled"]


@pytest.mark.parametrize("mode", MODES)
def test_no_transition_or_stack_crosses_an_episode_s_end(mode):
    built, collector = build("dqn", "tasks:vector", env_arg={"mode": mode}, frame_stack=2)
    replay, lengths = Replay(built.policy.spec, 100), []
    for steps in (1, 2, 1, 1, 5, 3):
        rollout = collector.collect(Request(steps))
        replay.add(rollout, rollout.rewards, rollout.terminated)
        lengths += rollout.episode_lengths.tolist()
    batch = replay.at(np.arange(len(replay)), 1.0, n_step=2)
    before, after = (
        x["observation"][:, 0].tolist() for x in (batch.observations, batch.next_observations)
    )
    rows = {(*a, reward, *b) for a, reward, b in zip(before, batch.rewards, after, strict=True)}
    assert rows - {(0, 0, 1, 0, 1), (0, 1, 2, 1, 2)} == {
        (0, 0, 3, 1, 2),
        (0, 1, 5, 2, 3),
        (1, 2, 3, 2, 3),
    }
    assert set(lengths) == {3}


@pytest.mark.parametrize("mode", MODES[:2])
def test_ppo_learns_the_chain_s_values_with_one_trace(mode):
    built = taught("ppo", "tasks:vector", 3000, gamma=0.7, env_arg={"mode": mode, "task": "Chain"})
    assert built.compiler.traces == 3
    assert_allclose(
        built.policy.predict(np.arange(5))["value"], 0.7 ** np.arange(4, -1, -1), atol=0.05
    )


@pytest.mark.parametrize("mode", MODES)
def test_masks_memory_and_evaluation(mode):
    options = small(
        "ppo", steps=64, action_mask=True, memory=2, env_arg={"mode": mode, "task": "Forbidding"}
    )
    run = tfrl.train("ppo", "tasks:VectorOnly-v0", **options)
    assert tfrl.evaluate(run, episodes=13).lengths == [5] * 13


@pytest.mark.parametrize("mode", MODES[:2])
def test_measures_come_from_the_step_that_ended(mode):
    options = small("a2c", steps=32, env_arg={"mode": mode, "task": "Reporting"})
    assert points_of(tfrl.train("a2c", "tasks:vector", **options))[0]["info/profit"] == 6
