"""An overlapped source gives what one collector would, whether or not it splits the games."""

import numpy as np
import pytest

from tfrl.assembly import build_agent
from tfrl.config.resolve import resolve
from tfrl.experience.rollout import Request
from tfrl.training.checks import check_run
from tfrl.training.sources import open_source


@pytest.mark.parametrize("games", [3, 4])
def test_each_game_goes_on_from_one_rollout_to_the_next(games):
    config, _ = resolve("ppo", "PongNoFrameskip-v4", {"num_envs": games, "hidden": [8], "seed": 0})
    spec = check_run(config)
    source = open_source(config, spec, build_agent(config, spec), "run", 0)
    first, second = (source.collect(Request(20)) for _ in range(2))
    source.close(finished=True)

    assert first.steps == second.steps == 20 * games
    assert second.sequence.tolist() == [20] * games
    before, after = first.observations["observation"], second.observations["observation"]
    np.testing.assert_array_equal(before[-1], after[0])
    assert len({first.actions[:, game].tobytes() for game in range(games)}) == games
