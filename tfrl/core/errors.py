"""The errors that tfrl explains in one message."""

import difflib
import importlib.util
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any


class InputError(ValueError):
    """What was asked cannot work. The command line exits with status 2."""


class SeveralAgents(InputError):
    """An environment turned out to be a game, where one of a single agent was to be built."""


class RunError(RuntimeError):
    """The work failed. The command line exits with status 1."""


class UserCodeError(RunError):
    """The user's own code raised; the exception and its traceback are the `__cause__`."""


class SetInterrupted(KeyboardInterrupt):
    """Ctrl-C stopped a sweep or a set of seeds. Its argument is the `run_dir` that carries on."""


class RemoteTraceback(Exception):
    """Carries another process's traceback as text."""


def as_data(error: BaseException) -> dict[str, Any]:
    """For another process to raise, with `from_data`."""
    is_explained = isinstance(error, InputError | RunError) and not isinstance(error, UserCodeError)
    trace = "" if is_explained else "".join(traceback.format_exception(error.__cause__ or error))
    message = str(error) or repr(error)
    return {"error": message, "traceback": trace, "is_input": isinstance(error, InputError)}


def from_data(data: Mapping[str, Any], prefix: str = "") -> Exception:
    kind = UserCodeError if data["traceback"] else InputError if data["is_input"] else RunError
    error = kind(prefix + data["error"])
    error.__cause__ = RemoteTraceback(data["traceback"]) if data["traceback"] else None
    return error


@contextmanager
def damage_to(file: object, remedy: str = "Restore it.") -> Iterator[None]:
    """Around the reading of what tfrl stored."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, SyntaxError, RecursionError) as error:
        raise InputError(f"{file} is damaged ({error!s:.200}). {remedy}") from None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def listed(items: Sequence[object]) -> str:
    return ", ".join(map(str, items[:10])) + (f" and {len(items) - 10:,} more" * (len(items) > 10))


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean X?" for the nearest choice, or nothing if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.6)
    return f" Did you mean {by_lower_case[nearest[0]]}?" if nearest else ""


def require(module: str, purpose: str, extra: str | None) -> None:
    """Refuse early when an optional dependency is missing."""
    if importlib.util.find_spec(module) is None:
        package = {"pygame": "pygame-ce", "pyspiel": "open-spiel"}.get(
            module, module.lower().replace("_", "-")
        )
        remedy = f"Install the '{extra}' extra, or run" if extra else "Run"
        raise InputError(f"{purpose} needs the package {package}. {remedy}: pip install {package}")


def check_format(found: object, supported: int, what: str) -> None:
    """Refuse stored data that this release cannot read."""
    if not isinstance(found, int):
        raise InputError(f"{what} has no format version, so tfrl did not write it.")
    if found > supported:
        raise InputError(
            f"{what} has format version {found}, and this tfrl reads up to {supported}. "
            "Upgrade tfrl."
        )
