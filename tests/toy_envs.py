"""Tiny tasks whose right answers are known."""

import os
import random
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Toy(gymnasium.Env):
    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        self.time += 1
        reward, terminated, truncated = self.outcome(action)
        return self.observe(), reward, terminated, truncated, {}

    def observe(self):
        return np.ones(1, np.float32)

    def outcome(self, action):
        return 1.0, self.time >= 5, False


class Constant(Toy):
    """Pays 1 a step for five steps. Cut by a time limit, its value is 1 / (1 - gamma)."""

    def __init__(self, truncates=True, continuous=False):
        self.truncates = truncates
        if continuous:
            self.action_space = spaces.Box(-1, 1, (1,))

    def outcome(self, action):
        ended = self.time >= 5
        return 1.0, ended and not self.truncates, ended and self.truncates

    def lock(self):
        return threading.Lock()


class Counting(Toy):
    """Observes 0, 1, 2, ... up to `length`, and pays the number that it reaches."""

    observation_space = spaces.Box(0, 1000, (1,))

    def __init__(self, length=3):
        self.length = length

    def observe(self):
        return np.array([self.time], np.float32)

    def outcome(self, action):
        return float(self.time), False, self.time >= (self.length or self.np_random.integers(1, 9))


class Chain(Toy):
    """Walks from a random one of five states to the end, which pays 1. Cut after two steps.

    So state s is worth gamma ** (4 - s), but only to an agent that bootstraps from the state
    that a step led to, at a time limit too.
    """

    observation_space = spaces.Discrete(6)

    def __init__(self, continuous=False):
        if continuous:
            self.action_space = spaces.Box(-1, 1, (1,))

    def observe(self):
        if self.time == 0:
            self.start = int(self.np_random.integers(5))
        return self.start + self.time

    def outcome(self, action):
        arrived = self.start + self.time == 5
        return float(arrived), arrived, not arrived and self.time == 2


class Spot(Toy):
    """One step. The action that pays names the half of the image that has a bright spot."""

    observation_space = spaces.Box(0, 255, (12, 12, 1), np.uint8)

    def observe(self):
        if self.time == 0:
            self.place = self.np_random.integers(6, size=2) * 2
        image = np.zeros((12, 12, 1), np.uint8)
        row, column = self.place
        image[row : row + 2, column : column + 2] = 255
        return image

    def outcome(self, action):
        return float(action == (self.place[1] >= 6)), True, False


class Endless(Toy):
    def outcome(self, action):
        return 1.0, False, False


class Cue(Toy):
    """One step. The observation names the action that pays."""

    observation_space = spaces.Discrete(2, start=5)
    action_space = spaces.Discrete(2, start=-1)

    def observe(self):
        if self.time == 0:
            self.cue = int(self.np_random.integers(2))
        return 5 + self.cue

    def outcome(self, action):
        return float(action == self.cue - 1), True, False


BANDITS = {
    "multi-discrete": (spaces.MultiDiscrete([3, 5], start=[0, 10]), [2, 14]),
    "multi-binary": (spaces.MultiBinary([2, 2]), [[1, 0], [0, 1]]),
    "box": (spaces.Box(np.float32([0, -5]), np.float32([1, 20])), [0.8, 15]),
    "box-float64": (spaces.Box(0.1, 0.7, (1, 2), np.float64), [[0.2, 0.6]]),
    "box-integer": (spaces.Box(-3, 3, (1,), np.int16), [2]),
    "box-half-bounded": (spaces.Box(10, np.inf, (1,)), [11.5]),
    "box-unbounded": (spaces.Box(-np.inf, np.inf, (1,)), [1.5]),
}


class Bandit(Toy):
    """One step, which pays more the nearer the action is to the best."""

    def __init__(self, kind="box"):
        self.action_space, self.best = BANDITS[kind]
        is_bounded = isinstance(self.action_space, spaces.Box) and self.action_space.is_bounded()
        self.scale = (self.action_space.high - self.action_space.low) / 2 if is_bounded else 1

    def outcome(self, action):
        return -float(np.abs((action - np.array(self.best)) / self.scale).sum()), True, False


