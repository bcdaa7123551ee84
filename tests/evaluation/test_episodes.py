import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest

from tfrl.core.env_spec import EnvConfig
from tfrl.envs.build import build_envs
from tfrl.evaluation import playing
from tfrl.evaluation.contestants import Contestant
from tfrl.options.commands import EpisodeOptions


class Idle(Contestant):
    def moves(self, group, places, seen):
        return {"action": np.zeros(len(places), int)}


def play(env, episodes, video=None, **options):
    options = EpisodeOptions(episodes=episodes, seed=3, video=video and str(video), **options)
    return playing.play(Idle(), build_envs(env, 1).spec, env, options)


def test_results_do_not_depend_on_how_many_games_run_at_once():
    results = [
        play(EnvConfig("toy_envs:Counting", {"length": 0}), 7, games=n).lengths for n in (1, 3, 7)
    ]
    assert results[0] == results[1] == results[2]
    assert len(set(results[0])) > 1


def test_evaluation_ends_and_counts_what_it_cut():
    result = play(EnvConfig("toy_envs:Endless"), 2)
    assert (result.lengths, result.cut) == ([10_000] * 2, 2)
    assert play(EnvConfig("toy_envs:Endless", max_episode_steps=7), 2).to_json()["cut"] == 0


def test_a_factory_s_own_time_limit_is_seen():
    result = play(EnvConfig("toy_envs:long_lived"), 1)
    assert (result.lengths, result.cut) == ([10_050], 0)


@pytest.mark.parametrize("name", ["pong.mp4", "pong.gif"])
def test_a_video_has_every_frame_in_the_game_s_colours(name):
    play(EnvConfig("ALE/Pong-v5", max_episode_steps=20), 2, video=Path("new folder", name))
    with av.open(f"new folder/{name}") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) == 40
    np.testing.assert_allclose(frames[-1][200, 4], (144, 72, 17), atol=4)


def test_recording_fifty_episodes_keeps_no_frames():
    play(EnvConfig("CartPole-v1"), 1, video=Path("warm.mp4"))
    tracemalloc.start()
    result = play(EnvConfig("CartPole-v1"), 50, video=Path("many.mp4"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 600 * 400 * 3 < sum(result.lengths) * 600 * 400 * 3 / 10


def test_a_window_shows_each_frame(monkeypatch):
    import pygame

    shown = []
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(
        pygame.display, "flip", lambda: shown.append(pygame.display.get_surface().get_at((4, 200)))
    )
    play(EnvConfig("ALE/Pong-v5", max_episode_steps=20), 1, render=True)
    assert len(shown) == 20
    assert tuple(shown[-1])[:3] == (144, 72, 17)
