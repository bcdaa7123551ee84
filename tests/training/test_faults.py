import errno
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from support import TFRL, arrays_of, flags, points_of, running, small, wait_for

import tfrl

posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")


def start(env="CartPole-v1", **options):
    options = small("ppo", steps=10**8, log_every=32, run_dir="my run", **options)
    return running([*TFRL, "train", "ppo", env, *flags(options)], "log")


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_says_how_to_resume(cli, number):
    with start(overlap=True) as process:
        wait_for(lambda: points_of("my run"))
        refused = cli("resume", "my run")
        assert (refused.status, "in use" in refused.err) == (2, True)
        process.send_signal(number)
        assert process.wait(60) == 130
    log, step = Path("log").read_text(), points_of("my run")[-1]["step"]
    assert "tfrl resume 'my run'" in log and "Traceback" not in log
    with tfrl.Training.resume("my run") as training:
        assert training.progress.steps == step


@posix_only
@pytest.mark.parametrize("overlap", [False, True])
def test_a_second_ctrl_c_does_not_wait(overlap):
    Path("seen").mkdir()
    Path("c.toml").write_text('env_arg = {seconds = 1000, folder = "seen"}')
    with start("toy_envs:Slow", config="c.toml", overlap=overlap, env_processes=0) as process:
        wait_for(lambda: list(Path("seen").iterdir()))
        process.send_signal(signal.SIGINT)
        wait_for(lambda: "Ctrl-C again" in Path("log").read_text())
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


def test_a_killed_run_resumes():
    with start(checkpoint_every=32) as process:
        wait_for(lambda: len(points_of("my run")) > 5)
        process.kill()
    tfrl.resume("my run", steps=points_of("my run")[-1]["step"] + 64)
    steps = [x["step"] for x in points_of("my run")]
    assert steps == list(range(32, steps[-1] + 1, 32))
    assert not list(Path("my run").rglob(".partial*"))


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        ("raise", "the toy broke"),
        ("observation", "in its observation"),
        ("reward", "in its reward"),
        ("loss", "for losses/"),
    ],
)
def test_a_fault_stops_the_run_names_its_source_and_keeps_the_checkpoint(cli, fault, named):
    options = flags(small("ppo", checkpoint_every=64, run_dir="run", env_arg=f"fault={fault}"))
    done = cli("train", "ppo", "toy_envs:Faulty", *options)
    assert done.status == 1
    assert named in done.err.splitlines()[-1] and "tfrl resume run" in done.err
    assert ("toy_envs.py" in done.err) == ("Traceback" in done.err) == (fault == "raise")
    assert max(Path("run/checkpoints").iterdir()).name == "step-000000000192.npz"
    assert all(np.isfinite(x).all() for x in arrays_of("run").values())


def test_a_full_disk_keeps_the_last_good_checkpoint(monkeypatch):
    def full(file, **arrays):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    training = tfrl.Training(
        "ppo", "CartPole-v1", **small("ppo", steps=320, checkpoint_every=64, run_dir="run")
    )
    with (
        monkeypatch.context() as patch,
        pytest.raises(tfrl.RunError, match="No space left"),
        training,
    ):
        for progress in training:
            if progress.steps == 128:
                patch.setattr(np, "savez", full)
    assert sorted(os.listdir("run/checkpoints")) == [
        "step-000000000000.npz",
        "step-000000000064.npz",
    ]
    assert tfrl.resume("run").steps == 320


def test_an_exception_in_the_caller_s_loop_still_saves():
    training = tfrl.Training("ppo", "CartPole-v1", **small("ppo", run_dir="run", eval_every=1000))
    with pytest.raises(ZeroDivisionError), training:
        for progress in training:
            1 / (96 - progress.steps)
    assert points_of("run")[-1]["step"] == 96
    assert "eval/return_mean" in points_of("run")[-1]
    assert Path("run/checkpoints/step-000000000096.npz").exists()


def test_a_run_interrupted_at_its_last_update_is_evaluated_on_resuming():
    training = tfrl.Training(
        "ppo", "CartPole-v1", **small("ppo", steps=32, run_dir="run", eval_every=1000)
    )
    with pytest.raises(KeyboardInterrupt), training:
        for _ in training:
            signal.raise_signal(signal.SIGINT)
    assert not Path("run/checkpoints/best.npz").exists()
    assert [tfrl.resume("run").eval_return is None for _ in range(2)] == [False, True]
    assert Path("run/checkpoints/best.npz").exists()


def test_a_failed_evaluation_loses_nothing_that_was_learned():
    options = small("ppo", steps=32, run_dir="run", eval_every=32, eval_episodes=200)
    with pytest.raises(tfrl.RunError, match="the toy broke"):
        tfrl.train("ppo", "toy_envs:Faulty", **options)
    assert Path("run/checkpoints/step-000000000032.npz").exists()
