import logging
import shutil
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import TFRL, arrays_of, env_for, events_of, flags, points_of, same_arrays, small

import tfrl
from tfrl.runs import checkpoints


def train(agent, run, env=None, **options):
    return tfrl.train(agent, env or env_for(agent), **small(agent, run_dir=run, **options))


def test_everything_in_a_checkpoint_comes_back(agent):
    steadied = {"optimizer": "soap"}
    full = {"dqn": {"replay_size": 100}, "ppo": steadied}.get(agent, {})
    train(agent, "run", steps=200, normalize_observations=True, normalize_rewards=True, **full)
    before, newest = arrays_of("run"), checkpoints.latest(Path("run/checkpoints"))
    with tfrl.Training.resume("run", steps=400) as training:
        checkpoints.write(
            Path("again.npz"), training._trainer.run.learner.agent.state(), {"step": 0}
        )
        assert training._trainer.run.learner.rng.bit_generator.state == newest.info["random_state"]
        assert (training.progress.steps, training.progress.episodes) == (
            newest.step,
            newest.info["episodes"],
        )
        progress = list(training)
    with np.load("again.npz") as again:
        assert same_arrays(before, {name: again[name] for name in again if name != "info"})
    assert newest.step < progress[0].steps and progress[-1].steps >= 400
    assert any(name.startswith("replay/frames") for name in before) == (
        agent in ("dqn", "iql", "sac", "td3")
    )


def test_schedules_carry_on_and_stretch_to_a_new_total():
    options = small(
        "dqn",
        steps=640,
        epsilon_fraction=1,
        epsilon_end=0,
        learning_rate=1e-3,
        learning_rate_schedule="linear",
    )
    with tfrl.Training("dqn", "CartPole-v1", run_dir="run", **options) as training:
        next(x for x in training if x.steps == 320)
    for total, left in [(640, 0.5), (2560, 0.75)]:
        with tfrl.Training.resume("run", steps=total) as training:
            first, *_ = training
        assert first.metrics["schedule/epsilon"] == pytest.approx(left)
        assert first.metrics["schedule/learning_rate"] == pytest.approx(1e-3 * left)


def test_a_rolled_back_run_shows_one_curve():
    train("ppo", "run", steps=320, checkpoint_every=128)
    checkpoints.step_files(Path("run/checkpoints"))[0].unlink()
    with Path("run/metrics.jsonl").open("a") as file:
        file.write('{"step": 35')
    with next(Path("run").glob("events.*")).open("ab") as file:
        file.write(b"\x40" + bytes(20))
    tfrl.resume("run", steps=480)
    plotted = [
        x.step for x in events_of("run") for value in x.summary.value if value.tag == "losses/total"
    ]
    assert plotted == [x["step"] for x in points_of("run")] == list(range(32, 481, 32))


