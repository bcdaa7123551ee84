"""Each agent's loss against numbers worked by hand. Networks are set to give constant outputs."""

import math

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose
from pytest import approx
from support import build, set_layer

from tfrl.agents import losses
from tfrl.agents.on_policy import Samples
from tfrl.experience.replay import Transitions

ONES = {"observation": tf.ones((2, 1))}
LOGITS = [0.0, math.log(3)]  # Probabilities of 1/4 and 3/4.
ENTROPY = -(0.25 * math.log(0.25) + 0.75 * math.log(0.75))


SCHEDULE = {"clip_range": 0.2, "entropy_weight": 0.1, "rare_scale": 0.0}


def samples(behaviour, initial=None):
    numbers = (np.log(behaviour), [2, -1], [3, 0], np.log(initial or behaviour))
    return Samples(ONES, tf.constant([[1], [0]]), *(tf.constant(x, tf.float32) for x in numbers))


def policy_agent(name, **options):
    agent = build(name, "toy_envs:Constant", entropy_weight=0.1, **options)[0].agent
    set_layer(agent.policy.policy_head, LOGITS)
    if agent.policy.value_head:
        set_layer(agent.policy.value_head, [1.0])
    return agent


def test_ppo():
    agent = policy_agent("ppo", normalize_advantages=False)
    total, metrics = agent.loss(samples([0.5, 0.5]), SCHEDULE)
    # Ratios 1.5 and 0.5 are both clipped: -(1.2 * 2 + 0.8 * -1) / 2. Value errors are 2 and 1.
    assert metrics["losses/policy"].numpy() == approx(-0.8)
    assert total.numpy() == approx(-0.8 + 0.5 * 2.5 - 0.1 * ENTROPY, rel=1e-5)
    assert metrics["policy/clip_fraction"] == 1
    assert metrics["policy/kl"].numpy() == approx(-math.log(0.75) / 2, rel=1e-5)


def test_ppo_counts_a_rare_loss_in_full_and_lets_a_rare_gain_double_its_probability():
    agent = policy_agent("ppo", normalize_advantages=False)
    _, metrics = agent.loss(samples([0.15, 0.5]), SCHEDULE | {"rare_scale": 0.1})
    # The gain's ratio of 5 is clipped at 2, and the loss's 0.5 stands: -(2 * 2 + 0.5 * -1) / 2.
    assert metrics["losses/policy"].numpy() == approx(-1.75)


def test_ppo_clips_around_the_update_s_first_weights_and_weighs_stale_data():
    agent = policy_agent("ppo", normalize_advantages=False)
    _, metrics = agent.loss(samples([0.25, 0.5], initial=[0.75, 0.25]), SCHEDULE)
    # Both ratios are 1. The weights are 3, capped at 2, and 1/2: -(2 * 2 + 0.5 * -1) / 2.
    assert metrics["losses/policy"].numpy() == approx(-1.75)
    assert metrics["policy/kl"].numpy() == approx(0, abs=1e-6)


def test_the_log_barrier_is_the_mean_surprise_of_the_actions():
    totals = [
        policy_agent("ppo", log_barrier=x).loss(samples([0.5, 0.5]), SCHEDULE)[0] for x in (0, 2)
    ]
    assert (totals[1] - totals[0]).numpy() == approx(-math.log(0.25 * 0.75), rel=1e-5)


def test_focused_entropy_is_paid_only_in_the_state_of_lower_value():
    batch = samples([0.5, 0.5])._replace(returns=tf.constant([3.0, -1.0]))  # Values of 1 and 0.
    everywhere, focused = (
        policy_agent("ppo", focus_entropy=x).loss(batch, SCHEDULE) for x in (False, True)
    )
    assert (focused[0] - everywhere[0]).numpy() == approx(0.1 * ENTROPY / 2, rel=1e-4)
    assert focused[1]["policy/entropy"].numpy() == approx(ENTROPY)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-3, 0), (1e3, -5e4)])
def test_the_worst_values_are_the_same_in_any_units(scale, shift):
    # The mean is 0 and the deviation 2, so the limit is -1.4.
    values = tf.constant([-3.0, -1.0, 0.0, 1.0, 3.0]) * scale + shift
    assert losses.among_the_worst(values).numpy().tolist() == [1, 0, 0, 0, 0]


