"""Runs and exports as each format's release wrote them. Never change these files: add new ones.

expected.json and expected/*.npz hold observations, and what the policy answered when the files
were made.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, arrays_of, points_of, same_arrays, serving

import tfrl
from tfrl.datasets.reading import read_logs
from tfrl.exporting.versions import versions_in

FIXTURES = ROOT / "tests/fixtures"
RUNS = sorted(f"{x.parents[1].name}/{x.name}" for x in FIXTURES.glob("format-*/runs/*"))
# RUN--SEAT where a run has several.
POLICIES = sorted(f"{x.parents[1].name}/{x.name}" for x in FIXTURES.glob("format-*/exports/*"))


def stored(name, kind):
    release, run = name.split("/")
    return FIXTURES / release / kind / run


def expected_of(name):
    """The inputs, the outputs, and any `returns` and `sampled` actions."""
    file = stored(name, "expected").with_suffix(".npz")
    if file.exists():
        outputs = {key.rpartition("/")[2]: x for key, x in np.load(file).items()}
    else:
        outputs = json.loads(file.parent.with_suffix(".json").read_text())[file.stem]
        outputs["observation"] = outputs.pop("observations")
    names = [x for x in outputs if x.startswith(("observation", "action_mask", "memory"))]
    played = {key: outputs.pop(key) for key in ("returns", "sampled") if key in outputs}
    return {key: outputs.pop(key) for key in names}, outputs, played


def assert_answers_as_it_did(policy, name):
    inputs, expected, _ = expected_of(name)
    outputs = policy.predict(inputs)
    # Since format 4, values are in the units of its rewards, and IQL's policy has one too.
    assert outputs.keys() - {"value"} <= expected.keys() <= outputs.keys()
    for key, values in expected.items():
        scale = policy.description.unit_of(key) if name < "format-4" else 1
        np.testing.assert_allclose(outputs[key] / scale, values, rtol=1e-4, atol=1e-5)


def copy_of(name):
    run = Path(shutil.copytree(stored(name, "runs"), "run"))
    shutil.copy(FIXTURES / "format-2/log.csv", "log.csv")
    shutil.copytree(FIXTURES / "format-3/logs", "logs")
    config = run / "config.toml"
    config.write_text(config.read_text().replace("/tmp/data/", ""))
    (run / ".config-checksum").unlink(missing_ok=True)
    tfrl.trust(run)
    return run


def where_to_play(name):
    return {"env": "CartPole-v1"} if name.endswith("iql") else {}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    models = tmp_path_factory.mktemp("formats") / "models"
    for name in POLICIES:
        shutil.copytree(stored(name, "exports"), models / name.replace("/", "-"))
    with serving(models, models.parent / "log") as (_, address):
        yield address


@pytest.mark.parametrize("name", POLICIES)
def test_a_run_evaluates_exports_and_resumes(name):
    run, seat = copy_of(name.partition("--")[0]), name.partition("--")[2] or None
    policy, (inputs, _, played) = tfrl.load(run, seed=0, seat=seat), expected_of(name)
    assert_answers_as_it_did(policy, name)
    assert_answers_as_it_did(tfrl.load(tfrl.export(run, "again", seat=seat)), name)
    returns = tfrl.evaluate(run, episodes=2, seed=0, **where_to_play(name)).returns
    if "returns" in played:
        np.testing.assert_allclose(returns, played["returns"], rtol=1e-3)
    if "sampled" in played:
        sampled = policy.act(inputs, sample=True)
        np.testing.assert_allclose(sampled, played["sampled"], rtol=1e-4, atol=1e-5)
    before = points_of(run)
    assert tfrl.resume(run, steps=before[-1]["step"] + 64).steps >= before[-1]["step"] + 64
    assert points_of(run)[: len(before)] == before


@pytest.mark.parametrize("name", RUNS)
def test_every_array_of_a_checkpoint_comes_back(name):
    run = copy_of(name)
    old = arrays_of(run)
    with tfrl.Training.resume(run) as training:
        training._trainer._flush()
    new = arrays_of(run)
    if name.startswith("format-1"):  # It numbered its arrays, in this order.
        old = dict(zip(new, old.values(), strict=True))
    renamed = {"targets": "target_critics", "shaping": "reward_transform"}
    old = {re.sub(r"^\w+", lambda x: renamed.get(x[0], x[0]), k): x for k, x in old.items()}
    for part, now in (("torso", "critic_torso"), ("head", "value_head")):  # IQL's V.
        old = {re.sub(rf"\bvalue([/.]){part}", rf"policy\1{now}", k): x for k, x in old.items()}
    # The state of features that were removed. The next test covers batch normalisation.
    changed = ("averaged", "imitation") + ("critic", "target") * name.endswith("batch-norm")
    kept = [{key for key in x if not key.startswith(changed)} for x in (old, new)]
    assert kept[0] == kept[1]
    for key in kept[0]:
        is_variance = key.endswith(".variance") and old[key].dtype == float
        epsilon = 1e-8 * (is_variance and name < "format-3")
        np.testing.assert_array_equal(new[key], old[key] + epsilon if epsilon else old[key], key)


def test_critics_with_batch_normalisation_score_as_they_did():
    run = copy_of("format-2/sac-batch-norm")
    old = {k.removeprefix("critics/"): x for k, x in arrays_of(run).items()}
    inputs = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)

    def normalised(x, index):
        gamma, beta, mean, variance = (
            old[f"torsos.1.norms.{index}.{name}"]
            for name in ("gamma", "beta", "moving_mean", "moving_variance")
        )
        return (x - mean) / np.sqrt(variance + 1e-3) * gamma + beta

    x = normalised(inputs, 0)
    for index in range(2):
        x = x @ old[f"torsos.1.hidden.{index}.kernel"] + old[f"torsos.1.hidden.{index}.bias"]
        x = np.maximum(normalised(x, index + 1), 0)
    expected = (x @ old["heads.1.kernel"] + old["heads.1.bias"])[:, 0]
    with tfrl.Training.resume(run) as training:
        agent = training._trainer.run.learner.agent
        for critics in (agent.critics, agent.target_critics):
            scores = critics({"observation": inputs[:, :3]}, inputs[:, 3:])[1]
            np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.parametrize("name", POLICIES)
def test_an_export_evaluates_and_serves(name, address):
    tfrl.trust(export := stored(name, "exports"))
    opponent = {"against": "random"} if "--" in name else {}
    assert len(tfrl.evaluate(export, episodes=2, **opponent, **where_to_play(name)).returns) == 2
    with tfrl.Client(address, name.replace("/", "-")) as client:
        assert_answers_as_it_did(client, name)


@pytest.mark.parametrize("file", ["dqn-quantiles.onnx", "td3.tflite"])
def test_a_portable_file_answers_as_it_did(file):
    policy = tfrl.load(FIXTURES / "format-2" / file)
    assert_answers_as_it_did(policy, f"format-2/{Path(file).stem}")


def test_a_sweep_carries_on_and_its_best_config_trains():
    folder = Path(shutil.copytree(FIXTURES / "format-2/sweep", "sweep"))
    old = json.loads((folder / "sweep.json").read_text())
    vary = ["learning_rate=log:1e-3..1e-2"]
    # Its preset is gone, so the command names no options, and the sweep keeps those that it had.
    result = tfrl.sweep("CartPole-v1", run_dir=folder, trials=3, leaders=1, reruns=1, vary=vary)
    assert [x["score"] for x in result["trials"]][:2] == [x["score"] for x in old["trials"]][:2]
    assert tfrl.train(config=folder / "best.toml").steps == 64


def test_a_ladder_keeps_its_earlier_selves():
    run = copy_of("format-3/two-groups")
    old = {key: x for key, x in arrays_of(run).items() if key.startswith("ladder/")}
    assert len(old) > 20
    with tfrl.Training.resume(run, steps=512) as training:
        training._trainer._flush()
        assert same_arrays(old, {k: x for k, x in arrays_of(run).items() if k in old})
        assert [x.metrics for x in training if "eval/rating" in x.metrics]


def test_a_rotated_log_is_read_whole_and_appended_to():
    log = Path(shutil.copytree(FIXTURES / "format-3/logs", "logs"), "decisions.csv")

    def total_reward():  # CartPole pays 1 for each step.
        return read_logs(log, None)[1].rewards.sum()

    assert total_reward() == 191
    played = tfrl.evaluate(stored("format-3/ppo-recipe", "exports"), episodes=1, log_to=log)
    assert total_reward() == 191 + played.returns[0]


def test_a_model_folder_keeps_its_labels_history_and_retired_version(cli):
    shutil.copytree(FIXTURES / "format-3/models", "models")
    expected = json.loads((FIXTURES / "format-3/expected/versions.json").read_text())
    assert cli("versions", "models", "--json").json == expected
    assert cli("rollback", "models/cartpole", "--to", 3, "--wait", 0).status == 0
    assert sorted(versions_in(Path("models/cartpole"))) == [1, 2, 3, 5]
    assert tfrl.label("models/cartpole") == {"stable": 1, "canary": 2}


def test_an_earlier_run_s_values_are_in_the_units_of_its_rewards():
    run = copy_of("format-3/iql")
    old, (inputs, *_) = arrays_of(run), expected_of("format-3/iql")
    policy = tfrl.load(run)
    x = policy.model.encoder(inputs)["observation"].numpy()
    x = x @ old["value/torso.hidden.0.kernel"] + old["value/torso.hidden.0.bias"]
    x = np.maximum((x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5), 0)
    _, mean, variance = old["reward_transform/return_moments"]
    expected = (x @ old["value/head.kernel"] + old["value/head.bias"]) * max(
        variance**0.5, mean / 4
    )
    np.testing.assert_allclose(policy.predict(inputs)["value"], expected[:, 0], 1e-4, 1e-4)
    best = tfrl.load(stored("format-3/ppo-recipe", "runs"), checkpoint="best")
    assert best.description.value_scale > 3


@pytest.mark.parametrize("kind", ["runs", "exports"])
@pytest.mark.parametrize("name", ["iql", "ppo-own-torso"])
def test_a_run_or_an_export_seeds_a_new_run(name, kind):
    tfrl.trust(source := stored(name := f"format-3/{name}", kind))
    own = {"network": "toy_networks:stored"} if "own" in name else {}
    with tfrl.Training(
        "CartPole-v1", init_from=source, steps=1, eval_every=0, xla=False, **own
    ) as training:
        inputs, expected, _ = expected_of(name)
        np.testing.assert_allclose(
            training.policy.predict(inputs)["logits"], expected["logits"], atol=1e-5
        )
