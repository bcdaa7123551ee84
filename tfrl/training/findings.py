"""What a run's returns show to be wrong with it, in plain words and with one thing to try."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.config.config import Config
from tfrl.core.env_spec import score_text
from tfrl.experience.rollout import Rollout
from tfrl.runs.progress import Counters, Finding
from tfrl.system.files import quoted
from tfrl.training.ladder import CLEAR_GAP

_UNTRAINED_STEPS, _ENOUGH_UNTRAINED, _MAX_RETURNS, _MIN_EPISODES = 2000, 200, 2000, 5
_STANDARD_ERRORS, _FAIR_STEPS, _FAIR_EPISODES = 3, 20_000, 200
# Shares of all that the run has gained.
_COLLAPSE, _IMPROVEMENT = 0.5, 0.15


@dataclass
class History:
    """Plain data of a bounded size, which checkpoints keep."""

    untrained: list[float] = field(default_factory=list)
    """The returns of episodes that began before the policy had learned anything."""
    returns: list[tuple[int, float]] = field(default_factory=list)
    """The step and the return of every `stride`-th later episode."""
    stride: int = 1
    episodes: int = 0
    extremes: list[float] = field(default_factory=list)
    """The lowest and the highest return."""
    has_reward: bool = False
    evaluations: list[tuple[int, float]] = field(default_factory=list)
    imitation: dict[str, float] = field(default_factory=dict)
    baseline: dict[str, Any] | None = None
    verdicts: list[Any] = field(default_factory=list)
    """The findings of the last evaluation, once the run has ended."""

    def add(self, step: int, total_steps: int, rollout: Rollout) -> None:
        self.has_reward = self.has_reward or bool(rollout.rewards.any())
        scores = rollout.episode_returns.tolist()
        if seen := self.extremes + scores:
            self.extremes = [min(seen), max(seen)]
        begun = step - rollout.steps - rollout.episode_lengths * len(rollout.streams)
        # A long run can spare more, and a small gain shows only against many.
        room = max(_ENOUGH_UNTRAINED, total_steps // 100)
        for score, start in zip(scores, begun, strict=True):
            if start < _UNTRAINED_STEPS and len(self.untrained) < room:
                self.untrained.append(score)
            elif self.episodes % self.stride == 0:
                self.returns.append((step, score))
            self.episodes += 1
        while len(self.returns) > _MAX_RETURNS:
            self.returns, self.stride = self.returns[1::2], 2 * self.stride


def diagnose(
    history: History,
    config: Config,
    counters: Counters,
    run: Path,
    is_over: bool,
    has_rivals: bool = False,
) -> list[Finding]:
    """Nothing, for a run that learned and levelled off.

    It `is_over` once its budget is spent. A caller who stops it sooner needs no telling that it
    could have gone on.
    """
    found = list(_of_imitation(history))
    if counters.step and not config.run.logs and not counters.has_reached(config.run.stop_at):
        go_on = f"tfrl resume {quoted(run)} --steps {2 * counters.step}"
        judge = _of_ratings if has_rivals and history.has_reward else _of_returns
        found += judge(history, config, counters.step, go_on, is_over)
    return found + [Finding(*x) for x in history.verdicts]


def _of_imitation(history: History) -> Iterator[Finding]:
    error, chance = (history.imitation.get(f"imitation/{x}", 0) for x in ("error", "chance_error"))
    if error > max(chance / 2, 0.02):
        yield Finding(
            "imitation_not_fitted",
            f"Imitation has not fitted its data: its error is {error:.3g}, and ignoring the "
            f"observations gives {chance:.3g}. Check that they hold all that the teacher saw.",
        )


def _of_returns(
    history: History, config: Config, step: int, go_on: str, is_over: bool
) -> Iterator[Finding]:
    is_fresh = not (config.run.init_from or config.run.demonstrations)
    untrained, later = np.array(history.untrained), np.array([x for _, x in history.returns])
    low, high = history.extremes or (0, 0)
    is_unpaid = not history.has_reward or (is_fresh and len(later) > 0 and low == high < 0)
    if is_unpaid:
        seen = f"every episode scored {score_text(low)}" if low else "every step paid 0"
        yield Finding(
            "no_reward_seen",
            f"No reward was ever seen: {seen} in {step:,} steps, so nothing tells good actions "
            "from bad. Reward the steps towards the goal, too.",
        )
        return
    if len(later) < 2 * _MIN_EPISODES:
        if is_over:
            message = f"Too few episodes ended to tell how it went. To train on: {go_on}"
            yield Finding("too_short", message)
        return
    # Stretches of equal time, since good and bad episodes differ in length.
    tenths, quarters = (_stretches(history.returns, step, count) for count in (10, 4))
    best, last = max(tenths, key=np.mean), tenths[-1]
    has_baseline = is_fresh and len(untrained) > 0
    start = untrained.mean() if has_baseline else best.mean() - abs(best.mean())
    evaluated = [score for _, score in history.evaluations]
    # Keeping a limit may rightly cost all that random play gained by breaking it.
    has_limits = bool(config.run.limits)
    rose = has_limits or not has_baseline or _is_above(best, untrained, _STANDARD_ERRORS + 1)
    if (
        rose
        and not has_limits
        and _is_above(best, last)
        and best.mean() - last.mean() > _COLLAPSE * (best.mean() - start)
    ):
        kept = " The best checkpoint is kept." if evaluated else ""
        yield Finding(
            "collapsed",
            f"The return collapsed from {score_text(best.mean())} to {score_text(last.mean())}."
            f"{kept} Train again with --learning-rate {config.options.learning_rate / 3:.2g}.",
        )
    elif not (
        rose or _is_above(quarters[-1], untrained) or _plays_well(evaluated, untrained, last)
    ):
        is_thin = step < _FAIR_STEPS and len(later) < _FAIR_EPISODES
        if is_thin or _is_above(quarters[-1], untrained, _STANDARD_ERRORS / 2):
            if is_over:
                yield Finding(
                    "too_short",
                    f"There were too few steps to tell whether it learns: it scores "
                    f"{score_text(last.mean())}, and began at {score_text(start)}. To train on: "
                    f"{go_on}",
                )
            return
        yield Finding(
            "not_learning",
            f"The policy is no better than a random one: it scores {score_text(last.mean())}, and "
            f"began at {score_text(start)}. Check that the observation holds what a good action "
            "depends on; if that lies in earlier ones, add --frame-stack 4.",
        )
    elif is_over and len(quarters) > 1 and _is_above(quarters[-1], quarters[-2]):
        before, now = (x.mean() for x in quarters[-2:])
        # Training returns also rise as exploration ends, so greedy play has to agree.
        earlier = [score for at, score in history.evaluations if 4 * at <= 3 * step]
        greedy = evaluated[-1] - max(earlier) if earlier else math.inf
        if min(now - before, greedy) > _IMPROVEMENT * abs(now - start):
            yield Finding(
                "still_improving",
                f"The return was still improving, from {score_text(before)} to {score_text(now)} "
                f"in the last quarter of the run. To train on: {go_on}",
            )


def _of_ratings(
    history: History, config: Config, step: int, go_on: str, is_over: bool
) -> Iterator[Finding]:
    """Among rivals, training returns cancel out. Ratings start from a random player's 0."""
    if not history.evaluations:
        return
    now, peak = history.evaluations[-1][1], max(rating for _, rating in history.evaluations)
    earlier = [rating for at, rating in history.evaluations if 4 * at <= 3 * step]
    if now < peak - CLEAR_GAP:
        yield Finding(
            "collapsed",
            f"The rating fell from {peak:.0f} to {now:.0f}, so self-play has forgotten. The best "
            "checkpoint is kept. Train again with more exploration, such as --entropy-weight.",
        )
    elif peak < CLEAR_GAP / 5:
        yield Finding(
            "not_learning",
            f"The policy is no better than a random one: its rating is {now:.0f}. Check that each "
            "seat's observation holds what a good move depends on.",
        )
    elif is_over and earlier and now > max(earlier) + CLEAR_GAP:
        yield Finding(
            "still_improving",
            f"The rating was still rising, from {max(earlier):.0f} to {now:.0f} in the last "
            f"quarter of the run. To train on: {go_on}",
        )