@pytest.mark.parametrize(
    "damage", [lambda x: x[: len(x) // 2], lambda x: b"", lambda x: x[:900] + bytes(99) + x[999:]]
)
def test_a_damaged_checkpoint_falls_back_with_a_warning(caplog, damage):
    train("ppo", "run", steps=320, checkpoint_every=128)
    newest, _ = checkpoints.step_files(Path("run/checkpoints"))
    newest.write_bytes(damage(newest.read_bytes()))
    with tfrl.Training.resume("run") as training:
        assert training.progress.steps == 256
    assert "damaged" in caplog.text


def test_a_run_with_only_damaged_checkpoints_does_not_start_over(trained):
    for path in Path(shutil.copytree(trained("ppo").run, "run")).glob("checkpoints/*"):
        path.write_bytes(b"?")
    with pytest.raises(tfrl.RunError, match="Every checkpoint"):
        tfrl.resume("run")
    assert points_of("run")


def test_a_run_killed_before_its_first_checkpoint_resumes(trained):
    shutil.copytree(trained("ppo").run, "run", ignore=shutil.ignore_patterns("step-*"))
    tfrl.resume("run")
    assert same_arrays(arrays_of("run"), arrays_of(trained("ppo").run))


def test_the_best_survives_pruning_and_a_resume():
    train("ppo", "run", steps=160, checkpoint_every=32, eval_every=64, eval_episodes=1)
    path = Path("run/checkpoints/best.npz")
    assert len(list(path.parent.iterdir())) == 3
    scores = [x["eval/return_mean"] for x in points_of("run") if "eval/return_mean" in x]
    assert checkpoints.read(path).info["score"] == max(scores)
    checkpoints.write(path, {}, {"step": 1, "score": 1000, "published": []})
    tfrl.resume("run", steps=320)
    assert checkpoints.read(path).info["score"] == 1000


def test_unsaved_replay_is_announced(caplog):
    train("dqn", "run", steps=100, save_replay=False)
    assert tfrl.resume("run", steps=200).steps >= 200
    assert "Replay was not saved" in caplog.text


def test_a_run_can_start_from_another_s_networks(trained, caplog):
    caplog.set_level(logging.INFO, "tfrl")
    source = trained("sac").run
    train("sac", "run", steps=1, seed=5, init_from=source)
    old, new = arrays_of(source), arrays_of("run")
    for name in (
        "policy/head.bias",
        "critics/heads.0.kernel",
        "target_critics/torsos.1.hidden.0.bias",
        "temperature/logarithm",
    ):
        np.testing.assert_array_equal(new[name], old[name])
    assert old["critic_optimizer/critics.heads.1.bias.momentum"].any()
    assert not new["critic_optimizer/critics.heads.1.bias.momentum"].any()
    with pytest.raises(tfrl.InputError, match="does not fit"):
        train("sac", "other", init_from=source, hidden=[3])
    with pytest.raises(tfrl.InputError, match="--activation relu"):
        train("sac", "other", init_from=source, activation="tanh")
    assert not Path("other").exists()


@pytest.mark.parametrize(
    ("agent", "env", "unlike_the_preset"),
    [
        ("dqn", "Acrobot-v1", {"normalize_observations": True, "dueling": False}),
        ("ppo", "PongNoFrameskip-v4", {"frames": "pong-court", "input_scale": 12.0}),
    ],
)
def test_a_start_from_another_run_takes_its_network_and_nothing_else(agent, env, unlike_the_preset):
    network = unlike_the_preset | {"hidden": [5]}
    for run, options in (("old", network | {"gamma": 0.5}), ("new", {"init_from": "old"})):
        with tfrl.Training(agent, env, run_dir=run, num_envs=2, eval_every=0, **options):
            pass
    values = tomllib.loads(Path("new/config.toml").read_text())
    assert {name: values[name] for name in network} == network
    assert values["gamma"] == 0.99
    old, new = arrays_of("old"), arrays_of("new")
    for name in (name for name in old if name.startswith("policy/")):
        np.testing.assert_array_equal(new[name], old[name])


def test_one_seed_gives_one_result_whatever_is_looked_at(agent):
    train(agent, "plain", steps=300)
    train(agent, "watched", steps=300, eval_every=100, eval_episodes=1, media=True)
    train(agent, "other", steps=300, seed=1)
    assert same_arrays(arrays_of("plain"), arrays_of("watched"))
    assert not same_arrays(arrays_of("plain"), arrays_of("other"))


def test_overlapped_runs_repeat_across_processes():
    env, image = "ALE/Pong-v5", {"frames": "pong-court", "network": "mlp"}
    options = flags(small("ppo", steps=600, overlap=True, xla=True, num_envs=4, **image))
    for run in "ab":
        subprocess.run([*TFRL, "train", "ppo", env, *options, "--run-dir", run], check=True)
    assert same_arrays(arrays_of("a"), arrays_of("b"))


def test_evaluation_does_not_disturb_the_global_generators_of_an_overlapped_rollout():
    for run, every in (("plain", 0), ("evaluated", 64)):
        options = {"overlap": True, "rollout_steps": 64, "eval_every": every, "steps": 1024}
        train("ppo", run, "toy_envs:GlobalDice", **options)
    assert same_arrays(arrays_of("plain"), arrays_of("evaluated"))
