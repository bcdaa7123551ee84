"""Run SavedModels in TensorFlow's C++ loader with XLA off, as TF-Serving does. Linux only.

A script, because turning XLA off lasts for the process. It imports neither tfrl nor TensorFlow.
Usage: cpp_loader.py JOBS.json. A job names a model, an .npz of inputs by tensor name, the
outputs to fetch, and the .npz to write them to, as raw bytes.
"""

import ctypes as c
import importlib.util
import json
import sys
from pathlib import Path

import numpy as np

folder = Path(importlib.util.find_spec("tensorflow").origin).parent
c.CDLL(str(folder / "libtensorflow_framework.so.2"), c.RTLD_GLOBAL)
library = c.CDLL(str(folder / "libtensorflow_cc.so.2"), c.RTLD_GLOBAL)


class Output(c.Structure):
    _fields_ = [("operation", c.c_void_p), ("index", c.c_int)]


def call(name, *arguments):
    function = getattr(library, name)
    function.restype = c.c_void_p
    return c.c_void_p(function(*arguments))


def checked(name, *arguments):
    status = call("TF_NewStatus")
    result = call(name, *arguments, status)
    if library.TF_GetCode(status):
        sys.exit(c.string_at(call("TF_Message", status)).decode())
    return result


def tensor_of(array, type_number):
    shape = (c.c_int64 * array.ndim)(*array.shape)
    tensor = call("TF_AllocateTensor", type_number, shape, array.ndim, c.c_size_t(array.nbytes))
    c.memmove(call("TF_TensorData", tensor), array.tobytes(), array.nbytes)
    return tensor


def run(job):
    graph, tags = call("TF_NewGraph"), (c.c_char_p * 1)(b"serve")
    options, path = call("TF_NewSessionOptions"), job["model"].encode()
    session = checked("TF_LoadSessionFromSavedModel", options, None, path, tags, 1, graph, None)

    def ends(names):
        parts = [name.rpartition(":") for name in names]
        found = [
            Output(call("TF_GraphOperationByName", graph, x.encode()), int(i)) for x, _, i in parts
        ]
        return (Output * len(found))(*found)

    inputs = dict(np.load(job["inputs"]))
    feeds, fetches = ends(inputs), ends(job["outputs"])
    tensors = [
        tensor_of(x, library.TF_OperationOutputType(end))
        for x, end in zip(inputs.values(), feeds, strict=True)
    ]
    results = (c.c_void_p * len(fetches))()
    checked(
        "TF_SessionRun", session, None, feeds, (c.c_void_p * len(feeds))(*tensors), len(feeds),
        fetches, results, len(fetches), None, 0, None,
    )  # fmt: skip
    contents = [
        c.string_at(
            call("TF_TensorData", c.c_void_p(x)), call("TF_TensorByteSize", c.c_void_p(x)).value
        )
        for x in results
    ]
    np.savez(job["results"], *(np.frombuffer(content, np.uint8) for content in contents))


library._ZN10tensorflow21DisableXlaCompilationEv()
for job in json.loads(Path(sys.argv[1]).read_text()):
    run(job)
