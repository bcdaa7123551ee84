"""ONNX and LiteRT files as policies. This module does not need TensorFlow."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.core.env_spec import Observations
from tfrl.core.errors import InputError, RunError, require
from tfrl.core.policy import SignaturePolicy
from tfrl.exporting.checksums import verify_seal
from tfrl.exporting.description import Description

METADATA_KEY = "tfrl"
SUFFIXES = {"onnx": ".onnx", "litert": ".tflite", "keras": ".keras", "c": ".c"}
OTHERS_OPEN = {".keras": "keras.saving.load_model", ".c": "a C compiler"}
_ONNX_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
Run = Callable[[Observations, list[str]], Observations]


class PortablePolicy(SignaturePolicy):
    """A `Policy` on one file. It is greedy: such a file holds `serving_default` alone."""

    def __init__(self, path: Path, content: bytes | None = None) -> None:
        self.path, is_onnx = path, path.suffix.lower() == ".onnx"
        if reader := OTHERS_OPEN.get(path.suffix.lower()):
            raise InputError(f"{path} is for {reader}. Give tfrl its run or SavedModel.")
        require_runtime("onnx" if is_onnx else "litert")
        try:
            content = content or path.read_bytes()
            verify_seal(content)
            self._run, text = (_open_onnx if is_onnx else _open_litert)(content)
        except Exception as error:  # Each runtime has kinds of its own for a damaged file.
            reason = str(error).strip()[:300] or repr(error)
            raise RunError(f"Cannot load {path}: {reason}") from None
        self.description = Description.from_json(text, f"The file {path}")
        self.spec = self.description.env_spec
        self._wide_inputs = [x.name for x in self.spec.observations if x.dtype == "float64"]
        self._wide_outputs = [x.name for x in self.spec.actions if x.dtype == "float64"]

    def answer(self, inputs: Observations, sample: bool, wanted: list[str]) -> Observations:
        if sample:
            raise InputError(f"{self.path} can only act greedily. To sample, use its SavedModel.")
        narrowed = {name: inputs[name].astype(np.float32) for name in self._wide_inputs}
        outputs = self._run(inputs | narrowed, wanted)
        for name in self._wide_outputs:
            outputs[name] = outputs[name].astype(np.float64)
        return outputs


def require_runtime(kind: str) -> None:
    require("onnxruntime" if kind == "onnx" else "ai_edge_litert", f"The {kind} format", kind)


def files_in(folder: Path) -> dict[int, Path]:
    """The numbered files that `tfrl export` wrote here, in ascending order."""
    paths = (x for x in folder.glob("policy-*") if x.suffix in SUFFIXES.values())
    names = ((re.fullmatch(r"policy-(\d+)", x.stem), x) for x in paths)
    return dict(sorted((int(found[1]), path) for found, path in names if found))


def _open_onnx(content: bytes) -> tuple[Run, Any]:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    settings.enable_cpu_mem_arena = False  # It costs a small network more than it saves.
    # A graph can name files that hold its weights. In an empty folder it finds none.
    with tempfile.TemporaryDirectory() as empty:
        settings.add_session_config_entry(_ONNX_DATA_FOLDER, empty)
        session = onnxruntime.InferenceSession(content, settings, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]

    def run(inputs: Observations, wanted: list[str]) -> Observations:
        return dict(zip(wanted or names, session.run(wanted or names, inputs), strict=True))

    return run, session.get_modelmeta().custom_metadata_map.get(METADATA_KEY, "")


def _open_litert(content: bytes) -> tuple[Run, Any]:
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.interpreter import Interpreter

    model = schema.Model.GetRootAs(content)
    for code in map(model.OperatorCodes, range(model.OperatorCodesLength())):
        if name := code.CustomCode():  # Such as any of TensorFlow's own.
            raise ValueError(f"its graph has the operation {name.decode()}, which is not LiteRT's.")
    if model.ExternalBuffersLength():
        raise ValueError("its graph reads other files.")
    runner = Interpreter(model_content=content, num_threads=1).get_signature_runner()
    entries = map(model.Metadata, range(model.MetadataLength()))
    buffers = [x.Buffer() for x in entries if x.Name() == METADATA_KEY.encode()]
    text = model.Buffers(buffers[0]).DataAsNumpy().tobytes() if buffers else ""
    return lambda inputs, wanted: runner(**inputs), text
