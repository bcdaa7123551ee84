"""The number of threads that a network gets when --threads is not given."""

import pytest

from tfrl import runtime
from tfrl.assembly import network_threads
from tfrl.config.resolve import resolve
from tfrl.training.checks import check_run


@pytest.mark.parametrize(
    ("agent", "env", "options", "threads"),
    [
        *((agent, "CartPole-v1", {}, 1) for agent in ("reinforce", "a2c", "ppo", "dqn")),
        ("sac", "Pendulum-v1", {"preset": "zoo-sac-pendulum"}, 8),
        ("ppo", "PongNoFrameskip-v4", {}, 4),
        ("ppo", "PongNoFrameskip-v4", {"preset": "ppo-atari"}, 8),
    ],
)
def test_only_large_networks_get_more_than_one(agent, env, options, threads, monkeypatch):
    monkeypatch.setattr(runtime, "cpu_count", lambda: 8)
    config, _ = resolve(agent, env, options)
    assert network_threads(config, check_run(config)) == threads
