"""What makes a run start and end sooner must not change what it does."""

import subprocess
import sys
from unittest.mock import Mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import build, small

import tfrl
from tfrl.compiling.compiler import Compiler
from tfrl.networks.optimizer import Adam
from tfrl.system import runtime


def test_a_deferred_module_still_works_for_keras_and_for_the_user():
    program = """
import gc, sys
from tfrl.system import runtime
runtime.start_tensorflow(1)
assert gc.isenabled() and not {"scipy.signal", "matplotlib.pyplot"} & sys.modules.keys()
from keras.src.utils import audio_dataset_utils
from keras.src.visualization.plot_image_gallery import plt
import matplotlib.pyplot, scipy.signal
assert plt.figure is matplotlib.pyplot.figure
assert audio_dataset_utils.signal.resample is scipy.signal.resample
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_adam_takes_the_steps_of_keras_s_own():
    variables = [keras.Variable([1.0, -2.0]) for _ in range(2)]
    for kind, variable in zip((Adam, keras.optimizers.Adam), variables, strict=True):
        optimizer = kind(0.1, beta_1=0.8, epsilon=1e-3)
        for gradient in ([1.0, 0.001], [-3.0, 0.0], [0.5, 2.0]):
            optimizer.apply([tf.constant(gradient)], [variable])
    np.testing.assert_allclose(*(x.numpy() for x in variables), rtol=1e-5)


def test_one_image_gets_the_answer_that_it_gets_in_a_batch():
    policy = build("ppo", "tasks:Catch")[0].policy
    images = np.random.default_rng(0).integers(256, size=(3, *policy.spec.inputs[0].shape))
    alone, together = (policy.predict(x)["logits"] for x in (images[:1], images))
    np.testing.assert_allclose(alone, together[:1], atol=1e-6)


def test_a_gpu_that_convolutions_cannot_use_is_pointed_out(monkeypatch, caplog):
    monkeypatch.setattr(runtime, "gpu_ids", lambda: ["0"])
    monkeypatch.setattr(runtime, "has_gpu", lambda: False)
    for env in ("CartPole-v1", "tasks:Catch"):
        tfrl.train(env, **small("ppo", steps=1))
        assert ("GPU that TensorFlow cannot see" in caplog.text) == (env == "tasks:Catch")


def test_a_gpu_that_tfrl_hid_is_not_blamed_on_missing_libraries(monkeypatch):
    monkeypatch.setattr(runtime, "_hid_gpu", False)
    monkeypatch.setattr(tf, "config", Mock(list_physical_devices=lambda kind: ["a GPU"]))
    monkeypatch.setattr(runtime, "has_gpu", lambda: False)
    runtime._configure(1, "cpu", None)
    with pytest.raises(tfrl.InputError, match="tfrl hid the GPU"):
        runtime.start_tensorflow(device="gpu")


@pytest.mark.parametrize(
    ("has_gpu", "env", "options", "expected"),
    [
        (False, "CartPole-v1", {}, True),
        (False, "CartPole-v1", {"network": "toy_networks:stored"}, True),
        (False, "tasks:Catch", {}, False),
        (True, "tasks:Catch", {}, True),
        (True, "tasks:Catch", {"optimizer": "soap"}, False),
        (True, "CartPole-v1", {"network": "toy_networks:NotForXla"}, False),
    ],
)
def test_xla_is_chosen_by_the_network_and_the_device(has_gpu, env, options, expected, monkeypatch):
    monkeypatch.setattr(runtime, "has_gpu", lambda: has_gpu)
    assert build("ppo", env, xla=None, **options)[0].compiler.xla == expected


def test_no_variable_of_an_update_is_int32_which_a_gpu_cannot_hold():
    agent = build("ppo")[0].agent
    agent.imitation.feed((agent.policy.blank_observations(), np.int32([[1]])), 1, False)
    traced = tf.function(agent.imitation.__call__, autograph=False).get_concrete_function()
    assert tf.int32 not in {x.dtype for x in traced.variables}
    assert float(traced()) == pytest.approx(1.02 * np.log(2), abs=1e-3)


def test_the_reason_for_acting_through_tensorflow_names_the_rows_and_the_layer():
    kernel = tf.Variable(tf.ones((30, 40)))
    acting = Compiler().acting(lambda rows: [rows @ kernel])
    for count, obstacle in ((8, ""), (300, "it uses 300 rows at once in a layer of 1,200 weights")):
        acting.frozen(np.ones((count, 30), np.float32))
        assert acting.obstacle == obstacle
