"""Stable-Baselines3's PPO, with the RL Zoo's settings, until a score. race.py runs this."""

import json
import statistics
import sys
import time

import ale_py
import gymnasium
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

gymnasium.register_envs(ale_py)


class Clock(BaseCallback):
    """Ends the run when the last 20 whole games average the score, or time is up."""

    def __init__(self, score, seconds):
        super().__init__()
        self.score, self.seconds, self.started, self.games = score, seconds, time.perf_counter(), []

    def _on_step(self):
        self.now = time.perf_counter() - self.started
        self.games += [info["episode"]["r"] for info in self.locals["infos"] if "episode" in info]
        has_reached = len(self.games) >= 20 and statistics.mean(self.games[-20:]) >= self.score
        return not has_reached and self.now < self.seconds


def main():
    env, seed, score, seconds = sys.argv[1:]
    torch.set_num_threads(1)
    # The wrapper skips frames itself. The id keeps its sticky actions.
    games = make_atari_env(env, 8, seed=int(seed), env_kwargs={"frameskip": 1})
    model = PPO(
        "CnnPolicy", VecFrameStack(games, 4), n_steps=128, batch_size=256, n_epochs=4,
        ent_coef=0.01, learning_rate=lambda left: 2.5e-4 * left,
        clip_range=lambda left: 0.1 * left, seed=int(seed),
    )  # fmt: skip
    clock = Clock(float(score), float(seconds))
    model.learn(10**7, callback=clock)
    reached = statistics.mean(clock.games[-20:])
    print(json.dumps({"steps": model.num_timesteps, "seconds": clock.now, "mean_return": reached}))


if __name__ == "__main__":
    main()
