"""Write options.md from the option declarations. Run it with `make docs`."""

from pathlib import Path

from tfrl.agents.registry import BUILTIN_AGENTS, options_class
from tfrl.cli.parser import COMMANDS, describe_default, placeholder
from tfrl.core.errors import flag

INTRODUCTION = """\
# Options

Generated from the declarations by `make docs`. `tfrl --help` lists every command.

An option has one name everywhere: `--num-envs 8` on the command line, `num_envs = 8` in a config
file, `num_envs=8` in Python. Flags outrank `--config FILE`, which outranks `--preset NAME`, which
outranks these defaults. With no preset named, [the recipe for the task](recipes.md) is
used; `--preset none` turns that off. `none` unsets an optional value, and `--no-NAME` a switch.

Defaults are in brackets. Those that differ between agents are in `tfrl train AGENT --help`.
`tfrl resume` cannot change the seed, what the run started from, or what picks its best checkpoint.

With `--json`, standard output is one JSON object. The exit status is 0 when done, 2 when the input
was wrong, 1 when the work failed and 130 when interrupted.
"""


def name_of(name, field):
    return f"`{flag(name)} {placeholder(field)}".strip() + "`"


def entry(name, field, with_default=True):
    default = describe_default(field) if with_default else ""
    return f"- {name_of(name, field)}: {field.description}{f' [{default}]' * bool(default)}\n"


def agent_options():
    """Under the agents that have them, from the most widely shared on."""
    owners, sections = {}, {}
    for agent in BUILTIN_AGENTS:
        for name, field in options_class(agent).model_fields.items():
            owners.setdefault((name, field.description), {})[agent] = field
    for (name, _), fields in owners.items():
        field, *others = fields.values()
        is_shared = all(x.default == field.default for x in others)
        sections.setdefault(tuple(fields), []).append(entry(name, field, is_shared))
    return [
        f"### {'Every agent' if len(agents) == len(BUILTIN_AGENTS) else ', '.join(agents)}\n\n"
        + "".join(sections[agents])
        for agents in sorted(sections, key=len, reverse=True)
    ]


def reference():
    parts = [INTRODUCTION]
    seen, explained = {}, set()
    for command, known in COMMANDS.items():
        parts += [f"## tfrl {command}\n\n{known.summary}\n"] * bool(known.groups)
        for group in known.groups:
            if group in seen:
                parts.append(f"It takes the {group.__doc__.lower()} options of `{seen[group]}`.\n")
                continue
            seen[group] = command
            parts += [f"### {group.__doc__}\n"] * (len(known.groups) > 1)
            entries = {entry(*x): f"`{flag(x[0])}`" for x in group.model_fields.items()}
            again = [name for text, name in entries.items() if text in explained]
            lines = [text for text in entries if text not in explained]
            parts.append("".join(lines) + f"- {', '.join(again)}: As above.\n" * bool(again))
            explained |= entries.keys()
        parts += agent_options() if command == "train" else []
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("options.md").write_text(reference(), encoding="utf-8")
