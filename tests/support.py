"""Helpers that many tests share."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from processes import Forked

from tfrl.config.builder import build_agent, collector_of, start_shard
from tfrl.config.resolve import resolve
from tfrl.training.checks import check_run
from tfrl.training.loop import learn, request_of

ROOT = Path(__file__).parents[1]
TFRL = [sys.executable, "-m", "tfrl"]
AGENTS = ["reinforce", "a2c", "ppo", "dqn", "sac", "td3", "iql"]
# XLA takes seconds to compile, so only the tests about it use it.
QUICK = {"seed": 0, "xla": False, "media": False, "eval_every": 0, "preset": "none"}
SMALL = {
    "reinforce": {"batch_size": 32, "num_envs": 2},
    "a2c": {"num_envs": 4, "rollout_steps": 8},
    "ppo": {"num_envs": 2, "rollout_steps": 16, "batch_size": 16, "epochs": 2},
    "dqn": {"warmup_steps": 32, "batch_size": 16, "replay_size": 1000},
    "sac": {"warmup_steps": 32, "batch_size": 16, "replay_size": 1000, "updates_per_step": 0.25},
}
SMALL["td3"] = SMALL["iql"] = SMALL["sac"]


def small(agent, **options):
    return QUICK | {"hidden": [16]} | SMALL[agent] | options


def env_for(agent):
    return "Pendulum-v1" if agent in ("sac", "td3") else "CartPole-v1"


def flags(options):
    words = []
    for name, value in options.items():
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        else:
            words += [
                f"--{name}",
                ",".join(map(str, value)) if isinstance(value, list) else str(value),
            ]
    return words


def build(agent, env=None, **options):
    """An agent and a collector for it, with no run around them."""
    config, _ = resolve(agent, env or env_for(agent), small(agent, **options))
    built = build_agent(config, check_run(config))
    return built, collector_of(start_shard(config, np.random.default_rng(0)), built.policy)


def set_layer(layer, bias):
    """Make a dense layer's output a constant."""
    layer.set_weights([np.zeros(layer.kernel.shape), np.array(bias)])


def arrays_of(run):
    """Everything in a run's newest checkpoint."""
    with np.load(max(Path(run).glob("checkpoints/step-*.npz"))) as file:
        return {name: file[name] for name in file if name != "info"}


def same_arrays(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


def points_of(run):
    path = Path(run, "metrics.jsonl")
    return [json.loads(x) for x in path.read_text().split("\n")[:-1]] if path.exists() else []


def events_of(run):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    files = sorted(Path(run).glob("events.out.*"))
    return [event for file in files for event in LegacyEventFileLoader(str(file)).Load()]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


@contextmanager
def running(command, log, **settings):
    """A process whose output goes to the file `log`. It is killed on the way out."""
    command = list(map(str, command))
    with Path(log).open("w") as file:
        if command[:3] == TFRL and sys.platform == "linux":
            process = Forked(command[3:], log, **settings)
        else:
            process = subprocess.Popen(command, stdout=file, stderr=file, **settings)
        try:
            yield process
        finally:
            process.kill()
            process.wait()


@contextmanager
def serving(folder, log, *options):
    """`tfrl serve` on a free port. Yields the process and its address."""
    with running([*TFRL, "serve", folder, "--port", 0, *options], log) as process:

        def address():
            text = Path(log).read_text()
            assert process.poll() is None, text
            return [x.split()[-1] for x in text.split("\n")[:-1] if x.startswith("Serving ")]

        yield process, wait_for(address)[0]


def run_isolated(trials):
    """Tests whose servers listen on every interface: with only loopback, where this user may."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", trials]
    for options in ("-n", "-rn") if shutil.which("unshare") else ():
        prefix = ["unshare", options, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        if subprocess.run([*prefix, "true"]).returncode == 0:
            command = [*prefix, *command]
            break
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-6000:]


def program(name):
    """The path of a program that `make test` fetches. In CI, its absence is a failure."""
    path = shutil.which(name) or shutil.which(name, path=ROOT / ".tools/bin")
    if not path:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is missing: install it, or install micromamba and run `make test`")
    return path


FAST = {
    "reinforce": {"batch_size": 64, "learning_rate": 0.02},
    "a2c": {"learning_rate": 0.01, "optimizer": "adam", "normalize_advantages": True},
    "ppo": {"learning_rate": 0.01, "rollout_steps": 32, "batch_size": 64},
    "dqn": {"learning_rate": 0.01, "target_every": 5, "batch_size": 64, "epsilon_end": 0.3},
    "sac": {
        "learning_rate": 0.01,
        "tau": 0.2,
        "batch_size": 64,
        "rollout_steps": 32,
        "updates_per_step": 0.5,
    },
}
FAST["td3"] = FAST["sac"] | {"action_noise": 0.3}


def taught(agent, env, steps=4000, **options):
    built, collector = build(agent, env, learning_rate_schedule="linear", **FAST[agent] | options)
    step = 0
    while step < steps:
        rollout = collector.collect(request_of(built.agent, built.agent.options, step, steps))
        learn(built.agent, rollout)
        step += rollout.steps
    return built


def each_episode(episodes):
    """Of logs that were read: one `Episodes` for each."""
    return [episodes.where(np.arange(len(episodes)) == n) for n in range(len(episodes))]
