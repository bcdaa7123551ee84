"""Which rows of a CSV log are one episode, and in what order. What is unclear is refused."""

import logging
import re
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfrl.core.errors import InputError
from tfrl.datasets.csv_log import CsvLog

log = logging.getLogger(__name__)

_OWN_NAMES = "Give each episode a name of its own"


class Order(NamedTuple):
    rows: np.ndarray
    """Each episode's together, in the order of time."""
    lengths: np.ndarray
    begins: np.ndarray
    """For each episode: false if the step counter shows that its first rows are missing."""


def order_of(table: CsvLog, ends: np.ndarray, is_own: bool) -> Order:
    """`ends` marks the rows that say that their episode ended."""
    episodes = _numbered(table)
    steps = table.numbers("step") if table.has("step") else np.arange(len(ends), dtype=float)
    rows = np.lexsort((steps, episodes))
    follows, other_file = np.diff(episodes[rows]) == 0, np.diff(table.files[rows]) != 0
    is_first = np.append(True, ~follows)[:-1]
    repeats = (is_first & follows & other_file & (np.diff(steps[rows]) == 0)).any()
    if len(table.tables) > 1 and (repeats or _end_twice(table, episodes, ends)):
        # Each file names its episodes afresh.
        episodes = np.unique(table.files * len(ends) + episodes, return_inverse=True)[1]
        rows = np.lexsort((steps, episodes))
        follows = np.diff(episodes[rows]) == 0
    lengths = np.bincount(episodes)
    firsts = steps[rows[lengths.cumsum() - lengths]]
    named = [x for each in table.tables if each.names[0] == "episode" for x in each.torn]
    torn = pa.array([x[0] for x in named if x[1:]], pa.string())  # Half a name may be another's.
    is_broken = np.zeros(len(lengths), bool)
    is_broken[episodes[pc.is_in(table.text("episode"), torn).to_numpy()]] = True
    if table.has("step"):
        is_broken[episodes[_after_gaps(table, steps, rows, follows, is_own)]] = True
    else:
        _require_oldest_first(table, rows, follows)
        if not ends.any():
            _require_one_log(table, rows, follows)
    for row in rows[:-1][ends[rows[:-1]] & follows][:1]:
        raise InputError(
            f"{table.place(row)}: episode {_name(table, row)} ends, and goes on afterwards. "
            f"{_OWN_NAMES}, and put its rows in order."
        )
    if is_broken.any():
        log.warning("Episodes that lack a row are left out: %s.", f"{is_broken.sum():,}")
    usual = 0 if is_own else firsts.min()
    is_counted = is_own or (
        table.has("step") and usual in (0, 1) and (firsts == usual).mean() > 0.5
    )
    begins = (firsts <= usual) | (not is_counted)
    return Order(rows[~is_broken[episodes[rows]]], lengths[~is_broken], begins[~is_broken])


def _end_twice(table: CsvLog, episodes: np.ndarray, ends: np.ndarray) -> bool:
    return not table.has("step") and bool(np.bincount(episodes, ends).max() > 1)


def _numbered(table: CsvLog) -> np.ndarray:
    """The episode of each row."""
    encoded = table.text("episode").combine_chunks().dictionary_encode()
    names, episodes = encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)
    plain = pc.replace_substring_regex(pc.utf8_lower(names), r"^0*(\d+)([.,]0+)?$", r"\1")
    _, firsts, kinds = np.unique(
        plain.dictionary_encode().indices.to_numpy(), return_index=True, return_inverse=True
    )
    if (empty := names.index("").as_py()) >= 0:
        row = np.argmax(episodes == empty)
        raise InputError(f"{table.place(row, 'episode')} is empty. Fill it in every row.")
    for name in np.flatnonzero(firsts[kinds] != np.arange(len(names)))[:1]:
        raise InputError(
            f"{table.place(np.argmax(episodes == name), 'episode')}: are "
            f"{names[firsts[kinds[name]]]} and {names[name]} one episode or two? Spell them alike, "
            "or rename one."
        )
    return np.asarray(episodes)


