"""What the detector measured, in counts or counts per second, whatever unit the file has it in."""

import math
import re
from typing import NamedTuple

import numpy as np

from radjax.errors import InputError
from radjax.radiation.survey.columns import READINGS
from radjax.radiation.survey.geography import Floats
from radjax.tables import Table
from radjax.tables.damage import RowError
from radjax.tables.layout import shown
from radjax.tables.units import Unit, parse_unit

# The field's conventions for gamma rays: 1 Gy is 1 Sv, and 100 R is 1 Sv. A calibration made on the same
# instrument cancels them.
_MICROSIEVERTS = {"Sv/h": 1e6, "Gy/h": 1e6, "R/h": 1e4}
_LIKE_A_READING = re.compile(r"cps|cpm|count|dos[el]", re.IGNORECASE)
_WHOLE_SPECTRUM = re.compile(r"(?<![a-z])(?:tc|tot|gross)", re.IGNORECASE)
_OVERLOAD = re.compile(
    r"\s*(?:[>≥]|(?:\+?inf|over|ovl|ovf|ovr|sat)|(?:ol|of|max|hi|high|\*+|#+)\s*$)", re.IGNORECASE
)


class Reading(NamedTuple):
    column: str
    unit: str
    values: Floats  # Counts, or counts per second.
    is_rate: bool


def read_reading(table: Table, calibration: float | None, dose_unit: str | None, notes: list[str]) -> Reading:
    """The column closest to raw counts. Its unit, not its name, says whether it is a count or a rate."""
    present = [name for name in READINGS if name in table.chosen] or [
        name for name in READINGS if name in table
    ]
    if present[1:] and present[0] == "counts" and not table.chosen & {*READINGS} and _numbers_rows(table):
        notes.append(f"Did not use {table.header('counts')!r}, which only numbers the rows.")
        del present[0]
    if not present:
        raise _no_reading(table)
    column = present[0]
    spelled, (base, factor) = _reading_unit(table, column, dose_unit)
    try:
        values = table.numbers(column, whole=base == "counts" or spelled.lower() == "cpm")
    except RowError as error:
        # A meter beyond its range marks the very place that is sought, so that row is never passed over.
        faulty = table.select(np.isin(table.indices, error.rows))
        in_range = np.array([not _OVERLOAD.match(cell) for cell in faulty.strings(column)])
        remedy = "the meter was overloaded, which marks a strong source, so write its upper limit there"
        faulty.insist(in_range, column, remedy)
        raise
    table.require(values >= 0, column, "a reading cannot be negative, so correct or remove the row")
    if base in _MICROSIEVERTS:
        if calibration is None:
            raise InputError(
                f"{table.name}: column {table.header(column)!r} is a dose rate, and its noise depends on the "
                "counts behind it; give the detector's counts per second at 1 µSv/h with `calibration`."
            )
        factor *= _MICROSIEVERTS[base]
        notes.append(f"Took 1 {spelled} as {factor:g} µSv/h, and 1 µSv/h as {calibration:g} cps.")
        factor *= calibration
    elif dose_unit is not None:
        notes.append(
            f"Did not use `dose_unit`: counts say more, unless {table.keyword('dose_rate')} is given."
        )
    return Reading(column, spelled, values * factor, base != "counts")


def _numbers_rows(table: Table) -> bool:
    """Whether the column that is called count goes up by one in nearly every row."""
    steps = np.diff(np.sort(table.numbers("counts", lenient=True)))
    return len(steps) >= 8 and bool(np.mean(steps == 1) > 0.9)


def _no_reading(table: Table) -> InputError:
    """The error for a table in which no header plainly names a reading, with those that may hold one."""
    bases = {header: getattr(parse_unit(unit), "base", "") for header, unit in table.units().items()}
    readings = ("counts", "cps", *_MICROSIEVERTS)
    candidates = [name for name, base in bases.items() if base in readings or _LIKE_A_READING.search(name)]
    if not candidates:
        return table.lacks("counts, count rate or dose rate", "counts")
    best = max(candidates, key=lambda name: (bool(_WHOLE_SPECTRUM.search(name)), bases[name] in readings[:2]))
    named = next(
        (name for name in ("cps", "cpm", "dos") if name in best.lower() and not bases[best]), "counts"
    )
    return InputError(
        f"{table.name}: no header plainly names the reading, which could be "
        f"{' or '.join(map(shown, candidates[:12]))}; name it with {table.keyword('counts')}, "
        f"as in {table.keyword(named.replace('dos', 'dose_rate'), best)}."
    )


def _reading_unit(table: Table, column: str, dose_unit: str | None) -> tuple[str, Unit]:
    header, spelled = table.header(column), table.unit(column)
    stated, given = parse_unit(spelled), parse_unit(dose_unit or "")
    if dose_unit is not None and not (given and given.base in _MICROSIEVERTS):
        raise InputError(f"`dose_unit` is {dose_unit!r}; give a dose rate such as uSv/h, nGy/h or mR/h.")
    if stated and stated.base in _MICROSIEVERTS:
        if given and not (given.base == stated.base and math.isclose(given.factor, stated.factor)):
            raise InputError(f"{table.name}: column {header!r} is in {spelled}; leave out `dose_unit`.")
        return spelled, stated
    if stated and (stated.base == "cps" or stated.base == column == "counts"):
        return spelled, stated
    if column == "dose_rate":
        if given and dose_unit:
            return dose_unit, given
        remedy = "give it with `dose_unit`, such as uSv/h or uR/h"
    elif column == "count_rate":
        remedy = f"give {table.keyword('cps', header)} or {table.keyword('cpm', header)}"
    elif (implied := parse_unit(column)) and (not spelled or column in table.chosen):
        return column, implied
    else:
        remedy = f"if it is in {column}, confirm that with {table.keyword(column, header)}"
    problem = f"is in {spelled!r}, which is no unit of counts or dose rate" if spelled else "states no unit"
    raise InputError(f"{table.name}: column {header!r} {problem}; {remedy}.")
