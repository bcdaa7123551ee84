"""What do Stable-Baselines3 and SBX achieve with the RL Zoo's settings?

Each subcommand makes one run and prints it as JSON. speed.py and scores.py call them in the peers'
own environment, which has no tfrl, so this file imports nothing from harness.py.
"""

import argparse
import importlib
import json
import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import (
    SubprocVecEnv,
    VecFrameStack,
    VecNormalize,
    sync_envs_normalization,
)

WARM_UP = 10_000
COMPILED = WARM_UP + 200


def atari_ppo(games, seed=None):
    return PPO(
        "CnnPolicy", VecFrameStack(games, 4), n_steps=128, batch_size=256, n_epochs=4,
        ent_coef=0.01, learning_rate=lambda left: 2.5e-4 * left,
        clip_range=lambda left: 0.1 * left, seed=seed,
    )  # fmt: skip


class SteadyClock(BaseCallback):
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


def build(library, settings, threads):
    is_jax = library.__name__ == "sbx"
    if settings == "zoo-ppo-cartpole":
        return library.PPO(
            "MlpPolicy", make_vec_env("CartPole-v1", 8), n_steps=32, batch_size=256, n_epochs=20,
            gamma=0.98, gae_lambda=0.8, learning_rate=lambda left: 1e-3 * left,
            clip_range=lambda left: 0.2 * left, policy_kwargs={"net_arch": [64, 64]},
        )  # fmt: skip
    if settings == "zoo-ppo-memory":
        from tasks import blind_cartpole

        # One LSTM of 64 for actor and critic, as tfrl has one GRU of 64.
        sizes = {"lstm_hidden_size": 64, "net_arch": [64], "activation_fn": torch.nn.ReLU}
        return library.RecurrentPPO(
            "MlpLstmPolicy", VecNormalize(make_vec_env(blind_cartpole, 8)), n_steps=32,
            batch_size=256, n_epochs=20, gamma=0.98, gae_lambda=0.8, learning_rate=1e-3,
            policy_kwargs=sizes | {"shared_lstm": True, "enable_critic_lstm": False},
        )  # fmt: skip
    if settings == "zoo-dqn-cartpole":
        clipping = {} if is_jax else {"max_grad_norm": 10}
        return library.DQN(
            "MlpPolicy", make_vec_env("CartPole-v1", 1), learning_rate=2.3e-3, batch_size=64,
            buffer_size=100_000, learning_starts=1000, target_update_interval=10, train_freq=256,
            gradient_steps=128, exploration_fraction=0.16, exploration_final_eps=0.04,
            policy_kwargs={"net_arch": [256, 256]}, **clipping,
        )  # fmt: skip
    if settings == "zoo-sac-pendulum":
        return library.SAC("MlpPolicy", make_vec_env("Pendulum-v1", 1), learning_rate=1e-3)
    processes = SubprocVecEnv if threads > 1 else None
    return atari_ppo(make_atari_env("ale_py:PongNoFrameskip-v4", 8, vec_env_cls=processes))


def speed(library, settings, threads, steps, warm_up):
    """Steps per second after a warm-up."""
    torch.set_num_threads(threads)
    model = build(importlib.import_module(library), settings, threads)
    clock = SteadyClock(warm_up)
    model.learn(steps, callback=clock)
    first_step, started = clock.start
    rate = (model.num_timesteps - first_step) / (time.perf_counter() - started)
    model.env.close()
    return {"steps_per_second": rate}


class CurveClock(BaseCallback):
    """Notes when each episode ends, and ends the run when time is up."""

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


def control(library, env, seed, seconds):
    """SAC's curve and greedy score after so many seconds."""
    torch.set_num_threads(1)
    envs = make_vec_env(env, 1, seed=seed)
    sac = importlib.import_module(library).SAC
    model = sac("MlpPolicy", envs, learning_starts=WARM_UP, seed=seed)
    clock = CurveClock(seconds)
    model.learn(10**7, callback=clock)
    return {
        "steps": model.num_timesteps,
        "seconds": clock.now,
        "steps_per_second": (model.num_timesteps - COMPILED) / (clock.now - clock.compiled),
        "curve": clock.curve,
        "score": float(evaluate_policy(model, envs, 20)[0]),
    }


def falling(start):
    return lambda left: start * left


# The RL Zoo's hyperparams/ppo.yml: the id, how many of it, whether it is normalised, and the rest.
ZOO_PPO = {
    "cartpole_units": ("CartPole-v1", 8, False, {
        "n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20,
        "learning_rate": falling(1e-3), "clip_range": falling(0.2),
    }),
    "pendulum": ("Pendulum-v1", 4, False, {
        "n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3, "use_sde": True, "sde_sample_freq": 4,
    }),
    "acrobot": ("Acrobot-v1", 16, True, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}),
    "lander": ("LunarLander-v3", 16, False, {
        "n_steps": 1024, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01,
    }),
    "reacher": ("Reacher-v5", 1, True, {
        "n_steps": 512, "batch_size": 32, "gamma": 0.9, "learning_rate": 1.04019e-4,
        "ent_coef": 7.52585e-8, "clip_range": 0.3, "n_epochs": 5, "gae_lambda": 1.0,
        "max_grad_norm": 0.9, "vf_coef": 0.950368,
    }),
}  # fmt: skip


