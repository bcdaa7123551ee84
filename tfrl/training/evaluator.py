"""Evaluation during training: keeping the best weights and showing episodes."""

import logging
import math
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from tfrl.config.builder import Learner, build_policy, part_name
from tfrl.config.config import Config
from tfrl.core.env_spec import EnvConfig
from tfrl.core.errors import InputError
from tfrl.envs.build_games import probe
from tfrl.envs.games.batch import Games
from tfrl.evaluation.contestants import Contestant, RandomPlayer, Trained
from tfrl.evaluation.episodes import play_episodes
from tfrl.evaluation.playing import play
from tfrl.evaluation.results import Evaluation
from tfrl.evaluation.tables import DEFAULT_GAMES, OneSeat, copies_play_alike, open_table
from tfrl.evaluation.video import WindowClosed
from tfrl.experience.collector import Collector
from tfrl.experience.source import LocalSource, OverlappedSource, Source
from tfrl.options.commands import EpisodeOptions
from tfrl.runs import checkpoints
from tfrl.runs.directory import RunDirectory
from tfrl.runs.progress import Finding
from tfrl.system import seeds
from tfrl.system.activity import activity
from tfrl.training.allowance import Allowance
from tfrl.training.ladder import CLEAR_GAP, GAMES_FOR_EACH_OPPONENT, Ladder
from tfrl.training.limits import Prices, excesses, missed
from tfrl.training.publisher import Publisher
from tfrl.training.yardsticks import Yardsticks, tags_of

log = logging.getLogger(__name__)

_VIEW = (
    "frames", "image_size", "grayscale", "frame_stack", "channels",
    "action_mask", "lists", "pick", "other_choices", "seat_input",
)  # fmt: skip


