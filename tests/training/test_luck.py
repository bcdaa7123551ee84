"""Groups that share their luck, and the size of an action."""

import numpy as np
import pytest
from support import small
from toy_work import Weather

import tfrl
from tfrl.agents.returns import against_group
from tfrl.config.resolve import resolve
from tfrl.core.array_spec import ArraySpec
from tfrl.networks.heads import GaussianHead

GROUPS = {"num_envs": 16, "group_size": 8, "learning_rate": 0.01}


def test_an_advantage_loses_the_mean_of_the_others_that_still_play():
    advantages = np.float32([[1, 2, 6, 10, 10, 40], [4, 99, 8, 7, 99, 99]])
    playing = np.array([[1, 1, 1, 1, 1, 1], [1, 0, 1, 1, 0, 0]], bool)
    found = against_group(advantages, playing, 3)
    assert found[playing].tolist() == [-3, -1.5, 4.5, -15, -15, 30, -4, 4, 7]


def test_a_group_shares_a_seed_that_no_other_group_or_episode_has():
    tfrl.train("ppo", Weather, **small("ppo", steps=72, num_envs=4, group_size=2))
    pairs = np.reshape([x for x in Weather.seeds if x is not None][-12:], (6, 2))
    assert (pairs[:, 0] == pairs[:, 1]).all() and len(set(pairs[:, 0])) == 6


@pytest.mark.parametrize("agent", ["ppo", "a2c", "reinforce"])
def test_groups_find_a_gain_that_is_a_hundredth_of_the_luck(agent):
    options = small(agent, steps=12_000, **GROUPS) | {"batch_size": 128}
    end = tfrl.train(agent, Weather, **options)
    result = tfrl.evaluate(end, env_arg={"luck": 0}, sample=True, episodes=30, seed=0)
    assert result.mean_return > 7.3


@pytest.mark.parametrize("how", [{}, {"env_processes": 2}, {"overlap": True}])
def test_uneven_episodes_train_and_resume(how):
    options = small("ppo", steps=3000, **GROUPS, **how) | {"batch_size": 64}
    run = tfrl.train("ppo", "toy_work:Weather", env_arg={"luck": 1, "is_uneven": True}, **options)
    assert tfrl.load(tfrl.resume(run, steps=6000)).act([[0]]).tolist() == [0]


@pytest.mark.parametrize(
    ("env", "given", "preset", "size"),
    [
        ("toy_work:Weather", {}, "ppo-groups", 8),
        ("toy_work:Weather", {"group_size": 1}, "ppo-vectors", 1),
        ("toy_work:noisy_sensor", {"agent": "ppo"}, "ppo-vectors", 1),
        ("toy_work:Weather", {"num_envs": 12}, "ppo-groups", 4),
        ("toy_work:Throttle", {"agent": "ppo"}, "ppo-vectors", 1),
        ("Acrobot-v1", {}, "ppo-vectors", 1),
        ("MountainCar-v0", {}, "ppo-vectors", 1),
        ("LunarLanderContinuous-v3", {"agent": "ppo"}, "ppo-vectors", 1),
        ("LunarLander-v3", {}, "ppo-vectors", 1),
    ],
)
def test_groups_are_chosen_where_there_is_luck(env, given, preset, size):
    config, _ = resolve(env, None, given)
    assert (config.preset, config.options.group_size) == (preset, size)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["dqn", "toy_work:Weather", "--group-size", 4], "--group-size"),
        (["toy_work:Weather", "--group-size", 4, "--num-envs", 6], "multiple of --group-size"),
        (["sac", "toy_work:Order", "--action-scale", 4], "--action-scale"),
    ],
)
def test_what_cannot_work_is_refused(cli, words, cause):
    done = cli("train", *words)
    assert done.status == 2 and cause in done.err


def test_a_scaled_action_is_linear_near_zero_and_reaches_its_bounds():
    head = GaussianHead(ArraySpec("action", "box", [1], "float32", [0], [5000]), scale=10)
    drawn = np.float32([[-5], [0], [np.arcsinh(3)], [20]])
    np.testing.assert_allclose(head.for_environment(drawn), [[0], [10], [40], [5000]], rtol=1e-5)
    np.testing.assert_allclose(head.from_environment(np.float32([[10], [40]])), drawn[1:3])


def test_the_useful_size_is_found_only_where_the_bounds_are_idle():
    assert 5 < resolve("toy_work:Order", None, {})[0].options.action_scale < 40
    for env, arguments in (("toy_work:Order", {"most": 30}), ("MountainCarContinuous-v0", {})):
        assert resolve(env, None, {"env_arg": arguments})[0].preset == "sac-vectors"


def test_an_order_of_twelve_in_fifty_thousand_is_learned_and_exported():
    end = tfrl.train("toy_work:Order", steps=15_000, seed=0, xla=False, media=False)
    for policy in (end, tfrl.export(end, "m"), tfrl.export(end, "o", format="onnx")):
        assert tfrl.load(policy).act([[0]]).item() == pytest.approx(12, abs=1)


def test_an_episode_without_an_end_goes_on_across_rollouts():
    class Endless(Weather):
        def step(self, action):
            return *super().step(action)[:2], self.left == -2492, False, {}

    end = tfrl.train("ppo", Endless, **small("ppo", steps=2000, group_size=2, batch_size=500))
    assert (end.steps, end.episodes) == (2000, 0)
    end = tfrl.train("ppo", Endless, **small("ppo", steps=5000, group_size=2, batch_size=500))
    assert (end.steps, end.episodes) == (5000, 2)
