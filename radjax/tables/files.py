"""Opens a file as text or as a workbook, within limits on its size."""

import io
import os
import warnings
import zipfile
from itertools import islice
from typing import Any

import charset_normalizer

from radjax.errors import InputError

MAX_BYTES = 500_000_000
MAX_ROWS = 5_000_000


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
    check_size(path, size=len(data))
    return data


def decode(name: str, data: bytes) -> str:
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{name}: is neither text nor an xlsx workbook; save it as CSV (UTF-8) or xlsx.")
    text = str(match)
    if not text or text.isspace():
        raise InputError(f"{name}: the file is empty; export it again.")
    if len(text) > MAX_ROWS:
        check_size(name, rows=text.count("\n" if "\n" in text else "\r") - 1)
    return text


def is_workbook(data: bytes) -> bool:
    return data.startswith(b"PK\x03\x04")


def read_workbook(name: str, data: bytes) -> dict[str, list[tuple[Any, ...]]]:
    """The rows of each worksheet, by its title; a formula gives the value that was saved with it."""
    import openpyxl

    try:
        check_size(name, size=sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They concern styles and extensions, never values.
            sheets = {}
            for sheet in openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some writers state a size that would cut the table short.
                sheets[sheet.title] = list(islice(sheet.iter_rows(values_only=True), MAX_ROWS + 1))
                check_size(name, rows=len(sheets[sheet.title]))
    except InputError:
        raise
    except Exception:  # A damaged archive can fail anywhere in zip, XML or openpyxl.
        raise InputError(f"{name}: is not a readable xlsx workbook; save it again as xlsx or CSV.") from None
    return sheets
