"""Opens a file as text, as a workbook or as KMZ, within limits on its size."""

import gzip
import io
import math
import os
import re
import warnings
import zipfile
import zlib
from itertools import islice
from typing import Any

import charset_normalizer

from radjax.errors import InputError
from radjax.tables.foreign import UnknownFormatError, refuse_by_content
from radjax.tables.numbers import Percent

MAX_BYTES = 500_000_000
MAX_ROWS = 5_000_000

Worksheets = dict[str, list[tuple[Any, ...]]]

_CONTROL = re.compile(r"\0+|[\x01-\x08\x0e-\x1f]")


def check_size(name: str, *, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{name}: holds more than the limit of {MAX_BYTES // 10**6} MB; split or thin it.")
    if rows > MAX_ROWS:
        raise InputError(f"{name}: has more than the limit of {MAX_ROWS:,} rows; split or thin it.")


def read_bytes(path: str) -> bytes:
    if not os.path.exists(path):
        raise InputError(f"{path}: no such file; check the name and the folder.")
    if os.path.isdir(path):
        raise InputError(f"{path}: is a folder; name a file in it.")
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            check_size(path, size=size)
            data = file.read(size or MAX_BYTES + 1)  # A pipe states no size.
    except OSError as error:
        raise InputError(f"{path}: cannot be opened ({error.strerror}); check its name and rights.") from None
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_BYTES + 1)
        except OSError, EOFError, zlib.error:
            raise InputError(f"{path}: is a damaged gzip archive; copy or pack it again.") from None
    check_size(path, size=len(data))
    return data


def decode(name: str, data: bytes) -> str:
    # Latin-1 has a character for every byte, so that a log with a garbled line is still text.
    encodings = ["utf_8", "utf_16", "cp1252", "latin_1"]
    match = charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=math.inf).best()
    text = str(match)
    if match is None or len(_CONTROL.findall(text[:10_000])) > len(text[:10_000]) / 20:
        refuse_by_content(name, data[:1000].decode("latin_1"))
        raise UnknownFormatError(
            f"{name}: is neither text nor an xlsx workbook; save it as CSV (UTF-8) or xlsx."
        )
    if not text or text.isspace():
        raise InputError(f"{name}: the file is empty; export it again.")
    if len(text) > MAX_ROWS:
        check_size(name, rows=text.count("\n" if "\n" in text else "\r") - 1)
    return text


def is_zip(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def read_zip(name: str, data: bytes) -> Worksheets | bytes:
    """The worksheets of an xlsx workbook, or the KML inside a KMZ file."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        # No part is ever unpacked beyond the size that it states.
        check_size(name, size=sum(part.file_size for part in archive.infolist()))
        parts = [part for part in archive.namelist() if not part.startswith("__MACOSX")]
        if maps := [part for part in parts if part.lower().endswith(".kml")]:
            return b"\n".join(map(archive.read, maps))
        if not any(part.startswith("xl/") for part in parts):
            refuse_by_content(name, data[:100].decode("latin_1") + " ".join(parts))
        return _read_workbook(name, data)
    except InputError:
        raise
    except Exception:  # A damaged archive can fail anywhere in zip, XML or openpyxl.
        raise UnknownFormatError(
            f"{name}: is not a readable xlsx workbook or KMZ file; save or export it again."
        ) from None


def _read_workbook(name: str, data: bytes) -> Worksheets:
    """The rows of each worksheet, by its title; a formula gives the value that was saved with it."""
    import openpyxl

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They concern styles and extensions, never values.
        sheets = {}
        for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # Some writers state a size that would cut the table short.
            sheets[sheet.title] = [tuple(map(_value, row)) for row in islice(sheet.iter_rows(), MAX_ROWS + 1)]
            check_size(name, rows=len(sheets[sheet.title]))
    return sheets


def _value(cell: Any) -> Any:
    """A cell's value. One shown as 35% holds 0.35, unless its format merely appends the sign to 35."""
    if cell.value is None or "%" not in cell.number_format:
        return cell.value
    if type(cell.value) not in (int, float):
        # Digits stored as text could be either, so they are passed on as no number, with the reason.
        is_digits = re.fullmatch(r"[\d.,．\s]+", str(cell.value))
        return f"{cell.value}, as text in a percent format" if is_digits else cell.value
    return f"{cell.value}%" if re.search(r'"[^"]*%[^"]*"|\\%', cell.number_format) else Percent(cell.value)
