"""What a program can do while it iterates over a `Training`."""

import numpy as np
import pytest
from support import points_of, small

import tfrl
from tfrl.config import trust

PRICED = """
import gymnasium, numpy

class Priced(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Discrete(2)

    def __init__(self, price=1.0):
        self.price = price

    def set_price(self, price, factor=1):
        before, self.price = self.price, float(numpy.sum(price)) * factor
        return {"before": (before,)}

    def reset(self, *, seed=None, options=None):
        return numpy.zeros(1, "float32"), {}

    def step(self, action):
        return numpy.zeros(1, "float32"), self.price, True, False, {"price": self.price}

def vector(num_envs):
    return gymnasium.vector.SyncVectorEnv([Priced] * num_envs)
"""


@pytest.fixture(autouse=True)
def _module(tmp_path, monkeypatch):
    (tmp_path / "priced.py").write_text(PRICED)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("Priced", {}),
        ("Priced", {"env_processes": 2}),
        ("Priced", {"overlap": True}),
        ("vector", {}),
    ],
)
def test_a_method_is_called_wherever_the_environments_live(env, options):
    with tfrl.Training(f"priced:{env}", **small("ppo", steps=96, **options)) as training:
        assert training.call("set_price", np.ones(2), factor=3) == [{"before": (1,)}] * 2
        assert {x.metrics["info/price"] for x in training} == {6}
        with pytest.raises(tfrl.InputError, match="has no method 'set_cost'"):
            training.call("set_cost")
        assert training.call("set_price", 0) == [{"before": (6,)}] * 2


def test_a_resumed_run_makes_the_earlier_calls_again_or_names_those_it_cannot(caplog, monkeypatch):
    def price_after_resuming(steps):
        with tfrl.Training.resume("run", steps=steps) as training:
            return {x.metrics["info/price"] for x in training}

    with tfrl.Training("priced:Priced", **small("ppo", steps=32, run_dir="run")) as training:
        training.call("set_price", 9)
        training.call("set_price", prices := np.ones(2), factor=3)
        prices[:] = 0
    assert price_after_resuming(64) == price_after_resuming(96) == {6}
    assert "start without" not in caplog.text
    with monkeypatch.context() as elsewhere:  # Someone else's checkpoint chooses no method.
        elsewhere.setattr(trust, "is_approved", lambda choice: choice.option != "call")
        assert price_after_resuming(128) == {1}
    assert "without the earlier calls of set_price" in caplog.text
    caplog.clear()
    with tfrl.Training.resume("run", steps=160) as training:
        training.call("set_price", range(3))
    assert price_after_resuming(192) == {1}
    assert "without the earlier calls of set_price" in caplog.text


def test_an_earlier_call_that_now_fails_does_not_stop_a_resume(caplog, monkeypatch):
    with tfrl.Training("priced:Priced", **small("ppo", steps=32, run_dir="run")) as training:
        training.call("set_price", 9)
    monkeypatch.setattr("priced.Priced.set_price", lambda *_: 1 / 0)
    assert tfrl.resume("run", steps=64).steps == 64
    assert "goes on without its earlier call of set_price" in caplog.text


def test_every_logged_metric_is_seen_and_own_ones_are_logged():
    seen = set()
    options = small("ppo", steps=96, eval_every=32, eval_env_arg={"price": 5}, log_every=1)
    with tfrl.Training("priced:Priced", **options) as training:
        for progress in training:
            seen |= progress.metrics.keys()
            training.log(mine=np.float32(progress.steps))
            assert training.policy.act([[0]]).shape == (1,)
        assert tfrl.evaluate(training.policy, episodes=1).returns == [1]
        with pytest.raises(tfrl.InputError, match="one finite number"):
            training.log(mine="high")
    points = points_of(training.run_dir)
    assert [x["mine"] for x in points] == [x["step"] for x in points] == [32, 64, 96]
    logged = {tag for x in points for tag in x} - {"step", "seconds", "episodes", "mine"}
    assert logged == seen | training.progress.metrics.keys()
    assert (training.progress.mean_return, training.progress.eval_return) == (1, 5)
    assert "data:image/png" in training.progress._repr_html_()


def test_evaluation_s_environment_must_have_the_same_spaces():
    with pytest.raises(tfrl.InputError, match="the same spaces"):
        tfrl.train("priced:Priced", **small("ppo", eval_every=32, eval_env="CartPole-v1"))


def test_evaluations_come_early_and_then_further_apart():
    end = tfrl.train(
        "priced:Priced",
        **small(
            "ppo",
            steps=70_000,
            eval_every=None,
            num_envs=16,
            rollout_steps=256,
            batch_size=4096,
            epochs=1,
        ),
    )
    steps = [x["step"] for x in points_of(end.run_dir) if "eval/return_mean" in x]
    assert steps == [8192, 16384, 24576, 32768, 49152, 65536, end.steps]


def test_a_loaded_policy_is_evaluated_and_a_notebook_gets_its_video(trained):
    result = tfrl.evaluate(tfrl.load(trained("ppo").export), seed=3)
    assert result == tfrl.evaluate(trained("ppo").run, seed=3)
    assert "data:video/mp4" in result._repr_html_()
    assert "<video" not in tfrl.evaluate(lambda seen: 0, env="priced:Priced")._repr_html_()
