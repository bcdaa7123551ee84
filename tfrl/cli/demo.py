"""`tfrl demo`: the other commands, one after another, on Pong."""

import logging
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from tfrl.cli import commands
from tfrl.config.preset import named_preset
from tfrl.core.env_spec import EnvConfig
from tfrl.core.errors import RunError
from tfrl.envs.build import build_envs
from tfrl.evaluation.contestants import Trained
from tfrl.evaluation.episodes import play_episodes
from tfrl.evaluation.tables import OneSeat
from tfrl.options.base import validate
from tfrl.options.commands import DemoOptions
from tfrl.runs.progress import RECENT_EPISODES, Progress
from tfrl.system import runtime
from tfrl.training.lifecycle import Training

log = logging.getLogger(__name__)

ENV = "PongNoFrameskip-v4"
PRESET = "ppo-pong-pixels"
TARGET, _PERFECT = 18, 21
GAMES = 5
_TRIAL_GAMES, _TRIAL_STEPS, _STEPS_BETWEEN_TRIALS = 30, 500, 30_000


def shipped_model() -> Path:
    """Inside the package in a wheel; beside it in a checkout."""
    package = Path(__file__).parents[1]
    return next(x for x in (package / "models/pong", package.parent / "models/pong") if x.is_dir())


class _HasWon:
    """A policy can owe its score to chance moves, which end a rally that it would lose for ever."""

    def __init__(self, training: Training) -> None:
        self._training, self._due = training, 0

    def __call__(self, progress: Progress) -> bool:
        is_high = progress.episodes >= RECENT_EPISODES and (progress.mean_return or 0) >= TARGET
        if not is_high or progress.steps < self._due:
            return False
        self._due, policy = progress.steps + _STEPS_BETWEEN_TRIALS, self._training.policy
        env = EnvConfig(ENV, frames=named_preset(PRESET).options["frames"])
        with closing(build_envs(env, _TRIAL_GAMES, threads=runtime.cpu_count())) as envs:
            trial = play_episodes(
                OneSeat(envs),
                Trained([policy]),
                ENV,
                envs.size,
                progress.steps,
                max_steps=_TRIAL_STEPS,
            )
        leads = sum(score > 0 for score in trial.returns)
        log.info("Greedy play leads in %d of %d openings.", leads, _TRIAL_GAMES)
        return leads == _TRIAL_GAMES


def train_to_win(**options: Any) -> Progress:
    """A goal that is all but out of reach makes a slow seed go on when its steps are used up."""
    from tfrl.cli.progress import follow  # The client-only install lacks what it needs.

    training = Training(ENV, preset=PRESET, stop_at=_PERFECT, **options)
    return follow(training, _HasWon(training))


def run_demo(arguments: commands.Arguments) -> commands.Outcome:
    runtime.require_tensorflow()
    options = validate(DemoOptions, arguments)
    given = options.model_dump(exclude_none=True, exclude={"pretrained"})
    trained = exported = None
    if options.pretrained:
        folder = Path(options.run_dir or f"runs/{datetime.now():%Y%m%d-%H%M%S}-demo")
        model, games = shipped_model(), 1
        log.info("Starting a server for the shipped model, which learned %s from pixels.", ENV)
    else:
        log.info(
            "1/3 Training PPO until the mean of the last 20 games is %d, and greedy play wins too. "
            "That usually takes about a third of the steps and the time shown.",
            TARGET,
        )
        end = train_to_win(**given)
        if (end.mean_return or 0) < TARGET:
            log.warning("Training ended below %d.", TARGET)
        log.info("%s\n2/3 Exporting.", end.summary())
        trained = end.to_json()
        folder = Path(trained["run_dir"])
        model, games = folder / "export" / "pong", GAMES
        exported, text = commands.run_export({"run": folder, "to": model})
        log.info("%s\n3/3 Serving, and playing %d games over gRPC.", text, games)

    video = folder / "pong.mp4"
    with _server(model) as address:
        log.info("Playing over gRPC at %s, and recording to %s", address, video)
        settings = {"server": address, "episodes": games, "games": games, "seed": options.seed}
        played, text = commands.run_play(settings | {"video": str(video)})
    lines = [text, f"The first game is in {video}"]
    lines += [f"{ENV} has no sticky actions, so an agent can win by repeating one rally."]
    steps = [f'tensorboard --logdir "{folder}"'] if trained else ["tfrl demo"]
    steps += [
        f'tfrl serve "{model}"    # then, in another terminal: tfrl play --render',
        "tfrl train ALE/Breakout-v5    # or any other game",
        "tfrl train Pendulum-v1",
    ]
    lines += ["", "Try next:", *(f"  {step}" for step in steps)]
    result: dict[str, Any] = {"train": trained, "export": exported, "play": played}
    return result | {"video": str(video)}, "\n".join(lines)


@contextmanager
def _server(model: Path) -> Iterator[str]:
    """Run `tfrl serve` on a free port, and yield its address."""
    command = [sys.executable, "-m", "tfrl", "serve", str(model), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as process:
        try:
            assert process.stderr is not None
            said = []
            for line in process.stderr:
                if line.startswith("Serving "):
                    yield line.split()[-1]
                    return
                said.append(line)
            raise RunError(f"The server did not start:\n{''.join(said)}")
        finally:
            process.terminate()
