import gymnasium
import numpy as np
import pytest
from toy_envs import Endless
from toy_work import Weather

from tfrl.config.resolve import resolve


@pytest.mark.parametrize(
    ("agent", "env", "preset"),
    [
        (None, "CartPole-v1", "ppo-vectors"),
        (None, "Pendulum-v1", "sac-vectors"),
        (None, "Blackjack-v1", "dqn-vectors"),
        (None, "tasks:Mixed", "ppo-vectors"),
        (None, "tasks:BitFlip", "dqn-goals"),
        (None, "tasks:Catch", "ppo-pixels"),
        (None, "ale_py:ALE/Breakout-v5", "ppo-pixels"),
        (None, "ALE/Pong-v5", "ppo-pong-pixels"),
        ("ppo", "Pendulum-v1", "ppo-vectors"),
        ("ppo", "tasks:BitFlip", "ppo-vectors"),
        ("dqn", "tasks:Catch", "dqn-pixels"),
        ("td3", "Pendulum-v1", "td3-vectors"),
    ],
)
def test_the_choice_follows_from_the_spaces(agent, env, preset):
    config, _ = resolve(agent, env, {})
    assert (config.agent, config.preset) == (preset.partition("-")[0], preset)
    assert preset in config.reason and ("tuned" in config.reason) == ("pong" in preset)


def test_an_id_and_a_factory_of_the_same_task_get_the_same_options():
    by_id, by_factory = (
        resolve(env, None, {})[0] for env in ("Acrobot-v1", lambda: gymnasium.make("Acrobot-v1"))
    )
    assert by_id.options == by_factory.options


def grid(shape, dtype, high, values):
    def make():
        space = gymnasium.spaces.Box(0, high, shape, dtype)
        shown = np.resize(values, shape).astype(dtype)
        return gymnasium.wrappers.TransformObservation(Endless(), lambda _: shown, space)

    return make


@pytest.mark.parametrize(
    ("env", "preset", "network"),
    [
        ("toy_envs:Spot", "ppo-grids", "patch-cnn"),
        (grid((10, 10, 4), bool, 1, [0, 1, 0]), "ppo-grids", "patch-cnn"),
        (grid((45, 45, 3), np.uint8, 255, [0, 2, 10]), "ppo-grids", "patch-cnn"),
        (grid((45, 45, 3), np.uint8, 255, [0, 255]), "ppo-pixels", "patch-cnn"),
        (grid((45, 45, 3), np.uint8, 255, [0]), "ppo-pixels", "patch-cnn"),
        (grid((45, 45, 3), np.float32, 1, [0, 0.5]), "ppo-pixels", "patch-cnn"),
        (grid((8, 8, 2), np.float32, 1e3, [0.5, 900]), "ppo-grids", "mlp"),
        (grid((6, 6, 6), bool, 1, [0, 1]), "ppo-grids", "mlp"),
    ],
)
def test_a_grid_is_told_from_a_picture_by_its_values(env, preset, network):
    config, _ = resolve(env, None, {})
    assert (config.preset, config.options.network) == (preset, network)


def test_only_continuous_actions_get_an_entropy_bonus_in_groups():
    def continuous():
        box = gymnasium.spaces.Box(-1, 1, (1,))
        return gymnasium.wrappers.TransformAction(Weather(), lambda x: int(x[0] > 0), box)

    configs = [resolve(env, None, {})[0] for env in (Weather, continuous)]
    assert [(x.preset, x.options.entropy_weight) for x in configs] == [
        ("ppo-groups", 0),
        ("ppo-groups", 0.02),
    ]


def test_pong_on_other_frames_gets_the_recipe():
    assert resolve("ALE/Pong-v5", None, {"frames": "standard"})[0].preset == "ppo-pixels"


@pytest.mark.parametrize("flags", [{}, {"preset": "none"}, {"action_mask": False}])
def test_a_mask_is_obeyed_unless_that_is_turned_off(flags):
    assert resolve("Taxi-v4", None, flags)[0].env.action_mask == ("action_mask" not in flags)


def test_a_preset_names_its_agent_and_none_gives_bare_defaults():
    assert resolve("Pendulum-v1", None, {"preset": "ddpg"})[0].agent == "td3"
    config, _ = resolve("CartPole-v1", None, {"preset": "none"})
    assert (config.agent, config.preset, config.options.layer_norm) == ("ppo", None, False)


def test_a_single_environment_plays_as_many_steps_for_each_update():
    one, many = (
        resolve("CartPole-v1", None, x)[0].options for x in ({"single_instance": True}, {})
    )
    assert (one.num_envs, one.rollout_steps) == (1, many.num_envs * many.rollout_steps)


def test_a_short_run_is_not_all_warm_up():
    runs = [resolve("Pendulum-v1", None, x)[0] for x in ({}, {"steps": "2e3"}, {"minutes": 1})]
    assert [x.options.warmup_steps for x in runs] == [5000, 200, 5000]


@pytest.mark.parametrize(("limit", "gamma"), [(5, 0.95), (100, 0.99), (999, 0.995)])
def test_the_horizon_is_no_longer_than_an_episode(limit, gamma):
    options = resolve("Pendulum-v1", None, {"max_episode_steps": limit})[0].options
    assert options.gamma == gamma