def _after_gaps(
    table: CsvLog, steps: np.ndarray, rows: np.ndarray, follows: np.ndarray, is_own: bool
) -> np.ndarray:
    """The rows whose step before is missing. Where most episodes have one, it is no counter."""
    gaps = np.where(follows, np.diff(steps[rows]), np.nan)
    # A counter that all episodes share jumps wherever another one took a step.
    is_shared = not follows.all() and len(np.unique(steps)) == len(steps) and not is_own
    stride = 1 if is_own else np.inf if is_shared else gaps[gaps > 0].min(initial=np.inf)
    is_gap = gaps > 1.5 * stride
    is_odd = not is_own and 2 * is_gap.sum() > 1 + np.count_nonzero(~follows)
    for at in np.flatnonzero((gaps == 0) | is_gap & is_odd)[:1]:
        before, row = rows[at : at + 2]
        raise InputError(
            f"{table.place(row, 'step')}: in episode {_name(table, row)}, step {steps[row]:.15g} "
            f"follows step {steps[before]:.15g}. {_OWN_NAMES}, and each of its steps one row. "
            "Rename the column if it does not count steps."
        )
    return rows[1:][is_gap]


def _require_oldest_first(table: CsvLog, rows: np.ndarray, follows: np.ndarray) -> None:
    """A clock is no step counter: it may stand still, or start again each day."""
    if not follows.any() or not table.has("clock") or len(cells := table.text("clock")) < len(rows):
        return
    encoded = cells.combine_chunks().dictionary_encode()
    texts, places = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()[rows]
    # Of a date such as 03/09/2024, the reading that makes most sense.
    readings = [
        np.array([_moment(x, order) for x in texts]) for order in (r"\3-\2-\1", r"\3-\1-\2")
    ]
    times = min(
        readings, key=lambda x: (np.isnan(x).sum(), (np.diff(x[places])[follows] < 0).sum())
    )
    gaps, is_date = np.diff(times[places])[follows], np.nanmin(times, initial=np.inf) > 1e8
    if (earlier := np.count_nonzero(gaps < 0)) > (0 if is_date else np.count_nonzero(gaps > 0) / 3):
        how = "rows out of order" if np.count_nonzero(gaps > 0) else "newest rows first"
        raise InputError(
            f"{table.tables[0].path} has its {how}, by the column {table.headings('clock')[0]}: "
            f"{earlier:,} go back in time. Put the oldest first, or add a column step."
        )


def _require_one_log(table: CsvLog, rows: np.ndarray, follows: np.ndarray) -> None:
    """Episodes played together take turns. One that returns in a block may be a namesake."""
    parts = np.concatenate([x.restarts.searchsorted(x.rows) for x in table.tables])
    other_file = np.diff(table.files[rows]) != 0
    is_apart = (np.diff(rows) > 1) | (np.diff(parts[rows]) > 0) | other_file & follows.all()
    blocks = np.diff(np.flatnonzero(np.concatenate([[True], is_apart | ~follows, [True]])))
    for row in rows[1:][follows & is_apart & (other_file | (np.median(blocks) > 2))][:1]:
        raise InputError(
            f"{table.place(row, 'episode')}: episode {_name(table, row)} comes again, as if two "
            f"logs were joined. {_OWN_NAMES}, or add a column step if this one goes on."
        )


def _name(table: CsvLog, row: int) -> str:
    return str(table.text("episode")[row])


def _moment(cell: str, order: str) -> float:
    with suppress(ValueError):
        return float(cell.replace(",", "."))
    with suppress(ValueError, OSError):
        padded = re.sub(r"\b\d\b", r"0\g<0>", cell)
        return datetime.fromisoformat(
            re.sub(r"^(\d\d)[./-](\d\d)[./-](\d{4})", order, padded)
        ).timestamp()
    return np.nan
