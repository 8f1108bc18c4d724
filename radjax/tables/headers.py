"""Which column a header means, and in which unit."""

import re
import unicodedata
from collections.abc import Callable, Container, Mapping, Sequence
from functools import lru_cache
from typing import Any

from radjax.tables.units import parse_unit

LogTest = Callable[[Container[str], int], bool]

_LONGEST_HEADER = 120
_LETTER = re.compile(r"[^\W\d_]")
# Alone in a header, these units are as likely to be a frequency or a speed of rotation as a reading.
_NOT_ONLY_RADIATION = re.compile(
    r"\W*(?:k?hz|m?r(?:ad)?\W*(?:per\W*)?(?:s|sec|min)(?:\W*1)?)\W*", re.IGNORECASE
)


@lru_cache(maxsize=4096)
def key(text: str) -> str:
    """A header without what people vary freely: case, spaces and punctuation."""
    return re.sub(r"[^\w%]|_", "", unicodedata.normalize("NFKC", text).lower())


@lru_cache(maxsize=4096)
def split_unit(header: str) -> tuple[str, str]:
    """(stem, unit) of `x (cm)`, `x_cm`, `x in cm` or `x/cm`. A bare unit, as `µSv/h`, has its base as stem.

    Whatever stands in final brackets counts as a unit, known or not, so that it cannot be overlooked.
    """
    header = unicodedata.normalize("NFKC", header[:_LONGEST_HEADER]).strip()
    if unit := parse_unit(header):
        return ("" if _NOT_ONLY_RADIATION.fullmatch(header) else unit.base), header
    if bracketed := re.fullmatch(r"(.+?)\s*[(\[](?:in )?([^()\[\]]*)[)\]]", header, re.DOTALL):
        return bracketed[1], bracketed[2].strip()
    for gap in re.finditer(r"\s+in\s+|[\s_,/]+", header, re.IGNORECASE):
        ending = header[gap.end() :]
        if not ending.isdigit() and parse_unit(ending):
            return header[: gap.start()], ending
    return header, ""


class Vocabulary:
    """The spellings of each canonical column, with the headers that the user has named.

    A spelling that is a unit, as R/h, fits only a header that is such a unit, and so not the humidity Rh.
    """

    def __init__(
        self, names: Mapping[str, Sequence[str]], chosen: Mapping[str, str], is_log: LogTest | None = None
    ) -> None:
        self.names, self._is_log = tuple(names), is_log
        spellings = {spelling: name for name in names for spelling in names[name]}
        self._units = {spelling: name for spelling, name in spellings.items() if "/" in spelling}
        self._columns = {key(spelling): name for spelling, name in spellings.items() if "/" not in spelling}
        self._columns |= {key(name): name for name in names}
        self._columns |= {key(header): name for name, header in chosen.items() if key(header)}

    def column(self, header: Any) -> str | None:
        if not isinstance(header, str) or len(header) > _LONGEST_HEADER or not _LETTER.search(header):
            return None
        stem = split_unit(header)[0]
        return self._columns.get(key(header)) or self._units.get(stem) or self._columns.get(key(stem))

    def is_log(self, headers: Sequence[Any], rows: int) -> bool:
        """Whether an instrument wrote a table with these headers and at least so many rows."""
        return self._is_log is not None and self._is_log({*filter(None, map(self.column, headers))}, rows)

    def score(self, cells: Sequence[Any]) -> int:
        """How many different columns a row names."""
        return len({self.column(cell) for cell in cells} - {None})
