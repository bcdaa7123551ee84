"""What may take the place of a model's live version. Exports, publishers and rollbacks all ask."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfrl.config import trust
from tfrl.core import intervals
from tfrl.core.env_spec import score_text
from tfrl.core.errors import InputError, RunError
from tfrl.core.measures import SUCCESS
from tfrl.core.policy import SignaturePolicy
from tfrl.evaluation.contestants import RandomPlayer, Trained
from tfrl.evaluation.playing import play
from tfrl.exporting.description import Description
from tfrl.exporting.saved_model import example_observations
from tfrl.exporting.saved_policy import SavedPolicy
from tfrl.options.commands import EpisodeOptions

log = logging.getLogger(__name__)

_EPISODES, _GAMES = 10, 100
_MAX_LOSS = 0.1  # As a share of the live score.

Scores = tuple[list[float], list[float]]
Contest = Callable[[SavedPolicy], Scores]
"""The new policy's scores and the live one's, paired if there are several. They may be empty."""


class Outscored(InputError):
    """The policy would suit the callers, but its score does not earn it the place."""


def admit(
    policy: SignaturePolicy,
    new: Description,
    live: SavedPolicy,
    remedy: str,
    contest: Contest | None = None,
    must_win: bool = False,
) -> None:
    """Raises if it would break the live version's callers, or lose the contest clearly."""
    if change := new.breaking_change(live.description) or _signature_change(live, policy, new):
        raise InputError(
            f"{live.path} is live, and this policy would break its callers: {change}. Use another "
            f"folder, or {remedy}."
        )
    if contest is None:
        return
    ours, theirs = map(np.array, contest(live))
    if not (len(ours) and len(theirs)):
        if must_win:
            raise Outscored(f"The live {live.path} has no score to beat.")
        log.info("There are no scores by which to compare this policy with the live version.")
        return
    loss = (theirs.mean() - ours.mean()) * (1 if new.best_is == "highest" else -1)
    is_paired = len(ours) == len(theirs) > 1
    error = np.std(ours - theirs, ddof=1) / len(ours) ** 0.5 if is_paired else 0
    _, noise = intervals.around(0, error, max(2, len(ours)), 0.997 if new.env_spec.game else 0.92)
    margin = max(_MAX_LOSS * abs(theirs.mean()), noise)
    if loss >= 0 if must_win else loss > margin:
        raise Outscored(
            f"This policy scores {score_text(ours.mean())}, and the live {live.path} scores "
            f"{score_text(theirs.mean())}."
            + f" That is clearly worse. To replace it all the same, {remedy}."
            * (not must_win)
        )


def outputs_of(policy: SignaturePolicy, live: SavedPolicy) -> dict[str, tuple[object, ...]]:
    inputs = example_observations(live.spec, 1, np.random.default_rng(0))
    return {name: (x.shape, x.dtype) for name, x in policy.answer(inputs, False, []).items()}


def side_by_side(
    policy: SignaturePolicy, new: Description, source: Path, live: SavedPolicy
) -> Scores:
    """Both play the same episodes, since a recorded score is from other seeds, or is missing."""
    old, recorded = live.description, (list[float](), list[float]())
    are_comparable = (old.metric, old.env_config) == (new.metric, new.env_config)
    if are_comparable and old.score is not None and new.score is not None and not new.env_spec.game:
        recorded = [new.score], [old.score]
        if new.score >= old.score if new.best_is == "highest" else new.score <= old.score:
            return recorded
    # A policy from logs names no environment, so it plays in that of the live one.
    env, chooser = (new.env_config, source) if new.env_config.id else (old.env_config, live.path)
    # Where the environment is not at hand, or may be in use, the recorded scores decide.
    with suppress(InputError, RunError):
        if env.id and not env.single_instance:
            trust.check(chooser, trust.env_choices(env))
            return _played(policy, live, replace(new, env_config=env))
    return recorded


def _played(policy: SignaturePolicy, live: SavedPolicy, new: Description) -> Scores:
    spec, game = new.env_spec, new.env_spec.game
    options = EpisodeOptions(seed=0, episodes=_GAMES if game else _EPISODES)
    log.info("Playing %d episodes beside the live version.", options.episodes)
    ours, theirs = (Trained([x], spec.has_rivals) for x in (policy, live))
    if game and game.has_rivals and len(game.groups) == 1:  # Two runs' ratings do not compare.
        margins = play(ours, spec, new.env_config, options, theirs).margins
        return [x / 2 for x in margins], [-x / 2 for x in margins]
    scores, metric = [], str(new.metric)
    for contestant in (ours, theirs):
        others = RandomPlayer(0) if game and len(game.groups) > 1 else None
        result = play(contestant, spec, new.env_config, options, others)
        limits = (contestant is theirs and new.limits) or ()
        if live.description.breaks_a_new_limit(limits, result.info):
            log.info("The live version breaks this policy's limits, so its score does not count.")
            return [], []
        # The measure by which the run picked its best, if that is not the return.
        key = SUCCESS if metric == "eval/success_rate" else metric.partition("eval/info/")[2]
        scores.append([x[key] for x in result.measures if key in x] if key else result.returns)
    return scores[0], scores[1]


def _signature_change(live: SavedPolicy, policy: SignaturePolicy, new: Description) -> str | None:
    """What `tfrl.Client` adapts to by itself, and no other caller can."""
    before, after = outputs_of(live, live), outputs_of(policy, live)
    if lost := sorted(name for name in before if before[name] != after.get(name)):
        return f"it lacks or changes the outputs named {', '.join(lost)}"
    # A policy that is still to be saved can leave its other outputs out.
    if len(before) == 1 < len(after) and isinstance(policy, SavedPolicy):
        return f"it answers {', '.join(sorted(after))}, where a REST reply is now a bare action"
    if new.noise_size != (size := live.description.noise_size) and not new.env_spec.picked:
        return f"its `sample` takes noise of size {new.noise_size}, not {size}"
    return None