class Everything(Toy):
    observation_space = spaces.Dict({
        "Camera 1": spaces.Box(0, 255, (12, 12, 3), np.uint8),
        "channels/first": spaces.Box(0, 255, (3, 8, 8), np.uint8),
        "pair": spaces.Tuple((spaces.Discrete(3, start=-1), spaces.MultiBinary((2, 2)))),
        "dials": spaces.MultiDiscrete([[2, 3], [4, 2]]),
        "scalar": spaces.Box(-1, 1, (), np.float64),
        "half": spaces.Box(-1, 1, (2, 1, 2, 1), np.float16),
        "flags": spaces.Box(0, 1, (2,), np.bool_),
        "counts": spaces.Box(-9, 9, (2,), np.int32),
    })  # fmt: skip

    def __init__(self, continuous=False):
        self.action_space = BANDITS["box" if continuous else "multi-discrete"][0]

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Faulty(Toy):
    """Goes wrong at its `after`th step."""

    def __init__(self, fault="raise", after=100):
        self.fault, self.left = fault, after

    def observe(self):
        is_bad = self.left <= 0 and self.fault == "observation"
        return np.full(1, np.nan if is_bad else 1, np.float32)

    def outcome(self, action):
        self.left -= 1
        reward = 1.0
        if self.left <= 0:
            if self.fault == "raise":
                raise KeyError("the toy broke")
            reward = {"reward": np.inf, "loss": 1e30}.get(self.fault, reward)
        return reward, self.time >= 5, False


class Slow(Toy):
    """Sleeps at every step, and leaves a file named for its process in `folder`."""

    def __init__(self, seconds=0.005, folder=None):
        self.seconds, self.folder = seconds, folder

    def outcome(self, action):
        if self.folder:
            Path(self.folder, str(os.getpid())).touch()
        time.sleep(self.seconds)
        return super().outcome(action)


class Talkative(Toy):
    def outcome(self, action):
        print("step!")
        return super().outcome(action)


class FarAway(gymnasium.ObservationWrapper):
    """Observations that cannot be learned from without their normaliser."""

    def __init__(self, env):
        super().__init__(env)
        self.observation_space = spaces.Box(-np.inf, np.inf, env.observation_space.shape)

    def observation(self, observation):
        return observation * 100 + 1000


gymnasium.register("Thing-v0", Counting)


class GlobalDice(Toy):
    """Draws from the global generators, as many environments do."""

    def observe(self):
        return np.float32([np.random.uniform() - random.random()])


def long_lived():
    return gymnasium.wrappers.TimeLimit(Endless(), 10_050)


class NearTheBound(Toy):
    """One step with a noisy reward. The best action is 0.9 or 0.5, by the observation."""

    action_space = spaces.Box(-1, 1, (1,))

    def observe(self):
        if self.time == 0:
            self.sign = self.np_random.choice([-1, 1])
        return np.float32([self.sign])

    def outcome(self, action):
        error = action[0] - 0.7 - 0.2 * self.sign
        return self.np_random.normal(0, 0.3) - error**2, True, False


class Offsets(Toy):
    """Small changes in numbers so large that float32 cannot hold their mean."""

    action_space = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict({
        "level": spaces.Box(1e6, 1e6 + 0.25, (1,)),
        "stamp": spaces.Box(1_700_000_000, 1_700_000_009, (1,), np.int64),
    })  # fmt: skip

    def observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Vast(Toy):
    def __init__(self, choices=2, depth=0):
        self.observation_space = spaces.Discrete(choices)
        for _ in range(depth):
            self.observation_space = spaces.Tuple([self.observation_space])


