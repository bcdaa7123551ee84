"""Evaluation keeps to its share, on a clock that moves a millisecond with each step."""

from types import SimpleNamespace

import pytest
from support import small
from toy_envs import Counting

import tfrl
from tfrl.runs import checkpoints
from tfrl.training import budget


@pytest.fixture
def clock(monkeypatch):
    steps, outcome = [], Counting.outcome
    monkeypatch.setattr(Counting, "outcome", lambda *given: steps.append(1) or outcome(*given))
    monkeypatch.setattr(budget, "time", SimpleNamespace(perf_counter=lambda: len(steps) / 1000))
    return budget.now


def training(length, **more):
    options = small("ppo", env_arg={"length": length}, rollout_steps=100, batch_size=200)
    del options["eval_every"]
    return tfrl.Training("ppo", "toy_envs:Counting", run_dir="run", **options | more)


@pytest.mark.parametrize("more", [{}, {"eval_episodes": 30}, {"baseline": "random"}])
def test_minutes_hold_the_final_evaluation_and_the_time_left_is_true(more, clock):
    with training(50, minutes=0.2, **more) as run:
        for progress in run:
            assert progress.seconds_left == pytest.approx(12 - clock(), abs=0.01)
    assert 11.5 < clock() < 12.3 and run.progress.eval_return == 1275
    assert run.progress.steps > (6000 if "eval_episodes" in more else 8500)
    assert tfrl.resume("run").steps == run.progress.steps


def test_an_evaluation_that_cannot_fit_is_given_up(clock, caplog):
    end = training(900, minutes=0.1).to_the_end()
    assert clock() < 6.2 and end.eval_return is None
    assert caplog.text.count("Evaluation was given up") == 1


def test_long_episodes_get_an_evaluation_of_few(clock):
    assert training(200, minutes=0.1).to_the_end().eval_return == 20_100 and clock() < 6.3


def test_a_budget_of_steps_bounds_the_episodes_until_a_resume_raises_it():
    end = training(0, steps=400, baseline="random").to_the_end()
    best = end.run_dir / "checkpoints/best.npz"
    assert 10 < end.baseline["episodes"] == checkpoints.read(best).info["episodes"] < 40
    # A lucky score from few episodes must not stand for ever.
    (lucky := checkpoints.read(best)).info["score"] = 1e9
    lucky.write_again()
    assert tfrl.resume(end, steps=4000).baseline["episodes"] == 100
    assert checkpoints.read(best).info["score"] < 36


def test_evaluations_are_skipped_once_they_have_had_their_share(clock):
    with training(20, steps=4000, eval_every=200, eval_share=0.25) as run:
        evaluated = [x.steps for x in run if x.eval_return is not None]
    # Each costs 200 of the 1,000 steps. Half of those are there at once, and 200 are kept back.
    assert evaluated == [200, 800, 2400, 4000]
