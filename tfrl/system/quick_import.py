"""Importing TensorFlow without the parts of that work which tfrl never needs."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

# Keras and tf-keras import these for their plots, audio files and tables.
_SELDOM_USED = (
    "matplotlib", "matplotlib.patches", "matplotlib.pyplot", "scipy.io", "scipy.io.wavfile",
    "scipy.signal", "pandas",
)  # fmt: skip


class _Deferred(ModuleType):
    """Stands in for a module, and imports it when one of its names is first used."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or f"{self.__name__}.{name}" in _SELDOM_USED:
            raise AttributeError(name)  # The import system then finds that stand-in by itself.
        _withdraw()
        return getattr(importlib.import_module(self.__name__), name)


@contextmanager
def quick_imports() -> Iterator[None]:
    """In this block, the seldom used modules are loaded only if they are used."""
    for name in _SELDOM_USED:
        sys.modules.setdefault(name, _Deferred(name))
    try:
        with without_collecting():
            yield
    finally:
        _withdraw()


@contextmanager
def without_collecting() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            # Into the oldest generation, unexamined. Modules are no garbage.
            gc.freeze()
            gc.unfreeze()
            gc.enable()


def _withdraw() -> None:
    for name in _SELDOM_USED:
        if isinstance(sys.modules.get(name), _Deferred):
            del sys.modules[name]
