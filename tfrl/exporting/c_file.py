"""A policy as C99, with no heap and no critic. emx-onnx-cgen writes the arithmetic."""

import ctypes
import math
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfrl.core.array_spec import MEMORY
from tfrl.core.env_spec import Observations, batch_size
from tfrl.core.errors import InputError, RunError
from tfrl.core.policy import NEXT_MEMORY, SignaturePolicy
from tfrl.exporting.description import Description

C_FORMAT = 1
_MOST_WEIGHT_BYTES, _MOST_STACK_BYTES = 4 * 2**20, 2**19


class Argument(NamedTuple):
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    is_input: bool

    @property
    def declared(self) -> str:
        kind = {"b": "bool", "f": "float"}.get(self.dtype.kind, f"{self.dtype}_t")
        return f"{'const ' * self.is_input}{kind} {_word(self.name)}[{math.prod(self.shape)}]"


class CFile(NamedTuple):
    source: str
    header: str
    function: str
    arguments: list[Argument]
    weight_bytes: int
    stack_bytes: int


def c_file(model: Any, description: Description, stem: str) -> CFile:
    """From an ONNX model for one observation, whose inputs are in the order of their names."""
    from emx_onnx_cgen.compiler import Compiler, CompilerOptions

    name, arguments = _word(stem), _arguments(description)
    if sum(len(x.raw_data) for x in model.graph.initializer) > _MOST_WEIGHT_BYTES:
        raise InputError("A C file holds 4 MB of weights at most. Use onnx or litert.")
    # Thresholds of 0 keep the weights in the file, and everything else off the heap.
    options = CompilerOptions(large_weight_threshold=0, large_temp_threshold_bytes=0)
    code = _private(Compiler(options).compile(model))
    weights, stack = _bytes_of(code, r"static const EMX_UNUSED"), _bytes_of(code, "   ", "tmp")
    if stack > _MOST_STACK_BYTES:
        raise InputError(f"In C, this policy needs {stack:,} bytes of stack. Use onnx or litert.")

    if len({_word(x.name) for x in arguments}) < len(arguments):
        raise InputError("Two keys of the spaces have the same name in C. Use letters and digits.")
    signature = f"void {name}_act({', '.join(x.declared for x in arguments)})"
    header = _header(name.upper(), signature, arguments, description, weights, stack)
    source = f"{code}\n{signature} {{\n{_body(arguments)}}}\n"
    return CFile(source, header, f"{name}_act", arguments, weights, stack)


def _arguments(description: Description) -> list[Argument]:
    spec, found = description.env_spec, []
    leaves = [(x.name, x, True) for x in spec.observations]
    leaves += [(x.name, x, False) for x in spec.actions]
    leaves += [(NEXT_MEMORY, x, False) for x in [spec.leaf(MEMORY)] if x]
    for name, leaf, is_input in leaves:
        if leaf.dtype == "float16":
            raise InputError(
                f"{name} is float16, which C99 lacks. Make that space float32, or use onnx."
            )
        dtype = np.dtype("float32" if leaf.dtype == "float64" else leaf.dtype)
        found.append(Argument(name, dtype, tuple(leaf.shape), is_input))
    return found


def _private(code: str) -> str:
    """So that several policies link into one program."""
    code = re.sub(r"^extern const .*\n|^_Bool model_load[^}]*}\n", "", code, flags=re.MULTILINE)
    code = re.sub(r"^(?=const EMX_UNUSED |void model\()", "static ", code, flags=re.MULTILINE)
    return f"#include <stdbool.h>\n#include <stdint.h>\n#include <string.h>\n\n{code}"


def _bytes_of(code: str, prefix: str, name: str = "") -> int:
    """Of the arrays that are declared so."""
    arrays = re.findall(rf"^{prefix} (\w+) {name}\w+((?:\[\d+\])+)(?:;| =)", code, re.MULTILINE)
    total = 0
    for kind, shape in arrays:
        size = np.dtype({"float": "f4"}.get(kind, kind.removesuffix("_t"))).itemsize
        total += size * math.prod(map(int, re.findall(r"\d+", shape)))
    return total


def _body(arguments: list[Argument]) -> str:
    ordered = sorted(arguments, key=lambda x: (not x.is_input, x.name))
    passed, copy = {x.name: f"(void *){_word(x.name)}" for x in ordered}, ""
    for each in arguments:
        if each.name == MEMORY:  # Copied, so that one array may be both memories.
            copy = (
                f"    float before[{each.shape[0]}];\n    memcpy(before, memory, sizeof before);\n"
            )
            passed[MEMORY] = "(void *)before"
    return f"{copy}    model({', '.join(passed.values())});\n"


def _header(
    name: str, signature: str, arguments: list[Argument], of: Description, weights: int, stack: int
) -> str:
    sizes = {f"{_word(x.name).upper()}_SIZE": math.prod(x.shape) for x in arguments}
    sizes |= {"WEIGHT_BYTES": weights, "STACK_BYTES": stack, "FORMAT": C_FORMAT}
    task = re.sub(r"[^A-Za-z0-9_:. -]", "_", f"{of.agent} on {of.env_config.id or 'logs'}")
    memory = " Start an episode with a memory of zeros;\n   next_memory may be the same array."
    return "\n".join([
        f"/* Exported by tfrl: {task}, step {of.step}. */",
        f"#ifndef {name}_ACT_H", f"#define {name}_ACT_H", "",
        "#include <stdbool.h>", "#include <stdint.h>", "",
        *(f"#define {name}_{key} {x}" for key, x in sizes.items()), "",
        "/* The greedy action for one raw observation, which must be finite and within its space.",
        f"   Arrays are flat, row by row.{memory * (NEXT_MEMORY in signature)} */",
        "#ifdef __cplusplus", 'extern "C"', "#endif", f"{signature};", "", "#endif", "",
    ])  # fmt: skip


def _word(text: str) -> str:
    return re.sub(r"^(?=[0-9_])", "policy_", re.sub(r"[^A-Za-z0-9]", "_", text))


def find_compiler() -> str | None:
    return next(filter(None, map(shutil.which, ("cc", "gcc", "clang"))), None)


class CompiledPolicy(SignaturePolicy):
    """The file, built by this machine's compiler and called once for each row."""

    def __init__(self, file: CFile, compiler: str) -> None:
        self._arguments = file.arguments
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            source, library = Path(folder, "policy.c"), Path(folder, "policy.so")
            source.write_text(file.header + file.source, encoding="utf-8")
            command = [compiler, "-std=c99", "-O1", "-shared", "-fPIC", source, "-o", library]
            done = subprocess.run([*map(str, command), "-lm"], capture_output=True, text=True)
            if done.returncode:
                raise RunError(f"{compiler} failed, so no file was written: {done.stderr[-400:]}")
            self._function = ctypes.CDLL(str(library))[file.function]

    def answer(self, inputs: Observations, sample: bool, wanted: list[str]) -> Observations:
        rows = batch_size(inputs)
        arrays = {x.name: np.zeros((rows, *x.shape), x.dtype) for x in self._arguments}
        for name, values in inputs.items():
            arrays[name][:] = values
        for row in range(rows):
            self._function(*(ctypes.c_void_p(x[row:].ctypes.data) for x in arrays.values()))
        return {x.name: arrays[x.name] for x in self._arguments if not x.is_input}
