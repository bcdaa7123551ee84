"""Episodes from a CSV log with one row for each step."""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from tfrl.core import EnvSpec
from tfrl.demonstrations.episodes import Episode, checked
from tfrl.errors import InputError, suggest
from tfrl.leaf import Leaf
from tfrl.limits import MOST_CSV_BYTES

_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 50
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_FLAGS = ("terminated", "truncated")


def read_csv(path: Path, spec: EnvSpec) -> list[Episode]:
    if path.stat().st_size > MOST_CSV_BYTES:
        raise InputError(
            f"{path} is over the limit of {MOST_CSV_BYTES >> 20} MiB. Use fewer episodes."
        )
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
    table = _Table(path, data.decode(json.detect_encoding(data), "replace"), spec)
    observations = table.leaves("observation", spec.inputs)
    actions = table.leaves("action", spec.actions)
    rewards = (
        table.checked(["reward"], _number("reward"))[:, 0] if "reward" in table.names else None
    )
    flags = [
        table.checked([x], _number(x, is_flag=True))[:, 0]
        if x in table.names
        else np.zeros(len(table.lines), bool)
        for x in _FLAGS
    ]
    episodes = []
    for name, rows in table.episodes.items():
        if (early := (flags[0] | flags[1])[rows[:-1]]).any():
            raise InputError(
                f"{path}, row {table.lines[rows[early.argmax()]]}: episode {name} ends, and goes "
                "on afterwards. Give each episode a number of its own."
            )
        parts = ({key: x[rows] for key, x in each.items()} for each in (observations, actions))
        episodes.append(
            Episode(
                next(parts),
                next(parts),
                None if rewards is None else rewards[rows],
                bool(flags[0][rows[-1]]),
            )
        )
    return episodes


def _number(name: str, is_flag: bool = False) -> Leaf:
    return (
        Leaf(name, "discrete", [1], "bool", [0], [1])
        if is_flag
        else Leaf(name, "box", [1], "float64", [None], [None])
    )


class _Table:
    """The numbers of the columns that matter. Any other column is passed over."""

    def __init__(self, path: Path, text: str, spec: EnvSpec) -> None:
        self._path = path
        rows = self._rows(text)
        _, raw_header = next(rows)
        header = list(map(_plain_name, raw_header))
        self._wanted = {
            what: self._columns(what, sum(x.size for x in leaves), header)
            for what, leaves in (("observation", spec.inputs), ("action", spec.actions))
        }
        optional = [name for name in ("reward", *_FLAGS) if name in header]
        self.names = [*self._wanted["observation"], *self._wanted["action"], *optional]
        for name in ("episode", *self.names):
            if header.count(name) > 1:
                raise InputError(f"{path} has the column {name} twice. Keep one.")
        positions, episode = [header.index(x) for x in self.names], header.index("episode")
        self.lines: list[int] = []
        self.episodes: dict[str, list[int]] = {}
        self._has_points, self._first_comma = False, ""
        numbers = []
        for line, cells in rows:
            if cells == raw_header:
                continue  # A logger that restarted wrote its header again.
            if any(x.strip() for x in cells[len(header) :]):
                raise InputError(
                    f"{path}, row {line} has {len(cells)} cells under {len(header)} column names. "
                    "If commas mark decimals, separate the cells with semicolons."
                )
            cells += [""] * (len(header) - len(cells))
            if not (name := cells[episode].strip()):
                raise InputError(
                    f"{path}, row {line}, column episode is empty. Fill it in every row."
                )
            self.episodes.setdefault(name, []).append(len(self.lines))
            self.lines.append(line)
            numbers.append(
                np.array([self._parsed(cells[at], line, header[at]) for at in positions])
            )
        if not numbers:
            raise InputError(f"{path} has no rows under its header.")
        if self._has_points and self._first_comma:
            raise InputError(
                f"{self._first_comma} has a comma, and other numbers have a point, so it could "
                "mark decimals or thousands. Save the numbers without separators of thousands."
            )
        self._numbers = np.array(numbers)

    def leaves(self, what: str, leaves: list[Leaf]) -> dict[str, np.ndarray]:
        """The numbered columns run through each leaf in turn, flat."""
        names = iter(self._wanted[what])
        return {
            x.name: self.checked(list(islice(names, x.size)), x, what == "action") for x in leaves
        }

    def checked(self, names: list[str], leaf: Leaf, is_action: bool = False) -> np.ndarray:
        first = self.names.index(names[0])
        values = self._numbers[:, first : first + len(names)]
        return checked(
            leaf,
            values,
            is_action,
            lambda row, at: f"{self._path}, row {self.lines[row]}, column {names[at]}",
        )

    def _rows(self, text: str) -> Iterator[tuple[int, list[str]]]:
        """The header and what follows it, with each row's line number."""
        lines = io.StringIO(text.rstrip("\x1a"), newline=None)
        try:
            for above, line in enumerate(islice(lines, _MOST_TITLE_LINES)):
                for separator in _SEPARATORS:
                    header = next(
                        csv.reader([line], delimiter=separator, skipinitialspace=True), []
                    )
                    names = list(map(_plain_name, header))
                    if "episode" in names and any(x.startswith(("obs", "action")) for x in names):
                        yield above + 1, header
                        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
                        for cells in reader:
                            if any(map(str.strip, cells)) and not cells[0].startswith("#"):
                                yield above + 1 + reader.line_num, cells
                        return
        except csv.Error as error:
            raise InputError(f"{self._path} is not a CSV file: {error}.") from None
        raise InputError(
            f"{self._path} has no header with the columns episode, observation_0... and "
            "action_0... "
            "Separate them with commas, semicolons or tabs."
        )

    def _columns(self, what: str, count: int, header: list[str]) -> list[str]:
        names = [what] if count == 1 and what in header else [f"{what}_{n}" for n in range(count)]
        present, others = set(header), [x for x in header if x not in set(names)]
        extra = [x for x in others if re.fullmatch(rf"{what}_\d+", x)]
        missing = [name for name in names if name not in present]
        if missing or extra:
            fault = f"has no column {missing[0]}" if missing else f"has the column {extra[0]}"
            raise InputError(
                f"{self._path} {fault}, and the environment's {what} is {names[0]} to {names[-1]}."
                + (suggest(missing[0], others) if missing and not extra else "")
            )
        return names

    def _parsed(self, cell: str, line: int, column: str) -> float:
        text = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
        # With two kinds of separator in a number, the first marks thousands.
        if not text.isascii() or " " in text or ("," in text and "." in text):
            grouped = re.fullmatch(r"[+-]?\d{1,3}([\s.,])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", text)
            text = text.replace(grouped[1], "") if grouped else text
        self._has_points |= "." in text
        if "," in text and not self._first_comma:
            self._first_comma = f"{self._path}, row {line}, column {column}"
        try:
            return float(text.replace(",", "."))
        except ValueError:
            if text in _TRUTH or (not text and column in _FLAGS):
                return _TRUTH.get(text, 0.0)
            raise InputError(
                f"{self._path}, row {line}, column {column}: {cell!r:.40} is not a number."
            ) from None


def _plain_name(cell: str) -> str:
    name = re.sub(r"[\W_]+", "_", cell.lower()).strip("_")
    return re.sub(r"^(observation|action)(?=\d)", r"\1_", name)
