from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from numpy.testing import assert_array_equal
from tasks import Catch

import tfrl
from tfrl.core import EnvConfig
from tfrl.demonstrations.reading import read_demonstrations
from tfrl.envs.build import build_envs


@pytest.fixture(autouse=True)
def _data_sets_are_here(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))


def spec_of(env, **options):
    return build_envs(EnvConfig(env, **options), 1).spec


def test_minari_reads_what_a_function_played_with_its_pictures_unchanged():
    seen = []
    result = tfrl.record(lambda x: seen.append(x) or 1, "catch-v0", env=Catch, episodes=2)
    data = minari.load_dataset("catch-v0")
    assert (
        (data.total_episodes, data.total_steps) == (result["episodes"], result["steps"]) == (2, 22)
    )
    assert (data.observation_space, data.action_space) == (
        Catch.observation_space,
        Catch.action_space,
    )
    assert_array_equal(data[1].observations[:-1], seen[11:])
    assert data[1].observations[-1][-1, :, 0].max() == 230, "the ball has landed"
    with pytest.raises(tfrl.InputError, match="exists"):
        tfrl.record(lambda x: 1, "catch-v0", env=Catch)


@pytest.mark.parametrize(
    ("agent", "env", "options"),
    [
        ("ppo", "Blackjack-v1", {}),
        ("reinforce", "tasks:Mixed", {}),
        ("dqn", "tasks:Forbidding", {"action_mask": True}),
    ],
)
def test_a_run_is_recorded_and_read_back(cli, trained, agent, env, options):
    run = trained(agent, env, **options).run
    result = cli("record", run, "--to", "data", "--episodes", 3, "--seed", 1, "--json").json
    episodes = read_demonstrations(Path("data"), spec_of(env, **options))
    assert np.mean([x.rewards.sum() for x in episodes]) == pytest.approx(result["mean_return"])
    policy, episode = tfrl.load(run), episodes[2]
    outputs = policy.predict({name: x[: len(episode)] for name, x in episode.observations.items()})
    for name, actions in episode.actions.items():
        np.testing.assert_allclose(outputs[name], actions, atol=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_what_minari_writes_is_read_and_checked():
    buffer = EpisodeBuffer(
        observations=np.zeros((3, 4), np.float32), actions=np.array([1, 0]), rewards=[1, 1],
        terminations=[False, True], truncations=[False, False],
    )  # fmt: skip
    minari.create_dataset_from_buffers("theirs-v0", [buffer], gymnasium.make("CartPole-v1"))
    (episode,) = read_demonstrations(Path("theirs-v0"), spec_of("CartPole-v1"))
    assert (episode.actions["action"].tolist(), episode.terminated) == ([1, 0], True)
    with pytest.raises(tfrl.InputError, match=r"episode 0, step 0: observation is float32\[4\]"):
        read_demonstrations(Path("theirs-v0"), spec_of("Acrobot-v1"))


def test_a_function_that_fails_leaves_nothing():
    with pytest.raises(tfrl.InputError, match="returned 7"):
        tfrl.record(lambda x: 7, "data", env="CartPole-v1")
    assert not list(Path().iterdir())


def test_a_controller_with_state_is_made_anew_for_each_episode_and_gets_the_same_seeds():
    class Counter:
        steps = 0

        def __call__(self, observation):
            assert observation[0] == self.steps
            self.steps += 1
            return 0

    options = {"env": "toy_envs:Counting", "env_arg": {"length": 0}, "seed": 3}
    run = tfrl.train("a2c", options["env"], steps=1, media=False, xla=False)
    assert tfrl.evaluate(Counter, **options).lengths == tfrl.evaluate(run, **options).lengths
