"""A run's chores, as small parts that the trainer calls in order around each update."""

import logging
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tfrl.config.builder import Learner
from tfrl.config.config import Config
from tfrl.experience.rollout import Rollout
from tfrl.runs import checkpoints
from tfrl.runs.directory import RunDirectory
from tfrl.runs.progress import Counters, Finding
from tfrl.system.activity import activity
from tfrl.training.budget import Budget
from tfrl.training.calls import Calls
from tfrl.training.evaluator import Evaluator
from tfrl.training.findings import History, diagnose

if TYPE_CHECKING:
    from tfrl.training.reporting.recorder import Recorder

log = logging.getLogger(__name__)


@dataclass
class RunState:
    """What the callbacks share."""

    config: Config
    learner: Learner
    counters: Counters
    budget: Budget
    history: History
    calls: Calls
    is_concluded: bool
    """Whether the run has ended, and its final weights have been evaluated."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Of the last update, and what followed it."""
    new_steps: int = 0

    def crossed(self, every: int) -> bool:
        """Whether the last update passed a multiple of `every`."""
        return bool(every) and self.counters.step % every < self.new_steps


class Callback:
    def before_update(self) -> None:
        pass

    def on_update(self, rollout: Rollout | None) -> None:
        """Before the caller hears of the update. With --logs, there is no rollout."""

    def on_continue(self) -> None:
        """After the caller has heard, if the run goes on."""

    def on_end(self) -> None:
        """Unless the run was interrupted."""

    def flush(self) -> None:
        """Put what is held in memory on disk: at the end, or after a failure."""


@dataclass
class Evaluation(Callback):
    run: RunState
    evaluator: Evaluator
    recorder: "Recorder"

    def on_update(self, rollout: Rollout | None) -> None:
        run, options = self.run, self.run.config.run
        run.history.verdicts = []
        step, allowance = run.counters.step, self.evaluator.allowance
        if rollout:
            allowance.hear(rollout.episode_lengths)
        is_due = allowance.is_due(
            step / run.budget.total_steps, run.crossed(options.eval_gap(step))
        )
        if is_due or run.budget.can_extend:
            self.evaluate()
        record, watch = run.crossed(options.video_every), run.crossed(options.watch_every)
        if record or watch:
            self.evaluator.show(run.counters.step, record, watch)

    def on_end(self) -> None:
        if "eval/return_mean" not in self.run.metrics:
            self.evaluate()
        self.run.history.verdicts = self.evaluator.findings()

    def evaluate(self) -> None:
        run = self.run
        if not run.config.run.evaluates or (allowance := self.evaluator.allowance).is_given_up:
            return
        allowance.begin()
        scores = {}
        if not allowance.is_overdue:
            with activity("evaluating"):
                scores = self.evaluator.evaluate(run.counters.step)
        if not scores and allowance.is_overdue:
            allowance.is_given_up = True
            log.warning(
                "Evaluation was given up at step %s, since it takes too much of --minutes. No "
                "later weights can become the best. To judge the last ones afterwards, use "
                "`tfrl eval RUN --checkpoint latest`.", f"{run.counters.step:,}",
            )  # fmt: skip
        allowance.end()
        if scores:
            run.metrics |= scores
            run.history.baseline = self.evaluator.comparison
            score = scores.get("eval/rating", scores["eval/return_mean"])
            run.history.evaluations.append((run.counters.step, score))
            self.recorder.interval.note(scores)


@dataclass
class Diagnosis(Callback):
    """Names each fault once while the run's second half goes on, and all that stand at its end."""

    run: RunState
    directory: RunDirectory
    _said: set[str] = field(default_factory=set)

    def on_update(self, rollout: Rollout | None) -> None:
        if rollout:
            self.run.history.add(self.run.counters.step, self.run.budget.total_steps, rollout)
        if self.run.budget.can_extend:
            self._go_on_if_worthwhile()

    def _go_on_if_worthwhile(self) -> None:
        budget, options = self.run.budget, self.run.config.run
        names = {finding.name for finding in self.findings()}
        if names == {"still_improving"} or (names <= {"too_short"} and options.stop_at is not None):
            budget.extend()
            log.info(
                "It %s, so it goes on to %s steps, and to %s at most. Ctrl-C saves and stops.",
                "is still improving" if "still_improving" in names else "has not reached its goal",
                f"{budget.total_steps:,}", f"{options.extend * (options.steps or 0):,}",
            )  # fmt: skip

    def on_continue(self) -> None:
        step, total = self.run.counters.step, self.run.budget.total_steps
        if 2 * step >= total and self.run.crossed(max(1, total // 10)):
            for finding in self.findings():
                if finding.name not in self._said:
                    self._said.add(finding.name)
                    log.warning("So far: %s", finding.message)

    def on_end(self) -> None:
        for finding in self.findings():
            level = logging.INFO if finding.name == "too_short" else logging.WARNING
            log.log(level, "%s", finding.message)

    def findings(self) -> list[Finding]:
        run = self.run
        path, has_rivals = self.directory.path, self.directory.spec.has_rivals
        return diagnose(
            run.history, run.config, run.counters, path, run.budget.is_spent, has_rivals
        )


@dataclass
class Logging(Callback):
    run: RunState
    recorder: "Recorder"

    def on_update(self, rollout: Rollout | None) -> None:
        self.run.metrics |= self.recorder.add(self.run.new_steps, rollout, self.run.metrics)

    def on_continue(self) -> None:
        options, total = self.run.config.run, self.run.budget.total_steps
        # A total that follows the clock wavers, so it is rounded.
        total = 2 ** total.bit_length() if options.minutes else total
        every = options.log_every or min(10_000, max(1, total // 100))
        gaps = every, options.eval_gap(self.run.counters.step), options.checkpoint_every
        if any(map(self.run.crossed, gaps)):
            self.flush()

    def flush(self) -> None:
        self.recorder.write(self.run.counters, self.run.budget.seconds, self.run.is_concluded)


@dataclass
class Checkpointing(Callback):
    run: RunState
    directory: RunDirectory
    evaluator: Evaluator

    def on_continue(self) -> None:
        if self.run.crossed(self.run.config.run.checkpoint_every):
            self.flush()

    def flush(self) -> None:
        run, options = self.run, self.run.config.run
        parts = run.learner.state() | self.evaluator.state()
        parts |= {"calls": run.calls} if run.calls else {}
        parts = parts if options.save_replay else checkpoints.without_replay(parts)
        info = run.counters.to_json() | {
            "concluded": run.is_concluded,
            **run.budget.state(),
            "allowance": self.evaluator.allowance.state(),
            "random_state": run.learner.rng.bit_generator.state,
            "history": vars(run.history),
            **run.learner.value_scales(),
        }
        checkpoints.save(self.directory.checkpoints, parts, info, options.keep_checkpoints)
