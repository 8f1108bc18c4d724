"""A user's file as a table: one reader for surveys, backgrounds and voltages.

General readers guess a file's layout from its look, and sometimes return wrong numbers without a word. We
know which columns we want, so the header and the separator are those that name the most of them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeAlias

from radjax.errors import InputError
from radjax.tables import files, layout
from radjax.tables.files import MAX_BYTES, MAX_ROWS
from radjax.tables.headers import Vocabulary
from radjax.tables.layout import Sheet
from radjax.tables.table import Table

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["MAX_BYTES", "MAX_ROWS", "Source", "Table", "read_table"]

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"
Format: TypeAlias = Callable[[str, str], Sheet | None]


def read_table(
    source: Source,
    names: Mapping[str, Sequence[str]],
    *,
    column: Mapping[str, str] | None = None,
    labels: Sequence[str] = (),
    formats: Sequence[Format] = (),
) -> Table:
    """Reads a CSV, TSV or xlsx file, or a DataFrame.

    Args:
        source: A path or a DataFrame.
        names: Each canonical column's other spellings. Case, spaces, punctuation and a unit do not matter.
        column: Headers that the user has picked, by canonical name. Unless None, messages offer `--column`.
        labels: Columns that hold names even where those look like numbers; long files then read faster.
        formats: Readers of text that is no table. Each takes the name and the text, and may decline.

    Example:
        >>> table = read_table("tank.csv", {"current": ["I"], "voltage": ["U"]})  # doctest: +SKIP
        >>> table.require(table.numbers("current", "A") != 0, "current", "remove the row")  # doctest: +SKIP
    """
    for name in column or {}:
        if name not in names:
            raise InputError(f"--column {name}=... is no known column; choose from {', '.join(names)}.")
    vocabulary = Vocabulary(names, column or {})
    sheet = _open(source, vocabulary, labels, formats)
    if len(sheet) == 0:
        raise InputError(f"{sheet.name}: there are no rows of data; export it again with its readings.")
    candidates: dict[str, list[int]] = {}
    for index, header in enumerate(sheet.headers):
        if meaning := vocabulary.column(header):
            candidates.setdefault(meaning, []).append(index)
    return Table(sheet, candidates, column is not None).choose(column or {})


def _open(source: Source, vocabulary: Vocabulary, labels: Sequence[str], formats: Sequence[Format]) -> Sheet:
    if not isinstance(source, str | os.PathLike):
        import pandas as pd

        if not isinstance(source, pd.DataFrame):
            raise InputError(f"A {type(source).__name__} is not a table; give a path or a DataFrame.")
        return layout.from_frame(source)
    name = os.fspath(source)
    data = files.read_bytes(name)
    if files.is_workbook(data):
        return layout.from_workbook(name, files.read_workbook(name, data), vocabulary)
    text = files.decode(name, data)
    for read in formats:
        if (sheet := read(name, text)) is not None:
            return sheet
    return layout.from_text(name, text, vocabulary, labels)
