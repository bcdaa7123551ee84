import io
from pathlib import Path

import av
from PIL import Image
from support import env_for, events_of, small
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

import tfrl

COMMON = {
    "episodes/return_mean", "episodes/return_min", "episodes/return_max", "episodes/length_mean",
    "eval/return_mean", "eval/episode", "final/score", "losses/total", "losses/gradient_norm",
    "schedule/learning_rate", "speed/steps_per_second", "policy/actions_0", "config",
    "_hparams_/session_start_info",
}  # fmt: skip
OWN = {
    "reinforce": {"losses/policy", "policy/entropy", "policy/kl"},
    "a2c": {"losses/value", "policy/entropy", "value/explained_variance"},
    "ppo": {"policy/kl", "policy/clip_fraction", "value/explained_variance"},
    "dqn": {"value/q_mean", "value/q_max", "schedule/epsilon"},
    "sac": {"value/q_mean", "policy/temperature", "policy/entropy"},
    "td3": {"value/q_mean", "losses/policy"},
    "iql": {"value/q_mean", "losses/policy", "losses/expectile"},
}


def values_of(run):
    return {value.tag: value for event in events_of(run) for value in event.summary.value}


def test_even_a_short_run_has_everything(agent):
    options = small(
        agent, steps=150, media=True, eval_every=1000, eval_episodes=1, max_episode_steps=20
    )
    run = tfrl.train(agent, env_for(agent), **options).run_dir
    values = values_of(run)
    assert values.keys() >= COMMON | OWN[agent]
    assert any(tag.startswith("weights/") and x.histo.num for tag, x in values.items())
    assert any(event.graph_def for event in events_of(run))
    assert Image.open(io.BytesIO(values["eval/episode"].image.encoded_image_string)).n_frames > 1


def test_atari_logs_its_input_and_records_videos():
    options = small(
        "dqn", steps=64, media=True, max_episode_steps=25, video_every=64, run_dir="run"
    )
    tfrl.train("dqn", "ALE/Breakout-v5", **options)
    image = values_of("run")["input/observation"].image
    assert (image.height, image.width) == (84, 4 * 84 + 3)
    with av.open(str(next(Path("run/videos").iterdir()))) as video:
        assert video.streams.video[0].frames == 25


def test_chosen_names_stay_plain_text():
    tfrl.train(
        "ppo",
        "toy_envs:Faulty",
        **small("ppo", steps=1, run_dir="run", env_arg={"fault": "```\n<b>*x*"}),
    )
    text = values_of("run")["config"].tensor.string_val[0].decode()
    assert "<b>*x*" in text
    assert all(line.startswith("    ") for line in text.splitlines())


def test_hparams_follow_a_resume_and_the_curves_stay():
    tfrl.train("ppo", "toy_envs:Toy", **small("ppo", steps=32, run_dir="run"))
    tfrl.resume("run", steps=64)
    events = EventAccumulator("run").Reload()
    start = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    assert metadata.parse_session_start_info_plugin_data(start).hparams["steps"].number_value == 64
    assert [x.step for x in events.Tensors("losses/total")] == [32, 64]
