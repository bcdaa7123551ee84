"""Training as a context manager: when to save on the way out, and what to say of a failure."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tfrl.config.config import Config
from tfrl.config.resolve import resolve
from tfrl.core.errors import InputError, RunError
from tfrl.core.measures import is_number
from tfrl.runs.progress import Progress
from tfrl.system import runtime
from tfrl.system.activity import activity
from tfrl.system.files import quoted, user_path
from tfrl.training.budget import now

if TYPE_CHECKING:
    from tfrl.core.policy import SignaturePolicy
    from tfrl.runs.directory import RunDirectory
    from tfrl.training.trainer import Trainer

log = logging.getLogger(__name__)


class Training:
    """A run that you step through. Leaving the block evaluates and saves, even after a `break`.

    with tfrl.Training("ppo", "CartPole-v1", steps=50_000) as training:
        for progress in training:
            print(progress.steps, progress.mean_return)
    """

    def __init__(self, agent: Any = None, env: Any = None, **options: Any) -> None:
        """Take the options of `tfrl train`, with underscores. Nothing is written before `with`."""
        # First, since the client-only install lacks what the imports below need.
        runtime.require_tensorflow()
        from tfrl.runs.directory import new_run_path, require_unused

        began = now()
        config, path = resolve(agent, env, options)
        path = path or new_run_path(config)
        require_unused(path)
        self._plan(config, path, None)
        self._planning_seconds = now() - began

    @classmethod
    def resume(cls, run: str | os.PathLike[str], **changes: Any) -> Self:
        """Continue a run. `changes` are run options, such as a new total of `steps`."""
        runtime.require_tensorflow()
        from tfrl.runs.directory import RunDirectory
        from tfrl.training.restoring import resumed_config

        directory = RunDirectory(user_path(run))
        training = cls.__new__(cls)
        training._plan(resumed_config(directory, changes), directory.path, directory)
        return training

    def _plan(self, config: Config, path: Path, existing: "RunDirectory | None") -> None:
        self._config, self._path, self._existing = config, path, existing
        self._trainer: Trainer | None = None
        self._cleanup = ExitStack()
        self._end: Progress | None = None
        self._failed, self._planning_seconds = False, 0.0

    @property
    def run_dir(self) -> Path:
        return self._path

    @property
    def progress(self) -> Progress:
        """Where the run stands. After the block, where it ended."""
        return self._end or self._entered().progress()

    @property
    def policy(self) -> "SignaturePolicy":
        """It acts with the present weights."""
        return self._entered().run.learner.policy

    def log(self, **metrics: float) -> None:
        """Add metrics of your own to the next logged point, which has their mean since the last."""
        for name, value in metrics.items():
            if name in ("step", "seconds", "episodes") or not name.isprintable():
                raise InputError(f"A metric cannot be named {name!r}. Choose another name.")
            if (
                np.size(value) != 1
                or not is_number(number := np.asarray(value).item())
                or not math.isfinite(number)
            ):
                raise InputError(f"The metric {name} must be one finite number, not {value!r:.60}.")
        self._entered().recorder.interval.note(
            {k: float(np.asarray(x).item()) for k, x in metrics.items()}
        )

    def call(self, method: str, /, *args: Any, **keywords: Any) -> list[Any]:
        """Call a method of every training environment, wherever it lives. Returns their results."""
        if (source := self._entered().source) is None:
            raise InputError("This run has no environments, since it has ended.")
        results = source.call(method, args, keywords)
        self._entered().run.calls.add(method, args, keywords)
        return results

    def to_the_end(self) -> Progress:
        """Enter, train until the run is done, and leave."""
        with self:
            for _ in self:
                pass
        return self.progress

    def __enter__(self) -> Self:
        from tfrl.training.trainer import Trainer

        with ExitStack() as stack, activity("building the environments and the networks"):
            self._trainer = Trainer(
                self._config, self._path, self._existing, stack, self._planning_seconds
            )
            self._cleanup = stack.pop_all()
        return self

    def __iter__(self) -> Iterator[Progress]:
        trainer = self._entered()
        with self._failures_explained():
            yield from trainer.advance()
        if trainer.interrupts.requested:
            raise KeyboardInterrupt

    def __exit__(self, kind: type[BaseException] | None, error: Any, traceback: Any) -> None:
        trainer = self._entered()
        with self._cleanup:
            # After a failure inside an update the state is unsound, and the last checkpoint
            # stands. An exception in the caller's own loop, such as a pruned trial, is no failure.
            if not self._failed:
                with self._failures_explained():
                    trainer.finish()
            self._end, self._trainer = trainer.progress(), None
            if not (self._failed or trainer.finished):
                log.info("Saved at step %s. %s", f"{self._end.steps:,}", self._how_to_resume())
        if trainer.interrupts.requested and kind is None:
            raise KeyboardInterrupt

    def _repr_html_(self) -> str | None:
        return self.progress._repr_html_() if self._end or self._trainer else None

    def _entered(self) -> "Trainer":
        if self._trainer is None:
            raise RuntimeError("Use this inside `with tfrl.Training(...) as training:`.")
        return self._trainer

    def _how_to_resume(self) -> str:
        return f"To continue: tfrl resume {quoted(self._path)}"

    @contextmanager
    def _failures_explained(self) -> Iterator[None]:
        try:
            yield
        except GeneratorExit:
            raise
        except BaseException as error:
            self._failed = True
            advice = f"The last good checkpoint is kept. {self._how_to_resume()}"
            if isinstance(error, KeyboardInterrupt):
                log.warning("Stopped without saving. %s", advice)
            elif isinstance(error, RunError):
                error.args = (f"{str(error).rstrip('.')}. {advice}",)
            elif isinstance(error, OSError):
                where, why = error.filename or self._path, error.strerror or error
                raise RunError(f"Cannot write to {where}: {why}. {advice}") from None
            raise
