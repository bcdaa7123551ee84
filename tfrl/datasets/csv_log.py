"""The rows of several CSV files as one table, by what each column is for."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfrl.core.array_spec import MASK
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, listed
from tfrl.datasets.csv_columns import OPTIONAL, Renaming, positions
from tfrl.datasets.csv_table import BLANK, NOT_UTF_8, Table, matches

log = logging.getLogger(__name__)

MAX_CODES = 2048
_CLOCKS = ("timestamp", "datetime", "time", "date", "t", "created_at", "created", "event_time")
_AMOUNT = r"^\pS?\s*[-+]?\d[\d.,]*\s*(\pS|%|\pL{1,3})?$"


class CsvLog:
    def __init__(self, files: list[Path], spec: EnvSpec | None, columns: Sequence[str]) -> None:
        self.tables: list[Table] = []
        self._places: list[dict[str, list[int]]] = []
        for file in files:
            places = positions(table := Table(file, Renaming(columns)), spec)
            clocks = [table.names.index(x) for x in _CLOCKS if x in table.names][:1]
            used = [at for each in places.values() for at in each]
            table.read(used + clocks * ("step" not in places), places["action"][0], 1 + max(used))
            if len(table.rows):
                _account_for(table, places, is_first=not self.tables)
                self.tables.append(table)
                self._places.append(places | {"clock": clocks} if clocks else places)
        if not self.tables:
            raise InputError(f"{files[-1]} has no rows under its header.")
        roles = ("episode", "step", "reward", "observation", "action", "action_mask")
        if len({tuple(len(x.get(what, ())) for what in roles) for x in self._places}) > 1:
            raise InputError(
                "The logs' files differ in their columns. Name one, or make them alike."
            )
        self.files = np.arange(len(self.tables)).repeat([len(x.rows) for x in self.tables])
        """The file of each row."""

    def has(self, what: str) -> bool:
        return any(what in x for x in self._places)

    def headings(self, what: str) -> list[str]:
        return next([x.headings[at] for at in y[what]] for x, y in self._with(what))

    def text(self, what: str, element: int = 0) -> Any:
        chunks = [
            x for table, at in self._with(what) for x in table.cells[at[what][element]].chunks
        ]
        return pa.chunked_array(chunks, pa.string())

    def numbers(self, what: str, element: int = 0, blank: float | None = None) -> np.ndarray:
        """A file that lacks the column has the `blank`, or else NaN."""
        return np.concatenate([
            table.numbers(at[what][element], blank) if what in at
            else np.full(len(table.rows), np.nan if blank is None else blank)
            for table, at in zip(self.tables, self._places, strict=True)
        ])  # fmt: skip

    def labels(self, what: str, element: int) -> list[str]:
        """The distinct texts of a column that holds categories, and else none."""
        cells = self.text(what, element)
        is_number = np.concatenate([x.is_number(at[what][element]) for x, at in self._with(what)])
        is_blank, is_action = matches(cells, BLANK), what == "action"
        is_too_long = is_action and matches(cells, r"^\d{16,}$").all()  # For a float.
        # A stray word among numbers is a mistake, which is explained as they are read.
        words = np.count_nonzero(~(is_number | is_blank))
        if words < min(len(cells) / 2, max(2, len(cells) / 20)) and not is_too_long:
            return []
        texts = pc.unique(cells).to_pylist()
        if not is_action and self.has(f"next_{what}"):  # A last state is seen nowhere else.
            texts += filter(None, pc.unique(self.text(f"next_{what}", element)).to_pylist())
        labels = sorted({x.lower(): x for x in texts[::-1]}.values())
        if len(labels) > 20 and (matches(cells, _AMOUNT) | is_blank).all() and not is_action:
            return []  # So are numbers with a unit.
        if is_action and "" in labels:
            place = self.place(matches(cells, "^$").argmax(), what)
            raise InputError(f"{place} is empty. Fill it in, or delete the row if it is a total.")
        heading = self.headings(what)[element]
        if any("\\x" in x for x in labels):
            raise InputError(f"The text of the column {heading} cannot be read.{NOT_UTF_8}")
        if len(labels) > MAX_CODES:
            raise InputError(
                f"{heading} has {len(labels):,} different texts. Group them, or leave it out."
            )
        log.info("Took %s for %d categories: %s.", heading, len(labels), listed(labels))
        return labels

    def codes(self, what: str, element: int, labels: list[str], may_be_blank: bool) -> np.ndarray:
        cells = pc.utf8_lower(self.text(what, element))
        codes = pc.index_in(cells, pc.utf8_lower(pa.array(labels))).cast(pa.float64()).to_numpy()
        is_unknown = np.isnan(codes) & ~(matches(cells, "^$") & may_be_blank)
        for row in np.flatnonzero(is_unknown)[:1]:
            raise InputError(
                f"{self.place(row, what, element)}: the policy knows {listed(labels)}, and not "
                f"{cells[row].as_py()!r:.40}. Delete such rows, or train on them."
            )
        return np.asarray(codes)

    def place(self, row: Any, what: str | None = None, element: int = 0) -> str:
        file = self.files[row]
        columns = self._places[file].get(str(what))
        return self.tables[file].place(
            row - self.files.searchsorted(file), columns and columns[element]
        )

    def _with(self, what: str) -> list[tuple[Table, dict[str, list[int]]]]:
        return [(x, y) for x, y in zip(self.tables, self._places, strict=True) if what in y]


def _account_for(table: Table, places: dict[str, list[int]], is_first: bool) -> None:
    for what in OPTIONAL if is_first else ():
        if what in places and table.names[places[what][0]] != what:
            log.info("Took the column %s for %s.", table.headings[places[what][0]], what)
    used = {at for each in places.values() for at in each}
    others = [x or "(no name)" for at, x in enumerate(table.headings) if at not in used]
    if others and is_first:
        log.info("Passed over these columns: %s.", listed([*dict.fromkeys(others)]))
    likely = [x for x in others if re.search(r"prob(?!lem)|propens", x, re.I)]
    if likely and is_first and not places.keys() & {"probability", "log_prob"}:
        log.warning("If %s is the action's probability, add --column probability=NAME.", likely[0])
    if MASK in table.names and MASK not in places and is_first:
        log.warning("A mask in one column is not read. Split it into %s_0, %s_1...", MASK, MASK)
    if table.torn:
        log.warning("Torn rows of %s are left out: %d.", table.path, len(table.torn))
    if rows := sorted(table.passed_over):
        log.info("Passed over these rows of titles, comments or headers: %s.", listed(rows))
