"""The damaged lines of a log: how many may be left out, and which lines of a text table they are.

A logger that loses power or a byte spoils a line and goes on. A table that a person typed is different: its
faults can be corrected, so they are errors.
"""

import csv
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radjax.errors import InputError

_LONGEST_RECORD = 10  # Lines that a quoted remark may run over.


class Damage(NamedTuple):
    """Some rows that were left out, with the place and the fault of the first."""

    rows: int
    first: str


class RowError(InputError):
    """A fault in some rows of a table. The message names the first, and `rows` has the indices of all."""

    def __init__(self, message: str, rows: Sequence[int] | NDArray[np.intp] = (), first: str = "") -> None:
        super().__init__(message)
        self.rows, self.first = np.asarray(rows, np.intp), first


def are_few(damaged: int, rows: int) -> bool:
    """Whether so many damaged rows can be accidents. More of them mean that the file is misunderstood."""
    return rows >= 5 and damaged <= max(rows // 10, min(rows // 5, 3))


def describe(damage: Sequence[Damage]) -> list[str]:
    """The note on the rows that were left out, if there are any."""
    total = sum(each.rows for each in damage)
    return [f"Left out {total} cut or damaged lines, the first at {damage[0].first}."] if total else []


def plain_line_ends(data: bytes) -> bytes:
    """Mends lone carriage returns, beside which pandas can lose a cell. Looking is faster than replacing."""
    codes = np.frombuffer(data, np.uint8)
    if b"\r" in data and ((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any():
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data


def line_edges(codes: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Where each line starts, and then where the last one ends."""
    return np.r_[0, np.flatnonzero(codes[:-1] == ord("\n")) + 1, len(codes)]


def blank_damaged(body: str, separator: str, width: int, known: Sequence[int]) -> tuple[str, list[int]]:
    """The text with its damaged lines emptied, and their indices; unchanged unless they are few.

    A line is damaged if it has control characters, an open quotation mark, more cells than the `width` of
    the header, or too few to reach the `known` columns.
    """
    data = plain_line_ends(body.encode())
    codes = np.frombuffer(data, np.uint8)
    edges = line_edges(codes)

    def per_line(found: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.diff(np.searchsorted(np.flatnonzero(found), edges))

    if separator == " ":
        cells = per_line((codes > 32) & np.r_[True, codes[:-1] <= 32])
    else:
        cells = per_line(codes == ord(separator)) + 1
    filled = np.diff(edges) > 2
    usual = int(np.bincount(cells[filled], minlength=1).argmax())
    garbled = per_line((codes < 9) | (codes - np.uint8(14) < 18)) > 0
    suspects = garbled | (filled & (cells != usual))
    if b'"' in data:
        suspects |= per_line(codes == ord('"')) % 2 == 1

    damaged: list[int] = []
    resume, rows = 0, int(filled.sum())
    for line in np.flatnonzero(suspects).tolist():
        if line < resume:
            continue
        ends = edges[line : line + _LONGEST_RECORD + 1]
        lines = (data[start:end].decode() for start, end in pairwise(ends))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        try:
            row = [cell.strip() for cell in next(reader)]
        except csv.Error:
            damaged.append(line)
            continue
        resume = line + reader.line_num
        if not any(row) or (re.match(r"#|//|```", row[0]) and not garbled[line]):
            continue
        is_cut = len(row) < usual and (len(row) <= max(known) or codes[ends[1] - 1] > 32)
        is_long = (len(row) > max(usual, width) and separator != " ") or any(row[width:])
        if garbled[line] or is_cut or (is_long and not _splits_a_number(row, known)):
            damaged.append(line)
        if not are_few(len(damaged), rows):
            break
    if not damaged or not are_few(len(damaged), rows):
        return body, []
    pieces = zip(edges[[0, *(line + 1 for line in damaged)]], edges[[*damaged, -1]], strict=True)
    return b"\n".join(data[start:end] for start, end in pieces).decode(), damaged


def _splits_a_number(row: list[str], known: Sequence[int]) -> bool:
    """Whether a thousands separator may have split a cell. That befalls the highest readings of all."""
    return any(re.fullmatch(r"[1-9]\d{0,2},\d{3}(\.\d*)?", ",".join(row[i : i + 2])) for i in known)
