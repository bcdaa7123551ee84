"""Nothing bad goes live by accident, and nothing of another's is deleted."""

import shutil
from pathlib import Path

import pytest
from support import small

import tfrl
from tfrl.exporting.versions import versions_in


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


def test_a_number_is_never_reused_and_rolling_back_goes_ever_further_back(cli, trained):
    for agent in ("ppo", "dqn", "a2c"):
        tfrl.export(trained(agent).export, "m")
    assert [cli("rollback", "m", "--json").json["copy_of"] for _ in range(2)] == [2, 1]
    assert "no sound version" in cli("rollback", "m").err
    shutil.move("m/5", "elsewhere")
    assert cli("rollback", "m", "--to", 3, "--json").json["version"] == 6
    Path("m/7").mkdir()
    rows = cli("versions", "m", "--json").json["versions"]
    assert [(x["version"], x.get("agent"), x.get("copy_of"), x["live"]) for x in rows[3:]] == [
        (4, "dqn", 2, False), (6, "a2c", 3, True), (7, None, None, False),
    ]  # fmt: skip
    assert "a copy of 3" in cli("versions", ".").out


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


def test_a_copy_of_a_run_deletes_none_of_the_original_s_versions():
    options = small("ppo", steps=64, eval_every=32, learning_rate=1e-9, keep_versions=2)
    tfrl.train("ppo", "tasks:Recall", publish_to="m", env_arg="delay=0", run_dir="a", **options)
    shutil.copytree("a", "b")
    for number in (1, 2):  # So that there is no rival to beat. Their checksums still match.
        Path(f"m/{number}/variables/variables.data-00000-of-00001").write_bytes(b"")
    tfrl.resume("b", steps=160)
    assert list(versions_in(Path("m"))) == [1, 2, 4, 5]
