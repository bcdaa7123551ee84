"""The versions that a server has loaded, kept in step with its folder."""

import gc
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfrl.errors import RunError
from tfrl.exporting.loading import SavedModel
from tfrl.exporting.versions import models_in
from tfrl.wire import messages

log = logging.getLogger(__name__)
_State = messages.ModelVersionStatus


@dataclass(frozen=True)
class Version:
    state: int
    model: SavedModel | None = None
    signatures: Any = None
    """A SignatureDefMap."""
    error: str = ""
    files: Any = None
    """Of a failed load: how the folder looked, so that it is tried again only if it changes."""


class Shelf:
    """One thread refreshes it. Requests read `models`, whose entries are only replaced."""

    def __init__(self, folder: Path, keep: int, pinned: list[int]) -> None:
        self._folder = folder
        self._keep = keep
        self._pinned = pinned
        self.models: dict[str, dict[int, Version]] = {}

    def available(self, name: str) -> dict[int, Version]:
        return {number: x for number, x in self.models.get(name, {}).items() if x.model}

    def refresh(self) -> None:
        """Load the newest versions, and only then unload the ones that they replace."""
        for name, on_disk in models_in(self._folder).items():
            wanted: list[int] = []
            for number in sorted(on_disk, reverse=True):
                has_room = number in self._pinned if self._pinned else len(wanted) < self._keep
                if has_room and self._load(name, number, on_disk[number]):
                    wanted.append(number)
            # With nothing sound on disk, what is in memory goes on serving.
            for number in self.available(name).keys() - wanted if wanted else ():
                self._set(name, number, Version(_State.END))
                log.info("Unloaded %s version %d.", name, number)
                gc.collect()  # A loaded model is full of cycles.

    def _load(self, name: str, number: int, path: Path) -> bool:
        known = self.models.get(name, {}).get(number)
        if known and known.model:
            return True
        files = sorted((x, x.stat().st_size, x.stat().st_mtime_ns) for x in path.rglob("*"))
        if known and known.files == files:
            return False
        self._set(name, number, Version(_State.LOADING))
        try:
            model = SavedModel(path)
        except RunError as error:
            log.warning("%s. It is tried again when its files change.", str(error).rstrip("."))
            self._set(name, number, Version(_State.END, error=str(error), files=files))
            return False
        self._set(name, number, Version(_State.AVAILABLE, model, _signature_map(model)))
        log.info("Loaded %s version %d.", name, number)
        return True

    def _set(self, name: str, number: int, version: Version) -> None:
        self.models[name] = {**self.models.get(name, {}), number: version}


def _signature_map(model: SavedModel) -> Any:
    signatures = messages.SignatureDefMap()
    for name, function in model.signatures.items():
        signature = signatures.signature_def[name]
        signature.method_name = "tensorflow/serving/predict"
        inputs, outputs = function.structured_input_signature[1], function.structured_outputs
        for infos, specs in ((signature.inputs, inputs), (signature.outputs, outputs)):
            for key, spec in specs.items():
                infos[key].name = f"{name}_{key}:0"
                infos[key].dtype = spec.dtype.as_datatype_enum
                infos[key].tensor_shape.ParseFromString(spec.shape.as_proto().SerializeToString())
    return signatures
