"""An export, loaded into this process."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.core import Observations
from tfrl.errors import InputError, RunError
from tfrl.exporting.description import WARMUP_FILE, Description, describe_inputs
from tfrl.policies import SignaturePolicy
from tfrl.wire import messages, tensors


class SavedModel:
    """Any SavedModel, called with NumPy arrays. It is warmed up, and so known to run."""

    def __init__(self, path: Path) -> None:
        try:
            self._loaded = tf.saved_model.load(str(path.absolute()))
            self.signatures = dict(self._loaded.signatures)
            for request in _warmup_requests(path):
                inputs = {name: tensors.decode(x) for name, x in request.inputs.items()}
                self.run(request.model_spec.signature_name or messages.DEFAULT_SIGNATURE, inputs)
        except Exception as error:  # TensorFlow raises many kinds for a damaged folder.
            reason = str(error).strip().split("\n")[0][:300] or repr(error)
            raise RunError(f"Cannot load {path}: {reason}") from None

    def run(self, signature: str, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        outputs = self.signatures[signature](**{k: tf.constant(x) for k, x in inputs.items()})
        return {name: np.asarray(output) for name, output in outputs.items()}


class SavedPolicy(SignaturePolicy):
    """A `Policy` on one version of a tfrl export."""

    def __init__(self, path: Path, rng: np.random.Generator) -> None:
        self._model = SavedModel(path)
        self._rng = rng
        if "describe" not in self._model.signatures:
            raise InputError(f"{path} has no `describe` signature. Make it with `tfrl export`.")
        text = self._model.run("describe", describe_inputs())["description"][0]
        self.description = Description.from_json(text, f"The export {path}")
        self.spec = self.description.env_spec

    def answer(self, inputs: Observations, sample: bool, wanted: list[str]) -> Observations:
        return self._model.run(*self.description.request(inputs, sample, self._rng))


def _warmup_requests(path: Path) -> list[Any]:
    file = path.absolute() / WARMUP_FILE
    records = tf.data.TFRecordDataset(str(file)).as_numpy_iterator() if file.exists() else ()
    return [messages.PredictionLog.FromString(record).predict_log.request for record in records]
