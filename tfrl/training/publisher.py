"""--publish-to: shipping each new best policy that beats the live one, and pruning its own."""

import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfrl.config.config import Config
from tfrl.core.policy import Policy
from tfrl.exporting.checksums import checksums
from tfrl.exporting.labels import read_labels, seconds_since_labelled
from tfrl.exporting.versions import locked
from tfrl.options.commands import RollbackOptions
from tfrl.runs.directory import RunDirectory
from tfrl.system.files import STAGING_PREFIX, remove

if TYPE_CHECKING:
    from tfrl.networks.policy import LivePolicy

log = logging.getLogger(__name__)


def check_callers_keep_working(config: Config, policy: "LivePolicy") -> None:
    from tfrl.exporting import admission, releases, saved_model  # They import TensorFlow.

    remedy = "replace it with `tfrl export --force` first"
    if live := releases.live_version(Path(str(config.run.publish_to)), remedy):
        admission.admit(policy, saved_model.describe(policy, config, "", 0, None), live, remedy)


class Publisher:
    def __init__(
        self, run: RunDirectory, config: Config, policy: "LivePolicy", recorded: dict[str, Any]
    ) -> None:
        self._run, self._config, self._policy = run, config, policy
        self._folder = Path(str(config.run.publish_to))
        # A copy of a run has the same id and the same record, but what that lists is not its own.
        self._home = str(run.path.resolve())
        is_mine = recorded.get("published_by") == self._home
        self._published: dict[str, Any] = recorded["published"] if is_mine else {}
        self._rival: tuple[Any, float | None] = (None, None)
        self.knows_its_scores = True
        """False once evaluation plays other episodes than it did for its earlier versions."""

    def record(self) -> dict[str, Any]:
        """For the best checkpoint: each version that this run shipped, with its checksums."""
        return {"published_by": self._home, "published": self._published}

    def offer(self, step: int, score: float, score_of: Callable[[Policy], float | None]) -> None:
        from tfrl.exporting import admission, releases, saved_model

        def contest(live: Any) -> admission.Scores:
            """Another's policy is played on this run's seeds, since its score is from others."""
            if self._rival[0] != (stamp := (live.path, live.path.stat().st_mtime_ns)):
                is_mine = self.knows_its_scores and self._is_mine(live.path)
                self._rival = stamp, live.description.score if is_mine else score_of(live)
            return [score], [] if self._rival[1] is None else [self._rival[1]]

        description = saved_model.describe(self._policy, self._config, self._run.id, step, score)
        remedy = "stop what else exports there"
        try:
            path = releases.release(self._policy, description, self._folder, remedy, contest, True)
        except admission.Outscored as reason:
            log.info("Not published. %s", reason)
            return
        log.info("Published the policy of step %s as %s.", f"{step:,}", path)
        self._published[str(path)] = checksums(path)
        with locked(self._folder):
            self._prune()

    def _prune(self) -> None:
        if seconds_since_labelled(self._folder) < RollbackOptions().wait:
            return
        for old in list(self._published)[: -self._config.run.keep_versions]:
            if Path(old).name in map(str, read_labels(self._folder).values()):
                continue
            if self._is_mine(Path(old)):  # In one step, so that a kill leaves no half of it.
                remove(Path(old).rename(self._folder / f"{STAGING_PREFIX}pruned"))
            del self._published[old]

    def _is_mine(self, version: Path) -> bool:
        with suppress(OSError):
            return version.parent == self._folder and self._published.get(
                str(version)
            ) == checksums(version)
        return False
