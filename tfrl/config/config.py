"""All that a run was asked to do, checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import tomli_w

from tfrl.agents.registry import BUILTIN_AGENTS, canonical_agent, options_class
from tfrl.config.migrations import CONFIG_FORMAT
from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.core.errors import InputError, flag, suggest
from tfrl.options.agent import AgentOptions
from tfrl.options.base import Tag, tagged, validate
from tfrl.options.env import EnvOptions
from tfrl.options.removed import removed
from tfrl.options.run import RunOptions
from tfrl.options.sb3_names import our_name_for
from tfrl.options.uri import without_credentials


@dataclass(frozen=True)
class Config:
    agent: str
    env_id: str
    preset: str | None
    environment: EnvOptions
    run: RunOptions
    options: AgentOptions
    by_hand: frozenset[str] = field(default=frozenset(), compare=False)
    """The options that the user set in this command. Neither this nor `reason` is stored."""
    reason: str = field(default="", compare=False)
    """Why tfrl chose the preset, if it did."""
    logged_spec: EnvSpec | None = field(default=None, compare=False)
    """The run's spec, if it was inferred from a log. `for_spec` sets it."""
    probed: EnvSpec | None = field(default=None, compare=False)
    """The spec that the recipe was chosen by, so that a game need not be tried out twice."""

    @property
    def env(self) -> EnvConfig:
        logged = self.logged_spec and self.logged_spec.to_json()
        return replace(self.environment.for_id(self.env_id), logged_spaces=logged or None)

    def for_spec(self, spec: EnvSpec | None) -> "Config":
        return replace(self, logged_spec=spec) if spec and spec.is_inferred else self

    @property
    def eval_env(self) -> EnvConfig:
        """That of training, but for what --eval-env and --eval-env-arg say."""
        env, other = self.env, self.run.eval_env or self.env_id
        return replace(
            env, id=other, args=(env.args if other == env.id else {}) | self.run.eval_env_arg
        )

    @property
    def seed(self) -> int:
        return self.run.seed or 0

    @classmethod
    def from_values(
        cls, values: Mapping[str, Any], by_hand: frozenset[str] = frozenset(), reason: str = ""
    ) -> "Config":
        """Check flat options as they are, with no preset applied."""
        values = {name: x for name, x in values.items() if name != "format"}
        if "agent" not in values or "env" not in values:
            raise InputError("The config must name an `agent` and an `env`.")
        agent, env_id = canonical_agent(str(values.pop("agent"))), str(values.pop("env"))
        preset = values.pop("preset", None)
        learner = options_class(agent)
        known = [name for group in (EnvOptions, RunOptions, learner) for name in group.model_fields]
        for name in values:
            if name not in known:
                raise InputError(_unknown_option(name, agent, known))
        return cls(
            agent,
            env_id,
            None if preset == "none" else preset,
            validate(EnvOptions, values),
            validate(RunOptions, values),
            validate(learner, values),
            by_hand,
            reason,
        )

    def to_values(self) -> dict[str, Any]:
        """Flat options that survive TOML and JSON, and hold no password."""
        values = {"format": CONFIG_FORMAT, "agent": self.agent, "env": self.env_id}
        values["preset"] = self.preset
        for group in (self.options, self.run, self.environment):
            values |= group.model_dump(mode="json")
        values["store"] = self.run.store and without_credentials(self.run.store)
        return {name: "none" if value is None else value for name, value in values.items()}

    def to_toml(self) -> str:
        return tomli_w.dumps(self.to_values())

    def on_cpu(self, threads: int | None = None) -> "Config":
        """The same run for a process that only acts, on whatever machine it has."""
        machine = {"device": "cpu", "gpu_memory_fraction": None, "threads": threads}
        return replace(self, run=self.run.model_copy(update=machine))

    def is_chosen(self, name: str) -> bool:
        """Whether the user gave an option a value other than its default."""
        group = self.run if name in RunOptions.model_fields else self.options
        declared = type(group).model_fields.get(name)
        return bool(declared and name in self.by_hand and getattr(group, name) != declared.default)

    def tagged(self, tag: Tag) -> set[str]:
        return tagged(tag, EnvOptions, RunOptions, type(self.options))


def builtin_tagged(tag: Tag) -> set[str]:
    return tagged(tag, EnvOptions, RunOptions, *map(options_class, BUILTIN_AGENTS))


def user_code(values: Mapping[str, Any], options: set[str]) -> list[str]:
    """Every `module:name` in the agent, the environment and these options."""
    given = [values.get(name) for name in ("agent", "env", *sorted(options))]
    named = [str(x) for each in given for x in (each if isinstance(each, list) else [each])]
    return [name for name in named if ":" in name]


def _unknown_option(name: str, agent: str, known: list[str]) -> str:
    owners = [other for other in BUILTIN_AGENTS if name in options_class(other).model_fields]
    remedy = f" It belongs to {', '.join(owners)}." if owners else ""
    remedy = our_name_for(name, known) or remedy or suggest(flag(name), map(flag, known))
    unknown = f"{agent} has no option {flag(name)}.{remedy} See `tfrl train {agent} --help`."
    return removed(name) or unknown