def test_imitation_is_a_weighted_term_of_the_loss():
    agent = policy_agent("ppo")
    before = agent.loss(samples([0.5, 0.5]), SCHEDULE)[0]
    agent.imitation.feed((ONES, tf.constant([[1], [1]])), 0.5, False)
    # The wanted action has a weight of 1, and each of the two has a further 0.01.
    expected = -0.5 * (1.01 * math.log(0.75) + 0.01 * math.log(0.25))
    assert (agent.loss(samples([0.5, 0.5]), SCHEDULE)[0] - before).numpy() == approx(expected, 1e-4)


def test_the_clip_never_hides_a_worse_outcome():
    got = losses.clipped_surrogate(tf.constant([1.5, 0.5]), tf.constant([-1.0, 1.0]), 0.2)
    assert_allclose(got, [1.5, -0.5])


def test_ppo_counts_uniform_exploration_on_both_sides_of_the_ratio():
    built, collector = build("ppo", "toy_envs:Constant", epsilon_start=0.4, rollout_steps=2000)
    set_layer(built.agent.policy.policy_head, LOGITS)
    rollout = collector.collect(built.agent.request(0, 100))
    # 0.6 * 0.75 + 0.4 / 2 = 0.65
    assert rollout.actions.mean() == approx(0.65, abs=0.03)
    assert_allclose(np.exp(rollout.log_probs), np.where(rollout.actions[..., 0], 0.65, 0.35), 1e-5)
    assert built.agent.loss(samples([0.65, 0.35]), SCHEDULE)[1]["policy/kl"].numpy() == approx(
        0, abs=1e-6
    )


def test_a2c():
    total, _ = policy_agent("a2c").loss(samples([0.75, 0.25]), SCHEDULE)
    expected = [-2 * math.log(0.75) + 0.5 * 4, math.log(0.25) + 0.5 * 1]
    assert_allclose(total, np.array(expected) - 0.1 * ENTROPY, rtol=1e-5)


@pytest.mark.parametrize(
    ("target", "truncates", "expected"),
    [
        ("td", False, [1.5, 1.5, 1.5, 1.5, 1]),
        ("td", True, [1.5] * 5),
        ("gae", False, [1.9375, 1.875, 1.75, 1.5, 1]),
        ("monte-carlo", True, [1.96875, 1.9375, 1.875, 1.75, 1.5]),
    ],
)
def test_a2c_targets_with_a_value_of_one(target, truncates, expected):
    options = {"num_envs": 1, "rollout_steps": 5, "env_arg": {"truncates": truncates}}
    built, collector = build("a2c", "toy_envs:Constant", target=target, gamma=0.5, **options)
    set_layer(built.agent.policy.value_head, [1.0])
    batch, _ = built.agent.advantages(collector.collect(built.agent.request(0, 100)))
    assert_allclose(batch.returns, expected)


def test_reinforce_is_the_log_probability_weighted_by_the_return():
    total, _ = policy_agent("reinforce").loss(samples([0.75, 0.25]), SCHEDULE)
    assert_allclose(total, np.array([-2 * math.log(0.75), math.log(0.25)]) - 0.1 * ENTROPY, 1e-5)


@pytest.mark.parametrize("name", ["reinforce", "a2c", "ppo"])
def test_a_compiled_update_follows_the_entropy_schedule(name):
    options = {"entropy_weight": 0.1, "entropy_schedule": "linear", "learning_rate": 1e-9}
    built, collector = build(name, "toy_envs:Constant", xla=True, **options)
    set_layer(built.agent.policy.policy_head, LOGITS)
    for step, weight in [(0, 0.1), (75, 0.025)]:
        metrics = built.agent.learn(collector.collect(built.agent.request(step, 100)))
        rest = metrics["losses/policy"] + 0.5 * metrics.get("losses/value", 0)
        assert metrics["losses/total"] - rest == approx(-weight * ENTROPY, abs=1e-4)
        assert metrics["schedule/entropy_weight"] == approx(weight)