class Evaluator:
    """It has environments and seeds of its own, so it never changes what is learned."""

    def __init__(
        self,
        run: RunDirectory,
        config: Config,
        learner: Learner,
        source: Source | None,
        should_stop: Callable[[], bool],
        allowance: Allowance,
        baseline: Contestant | None = None,
    ) -> None:
        self._run, self._config, self._learner, self._source = run, config, learner, source
        self._should_stop, self._has_played = should_stop, False
        self.allowance = allowance
        self._table: Games | None = None
        self.prices = Prices(config.run.limits)
        self._latest: Evaluation | None = None
        self.comparison: dict[str, Any] | None = None
        """Of the best checkpoint with the baseline."""
        self._ladder = Ladder() if run.spec.has_rivals else None
        collector = source.collector if isinstance(source, LocalSource) else None
        is_borrowed = config.env.single_instance and isinstance(collector, Collector)
        self.borrowed: Any = collector if is_borrowed else None
        """With --single-instance: whose environment to play in."""
        self._best_path = run.checkpoints / checkpoints.BEST
        best = checkpoints.read(self._best_path) if self._best_path.exists() else None
        if best is None and self._best_path.exists():
            self._best_path.replace(self._best_path.with_suffix(".damaged"))
        self._best = best.info if best else {}
        self._publisher = None
        if config.run.publish_to:
            self._publisher = Publisher(run, config, learner.policy, best.info if best else {})
        with self._own_globals():
            envs = [config.env, config.eval_env][: 1 + (config.eval_env != config.env)]
            alike = [copies_play_alike(run.spec, x, config.run.env_processes) for x in envs]
        # No more to a process than training has, in case the simulator allows no more.
        width = max(config.options.num_envs, 0 if config.run.env_processes else DEFAULT_GAMES)
        self._width = 1 if alike[-1] else width
        theirs = self._baseline_result(baseline) if baseline else None
        self._yardsticks = Yardsticks(run.spec, config.run, theirs, self._play)

    def evaluate(self, step: int) -> dict[str, float]:
        """Score the present weights, and keep them if they are the best. Empty if interrupted."""
        policies, options = [each.policy for each in self._learner.everyone], self._config.run
        self._open()
        self.allowance.begin()  # Starting processes is no part of what an evaluation costs.
        with self._own_globals():
            if self._ladder:
                scores = self._rated(step, policies, self._ladder)
                # Of rivals that the games cannot tell apart, the later has had more practice.
                if scores and scores["eval/rating"] >= self._ladder.peak - CLEAR_GAP:
                    self._keep(step, scores["eval/rating"])
                return scores
            episodes = self.allowance.episodes(step / self._config.options.num_envs)
            if self._best.get("episodes", episodes) != episodes:
                self._judge_the_best_again(episodes)
            result = self._latest = self._play(Trained(policies), episodes)
            scores, facts = self._judged(result)
            if result and options.limits:
                self.prices.hear(excesses(result, options.limits))
            if (score := scores.get(options.best_tag)) is not None:
                if self._is_best(score, facts.get("excess", 0)):
                    self._keep(step, score, **facts)
            elif scores:
                keys = [x.removeprefix("eval/info/") for x in scores if x.startswith("eval/info/")]
                log.warning(
                    "No evaluated episode ended with the --best-metric %s, so no best is kept. "
                    "Their info has: %s.", options.best_metric, ", ".join(keys) or "no numbers",
                )  # fmt: skip
            kept = self._best.get("baseline") or {}  # A resumed run may have another baseline.
            self.comparison = (
                kept if kept.get("name", "") == options.baseline else facts.get("baseline")
            )
        return scores

    def findings(self) -> list[Finding]:
        """How the best checkpoint stands beside the baseline, constant actions and the limits."""
        found = list(self._yardsticks.behind_baseline(self.comparison))
        # A single instance may be a real machine, which must not be held at its bounds.
        if self._latest and self._best and not self._config.env.single_instance:
            if self.allowance.affords_constants:
                with self._own_globals(), activity("trying constant actions"):
                    self.allowance.begin()
                    found += self._yardsticks.behind_constant(self._latest, self._best["score"])
            else:
                log.info("--minutes leaves no time to compare the policy with constant actions.")
        if faults := self._best.get("limits_missed"):
            remedy = "Train for longer, or loosen it. Exporting it needs --force."
            found.append(Finding("limit_missed", f"No checkpoint kept {faults}. {remedy}"))
        return found

    def state(self) -> dict[str, Any]:
        """Its own parts of a checkpoint."""
        parts = {"ladder": self._ladder, "prices": self._config.run.limits and self.prices}
        return {name: x for name, x in parts.items() if x}

    def restore(self, saved: checkpoints.Checkpoint | None) -> None:
        if saved:
            saved.restore(self.state())

    def show(self, step: int, record: bool, watch: bool) -> None:
        video = str(self._run.videos / f"step-{step:012d}.mp4") if record else None
        options = EpisodeOptions(
            episodes=1, seed=self._config.seed + step, video=video, render=watch
        )
        with self._own_globals(), suppress(WindowClosed):
            policy, env = Trained([self._learner.policy]), self._config.eval_env
            play(policy, self._run.spec, env, options, should_stop=self._should_stop)

    def close(self) -> None:
        if self._table and not self.borrowed:
            self._table.close()

    def _open(self) -> Games:
        config = self._config
        if self.borrowed:
            self._table = OneSeat(self.borrowed.envs)
        if not self._table:
            size = min(self._rated_games if self._ladder else config.run.eval_episodes, self._width)
            with self._own_globals():
                self._table = open_table(
                    self._run.spec, config.eval_env, size, None, config.run.env_processes
                )
        return self._table

    def _play(
        self, contestant: Contestant, episodes: int, key: int = 0, **settings: Any
    ) -> Evaluation | None:
        """On the same seeds each time, so that scores compare. None if it was cut short."""
        result = self._play_at(self._open(), contestant, episodes, key, **settings)
        return result if len(result.returns) == episodes else None

    def _play_at(
        self, table: Games, contestant: Contestant, episodes: int, key: int = 0, **settings: Any
    ) -> Evaluation:
        result = play_episodes(
            table, contestant, self._config.eval_env.id, episodes, self._config.seed + key,
            should_stop=lambda: self._should_stop() or self.allowance.is_overdue, **settings,
        )  # fmt: skip
        self.allowance.count(result)
        if self.borrowed:
            self.borrowed.restart()
        if result.returns and not self._has_played:
            self._has_played = True
            result.note_repeats()
        return result

    def _judged(self, result: Evaluation | None) -> tuple[dict[str, float], dict[str, Any]]:
        """Its scores by their tags, and the facts that the best checkpoint keeps."""
        if result is None:
            return {}, {}
        scores, limits = _scores_of(result), self._config.run.limits
        facts: dict[str, Any] = {"episodes": len(result.returns)}
        if comparison := self._yardsticks.compare(result):
            facts["baseline"] = comparison
            scores |= tags_of(comparison)
        if limits:
            sizes = [abs(x.bound) or 1 for x in limits]
            facts["excess"] = float((excesses(result, limits).clip(0, 1e30) / sizes).sum())
            facts["limits_missed"] = missed(result, limits)
        return scores, facts

    def _judge_the_best_again(self, episodes: int) -> None:
        """A resume has changed the episodes of evaluation, so its score no longer compares."""
        if not (best := checkpoints.read(self._best_path)):
            return
        best.restore({part_name("policy", n): x.model for n, x in enumerate(self._earlier_self)})
        scores, facts = self._judged(self._play(Trained(self._earlier_self), episodes))
        if (score := scores.get(self._config.run.best_tag)) is not None:
            self._best = best.info = best.info | facts | {"score": score}
            best.write_again()
        if self._publisher:
            self._publisher.knows_its_scores = False
        self.allowance.begin()

    def _baseline_result(self, baseline: Contestant) -> Evaluation | None:
        config, env = self._config, env_for_baseline(self._config, baseline)
        with self._own_globals(), activity("playing the baseline"), ExitStack() as stack:
            if env == config.eval_env:
                table = self._open()
            else:
                table = stack.enter_context(closing(open_table(probe(env), env, 1)))
            self.allowance.begin()
            enough, most = self.allowance.is_enough_of_the_baseline, config.run.eval_episodes
            result = self._play_at(table, baseline, most, has_enough=enough)
        if not result.returns and self.allowance.is_overdue:
            log.warning("The baseline was given up, since it takes too much of --minutes.")
        return result if result.returns else None

    @property
    def _rated_games(self) -> int:
        seats = len(self._run.spec.game.seats) if self._run.spec.game else 1
        games = max(self._config.run.eval_episodes, GAMES_FOR_EACH_OPPONENT)
        return math.ceil(games / seats) * seats

    def _rated(self, step: int, policies: list[Any], ladder: Ladder) -> dict[str, float]:
        """Against a random player and each earlier self. These weights then join the ladder."""
        config, episodes = self._config, self._rated_games
        played = [
            self._play(self._contestant(policies, 0), episodes, opponent=RandomPlayer(config.seed))
        ]
        for rung in ladder.rungs:
            weights = iter(rung.weights)
            for policy in self._earlier_self:
                policy.model.set_weights([next(weights) for _ in policy.model.weights])
            opponent = self._contestant(self._earlier_self, rung.step)
            played.append(
                self._play(self._contestant(policies, 0), episodes, rung.step, opponent=opponent)
            )
        if len(results := [x for x in played if x]) < len(played):
            return {}
        own_weights = [x for each in policies for x in each.model.get_weights()]
        scores = {"eval/rating": ladder.rate(step, [x.margins for x in results], own_weights)}
        if results[0].share is not None:
            scores["eval/share_against_random"] = results[0].share
        return _scores_of(results[0]) | scores

    def _is_best(self, score: float, excess: float) -> bool:
        """One that keeps its limits beats any that does not."""
        if not self._best:
            return True
        if excess != (least := self._best.get("excess", 0)):
            return bool(excess < least)
        return not self._config.run.is_better(self._best["score"], score)

    @cached_property
    def _earlier_self(self) -> list[Any]:
        return [build_policy(self._config, x) for x in self._run.spec.groups]

    def _contestant(self, policies: list[Any], key: int) -> Trained:
        for group, policy in enumerate(policies):
            policy.rng = seeds.generator(self._config.seed, seeds.Purpose.PLAYING, key, group)
        return Trained(policies, sample=True)  # Greedy rivals would play one game again and again.

    def _own_globals(self) -> AbstractContextManager[None]:
        if isinstance(self._source, OverlappedSource):
            self._source.wait()  # Its environments may be drawing from the global generators.
        return seeds.own_globals(self._config.seed, seeds.Purpose.EVALUATING)

    def _keep(self, step: int, score: float, **facts: Any) -> None:
        self._best = info = {"step": step, "score": score, **facts, **self._learner.value_scales()}
        if self._publisher:
            if not facts.get("limits_missed"):
                self._publisher.offer(step, score, self._score_of)
            info |= self._publisher.record()
        checkpoints.write(self._best_path, checkpoints.networks(self._learner.state()), info)

    def _score_of(self, policy: Any) -> float | None:
        self.allowance.restart_clock()
        result = self._play(Trained([policy]), self.allowance.episodes(0))
        options = self._config.run
        if result and policy.description.breaks_a_new_limit(options.limits, result.info):
            return -math.inf if options.best_is == "highest" else math.inf
        return _scores_of(result).get(options.best_tag)


def env_for_baseline(config: Config, baseline: Contestant) -> EnvConfig:
    """It sees the task as it does in `eval`, without this policy's stacked or scaled frames."""
    own, names = baseline.trained_on or EnvConfig(""), _VIEW if baseline.trained_on else _VIEW[:5]
    env = replace(config.eval_env, **{name: getattr(own, name) for name in names})
    if env != config.eval_env and env.single_instance:
        raise InputError("With --single-instance, --baseline must see what the policy sees.")
    return env


def _scores_of(result: Evaluation | None) -> dict[str, float]:
    """By their tags."""
    if result is None:
        return {}
    return {
        "eval/return_mean": result.mean_return,
        "eval/return_min": min(result.returns),
        "eval/return_max": max(result.returns),
        "eval/length_mean": sum(result.lengths) / len(result.lengths),
        "eval/episodes_cut": result.cut,
        **{f"eval/info/{key}": mean for key, mean in result.info.items()},
        **({} if result.success_rate is None else {"eval/success_rate": result.success_rate}),
    }
