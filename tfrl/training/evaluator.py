"""Evaluation during training: keeping the best weights and showing episodes."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from tfrl.config.builder import Learner
from tfrl.config.config import Config
from tfrl.core.policy import Policy
from tfrl.envs.batch import EnvBatch
from tfrl.envs.build import build_envs
from tfrl.evaluation.episodes import DEFAULT_GAMES, Evaluation, evaluate_policy, play_episodes
from tfrl.evaluation.video import WindowClosed
from tfrl.experience.collector import Collector
from tfrl.experience.source import LocalSource, OverlappedSource, Source
from tfrl.runs import checkpoints
from tfrl.runs.directory import RunDirectory
from tfrl.system import runtime, seeds
from tfrl.training.publisher import Publisher

log = logging.getLogger(__name__)


class Evaluator:
    """It has environments and seeds of its own, so it never changes what is learned."""

    def __init__(
        self,
        run: RunDirectory,
        config: Config,
        learner: Learner,
        source: Source | None,
        should_stop: Callable[[], bool],
    ) -> None:
        self._run = run
        self._config = config
        self._learner = learner
        self._should_stop = should_stop
        self._envs: EnvBatch | None = None
        self._source, self._best_tag = source, config.run.best_tag
        collector = source.collector if isinstance(source, LocalSource) else None
        is_borrowed = config.env.single_instance and isinstance(collector, Collector)
        self.borrowed: Any = collector if is_borrowed else None
        """With --single-instance: whose environment to play in."""
        self._best_path = run.checkpoints / checkpoints.BEST
        best = checkpoints.read(self._best_path) if self._best_path.exists() else None
        if best is None and self._best_path.exists():
            self._best_path.replace(self._best_path.with_suffix(".damaged"))
        self.best_score: float | None = best.info["score"] if best else None
        self._publisher = None
        if config.run.publish_to:
            self._publisher = Publisher(run, config, learner.policy, best.info if best else {})

    def evaluate(self, step: int) -> dict[str, float]:
        """Score the present weights, and keep them if they are the best. Empty if interrupted."""
        with self._own_globals():
            return self._evaluate(step)

    def _evaluate(self, step: int) -> dict[str, float]:
        scores, options = self._scores(self._learner.policy), self._config.run
        score = scores.get(self._best_tag)
        if scores and score is None:
            keys = [
                tag.removeprefix("eval/info/") for tag in scores if tag.startswith("eval/info/")
            ]
            log.warning(
                "No evaluated episode ended with the --best-metric %s, so no best is kept. Their "
                "info has: %s.", options.best_metric, ", ".join(keys) or "no numbers",
            )  # fmt: skip
        if score is not None and self._is_best(score):
            self._keep(step, score)
        return scores

    def _is_best(self, score: float) -> bool:
        return self.best_score is None or not self._config.run.is_better(self.best_score, score)

    def _scores(self, policy: Policy) -> dict[str, float]:
        """Play the same seeds each time, so that scores compare."""
        config, episodes = self._config, self._config.run.eval_episodes
        if self._envs is None and not self.borrowed:
            threads, processes = config.run.threads or runtime.cpu_count(), config.run.env_processes
            # No more to a process than training has, in case the simulator allows no more.
            games = min(episodes, max(config.options.num_envs, 0 if processes else DEFAULT_GAMES))
            self._envs = build_envs(
                config.eval_env, games, pausable=True, threads=threads, processes=processes
            )
        envs = self.borrowed.envs if self.borrowed else self._envs
        assert envs is not None
        result = play_episodes(
            policy, envs, config.eval_env.id, episodes, config.seed,
            should_stop=self._should_stop,
        )  # fmt: skip
        if self.borrowed:
            self.borrowed.restart()
        return scores_of(result, episodes)

    def state(self) -> dict[str, Any]:
        """Its own parts of a checkpoint."""
        return {}

    def restore(self, saved: checkpoints.Checkpoint | None) -> None:
        if saved:
            saved.restore(self.state())

    def show(self, step: int, record: bool, watch: bool) -> None:
        config = self._config
        with self._own_globals(), suppress(WindowClosed):
            evaluate_policy(
                self._learner.policy, self._run.spec, config.eval_env, 1, config.seed + step,
                video=self._run.videos / f"step-{step:012d}.mp4" if record else None,
                render=watch, should_stop=self._should_stop,
            )  # fmt: skip

    def close(self) -> None:
        if self._envs:
            self._envs.close()

    def _own_globals(self) -> AbstractContextManager[None]:
        if isinstance(self._source, OverlappedSource):
            self._source.wait()  # Its environments may be drawing from the global generators.
        return seeds.own_globals(self._config.seed, seeds.Purpose.EVALUATING)

    def _keep(self, step: int, score: float) -> None:
        self.best_score = score
        info = {"step": step, "score": score, **self._learner.value_scales()}
        if self._publisher:
            self._publisher.offer(step, score, self._score_of)
            info |= self._publisher.record()
        checkpoints.write(self._best_path, checkpoints.networks(self._learner.state()), info)

    def _score_of(self, policy: Policy) -> float | None:
        return self._scores(policy).get(self._config.run.best_tag)


def scores_of(result: Evaluation, episodes: int) -> dict[str, float]:
    """By their tags. There are none if play was interrupted."""
    if len(result.returns) < episodes:
        return {}
    if result.cut:
        log.warning("Evaluation cut %d of %d episodes that did not end.", result.cut, episodes)
    return {
        "eval/return_mean": result.mean_return,
        "eval/return_min": min(result.returns),
        "eval/return_max": max(result.returns),
        "eval/length_mean": sum(result.lengths) / episodes,
        "eval/episodes_cut": result.cut,
        **{f"eval/info/{key}": mean for key, mean in result.info.items()},
        **({} if result.success_rate is None else {"eval/success_rate": result.success_rate}),
    }