def test_lagging_data_is_weighted_down_and_never_up():
    now, then = tf.math.log([0.25, 0.8]), tf.math.log([0.5, 0.4])
    assert_allclose(losses.policy_gradient(now, then, tf.ones(2)), [-0.5 * now[0], -now[1]], 1e-6)


def test_extreme_logits_do_not_underflow():
    agent = policy_agent("reinforce")
    set_layer(agent.policy.policy_head, [0.0, 500.0])
    assert np.isfinite(agent.loss(samples([0.5, 0.5]), SCHEDULE)[0]).all()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"gamma": 1}, [6, 5, 3]),
        ({"gamma": 0.5}, [2.75, 3.5, 3]),
        ({"gamma": 1, "returns": "full"}, [6, 6, 6]),
        ({"gamma": 1, "end_at_reward": True}, [1, 2, 3]),
        ({"gamma": 1, "clip_rewards": True}, [3, 2, 1]),
    ],
)
def test_reinforce_weights(options, expected):
    built, collector = build(
        "reinforce", "toy_envs:Counting", batch_episodes=1, standardize="off", **options
    )
    batch = built.agent.weighted_samples(collector.collect(built.agent.request(0, 100)))
    assert_allclose(batch.advantages, expected)
    # Each action goes with the observation that it was chosen on, not the next.
    assert batch.observations["observation"].ravel().tolist() == [0, 1, 2]


def transitions(actions):
    return Transitions(
        ONES, tf.constant(actions), tf.constant([1.0, 7]), tf.constant([0.5, 0]), ONES
    )


@pytest.mark.parametrize(("double", "first_target"), [(False, 1 + 0.5 * 6), (True, 1 + 0.5 * 4)])
def test_dqn_targets_keep_the_terminal_reward(double, first_target):
    agent = build("dqn", "toy_envs:Constant", double=double)[0].agent
    set_layer(agent.policy.network.action_head, [1.0, 2.5])
    set_layer(agent.target.action_head, [6.0, 4.0])
    assert_allclose(agent.targets(transitions([[1], [0]])), [first_target, 7])


@pytest.mark.parametrize(("loss", "expected"), [("huber", 0.125 + 5.5), ("squared", 0.25 + 36)])
def test_dqn_loss_with_errors_of_a_half_and_six(loss, expected):
    agent = build("dqn", "toy_envs:Constant", loss=loss)[0].agent
    set_layer(agent.policy.network.action_head, [1.0, 2.5])
    assert agent.loss(transitions([[1], [0]]), tf.constant([3.0, 7]))[0].numpy() == approx(
        expected / 2
    )


def test_dueling_centres_the_advantages():
    built, _ = build("dqn", "toy_envs:Constant", dueling=True)
    set_layer(built.agent.policy.network.action_head, [1.0, 3.0])
    set_layer(built.agent.policy.network.value_head, [10.0])
    assert_allclose(built.policy.predict([[1.0]])["q_values"], [[9, 11]])


def test_sac():
    agent = build("sac", "toy_envs:Constant", env_arg={"continuous": True}, temperature=0.5)[
        0
    ].agent
    set_layer(agent.policy.head, [0.5, math.log(2)])
    for head, value in zip(
        [*agent.critics.heads, *agent.target_critics.heads], [1, 2, 6, 4], strict=True
    ):
        set_layer(head, [value])
    batch, noise = transitions([[0.0], [0.0]]), tf.fill((2, 1), 0.25)
    # u = 0.5 + 2 * 0.25 = 1
    gaussian = -0.5 * 0.25**2 - math.log(2) - 0.5 * math.log(2 * math.pi)
    log_prob = gaussian - math.log(1 - math.tanh(1) ** 2)
    assert_allclose(agent.targets(batch, noise), [1 + 0.5 * (4 - 0.5 * log_prob), 7], 1e-5)
    assert agent.critic_loss(batch, tf.constant([3.0, 7]))[0].numpy() == approx((20 + 13) / 2)
    loss, entropy = agent.actor_loss(batch, noise)
    assert (loss.numpy(), entropy.numpy()) == approx((0.5 * log_prob - 1, -log_prob), rel=1e-5)
    assert agent.temperature_loss(tf.constant(2.0)).numpy() == approx(math.log(0.5) * (2 + 1))


