"""A run that is still improving goes on by itself."""

import pytest
from support import FAST, arrays_of, same_arrays, small

import tfrl
from tfrl.experiments.comparison import grouped

OPTIONS = small("ppo", steps=2048, extend=4, run_dir="run", **FAST["ppo"])


def trained(trouble, **more):
    return tfrl.train("tasks:Troubled", env_arg={"trouble": trouble}, **OPTIONS | more)


@pytest.mark.parametrize(
    ("trouble", "more", "multiple"),
    [
        ("growth", {}, 4),
        ("growth", {"extend": 3}, 3),
        ("growth", {"extend": 1}, 1),
        (None, {}, 1),
        (None, {"stop_at": 1e9}, 4),
        ("unpaid", {"stop_at": 1e9}, 1),
    ],
)
def test_it_goes_on_only_while_that_is_worthwhile(trouble, more, multiple):
    end = trained(trouble, **more)
    assert end.steps == end.total_steps == multiple * 2048
    before = arrays_of(end)
    assert tfrl.resume(end).steps == end.steps and same_arrays(before, arrays_of(end))


def test_a_resume_keeps_the_longer_total_unless_it_names_its_own():
    with tfrl.Training("tasks:Troubled", env_arg={"trouble": "growth"}, **OPTIONS) as training:
        next(x for x in training if x.steps > 2500)
    with tfrl.Training.resume("run") as training:
        assert training.progress.total_steps == 4096
    with pytest.raises(tfrl.InputError, match="already at"):
        tfrl.resume("run", steps=2400)
    assert tfrl.resume("run", steps=3072).steps == 3072
    with pytest.raises(tfrl.InputError, match="give --steps"):
        tfrl.resume("run", extend=8)


def test_a_seed_that_did_not_go_on_still_counts_beside_one_that_did(tmp_path):
    trained("growth", seed=1, run_dir="runs/long")
    with tfrl.Training(
        "tasks:Troubled", env_arg={"trouble": "growth"}, **OPTIONS | {"run_dir": "runs/short"}
    ) as training:
        next(x for x in training if x.steps >= 2048)
    (group,) = grouped([tmp_path / "runs"], "episodes/return_mean")
    assert len(group.curves) == 2
