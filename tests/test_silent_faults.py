"""An option, or a user's part, either takes effect or says that it does not."""

from pathlib import Path

import gymnasium
import keras
import numpy as np
import pytest
import tensorflow as tf
from support import flags, small
from toy_envs import Toy

import tfrl
from tfrl.config.resolve import resolve
from tfrl.core.env_spec import EnvConfig
from tfrl.envs.build import build_envs


class Sized(Toy):
    def __init__(self, size, limit=5):
        assert (size, limit) == ((3, 4), None)


gymnasium.register("Sized-v0", Sized)


def test_python_s_literals_and_a_wrapper_s_arguments_survive_to_the_export(cli):
    words = ["--env-arg", "size=(3,4)", "--env-arg", "limit=None", "--run-dir", "run"]
    words += ["--wrapper", "gymnasium.wrappers:ClipReward(0, max_reward=0.5)"]
    assert cli("train", "ppo", "Sized-v0", *words, *flags(small("ppo", steps=1))).status == 0
    assert "other callers must" in cli("export", "run", "--to", "m").err
    assert tfrl.evaluate("m", episodes=1).returns == [2.5]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (
            {"rmsprop_decay": 0.9},
            "--rmsprop-decay has no effect here: it needs --optimizer rmsprop",
        ),
        ({"initial_log_std": -1}, "it needs continuous actions"),
        ({"queue_size": 9}, "it needs --store"),
    ],
)
def test_a_warning(cli, options, said):
    done = cli("train", "ppo", "CartPole-v1", *flags(small("ppo", steps=1, **options)))
    (warning,) = (line for line in done.err.splitlines() if line.startswith("Warning"))
    assert said in warning and "weights (dense 16, dense 2" in done.err


@pytest.mark.parametrize("wrapper", ["NormalizeObservation", "NormalizeReward"])
def test_a_wrapper_with_running_statistics_is_refused(wrapper):
    with pytest.raises(tfrl.InputError, match="Use --normalize-observations or"):
        tfrl.train("ppo", "CartPole-v1", wrapper=f"gymnasium.wrappers:{wrapper}", run_dir="run")
    assert not Path("run").exists()


class Untracked(keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.gain = tf.Variable(1.0)

    def call(self, inputs):
        return self.gain * inputs


def test_a_plain_variable_is_refused():
    with pytest.raises(tfrl.InputError, match="self.add_weight"):
        tfrl.train("ppo", "CartPole-v1", network=Untracked)


def test_an_atari_registration_s_arguments_are_honoured_or_refused():
    entry = "ale_py.env:AtariEnv"
    gymnasium.register(
        "Mine-v0", entry, max_episode_steps=50, kwargs={"game": "pong", "full_action_space": True}
    )
    gymnasium.register("Ram-v0", entry, kwargs={"game": "pong", "obs_type": "ram"})
    spec = build_envs(EnvConfig("Mine-v0"), 1).spec
    assert (spec.choices, spec.time_limit, spec.sticky_actions) == ([18], 50, 0.25)
    with pytest.raises(tfrl.InputError, match="asks for RAM"):
        build_envs(EnvConfig("Ram-v0"), 1)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (r'publish_to = "models\new\torch"', "control character"),
        ("[train]\nsteps = 5", r"heading \[train\]"),
        ("activation = \u201crelu\u201d", "line 1, column 14.*straight"),
        ("layer_norm = True", "line 1, column 14.*xla = true"),
        ("steps\u00a0= 5", "line 1, column 6"),
        ("hidden = " + "[" * 2000, "nested deeper"),
        ("env_arg" + ".a" * 2000 + " = 1", "nested deeper"),
        ("#" * 2**20 + "\n", "limit of 1 MiB"),
        ("n_steps = 5", "here it is --rollout-steps"),
    ],
    ids=lambda value: value[:20],
)
def test_a_config_s_slip_is_named(text, said):
    Path("c.toml").write_text(text, encoding="utf-8")
    with pytest.raises(tfrl.InputError, match=said):
        resolve("ppo", "CartPole-v1", {"config": "c.toml"})


class Paying(Toy):
    """Every episode is one step that pays about 1,000."""

    def outcome(self, action):
        return self.np_random.normal(1000, 30), True, False


@pytest.mark.parametrize(
    ("agent", "output"), [("ppo", "value"), ("dqn", "q_values"), ("iql", "value")]
)
def test_a_served_value_is_in_the_units_of_the_rewards(agent, output):
    options = small(
        agent,
        steps=1600,
        learning_rate=0.02,
        learning_rate_schedule="linear",
        eval_every=1600,
        eval_episodes=1,
    )
    options |= {"tau": 0.2} if agent == "iql" else {}
    with tfrl.Training(agent, Paying, normalize_rewards=True, **options) as training:
        list(training)
        seen = [[1.0]]
        live = training.policy.predict(seen)[output]
    np.testing.assert_allclose(live, 1000, rtol=0.05)
    run = training.run_dir
    sources = [tfrl.load(run, checkpoint=x) for x in ("best", "latest")]
    for policy in (*sources, *(tfrl.load(tfrl.export(run, x)) for x in ("m", "m.onnx"))):
        np.testing.assert_allclose(policy.predict(seen)[output], live, rtol=1e-4)
