"""`tfrl estimate`: each policy's return, from episodes that it has not learned from."""

import inspect
import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.core.array_spec import MASK, MEMORY, ArraySpec
from tfrl.core.env_spec import EnvSpec, batch_size, score_text
from tfrl.core.errors import InputError
from tfrl.datasets.episodes import Episodes
from tfrl.datasets.log_writer import joined
from tfrl.datasets.masks import are_legal
from tfrl.datasets.reading import read_logs
from tfrl.estimating.fitted_q import fitted_q_estimate
from tfrl.estimating.importance import importance_estimate, step_weights, support_doubt
from tfrl.estimating.logged import Estimate, Logged
from tfrl.evaluation.contestants import Contestant, Function, Trained
from tfrl.options.commands import EstimateOptions

log = logging.getLogger(__name__)

_MAX_OPEN_SHARE = 0.02
_MIN_EPISODES, _REPEATED_CALLS, _CHUNK_BYTES = 10, 2000, 2**20


def estimate_all(
    path: Path, policies: list[tuple[str, Contestant]], options: EstimateOptions
) -> dict[str, Any]:
    read: dict[str, tuple[EnvSpec, Episodes]] = {}
    rows = []
    for name, policy in policies:
        spec = policy.policies[0].spec if isinstance(policy, Trained) else None
        is_plain = isinstance(policy, Function) and not inspect.isclass(policy.source)
        if not is_plain and (not spec or spec.leaf(MEMORY) or spec.game):
            raise InputError(
                f"Logs cannot judge {name}. Name a function or a trained policy, with no memory, "
                "chance or game."
            )
        if (key := json.dumps(spec and spec.to_json())) not in read:
            read[key] = _read(path, name, spec, options)
        spec, episodes = read[key]
        holdout_key, share = _holdout_of(policy)
        is_its_own = holdout_key == episodes.key()
        if options.unseen and not is_its_own:
            holdout_key, share = 0, 1.0
        unseen = (
            episodes.where(episodes.held_out(holdout_key, share)) if 0 < share < 1 else episodes
        )
        logs = Logged(spec, unseen if len(unseen) else episodes, options.gamma)
        if 0 < share < 1 and 0 < episodes.key() ^ holdout_key < 2**31:
            found = logs.cannot_tell(
                "It learned from these decisions with other rewards, so those that were held out "
                "cannot be found. Train on this log."
            )
        elif share and len(unseen):
            found = _estimate(logs, policy, options.max_episode_steps)
        elif is_its_own:
            found = logs.cannot_tell("It learned from all of this log. Give it new episodes.")
        else:
            found = logs.cannot_tell(
                "It may have learned from these episodes, since its run held none out. If they "
                "are new to it, add --unseen."
            )
        row = {
            "policy": name,
            **found._asdict(),
            "episodes": len(logs.whole),
            "reliable": not found.reason,
        }
        rows.append({key: x for key, x in row.items() if x is not None})
    logged = episodes.returns(options.gamma)[episodes.is_whole]
    return {"logged": float(logged.mean()), "episodes": len(logged), "policies": rows}


def _holdout_of(policy: Contestant) -> tuple[int, float]:
    """Its key, and the share of any log that it cannot have learned from."""
    if not isinstance(policy, Trained):
        return 0, 1
    said = policy.policies[0].description
    key, share = ((said.network or {}).get(x, "none") for x in ("holdout_key", "holdout"))
    # Before tfrl held episodes out, an export did not say whether it had learned from logs.
    return 0 if key == "none" else key, float(said.agent != "iql") if share == "none" else share


