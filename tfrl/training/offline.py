"""Learning from --logs: they fill replay once, and each step of the run is one update."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfrl.config.config import Config
from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError
from tfrl.datasets.episodes import Episodes
from tfrl.datasets.reading import read_logs
from tfrl.experience.rollout import Request, Rollout
from tfrl.training.checks import check_run

log = logging.getLogger(__name__)

_FEWEST_TO_SHARE = 40


def with_logs(config: Config, stored: EnvSpec | None) -> tuple[Config, EnvSpec, Episodes]:
    """Read them, in the environment's spaces if there is one, and hold some out for `estimate`."""
    spec, run = check_run(config, stored) if config.env_id else stored, config.run
    if spec is None and (config.env.lists or config.env.pick):
        raise InputError("--list and --pick need the environment. Name it beside --logs.")
    spec, episodes = read_logs(Path(str(run.logs)), spec, run.column)
    if spec.game:
        raise InputError(f"{run.logs} is of a game of several agents, which logs cannot teach.")
    if not episodes.transitions:
        raise InputError(
            f"No step of {run.logs} has a next one, or is terminated. If each decision stands "
            "alone, set the column terminated to true."
        )
    if run.holdout is not None and run.holdout_key is None:
        # Runs on one log hold out the same episodes, and other logs draw afresh.
        key, share = episodes.key(), run.holdout
        run = run.model_copy(
            update={"holdout_key": key, "holdout": share * (len(episodes) >= _FEWEST_TO_SHARE)}
        )
    if run.holdout and not (held := episodes.held_out(run.holdout_key or 0, run.holdout)).all():
        log.info("%s episodes are held out, for `tfrl estimate`.", f"{held.sum():,}")
        episodes = episodes.where(~held)
    # An episode's first observation takes room too.
    count = episodes.transitions + len(episodes) * spec.frame_stack
    size = max(getattr(config.options, "replay_size", 0), count)
    options = config.options.model_copy(update={"replay_size": size})
    seen: dict[str, Any] = {"action_mask": spec.leaf(MASK) is not None}
    seen |= {"frame_stack": spec.frame_stack} if spec.frame_stack > 1 else {}
    environment = config.environment.model_copy(update=seen)
    config = replace(config, run=run, options=options, environment=environment)
    return config.for_spec(spec), spec, episodes


class LogSource:
    """The logs, unless replay holds them already; and from then on no new steps."""

    def __init__(self, agent: Any, episodes: Episodes | None) -> None:
        self._rollout = episodes.rollout(agent.policy.rows_of) if episodes else None
        self._nothing = Rollout.of_nothing(updates=agent.replay.burst)

    def collect(self, request: Request) -> Rollout:
        rollout, self._rollout = self._rollout or self._nothing, None
        return replace(rollout, updates=self._nothing.updates)

    def learned(self, step: int) -> dict[str, float]:
        return {}

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        raise InputError("This run has no environments, since it learns from logs.")

    def close(self, finished: bool) -> None:
        pass