def _stretches(returns: list[tuple[int, float]], step: int, count: int) -> list[np.ndarray]:
    """The returns of each of `count` parts of the run. One with too few joins the one before."""
    steps, scores = np.array(returns).T
    cuts = [len(scores)]
    for cut in np.searchsorted(steps, step * np.arange(count - 1, 0, -1) / count, "right"):
        if _MIN_EPISODES <= cut <= cuts[0] - _MIN_EPISODES:
            cuts.insert(0, int(cut))
    return np.split(scores, cuts[:-1])


def _is_above(higher: np.ndarray, lower: np.ndarray, errors: float = _STANDARD_ERRORS) -> bool:
    """Student's test. The variance is pooled, as a few returns of a rare reward show none."""
    sizes = len(higher), len(lower)
    variance = (sizes[0] * higher.var() + sizes[1] * lower.var()) / (sum(sizes) - 2)
    error = math.sqrt(variance * (1 / sizes[0] + 1 / sizes[1]))
    return bool(higher.mean() - lower.mean() > errors * error + 1e-6 * abs(lower.mean()))


def _plays_well(evaluated: list[float], untrained: np.ndarray, last: np.ndarray) -> bool:
    """Exploration can hide a good greedy policy from the training returns."""
    return bool(evaluated) and evaluated[-1] > max(untrained.max(), last.mean() + last.std())
