"""From a SavedModel to one ONNX, LiteRT, Keras or C file, which must first act as its source."""

import io
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfrl.core.env_spec import EnvSpec, Observations, batch_size
from tfrl.core.errors import InputError, RunError
from tfrl.core.policy import NEXT_MEMORY, SignaturePolicy
from tfrl.evaluation.contestants import RandomPlayer, Trained
from tfrl.evaluation.playing import play
from tfrl.exporting.c_file import CFile, CompiledPolicy, c_file, find_compiler
from tfrl.exporting.checksums import BLANK_SEAL, SEAL_KEY, sealed
from tfrl.exporting.description import Description
from tfrl.exporting.keras_file import KerasPolicy, keras_file
from tfrl.exporting.lowering import lowered
from tfrl.exporting.messages import DEFAULT_SIGNATURE
from tfrl.exporting.portable import METADATA_KEY, SUFFIXES, PortablePolicy, files_in
from tfrl.exporting.saved_model import example_observations
from tfrl.exporting.saved_policy import SavedPolicy, full_precision
from tfrl.exporting.versions import locked
from tfrl.options.commands import EpisodeOptions
from tfrl.system import runtime
from tfrl.system.files import atomically

log = logging.getLogger(__name__)

ONNX_OPSET = 17
_CHECKED_STEPS = 100
# Two scores that differ only by rounding may be ranked either way.
_TIES_ALLOWED = 0.01


def convert(
    source: SavedPolicy, live: SignaturePolicy, kind: str, to: Path, may_play: bool
) -> Path:
    """Write `to` if it names a file, and else the next policy-N in that folder."""
    suffix = SUFFIXES[kind]
    is_file = to.suffix.lower() == suffix
    target = to if is_file else to / f"policy{suffix}"
    function, specs = lowered(source.saved_model.signatures[DEFAULT_SIGNATURE])
    converted: SignaturePolicy | None
    if kind == "c":
        with _converting(kind):
            file = _in_c(function, specs, source.description, target.stem)
        contents = {".h": file.header.encode(), suffix: file.source.encode()}
        converted = CompiledPolicy(file, compiler) if (compiler := find_compiler()) else None
        needs = f"{file.weight_bytes:,}", f"{file.stack_bytes:,}"
        log.info("%s needs %s bytes of constants, and about %s of stack.", file.function, *needs)
    else:
        metadata = {METADATA_KEY: source.description.to_json(), SEAL_KEY: BLANK_SEAL.decode()}
        with _converting(kind):
            write = {"onnx": _onnx, "litert": _litert, "keras": keras_file}[kind]
            contents = {suffix: (content := write(function, specs, metadata))}
        with runtime.held_back_stderr(show_on_error=False), full_precision():
            converted = KerasPolicy(content) if kind == "keras" else PortablePolicy(target, content)
    with runtime.held_back_stderr(show_on_error=False), full_precision():
        was_played = converted and _compare(live, converted, kind, may_play)
    if not converted:
        log.warning("There is no C compiler here, so the file was not compiled or checked.")
    elif not was_played:
        log.info("The environment is not at hand, so the file was checked on random observations.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with nullcontext() if is_file else locked(to):
        if not is_file:
            target = target.with_stem(f"policy-{max(files_in(to), default=0) + 1}")
        for ending, content in contents.items():
            with atomically(target if ending == suffix else target.with_suffix(ending)) as staging:
                staging.write_bytes(content)
    return target


@contextmanager
def _converting(kind: str) -> Iterator[None]:
    try:
        # The converters talk at length even when all is well.
        with runtime.held_back_stderr(show_on_error=False), redirect_stdout(io.StringIO()):
            yield
    except InputError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:400]
        raise RunError(f"The network has an operation that {kind} lacks: {reason}") from None


def _onnx_model(function: Any, specs: list[tf.TensorSpec]) -> Any:
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    model, _ = tf2onnx.convert.from_function(function, specs, opset=ONNX_OPSET)
    del model.opset_import[1:]  # Only the standard operators.
    nodes = [x for node in model.graph.node for x in _in_standard_operators(node)]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


