"""JSON as a table: a list of objects, an object that holds such a list, or one object on each line."""

import json
import re
from collections import Counter
from dataclasses import replace
from itertools import chain
from typing import Any

from radjax.errors import InputError
from radjax.tables.damage import Damage, are_few
from radjax.tables.files import check_size
from radjax.tables.layout import Sheet, from_frame

Record = dict[str, Any]

_MOST_KEYS = 200
_START = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:\{|\[|\]\s*$))|[^\n]*\n\s*\{\s*"[^\n]*\}\s*\{\s*"')
_REMARK = re.compile(r"^[ \t]*(?://|#|```)[^\r\n]*", re.MULTILINE)
_WRAPPER = re.compile(r'\s*\{[^{}]*?"(\w+)"\s*:\s*\[\s*(?=\{)')


def from_json(name: str, text: str) -> Sheet | None:
    """The records of a JSON text, with their keys as headers; None if the text is no JSON."""
    if not _START.match(_REMARK.sub("", text[:100_000])):
        return None
    text = _REMARK.sub("", text)
    damage = []
    try:
        label, records = _listed(json.loads(text))
    except (ValueError, RecursionError) as error:
        label, records, lost = _one_by_one(text)
        if lost and not are_few(len(lost), len(records) + len(lost)):
            raise InputError(f"{name}: the JSON is damaged ({error}); export it again.") from None
        damage = [Damage(len(lost), f"line {text.count(chr(10), 0, start) + 1}") for start in lost[:1]]
    if not records:
        raise InputError(
            f"{name}: this JSON has no list of markers or other records; give one object for each reading, "
            'as in [{"lat": 50.1, "lon": 14.4, "cps": 12}].'
        )
    sheet = from_records(name, list(map(_flat, records)), "marker" if label == "markers" else "record")
    sheet.damage += damage
    return sheet


def from_records(name: str, records: list[Record], row_word: str) -> Sheet:
    """A sheet with a row for each record, counted from 1, and a column for each key."""
    import pandas as pd

    check_size(name, rows=len(records))
    keys = [key for key, _ in Counter(chain.from_iterable(records)).most_common(_MOST_KEYS)]
    frame = pd.DataFrame(records, range(1, len(records) + 1), keys, dtype=object)
    return replace(from_frame(frame.infer_objects()), name=name, row_word=row_word)


def _listed(document: Any) -> tuple[str, list[Record]]:
    """The longest list of objects in a document, and the key that it stands under."""
    lists = {
        label: [item if isinstance(item, dict) else {} for item in value]
        for label, value in (document if isinstance(document, dict) else {"": document}).items()
        if isinstance(value, list) and any(isinstance(item, dict) for item in value)
    }
    return max(lists.items(), key=lambda pair: len(pair[1]), default=("", []))


def _one_by_one(text: str) -> tuple[str, list[Record], list[int]]:
    """The objects of JSON lines or of a damaged list, with the list's key and where each lost one starts."""
    records: list[Record] = []
    lost: list[int] = []
    decoder = json.JSONDecoder()
    wrapper = _WRAPPER.match(text[:100_000])
    end = wrapper.end() if wrapper else 0
    while len(lost) <= 100 + len(records):
        start = text.find("{", end)
        between = text[end:start] if start >= 0 else "" if wrapper else text[end:]
        if between.strip(", \t\r\n[]") and lost[-1:] != [end - 1]:
            lost.append(end + len(between) - len(between.lstrip()))  # Text that starts no object.
        if start < 0:
            break
        try:
            record, end = decoder.raw_decode(text, start)
            records.append(record)
        except ValueError, RecursionError:
            lost.append(start)
            end = start + 1
    return wrapper[1] if wrapper else "", records, lost


def _flat(record: Record) -> Record:
    """A record with the keys of its inner objects lifted out, and a GeoJSON point's position named."""
    inner = [value for value in record.values() if isinstance(value, dict)]
    if not inner:
        return record
    flat = {key: value for part in (*inner, record) for key, value in part.items()}
    if record.get("type") == "Feature" and isinstance(point := flat.pop("coordinates", None), list):
        flat |= zip(("lon", "lat"), point, strict=False)
    return {key: value for key, value in flat.items() if not isinstance(value, dict)}
