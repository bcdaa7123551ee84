"""Gymnasium's LunarLander heuristic as plain functions, also with random actions mixed in."""

from types import SimpleNamespace

import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

_DISCRETE, _CONTINUOUS = (
    SimpleNamespace(unwrapped=SimpleNamespace(continuous=x)) for x in (False, True)
)


def discrete(observation):
    return heuristic(_DISCRETE, observation)


def continuous(observation):
    return heuristic(_CONTINUOUS, observation)


def weak_discrete(observation):
    return np.random.randint(4) if np.random.random() < 0.25 else discrete(observation)


def weak_continuous(observation):
    return np.random.uniform(-1, 1, 2) if np.random.random() < 0.4 else continuous(observation)
