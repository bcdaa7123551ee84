"""Fitted Q evaluation (Le et al., 2019), on a table of the states that the logs have.

    V[h](s) = the mean, over the steps with the policy's action in s, of r + gamma * V[h - 1](s')

A state has no neighbours. No interval could say how wrong it is to borrow from nearby states.
"""

import numpy as np
from scipy import sparse

from tfrl.estimating.logged import Estimate, Logged, distinct, reach

METHOD = "fitted Q evaluation"
_MAX_UNCOVERED, _MAX_UNENDED, _FEWEST_STEPS = 0.2, 0.001, 10
_MAX_VALUES = 10**8


def fitted_q_estimate(
    logs: Logged, agrees: np.ndarray, weights: np.ndarray, limit: int | None
) -> Estimate:
    """`agrees` marks the steps that took the policy's action."""
    horizons, terminal, is_limited = _horizons(logs, limit)
    if limit and 1 < horizons.max() < limit:
        return logs.cannot_tell(
            f"Its episodes end after {horizons.max():,} steps. If they were only cut, say so in a "
            "column truncated; if not, leave out --max-episode-steps."
        )
    if horizons.max() * len(next(iter(logs.states.values()))) > _MAX_VALUES:
        return logs.cannot_tell(_uncovered("Almost no logged state comes twice"))
    rows = agrees & (weights > 0)
    last = _Model(logs, rows, weights, terminal | ~logs.has_next)
    # Only a last step can do without its next state. Those that went on stand in for it.
    went_on, is_known = rows & ~terminal, terminal | logs.has_next
    every, known = (
        np.bincount(logs.before, weights * x)[logs.before] for x in (went_on, went_on & is_known)
    )
    standing_in = weights * np.where(went_on, every / known.clip(1e-300), 1)
    earlier = _Model(logs, rows & is_known & ((known > 0) | (every == 0)), standing_in, terminal)
    models = [last, *[earlier] * (horizons.max() - 1)]
    starts = logs.before[logs.episodes.starts[logs.episodes.has_start]]

    # Each state's value, and what it is if all that the logs lack is as bad or as good as any.
    values, bounds, at_starts = (
        [np.zeros(last.size)],
        np.zeros((last.size, 3)),
        np.zeros((len(starts), 3)),
    )
    for steps_left, model in enumerate(models, 1):
        bounds = model.backup(bounds)
        values.append(bounds[:, 0].astype(np.float32))
        at_starts[horizons == steps_left] = bounds[starts[horizons == steps_left]]
    value, low, high = at_starts.mean(axis=0)

    visits, uncovered = np.zeros(last.size), 0.0
    for steps_left, model in reversed([*enumerate(models, 1)]):
        visits += np.bincount(starts[horizons == steps_left], minlength=last.size) / len(starts)
        uncovered += visits[~model.is_covered].sum()
        unended = visits[model.is_covered].sum() if steps_left == 1 else 0
        visits = model.follow(
            visits, values[steps_left - 1], logs.gamma ** (len(models) - steps_left)
        )
    if uncovered > _MAX_UNCOVERED:
        share = f"In {uncovered:.0%} of its episodes, the policy would leave what the logs cover"
        return Estimate(
            value,
            min(low, logs.returns.min()),
            max(high, logs.returns.max()),
            METHOD,
            _uncovered(share),
        )

    loads, effects, counts, surprises = (
        np.concatenate(x) for x in zip(last.errors(), earlier.errors(), strict=True)
    )
    steps = np.concatenate([last.rows, earlier.rows])
    by_episode = np.bincount(logs.episode[steps], effects, len(logs.episodes))
    by_episode[logs.episodes.has_start] += (at_starts[:, 0] - value) / len(starts)
    pooled = np.concatenate([surprises, _reward_surprises(logs, ~agrees)])
    loads, counts = np.bincount(steps, loads), np.bincount(steps, counts * (loads > 0)).clip(1)
    spread = reach(np.square(by_episode).sum(), loads, counts, pooled) + 1e-4 * abs(value)
    reason = None
    if unended > _MAX_UNENDED and not is_limited:
        reason = (
            "Some of its episodes would last far longer than any in the logs. Say where they are "
            "cut, with --max-episode-steps."
        )
    elif np.minimum(loads, 1 / counts).max() > 1 / _FEWEST_STEPS and (
        pooled.any() or len(pooled) < 100
    ):
        reason = f"It rests on an action that was logged under {_FEWEST_STEPS} times. Log more."
    return Estimate(value, low - spread, high + spread, METHOD, reason)


