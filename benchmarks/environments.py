"""The environments and teachers that benchmarks name, as in `tfrl train environments:lake`.

Each task is a factory, so that no preset can recognise an id. Some need more packages:
pip install mujoco minatar minigrid
"""

import time
from types import SimpleNamespace
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward


class Scale(NamedTuple):
    """The mean returns of a random policy and of a good one."""

    random: float
    good: float

    def of(self, score):
        return (score - self.random) / (self.good - self.random)


# The recipes were tuned on these.
TUNING = {
    "cartpole_units": Scale(5500, 125_000),
    "pendulum": Scale(-1230, -150),
    "acrobot": Scale(-500, -82),
    "lander": Scale(-180, 250),
    "car": Scale(-200, -105),
    "car_continuous": Scale(0, 93),
    "lake": Scale(0, 0.85),
    "taxi": Scale(-200, 7.9),
    "reacher": Scale(-43, -4),
    "double_pendulum": Scale(50, 9350),
    "minatar_breakout": Scale(0.5, 12),
    "doorkey": Scale(0.03, 0.96),
    "lander_continuous": Scale(-210, 250),
}
HELD_OUT = {
    "cliff": Scale(-2000, -13),
    "minatar_freeway": Scale(0.1, 50),
    "inverted_pendulum": Scale(5, 1000),
    "lava_gap": Scale(0.03, 0.94),
    "blackjack": Scale(-0.39, -0.045),
}


def _factory(env_id, **settings):
    return lambda: gymnasium.make(env_id, **settings)


def _minigrid(env_id):
    """Only the agent's view of the grid, without the mission's text or the direction."""
    from minigrid.wrappers import ImgObsWrapper  # The import also registers the ids.

    return ImgObsWrapper(gymnasium.make(env_id))


pendulum = _factory("Pendulum-v1")
acrobot = _factory("Acrobot-v1")
lander = _factory("LunarLander-v3")
lander_continuous = _factory("LunarLanderContinuous-v3")
car = _factory("MountainCar-v0")
car_continuous = _factory("MountainCarContinuous-v0")
lake = _factory("FrozenLake8x8-v1")
taxi = _factory("Taxi-v4")
cliff = _factory("CliffWalking-v1", max_episode_steps=200)
blackjack = _factory("Blackjack-v1")
reacher = _factory("Reacher-v5")
inverted_pendulum = _factory("InvertedPendulum-v5")
double_pendulum = _factory("InvertedDoublePendulum-v5")


def doorkey():
    return _minigrid("MiniGrid-DoorKey-5x5-v0")


def lava_gap():
    return _minigrid("MiniGrid-LavaGapS5-v0")


def _minatar(name):
    from minatar.gym import BaseEnv

    return BaseEnv(name, use_minimal_action_set=True)


def minatar_breakout():
    return TimeLimit(_minatar("breakout"), max_episode_steps=2000)


def minatar_freeway():
    return _minatar("freeway")


def minatar(game):
    return _minatar(game)


def cartpole_units():
    """Far from unit size: position in millimetres, angle in degrees, and 250 for each step."""
    gains, origins = np.array([1000, 1, 57, 0.01]), np.array([5000, 0, 90, 0])

    def measured(state):
        return (origins + gains * state).astype(np.float32)

    paid = TransformReward(gymnasium.make("CartPole-v1"), lambda reward: 250 * reward)
    unbounded = gymnasium.spaces.Box(-np.inf, np.inf, gains.shape, np.float32)
    return TransformObservation(paid, measured, unbounded)


class Sleepy(CartPoleEnv):
    """Slow without being busy, as a remote simulator is."""

    def step(self, action):
        time.sleep(0.005)
        return super().step(action)


def _lander_heuristic(observation, continuous):
    """Gymnasium's own, which reads one attribute of the environment."""
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return heuristic(SimpleNamespace(unwrapped=SimpleNamespace(continuous=continuous)), observation)


def good_discrete_teacher(observation):
    return _lander_heuristic(observation, continuous=False)


def good_continuous_teacher(observation):
    return _lander_heuristic(observation, continuous=True)


# A systematic fault: the speed of descent reads too low.
_MISREAD = np.array([1, 1, 1, 0.6, 1, 1, 1, 1])


def faulty_discrete_teacher(observation):
    return good_discrete_teacher(observation * _MISREAD)


def faulty_continuous_teacher(observation):
    return good_continuous_teacher(observation * _MISREAD)
