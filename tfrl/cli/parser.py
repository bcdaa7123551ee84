"""The commands and their flags. Flags are made from option declarations, and checked by them."""

import argparse
import typing
from typing import Any, NoReturn

from pydantic.fields import FieldInfo

import tfrl
from tfrl.config import commands
from tfrl.config.catalogue import builtin_agents, canonical_agent, options_class
from tfrl.config.options import Options, Tag, value_type
from tfrl.config.reading import read_options
from tfrl.config.run import EnvOptions, RunOptions
from tfrl.config.uri import without_credentials
from tfrl.errors import InputError, flag, suggest
from tfrl.files import user_path

COMMANDS = {
    "demo": "Train Pong, export it, serve it and play it over gRPC.",
    "train": "Train an agent on an environment.",
    "resume": "Continue a run. --steps is its new total.",
    "eval": "Play episodes with a run or an export.",
    "export": "Write a run's policy as the next SavedModel version in a folder.",
    "serve": "Serve exports over TF-Serving's gRPC API.",
    "play": "Play episodes with a served policy.",
    "actor": "Collect experience for a learner that reads the same store.",
    "compare": "Compare runs across settings and seeds.",
    "presets": "List the presets, or show one.",
}
OPTION_GROUPS: dict[str, list[type[Options]]] = {
    "demo": [commands.DemoOptions],
    "train": [RunOptions, EnvOptions, commands.SeveralSeeds],
    "resume": [RunOptions],
    "eval": [commands.EpisodeOptions],
    "serve": [commands.ServeOptions],
    "play": [commands.ConnectionOptions, commands.EpisodeOptions],
    "actor": [commands.ActorOptions],
    "compare": [commands.CompareOptions],
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, **settings: Any) -> None:
        super().__init__(
            prog,
            description=description,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            **settings,
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def parse(argv: list[str]) -> tuple[str, dict[str, Any]]:
    """Return the command, and only the arguments that were given."""
    if not argv or argv[0].startswith("-"):
        listing = "\n".join(f"  {name:<9}{summary}" for name, summary in COMMANDS.items())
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
        hint = suggest(word, [*map(flag, names), "--json", "--run-dir", "--preset", "--config"])
        raise InputError(f"{command} has no argument {word}.{hint} See `tfrl {command} --help`.")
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
    by_type = {int: "N", float: "X", tuple: "N,N", dict: "KEY=VALUE", list: "MODULE:NAME", bool: ""}
    return by_type.get(typing.get_origin(kind) or kind, "TEXT")


def _with_dashes(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word


def _parser_for(command: str, words: list[str]) -> tuple[_Parser, list[str]]:
    usage = {
        "train": "AGENT ENV [options]\n       tfrl train --config FILE",
        "resume": "RUN",
        "eval": "RUN|SAVEDMODEL",
        "export": "RUN --to DIR",
        "serve": "DIR",
        "compare": "RUN...",
        "presets": "[NAME]",
    }.get(command, "")
    usage = " ".join(filter(None, ["tfrl", command, usage, "[options]"]))
    parser = _Parser(f"tfrl {command}", COMMANDS[command], usage=usage)
    add = parser.add_argument
    if command == "train":
        agents = ", ".join(builtin_agents())
        add("agent", nargs="?", default=None, help=f"{agents}, or module:Class.")
        add("env", nargs="?", default=None, help="A Gymnasium id, module:Id or module:factory.")
        add("--preset", metavar="NAME", help="By default the tuned one, if any. `none` for none.")
        add(
            "--config",
            metavar="FILE",
            help="TOML options. They outrank the preset; flags outrank them.",
        )
        add("--run-dir", metavar="DIR", help="By default, a new folder under runs/.")
        parser.epilog = (
            "`tfrl train AGENT --help` adds that agent's options. A preset changes defaults."
        )
    elif command in ("resume", "export"):
        add("run", metavar="RUN", help="A run directory.")
    elif command == "eval":
        add("path", metavar="RUN|SAVEDMODEL", help="A run, an export, or a folder of versions.")
    elif command == "serve":
        add(
            "folder", metavar="DIR", help="A model's numbered versions, or a folder of such models."
        )
    elif command == "compare":
        add("runs", metavar="RUN", nargs="+", help="Runs, or folders that hold runs.")
    elif command == "presets":
        add(
            "name", metavar="NAME", nargs="?", default=None, help="Print this one as a config file."
        )
    if command in ("eval", "export"):
        add(
            "--checkpoint", metavar="best|latest|STEP", help="By default the best, if there is one."
        )
    if command == "export":
        add("--to", metavar="DIR", required=True, help="Its name is the model's name when served.")
    if command != "serve":
        add("--json", action="store_true", help="Print the result as one JSON object.")

    names: list[str] = []
    groups = [(group, False) for group in OPTION_GROUPS.get(command, [])]
    for group, hidden in groups + (_agent_groups(words) if command == "train" else []):
        section = parser.add_argument_group(group.__doc__)
        for name, field in group.model_fields.items():
            if name not in names and not (command == "resume" and Tag.FIXED in field.metadata):
                names.append(name)
                _add_flag(section, name, field, hidden, with_default=command != "resume")
    return parser, names


def _agent_groups(words: list[str]) -> list[tuple[type[Options], bool]]:
    """The named agent's options; then the others', hidden, to explain a misplaced one."""
    agent = words[0] if words and not words[0].startswith("-") else None
    if agent is None and "--config" in words[:-1]:
        agent = read_options(user_path(words[words.index("--config") + 1])).get("agent")
    named = [(options_class(canonical_agent(str(agent))), False)] if agent else []
    return [*named, *((options_class(name), True) for name in builtin_agents())]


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
