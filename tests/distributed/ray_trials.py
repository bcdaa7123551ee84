"""Trials on a real Ray. test_ray.py runs this file in a network namespace where it may."""

import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import toy_networks
from support import TFRL, arrays_of, flags, points_of, running, small, wait_for

import tfrl
from tfrl.distributed import ray_cluster


@pytest.fixture(scope="module")
def ray():
    module, _ = ray_cluster.connect(None, 2)
    yield module
    module.shutdown()


def test_workers_act_with_the_newest_weights_of_a_model_that_was_given_as_an_instance(ray):
    options = small("reinforce", steps=600, workers=1, network=toy_networks.stored())
    assert tfrl.train("reinforce", "CartPole-v1", **options).metrics["policy/kl"] < 1e-9


@pytest.mark.parametrize(
    ("agent", "env", "more"),
    [("ppo", "CartPole-v1", {}), ("sac", "tasks:Reach", {"hindsight": 4})],
)
def test_statistics_measures_and_goals_count_every_step_of_the_workers(ray, agent, env, more):
    options = small(agent, steps=600, workers=1, normalize_observations=True, sticky_noise=0.5)
    result = tfrl.train(agent, env, **options, **more)
    assert min(x for k, x in arrays_of(result).items() if k.endswith(".count")) == result.steps
    assert "losses/total" in result.metrics
    assert ("episodes/success_rate" in points_of(result)[-1]) == bool(more)


def test_workers_have_their_own_seeds_and_follow_the_epsilon_schedule(ray):
    options = small(
        "dqn", steps=2048, workers=2, epsilon_end=0, epsilon_fraction=0.25, env_arg="length=0"
    )
    with tfrl.Training("dqn", "toy_envs:Thing-v0", **options) as training:
        assert training.call("close") == [None] * 2
        first, *_, last = (training._trainer.recorder._rollout for _ in training)
    assert not np.array_equal(first.ended[:, 0], first.ended[:, 1])
    np.testing.assert_allclose(np.exp([first.log_probs.max(), last.log_probs.min()]), [0.5, 1])
    assert tfrl.resume(training.run_dir, steps=2049, workers=1).steps == 2048 + 256


def test_ray_s_own_processes_cannot_send_http_out_and_workers_keep_the_user_s_proxy(ray):
    (reporter,) = (
        x for x in psutil.Process().children() if "dashboard.py" in " ".join(x.cmdline())
    )
    assert reporter.environ()["http_proxy"].startswith("http://127.0.0.1:")
    assert reporter.environ()["RAY_USAGE_STATS_ENABLED"] == "0"
    ask = ray.remote(lambda: os.environ["http_proxy"])
    asked = ask.options(runtime_env={"env_vars": ray_cluster.worker_environment(None)}).remote()
    assert ray.get(asked) == os.environ.get("http_proxy", os.environ.get("HTTP_PROXY", ""))


def test_a_worker_s_exception_reaches_the_user(ray, cli):
    done = cli("train", "ppo", "toy_envs:Faulty", *flags(small("ppo", workers=1)))
    assert done.status == 1
    assert "toy_envs.py" in done.err and "the toy broke" in done.err.splitlines()[-1]


def test_a_replaced_worker_has_had_the_earlier_calls(ray):
    with tfrl.Training("toy_envs:Constant", **small("ppo", steps=999, workers=1)) as training:
        training.call("__setattr__", "stage", 3)
        ray.kill(training._trainer.source._workers[0])  # Before a rollout, and then before a call.
        assert next(iter(training)).metrics["workers/replaced"] == 1
        assert training.call("__getattribute__", "stage") == [3] * 2
        ray.kill(training._trainer.source._workers[0])
        assert training.call("__getattribute__", "stage") == [3] * 2
        with pytest.raises(tfrl.InputError, match="cannot send its result"):
            training.call("lock")


def test_a_killed_worker_is_replaced_and_ctrl_c_leaves_no_child():
    Path("seen").mkdir()
    Path("near.py").write_text("from toy_envs import Slow")
    options = flags(
        small("ppo", steps=10**6, workers=2, log_every=64, run_dir="run", env_arg="folder=seen")
    )
    with running(
        [*TFRL, "train", "ppo", "near:Slow", *options], "log", start_new_session=True
    ) as process:
        wait_for(lambda: points_of("run"))
        # The learner has stepped it too, to see whether copies play alike.
        os.kill(min({*map(int, os.listdir("seen"))} - {process.pid}), signal.SIGKILL)
        wait_for(lambda: points_of("run")[-1]["workers/replaced"] == 1)
        children = psutil.Process(process.pid).children(recursive=True)
        sockets = [
            x for child in children if child.status() != "zombie" for x in child.net_connections()
        ]
        listening = {x.laddr.ip.removeprefix("::ffff:") for x in sockets if x.status == "LISTEN"}
        os.killpg(process.pid, signal.SIGINT)  # As a terminal does.
        assert process.wait(60) == 130
    assert "Saved at step" in Path("log").read_text()
    wait_for(lambda: not [x for x in children if x.is_running() and x.status() != "zombie"], 30)
    assert listening <= {"127.0.0.1", "::1"}


def test_masks_and_memory_come_from_workers(ray):
    options = small("ppo", steps=64, workers=2, action_mask=True, memory=4, epochs=1, batch_size=64)
    assert tfrl.train("ppo", "tasks:Forbidding", **options).metrics["policy/kl"] < 1e-9


def test_a_sweep_runs_its_trials_on_ray(ray):
    options = small("ppo", steps=32, eval_every=32, trials=2, leaders=1, reruns=1)
    assert tfrl.sweep("ppo", "toy_envs:Toy", ray="local", **options)["best"]["score"] == 5
