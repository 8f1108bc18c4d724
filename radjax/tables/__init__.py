"""A user's file as a table."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radjax.errors import InputError


class Table:
    def __init__(self, name: str, cells: pd.DataFrame) -> None:
        self.name, self._cells = name, cells

    def __len__(self) -> int:
        return len(self._cells)

    def __contains__(self, column: str) -> bool:
        return column in self._cells

    def numbers(self, column: str) -> NDArray[np.float64]:
        values = pd.to_numeric(self.text(column), errors="coerce").astype(float)
        self.require(np.isfinite(values), column, "write a number or remove the row")
        return values

    def text(self, column: str) -> NDArray[np.str_]:
        if column not in self:
            raise InputError(f"{self.name}: no column {column}; add it.")
        return self._cells[column].to_numpy(str)

    def require(self, ok: NDArray[np.bool_], column: str, remedy: str) -> None:
        if not ok.all():
            row = int(np.argmin(ok))
            raise InputError(f"{self.name} row {row + 2}: {column} is {self.text(column)[row]}; {remedy}.")


def read_table(source: str | PathLike[str] | pd.DataFrame, names: Mapping[str, Sequence[str]]) -> Table:
    spellings = {spelling.lower(): name for name in names for spelling in (name, *names[name])}
    if isinstance(source, pd.DataFrame):
        name, cells = "DataFrame", source
    else:
        name, cells = Path(source).name, pd.read_csv(source)
    return Table(name, cells.rename(columns=lambda header: spellings.get(header.lower(), header)))
