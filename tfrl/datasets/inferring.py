"""The spaces of a CSV log that comes with no environment, from its cells alone."""

import logging

import numpy as np

from tfrl.core.array_spec import MASK, ArraySpec
from tfrl.core.env_spec import EnvSpec
from tfrl.core.errors import InputError, listed
from tfrl.datasets.csv_log import MAX_CODES, CsvLog

log = logging.getLogger(__name__)

_MAX_CHOICES, _ROWS_FOR_EACH_ID = 4096, 5


def inferred(table: CsvLog) -> EnvSpec:
    columns = table.headings("observation")
    labels = {str(n): x for n in range(len(columns)) if (x := table.labels("observation", n))}
    # A column of a few whole numbers may be an amount, or a code. The network gets it as both.
    codes, room = [[int(n), 0, len(x) - 1] for n, x in labels.items()], MAX_CODES
    numbers = (
        (n, table.numbers("observation", n)) for n in range(len(columns)) if str(n) not in labels
    )
    ranges = [
        [n, int(x.min()), int(x.max())]
        for n, x in numbers
        if _are_whole(x, 2**24) and np.ptp(x) > 1
    ]
    for code in sorted(ranges, key=lambda x: x[2] - x[1]):
        codes += [code] * ((room := room - (code[2] - code[1] + 1)) >= 0)
    seen = ArraySpec(
        "observation", "box", [len(columns)], "float32", [None], [None], codes=sorted(codes),
        labels=labels, columns=columns,
    )  # fmt: skip
    width = len(table.headings(MASK)) if table.has(MASK) else 0
    mask = ArraySpec(MASK, "box", [width], "bool", [0], [1], role="mask")
    spec = EnvSpec([seen, mask] if width else [seen], _action(table, width), is_inferred=True)
    if width and ([width] != spec.choices or spec.action.labels):
        raise InputError(f"The {width} columns of {MASK} need actions from 0 to {width - 1}.")
    return spec


def _action(table: CsvLog, legal: int) -> ArraySpec:
    columns, why = table.headings("action"), "they have fractions, or several columns"
    if len(columns) == 1 and (names := table.labels("action", 0)):
        last = len(names) - 1
        return ArraySpec(
            "action", "discrete", [], "int64", [0], [last], labels={"0": names}, columns=columns
        )
    values = np.column_stack([table.numbers("action", n) for n in range(len(columns))])
    if len(columns) == 1 and _are_whole(values, 2**53):
        ids = np.union1d(values, np.arange(legal)).astype(np.int64).tolist()
        recur = np.ptp(ids) < _MAX_CHOICES or len(values) >= _ROWS_FOR_EACH_ID * len(ids)
        if recur and len(ids) <= _MAX_CHOICES:
            log.info(
                "The actions are whole numbers, so they are taken as a choice of %s.", listed(ids)
            )
            gapped = ids if len(ids) <= np.ptp(ids) else []
            return ArraySpec("action", "discrete", [], "int64", [ids[0]], [ids[-1]], ids=gapped)
        why = f"{len(ids):,} values in {len(values):,} rows are too many to choose among"
    low, high = (x.astype(np.float32).tolist() for x in (values.min(axis=0), values.max(axis=0)))
    log.info(
        "The actions are taken as continuous, from %s to %s: %s.", *np.round([low, high], 4), why
    )
    return ArraySpec("action", "box", [len(columns)], "float32", low, high, columns=columns)


def _are_whole(values: np.ndarray, limit: int) -> bool:
    return bool(((values == values.round()) & (np.abs(values) < limit)).all())
