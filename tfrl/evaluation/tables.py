"""Opening any environment as a table of seats, and checking that its copies differ."""

import logging
import time
from contextlib import closing, suppress
from typing import Protocol

import numpy as np

from tfrl.core.env_spec import EnvConfig, EnvSpec, GameSpec, Observations
from tfrl.core.errors import InputError, RunError
from tfrl.core.policy import Decision
from tfrl.envs.batch import BatchWrapper, EnvBatch, Step
from tfrl.envs.build import build_envs
from tfrl.envs.build_games import build_games
from tfrl.envs.games.batch import Games, Moves, Turns
from tfrl.envs.games.traits import random_moves
from tfrl.evaluation.contestants import Contestant, InStep
from tfrl.evaluation.episodes import play_episodes
from tfrl.system import runtime

log = logging.getLogger(__name__)

DEFAULT_GAMES = 10
_TRIALS, _TRIAL_STEPS, _STEPS_ALL_ALIKE, _TRIAL_SECONDS = 30, 200, 60, 1.0


class Recorder(Protocol):
    def add(
        self,
        spec: EnvSpec,
        before: Observations,
        actions: Observations,
        step: Step,
        active: np.ndarray,
        decision: Decision,
    ) -> None: ...

    def end_episodes(self) -> None: ...


class OneSeat(BatchWrapper):
    """Environments of one agent, as games that do not restart."""

    recording: tuple[Recorder, Contestant] | None = None

    def __init__(self, envs: EnvBatch, most: int | None = None) -> None:
        super().__init__(envs)
        self.spec, self.size = GameSpec([[""]], [envs.spec]), min(most or envs.size, envs.size)
        self._rng = np.random.default_rng(0)

    def reset(self, seeds: np.ndarray) -> list[Turns]:
        envs = self._envs
        self._seen = envs.reset(np.resize(seeds, envs.size))
        self._active = np.arange(envs.size) < len(seeds)
        self._actions = random_moves(envs.spec, self._seen, self._rng)
        if self.recording:
            self.recording[0].end_episodes()
        nothing = np.zeros(envs.size, bool)
        return self._turns(Step(self._seen, np.zeros(envs.size), nothing, nothing, {}))

    def step(self, moves: Moves, restart: bool) -> list[Turns]:
        envs, active = self._envs, self._active
        # An environment that cannot pause goes on, uncounted, and so still needs legal actions.
        actions = (
            self._actions if envs.can_pause else random_moves(envs.spec, self._seen, self._rng)
        )
        for name, values in moves[0].items():
            actions[name][active] = values
        step = envs.step(actions if envs.spec.action_parts else actions["action"], active)
        if self.recording:
            recorder, contestant = self.recording
            decision = Decision(np.full(envs.size, np.nan), np.zeros(envs.size, np.int64))
            decision.log_probs[active], decision.versions[active] = contestant.decision
            recorder.add(envs.spec, self._seen, actions, step, active, decision)
        return self._turns(step)

    def render(self) -> np.ndarray | None:  # type: ignore[override]
        return self._envs.render() if self._active[0] else None  # Or it has restarted.

    def _turns(self, step: Step) -> list[Turns]:
        rows = np.flatnonzero(self._active)
        self._seen = step.observations
        self._active = self._active & ~(step.terminated | step.truncated)
        indices, seen = rows.tolist(), {name: x[rows] for name, x in self._seen.items()}
        outcomes = step.rewards[rows], step.terminated[rows], step.truncated[rows]
        measures = [step.measures.get(x, {}) for x in indices]
        return [Turns([(x, "") for x in indices], seen, *outcomes, measures)]


def open_table(
    spec: EnvSpec, env: EnvConfig, size: int, render_mode: str | None = None, processes: int = 0
) -> Games:
    """The spec says whether it is a game, and of what kind."""
    if spec.game:
        return build_games(env, size, spec.game, render_mode, processes)
    envs = build_envs(
        env, size, pausable=True, render=bool(render_mode), threads=runtime.cpu_count(),
        processes=processes, raw_rewards=True,
    )  # fmt: skip
    if not spec.fits(envs.spec):
        envs.close()
        raise InputError(
            f"The policy was made for {spec.summary()}, but {env.id} has {envs.spec.summary()}. "
            "Use the environment that it was trained on."
        )
    return OneSeat(envs, size)


def copies_play_alike(spec: EnvSpec, env: EnvConfig, processes: int = 0) -> bool:
    """Whether its episodes vary, and yet two copies with different seeds play the same ones."""
    if env.single_instance or spec.frame_skip > 1:  # tfrl seeds Atari's emulator itself.
        return False
    traces, steps, player = set[int](), 0, InStep()
    with suppress(InputError, RunError), closing(open_table(spec, env, 2, None, processes)) as pair:
        end = time.monotonic() + _TRIAL_SECONDS
        for trial in range(_TRIALS):
            played = play_episodes(
                pair, player, env.id, 2, trial, max_steps=_TRIAL_STEPS,
                should_stop=lambda: player.saw_difference or time.monotonic() > end,
            )  # fmt: skip
            if player.saw_difference or len({*played.traces}) > 1:
                return False
            traces, steps = traces | {*played.traces}, steps + sum(played.lengths[:1])
            if len(traces) > 3 or (len(traces) < 2 and trial > 3 and steps > _STEPS_ALL_ALIKE):
                break
    if len(traces) > 1:
        log.warning(
            "All copies of %s play alike, whatever seed their reset is given. So training sees few "
            "distinct episodes, and evaluation uses one copy. Call super().reset(seed=seed), and "
            "draw from self.np_random.", env.id,
        )  # fmt: skip
    return len(traces) > 1
