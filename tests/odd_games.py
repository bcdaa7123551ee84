"""Games that a careless reading gets wrong."""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class _Plain(ParallelEnv):
    metadata = {"name": "plain"}
    possible_agents = ["left", "right"]
    choices = 2

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(self.choices)

    def reset(self, seed=None, options=None):
        self.agents, self.time, self.rng = self.possible_agents[:], 0, np.random.default_rng(seed)
        return dict.fromkeys(self.agents, 0), {x: {} for x in self.agents}

    def result(self, rewards, ended, seen=0, info=None):
        before, self.time = self.agents, self.time + 1
        self.agents = [x for x in before if x not in ended]
        seen, cut, infos = (dict.fromkeys(before, x) for x in (seen, False, info or {}))
        return seen, rewards, {x: x in ended for x in before}, cut, infos


class Doors(_Plain):
    """Two partners see the same, and are paid for taking different doors."""

    def step(self, actions):
        return self.result(dict.fromkeys(actions, len({*actions.values()}) - 1), actions)


class Sacrifice(_Plain):
    """If the hero dies at once, both get 10 some steps later. Otherwise both get 1."""

    possible_agents = ["hero", "friend"]

    def __init__(self, delay=2):
        self.delay = delay

    def step(self, actions):
        if self.time == self.delay:
            paid = 1 if "hero" in actions else 10
            return self.result(dict.fromkeys(self.possible_agents, paid), actions)
        dies = self.time == 0 and actions["hero"] == 1
        return self.result(dict.fromkeys(actions, 0), ["hero"] * dies, seen=1)


class Slow(_Plain):
    """Each step costs both the same, and random play never finds the win."""

    def step(self, actions):
        return self.result(dict.fromkeys(actions, -0.01), actions if actions["left"] else ())


class LateMask(_Plain):
    """After the first step, only the last move is legal."""

    choices = 3

    def step(self, actions):
        assert not self.time or {*actions.values()} == {2}
        rewards, ended = dict.fromkeys(actions, actions["left"]), actions if self.time == 2 else ()
        return self.result(rewards, ended, info={"action_mask": np.int8([0, 0, 1])})


class Paid(_Plain):
    """Ten steps, each paid by one of `RULES` from the moves and from noise."""

    possible_agents = ["a", "b", "c"]
    choices = 4
    RULES = {
        "hunt": lambda x, luck: np.array([10, 10, -10]) * (x[0] == x[1] == x[2]) - [0, 0, x[2]],
        "shared and own": lambda x, luck: x.sum() + 0.5 * x,
        "weather": lambda x, luck: 20 * luck + x,
        "scorer": lambda x, luck: np.array([1.2, 0.8, -2]) * (x[0] - x[2]),
        "draws": lambda x, luck: np.full(3, 0.5),
        "constant sum": lambda x, luck: 5 + (x == x.max()) / (x == x.max()).sum(),
    }

    def __init__(self, rule):
        self.rule = self.RULES[rule]

    def step(self, actions):
        rewards = self.rule(np.array([*actions.values()]), self.rng.normal()).tolist()
        return self.result(
            dict(zip(actions, rewards, strict=True)), actions if self.time == 9 else ()
        )
