"""What a run or an export may choose by itself. docs/reliability.md states the rule.

Nothing inside a file can show that it is the user's own. So each choice that the user makes is
recorded outside it, and a file that repeats one chooses nothing new.
"""

import hashlib
import inspect
import json
import logging
import os
import re
import shlex
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec as Registration

from tfrl.core import literals
from tfrl.core.env_spec import EnvConfig
from tfrl.core.errors import InputError, damage_to, flag
from tfrl.envs import ids
from tfrl.options.agent import is_keras_file
from tfrl.options.base import validate
from tfrl.options.env import EnvOptions
from tfrl.system import imports
from tfrl.system.files import user_path

log = logging.getLogger(__name__)

_PLACES = ("publish_to", "store", "ray", "demonstrations", "logs")
_READ_ONLY = _PLACES[-2:]
_OPTIONS = ("agent", "network", "baseline", "env", "eval_env", "wrapper", *_PLACES)
# For a process whose home cannot be written to.
_approved_here: set[str] = set()


class Choice(NamedTuple):
    """An option's value that names code or a place."""

    option: str
    value: str
    args: Mapping[str, Any] = {}
    run: str = ""
    """A place is approved for one run: a colleague's may name the same folder or store."""

    def __str__(self) -> str:
        return f"{flag(self.option)} {self.value!r}" + (f" with {self.args}" if self.args else "")


def is_choice(option: str, value: Any) -> bool:
    """Whether a stored option may name code or a place."""
    is_builtin = option in ("agent", "network") and not re.search(r"[:.]", str(value))
    return option in (*_OPTIONS, "env_arg", "eval_env_arg", "init_from") and not is_builtin


def env_choices(env: EnvConfig) -> list[Choice]:
    own = [Choice("env", env.id, env.args)] if ":" in env.id or env.args else []
    return own + [Choice("wrapper", x) for x in env.wrappers]


def run_choices(
    folder: Path, values: Mapping[str, Any], options: Collection[str] = _OPTIONS
) -> list[Choice]:
    """Those among these options of a run's stored config. Finding them imports nothing."""
    texts = {name: str(values.get(name, "none")) for name in _OPTIONS}
    found = [Choice(name, texts[name]) for name in ("agent", "network") if ":" in texts[name]]
    if ":" in texts["baseline"] and not os.path.exists(texts["baseline"]):
        found.append(Choice("baseline", texts["baseline"]))
    found = [
        x for x in found if not is_keras_file(x.value)
    ]  # It is data, and checked as it is read.
    if "env" in options or "wrapper" in options:
        found += env_choices(validate(EnvOptions, values).for_id(texts["env"]))
    if "eval_env" in options and (texts["eval_env"] != "none" or values.get("eval_env_arg")):
        other = texts["env" if texts["eval_env"] == "none" else "eval_env"]
        found.append(Choice("eval_env", other, values.get("eval_env_arg") or {}))
    places = [name for name in _PLACES if name in options and texts[name] != "none"]
    found += [Choice(name, texts[name], run=_run_id(folder)) for name in places]
    return [choice for choice in found if choice.option in options]


def check_run(folder: Path, values: Mapping[str, Any], given: Collection[str] = ()) -> None:
    """Before training with a run's stored config. The user has `given` some options anew."""
    replaced = {*given, *(["store"] if os.environ.get("TFRL_STORE") else [])}
    check(folder, run_choices(folder, values, set(_OPTIONS) - replaced))


def check_config(file: Path, values: Mapping[str, Any], given: Collection[str]) -> None:
    """A --config file is the user's own command, unless it is a run's."""
    if file.with_name("run.json").exists():
        # The file's arguments go to an environment that the user names too.
        keeps_arguments = {"env"} if values.get("env_arg") else set()
        check_run(file.parent, values, set(given) - keeps_arguments)


def check(path: Path, choices: list[Choice]) -> None:
    """Refuse what the run or export at `path` alone would choose."""
    for choice in choices:
        if not (is_approved(choice) or _is_allowed(choice, _received_folder(path))):
            is_droppable = choice.option in _PLACES and choice.option not in _READ_ONLY
            raise InputError(
                f"{path} asks for {choice}, which you have not chosen on this machine. If you "
                f"trust it, say so once: tfrl trust {shlex.quote(str(path))}"
                + (f" (or add {flag(choice.option)} none)" if is_droppable else "")
            )


