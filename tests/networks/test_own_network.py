"""A Keras user's model, as a torso."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import toy_networks
from keras import layers
from numpy.testing import assert_allclose
from support import build, env_for, small

import tfrl
from tfrl.config import trust
from tfrl.config.resolve import resolve
from tfrl.networks.own_network import layers_of
from tfrl.networks.torso import Torso

ROWS = np.float32([[0.1, 1, 0, -1], [-0.2, 0.5, 0.1, 2]])


def dense(size=4, **settings):
    return keras.Sequential([keras.Input((size,)), layers.Dense(3, **settings)])


def own_parts(agent):
    models = [x for x in agent.state().values() if isinstance(x, keras.Model)]
    return [x.custom for model in models for x in layers_of(model) if isinstance(x, Torso)]


def train(network, agent="ppo", **options):
    return tfrl.train(agent, env_for(agent), **small(agent, steps=64, network=network, **options))


@pytest.mark.parametrize("form", ["instance", "factory", "file"])
@pytest.mark.parametrize(("agent", "count"), [("ppo", 2), ("dqn", 2), ("sac", 5)])
def test_each_network_has_its_own_copy_and_the_user_s_stays_as_it_was(agent, count, form):
    model = dense(3 if agent == "sac" else 4)
    before = model.get_weights()[0]
    model.save("model.keras")
    network = {"instance": model, "factory": lambda: model, "file": Path("model.keras")}[form]
    with tfrl.Training(agent, env_for(agent), **small(agent, steps=96, network=network)) as run:
        copies = own_parts(run._trainer.run.learner.agent)
        assert len({id(x.weights[0]) for x in [model, *copies]}) == count + 1
        assert all(np.array_equal(x.get_weights()[0], before) for x in copies)
        list(run)
    assert not np.array_equal(copies[0].get_weights()[0], before)
    assert np.array_equal(model.get_weights()[0], before)


def test_a_factory_is_told_the_shapes_of_its_inputs_if_it_asks():
    told = []

    def factory(shapes):
        told.append(shapes)
        inputs = keras.tree.map_shape_structure(keras.Input, shapes)
        flat = [layers.Flatten()(x) for x in keras.tree.flatten(inputs)]
        return keras.Model(inputs, layers.concatenate(flat))

    build("ppo", network=factory)
    assert told[-1] == (4,)
    build("ppo", "tasks:BitFlip", network=factory)
    assert len(told[-1]) == 3 and all(name.startswith("observation_") for name in told[-1])


def trained_dense():
    model = dense()
    model.layers[0].bias.assign([0.1, 0.2, 0.3])
    return model


@pytest.mark.parametrize(
    ("network", "is_raw"),
    [
        (dense(), True),
        (dense, False),
        (trained_dense, True),
        (lambda: dense(trainable=False), True),
        (lambda: layers.Rescaling(2), True),
    ],
)
def test_a_recipe_scales_inputs_only_for_a_network_that_starts_from_nothing(network, is_raw):
    config = resolve("CartPole-v1", None, {"network": network})[0]
    assert (config.options.raw_inputs, config.options.normalize_observations) == (
        is_raw,
        not is_raw,
    )
    assert ("unscaled" in config.reason) == is_raw
    chosen = resolve("CartPole-v1", None, {"network": network, "raw_inputs": not is_raw})[0]
    assert chosen.options.normalize_observations == is_raw


def test_a_pretrained_encoder_gets_the_very_pixels_that_the_environment_shows():
    shown = {"num_envs": 2, "rollout_steps": 8, "batch_size": 16}
    encoder = keras.Sequential(
        [keras.Input((96, 96, 3)), layers.Rescaling(1 / 255), layers.AvgPool2D(48)]
    )
    with tfrl.Training(
        "toy_networks:Pictures", network=encoder, hidden=[], steps=16, **shown
    ) as run:
        list(run)
    model, images = tfrl.load(run.run_dir).model, np.full((2, 96, 96, 3), 51, np.uint8)
    assert_allclose(
        model.torso(model.encoder({"observation": images})), np.full((2, 12), 0.2), 1e-4
    )


@pytest.mark.parametrize("name", ["from_the_data", "with_a_lambda"])
def test_a_run_keeps_its_statistics_and_frozen_weights_when_the_data_changes(name, caplog):
    np.save("data.npy", ROWS)
    with tfrl.Training(
        "CartPole-v1", **small("ppo", steps=64, network=f"toy_networks:{name}")
    ) as run:
        list(run)
        live = run.policy.predict(ROWS)["logits"]
    assert ("Keras cannot store" in caplog.text) == (name == "with_a_lambda")
    np.save("data.npy", 5 * ROWS + 1)
    with tfrl.Training.resume(run.run_dir, steps=99) as resumed:
        assert_allclose(resumed.policy.predict(ROWS)["logits"], live, atol=1e-6)
    with tfrl.Training("CartPole-v1", init_from=run.run_dir, **small("ppo", steps=1)) as seeded:
        assert_allclose(seeded.policy.predict(ROWS)["logits"], live, atol=1e-6)
    for source in (run.run_dir, tfrl.export(run.run_dir, "m"), tfrl.export(run.run_dir, "m.onnx")):
        assert_allclose(tfrl.load(source).predict(ROWS)["logits"], live, atol=1e-6)


def test_another_process_resumes_a_run_that_was_given_an_instance():
    given = {"a": dense(), "b": toy_networks.Doubling(), "c": layers.Dense(3, toy_networks.halved)}
    for run, network in given.items():
        train(network, run_dir=run)
        stored = keras.saving.load_model(f"{run}/network.keras", vars(toy_networks))
        assert isinstance(stored, keras.Model)
    # Each must find the module by itself, as a first run in a process does.
    code = """
