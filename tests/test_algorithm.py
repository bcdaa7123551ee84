"""The public parts, as an outside algorithm meets them."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, build

import tfrl
from tfrl import algorithm


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "soap"])
def test_the_optimiser_starts_at_the_option_s_rate(optimizer):
    weight = keras.Variable(0.0)
    options = algorithm.AgentOptions(optimizer=optimizer, learning_rate=0.25, rmsprop_decay=0)
    algorithm.Optimizer(options, [weight]).apply([tf.constant(0.4)])
    assert weight.numpy() == pytest.approx(-0.25, rel=1e-3)


@pytest.mark.parametrize("mode", [{"eager": True}, {}, {"xla": True}])
def test_a_compiled_function_keeps_the_nesting_of_its_result(mode):
    compiled = algorithm.Compiler(**mode).update(lambda x: ({"b": x, "a": [2 * x]}, None, 3 * x))
    assert compiled(np.float32(1)) == ({"b": 1, "a": [2]}, None, 3)


def test_replay_keeps_no_padding():
    built, collector = build("ppo", "toy_envs:Counting", env_arg={"length": 0}, num_envs=4)
    rollout = collector.collect(algorithm.Request(30, whole_episodes=True))
    replay = algorithm.Replay(built.policy.spec, 1000)
    replay.add(rollout, rollout.rewards, rollout.terminated)
    assert len(replay) == rollout.steps < rollout.mask.size
    batch = replay.at(np.arange(len(replay)), 1.0)
    before, after = (x["observation"][:, 0] for x in (batch.observations, batch.next_observations))
    assert (before + 1).tolist() == after.tolist() == batch.rewards.tolist()


def test_whole_episodes_are_refused_where_games_cannot_pause():
    _, collector = build("ppo", "ALE/Pong-v5", network="mlp")
    with pytest.raises(tfrl.InputError, match="`whole_episodes` property"):
        collector.collect(algorithm.Request(whole_episodes=True, episodes=2))


def test_a_policy_without_noise_size_is_told_so():
    built, _ = build("ppo")
    with pytest.raises(tfrl.InputError, match="must set `noise_size`"):
        algorithm.PolicyModel(built.policy.spec, algorithm.AgentOptions()).create_weights()


def test_an_outside_agent_gets_statistics_and_is_told_of_rewards_that_it_ignores(
    monkeypatch, caplog
):
    monkeypatch.syspath_prepend(ROOT / "examples")
    options = {"hidden": [4], "num_envs": 2, "clip_rewards": True, "normalize_observations": True}
    run = {"steps": 1, "media": False, "xla": False, "eval_every": 0}
    end = tfrl.train("custom_algorithm:CrossEntropy", "CartPole-v1", **options | run)
    assert "no RewardTransform in its state for --clip-rewards" in caplog.text
    assert tfrl.load(end).model.encoder.normalizers["observation"].count.numpy() == end.steps


def test_a_removed_name_says_what_replaced_it():
    with pytest.raises(ImportError, match="Use RewardTransform"):
        from tfrl.algorithm import Shaping  # noqa: F401


def test_a_policy_saves_to_a_keras_file_and_loads_again(agent, trained):
    policy = tfrl.load(trained(agent, normalize_observations=True).run)
    policy.model.save("policy.keras")
    loaded, lines = keras.saving.load_model("policy.keras"), []
    inputs = {
        "observation": np.float32(
            np.random.default_rng(0).normal(size=(5, *policy.spec.inputs[0].shape))
        )
    }
    for name, values in policy.predict(inputs).items():
        np.testing.assert_allclose(loaded.greedy(inputs)[name], values, atol=1e-5)
    loaded.summary(print_fn=lambda text, **_: lines.append(text))
    assert "Dense" in "".join(lines) and "unbuilt" not in "".join(lines)


def test_a_policy_s_own_build_is_called(trained):
    class Scaling(algorithm.PolicyModel):
        noise_size = 1

        def build(self, input_shape):
            self.scale = self.add_weight(shape=(), initializer="ones")

        def call(self, observations):
            return self.scale * observations["observation"]

    policy = Scaling(tfrl.load(trained("ppo").run).spec, algorithm.AgentOptions())
    policy.create_weights()
    assert policy.scale.numpy() == 1


def test_a_torso_saves_by_itself_with_its_weights(trained):
    torso = tfrl.load(trained("ppo").run).model.torso
    torso.save("torso.keras")
    loaded = keras.saving.load_model("torso.keras")
    np.testing.assert_equal(loaded.get_weights(), torso.get_weights())


def test_every_public_part_has_a_docstring_and_is_on_its_page():
    page = (ROOT / "docs/new-algorithm.md").read_text(encoding="utf-8")
    parts = {name: getattr(algorithm, name) for name in algorithm.__all__}
    assert [name for name, x in parts.items() if f"`{name}" not in page or not x.__doc__] == []
