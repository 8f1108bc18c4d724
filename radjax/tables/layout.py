"""Finds the table in a file: its separator, its header, its units and its rows of data."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from radjax.errors import InputError
from radjax.tables.damage import Damage, blank_damaged, line_edges, plain_line_ends
from radjax.tables.files import Worksheets, check_size
from radjax.tables.foreign import UnknownFormatError
from radjax.tables.headers import Vocabulary, split_unit
from radjax.tables.numbers import decimal_marks
from radjax.tables.units import parse_unit

if TYPE_CHECKING:
    import pandas as pd

# A row's number as the user sees it, and its cells: stripped text, or numbers where the format has types.
Row = tuple[Any, list[Any]]

HEAD_ROWS = 200
_SAMPLE_ROWS = 64
_SEPARATORS = ",;\t| "
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]")
_SUMMARY = re.compile(r"\b(?:totals?|sum|mean|average)\b", re.IGNORECASE)


@dataclass
class Sheet:
    """A table's cells, before any has a meaning.

    Splitting a long file into cells is slow, so `rows` is made only when `bulk`, the columns that pandas
    has parsed, cannot answer: for an unusual column, or to quote a cell in a message.
    """

    name: str
    headers: list[str]
    load: Callable[[], list[Row]]
    units: list[str] = field(default_factory=list)
    bulk: dict[int, NDArray[Any]] = field(default_factory=dict)
    decimals: set[str] = field(default_factory=lambda: {"."})
    whole_in_doubt: set[int] = field(default_factory=set)  # Bulk columns whose 1.234 may have meant 1234.
    notes: list[str] = field(default_factory=list)
    row_word: str = "row"
    damage: list[Damage] = field(default_factory=list)  # Lines of a log that are not among the rows.
    peek: Callable[[int], Row] | None = None  # One of the rows, without making them all.

    def __post_init__(self) -> None:
        self.units = self.units or [split_unit(header)[1] for header in self.headers]

    def __len__(self) -> int:
        return len(next(iter(self.bulk.values()))) if self.bulk else len(self.rows)

    @cached_property
    def rows(self) -> list[Row]:
        return self.load()


def shown(cell: Any) -> str:
    """A cell or header as a message quotes it: short, and on one line."""
    text = cell if isinstance(cell, str) else f"{cell:.15g}"
    return repr(text if len(text) <= 60 else text[:57] + "...") if text else "empty"


def as_cell(value: Any) -> Any:
    """A spreadsheet's or a DataFrame's value as a cell."""
    if isinstance(value, float) or (type(value) is int and abs(value) < 2**64):
        return value if value == value else ""  # NaN is how pandas spells an empty cell.
    return "" if value is None else str(value).strip()


def from_frame(frame: pd.DataFrame) -> Sheet:
    import pandas as pd

    check_size("DataFrame", rows=len(frame))
    labels = frame.index
    if any(labels.names):
        frame = frame.reset_index(allow_duplicates=True, drop=labels.names[0] in frame.columns)

    def load() -> list[Row]:
        cells = frame.astype(object).to_numpy()
        return [
            (label, ["" if value is pd.NA else as_cell(value) for value in row])
            for label, row in zip(labels, cells, strict=True)
        ]

    bulk = {i: column.to_numpy() for i, (_, column) in enumerate(frame.items())}
    bulk = {i: values for i, values in bulk.items() if values.dtype.kind in "iuf"}
    return Sheet("DataFrame", [str(header).strip() for header in frame.columns], load, bulk=bulk)


def from_workbook(name: str, sheets: Worksheets, vocabulary: Vocabulary) -> Sheet:
    """The worksheet whose header names the most columns; the first of equals."""
    grids = {
        title: [(number, [as_cell(value) for value in row]) for number, row in enumerate(rows, 1)]
        for title, rows in sheets.items()
    }
    title, header = _best_header(name, {title: grid[:HEAD_ROWS] for title, grid in grids.items()}, vocabulary)
    grid = grids[title]
    width = max(len(cells) for _, cells in grid)
    header = (header[0], header[1] + [""] * (width - len(header[1])))
    sheet, _ = _below(name, header, lambda: iter(grid[header[0] :]), vocabulary)
    if len(sheets) > 1:
        sheet.notes.append(f"Read only the worksheet {shown(title)}, of {len(sheets)}.")
    return sheet


def from_text(name: str, text: str, vocabulary: Vocabulary, labels: Sequence[str]) -> Sheet:
    head = [line[0] for line in islice(_LINE.finditer(text), HEAD_ROWS)]
    # Lines below the last one with a word cannot be the header, and most files have no word below it.
    worded = head[: max((i for i, line in enumerate(head, 1) if _WORD.search(line)), default=1)]
    seen = "".join(worded)
    grids = {mark: list(_lenient(worded, mark)) for mark in _SEPARATORS if mark in seen or mark == ","}
    separator, header = _best_header(name, grids, vocabulary)
    text, damage = _without_damage(text, head, separator, header, vocabulary)
    if damage:
        head = [line[0] for line in islice(_LINE.finditer(text), HEAD_ROWS)]

    def records() -> Iterator[Row]:
        lines = (line[0] for line in islice(_LINE.finditer(text), header[0] - 1, None))
        return islice(_records(name, lines, separator, header[0] - 1), 1, None)

    sheet, sample = _below(name, header, records, vocabulary, ragged=separator != " ")
    sheet.damage = damage
    if separator == "," and not sheet.decimals:
        sheet.decimals = {"."}
    if len(head) == HEAD_ROWS and sample and sample[0][0] <= HEAD_ROWS and len(sheet.decimals) < 2:
        body = text[sum(map(len, head[: sample[0][0] - 1])) :]
        _parse_in_bulk(sheet, body, separator, sample, vocabulary, labels)
    return sheet


def _without_damage(
    text: str, head: list[str], separator: str, header: Row, vocabulary: Vocabulary
) -> tuple[str, list[Damage]]:
    """A log's text with its damaged lines emptied, so that the others keep their numbers."""
    above = header[0] + sum(cell.count("\n") for cell in header[1])
    if not vocabulary.is_log(header[1], len(head) - above):
        return text, []
    number, cells = next(_data(_lenient(head[above:], separator), header), (0, []))
    above += number * _is_units_row(cells)
    start, known = (
        sum(map(len, head[:above])),
        [i for i, name in enumerate(header[1]) if vocabulary.column(name)],
    )
    body, lines = (
        blank_damaged(text[start:], separator, len(header[1]), known) if start < len(text) else ("", [])
    )
    return (text[:start] + body, [Damage(len(lines), f"row {above + 1 + lines[0]}")]) if lines else (text, [])