import sys, tfrl
for run in "abc":
    sys.modules.pop("toy_networks", None)
    assert tfrl.resume(run, steps=96).steps == 96
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_run_s_config_trains_again_without_the_model_that_it_was_given(cli):
    train(dense(), run_dir="run")
    assert cli("train", "--config", "run/config.toml", "--run-dir", "again").status == 0
    assert "run/network.keras" in Path("again/config.toml").read_text()
    shutil.rmtree("run")
    assert str(Path.cwd()) not in tfrl.load(tfrl.export("again", "m")).description.to_json()


def test_each_group_of_seats_keeps_its_own_network():
    run = tfrl.train("toy_games:Hunt", **small("ppo", steps=32, network=toy_networks.Doubling()))
    assert sorted(x.name for x in run.run_dir.glob("*.keras")) == [
        "network.keras",
        "network@1.keras",
    ]
    assert tfrl.load(run, seat="seeker").act([[0, 1]]).shape == (1,)


def function(module, name):
    return {"module": module, "class_name": "function", "config": name}


@pytest.mark.parametrize(
    ("activation", "said"),
    [
        ({"class_name": "__lambda__", "config": {"value": []}}, "a Python lambda"),
        (function("keras.utils", "get_file"), "has get_file"),
        (function("keras.applications", "ResNet50"), "has ResNet50"),
        ({"module": "keras.layers", "class_name": "TFSMLayer", "config": {}}, "has TFSMLayer"),
        (function("os", "getpid"), "tfrl trust"),
        (function("run.payload", "go"), "tfrl trust"),
    ],
)
def test_a_stored_network_runs_nothing_of_its_own_choice(activation, said, cli):
    train(dense(), run_dir="run")
    Path("run/payload.py").write_text("open('touched', 'w')")
    with zipfile.ZipFile("run/network.keras") as old:
        files = {name: old.read(name) for name in old.namelist()}
    config = json.loads(files["config.json"])
    config["config"]["layers"][-1]["config"]["activation"] = activation
    with zipfile.ZipFile("run/network.keras", "w") as new:
        for name, content in (files | {"config.json": json.dumps(config)}).items():
            new.writestr(name, content)
    for command in ("eval run", "resume run --steps 99", "train CartPole-v1 --init-from run",
                    "train CartPole-v1 --network run/network.keras"):  # fmt: skip
        refused = cli(*command.split())
        assert (refused.status, said in refused.err) == (2, True), refused.err
    assert not Path("touched").exists()


