"""A recipe is fitted to the budget, and to the pace of the simulator."""

import pytest
from support import arrays_of, same_arrays, small
from toy_envs import Sluggish

import tfrl
from tfrl.config import budgets
from tfrl.config.resolve import resolve
from tfrl.envs.pace import Pace


def planned(env="Pendulum-v1", agent=None, **options):
    return resolve(agent, env, options)[0]


@pytest.fixture
def pace(monkeypatch):
    return lambda *x: monkeypatch.setattr(budgets, "pace_of", lambda *_: Pace(*x))


def test_a_waiting_simulator_gets_processes_and_the_same_weights():
    options = small("ppo", steps=64, num_envs=2, env_arg={"seconds": 0.03})
    config = planned("toy_envs:Sluggish", "ppo", **options)
    assert config.run.env_processes == 2 and "2 processes share" in config.reason
    shared, alone = (
        arrays_of(tfrl.train("ppo", "toy_envs:Sluggish", **options, **x))
        for x in ({"run_dir": "a"}, {"run_dir": "b", "env_processes": 0})
    )
    assert same_arrays(shared, alone)


@pytest.mark.parametrize(
    ("env", "options", "said"),
    [
        (lambda: Sluggish(), {}, "if it were in a module"),
        ("toy_envs:Sluggish", {"env_arg": {"has_dice": True}}, "plays differently"),
        ("toy_envs:Sluggish", {"env_arg": {"file": "scratch"}}, "plays differently"),
        ("toy_envs:Sluggish", {"env_processes": 0, "minutes": 1}, "A step takes"),
        ("toy_envs:Sluggish", {"eval_env": "toy_envs:Sluggish"}, "--minutes sets a limit"),
    ],
)
def test_where_processes_are_unsafe_or_unwanted_it_says_so(env, options, said):
    config = planned(env, "sac", **options)
    assert config.run.env_processes == 0 and said in config.reason


def test_a_quick_simulator_is_left_alone():
    config = planned()
    assert config.run.env_processes == 0 and "A step takes" not in config.reason


@pytest.mark.parametrize("budget", [{}, {"steps": 10_000}])
def test_without_minutes_nothing_that_learns_depends_on_the_clock(budget, pace):
    quick = planned("toy_work:Weather", seed=1, **budget)
    pace(5.0)
    assert planned("toy_work:Weather", seed=1, **budget) == quick


def test_minutes_of_a_slow_simulator_are_few_steps(pace):
    pace(0.02)
    options = planned(minutes=2).options  # At 1/32 s each, four fifths of them are 3,072 steps.
    assert (options.warmup_steps, options.rollout_steps, options.updates_per_step) == (307, 9, 1)
    pace(0.021)
    assert planned(minutes=2).options == options
    assert (options.gamma, options.n_step, options.tau) == (0.97, 1, 0.01)


def test_few_steps_get_more_updates_and_flags_still_count():
    usual, brief = (planned("CartPole-v1", steps=x).options for x in (300_000, 10_000))
    assert (usual.rollout_steps, usual.batch_size, usual.epochs) == (64, 256, 6)
    assert (brief.rollout_steps, brief.batch_size, brief.epochs) == (16, 64, 10)
    assert planned(steps=1000, gamma=0.999).options.gamma == 0.999
    assert planned(steps=1000, preset="sac-vectors").options.updates_per_step == 0.125


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (4, None)),
        ({"extend": 1}, (1, None)),
        ({"steps": 1000}, (1, 0.5)),
        ({"minutes": 1}, (1, 0.15)),
        ({"minutes": 1, "eval_episodes": 5}, (1, None)),
    ],
)
def test_only_a_run_with_no_budget_may_go_on(options, expected):
    run = planned(**options).run
    assert (run.extend, run.eval_share) == expected


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        ({}, {}, (4, None)),
        ({}, {"steps": 9}, (1, 0.5)),
        ({"steps": 9}, {"minutes": 1}, (1, 0.15)),
        ({"steps": 9}, {"eval_episodes": 200}, (1, None)),
        ({"steps": 9, "eval_episodes": 200}, {"steps": 99}, (1, None)),
    ],
)
def test_flags_beside_a_stored_config_have_the_same_rules(first, then, expected, tmp_path):
    (file := tmp_path / "stored.toml").write_text(planned(**first).to_toml())
    run = planned(None, config=file, **then).run
    assert (run.extend, run.eval_share) == expected


def test_a_warm_up_that_the_recipe_leaves_at_its_default_is_bounded_too():
    assert planned("CartPole-v1", "dqn", steps=2000).options.warmup_steps == 200


@pytest.mark.parametrize("steps", [2000, 20_000])
def test_a_small_budget_does_not_hide_a_limit_from_the_search_for_a_scale(steps):
    scale = planned("toy_work:Pump", steps=steps, at_most="unmet=0.3").options.action_scale
    assert scale is None if steps == 2000 else 10 < scale < 100


@pytest.mark.parametrize(("old", "new"), [("steps", "minutes"), ("minutes", "steps")])
def test_a_budget_of_a_new_kind_lifts_that_of_a_stored_config(old, new):
    with tfrl.Training("ppo", "CartPole-v1", run_dir="run", **small("ppo", **{old: 64})):
        pass
    run = resolve(None, None, {"config": "run/config.toml", new: 500})[0].run
    assert (getattr(run, old), getattr(run, new)) == (None, 500)


@pytest.mark.parametrize(("steps", "preset"), [(10_000, "ppo-vectors"), (60_000, "ppo-groups")])
def test_groups_need_room_for_some_updates(steps, preset):
    assert planned("toy_work:Weather", steps=steps).preset == preset
