"""Episodes from a CSV log with one row for each step, or for each decision that stands alone."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfrl.core.array_spec import MASK, ArraySpec
from tfrl.core.env_spec import EnvSpec, Observations
from tfrl.core.errors import InputError, listed
from tfrl.datasets.csv_log import CsvLog
from tfrl.datasets.csv_order import Order, order_of
from tfrl.datasets.episodes import REWARD, Episodes, checked
from tfrl.datasets.inferring import inferred
from tfrl.datasets.masks import check_masks

log = logging.getLogger(__name__)

_FLAG = ArraySpec("flag", "discrete", [], "bool", [0], [1])


def read_csv(
    files: list[Path], spec: EnvSpec | None, columns: Sequence[str], is_own: bool
) -> tuple[EnvSpec, Episodes]:
    """With no spec, the cells suggest one. tfrl's own logs hold codes in place of text."""
    table = CsvLog(files, spec, columns)
    spec = spec or inferred(table)
    seen = _leaves(table, "observation", spec.inputs, is_own)
    actions = _leaves(table, "action", spec.actions, is_own)
    if (mask := spec.leaf(MASK)) and table.has(MASK):
        seen |= _leaves(table, MASK, [mask], is_own)
    check_masks(spec, seen | actions, table.files, table.place)
    rewards = np.full(len(table.files), np.nan)
    if table.has("reward"):
        rewards = _leaves(table, "reward", [REWARD], is_own)["reward"]
    flags = [x for x in ("terminated", "truncated", "done") if table.has(x)]
    terminated, truncated, done = (
        _leaves(table, x, [_FLAG], is_own, blank=0)["flag"]
        if x in flags
        else np.zeros_like(rewards, bool)
        for x in ("terminated", "truncated", "done")
    )
    log_probs, ends = (
        _log_probs(table, spec.action.kind == "discrete"),
        terminated | truncated | done,
    )
    # A server's log knows no episodes, so whatever it says of them is the user's.
    counts_steps = is_own and all(x.is_episode_log for x in table.tables)
    if table.has("episode"):
        rows, lengths, begins = order_of(table, ends, counts_steps)
    else:
        rows, lengths, begins = _one_by_one(table, bool(ends.all() or not flags))
        terminated = ~truncated
    lasts = rows[lengths.cumsum() - 1]
    has_last, last = np.zeros(len(lasts), bool), {name: x[lasts] for name, x in seen.items()}
    if table.has("next_observation"):
        cells = _cells(table, "next_observation", spec.inputs, is_own, np.nan)
        blanks = np.full(cells.shape[1], np.nan)  # An empty text may be a category.
        for element, labels in () if is_own else spec.inputs[0].labels.items():
            blanks[int(element)] = labels.index("") if "" in labels else np.nan
        has_last = ~(np.isnan(cells[lasts]) | (cells[lasts] == blanks)).all(axis=1)
        after = _checked(table, "next_observation", spec.inputs, cells, lasts[has_last])
        for name, values in last.items():
            values[has_last] = after.get(name, True)  # Every action is legal there.
    for each in table.tables:
        each.require_one_decimal_mark()
    # Gym's `done` is also set at the time limit.
    is_cut = truncated[lasts] | (lengths == spec.time_limit)
    has_ended = terminated[lasts] | done[lasts] & ~is_cut
    has_end = has_ended | is_cut | (not ends.any() and not (counts_steps and flags))
    seen, actions = ({name: x[rows] for name, x in each.items()} for each in (seen, actions))
    facts = lengths, has_ended, begins, has_end, has_last
    return spec, Episodes(seen, actions, rewards[rows], log_probs[rows], *facts, last)


def _one_by_one(table: CsvLog, do_all_end: bool) -> Order:
    if table.has("step") or not do_all_end or table.has("next_observation"):
        raise InputError(
            f"{table.tables[0].path} has no column episode, and yet it has steps, endings or next "
            "observations. Say which rows belong together, with --column episode=NAME."
        )
    log.info(
        "There is no column episode, so each row is a decision that stands alone. If one affects "
        "later ones, add --column episode=NAME."
    )
    count = len(table.files)
    return Order(np.arange(count), np.ones(count, np.int64), np.ones(count, bool))


def _leaves(
    table: CsvLog, what: str, leaves: list[ArraySpec], is_own: bool, blank: float | None = None
) -> Observations:
    # The headings of tfrl's own logs are mere places. Their spaces have been compared already.
    if not is_own and leaves[0].has_in_another_order(table.headings(what)):
        ours = listed(leaves[0].columns)
        raise InputError(f"The policy's {what} is {ours}. Give --column that order.")
    return _checked(table, what, leaves, _cells(table, what, leaves, is_own, blank), slice(None))


def _cells(
    table: CsvLog, what: str, leaves: list[ArraySpec], is_own: bool, blank: float | None
) -> np.ndarray:
    """[rows, elements]. The numbered columns run through each leaf in turn, flat."""
    labels = {} if is_own else leaves[0].labels
    cells = np.empty((len(table.files), sum(x.size for x in leaves)))
    for n in range(cells.shape[1]):
        if str(n) in labels:
            cells[:, n] = table.codes(what, n, labels[str(n)], blank is not None)
        else:
            cells[:, n] = table.numbers(what, n, blank)
    return cells


def _checked(
    table: CsvLog, what: str, leaves: list[ArraySpec], cells: np.ndarray, rows: Any
) -> Observations:
    found, start = {}, 0
    for leaf in leaves:

        def place(row: int, element: int, start: int = start) -> str:
            return table.place(np.arange(len(cells))[rows][row], what, start + element)

        found[leaf.name] = checked(
            leaf, cells[rows, start : start + leaf.size], what == "action", place
        )
        start += leaf.size
    return found


def _log_probs(table: CsvLog, is_discrete: bool) -> np.ndarray:
    """NaN where a cell is empty. A density may be over 1."""
    what, other = ("log_prob", "probability")[:: 1 if table.has("log_prob") else -1]
    given = table.numbers(what, blank=np.nan)
    with np.errstate(all="ignore"):
        logs: np.ndarray = given if what == "log_prob" else np.log(given.clip(0))
    if (wrong := np.isinf(logs) | (logs > 1e-4) & is_discrete).any():
        is_other = (
            np.nanmax(given) <= 0 > np.nanmin(given)
            if other == "log_prob"
            else np.nanmin(given) > 0
        )
        remedy = (
            f"If the column holds the {other}, add --column {other}=NAME."
            if is_other
            else "Correct it."
        )
        raise InputError(
            f"{table.place(wrong.argmax(), what)} is {given[wrong][0]:g}, and the probability of "
            f"an action that was taken must be above zero and at most 1. {remedy}"
        )
    return logs
