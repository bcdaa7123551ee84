"""An environment that is slow without being busy, as a remote simulator is."""

import time

from gymnasium.envs.classic_control import CartPoleEnv


class Sleepy(CartPoleEnv):
    def step(self, action):
        time.sleep(0.005)
        return super().step(action)
