"""Episodes that are one episode, and copies of an environment that all play it."""

import gymnasium
import numpy as np
import pytest
from support import small

import tfrl


class Luck(gymnasium.Env):
    """Three steps of pure luck, from the generator that `source` names."""

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self, source="seeded", wait=0):
        self.source, self.own, self.wait = source, np.random.default_rng(42), wait

    def reset(self, seed=None, options=None):
        super().reset(seed=42 if self.source == "fixed" else seed)
        self.time = -self.wait
        return 0, {}

    def step(self, action):
        self.time += 1
        rng = {"own": self.own, "global": np.random}.get(self.source, self.np_random)
        mask = {"action_mask": np.int8([1, 1])} if self.source == "late mask" else {}
        return 0, float(self.time > 0 and rng.random() < 0.5), self.time == 3, False, mask


ENV = f"{__name__}:Luck"


@pytest.mark.parametrize("source", ["seeded", "global", "own"])
@pytest.mark.parametrize("processes", [0, 2])
def test_training_notices_copies_that_play_alike(source, processes, caplog):
    options = small("ppo", steps=32, eval_every=32, eval_episodes=20, env_processes=processes)
    end = tfrl.train("ppo", ENV, env_arg={"source": source}, **options)
    assert ("play alike" in caplog.text) == (source == "own")
    assert end.metrics["eval/return_max"] - end.metrics["eval/return_min"] >= 2


def test_copies_that_play_alike_are_evaluated_as_one(trained, cli):
    run = trained("ppo", ENV).run
    words = ["eval", run, "toy_games:always_zero", "--env-arg", "source=own"]
    done = cli(*words, "--json")
    first, second = done.json["policies"]
    assert "play alike" in done.err and first["returns"] == second["returns"]
    assert len({*first["returns"]}) > 1
    assert done.json["differences"][0]["low"] < 0 < done.json["differences"][0]["high"]


def test_one_episode_played_again_and_again_has_no_interval(cli):
    functions = ["toy_games:always_zero"] * 2
    done = cli("eval", *functions, "--env", ENV, "--env-arg", "source=fixed", "--json")
    assert done.json["policies"][0]["distinct"] == 1 and "only 1 differ" in done.err
    assert done.json["differences"][0]["low"] is None


def test_episodes_that_coincide_by_chance_all_count():
    assert tfrl.evaluate(lambda seen: 0, env=ENV, episodes=100).distinct == 100


def test_a_mask_that_a_reset_lacks_is_not_passed_over_in_silence(caplog):
    tfrl.evaluate("random", env=ENV, env_arg={"source": "late mask"})
    assert caplog.text.count("is not obeyed, since its reset gives none") == 1


def test_luck_that_comes_late_is_found_by_the_trial_or_in_the_episodes(trained, caplog):
    def play(wait):
        return tfrl.evaluate(
            trained("ppo", ENV).run, env_arg={"source": "own", "wait": wait}, episodes=50
        )

    assert play(20).distinct == 50 and "play alike" in caplog.text
    assert play(300).distinct <= 5 and "the repeats do not count" in caplog.text