def _in_standard_operators(node: Any) -> list[Any]:
    from onnx import defs, helper

    if defs.has(node.op_type):
        return [node]
    if node.op_type != "Erfc":  # GELU has it.
        raise NotImplementedError(node.op_type)
    one, erf = f"{node.name}/one", f"{node.name}/erf"
    return [
        helper.make_node("Constant", [], [one], value_float=1.0),
        helper.make_node("Erf", node.input, [erf]),
        helper.make_node("Sub", [one, erf], node.output),
    ]


def _in_c(function: Any, specs: list[tf.TensorSpec], description: Description, stem: str) -> CFile:
    """For one observation. What no action needs, such as the critic, falls out of the graph."""
    names = _acting_outputs(description.env_spec)
    one = [tf.TensorSpec([1, *x.shape[1:]], x.dtype, f"input_{n}") for n, x in enumerate(specs)]

    def act(*inputs: tf.Tensor) -> list[tf.Tensor]:
        outputs = function.python_function(*inputs)
        return [outputs[name] for name in sorted(names & outputs.keys())]

    return c_file(_onnx_model(tf.function(act, autograph=False), one), description, stem)


def _acting_outputs(spec: EnvSpec) -> set[str]:
    return {NEXT_MEMORY, *(x.name for x in spec.actions)}


def _onnx(function: Any, specs: list[tf.TensorSpec], metadata: dict[str, str]) -> bytes:
    model = _onnx_model(function, specs)
    for key, text in metadata.items():
        model.metadata_props.add(key=key, value=text)
    return sealed(model.SerializeToString())


def _litert(function: Any, specs: list[tf.TensorSpec], metadata: dict[str, str]) -> bytes:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    traced = function.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module())
    model = schema.ModelT.InitFromPackedBuf(converter.convert())
    for key, text in metadata.items():
        entry, buffer = schema.MetadataT(), schema.BufferT()
        entry.name, entry.buffer = key, len(model.buffers)
        buffer.data = np.frombuffer(text.encode(), np.uint8)
        model.buffers.append(buffer)
        model.metadata = [*(model.metadata or []), entry]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return sealed(bytes(builder.Output()))


class _Shadowed(SignaturePolicy):
    """Acts as the live policy, and notes where the other would not have."""

    def __init__(self, live: SignaturePolicy, other: SignaturePolicy) -> None:
        self.spec, self._live, self._other = live.spec, live, other
        self.description, self.rows = live.description, 0
        self.wrong: Counter[str] = Counter()
        self.floats: set[str] = set()
        """The outputs that are numbers, and not choices."""

    def answer(self, inputs: Observations, sample: bool, wanted: list[str]) -> Observations:
        expected, got = (each.answer(inputs, False, []) for each in (self._live, self._other))
        self.rows += batch_size(inputs)
        for name, values in expected.items():
            if isinstance(self._other, CompiledPolicy) and name not in _acting_outputs(self.spec):
                continue
            unit = self.description.unit_of(name)
            self.wrong[name] += _differing_rows(values, got.get(name), unit)
            if values.dtype.kind == "f":
                self.floats.add(name)
        return expected


def _differing_rows(expected: np.ndarray, got: np.ndarray | None, unit: float) -> int:
    if got is None or got.shape != expected.shape:
        return len(expected)
    tolerance = 1e-3 if expected.dtype.kind == "f" else 0
    differs = ~np.isclose(got, expected, tolerance, tolerance * unit)
    return int(differs.reshape(len(expected), -1).any(axis=1).sum())


def _compare(live: SignaturePolicy, converted: SignaturePolicy, kind: str, may_play: bool) -> bool:
    """In episodes, if the environment is at hand. Returns whether it was."""
    both, env = _Shadowed(live, converted), live.description.env_config
    options = EpisodeOptions(episodes=7, games=5)  # Waves of five and of two try two batch sizes.
    others = RandomPlayer(0) if live.spec.game else None
    with suppress(InputError):
        if may_play:
            play(Trained([both], False), live.spec, env, options, others, max_steps=_CHECKED_STEPS)
    if not (was_played := both.rows > 0):
        rng = np.random.default_rng(0)
        for size in (1, *[25] * 8):
            both.answer(example_observations(live.spec, size, rng), False, [])
    for name, count in both.wrong.items():
        if count > (0 if name in both.floats else _TIES_ALLOWED * both.rows):
            raise RunError(
                f"In {kind}, `{name}` differs from the live policy's, so no file was written. If "
                "observations are float64 with a large offset, subtract that in the environment."
            )
    return was_played
