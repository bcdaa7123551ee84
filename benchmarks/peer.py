"""One timed run of Stable-Baselines3 or SBX. speed.py runs this in the peers' own environment."""

import importlib
import json
import sys
import time

import ale_py
import gymnasium
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecNormalize

gymnasium.register_envs(ale_py)


class Clock(BaseCallback):
    """Notes the first rollout that starts after the warm-up, when everything has compiled."""

    def __init__(self, warm_up):
        super().__init__()
        self.warm_up = warm_up
        self.start = None

    def _on_rollout_start(self):
        if self.start is None and self.num_timesteps >= self.warm_up:
            self.start = self.num_timesteps, time.perf_counter()

    def _on_step(self):
        return True


def build(library, preset, threads):
    is_jax = library.__name__ == "sbx"
    if preset == "zoo-ppo-cartpole":
        return library.PPO(
            "MlpPolicy", make_vec_env("CartPole-v1", 8), n_steps=32, batch_size=256, n_epochs=20,
            gamma=0.98, gae_lambda=0.8, learning_rate=lambda left: 1e-3 * left,
            clip_range=lambda left: 0.2 * left, policy_kwargs={"net_arch": [64, 64]},
        )  # fmt: skip
    if preset == "zoo-ppo-memory":
        from tasks import blind_cartpole

        # One LSTM of 64 for actor and critic, as tfrl has one GRU of 64.
        sizes = {"lstm_hidden_size": 64, "net_arch": [64], "activation_fn": torch.nn.ReLU}
        return library.RecurrentPPO(
            "MlpLstmPolicy", VecNormalize(make_vec_env(blind_cartpole, 8)), n_steps=32,
            batch_size=256, n_epochs=20, gamma=0.98, gae_lambda=0.8, learning_rate=1e-3,
            policy_kwargs=sizes | {"shared_lstm": True, "enable_critic_lstm": False},
        )  # fmt: skip
    if preset == "zoo-dqn-cartpole":
        clipping = {} if is_jax else {"max_grad_norm": 10}
        return library.DQN(
            "MlpPolicy", make_vec_env("CartPole-v1", 1), learning_rate=2.3e-3, batch_size=64,
            buffer_size=100_000, learning_starts=1000, target_update_interval=10, train_freq=256,
            gradient_steps=128, exploration_fraction=0.16, exploration_final_eps=0.04,
            policy_kwargs={"net_arch": [256, 256]}, **clipping,
        )  # fmt: skip
    if preset == "zoo-sac-pendulum":
        return library.SAC("MlpPolicy", make_vec_env("Pendulum-v1", 1), learning_rate=1e-3)
    processes = SubprocVecEnv if threads > 1 else None
    env = VecFrameStack(make_atari_env("ale_py:PongNoFrameskip-v4", 8, vec_env_cls=processes), 4)
    return library.PPO(
        "CnnPolicy", env, n_steps=128, batch_size=256, n_epochs=4, ent_coef=0.01,
        learning_rate=lambda left: 2.5e-4 * left, clip_range=lambda left: 0.1 * left,
    )  # fmt: skip


def main():
    name, preset, threads, steps, warm_up = sys.argv[1:]
    torch.set_num_threads(int(threads))
    model = build(importlib.import_module(name), preset, int(threads))
    clock = Clock(int(warm_up))
    model.learn(int(steps), callback=clock)
    first_step, started = clock.start
    speed = (model.num_timesteps - first_step) / (time.perf_counter() - started)
    model.env.close()
    print(json.dumps({"steps_per_second": speed}))


if __name__ == "__main__":
    main()
