"""Cells to numbers, whichever way their decimals and thousands are marked.

A cell such as 1,234 can be read in two ways. It is settled by cells that can be read in only one, such as
0,5 or 1,234.5, and otherwise left for the user to settle.
"""

import math
import re
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_PLAIN = re.compile(r"[-+]?(?:\d+|(?=[.,]?\d)\d*([.,])\d*)(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,'’\s])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d*)?")
_TYPOGRAPHY = str.maketrans("−－＋．", "--+.")
_MISSING = {"", "-", "--", "nan", "na", "n/a", "#n/a", "null", "none"}


class Percent(float):
    """The value of a spreadsheet cell that is shown as a percentage: 0.35 for 35%."""


class _Number(NamedTuple):
    value: float = math.nan
    decimal: str | None = None  # The marks whose role this cell proves.
    thousands: str | None = None
    doubtful: str | None = None  # The mark that could be either; `value` takes it for a decimal mark.


def _read(cell: Any) -> _Number:
    if not isinstance(cell, str):
        return _Number(float(cell)) if isinstance(cell, Real) and not isinstance(cell, bool) else _Number()
    if not cell.isascii():
        cell = cell.translate(_TYPOGRAPHY)
    plain, grouped = _PLAIN.fullmatch(cell), _GROUPED.fullmatch(cell)
    if plain:
        value = float(cell.replace(",", "."))
        return _Number(value, doubtful=plain[1]) if grouped else _Number(value, plain[1])
    if grouped:
        return _Number(float(cell.replace(grouped[1], "").replace(",", ".")), grouped[2], grouped[1])
    return _Number()


def is_missing(cell: Any) -> bool:
    return str(cell).lower() in _MISSING


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """The marks that these cells prove to be decimal marks."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    return {mark for mark in ".," if any(mark in text and _read(text).decimal == mark for text in texts)}


def parse_numbers(
    cells: Sequence[Any], decimals: set[str], whole: bool
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """One column's values, NaN where a cell is no number, and which of its cells stay ambiguous.

    `decimals` are the decimal marks of the file at large; `whole` says that fractions are unusual here.
    """
    distinct: dict[Any, int] = {}
    codes = np.array([distinct.setdefault(cell, len(distinct)) for cell in cells], np.intp)
    numbers = [_read(cell) for cell in distinct]
    values = np.array([number.value for number in numbers])
    ambiguous = np.zeros(len(numbers), bool)
    for mark in {number.doubtful for number in numbers} - {None}:
        decimal = any(number.decimal == mark for number in numbers)
        thousands = any(number.thousands == mark for number in numbers)
        if not (decimal or thousands):
            decimal = not whole and decimals == {mark}
            thousands = whole and bool(decimals) and mark not in decimals
        rows = np.array([number.doubtful == mark for number in numbers])
        if decimal == thousands:
            ambiguous |= rows
        elif thousands:
            values[rows] = np.round(values[rows] * 1000)
    return values[codes], ambiguous[codes]