def _records(
    name: str, lines: Iterable[str], separator: str, skipped: int, strict: bool = True
) -> Iterator[Row]:
    # Strict, or one stray quote would swallow the rest of the file unnoticed.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, [cell.strip() for cell in cells]
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name} row {number}: {error}; close or remove the quotation mark.") from None


def _lenient(lines: list[str], separator: str) -> Iterator[Row]:
    with suppress(InputError):  # Most separators tried are wrong, and may fail in any way.
        for number, cells in _records("", lines, separator, 0, strict=False):
            # Spaces separate only where nothing else does: they also stand inside names.
            if separator != " " or not re.search("[,;\t|]", "".join(cells)):
                yield number, cells


def _best_header(name: str, grids: dict[str, list[Row]], vocabulary: Vocabulary) -> tuple[str, Row]:
    """The grid and the row that name the most columns. A comment wins only if no other row does as well."""
    best, found = (0, True), None
    for label, grid in grids.items():
        for number, cells in grid:
            merit = (vocabulary.score(cells), not (cells and str(cells[0]).startswith("#")))
            if merit > best:
                best, found = (
                    merit,
                    (label, (number, cells[1:] if (label, cells[0]) == (" ", "#") else cells)),
                )
    if found is None:
        raise UnknownFormatError(
            f"{name}: none of the first {HEAD_ROWS} rows is a header; "
            f"add a row that names the columns ({', '.join(vocabulary.names[:7])})."
        )
    return found


def _below(
    name: str, header: Row, records: Callable[[], Iterator[Row]], vocabulary: Vocabulary, ragged: bool = True
) -> tuple[Sheet, list[Row]]:
    """The sheet under a header, and its first rows as they were written."""
    headers = [" ".join(str(cell).split()) for cell in header[1]]
    headers[0] = headers[0].lstrip("# ") or headers[0]
    known = [i for i, text in enumerate(headers) if vocabulary.column(text)]
    first: Row = next(_data(records(), header), (0, []))
    has_units = _is_units_row(first[1])

    def data() -> Iterator[Row]:
        return islice(_data(records(), header), has_units, None)

    sheet = Sheet(name, headers, lambda: _squared(name, data(), headers, ragged))
    if has_units:
        _add_units(sheet, first)
    sample = list(islice(data(), _SAMPLE_ROWS))
    squared = _squared(name, sample, headers, ragged)
    marks = {i: decimal_marks(cells[i] for _, cells in squared) for i in known}
    sheet.decimals = set().union(*marks.values())
    sheet.whole_in_doubt = {i for i in range(len(headers)) if not marks.get(i)}
    return sheet, sample


