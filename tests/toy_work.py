"""Tiny tasks with luck, lists, limits and idle bounds, whose best policies are known."""

from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces


class Weather(gymnasium.Env):
    """Matching a shown coin pays 1, amid luck of a hundred times that. Some episodes end early."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)
    seeds: ClassVar = []

    def __init__(self, luck=100.0, is_uneven=False):
        self.luck, self.is_uneven = luck, is_uneven

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.left = int(self.np_random.integers(6, 12)) if self.is_uneven else 8
        return self.toss(), {}

    def step(self, action):
        reward = (action == self.coin) + self.luck * self.np_random.normal()
        self.left -= 2 if self.is_uneven and action else 1
        return self.toss(), float(reward), self.left <= 0, False, {}

    def toss(self):
        self.coin = int(self.np_random.integers(2))
        return np.float32([self.coin])


def matching(observation):
    return int(observation[0])


class Offers(gymnasium.Env):
    """Take the highest offer, or with `can_pass` take 0.2. With `masked`, the highest is barred."""

    def __init__(self, slots=4, kind="box", can_pass=False, masked=False):
        self.slots, self.kind, self.masked = slots, kind, masked
        rows = spaces.Box(-1, 1, (slots, 2))
        if kind != "box":
            rows = spaces.Sequence(spaces.Box(-1, 1, (2,)), stack=kind == "stacked")
        in_dict = spaces.Dict({"offers": rows, "day": spaces.Box(0, 9, (1,))})
        self.observation_space = in_dict if kind == "dict" else rows
        self.action_space = spaces.Discrete(slots + can_pass)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self.show()

    def step(self, action):
        assert self.legal[action]
        pay = np.append(self.offers, np.full(self.action_space.n, 0.2))
        regret, self.day = pay[action] - pay[: len(self.legal)][self.legal].max(), self.day + 1
        seen, info = self.show()
        return seen, float(regret), self.day == 5, False, info

    def show(self):
        self.offers = self.np_random.uniform(-1, 1, self.np_random.integers(2, self.slots + 1))
        rows = np.float32(np.column_stack([np.ones(len(self.offers)), self.offers]))
        choices = np.arange(self.action_space.n)
        self.legal = (choices < len(rows)) | (choices >= self.slots)
        self.legal[self.offers.argmax()] = not self.masked
        seen = {
            "box": np.pad(rows, [(0, self.slots - len(rows)), (0, 0)]),
            "stacked": rows,
            "dict": {"offers": tuple(rows), "day": np.float32([self.day])},
        }
        return seen[self.kind], {"action_mask": self.legal} if self.masked else {}


class Throttle(gymnasium.Env):
    """Speed pays, and `wear` sums its square. At a wear of 2.5 units, the best speed is 0.5."""

    observation_space, action_space = spaces.Box(0, 10, (1,)), spaces.Box(0, 1, (1,))

    def __init__(self, unit=1.0, pay=1.0):
        self.unit, self.pay = unit, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.wear = 0
        return np.float32([0]), {}

    def step(self, speed):
        self.time, self.wear = self.time + 1, self.wear + self.unit * float(speed[0]) ** 2
        info = {"wear": self.wear, "life": 10 * self.unit - self.wear}
        return np.float32([self.time]), self.pay * float(speed[0]), self.time == 10, False, info


class Order(gymnasium.Env):
    """It costs the distance from 12, of an order that may be as large as `most`."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, most=50_000):
        self.action_space = spaces.Box(0, most, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.float32([0]), {}

    def step(self, order):
        self.time += 1
        return np.float32([0]), -abs(float(order[0]) - 12), self.time == 10, False, {}


def noisy_sensor():
    env = gymnasium.make("Pendulum-v1")
    return gymnasium.wrappers.TransformObservation(
        env, lambda x: x * np.float32(1 - 1e-6 * env.np_random.random()), None
    )


class Pump(gymnasium.Env):
    """Pumping only costs. What it is for shows in `unmet`, of a demand of 20 for 365 steps."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Box(0, 50_000, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = self.unmet = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.day, self.unmet = self.day + 1, self.unmet + max(0, 1 - action[0] / 20)
        info = {"unmet": self.unmet / self.day}
        return np.zeros(1, np.float32), -float(action[0]), False, self.day == 365, info


class CostlyOffers(Offers):
    """Every choice but the first spends 1. It has a mask, and forgives a move that ignores it."""

    def __init__(self):
        super().__init__(masked=True)

    def step(self, action):
        self.spent = (self.spent if self.day else 0) + bool(action)
        self.illegal = (self.illegal if self.day else 0) + (not self.legal[action])
        self.legal[action] = True
        *outcome, info = super().step(action)
        return *outcome, info | {"spent": self.spent, "illegal": self.illegal}
