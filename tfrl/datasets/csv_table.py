"""The cells of one CSV file, as Arrow's columns of text. No row that could be a step is lost."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re
import zlib
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tfrl.core.errors import InputError, suggest
from tfrl.core.limits import MAX_CSV_BYTES
from tfrl.datasets.csv_columns import Renaming, plain_name

OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
NOT_UTF_8 = " The file is in an old code page. Save it as CSV UTF-8."
_SEPARATORS = "\t;|,"  # The comma is last, since it also occurs inside names.
_MAX_TITLE_LINES = 50
_NUMBER = "^[-+\N{MINUS SIGN}]?" + r"((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_WORDS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
BLANK = r"^(|na|n/a|#n/a|null|none)$"
_PLAIN_NUMBERS = "Save the numbers without separators of thousands"


class Table:
    def __init__(self, path: Path, renaming: Renaming) -> None:
        self.path, self._marks = path, dict[str, str]()
        lines, titles = _text_of(path), []
        for line in islice(lines, _MAX_TITLE_LINES):
            if renaming.is_header(re.split(f"[{_SEPARATORS}]", line)):
                break
            titles.append(line)
        else:
            raise InputError(
                f"{path} has no header with the columns observation_0... and action_0... Save it "
                "as CSV, with commas, semicolons or tabs between the cells. If its columns have "
                "other names, say which is which: --column observation=A,B --column action=NAME"
            )
        sniffer = csv.Sniffer()
        sniffer.preferred = list(_SEPARATORS)
        self._separator = sniffer.sniff(line, _SEPARATORS).delimiter
        self._decimal_marks = {"."} if self._separator == "," else set()
        self.headings = self._split(chain([line], lines))
        self.names = list(map(renaming, self.headings))
        self.is_episode_log = self.names[:4] == ["episode", "step", "time", "version"]
        """Whether it has the header of tfrl's own log of episodes."""
        for name in renaming.given.keys() - map(plain_name, self.headings):
            hint = NOT_UTF_8 if "\\x" in line else suggest(name, self.headings)
            raise InputError(f"{path} has no column {name}.{hint}")
        for number, title in enumerate(titles, 1):
            cells = title.strip().split(self._separator)
            if len(cells) >= len(self.names) and sum(bool(re.match(_NUMBER, x)) for x in cells) > 1:
                raise InputError(f"{path}, row {number} is above the header. Move the header up.")
        self.passed_over = [n for n, x in enumerate(titles, 1) if re.search(r"\w", x)]
        """The rows of titles, comments and further headers."""
        self._body, self._first_row = lines.read().encode(), len(titles) + 2

    def read(self, used: list[int], action: int, width: int) -> None:
        """The `used` columns, into `cells`. A step has an `action`, and `width` cells."""
        self.torn: list[list[str]] = []
        """The cells of rows that a writer did not finish."""
        self.rows, columns = self._parsed(width)
        is_blank = reduce(np.logical_and, (matches(x, "^$") for x in columns))
        repeats = (
            pc.equal(pc.utf8_lower(columns[x]), self.headings[x].lower()) for x in (used[0], action)
        )
        is_header = pc.and_(*repeats).to_numpy()
        is_note = is_header | matches(columns[0], "^#") & matches(columns[action], "^$")
        self.passed_over += self.rows[is_note].tolist()
        self.restarts = self.rows[is_header]
        """Where a logger that restarted, or a log that was joined on, has the header again."""
        kept = ~(is_blank | is_note)
        self.rows, self.cells = self.rows[kept], {at: columns[at].filter(kept) for at in used}
        for cells in (x.filter(kept) for x in columns[:2]) if len(self.rows) > 2 else ():
            is_sum = matches(cells, r"^((grand )?totals?|sum|average|mean):?$")
            if is_sum[-1] and is_sum.sum() == 1:
                raise InputError(f"{self.place(-1)} is a total, and no decision. Delete it.")

    def is_number(self, at: int) -> np.ndarray:
        return matches(self.cells[at], f"{_NUMBER}|^({'|'.join(_WORDS)})$")

    def numbers(self, at: int, blank: float | None = None) -> np.ndarray:
        """With a `blank`, that stands for an empty cell."""
        cells = self.cells[at]
        is_blank = matches(cells, BLANK) & (blank is not None)
        for row in np.flatnonzero(~(self.is_number(at) | is_blank))[:1]:
            cell = cells[row].as_py()
            advice = f" {_PLAIN_NUMBERS} or units." if re.search(r"\d", cell) else ""
            raise InputError(f"{self.place(row, at)}: {cell!r:.40} is not a number.{advice}")
        for mark in ".,":
            if (has_mark := pc.match_substring(cells, mark).to_numpy()).any():
                self._marks.setdefault(mark, self.place(has_mark.argmax(), at))
                if (has_mark & ~matches(cells, r"^\D*[1-9]\d{0,2}[.,]\d{3}$")).any():
                    self._decimal_marks.add(mark)
        cells = pc.if_else(is_blank, str(blank), pc.utf8_lower(cells))
        for old, new in (*_WORDS.items(), (",", "."), ("\N{MINUS SIGN}", "-")):
            cells = pc.replace_substring(cells, old, new)
        return np.asarray(cells.cast(pa.float64()).to_numpy())

    def require_one_decimal_mark(self) -> None:
        """Once all its numbers have been read."""
        for mark, first in self._marks.items():
            if mark not in self._decimal_marks:
                raise InputError(
                    f"{first} has a {'comma' if mark == ',' else 'point'} that could mark "
                    f"decimals or thousands. {_PLAIN_NUMBERS}, with decimal points, and with "
                    "commas between the cells."
                )
        if len(self._marks) > 1:
            raise InputError(
                f"{self._marks[',']} has a comma, and other numbers have a point. "
                f"{_PLAIN_NUMBERS}, and with one kind of decimal mark."
            )

    def place(self, row: Any, column: int | None = None) -> str:
        place = f"{self.path}, row {self.rows[row]}"
        return place if column is None else f"{place}, column {self.headings[column]}"

    def _parsed(self, width: int) -> tuple[np.ndarray, list[Any]]:
        """Each row's number, and each column."""
        count, ragged, body = len(self.names), dict[int, str](), self._body
        del self._body

        def set_aside(row: Any) -> str:
            ragged[self._first_row + row.number - 1] = row.text
            return "skip"

        names = list(map(str, range(count)))
        table = pyarrow.csv.read_csv(
            io.BytesIO(body or b"\n"),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names, block_size=2**24),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator, newlines_in_values=True, ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )  # fmt: skip
        everything = self._first_row + np.arange(len(table) + len(ragged))
        rows, mended = np.setdiff1d(everything, [*ragged], assume_unique=True), {}
        # tfrl's own writer may have been killed anywhere, and any other at the end of its file.
        for number, text in ragged.items():
            cells = self._split(io.StringIO(text))
            is_last = number == everything[-1] and not body.endswith((b"\n", b"\r"))
            self._require_closed_quotes(number, text)
            if text.startswith("#") and len(cells) < width:
                self.passed_over.append(number)
            elif any(cells) and (self.is_episode_log or (is_last and len(cells) < width)):
                self.torn.append(cells)
            elif any(cells) and (len(cells) < width or any(cells[count:])):
                raise InputError(
                    f"{self.path}, row {number} has {len(cells)} cells under {count} column names. "
                    f"Complete or delete the row, and put quotes around any cell that holds "
                    f"{self._separator!r}."
                )
            else:
                mended[number] = dict(zip(names, cells + [""] * count, strict=False))
        if mended:
            table = pa.concat_tables([table, pa.Table.from_pylist([*mended.values()])])
            order = (rows := np.append(rows, [*mended])).argsort()
            table, rows = table.take(order), rows[order]
        for cells in table.columns if b'"' in body else ():
            for row in np.flatnonzero(matches(cells, r"[\r\n]")):
                self._require_closed_quotes(rows[row], cells[row].as_py())
        return rows, [pc.utf8_trim(x, ' \t"\N{NO-BREAK SPACE}') for x in table.columns]

    def _require_closed_quotes(self, number: int, text: str) -> None:
        """Two stray quotes are valid CSV, with all that lies between them in one cell."""
        if any(x.count(self._separator) >= len(self.names) - 1 for x in text.splitlines()[1:]):
            raise InputError(
                f"{self.path}, row {number} opens a quote that runs over the rows below. Close it."
            )

    def _split(self, lines: Any) -> list[str]:
        try:
            reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=True)
            return [x.strip() for x in next(reader, [])]
        except csv.Error as error:
            raise InputError(f"{self.path} is not valid CSV: {error}. Close its quotes.") from None


def matches(cells: Any, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern, ignore_case=True).to_numpy())


def _text_of(path: Path) -> io.TextIOWrapper:
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            data = file.read(MAX_CSV_BYTES + 1)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    if len(data) > MAX_CSV_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_CSV_BYTES >> 20} MiB. Use fewer rows.")
    if data.startswith((b"PK\3\4", b"PAR1")):
        raise InputError(f"{path} is a zip archive, a workbook or Parquet. Unpack it, or save CSV.")
    # Bytes of an old code page stay distinct, which is all that names and notes need.
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), "backslashreplace")
