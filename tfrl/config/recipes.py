"""Choosing an agent and its options for a kind of task, from its spaces and random play."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from tfrl.agents.dqn.options import MAX_ACTIONS
from tfrl.config.preset import all_presets
from tfrl.core.array_spec import ArraySpec
from tfrl.core.env_spec import EnvSpec
from tfrl.envs.trials import Findings

_MAX_GRID_SIDE = 20
_GAMES = {
    "games": "rivals who see all",
    "secrets": "rivals with secrets",
    "teams": "a team",
}


class Recipe(NamedTuple):
    agent: str
    preset: str | None
    options: dict[str, Any]
    reason: str
    suits_few_steps: bool = False
    """Whether its updates are cheap enough to make many more of."""


def choose(
    spec: EnvSpec,
    agent: str | None = None,
    try_out: Callable[[], Findings] = Findings,
    needs_ppo: bool = False,
    shows_codes: Callable[[list[ArraySpec]], bool] = lambda _: False,
) -> Recipe:
    """The recipe for these spaces, with this agent if one is named.

    Where groups or an action's scale could be used, `try_out` says whether they should.
    """
    grids = [x for x in spec.inputs if x.is_pixels or (x.kind == "box" and len(x.shape) >= 3)]
    has_codes = bool(grids) and not spec.game and spec.frame_skip == 1 and shows_codes(grids)
    has_images = not has_codes and any(sorted(x.shape)[-2] > _MAX_GRID_SIDE for x in grids)
    suits_dqn = spec.action.kind == "discrete" and math.prod(spec.choices) <= MAX_ACTIONS
    suits_sac = spec.action.kind == "box" and spec.action.is_bounded
    changes: dict[str, Any] = {}
    if game := spec.game:
        kind = "secrets" if game.mixes_moves else "games" if game.has_rivals else "teams"
        seen, best = _GAMES[kind], "ppo"
        changes = {} if has_images else {"network": "mlp"}
    elif has_images:
        kind, seen, best = "pixels", "images", "ppo"
        if spec.frame_skip == 1 and any(map(_is_stacked, grids)):
            changes = {"frame_stack": 1}
    elif "goals" in spec.capabilities and spec.frame_stack == 1 and (suits_dqn or suits_sac):
        kind, seen, best = "goals", "goals", "dqn" if suits_dqn else "sac"
    elif grids:
        kind, seen, best = "grids", "grids", "ppo"
        # Measurements may each have a unit of their own, which only a dense layer is spared.
        is_spatial = has_codes or all(x.is_pixels for x in grids)
        is_clear = grids == [x for x in spec.inputs if x.image_axes not in (None, "?")]
        is_fit = is_spatial and is_clear
        changes = {"network": "patch-cnn", "hidden": [128]} if is_fit else {"network": "mlp"}
    elif suits_dqn and all(x.kind == "discrete" for x in spec.inputs):
        # States share no features, so each rare reward must be replayed many times to spread.
        kind, seen, best = "vectors", "discrete states", "dqn"
    else:
        # A policy gradient learns to stand still where moving costs and its reward is rare.
        kind, seen, best = "vectors", "vectors", "sac" if suits_sac else "ppo"
        if (found := try_out() if agent in (None, "ppo") else Findings()).has_luck:
            kind, seen, best = "groups", "much luck", "ppo"
        if found.action_scale:
            best, changes = "ppo", {"action_scale": found.action_scale}
    best = "ppo" if needs_ppo or spec.picked else best
    agent, presets = agent or best, all_presets()
    preset = presets.get(f"{agent}-{kind}") or presets.get(f"{agent}-vectors")
    if preset is None:
        return Recipe(agent, None, {}, "")
    if spec.game:  # Every seat is a stream of experience, as an environment of one agent is.
        changes["sticky_noise"] = 0
        changes["num_envs"] = max(1, preset.options.get("num_envs", 8) // len(spec.game.seats))
    if kind == "groups" and any(x.rows for x in spec.inputs):  # Each row costs as much as a step.
        changes["steps"] = preset.options["steps"] // 2
    if kind == "groups" and not spec.choices:
        # A Gaussian has no log barrier. Without this, some seeds narrow early on a poor habit.
        changes |= {"entropy_weight": 0.02, "entropy_schedule": "linear"}
    if kind in ("vectors", "teams", "groups") and spec.time_limit and "gamma" in preset.options:
        # Looking further ahead than an episode lasts adds only noise.
        changes["gamma"] = min(preset.options["gamma"], 1 - 1 / max(spec.time_limit, 20))
    actions = {"box": "continuous"}.get(spec.action.kind, spec.action.kind)
    reason = f"Chose the recipe {preset.name}, since the task has {seen} and {actions} actions."
    if scale := changes.get("action_scale"):
        reason += f" Its bounds are far wider than is useful, so --action-scale is {scale:g}."
    is_cheap = kind in ("vectors", "goals")
    return Recipe(agent, preset.name, preset.options | changes, reason, is_cheap)


def is_recipe(preset: str) -> bool:
    kinds = ("vectors", "grids", "pixels", "goals", "groups", "logs", *_GAMES)
    return preset.partition("-")[2] in kinds


def for_logs(agent: str) -> Recipe:
    if (preset := all_presets().get(f"{agent}-logs")) is None:
        return Recipe(agent, None, {}, "")
    reason = f"Chose the recipe {preset.name}, since the experience is logged. A step is an update."
    return Recipe(agent, preset.name, preset.options, reason)


def _is_stacked(image: Any) -> bool:
    """More than the one or three channels of a single frame."""
    return image.size // math.prod(sorted(image.shape)[-2:]) not in (1, 3)
