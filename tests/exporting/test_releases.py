"""Nothing bad goes live by accident, and nothing of another's is deleted."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import small

import tfrl
from tfrl.config.config import Config
from tfrl.exporting.saved_model import describe, example_observations, saved
from tfrl.exporting.versions import versions_in
from tfrl.runs.directory import RunDirectory
from tfrl.training import evaluator


def test_a_change_of_spaces_needs_force(cli, trained):
    tfrl.export(trained("ppo").export, "m")
    refused = cli("export", trained("sac").run, "--to", "m")
    assert (refused.status, "--force" in refused.err, list(versions_in(Path("m")))) == (
        2,
        True,
        [1],
    )
    with pytest.raises(tfrl.InputError, match="break its callers"):
        tfrl.train("sac", "Pendulum-v1", publish_to="m", run_dir="run")
    assert not Path("run").exists()
    assert cli("export", trained("sac").run, "--to", "m", "--force", "--json").json["version"] == 2


def variant(trained, agent, folder, **changes):
    """A trained run, as if it had been trained with these options."""
    run = RunDirectory(shutil.copytree(trained(agent).run, Path(folder)))
    run.write_config(Config.from_values(run.read_values() | changes))
    return run.path


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"env": "CartPole-v0"}, "id 'CartPole-v0'"),
        ({"wrapper": ["toy_envs:FarAway"]}, "wrappers"),
        ({"env_arg": {"sutton_barto_reward": True}}, "args"),
    ],
)
def test_another_environment_needs_force(cli, trained, changes, said):
    tfrl.export(trained("ppo").export, "m")
    refused = cli("export", variant(trained, "ppo", "run", **changes), "--to", "m")
    assert (refused.status, said in refused.err) == (2, True)


def test_another_time_limit_replaces_the_live_version_and_can_be_rolled_back(cli, trained):
    tfrl.export(trained("ppo").export, "m")
    assert tfrl.export(variant(trained, "ppo", "run", max_episode_steps=100), "m").name == "2"
    assert cli("rollback", "m").status == 0


@pytest.mark.parametrize(
    ("live", "new", "said"),
    [
        (("ppo",), ("dqn",), "logits, value"),
        (("ppo", "Pendulum-v1"), ("sac",), "the outputs named value"),
        (("sac",), ("ppo", "Pendulum-v1"), "bare action"),
    ],
)
def test_another_shape_of_reply_needs_force(trained, live, new, said):
    tfrl.export(trained(*live).export, "m")
    with pytest.raises(tfrl.InputError, match=said):
        tfrl.export(trained(*new).export, "m")


@pytest.mark.parametrize(
    ("agent", "env", "outputs"),
    [
        ("ppo", "toy_envs:Cue", {"action", "logits", "value"}),
        ("sac", "toy_envs:Bandit", {"action"}),
    ],
)
def test_a_policy_from_logs_follows_the_policy_that_wrote_them(trained, agent, env, outputs):
    tfrl.export(trained(agent, env).export, "m")
    tfrl.evaluate("m", episodes=300, sample=True, seed=0, log_to="log.csv")
    run = tfrl.train(logs="log.csv", steps=300, hidden=[16], learning_rate=0.01, seed=0, xla=False)
    policy = tfrl.load(tfrl.export(run, "m"))
    seen = example_observations(policy.spec, 1, np.random.default_rng(0))
    assert (policy.path.name, policy.predict(seen).keys()) == ("2", outputs)


def test_a_clearly_worse_policy_needs_force(trained):
    def export(name, kernel, score=None, **changes):
        policy = tfrl.load(trained("ppo").run)
        policy.model.set_weights([0 * x for x in policy.model.get_weights()])
        for weight in policy.model.weights:
            values = weight.numpy()
            if values.shape == (4, 16):
                values[2:, 0] = 1
            elif values.shape == (16, 2):
                values[0, 1] = kernel  # Push towards the side that the pole falls to, or away.
            weight.assign(values)
        config = RunDirectory(variant(trained, "ppo", f"run-{name}", **changes)).read_config()
        with saved(policy, describe(policy, config, "", 0, score)) as path:
            return shutil.copytree(path, name)

    good, bad = export("good", 1), export("bad", -1)
    tfrl.export(bad, "m")
    tfrl.export(good, "m")
    with pytest.raises(tfrl.InputError, match=r"scores \d\.\d+, and the live .* scores \d{3}"):
        tfrl.export(bad, "m")
    assert tfrl.export(bad, "m", force=True).name == "3"

    alone = {"single_instance": True, "best_is": "lowest"}
    tfrl.export(export("cheap", 1, 101, **alone), "n")
    with pytest.raises(tfrl.InputError, match="scores 2060.0, and the live .* 101.0"):
        tfrl.export(export("dear", 1, 2060, **alone), "n")


@pytest.fixture
def three_versions(trained):
    for agent in ("ppo", "dqn", "a2c"):
        tfrl.export(trained(agent).export, "m", force=True)


def test_a_rollback_retires_what_came_after_and_goes_ever_further_back(cli, three_versions):
    assert "break its callers" in cli("rollback", "m").err
    assert cli("rollback", "m", "--force", "--json").json["copy_of"] == 2
    assert list(versions_in(Path("m"))) == [1, 2, 4]
    assert cli("rollback", "m", "--force", "--json").json["copy_of"] == 1
    assert "no sound version" in cli("rollback", "m").err
    shutil.move("m/5", "elsewhere")
    assert cli("rollback", "m", "--to", 3, "--wait", 0, "--json").json["version"] == 6
    Path("m/7").mkdir()
    listed = cli("versions", "m", "--json")
    rows = listed.json["versions"][3:]
    assert [(x["version"], x.get("copy_of"), x["live"], x["retired"]) for x in rows] == [
        (4, 2, False, True), (6, 3, True, False), (7, None, False, False),
    ]  # fmt: skip
    assert "keep TF-Serving from starting" in listed.err
    assert cli("rollback", "m", "--json").json["copy_of"] == 6
    assert list(versions_in(Path("m"))) == [1, 3, 6, 8]


@pytest.mark.parametrize("is_retired", [True, False], ids=["retired", "of an earlier release"])
def test_a_lost_ledger_never_brings_the_rejected_version_back(cli, three_versions, is_retired):
    assert cli("rollback", "m", "--force").status == 0
    if not is_retired:
        Path("m/retired-3").rename("m/3")
    Path("m/.versions.json").write_text("")
    assert cli("rollback", "m", "--force", "--json").json["copy_of"] == 1


@pytest.mark.parametrize(
    ("to", "options"),
    [("x.h5", {}), ("x.tflite", {"format": "onnx"}), ("models/7", {}), ("models/m/2", {})],
)
def test_a_target_that_would_not_work_is_refused(trained, to, options):
    shutil.copytree(trained("ppo").export, "models/m/1")
    with pytest.raises(tfrl.InputError, match="Name a folder|no number"):
        tfrl.export(trained("ppo").export, to, **options)
    assert not Path(to).exists()


def test_an_export_records_its_run_date_and_score(trained):
    run = trained("ppo", "toy_envs:Toy", eval_every=100).run
    said = tfrl.load(tfrl.export(run, "in [brackets]")).description
    assert said.run in (run / "run.json").read_text() and said.created.startswith("20")
    assert (said.score, said.metric) == (5, "eval/return_mean")


def test_a_publisher_ships_only_what_beats_the_live_version():
    def publish(seed, steps):
        options = small(
            "ppo", seed=seed, steps=steps, eval_every=steps, eval_episodes=1, learning_rate=0.02
        )
        tfrl.train("ppo", "toy_envs:Bandit", publish_to="m", initial_log_std=-1, **options)
        return list(versions_in(Path("m")))

    assert [publish(0, 1), publish(1, 640), publish(2, 1), publish(1, 640)] == [[1], *[[1, 2]] * 3]


def test_a_publisher_ships_no_tie_and_prunes_only_its_own(monkeypatch):
    scores = iter([1, 1, 2, 2, 3, 4, 5, 6])
    monkeypatch.setattr(evaluator, "_scores_of", lambda *_: {"eval/return_mean": next(scores)})
    Path("m/4").mkdir(parents=True)
    options = small("ppo", steps=96, eval_every=32, keep_versions=2)
    tfrl.train("ppo", "toy_envs:Toy", publish_to="m", run_dir="a", **options)
    assert list(versions_in(Path("m"))) == [4, 5, 6]
    tfrl.resume("a", steps=160)
    assert list(versions_in(Path("m"))) == [4, 6, 7]
    assert tfrl.load("m").description.step == 160

    shutil.copytree("a", "b")
    for number in (6, 7):  # So that there is no rival to beat. Their checksums still match.
        Path(f"m/{number}/variables/variables.data-00000-of-00001").write_bytes(b"")
    tfrl.resume("b", steps=256)
    assert list(versions_in(Path("m"))) == [4, 6, 7, 9, 10]
