"""A peer's SAC, with the RL Zoo's settings, for so many seconds. control.py runs this."""

import importlib
import json
import sys
import time

import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

WARM_UP = 10_000
COMPILED = WARM_UP + 200


class Clock(BaseCallback):
    def __init__(self, seconds):
        super().__init__()
        self.seconds, self.started, self.curve = seconds, time.perf_counter(), []

    def _on_step(self):
        self.now = time.perf_counter() - self.started
        if episode := self.locals["infos"][0].get("episode"):
            self.curve.append((self.now, float(episode["r"])))
        if self.num_timesteps == COMPILED:
            self.compiled = self.now
        return self.now < self.seconds or self.num_timesteps <= COMPILED


def main():
    name, env, seed, seconds = sys.argv[1:]
    torch.set_num_threads(1)
    envs = make_vec_env(env, 1, seed=int(seed))
    library = importlib.import_module(name)
    model = library.SAC("MlpPolicy", envs, learning_starts=WARM_UP, seed=int(seed))
    clock = Clock(float(seconds))
    model.learn(10**7, callback=clock)
    result = {
        "steps": model.num_timesteps,
        "seconds": clock.now,
        "steps_per_second": (model.num_timesteps - COMPILED) / (clock.now - clock.compiled),
        "curve": clock.curve,
        "score": float(evaluate_policy(model, envs, 20)[0]),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
