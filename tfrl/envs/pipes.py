"""Messages between tfrl and the processes that step its environments: JSON, then raw arrays."""

import json
import math
from typing import IO, Any

import numpy as np

Arrays = dict[str, np.ndarray]


def send(pipe: IO[bytes], note: Any, arrays: Arrays | None = None) -> None:
    arrays = arrays or {}
    layout = [(name, x.dtype.str, x.shape) for name, x in arrays.items()]
    pipe.write(
        b"".join(
            [json.dumps([note, layout]).encode(), b"\n", *(x.tobytes() for x in arrays.values())]
        )
    )
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[Any, Arrays]:
    """Raises EOFError if the other process has gone."""
    if not (line := pipe.readline()).endswith(b"\n"):
        raise EOFError
    (note, layout), arrays = json.loads(line), {}
    for name, dtype, shape in layout:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if len(data := pipe.read(size)) < size:
            raise EOFError
        arrays[name] = np.frombuffer(data, dtype).reshape(shape)
    return note, arrays
