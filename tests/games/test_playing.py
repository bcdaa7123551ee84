"""Self-play through the whole path: training, resuming, matches, export and serving."""

import io

import numpy as np
import pyspiel
import pytest
from open_spiel.python import policy as spiel_policy
from open_spiel.python.algorithms.exploitability import exploitability
from support import arrays_of, points_of, serving, small

import tfrl
from tfrl.evaluation import human

TICTACTOE, KUHN = "pettingzoo/classic/tictactoe-v3", "openspiel/kuhn_poker"
FAST = {"num_envs": 16, "rollout_steps": 8, "batch_size": 128, "learning_rate": 0.01}


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_rivals_learn_to_win_at_nim_and_the_ladder_resumes(agent, cli):
    options = small(agent, **FAST, hidden=[64], steps=12_000, eval_every=6000, run_dir="run")
    options |= {"entropy_weight": 0.1} if agent == "ppo" else {"target_every": 20}
    tfrl.train(agent, "openspiel/nim", env_arg={"pile_sizes": "2;4"}, **options)
    # Whoever begins can force a win, but only by evening the piles.
    forced = cli("eval", "run", "--against", "mcts:200", "--seat", "player_0", "--json").json
    assert (forced["wins"], forced["draws"], forced["losses"]) == (100, 0, 0)
    result = cli("eval", "run", "--against", "random", "--seed", 1, "--json").json
    assert 0.7 < result["low"] < result["score"] <= result["high"]
    assert result["seats"][:2] == ["player_0", "player_1"]
    ratings = [x["eval/rating"] for x in points_of("run") if "eval/rating" in x]
    tfrl.resume("run", steps=12_500)
    assert arrays_of("run")["ladder/rungs"][:2, 1].tolist() == ratings


def test_seats_with_different_spaces_get_a_policy_each(cli):
    tfrl.train("toy_games:Signal", **small("ppo", **FAST, steps=8000, run_dir="run"))
    assert tfrl.resume("run", steps=12_000).mean_return > 0.8
    assert tfrl.evaluate("run", episodes=20).mean_return == 1
    assert "Choose one with --seat" in cli("export", "run", "--to", "model").err
    for seat in ("speaker", "listener"):
        tfrl.export("run", seat, seat=seat)
    words = tfrl.load("speaker").act([0, 1])
    assert tfrl.load("listener").act(words).tolist() == [0, 1]
    assert tfrl.evaluate("speaker", against="listener").mean_return == 1
    assert "cannot play listener. Say who does" in cli("eval", "speaker").err


def test_each_agent_has_a_memory_of_its_own():
    options = small("ppo", **FAST, steps=15_000, memory=8, game="team", run_dir="run")
    tfrl.train("toy_games:Crowd", **options)
    assert tfrl.evaluate(tfrl.export("run", "model"), episodes=20).mean_return == 1


def test_exploitability_agrees_with_open_spiel_and_secrets_are_sampled(trained):
    export = trained("ppo", KUHN).export
    policy, game = tfrl.load(export), pyspiel.load_game("kuhn_poker")
    table = spiel_policy.TabularPolicy(game)
    seen = np.float32([x.information_state_tensor() for x in table.states])
    seats = [x.current_player() for x in table.states]
    odds = np.exp(
        policy.predict(seen, mask=table.legal_actions_mask, seat=seats)["logits"].astype(float)
    )
    table.action_probability_array = odds / odds.sum(axis=1, keepdims=True)
    assert policy.spec.game.mixes_moves
    found = tfrl.evaluate(export, exploitability=True).exploitability
    assert found == pytest.approx(exploitability(game, table), abs=1e-5)
    assert tfrl.evaluate(export, exploitability=True, sample=False).exploitability != found
    uniform = tfrl.evaluate("random", env=KUHN, exploitability=True)
    assert uniform.exploitability == pytest.approx(11 / 24)


def test_functions_and_searches_play_in_both_seats():
    # Each fills its own edge of the board, so whoever begins wins.
    result = tfrl.evaluate(
        "toy_games:first_legal", against="toy_games:last_legal", env=TICTACTOE, episodes=4
    )
    assert result.returns == [1, -1, 1, -1] and result.lengths == [3, 2, 3, 2]
    # Two games, of which one was won: 1 - (1 - p)^2 is 0.05 at the lower end.
    assert result.distinct == 2
    assert result.interval == pytest.approx((1 - 0.95**0.5, 0.95**0.5))
    searched = tfrl.evaluate("mcts:200", env="openspiel/tic_tac_toe", seed=0, episodes=20)
    assert searched.share > 0.8


def test_a_person_plays_a_served_policy_and_may_mistype(trained, cli, monkeypatch):
    export = trained("ppo", TICTACTOE).export
    monkeypatch.setattr("sys.stdin", io.StringIO("x\n\n99\n" + "0\n1\n2\n3\n4\n5\n6\n7\n8\n" * 5))
    with serving(export.parent, "log") as (_, address):
        words = ["play", "--server", address, "--model", export.parent.name, "--against", "human"]
        done = cli(*words, "--json")
        monkeypatch.setattr("sys.stdin", io.StringIO(""))
        left = cli(*words)
    assert len(done.json["returns"]) == 1 and done.json["version"] == 1
    assert "'x' is not a legal move" in done.err and "Your move as player_2 (" in done.err
    assert ". . ." in done.err and "with a return of" in done.err
    assert left.status == 130 and "unfinished" in left.err