def test_a_network_of_keras_s_own_layers_needs_no_trust_and_no_module(monkeypatch):
    run = train("toy_networks:stored")
    monkeypatch.setattr(trust, "is_approved", lambda choice: False)
    monkeypatch.delattr(toy_networks, "stored")
    assert tfrl.resume(run, steps=96).steps == 96 and tfrl.load(run).act(ROWS).shape == (2,)


@pytest.mark.parametrize("kind", ["kernel_regularizer", "activity_regularizer"])
def test_a_regulariser_shrinks_the_weights(agent, kind):
    settings = {kind: keras.regularizers.L2(100.0), "use_bias": False}
    start = keras.initializers.Constant(0.2)
    model = dense(3 if agent in ("sac", "td3") else 4, kernel_initializer=start, **settings)
    options = small(
        agent,
        steps=3000 if agent == "reinforce" else 600,
        network=model,
        learning_rate=0.02,
        max_grad_norm=0,
    )
    with tfrl.Training(agent, env_for(agent), **options) as run:
        first, *_ = own_parts(run._trainer.run.learner.agent)
        list(run)
        seen = np.concatenate(run._trainer.recorder._rollout.observations["observation"])
    assert np.abs(first(seen)).mean() < 0.5 * np.abs(model(seen)).mean()


@pytest.mark.parametrize("chunk", [64, 5])
def test_a_penalty_counts_once_however_many_chunks_an_update_has(chunk):
    model = dense(kernel_regularizer=keras.regularizers.L2(0.5))
    built, collector = build("reinforce", network=model, max_grad_norm=0, entropy_weight=0)
    update = built.agent.train_step
    update.max_chunk, request = chunk, built.agent.request(0, 100)
    samples = built.agent.weighted_samples(collector.collect(request))
    samples = samples._replace(advantages=0 * samples.advantages)
    norm = update(samples, built.agent.schedules.values)["losses/gradient_norm"]
    assert norm == pytest.approx(np.linalg.norm(model.get_weights()[0]), rel=1e-4)


@pytest.mark.parametrize(
    "make",
    [
        layers.BatchNormalization,
        lambda: layers.Dropout(0.5),
        lambda: layers.GaussianNoise(0.1),
        lambda: keras.Sequential([layers.Reshape((4, 1)), layers.GRU(2, dropout=0.1)]),
    ],
)
def test_a_layer_with_a_training_mode_is_refused_by_name_unless_it_is_frozen(make):
    model = keras.Sequential([layer := make(), layers.Dense(3)])
    kind = "GRUCell" if isinstance(layer, keras.Model) else type(layer).__name__
    with pytest.raises(tfrl.InputError, match=f"{kind} layer .* freeze"):
        train(model, run_dir="run")
    layer.trainable = False
    policy = tfrl.load(train(model, run_dir="run"))
    assert_allclose(policy.model.torso.custom.layers[0](ROWS), layer(ROWS), atol=1e-6)


@pytest.mark.parametrize("agent", ["sac", "td3", "dqn"])
def test_a_target_has_the_frozen_weights_and_statistics_of_its_source(agent):
    def factory(shape):
        adapted = layers.Normalization()
        adapted.adapt(np.random.normal(size=(9, *shape)))
        return keras.Sequential([adapted, layers.Dense(3, trainable=False)])

    with tfrl.Training(
        agent, env_for(agent), **small(agent, steps=96, network=factory, tau=0.1)
    ) as run:
        list(run)
        state = run._trainer.run.learner.agent.state()
    for name in [x for x in state if x.startswith("target")]:
        pair = (name, name.removeprefix("target").strip("_") or "policy")
        torsos = [next(x for x in layers_of(state[part]) if isinstance(x, Torso)) for part in pair]
        inputs = ROWS[:, : 4 if agent == "dqn" else 3]
        for torso in torsos:
            torso.hidden = []
        assert_allclose(*(torso({"observation": inputs}) for torso in torsos), atol=1e-5)


