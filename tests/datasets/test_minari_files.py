import json
import logging
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage
from numpy.testing import assert_array_equal
from support import TFRL, each_episode
from tasks import Catch

import tfrl
from tfrl.core.env_spec import EnvConfig
from tfrl.datasets import minari_files
from tfrl.datasets.reading import read_episodes
from tfrl.envs.build import build_envs
from tfrl.evaluation.contestants import Function
from tfrl.evaluation.episodes import play_episodes
from tfrl.evaluation.tables import OneSeat


def read_demonstrations(path, spec):
    return each_episode(read_episodes(path, spec)[1])


@pytest.fixture(autouse=True)
def _data_sets_are_here(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path.cwd()))


def spec_of(env, **options):
    return build_envs(EnvConfig(env, **options), 1).spec


def test_minari_reads_what_a_function_played_with_its_images_unchanged():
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
    assert sorted(x.lengths[0] for x in episodes) == sorted(result["lengths"])
    policy, episode = tfrl.load(run), episodes[2]
    outputs = policy.predict(episode.observations)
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


def store(lengths, kind="hdf5", last=1, ends=(), **more):
    """A data set for `Toy`, as Minari writes it."""
    spaces = gymnasium.spaces.Box(-1, 1, (1,)), gymnasium.spaces.Discrete(2)
    MinariStorage.new(Path.cwd() / "data", *spaces, data_format=kind).update_episodes(
        EpisodeBuffer(
            observations=np.zeros((n + last, 1), np.float32), actions=np.ones(n, int),
            rewards=np.ones(n), terminations=np.isin(range(n), ends), truncations=np.zeros(n, bool),
            **more,
        )
        for n in lengths
    )  # fmt: skip


def lengths_read(env="toy_envs:Toy"):
    return read_episodes(Path("data"), spec_of(env))[1].lengths.tolist()


def test_a_long_arrow_episode_stays_whole():
    store([40_000, 10, 20], "arrow")
    assert lengths_read() == [40_000, 10, 20]


@pytest.mark.parametrize(
    ("kind", "said"), [("hdf5", "3 values of observation.*last observation"), ("arrow", "2 steps")]
)
def test_an_episode_without_its_last_observation_is_refused(kind, said):
    store([3], kind, last=0)
    with pytest.raises(tfrl.InputError, match=said):
        lengths_read()


def test_nothing_follows_a_terminal_step_inside_a_stored_episode():
    store([5], ends=[1])
    episodes = read_demonstrations(Path("data"), spec_of("toy_envs:Toy"))
    assert [(x.lengths[0], x.transitions, x.terminated) for x in episodes] == [
        (2, 2, True),
        (3, 3, False),
    ]


def test_steps_that_the_metadata_counts_cannot_go_missing():
    store([3, 4])
    file = Path("data/metadata.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"total_episodes": 1}))
    with pytest.raises(tfrl.InputError, match=r"holds 3 steps.*says 7"):
        lengths_read()


def test_the_episodes_that_fit_are_read_and_the_rest_is_accounted_for(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "tfrl")
    store([3, 3, 3], infos={"cost": np.zeros(4)})
    monkeypatch.setattr(minari_files, "MAX_DEMONSTRATION_BYTES", 7 * 4)
    assert lengths_read() == [3, 3]
    assert "first 2 of 3 episodes" in caplog.text and "parts: infos/cost." in caplog.text


STOPPER = """
import os

steps = 0

def act(observation):
    global steps
    if (steps := steps + 1) == 13:
        os.kill(os.getpid(), {})
    return 1
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="It needs POSIX signals.")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_stopped_recording_keeps_the_episodes_that_ended_and_nothing_else(name, status):
    Path("stopper.py").write_text(STOPPER.format(int(signal.Signals[name])))
    command = [*TFRL, "record", "stopper:act", "--env", "toy_envs:Toy", "--to", "data"]
    # A shell's background job ignores SIGINT, and so would its child.
    heeding = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=heeding)
    assert (done.returncode, "Kept the 2 episodes" in done.stderr) == (status, status == 130)
    assert lengths_read() == [len(x) for x in minari.MinariDataset("data/data")] == [5, 5]
    assert {x.name for x in Path("data").rglob("*")} == {"data", "metadata.json", "main_data.hdf5"}
    assert not list(Path().glob(".*"))


def test_an_episode_is_stored_while_others_of_its_batch_go_on(monkeypatch):
    monkeypatch.setattr(Function, "plays_alone", False)
    envs = build_envs(EnvConfig("toy_envs:Counting", {"length": 0}), 4, pausable=True)
    table = OneSeat(envs)
    lengths = sorted(play_episodes(table, Function(lambda x: 0), "", 4, 0).lengths)
    assert lengths[0] < lengths[-1]

    def stop_at_the_last_step(observation):
        if observation[0] == lengths[-1] - 1:
            raise KeyboardInterrupt
        return 0

    with pytest.raises(KeyboardInterrupt), minari_files.recording(Path("data")) as recorder:
        table.recording = recorder, (policy := Function(stop_at_the_last_step))
        play_episodes(table, policy, "", 4, 0)
    assert lengths_read("toy_envs:Counting") == [x for x in lengths if x < lengths[-1]]


def test_minari_can_add_to_a_recording():
    tfrl.record(lambda x: 1, "data", env="toy_envs:Toy", episodes=2)
    storage = MinariStorage.read(Path.cwd() / "data/data")
    storage.update_from_storage(MinariStorage.read(shutil.copytree("data/data", "copy")))
    assert lengths_read() == [5] * 4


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
