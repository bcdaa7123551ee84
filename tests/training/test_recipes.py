"""Every preset on its own kind of task. Recipes are just as they ship, with XLA and media."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from support import arrays_of, points_of

import tfrl
from tfrl.config.preset import all_presets
from tfrl.config.recipes import is_recipe

TASKS = {
    "pixels": "tasks:Catch",
    "grids": "toy_envs:Spot",
    "groups": "toy_work:Weather",
    "games": "openspiel/tic_tac_toe",
    "secrets": "openspiel/kuhn_poker",
    "teams": "toy_games:Crowd",
}


def env_of(kind, preset):
    if "frames" in preset.options or kind == "atari":
        return "ALE/Pong-v5"
    is_continuous = preset.agent in ("sac", "td3") or kind == "control"
    if kind == "goals":
        return "tasks:Reach" if is_continuous else "tasks:BitFlip"
    return TASKS.get(kind, "Pendulum-v1" if is_continuous else "CartPole-v1")


@pytest.mark.parametrize("name", all_presets())
def test_a_preset_trains_and_evaluates(name):
    preset, kind = all_presets()[name], name.partition("-")[2]
    env, short = env_of(kind, preset), {"steps": 300, "seed": 0, "eval_episodes": 1}
    short |= {"warmup_steps": 100} if preset.agent in ("dqn", "iql", "sac", "td3") else {}
    # Emulators take most of a second each to start.
    short |= {"max_episode_steps": 20, "num_envs": 2} if env == "ALE/Pong-v5" else {}
    if kind == "logs":
        short["logs"] = tfrl.record("random", "data", env=env, episodes=8, seed=0)["path"]
    if kind in ("logs", "games", "secrets", "teams"):
        short["agent"] = preset.agent  # And tfrl chooses the recipe.
        short |= {"game": "team"} if kind == "teams" else {}
    else:
        is_general = is_recipe(name) or kind == "memory"
        short |= {"preset": name} | ({} if is_general else {"xla": False, "media": False})
    end = tfrl.train(env=env, eval_every=10**6, **short)
    assert end.preset == name
    assert np.isfinite([end.eval_return, points_of(end)[-1]["losses/total"]]).all()


def in_other_units(env_id, scale, offset, pay):
    def make():
        env = gymnasium.make(env_id)
        space = gymnasium.spaces.Box(-np.inf, np.inf, env.observation_space.shape, np.float64)
        env = wrappers.TransformObservation(env, lambda x: np.float64(x) * scale + offset, space)
        return wrappers.TransformReward(env, lambda reward: reward * pay)

    return make


def test_a_recipe_learns_the_same_weights_in_any_units(agent):
    env, weights = "Pendulum-v1" if agent in ("sac", "td3") else "CartPole-v1", []
    short = {"steps": 256, "seed": 0, "eval_every": 0, "media": False, "xla": False, "hidden": [8]}
    short |= {"warmup_steps": 100} if agent in ("dqn", "iql", "sac", "td3") else {}
    for units in ((1, 0, 1), (2**-20, 2**-10, 2**12)):
        arrays = arrays_of(tfrl.train(agent, in_other_units(env, *units), **short))
        weights.append(
            np.concatenate([x.ravel() for k, x in arrays.items() if k.endswith("kernel")])
        )
    np.testing.assert_allclose(*weights, atol=2e-4)