def are_safe_arguments(env_id: str, args: Mapping[str, Any]) -> bool:
    """For an environment that may be imported. A library may take text for a path or a module."""
    values = {key: literals.restored(x) for key, x in args.items()}
    return _is_plain(values) or (not ids.is_library_game(env_id) and _is_own(ids.look_up(env_id)))


def approve(choices: list[Choice]) -> None:
    for choice in choices:
        file, text = _record(choice)
        _approved_here.add(text)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        except OSError as error:
            log.warning(
                "Cannot record your %s in %s: %s. Set XDG_STATE_HOME to a writable folder.",
                choice, file.parent, error.strerror,
            )  # fmt: skip


def is_approved(choice: Choice) -> bool:
    file, text = _record(choice)
    return text in _approved_here or os.path.exists(file)


def _record(choice: Choice) -> tuple[Path, str]:
    """It says where a project's module lay, since a received folder may hold a namesake."""
    code = [] if choice.option in _PLACES else imports.locations(choice.value.partition(":")[0])
    project = [str(x.resolve()) for x in code if not imports.is_installed(x)]
    text = json.dumps({"format": 1, **choice._asdict(), "project": project}, sort_keys=True)
    state = user_path(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    return state / "tfrl" / "trusted" / f"{hashlib.sha256(text.encode()).hexdigest()}.json", text


def _is_allowed(choice: Choice, folder: Path) -> bool:
    if choice.option in _PLACES:
        is_near = any(map(Path(choice.value).resolve().is_relative_to, (Path.cwd(), folder)))
        return choice.option in _READ_ONLY and is_near  # Data, which is only read.
    name = literals.split_call(choice.value)[0] if choice.option == "wrapper" else choice.value
    if ":" in name and imports.is_importable(name):
        module = name.partition(":")[0]
        if name.count(":") > 1 or not all(
            _is_project(x, folder) for x in imports.locations(module)
        ):
            return False
    is_env = choice.option in ("env", "eval_env")
    if is_env and ids.is_library_game(name):
        return are_safe_arguments(name, choice.args)
    target = ids.look_up(name) if is_env else imports.resolve(name)
    if isinstance(target, Registration):
        return are_safe_arguments(name, choice.args)
    return _is_own(target)


def _is_project(location: Path, folder: Path) -> bool:
    """A package that holds the folder, as bundle/ does bundle/run, may have come with it."""
    pairs = [(location, folder), (location.resolve(), folder.resolve())]
    overlaps = any(a.is_relative_to(b) or b.is_relative_to(a) for a, b in pairs)
    return not (overlaps or imports.is_installed(location))


def _is_own(target: Any) -> bool:
    """A project's module also holds all that it imports, so ask where this was defined."""
    if isinstance(target, Registration):
        target = target.entry_point or target.vector_entry_point
    if isinstance(target, partial) or imports.is_unnamed(target):
        return True
    module = target.partition(":")[0] if isinstance(target, str) else inspect.getmodule(target)
    name = getattr(module, "__name__", module)
    found = imports.locations(name) if isinstance(name, str) else []
    return name == "__main__" or (bool(found) and not any(map(imports.is_installed, found)))


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_plain([*value, *value.values()])
    if isinstance(value, list | tuple | set):
        return all(map(_is_plain, value))
    if isinstance(value, str):
        return bool(re.fullmatch(r"[\w +-]*", value))
    return value is None or isinstance(value, int | float)


def _received_folder(path: Path) -> Path:
    """A file, a version, a trial and a seed's run each travel in the folder around them."""
    path = Path(os.path.abspath(path))
    is_part = path.is_file() or re.fullmatch(r"(seed-|trial-)?\d+(-rerun-\d+)?", path.name)
    return path.parent if is_part else path


def _run_id(folder: Path) -> str:
    with damage_to(folder / "run.json"):
        return str(json.loads((folder / "run.json").read_bytes())["id"])