@pytest.mark.parametrize(
    ("names", "typed", "move"),
    [
        ({5: "Bxc3", 9: "bxc3"}, "bxc3", 9),
        ({5: "Bxc3", 9: "bxc3"}, "Bxc3", 5),
        ({5: "Bxc3", 9: "e4"}, "bxc3\ne4", 9),
        ({0: "Pass", 1: "Bet"}, " BET ", 1),
        ({0: "Pass", 1: "Bet"}, "0", 0),
        ({0: "1", 1: "2", 2: "3"}, "0\n2", 1),
        ({0: "Go", 1: "Go"}, "Go\n1", 1),
    ],
)
def test_a_person_s_move_is_the_move_played(names, typed, move, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert human._ask("you", names) == move


def test_odd_input_from_a_person_gives_no_traceback(cli, monkeypatch):
    words = ["eval", "human", "--env", "toy_games:Hunt", "--json"]
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xff\n1\n"), "utf-8"))
    assert cli(*words).json["lengths"] == [1]
    monkeypatch.setattr("sys.stdin", None)
    assert "standard input, which is closed" in cli(*words).err


@pytest.mark.parametrize("agent", ["ppo", "dqn"])
def test_partners_who_see_the_same_learn_to_take_different_doors(agent, cli, caplog):
    options = small(agent, **FAST, steps=6000, run_dir="run")
    tfrl.train(
        agent, "odd_games:Doors", **options | ({"target_every": 20} if agent == "dqn" else {})
    )
    tfrl.resume("run", steps=6500)
    export = tfrl.export("run", "doors", seat="left")
    assert tfrl.evaluate(export).mean_return == 1
    doors = tfrl.load(export).act([0, 0], seat=["left", "right"]).tolist()
    assert sorted(doors) == [0, 1] and tfrl.load(export, seat="right").act([0]) == doors[1]
    for seat, message in ((None, "Give it seat="), ("lefty", "The seats are left, right")):
        with pytest.raises(tfrl.InputError, match=message):
            tfrl.load(export).act([0], seat=seat)
    with caplog.at_level("INFO"):
        assert tfrl.evaluate(tfrl.export("run", "doors.onnx")).mean_return == 1
    assert "not at hand" not in caplog.text


def test_a_policy_without_a_seat_plays_one_that_has_it_but_does_not_replace_it(trained, cli):
    told, untold = trained("ppo", KUHN), trained("ppo", KUHN, seat_input=False)
    assert not tfrl.load(untold.export).spec.leaf("seat")
    assert len(tfrl.evaluate(told.export, against=untold.export).points) == 100
    tfrl.export(untold.run, "kuhn")
    assert "would break its callers" in cli("export", told.run, "--to", "kuhn").err


def test_a_game_that_never_ends_is_reported_as_cut(cli, monkeypatch):
    monkeypatch.setattr("tfrl.evaluation.episodes.STEPS_WITHOUT_A_LIMIT", 5)
    words = ["eval", "random", "--env", "openspiel/chess", "--against", "random", "--episodes", 4]
    result = cli(*words, "--json").json
    assert [result[x] for x in ("cut", "draws", "score", "low", "high")] == [4, 0, None, 0, 1]
    done = cli(*words)
    assert "4 of 4 episodes were cut" in done.err and "drawn" not in done.out


def test_a_policy_for_another_game_is_refused(trained, cli):
    done = cli("eval", trained("ppo", TICTACTOE).run, "--against", trained("ppo", KUHN).export)
    assert done.status == 2 and "made for another game: openspiel/kuhn_poker" in done.err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"train {KUHN} --workers 2", "--workers does not work with the several agents"),
        (f"train {KUHN} --stop-at 0", "--stop-at does not work"),
        (f"train {KUHN} --frame-stack 2", "--frame-stack is for one agent"),
        (f"train reinforce {KUHN}", "Use ppo or dqn"),
        ("train openspiel/kuhn_pokr", "Did you mean kuhn_poker"),
        (f"train {KUHN} --env-arg playrs=3", "playrs"),
        ("train pettingzoo/classic/tictacto-v3", "Did you mean pettingzoo/classic/tictactoe-v3"),
        (f"eval random --env {KUHN} --against mcts:10", "no secrets"),
        (f"eval random --env {KUHN} --against mcts:x", "Write mcts:N"),
        (f"eval random --env {KUHN} --seat dealer", "The seats are player_0, player_1"),
        ("eval random --env openspiel/chess --exploitability", "too large"),
        ("eval mcts:10 --env openspiel/2048", "pay only at the end"),
        ("eval mcts:10 --env CartPole-v1", "mcts searches OpenSpiel's games"),
        ("eval random --env openspiel/crossword", "no tensor"),
        (
            "eval random --env openspiel/dark_hex_ir --env-arg board_size=2 --exploitability",
            "forgets",
        ),
        ("train CartPole-v1 --game team", "--game is for several agents"),
        (f"eval toy_games:always_zero --env {TICTACTOE}", "which is not legal"),
        ("eval toy_games:always_zero --env CartPole-v1 --against random", "is for a game"),
    ],
)
def test_refusal(command, message, cli):
    done = cli(*command.split())
    assert done.status == 2 and message in done.err