def test_a_model_that_cannot_be_copied_or_does_not_fit_is_refused_with_the_cause(cli):
    shared = layers.Dense(3)

    class Borrowing(keras.Model):
        def __init__(self, **settings):
            super().__init__(**settings)
            self.dense = shared

        def call(self, inputs):
            return self.dense(inputs)

    with pytest.raises(tfrl.InputError, match="its own copy .* same trainable layers"):
        train(Borrowing)
    with pytest.raises((tfrl.InputError, tfrl.RunError), match=r"cannot read .* shape \(4,\)"):
        train(dense(5))
    Path("text.keras").write_text("no archive")
    assert "is damaged" in cli("train", "CartPole-v1", "--network", "text.keras").err
    assert "Cannot read the network" in cli("train", "CartPole-v1", "--network", "no.keras").err
    with pytest.raises(tfrl.InputError, match="actors need --network as module:name"):
        train(dense(), store="mongodb://127.0.0.1:1")


def test_frozen_augmentation_does_nothing():
    shown = {"num_envs": 2, "rollout_steps": 8, "batch_size": 16, "steps": 16}
    stages = [layers.RandomFlip(), layers.Rescaling(1 / 255), layers.AvgPool2D(48)]
    encoder = keras.Sequential([keras.Input((96, 96, 3)), *stages], trainable=False)
    run = tfrl.train("toy_networks:Pictures", network=encoder, **shown)
    images = np.arange(96, dtype=np.uint8)[None, :, None, None] * np.ones((9, 96, 96, 3), np.uint8)
    assert np.ptp(tfrl.load(run.run_dir).predict(images)["logits"], axis=0).max() < 1e-6


class Adapted(keras.Model):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.scale, self.noise = layers.Normalization(), layers.Dropout(0.5)
        self.dense = layers.Dense(3)

    def call(self, rows):
        return self.dense(self.noise(self.scale(rows)))


def test_a_copy_keeps_what_its_config_does_not_say():
    model = Adapted()
    model.scale.adapt(ROWS)
    model(ROWS)
    model.noise.trainable, model.dense.kernel.regularizer = False, keras.regularizers.L2(1)
    with tfrl.Training("CartPole-v1", **small("ppo", steps=1, network=model)) as run:
        copy = own_parts(run._trainer.run.learner.agent)[0]
    assert_allclose(copy(ROWS), model(ROWS), atol=1e-6)
    assert_allclose(copy.losses, model.losses)


def test_a_layer_that_is_used_inside_and_outside_a_nested_model_stays_one_layer():
    shared, rows = layers.Dense(4), keras.Input((4,))
    model = keras.Model(rows, shared(keras.Sequential([keras.Input((4,)), shared])(rows)))
    assert len(own_parts(build("ppo", network=model)[0].agent)[0].weights) == 2


def test_a_run_s_config_does_not_prepare_the_inputs_of_another_network():
    run = tfrl.train("CartPole-v1", steps=1, eval_every=0).run_dir
    for network, is_raw in ((dense(), True), (dense, False)):
        options = resolve(None, None, {"config": run / "config.toml", "network": network})[
            0
        ].options
        assert (options.raw_inputs, options.normalize_observations) == (is_raw, not is_raw)


def test_starting_from_an_export_asks_for_its_torso():
    export = tfrl.export(train(dense()).run_dir, "model")
    with pytest.raises(tfrl.InputError, match="Add its --network"):
        tfrl.train("CartPole-v1", init_from=export)
