"""What the detector measured, in counts or counts per second, whatever unit the file has it in."""

import math
from typing import NamedTuple

from radjax.errors import InputError
from radjax.radiation.columns import READINGS
from radjax.radiation.geography import Floats
from radjax.tables import Table
from radjax.tables.units import Unit, parse_unit

# The field's conventions for gamma rays: 1 Gy is 1 Sv, and 100 R is 1 Sv. A calibration made on the same
# instrument cancels them.
_MICROSIEVERTS = {"Sv/h": 1e6, "Gy/h": 1e6, "R/h": 1e4}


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
    if not present:
        raise table.lacks("counts, count rate or dose rate", "counts")
    column = present[0]
    spelled, (base, factor) = _reading_unit(table, column, dose_unit)
    values = table.numbers(column, whole=base == "counts" or spelled.lower() == "cpm")
    table.require(values >= 0, column, "a reading cannot be negative, so correct or remove the row")
    if base in _MICROSIEVERTS:
        if calibration is None:
            raise InputError(
                f"{table.name}: column {table.header(column)!r} is a dose rate, and its noise depends on the "
                "counts behind it; give the detector's counts per second at 1 µSv/h with --calibration."
            )
        factor *= _MICROSIEVERTS[base]
        notes.append(f"Took 1 {spelled} as {factor:g} µSv/h, and 1 µSv/h as {calibration:g} cps.")
        factor *= calibration
    elif dose_unit is not None:
        notes.append(f"Did not use --dose-unit: counts say more, unless {table.flag('dose_rate')} is given.")
    return Reading(column, spelled, values * factor, base != "counts")


def _reading_unit(table: Table, column: str, dose_unit: str | None) -> tuple[str, Unit]:
    header, spelled = table.header(column), table.unit(column)
    stated, given = parse_unit(spelled), parse_unit(dose_unit or "")
    if dose_unit is not None and not (given and given.base in _MICROSIEVERTS):
        raise InputError(f"--dose-unit is {dose_unit!r}; give a dose rate such as uSv/h, nGy/h or mR/h.")
    if stated and stated.base in _MICROSIEVERTS:
        if given and not (given.base == stated.base and math.isclose(given.factor, stated.factor)):
            raise InputError(f"{table.name}: column {header!r} is in {spelled}; leave out --dose-unit.")
        return spelled, stated
    if stated and (stated.base == "cps" or stated.base == column == "counts"):
        return spelled, stated
    if column == "dose_rate":
        if given and dose_unit:
            return dose_unit, given
        remedy = "give it with --dose-unit, such as uSv/h or uR/h"
    elif column == "count_rate":
        remedy = f"give {table.flag('cps', header)} or {table.flag('cpm', header)}"
    elif (implied := parse_unit(column)) and (not spelled or column in table.chosen):
        return column, implied
    else:
        remedy = f"if it is in {column}, confirm that with {table.flag(column, header)}"
    problem = f"is in {spelled!r}, which is no unit of counts or dose rate" if spelled else "states no unit"
    raise InputError(f"{table.name}: column {header!r} {problem}; {remedy}.")
