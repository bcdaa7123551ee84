from pathlib import Path

import numpy as np
from support import arrays_of, points_of, small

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


def test_every_agent_imitates_and_is_then_held_or_rehearsed(agent):
    wanted = [-0.5, 0.5] if agent in ("sac", "td3") else [0, 1]
    end = taught(agent, steps=0, normalize_observations=True)
    assert end.steps == 0 and points_of("run")[0]["imitation/held_out_error"] < 0.05
    np.testing.assert_allclose(tfrl.load("run").act([[-1], [1]]).ravel(), wanted, atol=0.05)
    before = arrays_of("run")
    assert before.get("replay/counts", [60])[0] == 60
    tfrl.resume("run", steps=128)
    moved = {name for name, x in arrays_of("run").items() if not np.array_equal(x, before[name])}
    assert ("policy/torso.hidden.0.kernel" in moved) == (agent == "reinforce")
    assert "temperature/logarithm" not in moved
    assert any("critic" in name for name in moved) == (agent not in ("reinforce", "dqn"))


def test_guidance_fades_while_play_is_good_returns_when_it_is_not_and_resumes():
    taught("dqn", steps=64, hold_steps=32, rehearse_steps=320)
    with tfrl.Training.resume("run", steps=1000) as training:
        updates, seen = iter(training), []
        for good_enough in (5, 5, 6):  # Every episode pays 5.
            training._trainer._imitation._good_enough = good_enough
            seen.append(next(updates).metrics["schedule/guidance"])
    np.testing.assert_allclose(seen, [0.8, 0.7, 1])


def test_after_the_hold_the_actor_learns():
    taught("ppo", steps=0, hold_steps=32, entropy_weight=0.1)
    weights = [
        arrays_of(tfrl.resume("run", steps=n))["policy/policy_head.kernel"] for n in (0, 32, 64)
    ]
    assert np.array_equal(weights[0], weights[1]) and not np.array_equal(weights[1], weights[2])
