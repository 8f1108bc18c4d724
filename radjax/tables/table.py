"""Columns by their canonical names, as numbers or text, with messages that name the cell."""

import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radjax.errors import InputError
from radjax.tables.damage import Damage, RowError, are_few
from radjax.tables.headers import key
from radjax.tables.layout import Row, Sheet, as_cell, shown
from radjax.tables.numbers import Percent, is_missing, parse_numbers
from radjax.tables.units import parse_unit

_LONGEST_LABEL = 200
_NO_NUMBER = "write a plain number or remove the row"


@dataclass(frozen=True, eq=False)
class Table:
    """What `read_table` returns. Cells are checked when their column is asked for, so others do no harm."""

    _sheet: Sheet
    _candidates: dict[str, list[int]]
    _offers_keyword: bool = False
    chosen: frozenset[str] = frozenset()
    _kept: NDArray[np.intp] | None = field(default=None, repr=False)
    damage: tuple[Damage, ...] = ()

    @property
    def name(self) -> str:
        return self._sheet.name

    @property
    def headers(self) -> list[str]:
        return self._sheet.headers

    @property
    def row_word(self) -> str:
        """What the file's format calls a row."""
        return self._sheet.row_word

    @property
    def indices(self) -> NDArray[np.intp]:
        """Where each row stands among all the rows of the file."""
        return np.arange(len(self)) if self._kept is None else self._kept

    @property
    def notes(self) -> list[str]:
        """Sentences on what was passed over in the file."""
        return self._sheet.notes

    def __len__(self) -> int:
        return len(self._sheet if self._kept is None else self._kept)

    def __contains__(self, column: object) -> bool:
        return bool(self._candidates.get(str(column)))

    def header(self, column: str) -> str:
        """The file's own name for a column."""
        return self.headers[self._index(column)]

    def headers_of(self, column: str) -> list[str]:
        """Every header that could mean a column."""
        return [self.headers[i] for i in self._candidates.get(column, [])]

    def units(self) -> dict[str, str]:
        """The unit of every header, as written; empty where there is none."""
        return dict(zip(self.headers, self._sheet.units, strict=True))

    def unit(self, column: str) -> str:
        """The unit that the header or the units row gives a column, as written; empty without one."""
        return self._sheet.units[self._index(column)]

    def choose(self, columns: Mapping[str, str]) -> Table:
        """The table with these canonical columns taken from these headers. An empty header drops one."""
        picked = {column: self._find(column, header) for column, header in columns.items()}
        taken = {i for indices in picked.values() for i in indices}
        others = {name: [i for i in found if i not in taken] for name, found in self._candidates.items()}
        chosen = self.chosen | {column for column in picked if picked[column]}
        return replace(self, _candidates=others | picked, chosen=chosen)

    def select(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> Table:
        """The rows that a mask or some indices pick; messages still give their numbers in the file."""
        return replace(self, _kept=self.indices[rows])

    def without(self, fault: RowError) -> Table:
        """The table without the rows at fault, which join its `damage`. Raises the fault if they are many."""
        if not are_few(len(self._sheet) - len(self) + len(fault.rows), len(self._sheet)):
            raise fault
        # Below a second header that differs from the first, the columns may mean something else.
        names = set(map(key, self.headers)) - {""}
        for number, cells in map(self._row, fault.rows[:5]):
            if len(names.intersection(key(str(cell)) for cell in cells)) > 1:
                raise InputError(
                    f"{self.name} {self.row_word} {number}: a second header differs from the first; "
                    "give each part of the file the same columns."
                )
        damage = (*self.damage, Damage(len(fault.rows), fault.first))
        return replace(self.select(~np.isin(self.indices, fault.rows)), damage=damage)

    def numbers(
        self,
        column: str,
        unit: str | None = None,
        *,
        whole: bool = False,
        missing: bool = False,
        lenient: bool = False,
    ) -> NDArray[np.float64]:
        """A column as finite float64.

        Args:
            column: Its canonical name.
            unit: Convert to this unit from the one that the file states. A column without one is in it.
                In a column of fractions, whose unit is "1", a cell such as 35% carries its own unit.
            whole: The column usually holds whole numbers, so 1.234 may well mean 1234.
            missing: Give NaN for a cell that is empty or says n/a, where otherwise that is an error.
            lenient: Give NaN for any cell that is no number.
        """
        index = self._index(column)
        factor: Any = self._factor(column, unit) if unit else 1.0
        values = self._from_bulk(index, whole)
        if lenient:
            values = parse_numbers(self._cells(index), set(), False)[0] if values is None else values
            values[np.abs(values) > 1e30] = np.nan
        elif values is not None:
            self.require(~np.isinf(values) if missing else np.isfinite(values), column, _NO_NUMBER)
        else:
            cells = self._cells(index)
            if unit == "1":
                cells, factor = _without_percent(cells, factor)
            values, ambiguous = parse_numbers(cells, self._sheet.decimals, whole)
            ok = np.isfinite(values)
            if missing:
                ok[~ok] = [is_missing(cells[i]) for i in np.flatnonzero(~ok)]
            self.require(ok, column, _NO_NUMBER)
            if ambiguous.any():
                cell = cells[np.argmax(ambiguous)]
                thousands, fraction = cell.replace(",", "").replace(".", ""), cell.replace(",", ".") + "0"
                self.insist(~ambiguous, column, f"that is ambiguous, so write {thousands} or {fraction}")
        # Far beyond any measurement, and small enough that no sum or product of cells overflows.
        self.require(~(np.abs(values) > 1e30), column, "no measurement is that large, so correct it")
        return values * factor

    def text(self, column: str, *, distinct: bool = False) -> NDArray[np.str_]:
        """A column of labels, stripped. With `distinct`, two that look like one mistyped are an error."""
        codes, written = self._factorised(column)
        labels = [unicodedata.normalize("NFKC", label).strip() for label in written]
        # NumPy pads every row to the length of the longest.
        short = np.array([len(label) <= _LONGEST_LABEL for label in labels], bool)
        self.require(short[codes], column, f"shorten it to {_LONGEST_LABEL} characters")
        first: dict[str, str] = {}
        for code, label in enumerate(labels if distinct else []):
            twin = first.setdefault("".join(label.casefold().split()).rstrip("."), label)
            if twin != label:
                self.insist(codes != code, column, f"an earlier row has {shown(twin)}, so write them alike")
        return np.array(labels, str)[codes]

    def strings(self, column: str) -> list[str]:
        """A column as Python strings, which may keep trailing spaces; quicker than `text` for long cells."""
        index = self._index(column)
        bulk = self._sheet.bulk.get(index)
        if bulk is not None and bulk.dtype == object:
            cells = self._subset(bulk).tolist()
            if set(map(type, cells)) == {str}:
                return cells
        return [cell if isinstance(cell, str) else f"{cell:.15g}" for cell in self._cells(index)]

    def is_numeric(self, column: str) -> bool:
        """Whether most of the column's first cells are numbers."""
        index, first = self._index(column), self.select(np.arange(min(len(self), 9)))
        bulk = self._sheet.bulk.get(index)
        cells = first._cells(index) if bulk is None else map(as_cell, first._subset(bulk).tolist())
        filled = [cell for cell in cells if cell != ""]
        return bool(2 * np.isfinite(parse_numbers(filled, set(), False)[0]).sum() >= len(filled))

    def require(self, ok: NDArray[np.bool_], column: str, remedy: str) -> None:
        """Raises RowError for the rows where `ok` fails, naming the first, its value and `remedy`."""
        if not np.all(ok):
            rows = self.indices[~ok]
            place, value = self._quote(int(rows.min()), column)
            raise RowError(f"{self.name} {place}: {value}; {remedy}.", rows, f"{place}, where {value}")

    def insist(self, ok: NDArray[np.bool_], column: str, remedy: str) -> None:
        """The same for a fault that is no damage, so that not even a log may go on without those rows."""
        try:
            self.require(ok, column, remedy)
        except RowError as error:
            raise InputError(str(error)) from None

    def place(self, row: int) -> str:
        """How messages name one of the rows, as in `row 14`."""
        return f"{self.row_word} {self._row(self.indices[row])[0]}"

    def keyword(self, column: str, header: str | None = None) -> str:
        """The keyword that takes `column` from a header, as a message shows it."""
        return f"`column={json.dumps({column: 'NAME' if header is None else header}, ensure_ascii=False)}`"

    def lacks(self, what: str, column: str) -> InputError:
        """The error for a table in which no header means `what`."""
        remedy = f"name it with {self.keyword(column)}" if self._offers_keyword else f"name one {column}"
        return InputError(f"{self.name}: no column of {what} among {self._listed()}; add it, or {remedy}.")

    def _row(self, index: int) -> Row:
        return self._sheet.peek(index) if self._sheet.peek else self._sheet.rows[index]

    def _quote(self, index: int, column: str) -> tuple[str, str]:
        number, cells = self._row(index)
        return f"{self.row_word} {number}", f"{self.header(column)} is {shown(cells[self._index(column)])}"

    def _listed(self) -> str:
        named = [shown(header) for header in self.headers if header]
        return ", ".join(named[:30] + ["..."] * (len(named) > 30)) or "its columns"

    def _find(self, column: str, header: str) -> list[int]:
        if not header:
            return []
        found = [i for i, text in enumerate(self.headers) if text == header]
        found = found or [i for i, text in enumerate(self.headers) if key(text) == key(header)]
        if not found:
            raise InputError(f"{self.name}: {self.keyword(column, header)} names none of {self._listed()}.")
        return found

    def _index(self, column: str) -> int:
        found = self._candidates.get(column)
        if not found:
            raise self.lacks(column, column)
        found = [i for i in found if self.headers[i].lower() == column] or found
        if len(found) > 1:
            first, second = (self.headers[i] for i in found[:2])
            choice = self._offers_keyword and first != second
            raise InputError(
                f"{self.name}: columns {found[0] + 1} ({shown(first)}) and {found[1] + 1} ({shown(second)}) "
                f"could both be {column}; "
                + (f"choose one, as in {self.keyword(column, first)}." if choice else "rename or remove one.")
            )
        return found[0]

    def _factor(self, column: str, unit: str) -> float:
        stated, wanted = parse_unit(self.unit(column)), parse_unit(unit)
        if stated and wanted and stated.base == wanted.base:
            return stated.factor / wanted.factor
        if not self.unit(column) or column in self.chosen:
            return 1.0
        header = self.header(column)
        confirm = f", or confirm that it is in {unit} with {self.keyword(column, header)}"
        raise InputError(
            f"{self.name}: column {shown(header)} is in {shown(self.unit(column))}, which cannot be "
            f"converted to {unit}; correct the unit{confirm if self._offers_keyword else ''}."
        )

    def _from_bulk(self, index: int, whole: bool) -> NDArray[np.float64] | None:
        values = self._sheet.bulk.get(index)
        exact = "iu" if whole and index in self._sheet.whole_in_doubt else "iuf"
        if values is None or values.dtype.kind not in exact:
            return None
        return self._subset(values).astype(np.float64)

    def _factorised(self, column: str) -> tuple[NDArray[np.intp], list[str]]:
        """A column's different strings, and which of them each row has."""
        bulk = self._sheet.bulk.get(self._index(column))
        if bulk is not None and bulk.dtype == object:
            import pandas as pd

            codes, labels = pd.factorize(self._subset(bulk))
            if codes.min(initial=0) == 0 and all(isinstance(label, str) for label in labels):
                return codes, list(labels)
        seen: dict[str, int] = {}
        return np.array([seen.setdefault(cell, len(seen)) for cell in self.strings(column)], np.intp), list(
            seen
        )

    def _cells(self, index: int) -> list[Any]:
        bulk = self._sheet.bulk.get(index)
        if bulk is not None and bulk.dtype == object:
            return list(map(as_cell, self._subset(bulk).tolist()))
        rows = self._sheet.rows
        return [cells[index] for _, cells in (rows if self._kept is None else (rows[i] for i in self._kept))]

    def _subset(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self._kept is None else values[self._kept]


def _without_percent(cells: list[Any], factor: float) -> tuple[list[Any], NDArray[np.float64]]:
    """Cells without their percent signs, and the factor of each: `factor` unless it has its own."""
    signed = [isinstance(cell, str) and cell.endswith("%") for cell in cells]
    factors = np.select([signed, [isinstance(cell, Percent) for cell in cells]], [0.01, 1], factor)
    return [cell[:-1].strip() if sign else cell for cell, sign in zip(cells, signed, strict=True)], factors
