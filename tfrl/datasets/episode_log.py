"""Logging whole episodes, with the caller's rewards, in the form that `--logs` reads."""

import os
import uuid
from typing import Any, Self

import numpy as np

from tfrl.core.array_spec import MASK, by_name
from tfrl.core.env_spec import EnvSpec, Observations, batch_size
from tfrl.core.errors import InputError
from tfrl.core.policy import Decision, Player, checked_rows
from tfrl.datasets.log_writer import (
    DEFAULT_MEGABYTES,
    Columns,
    LogWriter,
    joined,
    now,
    step_columns,
)
from tfrl.envs.batch import Step
from tfrl.system.files import user_path


class EpisodeLog:
    """Row i of every batch is one environment. It is a `Recorder`."""

    def __init__(self, path: Any, spec: EnvSpec, megabytes: float, env: str) -> None:
        self.writer = LogWriter(user_path(path), spec, megabytes, env)
        self._episodes = self._steps = np.zeros(0, np.int64)
        self._process = 0

    def add(
        self,
        spec: EnvSpec,
        before: Observations,
        actions: Observations,
        step: Step,
        active: np.ndarray,
        decision: Decision,
    ) -> None:
        columns = decision_columns(spec, before, actions, decision)
        after = joined(spec.inputs, step.observations)
        for row, last in step.last_observations.items():
            after[row] = joined(spec.inputs, last)[0]
        self.write(columns, step.rewards, step.terminated, step.truncated, after, active)
        if self.writer.dropped:
            self.writer.close()

    def write(
        self,
        decisions: Columns,
        rewards: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        after: np.ndarray,
        active: Any = slice(None),
    ) -> None:
        if self._process != os.getpid():  # So that a forked child has names of its own.
            self._process, self._prefix, self._begun = os.getpid(), f"e{uuid.uuid4().hex[:8]}-", 0
            self._rename(np.ones(len(self._episodes), bool))
        if len(self._episodes) != len(rewards):
            self._episodes, self._steps = np.zeros((2, len(rewards)), np.int64)
            self._rename(np.ones(len(rewards), bool))
        is_cut = truncated & ~terminated
        columns = {
            "episode": np.char.add(self._prefix, self._episodes.astype(str)),
            "step": self._steps.copy(),
            **decisions,
            "reward": rewards,
            "terminated": terminated.astype(np.uint8),
            "truncated": is_cut.astype(np.uint8),
            # Elsewhere the next row has it, or nothing needs it.
            "next_observation": np.where(is_cut[:, None], after, np.float32("nan")),
        }
        self.writer.add({k: x[active].copy() for k, x in columns.items()}, waits=True)
        ended = terminated | truncated
        self._steps = np.where(ended, 0, self._steps + 1)
        self._rename(ended)

    def end_episodes(self) -> None:
        self._episodes = np.zeros(0, np.int64)

    def abandon(self, rows: np.ndarray) -> None:
        """These rows start new episodes, though theirs have not ended."""
        if rows.any() and len(rows) == len(self._episodes):
            self._rename(rows & (self._steps > 0))
            self._steps[rows] = 0

    def _rename(self, rows: np.ndarray) -> None:
        count = int(rows.sum())
        self._episodes[rows] = self._begun + np.arange(count)
        self._begun += count


def decision_columns(
    spec: EnvSpec, observations: Observations, actions: Observations, decision: Decision
) -> Columns:
    rows = batch_size(actions)
    return {
        "time": np.full(rows, now()),
        "version": np.broadcast_to(np.int64(decision.versions), rows),
        **step_columns(spec, observations, actions),
        "log_prob": np.broadcast_to(np.float32(decision.log_probs), rows),
    }


class LoggingPlayer(Player):
    """A `Player` that logs its episodes to a CSV file. Follow each `act` with its `outcome`."""

    def __init__(
        self, policy: Any, to: str | os.PathLike[str], *, megabytes: float = DEFAULT_MEGABYTES
    ) -> None:
        super().__init__(policy, keeps_decisions=True)
        if policy.spec.game:
            raise InputError("A game of several agents cannot be logged. Use tfrl.Player.")
        self._spec, env = policy.spec, policy.description.env_config
        self._log = EpisodeLog(to, policy.spec, megabytes, env.title)
        self._decided: Columns | None = None
        self._were_reset = np.zeros(0, bool)

    def act(
        self, observations: Any, sample: bool = False, mask: Any = None, seat: Any = None
    ) -> Any:
        if self._decided is not None:
            raise InputError("The last `act` has had no `outcome`. Give one after each.")
        actions, spec = super().act(observations, sample, mask, seat), self._spec
        seen = self._leaves(observations)
        if spec.leaf(MASK):
            seen[MASK] = np.asarray(observations[MASK] if mask is None else mask, bool)
        taken = by_name(spec.actions, actions, "actions")
        taken = {x.name: x.checked_batch(taken[x.name]) for x in spec.actions}
        self._decided = decision_columns(spec, seen, taken, self.decision)
        self._log.abandon(self._were_reset)  # Only now, since an outcome may follow a reset.
        self._were_reset = np.zeros(batch_size(taken), bool)
        return actions

    def reset(self, rows: Any = None) -> None:
        """These rows start new episodes, in the log too."""
        super().reset(rows)
        if rows is None:
            self._were_reset[:] = True
        elif np.size(rows) and not self._were_reset.all():
            self._were_reset[checked_rows(rows, len(self._were_reset))] = True

    def outcome(
        self, rewards: Any, terminated: Any, truncated: Any = False, next_observations: Any = None
    ) -> None:
        """One value for each row of the last batch. Rows that have ended start new episodes.

        `next_observations` lets a truncated episode's last step be learned from.
        """
        if (decided := self._decided) is None:
            raise InputError("There is no `act` for this `outcome`. Give one after each.")
        try:
            rewards, terminated, truncated = (
                np.broadcast_to(np.asarray(x, kind), len(decided["time"]))
                for x, kind in ((rewards, float), (terminated, bool), (truncated, bool))
            )
        except (ValueError, TypeError):
            raise InputError("An outcome has one reward and one flag for each row.") from None
        if not np.isfinite(rewards).all():
            raise InputError("A reward is NaN or infinity. Give a number, such as 0.")
        after = np.full(decided["observation"].shape, np.nan, np.float32)
        if next_observations is not None:
            after = joined(self._spec.inputs, self._leaves(next_observations))
        if len(after) != len(rewards):
            raise InputError("next_observations needs a row for each row of the last batch.")
        self._log.write(decided, rewards, terminated, truncated, after)
        self._decided = None
        self.reset(terminated | truncated)

    def close(self) -> None:
        """Write what is still waiting."""
        self._log.writer.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def _leaves(self, observations: Any) -> Observations:
        given = by_name(self._spec.inputs, observations, "observations")
        return {x.name: x.checked_batch(given[x.name]) for x in self._spec.inputs}
