"""How updates run: compiled or not, traced how often, and what each option moves."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from support import build

from tfrl.compiling import compiler as compiling
from tfrl.networks.optimizer import Optimizer
from tfrl.options.agent import AgentOptions
from tfrl.runs import checkpoints
from tfrl.training import loop


def learn(built, collector, updates, start=0):
    results = []
    for index in range(start, start + updates):
        results.append(
            loop.learn(built.agent, collector.collect(built.agent.request(40 * index, 4000)))
        )
    return results


def flat(*parts):
    return np.concatenate([np.ravel(x.numpy()) for part in parts for x in part.variables])


def test_eager_graph_and_xla_agree(agent):
    source, collector = build(agent, rollout_steps=40)
    rollouts = [collector.collect(source.agent.request(0, 1000)) for _ in range(2)]
    results = []
    for mode in ({"eager": True}, {"xla": False}, {"xla": True}):
        built, _ = build(agent, rollout_steps=40, optimizer_epsilon=1e-3, **mode)
        for rollout in rollouts:
            built.agent.request(0, 1000)
            built.agent.learn(rollout)
        assert (built.compiler.traces == 0) == ("eager" in mode)
        results.append(flat(built.agent.policy))
    assert np.abs(results[0] - flat(source.agent.policy)).max() > 1e-4
    assert_allclose(results[1], results[0], atol=2e-5)
    assert_allclose(results[2], results[0], atol=2e-5)


def test_agents_of_one_shape_share_a_program_but_nothing_else():
    def result(**options):
        built, collector = build("ppo", hidden=[5], optimizer_epsilon=1e-3, **options)
        learn(built, collector, 1)
        return built.agent.policy

    first = result(xla=True)
    numbers = {"seed": 1, "learning_rate": 0.1, "value_weight": 0.01, "entropy_weight": 0.1}
    weights, programs = flat(first), len(compiling._xla_programs)
    for options, new in [(numbers, 0), ({"normalize_advantages": False}, 1)]:
        assert_allclose(flat(result(xla=True, **options)), flat(result(**options)), atol=2e-5)
        assert len(compiling._xla_programs) == programs + new
    assert_array_equal(flat(first), weights)


def test_tracing_stops_although_batches_and_schedules_change(agent):
    built, collector = build(agent, learning_rate_schedule="linear")
    learn(built, collector, 6)
    traces = built.compiler.traces
    learn(built, collector, 60, start=6)
    assert built.compiler.traces == traces <= 4


def test_an_update_is_the_same_after_a_save_and_a_load(agent, tmp_path):
    options = {"normalize_observations": True, "normalize_rewards": True}
    built, collector = build(agent, **options)
    learn(built, collector, 8)
    checkpoints.write(tmp_path / "saved.npz", built.agent.state(), {"step": 0})
    restored, _ = build(agent, seed=1, **options)
    checkpoints.read(tmp_path / "saved.npz").restore(restored.agent.state())
    restored.rng.bit_generator.state = built.rng.bit_generator.state
    # From new environments, as after a resume.
    rollout = build(agent, **options)[1].collect(built.agent.request(320, 4000))
    before = flat(built.agent.policy)
    for each in (built, restored):
        each.agent.request(320, 4000)
        each.agent.learn(rollout)
    networks = [checkpoints.networks(each.agent.state()).values() for each in (built, restored)]
    assert_array_equal(flat(*networks[0]), flat(*networks[1]))
    assert not np.array_equal(before, flat(built.agent.policy))


def test_the_chunk_size_does_not_change_the_gradient():
    norms = []
    for size in (7, 1000):
        built, collector = build("reinforce")
        built.agent.train_step.max_chunk = size
        norms.append(learn(built, collector, 1)[0]["losses/gradient_norm"])
    assert norms[0] == pytest.approx(norms[1], rel=1e-4)


def test_the_kl_limit_counts_from_the_update_s_start_on_stale_data_too():
    built, collector = build("ppo", target_kl=1e-6, learning_rate=0.05, epochs=10)
    stale = [collector.collect(built.agent.request(0, 100)) for _ in range(2)]
    for rollout in stale:
        built.agent.learn(rollout)
    # Each first minibatch has moved nothing yet, so a second follows.
    assert int(built.agent.optimizer.iterations) == 4


def test_the_kl_limit_stops_the_epochs():
    counts = []
    for limit in (None, 1e-6):
        built, collector = build("ppo", target_kl=limit, epochs=10, learning_rate=0.01)
        learn(built, collector, 1)
        counts.append(int(built.agent.state()["optimizer"].iterations))
    assert counts == [20, 2]


@pytest.mark.parametrize("sizes", [(1, 1, 1), (3, 7, 5), (2, 4, 1000)])
def test_sizes_need_not_divide(sizes):
    options = dict(zip(("num_envs", "rollout_steps", "batch_size"), sizes, strict=True))
    assert np.isfinite(list(learn(*build("ppo", **options), 2)[-1].values())).all()


@pytest.mark.parametrize("shared", [True, False])
def test_a2c_has_separate_rates_and_critic_passes(shared):
    built, collector = build(
        "a2c",
        shared_network=shared,
        learning_rate=1e-12,
        critic_learning_rate=0.01,
        critic_passes=3,
    )
    policy, state = built.agent.policy, built.agent.state()
    actor, critic = flat(policy.torso, policy.policy_head), flat(policy.value_head)
    learn(built, collector, 1)
    assert_allclose(flat(policy.torso, policy.policy_head), actor, atol=1e-9)
    assert np.abs(flat(policy.value_head) - critic).max() > 0.01
    assert [int(state[f"{x}_optimizer"].iterations) for x in ("actor", "critic")] == [1, 3]
    assert (policy.critic_torso is None) == shared


ONE_UPDATE = {"warmup_steps": 0, "rollout_steps": 4, "updates_per_step": 0.25}


@pytest.mark.parametrize(("momentum", "second_step"), [(0.0, 1), (0.5, 1 / 3), (0.9, 1 / 19)])
def test_adam_s_momentum_when_the_gradient_turns_round(momentum, second_step):
    weight = keras.Variable(0.0)
    optimizer = Optimizer(AgentOptions(adam_momentum=momentum, max_grad_norm=0), [weight])
    optimizer.set_rate(1.0)
    for gradient in (1.0, -1.0):
        optimizer.apply([tf.constant(gradient)])
    # The corrected mean of 1 and then -1 is -(1 - momentum) / (1 + momentum).
    assert weight.numpy() == pytest.approx(-1 + second_step, abs=1e-3)


def test_a_hard_target_starts_as_a_copy_and_moves_on_time():
    built, collector = build(
        "dqn", target_every=3, optimizer="rmsprop", rmsprop_momentum=0.95, **ONE_UPDATE
    )
    is_copy = []
    for _ in range(7):
        is_copy.append(np.array_equal(flat(built.agent.target), flat(built.agent.policy.network)))
        learn(built, collector, 1)
    assert is_copy == [True, False, False, True, False, False, True]


def test_a_soft_target_moves_by_tau():
    built, collector = build("dqn", tau=0.25, learning_rate=0.1, **ONE_UPDATE)
    before = flat(built.agent.target)
    learn(built, collector, 1)
    expected = 0.75 * before + 0.25 * flat(built.agent.policy.network)
    assert_allclose(flat(built.agent.target), expected, atol=1e-6)


def test_sac_replaces_a_share_of_its_actions_with_uniform_ones():
    policy = build("sac", "toy_envs:Bandit")[0].agent.policy
    noise = np.random.default_rng(0).random((20_000, 2), np.float32)
    policy.set_exploration(0.25)
    actions = policy.explore({"observation": tf.ones((20_000, 1))}, noise)[1].numpy()
    uniform = actions[(actions == 2 * noise - 1).all(axis=1)]
    quarters = [np.histogram(x, 4, (-1, 1))[0] / len(actions) for x in uniform.T]
    assert_allclose(quarters, 0.25 / 4, atol=0.006)


def test_sac_warms_up_on_the_policy_s_own_scale():
    built, collector = build("sac", "toy_envs:Bandit", rollout_steps=500)
    actions = collector.collect(built.agent.request(0, 1000)).actions
    assert_allclose([actions.min(axis=0), actions.max(axis=0)], [[[-1, -1]], [[1, 1]]], atol=0.03)


def test_rewards_are_normalised_by_the_deviation_of_the_return():
    built, collector = build(
        "ppo", "toy_envs:Counting", normalize_rewards=True, gamma=1, rollout_steps=3
    )
    transform = built.agent.state()["reward_transform"]
    rewards = transform.scaled(transform.rewards(collector.collect(built.agent.request(0, 9))))
    assert_allclose(rewards[:, 0], np.array([1, 2, 3]) / np.std([1, 3, 6]), rtol=1e-5)


def test_a_short_first_episode_does_not_fix_the_chunk_size():
    built, collector = build("reinforce", batch_episodes=1)
    learn(built, collector, 1)
    assert built.agent.train_step._chunk == 512


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_the_actor_waits_for_so_many_updates_of_the_critics(name):
    built, collector = build(name, actor_every=3, **ONE_UPDATE)
    results, state = learn(built, collector, 7), built.agent.state()
    assert [int(state[f"{x}_optimizer"].iterations) for x in ("actor", "critic")] == [3, 7]
    assert results[0]["losses/policy"] == results[2]["losses/policy"] != results[3]["losses/policy"]