class _Model:
    """What follows each state, by these `rows` of the logs."""

    def __init__(
        self, logs: Logged, rows: np.ndarray, weights: np.ndarray, ends: np.ndarray
    ) -> None:
        self.rows, self.size = np.flatnonzero(rows), len(next(iter(logs.states.values())))
        self._states, self._paid, self._gamma = (
            logs.before[rows],
            logs.episodes.rewards[rows],
            logs.gamma,
        )
        totals = np.bincount(self._states, weights[rows], self.size)
        self.is_covered, self._shares = totals > 0, weights[rows] / totals[self._states]
        self._rewards = self._mean(self._paid)
        after = np.where(ends[rows], -1, logs.after[rows])
        edges, self._edge_of = distinct(np.column_stack([self._states, after]))
        self._from, self._to, self._goes_on = (
            self._states[edges],
            after[edges].clip(0),
            after[edges] >= 0,
        )
        chances = np.bincount(self._edge_of, self._shares, len(edges)) * self._goes_on
        self._moves = sparse.csr_array((chances, (self._from, self._to)), (self.size, self.size))
        self._visits, self._later = np.zeros(self.size), np.zeros(len(edges))

    def backup(self, values: np.ndarray) -> np.ndarray:
        """From each state's value and bounds with h - 1 steps left to those with h."""
        new: np.ndarray = self._rewards[:, None] + self._gamma * (self._moves @ values)
        if len(known := new[self.is_covered]):
            new[~self.is_covered] = known[:, 0].mean(), known[:, 1].min(), known[:, 2].max()
        return new

    def follow(self, visits: np.ndarray, next_values: np.ndarray, discount: float) -> np.ndarray:
        """The chance of each state a step later. It also notes how much each step matters."""
        self._visits += discount * visits
        self._later += (
            discount * visits[self._from] * self._gamma * next_values[self._to] * self._goes_on
        )
        return np.asarray(self._moves.T @ visits)

    def errors(self) -> tuple[np.ndarray, ...]:
        """Each row's load on the estimate, its effect and its state's count; and surprises."""
        visits = self._visits[self._states]
        outcomes = self._paid + self._later[self._edge_of] / np.maximum(visits, 1e-300)
        surprises = outcomes - self._mean(outcomes)[self._states]
        surprises *= np.abs(surprises) > 1e-5 * np.abs(outcomes)  # The rest is rounding.
        counts, loads = 1 / self._mean(self._shares)[self._states], visits * self._shares
        shown = (counts > 1.5) & (visits > 0)
        return loads, loads * surprises, counts, surprises[shown] * (1 - 1 / counts[shown]) ** -0.5

    def _mean(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._states, self._shares * values, self.size)


def _reward_surprises(logs: Logged, rows: np.ndarray) -> np.ndarray:
    """Other actions' rewards show what a rare outcome may be."""
    cells, rewards = (
        distinct(np.column_stack([logs.before, logs.actions])[rows])[1],
        logs.episodes.rewards[rows],
    )
    counts = np.bincount(cells)[cells]
    surprises = rewards - np.bincount(cells, rewards)[cells] / counts
    return np.asarray((surprises * (np.abs(surprises) > 1e-5 * np.abs(rewards)))[counts > 1])


def _uncovered(what: str) -> str:
    return f"{what}. Log some episodes of it, explore more, or log each action's probability."


def _horizons(logs: Logged, wanted: int | None) -> tuple[np.ndarray, np.ndarray, bool]:
    """How long each episode can last, which steps are terminal, and whether a limit is known."""
    episodes, limit = logs.episodes, logs.spec.time_limit
    lengths, ended = episodes.lengths[episodes.has_start], episodes.terminated[episodes.has_start]
    is_cut = episodes.has_end[episodes.has_start] & ~ended
    longest, terminal = int(lengths.max()), logs.terminated
    at_longest = lengths == longest
    # A log may call the time limit a termination, but with time left the episode would go on.
    if ended[at_longest].all() and at_longest.sum() >= max(3, 0.1 * len(lengths)):
        limit, terminal = longest, terminal & (episodes.times + 1 != longest)
    elif wanted or is_cut[at_longest].any():
        limit = wanted or longest
    elif not (limit and longest <= limit <= max(20 * longest, 1000)):
        limit = None
    return np.where(is_cut & (not wanted), lengths, limit or 3 * longest), terminal, bool(limit)
