"""Two simulators that others wrote, each with a rule. Needs: pip install JSSEnv highway-env"""

from importlib.resources import files

import gymnasium
import numpy as np

LANE_METRES, SAFE_METRES = 4, 35
LEFT, RIGHT, FASTER, SLOWER = 0, 2, 3, 4


class JobShop(gymnasium.Env):
    """Taillard's first instance, with today's `reset` and with its makespan as a measure."""

    def __init__(self):
        from JSSEnv.envs import JssEnv

        self.shop = JssEnv({"instance_path": str(files("JSSEnv.envs") / "instances/ta01")})
        self.observation_space = self.shop.observation_space
        self.action_space = self.shop.action_space

    def reset(self, *, seed=None, options=None):
        start = self.shop.reset()
        return start if isinstance(start, tuple) else (start, {})

    def step(self, action):
        *outcome, _ = self.shop.step(int(action))
        return *outcome, {"makespan": self.shop.current_time_step}


def most_work_remaining(observation):
    done, is_ready = observation["real_obs"][:, 3], observation["action_mask"][:-1] > 0
    return np.where(is_ready, done, np.inf).argmin() if is_ready.any() else len(is_ready)


def highway():
    return gymnasium.make("highway_env:highway-fast-v0")


def keep_distance(cars):
    """Speed up in a free lane, move to one, or else brake."""
    seen = cars[1:][cars[1:, 0] > 0]
    ahead, aside, closing = (seen[:, 1:4] * [200, 12, -80]).T
    gaps = ahead - 2 * closing.clip(0)

    def is_free(side, behind):
        is_there = (abs(aside - LANE_METRES * side) < 3) & (ahead > -behind)
        return 0 <= round(3 * cars[0, 2]) + side <= 2 and (gaps[is_there] > SAFE_METRES).all()

    moves = [(FASTER, is_free(0, 0)), (LEFT, is_free(-1, 10)), (RIGHT, is_free(1, 10))]
    return next((move for move, is_open in moves if is_open), SLOWER)
