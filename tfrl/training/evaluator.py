"""Evaluation during training: keeping the best weights, publishing them, and showing episodes."""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tfrl import runtime
from tfrl.assembly import Built
from tfrl.config.config import Config
from tfrl.envs.batch import EnvBatch
from tfrl.envs.build import build_envs
from tfrl.evaluation.episodes import DEFAULT_GAMES, evaluate_policy, play_episodes
from tfrl.evaluation.video import WindowClosed
from tfrl.experience.collector import Collector
from tfrl.runs import checkpoints
from tfrl.runs.directory import RunDirectory

log = logging.getLogger(__name__)


class Evaluator:
    """It has environments and seeds of its own, so it never changes what is learned."""

    def __init__(
        self, run: RunDirectory, config: Config, learner: Built, should_stop: Callable[[], bool]
    ) -> None:
        self._run = run
        self._config = config
        self._learner = learner
        self._should_stop = should_stop
        self._envs: EnvBatch | None = None
        self.borrowed: Collector | None = None
        """With --single-instance: whose environment to play in."""
        self._best_path = run.checkpoints / checkpoints.BEST
        best = checkpoints.read(self._best_path) if self._best_path.exists() else None
        self.best_score: float | None = best.info["score"] if best else None
        self._published: list[str] = best.info["published"] if best else []

    def evaluate(self, step: int) -> dict[str, float]:
        """Play the same seeds each time, so that scores compare. Empty if interrupted."""
        config, episodes = self._config, self._config.run.eval_episodes
        if self._envs is None and not self.borrowed:
            threads, processes = config.run.threads or runtime.cpu_count(), config.run.env_processes
            # No more to a process than training has, in case the simulator allows no more.
            games = min(episodes, config.options.num_envs if processes else DEFAULT_GAMES)
            self._envs = build_envs(
                config.env, games, pausable=True, threads=threads, processes=processes
            )
        envs = self.borrowed.envs if self.borrowed else self._envs
        assert envs is not None
        result = play_episodes(
            self._learner.policy, envs, config.env_id, episodes, config.seed,
            should_stop=self._should_stop,
        )  # fmt: skip
        if self.borrowed:
            self.borrowed.restart()
        if len(result.returns) < episodes:
            return {}
        if result.cut:
            log.warning("Evaluation cut %d of %d episodes that did not end.", result.cut, episodes)
        scores = {
            "eval/return_mean": result.mean_return,
            "eval/return_min": min(result.returns),
            "eval/return_max": max(result.returns),
            "eval/length_mean": sum(result.lengths) / episodes,
            "eval/episodes_cut": result.cut,
            **{f"eval/info/{key}": mean for key, mean in result.info.items()},
            **({} if result.success_rate is None else {"eval/success_rate": result.success_rate}),
        }
        score = scores.get(config.run.best_tag)
        if score is None:
            log.warning(
                "No evaluated episode ended with the --best-metric %s, so no best is kept. Their "
                "info has: %s.", config.run.best_metric, ", ".join(result.info) or "no numbers",
            )  # fmt: skip
        elif self.best_score is None or not config.run.is_better(self.best_score, score):
            self._keep(step, score)
        return scores

    def show(self, step: int, record: bool, watch: bool) -> None:
        with suppress(WindowClosed):
            evaluate_policy(
                self._learner.policy, self._run.spec, self._config.env, 1, self._config.seed + step,
                video=self._run.videos / f"step-{step:012d}.mp4" if record else None,
                render=watch, should_stop=self._should_stop,
            )  # fmt: skip

    def close(self) -> None:
        if self._envs:
            self._envs.close()

    def _keep(self, step: int, score: float) -> None:
        self.best_score = score
        if self._config.run.publish_to:
            self._publish(step, Path(self._config.run.publish_to))
        info = {"step": step, "score": score, "published": self._published}
        checkpoints.write(self._best_path, checkpoints.networks(self._learner.agent.state()), info)

    def _publish(self, step: int, folder: Path) -> None:
        from tfrl.exporting.saved_model import export_policy

        config = self._config
        path = export_policy(self._learner.policy, config.agent, config.env, step, folder)
        log.info("Published the policy of step %s as %s.", f"{step:,}", path)
        # Only this run's own versions are pruned: the folder may hold others.
        self._published.append(str(path))
        while len(self._published) > config.run.keep_versions:
            old = Path(self._published.pop(0))
            if old.parent == folder and old != path:
                shutil.rmtree(old, ignore_errors=True)
