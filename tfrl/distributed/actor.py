"""An actor: it takes its config and weights from the store, and queues what it collects."""

import json
import logging
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

import numpy as np
import pymongo
from pymongo import errors

from tfrl.config.config import Config, builtin_tagged, user_code
from tfrl.config.migrations import migrate
from tfrl.config.network_files import with_contents
from tfrl.config.resolve import store_from_environment
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, RunError
from tfrl.core.serialization import from_json
from tfrl.distributed import records
from tfrl.distributed.queue import Queue
from tfrl.distributed.store import OUTAGES, PARTING_SECONDS, Document, Store
from tfrl.distributed.worker import Worker
from tfrl.experience.rollout import Request
from tfrl.options.base import Tag
from tfrl.options.commands import ActorOptions

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_HEARTBEAT_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 0.25


class _RunEnded(Exception):
    pass


def act_for_store(options: ActorOptions) -> dict[str, Any]:
    """Collect until the run ends. Return how much was sent."""
    uri = options.store or store_from_environment(None)
    if not uri:
        raise InputError("Name the store with --store URI, or in TFRL_STORE.")
    with Store(uri, options.study) as store:
        actor = _Actor(store, options)
        try:
            actor.work()
        except _RunEnded:
            log.info("The run of the study '%s' has ended.", options.study)
        except errors.PyMongoError as error:
            raise RunError(f"The store at {store.address} failed: {error}") from None
        finally:
            actor.leave()
    return {"study": options.study, "batches": actor.batches, "steps": actor.steps}


class _Actor:
    def __init__(self, store: Store, options: ActorOptions) -> None:
        self._store, self._options = store, options
        self._id = uuid.uuid4().hex
        self._run_id: str | None = None
        self._leaving = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._said = ""
        self.batches = self.steps = 0

    def work(self) -> None:
        study = self._until(self._running_study)
        values = migrate(json.loads(study["config"]), "The study")
        _refuse_named_code(values, self._options.env)
        config = Config.from_values(values).on_cpu(self._options.threads)
        self._run_id = study["run"]
        self._heart.start()
        if self._options.env:  # Its file may name code, so it needs the same consent.
            config = with_contents(config, self._networks())
        spec = EnvSpec.from_json(json.loads(study["env_spec"]))
        queue = Queue(self._store, study["run"], config.run.queue_size)
        # Seeded afresh: actors are not told apart, and their order of arrival is chance anyway.
        with closing(Worker(config, spec, np.random.default_rng())) as worker:
            log.info("Acting for %s on %s.", config.agent, config.env_id)
            version = None
            while True:
                # Wait for room first, so that the batch is collected with the freshest weights.
                self._until(lambda: self._running_study() and queue.free_slots())
                study, weights = self._until(lambda: self._newer_weights(version))  # noqa: B023
                if weights:
                    version = study["version"]
                    worker.set_weights(weights, version)
                rollout = worker.collect(from_json(Request, study["request"]))
                self._send(queue, records.pack(rollout.to_arrays()), study["version"])
                self.batches, self.steps = self.batches + 1, self.steps + rollout.steps

    def leave(self) -> None:
        self._leaving.set()
        if self._heart.is_alive():
            self._heart.join(PARTING_SECONDS)
            with suppress(errors.PyMongoError), pymongo.timeout(PARTING_SECONDS):
                self._store.actors.delete_one({"_id": self._id})

    def _send(self, queue: Queue, payload: bytes, version: int) -> None:
        name = f"batch-{self._id}-{self.batches}"
        self._until(lambda: self._running_study() and queue.offer(name, payload, version))

    def _running_study(self) -> Document | None:
        study = self._store.read() or {}
        has_ended = study.get("state") == "ended"
        if has_ended and self._options.wait and not self._run_id:
            study = {}
        elif has_ended or (study and self._run_id not in (None, study.get("run"))):
            raise _RunEnded
        if "weights" not in study:
            self._say(f"The study '{self._store.study}' has not begun. Waiting for its learner.")
        elif study["state"] == "paused":
            self._say("The learner has stopped before the end. Waiting for it to resume.")
        else:
            self._said = ""
            return study
        return None

    def _networks(self) -> list[bytes]:
        """The run's own copy, if it has one. The code here may have changed since it began."""
        (packed,) = self._until(lambda: [self._store.get_blob(f"network-{self._run_id}")])
        return [x.tobytes() for x in self._unpacked(packed)] if packed else []

    def _newer_weights(self, version: int | None) -> tuple[Document, list[np.ndarray]] | None:
        study = self._running_study()
        if study is None or study["version"] == version:
            return (study, []) if study else None
        packed = self._store.get_blob(study["weights"])
        # None: replaced twice since the study was read, so look again.
        return (study, self._unpacked(packed)) if packed else None

    def _unpacked(self, packed: bytes) -> list[np.ndarray]:
        try:
            return list(records.unpack(packed).values())
        except records.MalformedRecord as error:
            message = f"The study's weights are damaged: {error}. Resume its learner."
            raise RunError(message) from None

    def _until(self, attempt: Callable[[], Result | None]) -> Result:
        """Repeat, through outages too, until there is a result."""
        pause = 0.005
        while True:
            try:
                result = attempt()
                self._store.note_outage(False)
                if result:
                    return result
            except OUTAGES:
                self._store.note_outage(True)
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_PAUSE_SECONDS)

    def _say(self, message: str) -> None:
        if message != self._said:
            log.info("%s", message)
        self._said = message

    def _beat(self) -> None:
        update = {"$set": {"run": self._run_id}, "$currentDate": {"seen": True}}
        while True:
            with suppress(errors.PyMongoError):
                self._store.actors.update_one({"_id": self._id}, update, upsert=True)
            if self._leaving.wait(_HEARTBEAT_SECONDS):
                return


def _refuse_named_code(values: dict[str, Any], allowed_env: str | None) -> None:
    """Importing what the store names would let anyone who can write to it run code here."""
    named = user_code(values, builtin_tagged(Tag.USER_CODE))
    if allowed_env is None and named:
        raise InputError(
            f"This run uses custom code ({', '.join(named)}), and an actor never imports what a "
            f"store names. If you trust it and have it here, add: --env {values['env']}"
        )
    if allowed_env not in (None, values["env"]):
        raise InputError(f"--env is {allowed_env}, but the study is about {values['env']}.")
