"""ONNX and LiteRT files, in their real runtimes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from support import ROOT, program, small

import tfrl
from tfrl.exporting import lowering
from tfrl.exporting.saved_model import example_observations

FORMATS = ["onnx", "litert"]
KINDS = {
    "mixed actions": ("reinforce", "tasks:Mixed", {"activation": "gelu"}),
    "masks and memory": ("a2c", "tasks:Forbidding", {"action_mask": True, "memory": 4}),
    "integer box": ("ppo", "toy_envs:Bandit", {"env_arg": "kind=box-integer", "squash": True}),
    "binary": ("ppo", "toy_envs:Bandit", {"env_arg": "kind=multi-binary", "layer_norm": True}),
    "images": (
        "ppo",
        "tasks:Catch",
        {"network": "patch-cnn", "center_images": True, "frame_stack": 2},
    ),
    "row patterns": ("a2c", "tasks:Catch", {"network": "row-cnn", "image_size": 12}),
    "every leaf": ("dqn", "toy_envs:Everything", {"normalize_observations": True, "quantiles": 3}),
    "masked combinations": (
        "dqn",
        "tasks:Forbidding",
        {"action_mask": True, "env_arg": "choices=[2,3]"},
    ),
    "float64": ("sac", "toy_envs:Bandit", {"env_arg": "kind=box-float64"}),
    "large offsets": ("td3", "toy_envs:Offsets", {"normalize_observations": True}),
}


@pytest.mark.parametrize("name", KINDS)
def test_every_agent_and_kind_of_space_converts(trained, name):
    agent, env, options = KINDS[name]
    saved = tfrl.load(source := trained(agent, env, **options).export)
    for kind in FORMATS:
        path = tfrl.export(source, kind, format=kind)
        assert {*os.listdir(kind)} == {path.name, ".versions.lock"}
        policy = tfrl.load(path)
        assert policy.description == saved.description
        for size in (1, 9):
            inputs = example_observations(saved.spec, size, np.random.default_rng(size))
            got = policy.predict(inputs)
            for key, values in saved.predict(inputs).items():
                np.testing.assert_allclose(got[key], values, atol=1e-4, rtol=1e-4, strict=True)
    model = onnx.shape_inference.infer_shapes(onnx.load("onnx/policy-1.onnx"))
    types = [x.type.tensor_type.elem_type for x in model.graph.value_info]
    assert onnx.TensorProto.DOUBLE not in types + [x.data_type for x in model.graph.initializer]
    assert {node.domain for node in model.graph.node} == {""}
    assert np.float64 not in [x["dtype"] for x in Interpreter(str(path)).get_tensor_details()]


@pytest.mark.parametrize("kind", FORMATS)
def test_a_released_run_and_export_convert_and_play_without_tensorflow(cli, kind):
    fixtures = ROOT / "tests/fixtures/format-1"
    for number, source in enumerate(["runs/ppo-gaussian", "exports/ppo-gaussian"], start=1):
        result = cli("export", fixtures / source, "--to", "m", "--format", kind, "--json").json
        assert result["version"] == number
    absent = ["tensorflow", "keras", "rich", "scipy", "psutil", "onnx", "tf2onnx"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import tfrl.__main__"
    command = ["eval", result["path"], "--episodes", "2", "--seed", "0", "--json"]
    done = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, text=True)
    expected = np.load(fixtures / "expected/ppo-gaussian.npz")["returns"]
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout)["returns"], expected, rtol=1e-3)
    assert "only act greedily" in cli("eval", "m", "--sample").err


def test_a_file_that_acts_differently_is_not_written(trained, monkeypatch):
    monkeypatch.setattr(lowering, "_keep_large_offsets", lambda graph: None)
    run = trained("td3", "toy_envs:Offsets", normalize_observations=True).run
    with pytest.raises(tfrl.RunError, match="differs from the live"):
        tfrl.export(run, "m", format="onnx")
    assert not Path("m").exists()


class Special(keras.layers.Layer):
    def call(self, inputs):
        return tf.math.bessel_i0e(inputs)


@pytest.mark.parametrize("kind", FORMATS)
def test_an_operation_that_is_not_standard_is_refused(kind):
    run = tfrl.train("ppo", "CartPole-v1", **small("ppo", steps=1, network=Special))
    with pytest.raises(tfrl.RunError, match="(?i)bessel"):
        tfrl.export(run, "m", format=kind)
    assert not Path("m").exists()


def test_javascript_acts_as_the_policy_does(trained):
    node, run = program("node"), trained("sac").run
    if not (ROOT / ".tools/web/installed").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "`make test` installs onnxruntime-web"
        )
    shutil.copy(ROOT / "examples/web/act.mjs", ".")
    os.symlink(ROOT / ".tools/web/node_modules", "node_modules")
    command = [node, "act.mjs", tfrl.export(run, "pendulum.onnx"), "[0.6, 0.8, -2]"]
    action = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    np.testing.assert_allclose([action], tfrl.load(run).act([[0.6, 0.8, -2]]), atol=1e-5)