def _data(records: Iterator[Row], header: Row) -> Iterator[Row]:
    """Leaves out blank rows, comments, and the header's repeats in files that were joined end to end."""
    width = len(header[1])
    for number, cells in records:
        filled = len(cells) - cells.count("")
        if filled and cells != header[1]:
            start = str(cells[0])
            # A full row that starts with #N/A, or with detector #3, is data.
            remark = start.startswith(("#", "//", "```")) and (filled == 1 or len(cells) < width)
            if not (remark or start == "#" or start.startswith("# ")):
                yield number, cells


def _is_units_row(cells: list[Any]) -> bool:
    texts = [cell for cell in cells if cell != ""]
    if not all(isinstance(text, str) and not re.fullmatch(r"[-+\d.,]*\d[.,]?", text) for text in texts):
        return False
    return set(texts) == {"-"} or any(parse_unit(text) or text[0] in "([" for text in texts)


def _add_units(sheet: Sheet, row: Row) -> None:
    for i, cell in enumerate(row[1][: len(sheet.units)]):
        unit = cell.strip("()[]#-– ")
        known, other = parse_unit(unit), parse_unit(sheet.units[i])
        if known and other and known != other and other.base != "counts":
            sheet.units[i] += f" or {unit}"  # No unit at all, so using the column asks the user.
        elif unit and (known or not other):
            sheet.units[i] = unit


def _squared(name: str, rows: Iterable[Row], headers: list[str], ragged: bool) -> list[Row]:
    """Rows as wide as the header. Refuses a row whose cells may have slipped into the wrong columns."""
    width, squared = len(headers), []
    named = max(i for i, header in enumerate(headers, 1) if header)
    widest = None
    for number, cells in rows:
        widest = widest or max(width, len(cells))  # Some writers end every row but the header in a separator.
        slipped = len(cells) > widest or any(cell != "" for cell in cells[width:])
        if slipped or (not ragged and "" in (cells + [""] * width)[:named]):
            raise InputError(
                f"{name} row {number}: has {len(cells)} cells under {width} headers; give each column one "
                "cell, and put quotes around a cell that contains the separator."
            )
        squared.append((number, cells if len(cells) == width else (cells + [""] * width)[:width]))
    if squared:
        number, cells = squared[-1]
        start = next(cell for cell in cells if cell != "")
        if _SUMMARY.fullmatch(str(start).rstrip(":")):
            raise InputError(f"{name} row {number}: {shown(start)} starts a summary; remove the row.")
    return squared


def _parse_in_bulk(
    sheet: Sheet, body: str, separator: str, sample: list[Row], vocabulary: Vocabulary, labels: Sequence[str]
) -> None:
    """Fills `sheet.bulk` when pandas is sure to see the same rows and numbers as the reading by cells."""
    import pandas as pd

    last_line = "".join(body[-1000:].rstrip().splitlines()[-1:])
    if "#" in body or "\0" in body or _SUMMARY.search(last_line):
        return
    data = plain_line_ends(body.encode())
    columns = [vocabulary.column(header) for header in sheet.headers]
    width = max(len(columns), len(sample[0][1]))
    try:
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=separator,
            header=None,
            decimal=min(sheet.decimals, default="."),
            dtype={i: object for i, column in enumerate(columns) if column in labels},
            skipinitialspace=" " in body,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except ValueError, OverflowError:
        return
    bulk = {i: cells.to_numpy() for i, cells in frame.items()}
    filled = {i for i, values in bulk.items() if values.dtype.kind in "iuf" and not pd.isna(values).any()}
    if (
        not len(columns) <= len(bulk) <= width
        # A column of nothing but numbers proves that no blank row, remark or second header is among them.
        or not filled
        or (separator == " " and len(filled) < len(columns))
        or not all(pd.isna(bulk[i]).all() for i in range(len(columns), len(bulk)))
        or ('"' in body and len(frame) != data.rstrip().count(b"\n") + 1)
    ):
        return
    sheet.bulk = {i: values for i, values in bulk.items() if sheet.decimals or values.dtype.kind != "f"}

    def peek(index: int) -> Row:
        codes = np.frombuffer(data, np.uint8)
        edges = line_edges(codes)
        line = int(np.flatnonzero(np.maximum.reduceat(codes, edges[:-1]) > 32)[index])
        text = data[edges[line] : edges[line + 1]].decode()
        number, cells = next(_records(sheet.name, [text], separator, sample[0][0] - 1 + line))
        return number, cells + [""] * width

    sheet.peek = peek
