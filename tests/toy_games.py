"""Tiny games whose returns can be worked by hand."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Scripted(AECEnv):
    """Turns go a, b, b, a. Each move pays the mover 1 and the other 10, times its number.

    So a's first move earns 1 + 20 + 30 and its second 4; b's earn 2, and 3 + 40. The 10 that b is
    paid before its first move belongs to no move. A seat sees how many moves have been made.
    """

    metadata = {"name": "scripted"}
    possible_agents = ["a", "b"]

    def __init__(self, fault=None, is_cut=False):
        self.fault, self.is_cut = fault, is_cut
        self.seen = np.zeros(1, np.float32)  # Written to again and again, as many games do.

    def observation_space(self, agent):
        return spaces.Box(0, 4, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.seen[0] = ["a", "b"], "a", 0
        self.rewards, self._cumulative_rewards = {"a": 0, "b": 0}, {"a": 0, "b": 0}
        self.terminations, self.truncations = ({"a": False, "b": False} for _ in range(2))
        legal = np.int8([self.fault != "stuck", 0])
        self.infos = {x: {"action_mask": legal} for x in self.agents}

    def observe(self, agent):
        return self.seen

    def level(self, number):
        return number + 1

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return None if self.fault == "stays" else self._was_dead_step(action)
        assert action == 0
        self.seen += 1
        number = int(self.seen[0])
        if self.fault != "pays twice":
            self._cumulative_rewards[mover] = 0
        self.rewards = {x: number * (1 if x == mover else 10) for x in self.agents}
        self._accumulate_rewards()
        self.agent_selection = "nobody" if self.fault == "stranger" else "abbab"[number]
        if number == 4:
            (self.truncations if self.is_cut else self.terminations).update(a=True, b=True)
            self.agents = [] if self.fault == "vanishes" else self.agents


class Relay(ParallelEnv):
    """`first` plays steps 1 and 2. `late` joins after step 1, and plays 2 and 3. Step n pays n."""

    metadata = {"name": "relay"}

    def __init__(self, fault=None):
        self.fault = fault

    def observation_space(self, agent):
        return spaces.Discrete(4)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = ["first"], 0
        return {"first": 0, "common": "no agent"}, {"first": {}}

    def step(self, actions):
        assert list(actions) == self.agents
        self.time += 1
        self.agents = [["first", "late"], ["late"], []][self.time - 1]
        everyone = [*actions, *self.agents]
        ended = {x: x not in self.agents and self.fault != "vanishes" for x in everyone}
        rewards = {x: self.time * (x in actions) for x in everyone}
        result = dict.fromkeys(everyone, self.time), rewards, ended, dict.fromkeys(everyone, False)
        return result if self.fault == "old" else (*result, {x: {} for x in everyone})


class Signal(ParallelEnv):
    """The speaker sees a bit, and says one of three words. Then the listener names the bit."""

    metadata = {"name": "signal"}
    possible_agents = ["speaker", "listener"]

    def observation_space(self, agent):
        return spaces.Discrete(2 if agent == "speaker" else 4)

    def action_space(self, agent):
        return spaces.Discrete(3 if agent == "speaker" else 2)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.bit, self.word = self.possible_agents[:], int(self.rng.integers(2)), 3
        return {"speaker": self.bit, "listener": 3}, {x: {} for x in self.agents}

    def step(self, actions):
        is_over, self.word = self.word != 3, actions["speaker"]
        paid = float(is_over and actions["listener"] == self.bit)
        self.agents = [] if is_over else self.agents
        each = [dict.fromkeys(self.possible_agents, x) for x in (paid, is_over, False, {})]
        return {"speaker": self.bit, "listener": self.word}, *each


class Crowd(ParallelEnv):
    """Each agent is shown a bit once, and is paid for naming it two steps later."""

    metadata = {"name": "crowd"}

    def __init__(self, size=3):
        self.possible_agents = list(range(size))

    def observation_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents, self.time = self.possible_agents[:], 0
        self.bits = self.rng.integers(2, size=len(self.agents))
        return {x: np.float32([2 * self.bits[x] - 1]) for x in self.agents}, {}

    def step(self, actions):
        self.time += 1
        is_over = self.time == 3
        rewards = {x: float(is_over and action == self.bits[x]) for x, action in actions.items()}
        self.agents = [] if is_over else self.agents
        seen, *flags = (dict.fromkeys(actions, x) for x in (np.float32([0]), is_over, False, {}))
        return seen, rewards, *flags


class Hunt(ParallelEnv):
    """Rivals with different spaces. The seeker wins 1 by opening the hider's door, or loses 1."""

    metadata = {"name": "hunt"}
    possible_agents = ["hider", "seeker"]

    def observation_space(self, agent):
        return spaces.Discrete(2) if agent == "hider" else spaces.Box(0, 1, (2,))

    def action_space(self, agent):
        return spaces.Discrete(2 if agent == "hider" else 3)

    def reset(self, seed=None, options=None):
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        self.agents = self.possible_agents[:]
        self.seen = {"hider": int(self.rng.integers(2)), "seeker": self.rng.random(2, np.float32)}
        return self.seen, {x: {} for x in self.agents}

    def step(self, actions):
        paid, self.agents = 1.0 if actions["hider"] == actions["seeker"] else -1.0, []
        flags = [dict.fromkeys(actions, x) for x in (True, False, {})]
        return self.seen, {"hider": -paid, "seeker": paid}, *flags


def first_legal(observation, mask):
    return int(np.flatnonzero(mask)[0])


def last_legal(observation):
    return int(np.flatnonzero(observation["action_mask"])[-1])


def always_zero(observation):
    return 0
