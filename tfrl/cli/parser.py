"""The commands and their flags. Flags are made from option declarations, and checked by them."""

import argparse
import typing
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple, NoReturn

from pydantic.fields import FieldInfo

import tfrl
from tfrl.agents.registry import BUILTIN_AGENTS, canonical_agent, is_agent, options_class
from tfrl.config.reading import read_options
from tfrl.core.errors import InputError, flag, suggest
from tfrl.options import commands
from tfrl.options.base import Options, Tag, value_type
from tfrl.options.env import EnvOptions
from tfrl.options.removed import removed
from tfrl.options.run import RunOptions
from tfrl.options.sb3_names import our_name_for
from tfrl.options.uri import without_credentials
from tfrl.system.files import user_path


class Command(NamedTuple):
    summary: str
    usage: str = ""
    arguments: tuple[str, ...] = ()
    """Keys of `_ARGUMENTS`: what it takes besides its groups of options."""
    groups: tuple[type[Options], ...] = ()


_TRAINING = ("agent", "env", "--preset", "--config", "--run-dir")
_COMMON = (
    "steps", "minutes", "seed", "seeds", "env_arg", "env_processes", "init_from", "demonstrations",
    "logs", "baseline", "at_most", "list", "pick",
)  # fmt: skip
COMMANDS = {
    "demo": Command(
        "Train Pong, export it, serve it and play it over gRPC.", groups=(commands.DemoOptions,)
    ),
    "train": Command(
        "Train an agent on an environment.",
        "[AGENT] ENV [options]\n       tfrl train --config FILE",
        _TRAINING,
        (RunOptions, EnvOptions, commands.SeveralSeeds),
    ),
    "resume": Command(
        "Continue a run. --steps or --minutes is its new total.", "RUN", ("run",), (RunOptions,)
    ),
    "sweep": Command(
        "Search for good options. Repeat the command to carry on.",
        "[AGENT] ENV",
        _TRAINING,
        (commands.SweepOptions, RunOptions, EnvOptions),
    ),
    "eval": Command(
        "Play episodes with a run, an export or a function; or the same ones with several.",
        "POLICY...",
        ("policies", "--checkpoint"),
        (commands.EpisodeOptions,),
    ),
    "estimate": Command(
        "Say what policies would score, from logs alone.",
        "POLICY... --logs PATH",
        ("policies", "--checkpoint"),
        (commands.EstimateOptions,),
    ),
    "record": Command(
        "Play episodes into a Minari data set.",
        "POLICY --to PATH",
        ("policy", "--to", "--checkpoint"),
        (commands.EpisodeOptions,),
    ),
    "compare": Command(
        "Compare runs across settings and seeds.", "RUN...", ("runs",), (commands.CompareOptions,)
    ),
    "export": Command(
        "Write a policy as the next version in a folder.",
        "RUN --to DIR",
        ("run", "--to", "--checkpoint"),
        (commands.ExportOptions,),
    ),
    "trust": Command(
        "Allow the code and the places that a run or an export names.", "PATH", ("source",)
    ),
    "versions": Command(
        "List the versions in a folder, and what was live when.", "DIR", ("folder",)
    ),
    "label": Command(
        "Name versions of a model, for callers to follow.",
        "DIR NAME=VERSION...",
        ("model", "labels"),
    ),
    "rollback": Command(
        "Make an earlier version the live one again.",
        "DIR",
        ("folder",),
        (commands.RollbackOptions,),
    ),
    "serve": Command(
        "Serve exports over TF-Serving's gRPC and REST APIs.",
        "DIR",
        ("folder",),
        (commands.ServeOptions,),
    ),
    "play": Command(
        "Play episodes with a served policy.",
        groups=(commands.ConnectionOptions, commands.EpisodeOptions),
    ),
    "actor": Command(
        "Collect experience for a learner that reads the same store.",
        groups=(commands.ActorOptions,),
    ),
    "presets": Command("List the presets, or show one.", "[NAME]", ("name",)),
}


