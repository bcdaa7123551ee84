"""Saying what a command is busy with, once it has been silent for a while."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

_SILENT_SECONDS = 15.0
_activities = ["working"]
_last_output = [0.0]


@contextmanager
def activity(name: str) -> Iterator[None]:
    _activities.append(name)
    try:
        yield
    finally:
        _activities.remove(name)


def note_output() -> None:
    _last_output[0] = time.monotonic()


@contextmanager
def heartbeat() -> Iterator[None]:
    """In a thread, since a simulator's step or a compilation cannot be interrupted."""
    began, ended = time.monotonic(), threading.Event()

    def beat() -> None:
        pause = _SILENT_SECONDS
        while not ended.wait(_SILENT_SECONDS / 15):
            if (silence := time.monotonic() - max(began, _last_output[0])) < _SILENT_SECONDS:
                pause = _SILENT_SECONDS
            elif silence >= pause:
                pause = silence + max(_SILENT_SECONDS, silence / 4)
                log.info("Still %s, after %d s.", _activities[-1], silence, extra={"beat": True})

    threading.Thread(target=beat, name="tfrl-heartbeat", daemon=True).start()
    try:
        yield
    finally:
        ended.set()