class Evaluations(BaseCallback):
    """At the steps at which tfrl evaluates, once the weights have changed. Prints each score."""

    def __init__(self, envs, first=2**13):
        super().__init__()
        self.envs, self.first, self.last = envs, first, 0

    def _on_rollout_start(self):
        step = self.num_timesteps
        gap = min(max(2 ** step.bit_length() // 4, self.first), 2**19)
        if step // gap > self.last // gap:
            sync_envs_normalization(self.training_env, self.envs)
            score = evaluate_policy(self.model, self.envs, self.envs.num_envs)[0]
            print(json.dumps({"step": step, "score": float(score)}), flush=True)
        self.last = step

    def _on_step(self):
        return True


def race(library, task, seed):
    """Train PPO with the RL Zoo's settings, and print each evaluation, until it is stopped."""
    torch.set_num_threads(1)
    env, count, is_normalized, settings = ZOO_PPO[task]
    envs, judges = make_vec_env(env, count, seed), make_vec_env(env, 10, seed + 1000)
    if is_normalized:
        envs = VecNormalize(envs, gamma=settings.get("gamma", 0.99))
        judges = VecNormalize(judges, training=False, norm_reward=False)
    model = importlib.import_module(library).PPO("MlpPolicy", envs, seed=seed, **settings)
    model.learn(10**5 if task in ("cartpole_units", "pendulum") else 10**6, Evaluations(judges))
    return {}


# The RL Zoo's hyperparams/sac.yml. It has no Reacher, which gets its defaults for MuJoCo.
ZOO_SAC = {"pendulum": {"learning_rate": 1e-3}, "reacher": {"learning_starts": WARM_UP}}


def race_sac(library, task, seed):
    """The same with SAC. It needs fewer steps and dearer ones, so it is evaluated more often."""
    torch.set_num_threads(1)
    env, sac = ZOO_PPO[task][0], importlib.import_module(library).SAC
    model = sac("MlpPolicy", make_vec_env(env, 1, seed), seed=seed, **ZOO_SAC[task])
    model.learn(10**6, Evaluations(make_vec_env(env, 10, seed + 1000), first=512))
    return {}


def offline(path, env, seed, updates):
    """d3rlpy on a CSV log of logs.py's. The seconds leave out its imports and the scoring."""
    import d3rlpy
    import gymnasium
    import pandas

    torch.set_num_threads(1)
    d3rlpy.seed(seed)
    started, table, env = time.perf_counter(), pandas.read_csv(path), gymnasium.make(env)
    seen, actions = (table.filter(regex=f"^{x}").to_numpy("float32") for x in ("obs", "action"))
    ends = table.terminated.to_numpy(), (table.truncated & ~table.terminated).to_numpy()
    is_discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
    actions = actions.astype(int) if is_discrete else actions
    data = d3rlpy.dataset.MDPDataset(seen, actions, table.reward.to_numpy(), *ends)
    scaling = d3rlpy.preprocessing
    scalers = {
        "observation_scaler": scaling.StandardObservationScaler(),
        "reward_scaler": scaling.ReturnBasedRewardScaler(multiplier=1000),
    }
    config = (
        d3rlpy.algos.DiscreteCQLConfig(**scalers)
        if is_discrete
        else d3rlpy.algos.IQLConfig(**scalers, action_scaler=scaling.MinMaxActionScaler())
    )
    model, quiet = config.create(), d3rlpy.logging.NoopAdapterFactory()
    model.fit(data, updates, updates, logger_adapter=quiet, show_progress=False)
    seconds, total = time.perf_counter() - started, 0
    for episode in range(50):
        (observation, _), is_over = env.reset(seed=1000 + episode), False
        while not is_over:
            observation, reward, *flags, _ = env.step(model.predict(observation[None])[0])
            total, is_over = total + float(reward), any(flags)
    return {"score": total / 50, "seconds": seconds}


COMMANDS = {
    offline: {"path": str, "env": str, "seed": int, "updates": int},
    speed: {"library": str, "settings": str, "threads": int, "steps": int, "warm_up": int},
    control: {"library": str, "env": str, "seed": int, "seconds": float},
    race: {"library": str, "task": str, "seed": int},
    race_sac: {"library": str, "task": str, "seed": int},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    choices = parser.add_subparsers(required=True, metavar="RUN")
    for command, arguments in COMMANDS.items():
        choice = choices.add_parser(command.__name__, help=command.__doc__)
        choice.set_defaults(command=command)
        for name, kind in arguments.items():
            choice.add_argument(name, type=kind)
    args = vars(parser.parse_args())
    print(json.dumps(args.pop("command")(**args)))


if __name__ == "__main__":
    main()
