"""Defaults, recipe or preset, file and flags, merged in that order into one checked `Config`."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tfrl.agents.registry import canonical_agent, is_agent, options_class
from tfrl.config import trust
from tfrl.config.budgets import Plan, bounds_for, replaced_budget
from tfrl.config.builder import start_tensorflow_for
from tfrl.config.config import Config
from tfrl.config.network_files import network_of
from tfrl.config.preset import named_preset, tuned_preset
from tfrl.config.reading import canonical_keys, read_config_file
from tfrl.config.recipes import Recipe, choose, for_logs
from tfrl.config.starting import options_of
from tfrl.core.env_spec import EnvConfig, EnvSpec
from tfrl.core.errors import InputError, flag
from tfrl.core.measures import Limit
from tfrl.datasets.reading import read_logs
from tfrl.envs.build_games import probe
from tfrl.envs.trials import Findings, shows_codes, try_out
from tfrl.options.agent import AgentOptions, is_keras_file
from tfrl.options.base import Tag, parse_count, tagged, validate
from tfrl.options.env import EnvOptions, parse_env_args
from tfrl.options.run import RunOptions
from tfrl.system import imports, seeds
from tfrl.system.activity import activity
from tfrl.system.files import user_path

Values = dict[str, Any]
_PREPARING = (
    "normalize_observations", "center_images", "input_scale", "frame_difference", "image_size",
    "grayscale", "frame_stack",
)  # fmt: skip


def resolve(
    agent: Any, env: Any, flags: Mapping[str, Any], earlier: Values | None = None
) -> tuple[Config, Path | None]:
    """Return the config, and the run directory if one was asked for.

    A command that carries on has its `earlier` values in place of a recipe, which may have changed.
    """
    given = _given(agent, env, flags)
    file = given.pop("config", None)
    if stored := read_config_file(user_path(file)) if file else {}:
        if user_path(file).with_name("run.json").exists():
            stored = network_of(user_path(file).parent, stored, needs_its_own=False)
        trust.check_config(user_path(file), stored, given)
    # They may be a colleague's, so they name no code and no place.
    earlier = {name: x for name, x in (earlier or {}).items() if not trust.is_choice(name, x)}
    values = _merge(_merge(earlier, stored), given)
    if _is_set(values, "logs"):
        values = {"agent": "iql", "env": ""} | values
        values |= {} if values["env"] or "eval_every" in values else {"eval_every": 0}
        if not options_class(agent := canonical_agent(str(values["agent"]))).learns_offline:
            raise InputError(
                f"{agent} cannot learn from --logs alone. Use iql, or --demonstrations."
            )
        # A set of seeds hands on a whole config, with its format, in which this is the default.
        if not values["env"] and given.get("action_mask") is False and "format" not in given:
            raise InputError("--no-action-mask needs the environment. Name it beside --logs.")
    if not values.get("env") and not _is_set(values, "logs"):
        raise InputError(
            "Name an environment, as in `tfrl train CartPole-v1`, or give a --config file that "
            "sets `env`."
        )
    # A config that tfrl wrote is whole. What it lacks is newer than it, and had its default.
    is_whole = "format" in values
    by_hand = frozenset(given if is_whole and file else () if is_whole else values)
    if _is_set(values, "init_from") and "initial_log_std" in by_hand:
        raise InputError("--init-from takes that run's learned deviation. Drop --initial-log-std.")
    is_changed = "holdout_key" in by_hand or str(given.get("holdout") or 0) not in ("0", "none")
    if is_changed and (file or not is_whole) and "holdout" in _network_to_start_from(values):
        raise InputError("--init-from holds out what that run did. Drop --holdout, or make it 0.")
    if _is_set(values, "minutes"):
        values.setdefault("steps", None)
    if is_whole:
        lifted = replaced_budget(earlier | stored, given)
        changes = {x: values[x] for x in given if x != "extend"}
        bounds = bounds_for(earlier | stored | lifted | changes, given)
        values |= {name: x for name, x in (lifted | bounds).items() if name not in given}
    reason, probed = "", None
    if not is_whole:
        values, reason, probed = _completed(
            _with_its_inputs(_network_to_start_from(values) | values)
        )
    elif given.get("network", stored.get("network")) != stored.get("network"):
        # The file says how the inputs were prepared for another network.
        bare = {
            k: x for k, x in values.items() if k in given or k not in (*_PREPARING, "raw_inputs")
        }
        bare = _with_its_inputs(bare)
        values = bare if bare.get("raw_inputs") else values | {"raw_inputs": False}

    if not _is_set(values, "seed"):
        values["seed"] = seeds.draw_seed()
    if not given.keys() & {"store", "workers", "ray"}:
        values["store"] = store_from_environment(values.get("store"))
    values |= absolute_paths(values)
    run_dir = values.pop("run_dir", None)
    config = replace(Config.from_values(values, by_hand, reason), probed=probed)
    return config, user_path(str(run_dir)) if run_dir else None


def absolute_paths(values: Values) -> Values:
    """So that the run resumes from any folder. A baseline may be a name, and no path."""
    names = ("init_from", "publish_to", "demonstrations", "logs", "baseline")
    paths = {x: user_path(str(values[x])) for x in names if _is_set(values, x)}
    return {k: str(x.absolute()) for k, x in paths.items() if k != "baseline" or os.path.exists(x)}


def store_from_environment(saved: str | None) -> str | None:
    """TFRL_STORE outranks a saved URI, which has had its credentials removed."""
    return os.environ.get("TFRL_STORE") or saved


def _given(agent: Any, env: Any, flags: Mapping[str, Any]) -> Values:
    given = canonical_keys(flags, "The command")
    given = {k: os.fspath(x) if isinstance(x, os.PathLike) else x for k, x in given.items()}
    if agent is not None and env is None and not is_agent(imports.name_of(agent)):
        agent, env = None, agent
    named = {"agent": agent, "env": env}
    return given | {key: imports.name_of(x) for key, x in named.items() if x is not None}


def _completed(chosen: Values) -> tuple[Values, str, EnvSpec | None]:
    """The chosen values over those of their preset or recipe; why that one; and the spec."""
    agent = canonical_agent(str(chosen["agent"])) if "agent" in chosen else None
    env = validate(EnvOptions, chosen).for_id(str(chosen["env"]))
    wanted = str(chosen.get("preset") or "").lower()
    frames = env.frames if "frames" in chosen else None
    preset = tuned_preset(agent, env.id, frames) if not wanted else None
    preset = named_preset(wanted) if wanted not in ("", "none") else preset
    if preset and agent not in (None, preset.agent):
        raise InputError(f"The preset {preset.name} is for {preset.agent}, not {agent}.")
    spec = probe(env) if env.id else None
    bounds: Values = {name: chosen[name] for name in ("at_most", "at_least") if name in chosen}
    has_limits = bool(limits := validate(RunOptions, bounds).limits)
    recipe, plan = for_logs(str(agent)), Plan.of(chosen, env, spec)
    if spec and not _is_set(chosen, "logs"):
        needs_ppo = has_limits or _is_set(chosen, "action_scale") or "group_size" in chosen
        may_replay = spec.action.kind == "box" and not (agent or needs_ppo)
        tried = partial(_tried, env, spec, limits, chosen, plan, plan.suits_groups(may_replay))
        trial = Findings if preset or wanted else tried
        recipe = choose(spec, agent, trial, needs_ppo, partial(shows_codes, env))
    if preset:
        reason = "" if wanted else f"Chose the preset {preset.name}, which is tuned for {env.id}."
        recipe = Recipe(preset.agent, preset.name, preset.options, reason)
    elif wanted:
        recipe = Recipe(recipe.agent, None, {}, "")

    inherited = dict(recipe.options)
    if (own := _network_options(chosen)).has_own_network:
        inherited = {k: x for k, x in inherited.items() if not (own.raw_inputs and k in _PREPARING)}
        how = "unscaled" if own.raw_inputs else "scaled by tfrl (--raw-inputs stops that)"
        reason = f"{recipe.reason} Your network gets its observations {how}."
        recipe = recipe._replace(reason=reason.strip())
    if spec and "masks" in spec.capabilities and "action_mask" not in chosen:
        inherited["action_mask"] = True
        recipe = recipe._replace(reason=f"{recipe.reason} Its action mask is obeyed.".strip())
    if spec and spec.game:
        inherited["seat_input"] = True
    if env.single_instance:
        inherited |= {"overlap": False}
        chosen = {"num_envs": 1} | chosen
    with suppress(ValueError):  # Whichever of the two the user sets, groups stay whole.
        if "group_size" in chosen:
            size, count = parse_count(chosen["group_size"]), inherited.get("num_envs", 8)
            inherited["num_envs"] = count + -count % max(1, size)
        elif "num_envs" in chosen and "group_size" in inherited:
            inherited["group_size"] = math.gcd(
                inherited["group_size"], parse_count(chosen["num_envs"])
            )
    if has_limits or _is_set(chosen, "baseline"):
        inherited |= {"eval_episodes": 200 if has_limits else 100, "eval_every": None}
    if has_limits:  # The best checkpoint must be among those evaluated, and prices waver.
        with suppress(ValueError):
            inherited["eval_every"] = (
                parse_count(chosen.get("steps", inherited.get("steps"))) // 25 or None
            )
    envs = {x: chosen.get(x, inherited.get(x)) for x in {"num_envs"} & {*chosen, *inherited}}
    count = validate(options_class(recipe.agent), envs).num_envs
    if inherited.keys() >= {"num_envs", "rollout_steps"}:
        # Fewer environments play for longer, so that an update still has as much to learn from.
        inherited["rollout_steps"] *= max(1, inherited["num_envs"] // count)
    if not _is_set(chosen, "logs"):
        if warm_up := options_class(recipe.agent).model_fields.get("warmup_steps"):
            inherited = ({"warmup_steps": warm_up.default} if recipe.preset else {}) | inherited
        changes, said = plan.fitted(inherited, count, recipe.suits_few_steps)
        inherited |= changes | bounds_for(chosen, chosen, is_new=True)
        recipe = recipe._replace(reason=(recipe.reason + said).strip())
    if _is_set(chosen, "logs"):
        inherited["holdout"] = 0.25
    if _is_set(chosen, "demonstrations"):
        chosen = chosen | {"holdout": 0}
        inherited |= options_class(recipe.agent).after_imitation | {"sticky_noise": 0}
    values = _merge(inherited, chosen) | {"agent": recipe.agent, "preset": recipe.preset}
    return values, recipe.reason, spec


def _tried(
    env: EnvConfig, spec: EnvSpec, limits: list[Limit], chosen: Values, plan: Plan, may_group: bool
) -> Findings:
    """What random play shows, but for what the user has settled."""
    with suppress(ValueError):
        size = chosen.get("group_size") or math.gcd(8, parse_count(chosen.get("num_envs", 8)))
        may_group &= parse_count(size) > 1
    with activity(f"trying out {env.id} with random actions"):
        found = try_out(env, spec, limits, plan.trial_steps, may_group, plan.processes > 1)
    return found._replace(action_scale=None) if "action_scale" in chosen else found


def _network_options(chosen: Values) -> AgentOptions:
    return validate(AgentOptions, {x: chosen[x] for x in chosen.keys() & {"network", "raw_inputs"}})


def _with_its_inputs(chosen: Values) -> Values:
    """A network of the user's that comes with weights gets what it was given as it learned them."""
    if "raw_inputs" in chosen or not _network_options(chosen).has_own_network:
        return chosen
    raw = chosen | {"raw_inputs": True}
    values, _, spec = _completed(raw)
    config = Config.from_values({k: x for k, x in values.items() if k != "run_dir"})
    if is_keras_file(config.options.network):
        return raw
    spec = spec or read_logs(user_path(str(values["logs"])), None, config.run.column)[0]
    start_tensorflow_for(config, spec)
    from tfrl.networks.own_network import expects_raw_inputs

    with seeds.own_globals(0):
        return raw if expects_raw_inputs(spec.groups[0], config.options) else chosen


