"""A run from start to finish: what consumes the loop to log, evaluate, save and stop."""

import logging
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tfrl.assembly import build_agent
from tfrl.config.resolve import Config, resolve
from tfrl.errors import InputError, RunError
from tfrl.training import checkpoints, starting
from tfrl.training.checks import check_run, check_same_spaces
from tfrl.training.examiner import Examiner
from tfrl.training.interrupts import Interrupts
from tfrl.training.loop import Counters, updates
from tfrl.training.metrics import Speedometer
from tfrl.training.run_dir import RunDirectory, new_run_path, require_unused
from tfrl.training.sources import open_source

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Progress:
    """Where a run stands: after one update, or at its end."""

    run_dir: Path
    steps: int
    total_steps: int
    episodes: int
    mean_return: float | None
    """Of the last 20 training episodes; None until one has ended."""
    eval_return: float | None
    """The mean of the evaluation that followed this update, if one did."""
    seconds: float
    """Over the whole run, resumes included."""
    steps_per_second: float
    metrics: dict[str, float]

    def __fspath__(self) -> str:
        """It stands for its run directory, as in `tfrl.evaluate(tfrl.train(...))`."""
        return str(self.run_dir)

    def to_json(self) -> dict[str, Any]:
        values = {name: value for name, value in vars(self).items() if name != "metrics"}
        return values | {"run_dir": str(self.run_dir)}


