"""A run in motion: it opens what the run needs, and calls the callbacks around each update."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from tfrl.config.builder import build_agent
from tfrl.config.config import Config
from tfrl.config.network_files import with_files
from tfrl.core.array_spec import SEAT
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import listed
from tfrl.datasets.reading import read_episodes
from tfrl.envs.process_batch import ProcessDied, started_early
from tfrl.experience.source import Source
from tfrl.exporting.entrants import entrant
from tfrl.runs import checkpoints
from tfrl.runs.directory import RunDirectory
from tfrl.runs.progress import Counters, Progress
from tfrl.system import seeds
from tfrl.training import checks, offline, restoring
from tfrl.training.allowance import Allowance
from tfrl.training.budget import Budget, now
from tfrl.training.callbacks import (
    Callback,
    Checkpointing,
    Diagnosis,
    Evaluation,
    Logging,
    RunState,
)
from tfrl.training.calls import Calls
from tfrl.training.evaluator import Evaluator, env_for_baseline
from tfrl.training.findings import History
from tfrl.training.interrupts import Interrupts
from tfrl.training.loop import updates
from tfrl.training.own_networks import keep_networks, with_networks_of
from tfrl.training.publisher import check_callers_keep_working
from tfrl.training.reporting.metrics import Speedometer
from tfrl.training.sources import begin_shards, open_goals, open_source

log = logging.getLogger(__name__)


class Trainer:
    def __init__(
        self,
        config: Config,
        path: Path,
        existing: RunDirectory | None,
        stack: ExitStack,
        planning_seconds: float = 0,
    ) -> None:
        """Open everything, for `stack` to close. A new directory comes after every check."""
        began = now() - planning_seconds
        stack.enter_context(seeds.own_globals(config.seed))
        if existing:
            stack.callback(existing.lock().release)
        stored, logged = restoring.stored_spec(config, existing), None
        config = config.for_spec(stored)
        if config.run.logs and not existing:
            config, stored, logged = offline.with_logs(config, stored)
        spec, saved = checks.check_run(config, stored), None
        checks.check_statistics(config, spec, resumed=bool(existing))
        checks.warn_of_idle_options(config, spec)
        goals = open_goals(config, spec, stack)
        if existing:
            checks.check_same_spaces(existing, config, spec)
            saved = checkpoints.latest(existing.checkpoints)
        info = saved.info if saved else {}
        counters, seconds = (
            Counters.from_json(info) if saved else Counters(),
            info.get("seconds", 0),
        )
        budget, step = Budget(config.run, counters, info), counters.step
        run_id = existing.id if existing else uuid.uuid4().hex
        checks.check_store(config, run_id)
        seeds.seed_globals(seeds.generator(config.seed, seeds.Purpose.GLOBALS, step))
        # A run can be interrupted after its last update and before its last evaluation.
        is_over = budget.is_spent and info.get("concluded", False)
        if existing:
            restoring.check_new_total(existing, config, step, seconds, is_over)
        episodes = None
        if config.run.demonstrations and step <= config.run.hold_steps + config.run.imitation_steps:
            _, episodes = read_episodes(Path(config.run.demonstrations), spec, config.run.column)
        collects = not (is_over or config.run.logs)
        is_local = collects and not (config.run.workers or config.run.ray or config.run.store)
        processes = min(config.run.env_processes, config.options.num_envs) * is_local
        stack.enter_context(started_early(processes))
        shards = begin_shards(config, spec, step) if collects else ()

        config = with_files(config, existing.path if existing else None, len(spec.groups))
        learner = build_agent(config, spec)
        from tfrl.exporting.saved_model import describe
        from tfrl.training.imitation import Imitation
        from tfrl.training.reporting.recorder import (
            Recorder,  # These import TensorFlow, now configured.
        )

        restoring.load_state(learner, config, spec, saved)
        if config.options.has_own_network and not existing:
            config = with_networks_of(learner, config)
        checks.warn_of_unseen_gpu(config, spec)
        checks.connect_parts(learner.agent, config, goals)
        if config.run.publish_to and not is_over:
            check_callers_keep_working(config, learner.policy)
        # Formats 1 and 2 kept no history, so nothing says that such a run was never paid.
        history = History(**info.get("history", {"has_reward": step > 0}))
        calls = Calls(run_id)
        calls.set_state(saved.parts.get("calls", {}) if saved else {})
        self.run = run = RunState(config, learner, counters, budget, history, calls, is_over)
        imitation = [Imitation(run, episodes)] if episodes else []
        if imitation and not saved:
            history.imitation = imitation[0].pretrain()
        baseline = entrant(config.run.baseline, config.seed) if config.run.baseline else None
        if baseline:
            env_for_baseline(config, baseline)  # It may refuse, before there is a directory.
        self.finished = False
        self.source: Source | None = None
        if config.run.logs and not is_over:
            is_filled = len(learner.state()["replay"])
            logged = None if is_filled else logged or offline.with_logs(config, spec)[2]
            self.source = offline.LogSource(learner.agent, logged)
        if collects:
            self.source = source = open_source(config, spec, learner, run_id, step, shards)
            stack.callback(lambda: source.close(self.finished))
            calls.repeat(source)

        self.interrupts = interrupts = stack.enter_context(Interrupts())
        self._directory = directory = existing or RunDirectory.create(path, config, spec, run_id)
        if existing:
            directory.write_config(config)
        else:
            stack.callback(directory.lock().release)
            keep_networks(directory, config)
        _announce(config, spec, path, step, resumed=bool(existing))
        log.info("The policy: %s.", learner.agent.policy.outline)

        self.recorder = stack.enter_context(closing(Recorder(directory, config, learner, step)))
        allowance = Allowance(config.run, budget, info.get("allowance", {}))
        budget.start_clock(seconds)
        evaluator = Evaluator(
            directory,
            config,
            learner,
            self.source,
            lambda: interrupts.requested,
            allowance,
            baseline,
        )
        self._prices = evaluator.prices
        evaluator.restore(saved)
        evaluation = Evaluation(run, stack.enter_context(closing(evaluator)), self.recorder)
        logs, checkpointing = Logging(run, self.recorder), Checkpointing(run, directory, evaluator)
        self._diagnosis = Diagnosis(run, directory)
        self._callbacks: list[Callback]
        self._callbacks = [*imitation, logs, evaluation, self._diagnosis, checkpointing]
        self._speed = Speedometer()
        for each in learner.everyone:
            each.policy.description = describe(each.policy, config, run_id, step, None)
        budget.start_clock(seconds, start_up=now() - began)
        if config.run.evaluates and not baseline:
            stack.enter_context(started_early(min(processes, config.run.eval_episodes)))
        if imitation and not saved:
            run.metrics |= history.imitation
            self.recorder.interval.note(history.imitation)
            with self._saving_after(Exception):
                evaluation.evaluate()  # So that reinforcement has to beat it to be the best.
            if not budget.is_spent:
                logs.flush()
        if not saved:
            checkpointing.flush()

    def progress(self) -> Progress:
        run, speed = self.run, self._speed.steps_per_second
        totals = {"speed/steps_per_second": speed} if speed else {}
        if run.counters.mean_return is not None:
            totals["episodes/return_last_20"] = run.counters.mean_return
        return Progress(
            run_dir=self._directory.path,
            agent=run.config.agent,
            preset=run.config.preset,
            steps=run.counters.step,
            total_steps=run.budget.total_steps,
            episodes=run.counters.episodes,
            mean_return=run.counters.mean_return,
            eval_return=run.metrics.get("eval/return_mean"),
            seconds=run.budget.seconds,
            steps_per_second=speed,
            metrics=run.metrics | totals,
            baseline=run.history.baseline,
            seconds_left=run.budget.time_to_go(speed),
            is_offline=bool(run.config.run.logs),
            findings=self._diagnosis.findings() if run.is_concluded else [],
        )

    def advance(self) -> Iterator[Progress]:
        """Train until the run is done or interrupted."""
        run = self.run
        if run.is_concluded or self.source is None:
            return
        agents = [each.agent for each in run.learner.everyone]
        if agents[0].policy.has_distribution:
            from tfrl.networks import distributions

            distributions.import_in_the_background()
        loop = updates(
            agents, run.config.options, self.source, run.counters, run.budget, self._prices
        )
        while not self.interrupts.requested:
            for callback in self._callbacks:
                callback.before_update()
            with self._saving_after(ProcessDied):
                update = next(loop, None)
            if update is None:
                return
            if not update.steps:
                continue
            run.metrics, run.new_steps = update.metrics, update.steps
            with self._saving_after(Exception):
                for callback in self._callbacks:
                    callback.on_update(update.rollout)
            self._speed.tick(update.steps, run.learner.compiler.traces)
            # Before logging, so that a step gets one point even if `finish` comes next.
            yield self.progress()
            if run.budget.is_spent or self.interrupts.requested:
                return
            for callback in self._callbacks:
                callback.on_continue()

    def finish(self) -> None:
        """Log and save. Unless interrupted, evaluate the final weights too."""
        run = self.run
        if not run.is_concluded:
            with self._saving_after(Exception):
                for callback in () if self.interrupts.requested else self._callbacks:
                    callback.on_end()
            run.is_concluded = not self.interrupts.requested
            score = run.metrics.get("eval/return_mean", run.counters.mean_return)
            if run.is_concluded and score is not None:
                run.metrics["final/score"] = score
                self.recorder.interval.note({"final/score": score})
            self._flush()
        self.finished = not self.interrupts.requested

    def _flush(self) -> None:
        for callback in self._callbacks:
            callback.flush()

    @contextmanager
    def _saving_after(self, failure: type[Exception]) -> Iterator[None]:
        """What was learned is sound, whatever went wrong in playing or publishing it."""
        try:
            yield
        except failure:
            self._flush()
            raise


def _announce(config: Config, spec: EnvSpec, path: Path, step: int, resumed: bool) -> None:
    preset = f"preset {config.preset}" if config.preset else "default options"
    if config.reason:
        log.info("%s", config.reason)
    action = f"Resuming at step {step:,}:" if resumed else "Training"
    task = "logs" if config.run.logs else config.env_id
    log.info("%s %s on %s (%s, seed %d).", action, config.agent, task, preset, config.seed)
    if spec.frame_skip > 1:
        sticky = f"sticky actions ({spec.sticky_actions})" if spec.sticky_actions else ""
        log.info("%s has %s.", config.env_id, sticky or "no sticky actions")
    if game := spec.game:
        log.info("One policy plays %s.", "; another plays ".join(map(listed, game.groups)))
        sides = " against ".join(map(listed, game.sides_of(game.seats)))
        log.info("It is %s. --game can overrule that.", sides if game.has_rivals else "one team")
        if any(x.leaf(SEAT) for x in spec.groups):
            log.info("A shared policy is told its seat. --no-seat-input leaves that out.")
    log.info("Run directory: %s", path)