def _network_to_start_from(chosen: Values) -> Values:
    """Those options of --init-from that outrank a preset, which may have been retuned."""
    if not _is_set(chosen, "init_from"):
        return {}
    theirs = options_of(user_path(str(chosen["init_from"])), {"agent", "network"} - chosen.keys())
    if not theirs:
        return {}  # Opening it will say what is wrong, if anything is.
    agent = canonical_agent(str(chosen.get("agent", theirs.get("agent"))))
    groups = EnvOptions, RunOptions, options_class(agent)
    defaults = {name: x.default for group in groups for name, x in group.model_fields.items()}
    network = {name: theirs.get(name, defaults[name]) for name in tagged(Tag.NETWORK, *groups)}
    data = ("holdout", "logs", "demonstrations")
    if theirs.get("agent") != "iql" and not any(_is_set(theirs, x) for x in data):
        del network["holdout"], network["holdout_key"]  # It has learned from no log.
    return network | {"agent": agent}


def _is_set(values: Values, name: str) -> bool:
    return values.get(name) not in (None, "none")


def _merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> Values:
    merged = {**base, **over}
    for name in {"env_arg", "at_most", "at_least"} & base.keys() & over.keys():
        try:
            merged[name] = parse_env_args(base[name]) | parse_env_args(over[name])
        except InputError:
            raise
        except (ValueError, TypeError):
            raise InputError(f"{flag(name)} should be KEY=VALUE.") from None
    return merged
