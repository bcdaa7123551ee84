"""Playing whole episodes with any policy. `eval`, `play` and training all use this loop."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfrl import runtime, seeds
from tfrl.core import EnvConfig, EnvSpec, Policy
from tfrl.envs.batch import EnvBatch
from tfrl.envs.build import build_envs
from tfrl.errors import InputError
from tfrl.evaluation.video import Video, Window

STEPS_WITHOUT_A_LIMIT = 10_000
DEFAULT_GAMES = 10


@dataclass
class Evaluation:
    """Raw, undiscounted results, one entry an episode."""

    env: str
    seed: int
    returns: list[float] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    cut: int = 0
    """Episodes stopped unfinished, because the environment has no time limit of its own."""

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "mean_return": self.mean_return}


def play_episodes(
    policy: Policy,
    envs: EnvBatch,
    env_id: str,
    episodes: int,
    seed: int,
    *,
    sample: bool = False,
    viewers: Sequence[Callable[[np.ndarray], None]] = (),
    show_every: int = 1,
    max_steps: int | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Evaluation:
    """Play in waves of `envs.size`. Viewers see the first environment.

    Episode i has the same seed however many are played at once, and every episode that starts
    counts, so short ones are not favoured.
    """
    max_steps = max_steps or envs.spec.time_limit or STEPS_WITHOUT_A_LIMIT
    rng = seeds.generator(seed, seeds.Purpose.EVALUATING)
    result = Evaluation(env_id, seed)
    for start in range(0, episodes, envs.size):
        count = min(envs.size, episodes - start)
        observations = envs.reset(seeds.environment_seeds(rng, envs.size))
        active = np.arange(envs.size) < count
        returns, lengths = np.zeros(envs.size), np.zeros(envs.size, np.int64)
        actions = np.zeros((envs.size, *envs.spec.action.shape), envs.spec.action.dtype)
        for time in range(max_steps):
            if should_stop():
                return result
            if viewers and active[0] and time % show_every == 0:
                picture = envs.render()
                for show in viewers:
                    show(picture)
            playing = {name: values[active] for name, values in observations.items()}
            actions[active] = policy.act(playing, sample=sample)
            step = envs.step(actions, active)
            observations = step.observations
            returns += step.rewards
            lengths += active
            active = active & ~(step.terminated | step.truncated)
            if not active.any():
                break
        result.returns += returns[:count].tolist()
        result.lengths += lengths[:count].tolist()
        result.cut += int(active.sum())
    return result


def evaluate_policy(
    policy: Policy,
    spec: EnvSpec,
    env: EnvConfig,
    episodes: int,
    seed: int,
    *,
    sample: bool = False,
    games: int | None = None,
    video: Path | None = None,
    render: bool = False,
    should_stop: Callable[[], bool] = lambda: False,
) -> Evaluation:
    """Build the environments, play, and clean up. When watching, games go one at a time."""
    watched = bool(video or render)
    games = min(episodes, games or (1 if watched else DEFAULT_GAMES))
    with seeds.own_globals(seed), ExitStack() as stack:
        envs = build_envs(env, games, pausable=True, render=watched, threads=runtime.cpu_count())
        stack.enter_context(closing(envs))
        if not spec.fits(envs.spec):
            raise InputError(
                f"The policy was made for {spec.summary()}, but {env.id} has "
                f"{envs.spec.summary()}. Use the environment that it was trained on."
            )
        viewers = []
        if video:
            viewers.append(stack.enter_context(Video(video, envs.frames_per_second)).show)
        if render:
            viewers.append(stack.enter_context(Window(env.id, envs.frames_per_second)).show)
        return play_episodes(
            policy, envs, env.id, episodes, seed,
            sample=sample, viewers=viewers, should_stop=should_stop,
        )  # fmt: skip