def test_targets_are_held_constant():
    following = tf.Variable([1.0])
    with tf.GradientTape() as tape:
        loss = losses.squared_error(tf.zeros(1), following * 2)
    assert tape.gradient(loss, following) is None


def test_a_column_is_not_broadcast_against_a_vector():
    with pytest.raises(ValueError, match="vectors"):
        losses.squared_error(tf.zeros(3), tf.zeros((3, 1)))


@pytest.mark.parametrize(("ends", "first_return"), [(False, 5), (True, 2)])
def test_a_lost_life_ends_the_return_only_if_asked_to(ends, first_return):
    options = {"num_envs": 1, "rollout_steps": 5, "gamma": 1, "end_at_life_loss": ends}
    built, collector = build("a2c", "ALE/Breakout-v5", network="mlp", **options)
    set_layer(built.agent.policy.value_head, [0.0])
    rollout = collector.collect(built.agent.request(0, 100))
    rollout.rewards[:], rollout.life_lost[1] = 1, True
    assert built.agent.advantages(rollout)[0].returns[0] == first_return


def test_replayed_rewards_are_scaled_by_the_present_deviation_of_the_return():
    options = {"normalize_rewards": True, "gamma": 1, "rollout_steps": 3, "warmup_steps": 0}
    built, collector = build("dqn", "toy_envs:Counting", updates_per_step=4, **options)
    rollout, seen = collector.collect(built.agent.request(0, 9)), []
    built.agent.replay.learn(rollout, lambda batches, *_: seen.append(batches.rewards) or {})
    assert_allclose(np.unique(seen), np.array([1, 2, 3]) / np.std([1, 3, 6]), rtol=1e-5)


def test_the_quantile_loss():
    # Quantiles 0 and 2, at 1/4 and 3/4, against targets 0.5 and 4. The errors are 0.5, 4, -1.5, 2.
    each = [0.25 * 0.125, 0.25 * 3.5, 0.25 * 1.0, 0.75 * 1.5]
    got = losses.quantile_error(tf.constant([[0.0, 2]]), tf.constant([[0.5, 4]]))
    assert_allclose(got, [np.mean(each)])


def test_quantile_targets_are_of_the_action_with_the_best_mean():
    built, _ = build("dqn", "toy_envs:Constant", quantiles=2, double=False)
    set_layer(built.agent.target.action_head, [0.0, 9, 4, 6])
    assert_allclose(built.agent.targets(transitions([[1], [0]])), [[3, 4], [7, 7]])
    set_layer(built.agent.policy.network.action_head, [0.0, 9, 4, 6])
    assert_allclose(built.policy.predict([[1.0]])["q_values"], [[4.5, 5]])


def test_priorities_weigh_the_loss_and_follow_the_errors():
    agent = build("dqn", "toy_envs:Constant", prioritized=True)[0].agent
    set_layer(agent.policy.network.action_head, [1.0, 2.5])
    loss, metrics = agent.loss(
        transitions([[1], [0]]), tf.constant([3.0, 7]), tf.constant([1, 0.5])
    )
    assert loss.numpy() == approx((0.25 + 18) / 2)
    assert_allclose(metrics["errors"], [0.5, 6])


def test_td3_s_target_takes_the_lower_critic_at_a_shaken_action():
    options = {"env_arg": {"continuous": True}, "hidden": [], "target_noise": 0.2}
    agent = build("td3", "toy_envs:Constant", **options)[0].agent
    set_layer(agent.target_policy.head, [math.atanh(0.25)])
    for head, bias in zip(agent.target_critics.heads, [6.0, 4.0], strict=True):
        head.set_weights([np.array([[0.0], [8.0]]), np.array([bias])])
    batch = transitions([[0.0], [0.0]])
    # The action is 0.25 + 0.2 * the noise, which is clipped at 2.5; Q is 4 + 8 times that.
    for noise, action in ((2.0, 0.65), (9.0, 0.75)):
        assert_allclose(agent.targets(batch, tf.fill((2, 1), noise)), [3 + 4 * action, 7], 1e-6)
