"""Keras files, model cards, and exports on a machine that lacks the environment."""

import json
import subprocess
import sys
from pathlib import Path

import av
import keras
import numpy as np
import pytest
from huggingface_hub import ModelCard
from support import ROOT, arrays_of, small

import tfrl
from tfrl.exporting.saved_model import example_observations

OWN = """
import gymnasium
def make():
    return gymnasium.make("CartPole-v1")
"""


def test_a_keras_file_opens_without_tfrl(trained):
    run = trained("ppo", normalize_observations=True, layer_norm=True).run
    path, seen = tfrl.export(run, "out", format="keras"), [[0.1, -1, 0.05, 2], [0, 1, 0, -2]]
    program = f"""
import json, sys, keras, numpy
outputs = keras.saving.load_model({str(path)!r})(numpy.float32({seen}))
assert "tfrl" not in sys.modules
print(json.dumps(outputs["logits"].numpy().tolist()))
"""
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
    assert path == Path("out/policy-1.keras")
    assert np.allclose(json.loads(said), tfrl.load(run).predict(seen)["logits"], atol=1e-5)


@pytest.mark.parametrize(
    ("agent", "env", "options"),
    [
        ("sac", None, {}),
        ("dqn", "Taxi-v4", {"dueling": True, "quantiles": 3}),
        ("ppo", "Pendulum-v1", {"memory": 4, "squash": True, "activation": "gelu"}),
        ("ppo", "openspiel/kuhn_poker", {}),
        (None, None, {}),
    ],
)
def test_a_keras_file_acts_as_its_source(agent, env, options, trained):
    export = trained(agent, env, **options).export if agent else ROOT / "models/pong"
    policy, model = tfrl.load(export), keras.saving.load_model(tfrl.export(export, "a.keras"))
    seen = example_observations(policy.spec, 5, np.random.default_rng(1))
    outputs = model(seen if len(seen) > 1 else seen["observation"])
    for name, values in policy.predict(seen).items():
        assert np.allclose(outputs[name], values, 1e-3, 1e-3)


def test_an_export_converts_and_seeds_a_run_without_its_environment(cli):
    Path("their_env.py").write_text(OWN)
    options = small("dqn", steps=100, run_dir="run", activation="elu", hidden=[7])
    tfrl.export(tfrl.train("dqn", "their_env:make", **options), "model")
    Path("their_env.py").unlink()
    del sys.modules["their_env"]
    for name in ("a.onnx", "a.tflite"):
        assert "checked on random observations" in cli("export", "model", "--to", name).err
    quick = {
        "steps": 1,
        "xla": False,
        "media": False,
        "eval_every": 0,
        "num_envs": 1,
        "warmup_steps": 999,
    }
    end = tfrl.train("CartPole-v1", init_from="model", **quick)
    theirs, ours = arrays_of("run"), arrays_of(end.run_dir)
    kernel = "torso.hidden.0.kernel"
    assert np.array_equal(ours[f"target/{kernel}"], theirs[f"policy/network.{kernel}"])
    with pytest.raises(tfrl.InputError, match="is not this run's"):
        tfrl.train("CartPole-v1", init_from="model", activation="tanh", **quick)


def test_the_hub_s_own_library_reads_the_card(trained, cli):
    for _ in range(2):
        tfrl.export(trained("ppo").run, "hub", card=True)
    card, played = ModelCard.load("hub/README.md").data, tfrl.evaluate("hub", seed=0)
    assert (card.library_name, card.pipeline_tag) == ("tfrl", "reinforcement-learning")
    (result,) = card.eval_results
    assert result.dataset_name == "CartPole-v1" and result.metric_type == "mean_reward"
    assert result.metric_value == f"{played.mean_return:.2f} +/- {np.std(played.returns):.2f}"
    with av.open("hub/replay.mp4") as video:
        assert video.streams.video[0].codec.name == "h264"
    Path("hub/README.md").write_text("Mine")
    assert "is your own" in cli("export", trained("ppo").run, "--to", "hub", "--card").err
    assert not Path("hub/3").exists()


def test_a_card_names_its_data_set_as_the_hub_requires_and_the_keras_that_it_needs(trained):
    tfrl.export(trained("ppo", "toy_envs:Cue").run, "hub", card=True, format="keras")
    card = ModelCard.load("hub/README.md")
    (result,) = card.data.eval_results
    assert (result.dataset_name, result.dataset_type) == ("toy_envs:Cue", "toy_envs-Cue")
    assert "in Keras 3." in card.text


@pytest.mark.parametrize("folder", sorted(ROOT.glob("models/*/")), ids=lambda x: x.name)
def test_a_shipped_model_has_a_card(folder):
    assert ModelCard.load(folder / "README.md").data.eval_results
    assert (folder / "replay.mp4").stat().st_size > 1000
