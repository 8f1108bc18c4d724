"""Which column a header means, and in which unit."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from radjax.tables.units import parse_unit

_LONGEST_HEADER = 120
_LETTER = re.compile(r"[^\W\d_]")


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
        return unit.base, header
    if bracketed := re.fullmatch(r"(.+?)\s*[(\[](?:in )?([^()\[\]]*)[)\]]", header, re.DOTALL):
        return bracketed[1], bracketed[2].strip()
    for gap in re.finditer(r"\s+in\s+|[\s_,/]+", header, re.IGNORECASE):
        ending = header[gap.end() :]
        if not ending.isdigit() and parse_unit(ending):
            return header[: gap.start()], ending
    return header, ""


class Vocabulary:
    """The spellings of each canonical column, with the headers that the user has named."""

    def __init__(self, names: Mapping[str, Sequence[str]], chosen: Mapping[str, str]) -> None:
        self.names = tuple(names)
        self._columns = {key(spelling): name for name in names for spelling in names[name]}
        self._columns |= {key(name): name for name in names}
        self._columns |= {key(header): name for name, header in chosen.items() if key(header)}

    def column(self, header: Any) -> str | None:
        if not isinstance(header, str) or len(header) > _LONGEST_HEADER or not _LETTER.search(header):
            return None
        return self._columns.get(key(header)) or self._columns.get(key(split_unit(header)[0]))

    def score(self, cells: Sequence[Any]) -> int:
        """How many different columns a row names."""
        return len({self.column(cell) for cell in cells} - {None})
