"""Losses use TensorFlow Probability, and acting uses plain formulas that must agree with it."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import build, env_for, small

from tfrl.core.array_spec import ArraySpec
from tfrl.networks.distributions import categorical, gaussian
from tfrl.networks.heads import CategoricalHead, standard_normal
from tfrl.training.loop import learn

seeds = st.integers(0, 2**32 - 1)


def test_divergences_by_hand():
    own, other = (
        categorical(tf.constant([[[*np.log(x), -1e30]]], tf.float32))
        for x in ([0.5, 0.5], [0.25, 0.75])
    )
    assert_allclose(own.kl_divergence(other), [0.5 * np.log(2) + 0.5 * np.log(2 / 3)], 1e-5)
    narrow = gaussian(tf.zeros((1, 1)), tf.zeros(1))
    wide = gaussian(tf.ones((1, 1)), tf.math.log([2.0]))
    assert_allclose(narrow.kl_divergence(wide), [np.log(2) + (1 + 1) / 8 - 0.5], 1e-5)


def head_of(choices):
    highs = [x - 1 for x in choices]
    return CategoricalHead(ArraySpec("action", "discrete", [len(choices)], "int64", [0], highs))


def test_the_barrier_and_imitation_by_hand_leave_an_illegal_choice_out():
    head, logits = head_of([3]), tf.Variable([[*np.log([0.2, 0.8]), -1e30]] * 2, dtype=tf.float32)
    surprise = -(np.log(0.2) + np.log(0.8)) / 2
    with tf.GradientTape() as tape:
        barrier = head.saturation(logits, 0.1)
    assert_allclose(barrier, [0.1 * surprise] * 2, 1e-5)
    assert_allclose(tape.gradient(barrier, logits), [[-0.03, 0.03, 0]] * 2, atol=1e-6)
    loss, _ = head.imitate(logits, tf.constant([[0], [2]]))
    assert_allclose(loss, np.array([-np.log(0.2), 0]) + 0.02 * surprise, 1e-5)


@given(seeds, st.lists(st.integers(1, 5), min_size=1, max_size=3), st.sampled_from([None, 0.3]))
def test_the_plain_log_probability_of_choices_agrees(seed, choices, uniform):
    head, rng = head_of(choices), np.random.default_rng(seed)
    legal = rng.random((8, head.width)) < 0.6
    legal[:, np.cumsum(choices) - 1] = True
    logits = head.masked(np.float32(rng.normal(0, 10, legal.shape)), legal)
    actions = head.draw(logits, rng.random(legal.shape, np.float32), uniform)
    expected = head.distribution(logits, uniform).log_prob(actions)
    assert_allclose(head.log_prob(logits, actions, uniform), expected, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("agent", "env"), [("ppo", "Pendulum-v1"), ("ppo", "tasks:Mixed"), ("sac", "Pendulum-v1")]
)
def test_what_a_policy_says_as_it_explores_agrees(agent, env):
    policy = build(agent, env)[0].agent.policy

    @given(seeds)
    def agrees(seed):
        rng, seen = np.random.default_rng(seed), policy.blank_observations()
        for variable in policy.trainable_variables:
            variable.assign(rng.normal(0, 0.7, variable.shape))
        noise = rng.random((1, policy.noise_size), np.float32)
        _, actions, log_probs = policy.explore(seen, noise)
        if agent == "sac":
            expected = policy.draw(seen, standard_normal(noise))[1]
        else:
            expected = policy.distribution(policy(seen)[0]).log_prob(actions)
        assert_allclose(log_probs, expected, 1e-3, 1e-3)

    agrees()


@pytest.mark.parametrize("agent", ["reinforce", "a2c", "ppo", "sac", "iql"])
def test_an_update_takes_its_log_probabilities_from_tensorflow_probability(agent, monkeypatch):
    built, collector = build(agent, eager=True)
    nothing = lambda self, actions: np.nan * tf.reduce_sum(tf.cast(actions, tf.float32), 1)  # noqa: E731
    monkeypatch.setattr(tfp.distributions.Independent, "log_prob", nothing)
    while "losses/policy" not in (
        metrics := learn(built.agent, collector.collect(built.agent.request(0, 100)))
    ):
        pass
    assert np.isnan(metrics["losses/policy"])


@pytest.mark.parametrize("agent", ["ppo", "sac"])
def test_a_process_that_only_acts_does_not_import_it(agent):
    program = f"""
import sys, numpy as np
from tfrl.config.builder import build_policy, collector_of, start_shard
from tfrl.config.resolve import resolve
from tfrl.experience.rollout import Request
from tfrl.exporting import saved_model
config = resolve({agent!r}, {env_for(agent)!r}, {small(agent)!r})[0]
policy = build_policy(config, config.probed)
collector_of(start_shard(config, np.random.default_rng(0)), policy).collect(Request(steps=8))
assert not policy.explore.obstacle
with saved_model.saved(policy, saved_model.describe(policy, config, "", 0, None)):
    assert "tensorflow_probability" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
