"""A track in KML, as RadiaCode and Safecast write it: a placemark for each reading.

The reading and its time stand in the placemark's description, in the language of the logger's owner, so
they are found by their units and by the time of day.
"""

import html
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any
from xml.etree import ElementTree

from radjax.errors import InputError
from radjax.tables.damage import Damage, are_few
from radjax.tables.layout import Sheet
from radjax.tables.numbers import decimal_marks
from radjax.tables.records import Record, from_records
from radjax.tables.units import parse_unit

_START = re.compile(r"\s*(?:<[?!][^>]*>\s*)*<(?:\w+:)?kml\b")
_PREFIX = re.compile(r"(?<=<)\w+:|(?<=</)\w+:")
_NUMBER = r"\d[\d.,]*(?:[^\S\n]\d{3}\b[\d.,]*)*(?:[eE][-+]?\d+)?"
_QUANTITY = re.compile(rf"(±\s?)?(?<![\w:/.,-])({_NUMBER})[^\S\n]*([^\s\d,;]+)")
_SAFECAST = re.compile(rf"CPM Value\s*=\s*({_NUMBER})")
_TIME = re.compile(r"[^\n]{0,40}?(?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d+)?(?:\s?[AaPp][Mm])?")
# The header that a quantity goes under, by the base of its unit.
_HEADERS = {"cps": "cps", "Sv/h": "dose rate (µSv/h)", "R/h": "dose rate (µR/h)", "m": "accuracy (m)"}


def kml_track(name: str, text: str) -> Sheet | None:
    """The points of a KML document, each with what its description and its extended data say."""
    if not _START.match(text[:10_000]):
        return None
    records, damaged = [], []
    # Each placemark is parsed alone, so that a damaged one costs no other and no entity is ever expanded.
    for number, piece in enumerate(_PREFIX.sub("", text).split("<Placemark")[1:], 1):
        try:
            placemark = ElementTree.fromstring("<Placemark" + "".join(piece.partition("</Placemark>")[:2]))
        except ElementTree.ParseError:
            damaged.append(number)
            continue
        if coordinates := placemark.findtext(".//Point/coordinates"):
            records.append(_record(placemark, coordinates))
    if damaged and not are_few(len(damaged), len(damaged) + len(records)):
        raise InputError(f"{name} placemark {damaged[0]}: the KML is damaged; export the track again.")
    if not any(record.keys() - {"lat", "lon", "time"} for record in records):
        raise InputError(
            f"{name}: this KML has no points with a count rate or a dose rate; "
            "give a RadiaCode or Safecast track, or the logger's own file."
        )
    sheet = from_records(name, records, "point")
    sheet.decimals = decimal_marks(cell for record in records[:200] for cell in record.values()) or {"."}
    sheet.damage = [Damage(len(damaged), f"placemark {number}") for number in damaged[:1]]
    sheet.notes.append("Read as a KML track, with a reading in each placemark.")
    return sheet


def _record(placemark: ElementTree.Element, coordinates: str) -> Record:
    record: Record = dict(zip(("lon", "lat"), map(_number, coordinates.split(",")), strict=False))
    description = placemark.find("description")
    text = "" if description is None else "\n".join(description.itertext())
    text = html.unescape(re.sub(r"<[^<>]*>", "\n", text))
    if time := _TIME.search(text):
        record["time"] = " ".join(time[0].split())
        text = text.replace(time[0], "\n")
    if when := placemark.findtext("TimeStamp/when"):
        record["time"] = when
    if safecast := _SAFECAST.search(text):
        record["cpm"] = safecast[1]
    for sign, number, unit in _QUANTITY.findall(text):
        header, factor = _meaning(unit)
        if header and bool(sign) == (header == _HEADERS["m"]):
            value = number if factor == 1 else _number(number.replace(",", "."), factor)
            record.setdefault(header, value)
    for data in (*placemark.iter("Data"), *placemark.iter("SimpleData")):
        record.setdefault(data.get("name", ""), data.findtext("value") or data.text)
    return record


@lru_cache(maxsize=256)
def _meaning(unit: str) -> tuple[str, float]:
    """The header for a quantity in this unit, and the factor to the header's unit; empty for any other."""
    stated = parse_unit(unit)
    if stated is None or stated.base not in _HEADERS:
        return "", 1
    if stated == parse_unit("cpm"):
        return "cpm", 1
    return _HEADERS[stated.base], round(stated.factor * (1e6 if stated.base.endswith("/h") else 1), 12)


def _number(text: str, factor: float = 1) -> Any:
    """A number, or else the text, for the table to refuse or leave out."""
    with suppress(ValueError):
        return float(text) * factor
    return f"{text.strip()}?"