def _estimate(logs: Logged, policy: Contestant, limit: int | None) -> Estimate:
    if len(logs.whole) < _MIN_EPISODES:
        return logs.cannot_tell(f"Only {len(logs.whole)} whole episodes can judge it. Log more.")
    if (
        not np.ptp(logs.returns)
        and not np.ptp(logs.episodes.rewards)
        and logs.episodes.terminated.all()
    ):
        return logs.cannot_tell("Every logged step has the same reward. Log more.")
    count = batch_size(logs.states)
    if logs.spec.leaf(MASK) and MASK not in logs.states:
        return logs.cannot_tell("It needs to know what was legal. Log the action_mask too.")
    try:
        choices = _choices(logs, policy, np.arange(count))
        again = np.resize(np.arange(count)[:: -1 - count // _REPEATED_CALLS], _REPEATED_CALLS)
        if isinstance(policy, Function) and (_choices(logs, policy, again) != choices[again]).any():
            return logs.cannot_tell("It answers differently for one state. Take its chance out.")
    except InputError as error:
        return logs.cannot_tell(f"The logs do not cover its actions. {error}")
    masks = logs.states.get(MASK)
    if masks is not None and not are_legal(logs.spec, masks, choices)[logs.before].all():
        return logs.cannot_tell("It takes actions that the logs' masks forbid. Give it the mask.")
    agrees = (choices[logs.before] == logs.actions).all(axis=1)
    weights, doubt = step_weights(logs)
    if doubt := doubt or support_doubt(logs, agrees, weights):
        return logs.cannot_tell(doubt)
    # Weights need no Markov state, so they come first. They cannot see past a logged episode.
    is_too_short = limit and (logs.episodes.lengths < limit)[~logs.episodes.terminated].any()
    # Nor can they use an episode that was still open, and those are the long ones.
    is_open = logs.episodes.has_start & ~logs.episodes.has_end
    found = (
        None
        if is_too_short or is_open.mean() > _MAX_OPEN_SHARE
        else importance_estimate(logs, agrees)
    )
    found = found or fitted_q_estimate(logs, agrees, weights, limit)
    if (
        not found.reason
        and found.high - found.low > max(np.ptp(logs.returns), abs(found.estimate)) / 2
    ):
        return found._replace(
            reason="The logs cover too thinly what it does. Log more, or explore more."
        )
    return found


def _choices(logs: Logged, policy: Any, states: np.ndarray) -> np.ndarray:
    """[B, A]: its greedy actions."""
    spec, rows, size = logs.spec, [], max(1, min(4096, _CHUNK_BYTES // logs.spec.observation_bytes))
    if spec.is_inferred and spec.action.kind == "box":  # A rule is not held to the logged range.
        spec = replace(spec, action=replace(spec.action, low=[None], high=[None]))
    policy.begin()
    for start in range(0, len(states), size):
        seen = {name: x[states[start : start + size]] for name, x in logs.states.items()}
        if isinstance(policy, Function):
            chosen = policy.act(spec, seen, [""] * batch_size(seen))
        else:
            own = {x.name: seen[x.name] for x in policy.policies[0].spec.observations}
            chosen = policy.policies[0].checked_answer(own, False, [])[0]
        rows.append(joined(spec.actions, chosen))
    return np.concatenate(rows)


def _read(
    path: Path, name: str, spec: EnvSpec | None, options: EstimateOptions
) -> tuple[EnvSpec, Episodes]:
    wider = spec  # The logger may have obeyed a mask that this policy does not see.
    if spec and spec.choices and not (spec.leaf(MASK) or spec.action.ids):
        mask = ArraySpec(MASK, "box", [sum(spec.choices)], "bool", [0], [1], role="mask")
        wider = replace(spec, observations=[*spec.observations, mask])
    try:
        found, episodes = read_logs(path, wider, options.column, fills_masks=False)
    except InputError as error:
        if spec is None or not any(x in str(error) for x in ("environment", "its space")):
            raise
        raise InputError(
            f"{name} is for other spaces than the logs: {spec.summary()}. {error}"
        ) from None
    if not episodes.is_whole.any():
        raise InputError("The logs hold no whole episode. Log some from their start to their end.")
    if (longest := episodes.lengths.max()) > (options.max_episode_steps or longest):
        raise InputError(
            f"The logs have an episode of {longest:,} steps. Raise --max-episode-steps."
        )
    if 0 < (unknown := np.isnan(episodes.log_probs).sum()) < len(episodes.rewards):
        log.warning(
            "%s of the %s steps have no probability.", f"{unknown:,}", f"{len(episodes.rewards):,}"
        )
    return spec if spec and MASK not in episodes.observations else found, episodes


def text(result: dict[str, Any]) -> str:
    lines = [f"The {result['episodes']:,} logged episodes score {score_text(result['logged'])}."]
    for row in result["policies"]:
        value, low, high = (score_text(row[key]) for key in ("estimate", "low", "high"))
        found = f"{value} (90% interval: {low} to {high}), by {row['method']}"
        found += (
            f", from {row['episodes']:,} held-out episodes."
            if row["episodes"] < result["episodes"]
            else "."
        )
        lines.append(
            f"{row['policy']}: {found if row['reliable'] else 'cannot tell. ' + row['reason']}"
        )
    return "\n".join(lines)
