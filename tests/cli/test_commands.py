import os
import subprocess
import sys
import tomllib
from pathlib import Path

import av
import pytest
from support import TFRL, flags, points_of, small

import tfrl
from tfrl.cli import demo
from tfrl.cli.parser import COMMANDS


def test_train_eval_export_and_resume(cli):
    run = "mon run [bold]é"
    options = flags(small("ppo", steps="3e2", eval_every=200, eval_episodes=2))
    done = cli("train", "PPO", "toy_envs:Talkative", *options, "--run-dir", run, "--json")
    result = done.json
    assert (result["run_dir"], result["steps"], result["episodes"], result["mean_return"]) == (
        run,
        320,
        64,
        5,
    )
    assert result["seconds"] > 0 < result["steps_per_second"]
    assert run in done.err and "steps/s" in done.err and "\x1b" not in done.err
    assert tomllib.loads(Path(run, "config.toml").read_text())["rollout_steps"] == 16
    assert [x["step"] for x in points_of(run) if "eval/return_mean" in x] == [224, 320]

    done = cli("eval", run, "--episodes", 3, "--json")
    assert "best checkpoint" in done.err
    assert [done.json[x] for x in ("env", "returns", "lengths", "mean_return")] == [
        "toy_envs:Talkative",
        [5] * 3,
        [5] * 3,
        5,
    ]
    versions = [cli("export", run, "--to", "models/toy", "--json").json for _ in range(2)]
    assert versions[1] == {"path": str(Path("models/toy/2")), "version": 2}
    assert cli("eval", "models/toy", "--json").json["mean_return"] == 5
    assert cli("resume", run, "--json").json["steps"] == 320
    assert cli("resume", run, "--steps", 400, "--json").json["steps"] == 416


def test_a_run_too_short_for_any_episode_is_legal(cli):
    result = cli("train", "dqn", "toy_envs:Endless", *flags(small("dqn", steps=1)), "--json").json
    assert (result["episodes"], result["mean_return"]) == (0, None)
    assert Path(result["run_dir"]).parent == Path("runs")


def test_stop_at_needs_twenty_episodes(cli):
    options = flags(small("ppo", steps=1000, stop_at=5))
    assert cli("train", "ppo", "toy_envs:Toy", *options, "--json").json["steps"] == 128


def test_a_module_in_the_current_folder_is_found_again_without_flags(cli):
    Path("here_env.py").write_text(
        "import gymnasium, toy_envs\ngymnasium.register('Here-v0', toy_envs.Counting)"
    )
    options = flags(small("a2c", steps=50, run_dir="run", env_arg="length=4"))
    assert cli("train", "a2c", "here_env:Here-v0", *options).status == 0
    done = subprocess.run([*TFRL, "eval", "run", "--episodes", "1"], capture_output=True, text=True)
    assert "mean return 10.0" in done.stdout
    # None of TensorFlow's start-up noise.
    assert done.stderr == "Using the latest checkpoint, from step 64.\n"


def test_several_seeds_are_compared_as_one_group(cli):
    for rate in (0.01, 0.02):
        options = small("a2c", steps=300, learning_rate=rate, run_dir=f"study/{rate}", seeds=[1, 2])
        del options["seed"]
        assert len(cli("train", "a2c", "CartPole-v1", *flags(options), "--json").json["runs"]) == 2
    groups = cli("compare", "study", "--plot", "curves.png", "--x", "time", "--json").json["groups"]
    assert [x["differences"] for x in groups] == [{"learning_rate": 0.01}, {"learning_rate": 0.02}]
    finals = [points_of(run)[-1]["episodes/return_last_20"] for run in groups[0]["runs"]]
    assert groups[0]["score"] == pytest.approx(sum(finals) / 2)
    # Student's 12.706 for two values, and 114.52 more for a skew that they cannot show.
    reach = (12.706 + 114.52) * abs(finals[0] - finals[1]) / 2
    ends = [groups[0]["score"] - reach, groups[0]["score"] + reach]
    assert groups[0]["interval"] == pytest.approx(ends, rel=1e-3)
    assert Path("curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_preset_prints_as_a_config_file(cli):
    assert "karpathy-mlp" in cli("presets").out
    assert tomllib.loads(cli("presets", "ppo-atari").out)["epochs"] == 4


def test_no_help_imports_tensorflow_or_gymnasium():
    commands = [[], ["train", "sac"], *([name] for name in COMMANDS)]
    code = f"""
import contextlib, sys
from tfrl.cli.main import main
for words in {commands}:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
sys.exit(any(name in sys.modules for name in ("tensorflow", "keras", "gymnasium", "ray")))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.count("usage: tfrl") == len(commands)
    assert "--target-entropy" in done.stdout


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar():
    leader, follower = os.openpty()
    command = [*TFRL, "train", "ppo", "CartPole-v1", *flags(small("ppo", steps=64))]
    subprocess.run(
        command, stdout=follower, stderr=follower, check=True, env=os.environ | {"TERM": "xterm"}
    )
    shown = os.read(leader, 100_000).decode()
    assert "━" in shown and "left" in shown


def test_the_demo_trains_exports_serves_and_plays(cli):
    done = cli("demo", "--seed", 0, "--steps", 1000, "--json")
    result = done.json
    assert "no sticky actions" in done.err
    assert "ended below 18" in done.err and "goes on" not in done.err
    assert Path(result["export"]["path"]).is_relative_to(result["train"]["run_dir"])
    assert (result["play"]["env"], result["play"]["version"]) == ("PongNoFrameskip-v4", 1)
    with av.open(result["video"]) as video:
        assert video.streams.video[0].frames == result["play"]["lengths"][0]


def test_the_demo_goes_on_with_a_slow_seed(tmp_path):
    end = demo.train_to_win(steps=1024, extend=2, run_dir=tmp_path / "run")
    assert (end.steps, end.total_steps) == (2048, 2048)


def test_the_shipped_model_wins(cli):
    played = cli("demo", "--pretrained", "--seed", 0, "--json").json["play"]
    assert played["env"] == "PongNoFrameskip-v4"
    assert played["mean_return"] >= 18


def test_any_kept_checkpoint_can_be_chosen(cli):
    options = small("ppo", steps=32, eval_every=32, eval_episodes=1, checkpoint_every=32)
    tfrl.resume(tfrl.train("ppo", "CartPole-v1", run_dir="run", **options), steps=96, eval_every=0)
    assert "--checkpoint latest" in cli("eval", "run", "--episodes", 1).err
    for choice, step in [("best", 32), ("Latest", 96), (64, 64)]:
        path = cli("export", "run", "--to", f"m{step}", "--checkpoint", choice, "--json").json[
            "path"
        ]
        assert tfrl.load(path).description.step == step
    done = cli("eval", "run", "--checkpoint", 5)
    assert (done.status, "It has [32, 64, 96]" in done.err) == (2, True)
