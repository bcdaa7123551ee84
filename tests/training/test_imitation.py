from pathlib import Path

import numpy as np
from support import arrays_of, points_of, same_arrays, small

import tfrl


def taught(agent, **options):
    """The teacher does what the observation's sign says, which no reward asks for."""
    is_box = agent in ("sac", "td3")
    signs = np.random.default_rng(0).choice([-1, 1], 60)
    rows = [
        f"{n // 3},{x},{0.5 * x if is_box else int(x > 0)},1,{n % 3 == 2}"
        for n, x in enumerate(signs)
    ]
    Path("log.csv").write_text("\n".join(["episode,observation_0,action,reward,terminated", *rows]))
    options = small(
        agent, demonstrations="log.csv", imitation_updates=320, run_dir="run", **options
    )
    return tfrl.train(agent, "toy_envs:Constant", env_arg={"continuous": is_box}, **options)


def answers(run):
    policy, seen = tfrl.load(run, checkpoint="latest", seed=0), [[-1], [0.1], [1]]
    outputs = {name: x for name, x in policy.predict(seen).items() if name != "value"}
    return outputs | {"sampled": policy.act(seen, sample=True)}


def test_every_agent_imitates_and_one_with_a_critic_then_answers_identically(agent):
    wanted = [-0.5, 0.5] if agent in ("sac", "td3") else [0, 1]
    end = taught(agent, steps=0, normalize_observations=True)
    assert end.steps == 0 and points_of("run")[0]["imitation/held_out_error"] < 0.05
    assert end.findings == []
    np.testing.assert_allclose(tfrl.load("run").act([[-1], [1]]).ravel(), wanted, atol=0.05)
    before, imitated = arrays_of("run"), answers("run")
    assert before.get("replay/counts", [60])[0] == 60
    target = {"dqn": ("target/", "policy/network."), "td3": ("target_policy/", "policy/")}
    if names := target.get(agent):
        kernels = (before[f"{x}torso.hidden.0.kernel"] for x in names)
        np.testing.assert_array_equal(*kernels)
    tfrl.resume("run", steps=128)
    moved = {name for name, x in arrays_of("run").items() if not np.array_equal(x, before[name])}
    has_critic = agent not in ("reinforce", "dqn")
    # IQL's actor only ever imitates, so nothing holds it.
    assert same_arrays(answers("run"), imitated) == (has_critic and agent != "iql")
    assert any("critic" in name for name in moved) == has_critic
    assert "temperature/logarithm" not in moved


def test_imitation_fades_by_the_stated_step_across_a_resume():
    taught("dqn", steps=64, hold_steps=64, imitation_steps=64)
    with tfrl.Training.resume("run", steps=192) as training:
        weights = [x.metrics["schedule/imitation_weight"] for x in training]
    assert weights == [1, 1 / 16, 0, 0]
    Path("log.csv").unlink()
    assert tfrl.resume("run", steps=224).steps == 224


def test_after_the_hold_the_actor_learns():
    taught("ppo", steps=0, hold_steps=32, entropy_weight=0.1)
    seen = [answers(tfrl.resume("run", steps=n)) for n in (0, 32, 64)]
    assert same_arrays(seen[0], seen[1]) and not same_arrays(seen[1], seen[2])


def test_a_teacher_who_saw_more_than_the_log_holds_is_not_fitted():
    rows = [f"{n // 3},1,{n % 2}" for n in range(60)]
    Path("log.csv").write_text("\n".join(["episode,observation_0,action", *rows]))
    options = small("ppo", demonstrations="log.csv", imitation_updates=32, steps=0)
    assert [x.name for x in tfrl.train("toy_envs:Constant", **options).findings] == [
        "imitation_not_fitted"
    ]