def _argument(metavar: str, meaning: str, **settings: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": meaning, **settings}


_OPTIONAL: dict[str, Any] = {"nargs": "?", "default": None}
_POLICY = _argument("POLICY", "A run, an export, or module:function with --env.")
_AGENTS = f"{', '.join(BUILTIN_AGENTS)}, or module:Class; by default, chosen for the task."
_ARGUMENTS = {
    "agent": _argument("agent", _AGENTS, **_OPTIONAL),
    "env": _argument(
        "env", "A Gymnasium id, module:factory, pettingzoo/ID or openspiel/GAME.", **_OPTIONAL
    ),
    "--preset": _argument("NAME", "By default the recipe for the task. `none` for none."),
    "--config": _argument("FILE", "TOML options. They outrank the preset; flags outrank them."),
    "--run-dir": _argument("DIR", "By default, a new folder under runs/."),
    "run": _argument("RUN", "A run directory."),
    "runs": _argument("RUN", "Runs, or folders that hold runs.", nargs="+"),
    "source": _argument("PATH", "A run or an export."),
    "policies": _POLICY | {"nargs": "+"},
    "model": _argument("DIR", "A model's numbered versions."),
    "labels": _argument(
        "NAME=VERSION", "Such as stable=3; or canary=none.", nargs="*", default=None
    ),
    "policy": _POLICY,
    "folder": _argument("DIR", "A model's numbered versions, or a folder of such models."),
    "name": _argument("NAME", "Print this one as a config file.", **_OPTIONAL),
    "--checkpoint": _argument("best|latest|STEP", "By default the best, if there is one."),
    "--to": _argument("DIR", "Where to write. It names a served model.", required=True),
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **settings: Any) -> None:
        super().__init__(
            prog,
            description=description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            formatter_class=partial(argparse.RawDescriptionHelpFormatter, max_help_position=26),
            **settings,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(argv: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the command, and only the arguments that were given."""
    if not argv or argv[0].startswith("-"):
        listing = "\n".join(f"  {name:<10}{each.summary}" for name, each in COMMANDS.items())
        description = f"Deep reinforcement learning, from training to serving.\n\n{listing}"
        parser = _Parser("tfrl", description, usage="tfrl COMMAND [options]")
        parser.add_argument("--version", action="version", version=f"tfrl {tfrl.__version__}")
        parser.parse_args(argv or ["--help"])
    command, words = argv[0], [_with_dashes(word) for word in argv[1:]]
    if command not in COMMANDS:
        raise InputError(
            f"There is no command '{command}'.{suggest(command, COMMANDS)} See `tfrl --help`."
        )
    parser, names = _parser_for(command, words)
    parsed, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        word = next((word for word in unknown if word.startswith("--")), unknown[0])
        word = without_credentials(word.partition("=")[0])
        own = [*map(flag, names), "--json", "--run-dir", "--preset", "--config"]
        groups = _agent_groups(words) if "agent" in COMMANDS[command].arguments else []
        fitting = [name for group, hidden in groups if not hidden for name in group.model_fields]
        hint = our_name_for(word, fitting or names) or suggest(word, own)
        see = f"tfrl {command} {'--help-all' if groups else '--help'}"
        message = f"{command} has no argument {word}.{hint} See `{see}`."
        raise InputError(removed(word) or message)
    return command, {name: value for name, value in vars(parsed).items() if value is not None}


def describe_default(field: FieldInfo) -> str:
    default = field.default
    if isinstance(default, bool):
        return "on" if default else "off"
    return "" if default in (None, (), [], {}) else str(default)


def placeholder(field: FieldInfo) -> str:
    kind = value_type(field)
    if typing.get_origin(kind) is typing.Literal:
        return "|".join(typing.get_args(kind))
    by_type = {int: "N", float: "X", tuple: "N,N", dict: "KEY=VALUE", bool: ""}
    return by_type.get(typing.get_origin(kind) or kind, "TEXT")


def _with_dashes(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word


def _parser_for(command: str, words: list[str]) -> tuple[_Parser, list[str]]:
    known = COMMANDS[command]
    usage = " ".join(filter(None, ["tfrl", command, known.usage, "[options]"]))
    parser = _Parser(f"tfrl {command}", known.summary, usage=usage)
    add = parser.add_argument
    for name in known.arguments:
        add(name, **_ARGUMENTS[name])
    if command != "serve":
        add("--json", action="store_true", help="Print the result as one JSON object.")

    names: list[str] = []
    # Whoever names an agent wants its options.
    is_brief = "agent" in known.arguments and not {"--help-all", *BUILTIN_AGENTS} & {*words}
    is_brief = is_brief and not any(":" in word for word in words)
    if "agent" in known.arguments:
        add(
            "--help-all",
            action="help",
            help="Show the other options. `AGENT --help` adds that agent's.",
        )
    groups = [(group, False) for group in known.groups]
    for group, hidden in groups + (_agent_groups(words) if "agent" in known.arguments else []):
        section = parser if is_brief else parser.add_argument_group(group.__doc__)
        for name, field in group.model_fields.items():
            if name not in names and not (command == "resume" and Tag.FIXED in field.metadata):
                names.append(name)
                if is_brief and group is not commands.SweepOptions:
                    _add_flag(section, name, field, name not in _COMMON, with_default=False)
                else:
                    _add_flag(section, name, field, hidden, with_default=command != "resume")
    return parser, names


def _agent_groups(words: list[str]) -> list[tuple[type[Options], bool]]:
    """The named agent's options; then the others', hidden, to explain a misplaced one."""
    named = list(takewhile(lambda word: not word.startswith("-"), words))
    agent = named[0] if len(named) > 1 or (named and is_agent(named[0])) else None
    if agent is None and "--config" in words[:-1]:
        from tfrl.config import trust  # It imports Gymnasium, which --help does without.

        file = user_path(words[words.index("--config") + 1])
        agent = read_options(file).get("agent")
        trust.check_config(file, {"agent": agent}, {"env", "wrapper"})
    own = [(options_class(canonical_agent(str(agent))), False)] if agent else []
    return [*own, *((options_class(name), True) for name in BUILTIN_AGENTS)]


def _add_flag(section: Any, name: str, field: FieldInfo, hidden: bool, with_default: bool) -> None:
    default = describe_default(field) if with_default else ""
    text = f"{field.description or ''} {f'[{default}]' if default else ''}".replace("%", "%%")
    settings: dict[str, Any] = {"dest": name, "help": argparse.SUPPRESS if hidden else text}
    kind = value_type(field)
    if kind is bool:
        settings["action"] = argparse.BooleanOptionalAction
    else:
        settings["metavar"] = placeholder(field)
        settings["action"] = "append" if typing.get_origin(kind) in (list, dict) else "store"
    section.add_argument(flag(name), **settings)
