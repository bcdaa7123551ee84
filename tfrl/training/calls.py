"""The calls that a program made to a run's environments, which a resume makes again."""

import json
import logging
from typing import Any

import numpy as np

from tfrl.config import trust
from tfrl.core.errors import InputError, UserCodeError, listed
from tfrl.envs.calling import packed, unpacked
from tfrl.experience.source import Source
from tfrl.runs.checkpoints import Arrays

log = logging.getLogger(__name__)

MAX_CALLS = 10_000


class Calls:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._kept: list[tuple[str, Any, Any]] = []
        self._lost: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._kept or self._lost)

    def add(self, method: str, args: Any, keywords: Any) -> None:
        if not trust.is_approved(choice := self._choice(method)):
            trust.approve([choice])
        try:
            call = unpacked(*packed((method, args, keywords)))  # A copy, if it is plain data.
        except InputError:
            call = None
        if call and len(self._kept) < MAX_CALLS:
            self._kept.append(call)
        else:
            self._lost.add(method)

    def repeat(self, source: Source) -> None:
        """A checkpoint may be someone else's, so it cannot choose a method by itself."""
        methods = {call[0] for call in self._kept}
        refused = {x for x in methods if not trust.is_approved(self._choice(x))}
        if missing := sorted(self._lost | refused):
            log.warning(
                "The environments start without the earlier calls of %s: they were too many, "
                "were not plain data, or were made on another machine. Make them again.",
                listed(missing),
            )
        if calls := [call for call in self._kept if call[0] not in missing]:
            log.info("Repeating the run's calls of %s.", listed(sorted(methods - {*missing})))
        for call in calls:
            try:
                source.call(*call)
            except (InputError, UserCodeError) as error:
                log.warning("The run goes on without its earlier call of %s. %s", call[0], error)

    def get_state(self) -> Arrays:
        note, arrays = packed((self._kept, sorted(self._lost)))
        return arrays | {"note": np.frombuffer(json.dumps(note).encode(), np.uint8)}

    def set_state(self, state: Arrays) -> None:
        if state:
            self._kept, lost = unpacked(json.loads(state["note"].tobytes()), state)
            self._lost = set(lost)

    def _choice(self, method: str) -> trust.Choice:
        return trust.Choice("call", f".{method}", run=self._run_id)