class Offering(Toy):
    """Offers its mask in each of `sources`, and raises on an illegal action."""

    def __init__(self, sources=("entry",), form="flat"):
        self.sources, self.form = sources, form
        self.action_space = spaces.MultiDiscrete([3, 3])
        entry = {
            "flat": spaces.MultiBinary(6),
            "floats": spaces.Box(0, 1, (6,)),
            "table": spaces.MultiBinary((2, 3)),
            "tuple": spaces.Tuple([spaces.MultiBinary(3)] * 2),
            "dict": spaces.Dict(a=spaces.MultiBinary(3), b=spaces.MultiBinary(3)),
        }[form]
        if form == "dict":
            self.action_space = spaces.Dict(a=spaces.Discrete(3), b=spaces.Discrete(3))
        entries = {"action_mask": entry} if "entry" in sources else {}
        self.observation_space = spaces.Dict({"observation": Toy.observation_space} | entries)
        if "method" in sources:
            self.action_masks = self.mask

    def mask(self):
        flat = self.legal.ravel()
        forms = {"flat": flat, "floats": np.float32(flat), "table": self.legal}
        forms |= {"tuple": tuple(self.legal), "dict": {"b": self.legal[1], "a": self.legal[0]}}
        return forms[self.form]

    def offer(self, source):
        return {"action_mask": self.mask()} if source in self.sources else {}

    def observe(self):
        self.legal = np.eye(3, dtype=np.int8)[self.np_random.integers(3, size=2)]
        return {"observation": np.ones(1, np.float32)} | self.offer("entry")

    def reset(self, **settings):
        return super().reset(**settings)[0], self.offer("info")

    def step(self, action):
        chosen = [action["a"], action["b"]] if self.form == "dict" else action
        assert self.legal[[0, 1], chosen].all(), "illegal"
        return *super().step(action)[:4], self.offer("info")


def offering_batch(num_envs, mode="NextStep", sources=("entry",), form="flat"):
    members = [lambda: Offering(sources, form)] * num_envs
    batch = gymnasium.vector.SyncVectorEnv(members, autoreset_mode=mode)
    return gymnasium.vector.VectorWrapper(batch)


class Walk(gymnasium.Env):
    """Walks along a line towards a goal. Each of `quirks` is one that real goal tasks have.

    Actions 0 and 1 move, 2 waits, and 3 waits too unless a quirk gives it a meaning.
    """

    action_space = spaces.Discrete(4)
    observation_space = spaces.Dict(
        {key: spaces.Box(-99, 99, (1,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )

    def __init__(self, quirks=()):
        self.has = set(quirks).__contains__
        if self.has("announced"):
            self.compute_terminated = lambda achieved, goal, info: self.is_at(achieved, goal)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = np.float32(self.np_random.integers(-3, 4, (2, 1)))
        self.goal, self.time = np.float32([2]) if self.has("fixed") else self.goal, 0
        return self.observe(), {}

    def observe(self):
        shown = self.place - self.goal * self.has("leak")
        return {"observation": shown, "achieved_goal": self.place, "desired_goal": self.goal}

    def step(self, action):
        before, self.place = self.place, self.place + (action == 1) - (action == 0)
        self.time += 1
        reward, terminated = self.outcome(before, action, self.place, self.goal)
        if self.has("renewed") and self.is_at(self.place, self.goal):
            self.goal = self.goal + 5
        return self.observe(), reward, terminated, self.time == 8, {}

    def outcome(self, before, action, after, goal):
        has, is_at = self.has, self.is_at(after, goal)
        reward = self.compute_reward([after], [goal], [{"cost": 0.5 * (action == 3)}])[0]
        reward = reward * (10 if has("scaled") else 1) + 5 * is_at * has("bonus")
        reward += has("progress") * (abs(before - goal) - abs(after - goal))[0]
        crashed = has("crash") and action == 3
        reward = max(reward, -2) if has("clipped") else reward - crashed
        return reward, bool(crashed or (is_at and (has("ends") or (has("parks") and action == 2))))

    def is_at(self, achieved, goal):
        return np.abs(np.subtract(achieved, goal))[..., 0] <= self.has("dense")

    def compute_reward(self, achieved, goal, infos):
        goal = 0 if self.has("deaf") else goal
        costs = [x["cost"] if self.has("needs info") else x.get("cost", 0) for x in infos]
        distance = np.abs(np.subtract(achieved, goal))[..., 0]
        reward = -distance if self.has("dense") else 1.0 * (distance == 0)
        return reward - self.has("cost") * np.array(costs)


class Sluggish(Toy):
    """Pays its action for 20 steps. With a `file`, every copy passes its action through it."""

    action_space = spaces.Box(0, 1, (1,))

    def __init__(self, seconds=0.01, file=None, has_dice=False):
        self.seconds, self.file, self.has_dice = seconds, file and Path(file), has_dice

    def outcome(self, action):
        if self.file:
            self.file.write_text(str(action[0]))
        time.sleep(self.seconds)
        reward = float(self.file.read_text() or 0) if self.file else float(action[0])
        return reward + self.has_dice * random.random(), False, self.time == 20
