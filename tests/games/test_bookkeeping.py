"""Which reward reaches which move, and what a game that breaks the rules is told."""

import numpy as np
import pytest
from support import build, small

import tfrl
from tfrl.config.builder import build_agent, game_collector_of
from tfrl.config.resolve import resolve
from tfrl.core.env_spec import EnvConfig
from tfrl.envs.build_games import build_games, probe
from tfrl.experience.rollout import Request
from tfrl.training.checks import check_run
from tfrl.training.ladder import MAX_OPPONENTS, Ladder, Rung, rating_from


def rollouts(env, steps, count=5, **options):
    config, _ = resolve("ppo", env, small("ppo", num_envs=3, **options))
    learner = build_agent(config, check_run(config))
    collector = game_collector_of(config, learner, np.random.default_rng(0))
    try:
        return [collector.collect(Request(steps=steps)) for _ in range(count)]
    finally:
        collector.close()


def transitions(collected):
    """Each distinct (observation, reward, next observation or None if terminal), with its count."""
    found = []
    for x in collected:
        before, after = x.observations["observation"][:-1], x.next_observations()["observation"]
        rows = zip(
            before.ravel(), x.rewards.ravel(), after.ravel(), x.terminated.ravel(), strict=True
        )
        found += [(a, reward, None if is_over else b) for a, reward, b, is_over in rows]
    return {x: found.count(x) for x in found}


@pytest.mark.parametrize(("steps", "processes"), [(1, 0), (3, 0), (8, 0), (8, 2)])
def test_a_reward_paid_in_another_s_turn_reaches_the_move_that_earned_it(steps, processes):
    collected = rollouts("toy_games:Scripted", steps, env_processes=processes, game="rivals")
    counts = transitions(collected)
    assert counts.keys() == {(0, 51, 3), (3, 4, None), (1, 2, 2), (2, 43, None)}
    assert max(counts.values()) - min(counts.values()) <= 3  # None is lost, and none comes twice.
    assert {x.rewards.shape for x in collected} == {(steps, 6)}
    assert {*np.concatenate([x.episode_returns for x in collected])} == {55}
    assert {*np.concatenate([x.episode_lengths for x in collected])} == {2}


def test_a_time_limit_keeps_the_last_observation_to_bootstrap_from():
    counts = transitions(rollouts("toy_games:Scripted", 4, env_arg={"is_cut": True}, game="rivals"))
    assert counts.keys() == {(0, 51, 3), (3, 4, 4), (1, 2, 2), (2, 43, 4)}


def test_agents_join_and_leave():
    collected = rollouts("toy_games:Relay", 4)
    assert transitions(collected).keys() == {(0, 1, 1), (1, 2, None), (1, 2, 2), (2, 3, None)}
    assert {*np.concatenate([x.episode_returns for x in collected])} == {3, 5}
    assert tfrl.evaluate(lambda seen: 0, env="toy_games:Relay").returns == [4] * 10


def test_poker_pays_each_hand_once_and_shows_the_betting():
    collected = rollouts("openspiel/leduc_poker", 20)
    returns = np.concatenate([x.episode_returns for x in collected])
    assert returns.sum() == 0 and {*np.abs(returns)} <= {0, 1, 3, 5, 7, 9, 11, 13}
    assert collected[0].observations["observation"].shape[-1] == 30


@pytest.mark.parametrize(
    ("env", "fault", "message"),
    [
        ("Scripted", "stuck", "a must move and has no legal move"),
        ("Scripted", "pays twice", "zero _cumulative_rewards"),
        ("Scripted", "stranger", "agent_selection, nobody"),
        ("Scripted", "stays", "b is among its `agents` after its episode has ended"),
        ("Scripted", "vanishes", "left its `agents` with no last turn"),
        ("Relay", "vanishes", "first has not ended, and left"),
        ("Relay", "old", "does not return 5 dictionaries"),
    ],
)
def test_a_broken_rule_is_named(env, fault, message):
    with pytest.raises(tfrl.RunError, match=message):
        probe(EnvConfig(f"toy_games:{env}", {"fault": fault}))


def test_a_reward_that_comes_after_an_agent_has_ended_reaches_its_last_move():
    counts = transitions(rollouts("odd_games:Sacrifice", 8))
    assert {reward for seen, reward, after in counts if seen == 0 and after is None} == {10}
    assert tfrl.evaluate(lambda seen: 1, env="odd_games:Sacrifice").returns == [10] * 10
    with pytest.raises(tfrl.RunError, match="paid hero over 1,000 steps after its episode ended"):
        tfrl.evaluate(
            lambda seen: 1, env="odd_games:Sacrifice", env_arg={"delay": 1100}, game="team"
        )


@pytest.mark.parametrize("processes", [0, 2])
def test_a_mask_that_comes_after_the_first_turn_is_obeyed(processes):
    """The game raises at an illegal move."""
    masks = rollouts("odd_games:LateMask", 8, env_processes=processes)[0].observations[
        "action_mask"
    ]
    assert {*map(tuple, masks.reshape(-1, 3))} == {(1, 1, 1), (0, 0, 1)}
    assert tfrl.evaluate("random", env="odd_games:LateMask").lengths == [3] * 10


def test_a_mask_that_random_play_never_met_stops_the_game():
    games = build_games(EnvConfig("odd_games:LateMask"), 1)
    games.reset(np.array([0]))
    with pytest.raises(tfrl.InputError, match="Use --action-mask"):
        games.step([{"action": np.zeros(2, int)}], restart=False)


def test_a_game_that_deals_from_its_own_generator_follows_the_seed():
    games = build_games(EnvConfig("openspiel/negotiation"), 6)
    deals = games.reset(np.array([1, 2, 3, 4, 5, 1]))[0].observations["observation"].tolist()
    assert deals[0] == deals[-1] and len({*map(tuple, deals)}) == 5


def test_ratings_follow_elo_s_formula():
    assert rating_from([10 / 11], [0]) == 400
    assert rating_from([0.5, 1 / 11], [100, 500]) == 100


def test_the_ladder_stays_small_and_spread_out():
    ladder, copy = Ladder(), Ladder()
    for step in range(1, 101):
        ladder.add(Rung(step, -abs(step - 30), [np.array(step)]))
    copy.set_state(ladder.get_state())
    steps = [x.step for x in copy.rungs]
    assert len(steps) == MAX_OPPONENTS and steps[-1] == 100 and max(np.diff([0, *steps])) < 50
    assert copy.peak == 0 and [x.weights[0] for x in copy.rungs] == steps


def test_the_magnet_starts_as_the_policy_and_follows_it_over_a_tenth_of_the_run():
    built, collector = build("ppo", magnet_weight=1)
    agent, kernels = built.agent, []
    position = [x is agent.policy.policy_head.kernel for x in agent.policy.variables].index(True)
    for step in (0, 32):
        kernels.append(agent.policy.policy_head.kernel.numpy())
        agent.learn(collector.collect(agent.request(step, 3200)))
    followed = agent.state()["magnet"].variables[position].numpy()
    assert followed == pytest.approx(0.9 * kernels[0] + 0.1 * kernels[1], abs=1e-7)
