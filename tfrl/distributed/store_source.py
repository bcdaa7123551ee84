"""The learner's side of the store: it publishes weights, and takes batches from actors."""

import json
import logging
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np
import pymongo
from pymongo import errors

from tfrl.config.config import Config
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, RunError
from tfrl.distributed import records
from tfrl.distributed.queue import Queue
from tfrl.distributed.store import (
    ALIVE_SECONDS,
    OUTAGES,
    PARTING_SECONDS,
    STORE_FORMAT,
    Store,
    seen_within,
)
from tfrl.distributed.weights import WeightWatcher
from tfrl.experience.rollout import Request, Rollout
from tfrl.experience.source import Weights

log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 2.0
_POLL_SECONDS = 0.01
_FIRST_REMINDER_SECONDS = 3.0


class StoreSource:
    def __init__(
        self, config: Config, spec: EnvSpec, model: Weights, run_id: str, step: int
    ) -> None:
        assert config.run.store is not None
        self._config, self._spec = config, spec
        self._store = store = Store(config.run.store, config.run.study)
        self._queue = Queue(store, run_id, config.run.queue_size)
        self._run_id, self._learner_id = run_id, uuid.uuid4().hex
        self._mine = {"_id": store.study, "learner": self._learner_id}
        try:
            if network := config.options.network_files.get(0):
                packed = records.pack({"file": np.frombuffer(network, np.uint8)})
                store.put_blob(f"network-{run_id}", packed, kind="network", run=run_id)
            # Versions go on from the store's own count, so a number never means two things,
            # even when the learner resumes from an older checkpoint.
            self._first_version = self._take_study() + 1
            self._queue.create_indexes()
            self._queue.roll_back(step)
            self._queue.sweep()
            tally = self._queue.tally()
            del tally["queued"], tally["claimed"]
            self._counts = tally | self._gauges()
        except errors.PyMongoError as error:
            store.close()
            raise RunError(f"The store at {store.address} failed: {error}") from None
        self._watcher = WeightWatcher(model, self._first_version - 1)
        self._published: tuple[int, Request] | None = None
        self._claimed: object = None
        self._learned_at: int | None = None
        self._lag = self._steps = 0
        self._waiting_since = self._last_learned = time.perf_counter()
        self._reminder = _FIRST_REMINDER_SECONDS
        self._closing = threading.Event()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def collect(self, request: Request) -> Rollout | None:
        try:
            self._settle_learned()
            self._publish(request)
            deadline = time.perf_counter() + 0.5
            while not (rollout := self._take(request)) and time.perf_counter() < deadline:
                time.sleep(_POLL_SECONDS)
        except OUTAGES:
            self._store.note_outage(True)
            time.sleep(0.2)
            return None
        except errors.PyMongoError as error:
            raise RunError(f"The store at {self._store.address} failed: {error}.") from None
        self._store.note_outage(False)
        if rollout is None:
            self._say_what_is_awaited()
        return rollout

    def learned(self, step: int) -> dict[str, float]:
        self._learned_at = step
        with suppress(*OUTAGES):  # The next `collect` tries again.
            self._settle_learned()
        now = time.perf_counter()
        speed, self._last_learned = self._steps / (now - self._last_learned), now
        self._waiting_since, self._reminder = now, _FIRST_REMINDER_SECONDS
        counts = {f"store/{name}": float(count) for name, count in self._counts.items()}
        return counts | {"store/lag": self._lag, "store/examples_per_second": speed}

    def call(self, method: str, args: Any, keywords: Any) -> list[Any]:
        raise InputError("A store's actors come and go, so their environments cannot be called.")

    def close(self, finished: bool) -> None:
        self._closing.set()
        self._heart.join(PARTING_SECONDS)
        try:
            with pymongo.timeout(None if finished else PARTING_SECONDS):
                self._settle_learned()
                state = "ended" if finished else "paused"
                self._store.studies.update_one(self._mine, {"$set": {"state": state}})
                self._queue.sweep()
                tally = self._queue.tally().items()
            log.info("Batches: %s.", ", ".join(f"{count} {name}" for name, count in tally))
        except errors.PyMongoError:
            log.warning("The store is down, so its actors were not told that this learner stopped.")
        self._store.close()

    def _take_study(self) -> int:
        """Become the study's learner, and return its last version."""
        store = self._store
        last = store.read() or {}
        described = {
            "format": STORE_FORMAT,
            "run": self._run_id,
            "learner": self._learner_id,
            "state": "running",
            # As JSON text: MongoDB gives its own meaning to keys with dots or dollars.
            "config": json.dumps(self._config.to_values()),
            "env_spec": json.dumps(self._spec.to_json()),
        }
        update = {"$set": described, "$currentDate": {"heartbeat": True}}
        is_new_run = last.get("run") != self._run_id
        if is_new_run:
            update["$unset"] = {"weights": True}
        free = {"_id": store.study, "$nor": [store.taken_by_another(self._run_id)]}
        with suppress(errors.DuplicateKeyError):
            store.studies.insert_one({"_id": store.study, "format": STORE_FORMAT})
        if not (before := store.studies.find_one_and_update(free, update)):
            raise RunError(f"Another learner has just taken the study '{store.study}'.")
        if is_new_run:
            for name in store.blob_names(run={"$ne": self._run_id}):
                store.delete_blob(name)
        return int(before.get("version", 0))

    def _publish(self, request: Request) -> None:
        """Write the new weights, then point to them, and only then delete older ones."""
        self._watcher.refresh()
        version, store = self._watcher.version, self._store
        if self._published == (version, request):
            return
        name = f"weights-{self._learner_id}-{version}"
        if not self._published or self._published[0] != version:
            packed = records.pack({str(i): x for i, x in enumerate(self._watcher.weights)})
            store.put_blob(name, packed, kind="weights", run=self._run_id, version=version)
        current = {"weights": name, "version": version, "request": asdict(request)}
        if not store.studies.update_one(self._mine, {"$set": current}).matched_count:
            raise RunError(f"Another learner has taken over the study '{store.study}'.")
        self._published = version, request
        # The one before stays, for an actor that is reading it now.
        for old in store.blob_names(kind="weights", version={"$lt": version - 1}):
            store.delete_blob(old)

    def _take(self, request: Request) -> Rollout | None:
        while batch := self._queue.claim(self._learner_id):
            name = batch["_id"]
            try:
                arrays = records.unpack(self._store.get_blob(name) or b"")
                spec = self._spec.with_memory(getattr(self._config.options, "memory", 0))
                may_be_padded = request.whole_episodes or "vector" in self._spec.capabilities
                rollout = records.checked_rollout(arrays, spec, may_be_padded)
                version = int(rollout.policy_version)
                if not 0 < version <= self._watcher.version:
                    raise records.MalformedRecord(f"version {version} was never published")
            except records.MalformedRecord as error:
                log.warning("The batch %s is set aside: %s.", name, error)
                self._settle(name, "malformed", reason=str(error))
                continue
            # In updates: the loop changes the weights at most once between two rollouts.
            lag = self._watcher.version - version
            # Weights from before a resume may be of a future that was rolled back.
            is_stale = lag > self._config.run.max_lag or version < self._first_version
            if request.on_policy and is_stale:
                self._settle(name, "dropped")
                continue
            self._claimed, self._lag, self._steps = name, lag, rollout.steps
            return rollout
        return None

    def _settle_learned(self) -> None:
        if self._learned_at is not None:
            self._settle(self._claimed, "learned", step=self._learned_at)
            self._learned_at = None

    def _settle(self, name: object, outcome: str, **details: object) -> None:
        self._queue.settle(name, outcome, **details)
        self._counts[outcome] += 1

    def _gauges(self) -> dict[str, int]:
        alive = {"run": self._run_id, **seen_within("seen", ALIVE_SECONDS)}
        return {
            "queue_depth": self._config.run.queue_size - len(self._queue.free_slots()),
            "live_actors": self._store.actors.count_documents(alive),
        }

    def _beat(self) -> None:
        """In a thread, so that a long update or evaluation does not look like a dead learner."""
        while not self._closing.wait(_HEARTBEAT_SECONDS):
            with suppress(errors.PyMongoError):
                self._store.studies.update_one(self._mine, {"$currentDate": {"heartbeat": True}})
                self._counts.update(self._gauges())

    def _say_what_is_awaited(self) -> None:
        if time.perf_counter() - self._waiting_since < self._reminder:
            return
        self._reminder = max(30.0, 2 * self._reminder)
        if not self._counts["live_actors"]:
            log.info(
                "Waiting for actors: none is alive. Run: tfrl actor --store %s --study %s",
                self._store.address, self._store.study,
            )  # fmt: skip
