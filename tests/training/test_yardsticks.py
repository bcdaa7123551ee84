"""A run says how it does beside a rule, a constant action and its limits."""

from pathlib import Path

import numpy as np
import pytest
from support import arrays_of, flags, points_of, set_layer, small
from toy_work import Throttle

import tfrl
from tfrl.config.resolve import resolve
from tfrl.core.measures import Limit
from tfrl.evaluation.results import Evaluation
from tfrl.training.limits import missed

JUDGED = {"eval_every": 100_000, "eval_episodes": 30}
LEARNS = {"num_envs": 16, "rollout_steps": 20, "batch_size": 80, "epochs": 4}
LEARNS |= {"learning_rate": 0.01, "learning_rate_schedule": "linear", "normalize_rewards": True}


def names(end):
    return {x.name for x in end.findings}


def test_an_untrained_policy_is_said_to_be_behind_on_paired_episodes(cli):
    options = flags(small("ppo", steps=32, learning_rate=1e-9, run_dir="run", **JUDGED))
    done = cli(
        "train", "ppo", "toy_work:Weather", "--baseline", "toy_work:matching", *options, "--json"
    )
    said, point = done.json["baseline"], points_of("run")[-1]
    assert said["difference"] == pytest.approx(point["eval/return_mean"] - said["mean_return"])
    # The luck alone has a deviation of 283, and pairing cancels it.
    assert -9 < said["low"] <= said["difference"] <= said["high"] < 0
    assert point["eval/baseline/difference"] == pytest.approx(said["difference"])
    assert "below_baseline" in [x["name"] for x in done.json["findings"]]
    assert "the baseline scores" in done.err
    assert cli("export", "run", "--to", "m", "--card").status == 0
    assert "the baseline scores" in next(Path("m").rglob("README.md")).read_text()


def test_a_policy_that_learned_has_neither_finding_and_the_baseline_changes_no_weight():
    options = small("ppo", steps=4000, env_arg={"luck": 0}, **JUDGED) | LEARNS
    ends = [tfrl.train("ppo", "toy_work:Weather", baseline=x, **options) for x in ("random", None)]
    assert ends[0].baseline["low"] > 0 and ends[1].baseline is None
    assert not names(ends[0]) & {"below_baseline", "no_better_than_constant"}
    first, second = (arrays_of(x) for x in ends)
    assert all(np.array_equal(first[x], second[x]) for x in first if x.startswith("policy/"))


def test_a_policy_that_costs_more_than_doing_nothing_is_told_so():
    end = tfrl.train("sac", "toy_work:Order", **small("sac", steps=40, **JUDGED))
    (message,) = [x.message for x in end.findings if x.name == "no_better_than_constant"]
    assert "[0.0] scores -120" in message


@pytest.mark.parametrize(
    ("unit", "pay", "limit"),
    [
        (1, 1, {"at_most": {"wear": 2.5}}),
        (1e-4, 1e3, {"at_most": {"wear": 2.5e-4}, "group_size": 4, "env_processes": 2}),
        (1e5, 0.01, {"at_least": {"life": 7.5e5}}),
    ],
)
def test_a_limit_is_kept_at_little_cost_in_any_units(unit, pay, limit):
    options = small("ppo", steps=40_000, eval_every=2000, eval_episodes=2) | LEARNS | limit
    end = tfrl.train("ppo", "toy_work:Throttle", env_arg={"unit": unit, "pay": pay}, **options)
    result = tfrl.evaluate(tfrl.export(end, "m"), env="toy_work:Throttle", episodes=1)
    assert result.info["wear"] <= 2.5 * unit and result.mean_return > 4.6 * pay


def test_a_run_that_gives_up_return_for_its_limit_is_not_said_to_have_failed():
    options = small("ppo", steps=20_000, eval_every=2000, eval_episodes=2) | LEARNS
    end = tfrl.train("ppo", "toy_work:Throttle", at_most="wear=1", **options)
    assert end.mean_return < points_of(end)[0]["episodes/return_mean"]
    assert not names(end) & {"not_learning", "collapsed"}


def test_a_resume_keeps_the_whole_path_of_a_baseline():
    for run in ("rule", "run"):
        tfrl.train("ppo", "toy_envs:Toy", run_dir=run, **small("ppo", steps=32, **JUDGED))
    end = tfrl.resume("run", steps=64, baseline="rule")
    assert end.baseline["name"] == str(Path("rule").absolute())


