"""Who is with whom, and whose win it is."""

import pytest
from support import ROOT

import tfrl
from tfrl.core.env_spec import EnvConfig, GameSpec
from tfrl.envs.build_games import probe

EUCHRE = "openspiel/euchre"


def kind_of(env, game=None):
    env, args = ("odd_games:Paid", {"rule": env}) if not {*env} & {*"/:"} else (env, {})
    found = probe(EnvConfig(env, args, game=game)).game
    return (
        "secrets" if found.mixes_moves else "rivals" if found.has_rivals else "team",
        found.partners,
    )


@pytest.mark.parametrize(
    ("env", "kind", "partners"),
    [
        ("pettingzoo/classic/tictactoe-v3", "rivals", []),
        ("pettingzoo/classic/rps-v2", "secrets", []),
        ("openspiel/connect_four", "rivals", []),
        ("openspiel/kuhn_poker", "secrets", []),
        ("openspiel/matrix_rps", "secrets", []),
        ("openspiel/matrix_pd", "secrets", []),
        ("openspiel/tiny_hanabi", "team", []),
        ("openspiel/skat", "secrets", []),
        (EUCHRE, "secrets", [["player_0", "player_2"], ["player_1", "player_3"]]),
        ("toy_games:Signal", "team", []),
        ("hunt", "secrets", [["a", "b"]]),
        ("scorer", "secrets", [["a", "b"]]),
        ("constant sum", "secrets", []),
        ("shared and own", "team", []),
    ],
)
def test_the_kind_of_game_and_its_sides_are_found(env, kind, partners):
    assert kind_of(env) == (kind, partners)


@pytest.mark.parametrize(
    "env", ["weather", "draws", "odd_games:Slow", "toy_games:Crowd", "openspiel/bargaining"]
)
def test_thin_evidence_asks_for_the_kind(env, monkeypatch):
    monkeypatch.setattr("tfrl.envs.games.traits._MAX_ROUNDS", 2)
    with pytest.raises(tfrl.InputError, match=r"Cannot tell who is with whom.* Add --game"):
        kind_of(env)
    for kind in ("team", "rivals", "secrets"):
        assert kind_of(env, kind) == (kind, [])


def test_a_side_s_return_is_its_mean_and_a_shared_first_place_is_a_win():
    sides = GameSpec([["a", "b", "c"]], [], partners=[["a", "b"]])
    assert sides.outcome("b", {"a": 4, "b": 0, "c": 1}) == (2, 1, 1)
    alone = GameSpec([["a", "b", "c"]], [])
    assert alone.outcome("a", {"a": 1, "b": 1, "c": -2}) == (1, 1.5, 1)
    assert alone.outcome("b", {"a": 1, "b": 0, "c": -1}) == (0, 0, 0)
    assert alone.outcome("b", {"a": 2, "b": 2, "c": 2}) == (2, 0, 0.5)


def test_partners_play_together_and_win_together():
    result = tfrl.evaluate("random", env=EUCHRE, against="random", seed=0, episodes=200)
    assert result.seats[:2] == ["player_0, player_2", "player_1, player_3"]
    assert result.interval[0] < 0.5 < result.interval[1] and result.points.count(0.5) < 20


def test_the_return_is_that_of_the_policy_s_own_side():
    options = {"env": "odd_games:Paid", "env_arg": {"rule": "hunt"}, "episodes": 2}
    result = tfrl.evaluate(lambda seen: 1, against=lambda seen: 1, **options)
    assert result.returns == [100, -110] and "It scores 100.0 as a, b; -110.0 as c." in str(result)


def test_a_stored_game_keeps_its_kind_beside_others_and_sides_must_match(cli):
    runs = ROOT / "tests/fixtures/format-3"
    tfrl.trust(runs / "runs/team")
    team = cli("eval", runs / "runs/team", "random", "--json").json
    assert [len(x["returns"]) for x in team["policies"]] == [10, 10]
    tfrl.trust(hider := runs / "exports/two-groups--hider")
    assert "different seats" in cli("eval", hider, "random").err
    assert cli("eval", hider, "random", "--seat", "hider").status == 0
