"""A user's file as a table: one reader for surveys, backgrounds and voltages.

General readers guess a file's layout from its look, and sometimes return wrong numbers without a word. We
know which columns we want, so the header and the separator are those that name the most of them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from radjax.errors import InputError
from radjax.tables import files, foreign, layout, records
from radjax.tables.files import MAX_BYTES, MAX_ROWS
from radjax.tables.headers import LogTest, Vocabulary
from radjax.tables.layout import Sheet
from radjax.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["MAX_BYTES", "MAX_ROWS", "Source", "Table", "read_table"]

type Source = str | os.PathLike[str] | pd.DataFrame
type Format = Callable[[str, str], Sheet | None]


def read_table(
    source: Source | Sheet,
    names: Mapping[str, Sequence[str]],
    *,
    column: Mapping[str, str] | None = None,
    labels: Sequence[str] = (),
    formats: Sequence[Format] = (),
    is_log: LogTest | None = None,
) -> Table:
    """Reads a CSV, TSV, xlsx or JSON file, which may be packed by gzip; or a DataFrame.

    Args:
        source: A path, a DataFrame, or the cells of a file in another format.
        names: Each canonical column's other spellings. Case, spaces, punctuation and a unit do not matter.
        column: Headers that the user has picked, by canonical name. Unless None, messages offer it.
        labels: Columns that hold names even where those look like numbers; long files then read faster.
        formats: Readers of text that is no table. Each takes the name and the text, and may decline.
        is_log: Says from its columns and its length whether an instrument wrote the file. A few damaged lines
            of such a log are left out and listed in the table's `damage`, where otherwise they are errors.

    Example:
        >>> table = read_table("tank.csv", {"current": ["I"], "voltage": ["U"]})  # doctest: +SKIP
        >>> table.require(table.numbers("current", "A") != 0, "current", "remove the row")  # doctest: +SKIP
    """
    for name in column or {}:
        if name not in names:
            raise InputError(
                f"`column` names {name}, which is no known column; choose from {', '.join(names)}."
            )
    vocabulary = Vocabulary(names, column or {}, is_log)
    sheet = source if isinstance(source, Sheet) else _open(source, vocabulary, labels, formats)
    if len(sheet) == 0:
        raise InputError(f"{sheet.name}: there are no rows of data; export it again with its readings.")
    candidates: dict[str, list[int]] = {}
    for index, header in enumerate(sheet.headers):
        if meaning := vocabulary.column(header):
            candidates.setdefault(meaning, []).append(index)
    table = Table(sheet, candidates, column is not None, damage=tuple(sheet.damage))
    return table.choose(column or {})


def _open(source: Source, vocabulary: Vocabulary, labels: Sequence[str], formats: Sequence[Format]) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        import pandas as pd

        if not isinstance(source, pd.DataFrame):
            raise InputError(f"A {type(source).__name__} is not a table; give a path or a DataFrame.")
        return layout.from_frame(source)
    name = os.fspath(source)
    data = files.read_bytes(name)
    try:
        content = files.read_zip(name, data) if files.is_zip(data) else data
        if isinstance(content, dict):
            return layout.from_workbook(name, content, vocabulary)
        text = files.decode(name, content)
        for read in (*formats, records.from_json):
            if (sheet := read(name, text)) is not None:
                return sheet
        foreign.refuse_by_content(name, text[:5000])
        return layout.from_text(name, text, vocabulary, labels)
    except foreign.UnknownFormatError:
        foreign.refuse_by_suffix(name)
        raise