def test_a_limit_that_cannot_be_kept_is_reported_and_blocks_export_and_publishing(cli):
    options = small("ppo", steps=600, at_most={"wear": -1}, publish_to="live", **JUDGED)
    end = tfrl.train("ppo", "toy_work:Throttle", **options)
    assert "limit_missed" in names(end) and not list(Path("live").glob("[0-9]*"))
    for more in ([], ["--checkpoint", "latest"]):
        done = cli("export", end.run_dir, "--to", "m", *more)
        assert done.status == 2 and "--force" in done.err
    assert cli("export", end.run_dir, "--to", "m", "--force").status == 0


def test_a_resumed_run_keeps_its_price():
    options = small("ppo", steps=2000, at_most={"wear": 0.1}, run_dir="run", **JUDGED)
    before = tfrl.train("ppo", "toy_work:Throttle", **options).metrics["limits/price/wear"]
    first = next(x["limits/price/wear"] for x in points_of("run") if "limits/price/wear" in x)
    assert tfrl.resume("run", steps=2050).metrics["limits/price/wear"] > before / 2 > 5 * first


def test_a_mean_just_inside_a_limit_does_not_count_as_kept():
    def result(values):
        measures = [{"loss": x} for x in values]
        return Evaluation("task", 0, list(values), measures=measures, traces=list(range(100)))

    values, limit = np.linspace(0, 2, 100), [Limit("loss", 1.05, 1)]
    assert "too near to tell from 100 episodes" in missed(result(values), limit)
    assert missed(result(values - 0.2), limit) is None


@pytest.mark.parametrize(
    ("agent", "options", "cause"),
    [
        ("ppo", {"at_most": "waer=1"}, "no number waer.*life.*wear"),
        ("ppo", {"at_most": "wear=little"}, "at-most"),
        ("sac", {"at_most": "wear=1"}, "Limits need ppo"),
        ("ppo", {"baseline": "toy_work:absent"}, "absent"),
        ("ppo", {"baseline": "random", "eval_every": 0}, "need evaluation"),
    ],
)
def test_a_faulty_declaration_is_refused_before_training(agent, options, cause):
    with pytest.raises(tfrl.InputError, match=cause):
        tfrl.train(agent, Throttle, run_dir="run", **options)
    assert not Path("run").exists()


def test_a_limit_is_not_kept_by_the_episodes_that_happen_to_report_it():
    result = Evaluation("task", 0, [0, 1], measures=[{}, {"won": 1}], traces=[0, 1])
    assert "1 episodes lack it" in missed(result, [Limit("won", 0.9, -1)])


def test_a_rule_does_not_get_the_policy_s_stacked_frames():
    options = small("ppo", steps=32, frame_stack=3, env_arg={"luck": 0}, **JUDGED)
    end = tfrl.train("ppo", "toy_work:Weather", baseline="toy_work:matching", **options)
    assert end.baseline["mean_return"] == 8


def test_the_verdict_is_on_the_best_checkpoint():
    options = small("ppo", steps=640, learning_rate=0.3, eval_every=32, eval_episodes=2)
    end = tfrl.train("ppo", Throttle, baseline="random", best_is="lowest", **options)
    scores = [x["eval/return_mean"] for x in points_of(end) if "eval/return_mean" in x]
    assert end.baseline["mean_return"] + end.baseline["difference"] == pytest.approx(min(scores))
    assert min(scores) < scores[-1]


def test_a_flag_adds_to_the_limits_of_a_file():
    Path("limits.toml").write_text("[at_most]\nwear = 2.5")
    config, _ = resolve(Throttle, None, {"config": "limits.toml", "at_most": "life=9"})
    assert config.run.at_most == {"wear": 2.5, "life": 9}


def test_a_live_version_that_breaks_a_new_limit_gives_way():
    options = small("ppo", steps=64, eval_every=64, eval_episodes=2)
    with tfrl.Training("ppo", "toy_work:Throttle", **options) as training:
        set_layer(training.policy.model.policy_head, [5.0])  # Full speed.
    for folder in ("exported", "published"):
        tfrl.export(training.run_dir, folder)
    options["publish_to"] = "published"
    free = tfrl.train("ppo", "toy_work:Throttle", **options)
    with pytest.raises(tfrl.InputError, match="clearly worse"):
        tfrl.export(free, "exported")
    end = tfrl.train("ppo", "toy_work:Throttle", at_most="wear=5", **options)
    assert tfrl.export(end, "exported").name == "2"
    assert tfrl.load("published/2").description.limits == [["wear", 5, 1]]