class Training:
    """A run that you step through. Leaving the block evaluates and saves, even after a `break`.

    with tfrl.Training("ppo", "CartPole-v1", steps=50_000) as training:
        for progress in training:
            print(progress.steps, progress.mean_return)
    """

    def __init__(self, agent: Any = None, env: Any = None, **options: Any) -> None:
        """Take the options of `tfrl train`, with underscores. Nothing starts before `with`."""
        config, path = resolve(agent, env, options)
        path = path or new_run_path(config)
        require_unused(path)
        self._prepare(config, path, None)

    @classmethod
    def resume(cls, run: str | os.PathLike[str], **changes: Any) -> Self:
        """Continue a run. `changes` are run options, such as a new total of `steps`."""
        directory = RunDirectory(Path(run))
        training = cls.__new__(cls)
        training._prepare(starting.resumed_config(directory, changes), directory.path, directory)
        return training

    @property
    def run_dir(self) -> Path:
        return self._path

    @property
    def progress(self) -> Progress:
        counters = self._counters
        return Progress(
            self._path, counters.step, self._config.run.steps, counters.episodes,
            counters.mean_return, self._metrics.get("eval/return_mean"), self._seconds(),
            self._speed.steps_per_second, self._metrics,
        )  # fmt: skip

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            if self._existing:
                stack.callback(self._existing.lock().release)
            self._start(stack)
            self._cleanup = stack.pop_all()
        return self

    def __iter__(self) -> Iterator[Progress]:
        if self._cleanup is None:
            raise RuntimeError("Iterate inside `with Training(...) as training:`.")
        run, counters = self._config.run, self._counters
        loop = updates(self._learner.agent, self._source, counters, run.steps, run.stop_at)
        with self._failures_explained():
            while not self._interrupts.requested and (update := next(loop, None)):
                rollout, metrics = update
                if rollout is None:
                    continue
                self._recorder.add(rollout, metrics)
                self._metrics, self._last_steps = metrics, rollout.steps
                if self._crossed(run.eval_every):
                    self._evaluate()
                if self._crossed(run.video_every) or self._crossed(run.watch_every):
                    due = self._crossed(run.video_every), self._crossed(run.watch_every)
                    self._examiner.show(counters.step, *due)
                self._speed.tick(rollout.steps, self._learner.compiler.traces)
                # Before logging, so that a `break` here still gives this step a single point.
                yield self.progress
                if self._is_done() or self._interrupts.requested:
                    break
                log_every = run.log_every or min(10_000, max(1, run.steps // 100))
                if any(map(self._crossed, (log_every, run.eval_every, run.checkpoint_every))):
                    self._recorder.write(counters, self._seconds())
                if self._crossed(run.checkpoint_every):
                    self._save()
        if self._interrupts.requested:
            raise KeyboardInterrupt

    def __exit__(self, kind: type[BaseException] | None, error: Any, traceback: Any) -> None:
        assert self._cleanup is not None
        with self._cleanup:
            # After a failure inside an update the state is unsound, and the last checkpoint
            # stands. An exception in the caller's own loop, such as a pruned trial, is no failure.
            if not self._failed:
                with self._failures_explained():
                    self._finish()
        self._cleanup, self._ended = None, time.perf_counter()
        if self._interrupts.requested and kind is None:
            raise KeyboardInterrupt

    def _prepare(self, config: Config, path: Path, existing: RunDirectory | None) -> None:
        self._config, self._path, self._existing = config, path, existing
        self._counters = Counters()
        self._metrics: dict[str, float] = {}
        self._speed = Speedometer()
        self._cleanup: ExitStack | None = None
        self._last_steps = 0
        self._failed = self._finished = False
        self._started, self._earlier_seconds = time.perf_counter(), 0.0
        self._ended: float | None = None

    def _start(self, stack: ExitStack) -> None:
        config = self._config
        spec = check_run(config)
        if self._existing:
            check_same_spaces(self._existing, config, spec)
        saved = checkpoints.latest(self._existing.checkpoints) if self._existing else None
        if saved:
            self._counters = Counters.from_json(saved.info)
            self._earlier_seconds = saved.info["seconds"]
            starting.check_new_total(self._existing, config, saved.step)
        step = self._counters.step
        run_id = self._existing.id if self._existing else starting.new_run_id()
        starting.check_store(config, run_id)
        self._learner = build_agent(config, spec)
        starting.load_state(self._learner, config, spec, saved)
        self._source = (
            None if self._is_done() else open_source(config, spec, self._learner, run_id, step)
        )
        if self._source:
            stack.callback(lambda: self._source.close(self._finished))

        self._interrupts = stack.enter_context(Interrupts())
        self._run = self._existing or RunDirectory.create(self._path, config, spec, run_id)
        if self._existing:
            self._run.write_config(config)
        else:
            stack.callback(self._run.lock().release)
        starting.announce(config, spec, self._path, step, resumed=bool(self._existing))

        from tfrl.training.recorder import Recorder  # It imports TensorFlow, now configured.

        with self._failures_explained():
            recorder = Recorder(self._run, config, self._learner, step)
            self._recorder = stack.enter_context(closing(recorder))
            examiner = Examiner(
                self._run, config, self._learner, lambda: self._interrupts.requested
            )
            self._examiner = stack.enter_context(closing(examiner))
            self._saved_step = step if saved else None
            if not saved:
                self._save()
        self._speed = Speedometer()
        self._started = time.perf_counter()

    def _finish(self) -> None:
        stopped = self._interrupts.requested
        if self._last_steps and not stopped:
            if self._config.run.eval_every and "eval/return_mean" not in self._metrics:
                self._evaluate()
            score = self._metrics.get("eval/return_mean", self._counters.mean_return)
            self._recorder.interval.note({} if score is None else {"final/score": score})
        self._recorder.write(self._counters, self._seconds(), final=not stopped)
        if self._saved_step != self._counters.step:
            self._save()
        self._finished = not self._interrupts.requested
        if not self._finished:
            log.warning("Saved at step %s. %s", f"{self._counters.step:,}", self._how_to_resume())

    def _evaluate(self) -> None:
        scores = self._examiner.evaluate(self._counters.step)
        self._recorder.interval.note(scores)
        self._metrics = self._metrics | scores

    def _save(self) -> None:
        run, parts = self._config.run, self._learner.agent.state()
        if not run.save_replay:
            parts.pop("replay", None)
        info = self._counters.to_json()
        info |= {"seconds": self._seconds(), "random_state": self._learner.rng.bit_generator.state}
        checkpoints.save(self._run.checkpoints, parts, info, run.keep_checkpoints)
        self._saved_step = self._counters.step

    def _is_done(self) -> bool:
        run = self._config.run
        return self._counters.step >= run.steps or self._counters.has_reached(run.stop_at)

    def _crossed(self, every: int) -> bool:
        """Whether the last update passed a multiple of `every`."""
        return bool(every) and self._counters.step % every < self._last_steps

    def _seconds(self) -> float:
        return self._earlier_seconds + (self._ended or time.perf_counter()) - self._started

    def _how_to_resume(self) -> str:
        path = f'"{self._path}"' if os.name == "nt" else shlex.quote(str(self._path))
        return f"To continue: tfrl resume {path}"

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            if self._interrupts.requested and isinstance(error, KeyboardInterrupt):
                log.warning("Stopped without saving. %s", self._how_to_resume())
            self._failed = True
            if isinstance(error, InputError) or not isinstance(error, RunError | OSError):
                raise
            advice = f"The last good checkpoint is kept. {self._how_to_resume()}"
            if isinstance(error, OSError):
                where = error.filename or self._path
                raise RunError(
                    f"Cannot write {where}: {error.strerror or error}. {advice}"
                ) from None
            error.args = (f"{error} {advice}",)
            raise
