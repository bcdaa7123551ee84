"""A rare large loss counts in full, for every agent."""

import gymnasium
import numpy as np
import pytest
from support import small

import tfrl
from tfrl.agents.stakes import Stakes


def test_the_scale_is_that_of_all_batches_only_while_stakes_are_rare():
    stakes, quiet = Stakes(), np.tile([-1.0, 1.0], 500)
    assert stakes.rare_scale(quiet, 256) == 0
    disaster = np.append(np.zeros(999), -1000.0)
    second = 0.99 * 1000 + 1000**2 * 0.999
    assert stakes.rare_scale(disaster, 256) == pytest.approx((second / 1990) ** 0.5)
    assert stakes.rare_scale(quiet, 256) > 15
    assert Stakes().rare_scale(np.random.default_rng(0).exponential(size=5000), 256) == 0


def test_advantages_that_shrink_as_a_policy_learns_are_not_rare_stakes():
    stakes, rng = Stakes(), np.random.default_rng(0)
    sizes = [1000] + [1] * 150
    assert not any(stakes.rare_scale(rng.normal(0, size, 1024), 256) for size in sizes)


class Gamble(gymnasium.Env):
    """The higher action pays 1, but one time in 400 it costs `loss`."""

    observation_space = gymnasium.spaces.Discrete(2)

    def __init__(self, loss, is_box):
        self.loss, self.is_box = loss, is_box
        self.action_space = gymnasium.spaces.Box(0, 1) if is_box else gymnasium.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        stake = np.sum(action) * (1 - self.loss * (self.np_random.random() < 1 / 400))
        return 0, float(stake), True, False, {}


@pytest.mark.parametrize(("loss", "best"), [(1200, 0), (100, 1)])
def test_a_gamble_is_taken_only_if_it_pays(agent, loss, best):
    batch = {"num_envs": 16, "rollout_steps": 16, "batch_size": 128, "normalize_rewards": True}
    replayed = {"steps": 30_000, "updates_per_step": 0.04, "warmup_steps": 10_000}
    own = {
        "reinforce": {"steps": 100_000},
        "a2c": {"steps": 100_000, "normalize_advantages": True},
        "ppo": {"steps": 30_000},
        "dqn": replayed,
        "iql": replayed | {"replay_size": 30_000},
        "sac": replayed | {"temperature": 0.001},
        "td3": replayed | {"learning_rate": 0.001},
    }
    options = small(agent, **batch | {"learning_rate": 0.005} | own[agent])
    if agent == "reinforce":
        del options["rollout_steps"]
    args = {"loss": loss, "is_box": agent in ("sac", "td3")}
    end = tfrl.train(agent, Gamble, env_arg=args, learning_rate_schedule="linear", **options)
    assert round(tfrl.load(end).act([0]).item()) == best
