"""User code is stored as a `module:name`, never as a pickle."""

import importlib
import os
import re
import sys
import uuid
from types import ModuleType
from typing import Any

from tfrl.errors import InputError, UserCodeError, suggest

_UNNAMED = "<unnamed>"
# Lambdas and local classes cannot be imported, but this process can still find them here.
_unnamed_objects: dict[str, Any] = {}


def name_of(thing: Any) -> str:
    """Name a function or class so that `resolve` finds it again. Text is already a name."""
    if isinstance(thing, str):
        return thing
    if not callable(thing):
        raise InputError(f"Expected a name, a function or a class, not the object {thing!r}.")
    module, name = getattr(thing, "__module__", ""), getattr(thing, "__qualname__", "")
    if getattr(sys.modules.get(module), name, None) is thing:
        return f"{module}:{name}"
    for key, known in _unnamed_objects.items():
        if known is thing:
            return key
    key = f"{_UNNAMED}:{uuid.uuid4().hex[:8]}"
    _unnamed_objects[key] = thing
    return key


def is_name(text: str) -> bool:
    """Whether this has the form module:name, and not that of a path."""
    return bool(re.fullmatch(r"[\w.]+:[A-Za-z_]\w*", text))


def is_importable(name: str) -> bool:
    """Whether another process could resolve this name."""
    return name.partition(":")[0] not in (_UNNAMED, "__main__")


def import_module(module: str) -> ModuleType:
    """Import a module as a script would, with the current folder on the path."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    importlib.invalidate_caches()
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"'{module}' is not a module name. Write my_module:Name, with no path.")
    try:
        return importlib.import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f"There is no module '{module}'. Run from the folder that holds it, or install it."
            ) from None
        raise UserCodeError(f"Importing '{module}' failed: {error!r}") from error


def resolve(name: str) -> Any:
    """Return the object that a `module:name` refers to."""
    if name in _unnamed_objects:
        return _unnamed_objects[name]
    module_name, _, attribute = name.partition(":")
    if not attribute:
        raise InputError(f"'{name}' is not of the form module:name, such as my_module:MyClass.")
    if not is_importable(name):
        if hasattr(sys.modules.get(module_name), attribute):
            return getattr(sys.modules[module_name], attribute)
        raise InputError(
            f"'{name}' was defined inside another script or notebook, so it cannot be imported. "
            "Move it into a module, and name it as module:name in the run's config.toml."
        )
    module = import_module(module_name)
    if not hasattr(module, attribute):
        raise InputError(f"'{module_name}' has no '{attribute}'.{suggest(attribute, dir(module))}")
    return getattr(module, attribute)
