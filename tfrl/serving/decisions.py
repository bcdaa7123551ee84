"""`serve --log-to`: every decision, in one CSV log for each model."""

import itertools
import logging
import os
import threading
import uuid
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.core.errors import InputError
from tfrl.core.policy import LOG_PROB, Decision
from tfrl.datasets.episode_log import decision_columns
from tfrl.datasets.log_writer import LogWriter

log = logging.getLogger(__name__)


class DecisionLogs:
    """A server knows no episodes, so each decision is one. Whoever knows better can say so."""

    def __init__(self, folder: Path, megabytes: float) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
        if not os.access(folder, os.W_OK):
            raise InputError(f"Cannot write to {folder}. Name another --log-to.")
        self._folder, self._megabytes = folder, megabytes
        self._writers: dict[tuple[str, str], LogWriter | None] = {}
        self._by_version: dict[tuple[str, int], tuple[EnvSpec, LogWriter | None]] = {}
        self._opening = threading.Lock()
        self._prefix, self._requests = f"r{uuid.uuid4().hex[:8]}", itertools.count()

    def add(
        self, model: str, version: int, spec: EnvSpec, inputs: Observations, outputs: Observations
    ) -> None:
        actions = {leaf.name: outputs[leaf.name] for leaf in spec.actions}
        if (rows := len(next(iter(actions.values())))) and (
            writer := self._writer(model, version, spec)
        ):
            names = np.char.add(
                f"{self._prefix}-{next(self._requests)}-", np.arange(rows).astype(str)
            )
            decision = Decision(outputs.get(LOG_PROB, np.nan), version)
            writer.add({"episode": names} | decision_columns(spec, inputs, actions, decision))

    def close(self) -> None:
        with ExitStack() as stack:
            for writer in filter(None, self._writers.values()):
                stack.callback(writer.close)

    def _writer(self, model: str, version: int, spec: EnvSpec) -> LogWriter | None:
        known = self._by_version.get((model, version))
        if known is None or known[0] is not spec:
            with self._opening:
                meanings = repr([(x.labels, x.ids) for x in (*spec.inputs, *spec.actions)])
                if (key := (model, spec.summary() + meanings)) not in self._writers:
                    self._writers[key] = self._opened(model, version, spec)
                known = self._by_version[model, version] = spec, self._writers[key]
        return known[1]

    def _opened(self, model: str, version: int, spec: EnvSpec) -> LogWriter | None:
        """A version with other spaces gets a log of its own."""
        taken, cause = {x.path for x in self._writers.values() if x}, "Its spaces have changed."
        for path in (self._folder / f"{model}.csv", self._folder / f"{model}-from-{version}.csv"):
            try:
                if path not in taken:
                    writer = LogWriter(path, spec, self._megabytes)
                    log.info("Logging the decisions of %s version %d to %s.", model, version, path)
                    return writer
            except InputError as error:
                cause = str(error)
        log.warning("The decisions of %s version %d are not logged. %s", model, version, cause)
        return None
