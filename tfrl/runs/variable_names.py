"""Naming variables by the attributes that lead to them, such as `torso.hidden.0.kernel`.

Keras's own names count the layers made so far in the process, so they differ from run to run.
"""

from collections.abc import Iterator, Mapping
from typing import Any


def named_variables(part: Any, parts: Mapping[str, Any]) -> dict[str, Any]:
    """In the order of `part.variables`. One that no public attribute leads to keeps its number."""
    names = dict(_paths(part, "", set()))
    if hasattr(part, "slots"):  # An optimiser's state is named after the variable that it is for.
        owners = dict(_paths(dict(parts), "", set()))
        names = {
            id(x): f"{owners[id(of)]}.{kind}" for x, of, kind in part.slots() if id(of) in owners
        }
    return {names.get(id(x), str(index)): x for index, x in enumerate(part.variables)}


def _paths(thing: Any, path: str, seen: set[int]) -> Iterator[tuple[int, str]]:
    if id(thing) in seen:
        return
    seen.add(id(thing))
    children: Any = ()
    if hasattr(thing, "trainable_weights"):
        # Dense and Conv2D keep their kernel in `_kernel`.
        attributes = {key.replace("_kernel", "kernel"): x for key, x in vars(thing).items()}
        children = sorted((key, x) for key, x in attributes.items() if not key.startswith("_"))
    elif hasattr(thing, "assign"):
        yield id(thing), path[1:]
    elif isinstance(thing, Mapping | list | tuple):
        children = thing.items() if isinstance(thing, Mapping) else enumerate(thing)
    for key, child in children:
        yield from _paths(child, f"{path}.{key}", seen)
