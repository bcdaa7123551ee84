"""Small policies act in NumPy, and must act just as their TensorFlow graphs do."""

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from support import build, set_layer
from toy_envs import BANDITS

from tfrl.compiling.compiler import Compiler
from tfrl.compiling.numpy_kernels import _ELEMENTWISE
from tfrl.experience.rollout import Request

RNG = np.random.default_rng(0)
GRID = RNG.normal(size=(4, 6)).astype(np.float32)


@pytest.fixture
def tensorflow_calls(monkeypatch):
    calls, original = [], tf.raw_ops.StatefulPartitionedCall

    def counted(**arguments):
        calls.append(arguments["f"])
        return original(**arguments)

    monkeypatch.setattr(tf.raw_ops, "StatefulPartitionedCall", counted)
    return calls


def compare(compiled, arguments, calls):
    """Hold the frozen function to the graph, and say whether it did without TensorFlow."""
    expected, before = compiled(*arguments), len(calls)
    for mine, theirs in zip(compiled.frozen(*arguments)(*arguments), expected, strict=True):
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        assert_allclose(mine, theirs, rtol=1e-4, atol=2e-5)
    return len(calls) == before


@pytest.mark.parametrize(
    ("agent", "env", "options"),
    [
        ("reinforce", "Blackjack-v1", {}),
        ("a2c", "Pendulum-v1", {"normalize_observations": True}),
        *(("ppo", "toy_envs:Bandit", {"env_arg": {"kind": kind}}) for kind in BANDITS),
        ("dqn", "toy_envs:Bandit", {"env_arg": {"kind": "multi-discrete"}, "warmup_steps": 0}),
        ("dqn", "toy_envs:Cue", {"warmup_steps": 0, "epsilon_start": 0.5}),
        ("ppo", "Acrobot-v1", {"layer_norm": True, "epsilon_start": 0.3, "activation": "relu"}),
        ("dqn", "FrozenLake-v1", {"dueling": True, "epsilon_start": 0.5, "warmup_steps": 0}),
        ("sac", "LunarLanderContinuous-v3", {"warmup_steps": 0}),
        ("sac", "Pendulum-v1", {}),
        *(("ppo", "CartPole-v1", {"activation": x}) for x in ("gelu", "silu", "leaky-relu")),
        ("ppo", "Taxi-v4", {"action_mask": True, "memory": 8, "epsilon_start": 0.3, "hidden": [8]}),
        ("dqn", "Taxi-v4", {"action_mask": True, "quantiles": 3, "hidden": [8]}),
    ],
)
def test_each_policy_acts_alike_in_numpy(agent, env, options, tensorflow_calls):
    built, collector = build(agent, env, **options)
    model = built.agent.policy
    built.agent.request(0, 1000)
    rollout = collector.collect(Request(steps=40))
    model.encoder.observe(rollout.observations, rollout.mask)
    for weight in model.trainable_weights:
        weight.assign(weight + RNG.normal(0, 0.05, weight.shape))
    observations = {name: values[:, 0] for name, values in rollout.observations.items()}
    noise = RNG.random((41, model.noise_size), np.float32)
    noise[0] = 0
    assert compare(built.policy.explore, (observations, noise), tensorflow_calls)


@pytest.mark.parametrize("name", _ELEMENTWISE)
def test_each_elementwise_operation(name, tensorflow_calls):
    unary = ["Exp", "Floor", "Log", "Ndtri", "Neg", "Round", "Rsqrt", "Square", "Tanh"]
    unary += ["Erf", "Erfc", "Sigmoid", "Sqrt"]

    def function(x, y):
        inputs = {"SelectV2": {"condition": x > 0, "t": x, "e": y}}
        inputs |= {each: {"logits": x} for each in ("Softmax", "LogSoftmax")}
        inputs |= {each: {"features": x} for each in ("Elu", "Relu", "Selu", "Softplus")}
        inputs |= {"LogicalAnd": {"x": x > 0, "y": y > 0}}
        inputs |= {each: {"x": x} for each in unary}
        return [getattr(tf.raw_ops, name)(**inputs.get(name, {"x": x, "y": y}))]

    arguments = np.float32([[0.3, -2, 0, 100, 0.5]]), np.float32([0.3, 1, 0, -3, 0.25])
    assert compare(Compiler().acting(function), arguments, tensorflow_calls)


@pytest.mark.parametrize(
    ("function", "in_numpy"),
    [
        (lambda x: [x[::-1, None, 1:5:2], x[..., -1], x[2, 3]], True),
        (lambda x: [*tf.unstack(x, axis=1), *tf.split(x, 3, axis=1)], True),
        (lambda x: [tf.gather(x, [[5, 0], [2, 2]], axis=1), tf.concat([x, -x], -1)], True),
        (lambda x: [tf.reduce_mean(x, [0, 1], True), tf.reduce_sum(x, 0), tf.argmax(x, 0)], True),
        (lambda x: [tf.reduce_sum(tf.cast(x * 3, tf.int32)), tf.squeeze(x[:1])[None]], True),
        (lambda x: [tf.gather(GRID, tf.argmax(x))], False),
        (lambda x: [tf.matmul(x, x, transpose_b=True)], False),
        (lambda x: [x @ tf.ones((6, 20_000))], False),
        (lambda x: [tf.cast(tf.cast(x, tf.bfloat16), tf.float32)], False),
        (lambda x: [tf.boolean_mask(x, x > 0)], False),
        (lambda x: [tf.boolean_mask(x, x > 0)[0]], False),
        (lambda x: [tf.cast(x * 9, tf.int32) // 2, tf.cast(x * 9, tf.int32) % -4], True),
        (lambda x: [tf.round(x) // 0.1], False),
        (lambda x: [tf.reduce_mean(tf.cast(x + 200, tf.uint8))], False),
        (lambda x: [tf.sin(x)], False),
        (lambda x: [sum([x] * 400)], False),
    ],
)
def test_what_numpy_cannot_do_stays_in_tensorflow(function, in_numpy, tensorflow_calls):
    assert compare(Compiler().acting(function), (GRID,), tensorflow_calls) == in_numpy


def test_a_policy_that_changes_a_variable_still_changes_it():
    count = tf.Variable(0)

    def function(x):
        count.assign_add(1)
        return [x]

    frozen = Compiler().acting(function).frozen(GRID)
    for _ in range(3):
        frozen(GRID)
    assert count.numpy() == 3


@pytest.mark.parametrize("steps", [1, 8])
def test_each_rollout_uses_the_newest_weights(steps, tensorflow_calls):
    built, collector = build("ppo")
    for action, logits in enumerate(([50.0, 0.0], [0.0, 50.0])):
        set_layer(built.agent.policy.policy_head, logits)
        assert_array_equal(collector.collect(Request(steps=steps)).actions, action)
    assert len(tensorflow_calls) == (2 if steps == 1 else 0)
