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
        ("toy_envs:Sluggish", {"env_processes": 0}, "--minutes sets a limit"),
        ("toy_envs:Sluggish", {"single_instance": True}, "--minutes sets a limit"),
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
    options = planned(minutes=2).options  # Six tenths of them are 3,600 steps.
    assert (options.warmup_steps, options.rollout_steps, options.updates_per_step) == (360, 11, 1)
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


def test_a_budget_beside_a_stored_config_is_kept_to(tmp_path):
    (file := tmp_path / "stored.toml").write_text(planned().to_toml())
    assert [planned(None, config=file, **x).run.extend for x in ({}, {"steps": 9})] == [4, 1]
