"""The units that a header may name. General unit libraries misread this field's own, such as mR/h."""

import math
import re
import unicodedata
from typing import NamedTuple


class Unit(NamedTuple):
    """`factor` times one `base`, which is m, s, deg, V, A, counts, cps, Sv/h, Gy/h, R/h or 1."""

    base: str
    factor: float


def _spelled(table: dict[str, float]) -> dict[str, float]:
    return {word: factor for words, factor in table.items() for word in words.split()}


# Case is ignored, so M is milli: headers are often in capitals, and nobody surveys in megasieverts.
_PREFIXES = {"": 1.0} | _spelled(
    {"p pico": 1e-12, "n nano н": 1e-9, "μ u mc mk micro мк": 1e-6, "m milli м": 1e-3, "c centi": 1e-2,
     "k kilo": 1e3}
)  # fmt: skip
# Russian loggers write the с of имп/с in either alphabet.
_SECONDS = _spelled(
    {"s sec secs second seconds с c": 1, "min mins minute minutes мин": 60, "h hr hrs hour hours ч": 3600}
)


def _prefixed(base: str, words: dict[str, float]) -> dict[str, Unit]:
    return {
        prefix + word: Unit(base, scale * factor)
        for prefix, scale in _PREFIXES.items()
        for word, factor in words.items()
    }


def _plain(base: str, table: dict[str, float]) -> dict[str, Unit]:
    return {word: Unit(base, factor) for word, factor in _spelled(table).items()}


_UNITS = (
    _prefixed("m", _spelled({"m metre metres meter meters": 1}))
    | _prefixed("V", _spelled({"v volt volts": 1}))
    | _prefixed("A", _spelled({"a amp amps": 1}))
    | _plain("m", {"magl": 1, "ft foot feet ftagl": 0.3048, "in inch inches": 0.0254})
    | _plain("s", {word: size for word, size in _SECONDS.items() if word != "c"})
    | _plain("s", {"ms msec milliseconds": 1e-3, "μs us": 1e-6, "ns": 1e-9})
    | _plain("deg", {"° °n °e deg degree degrees dd decimaldegrees wgs84": 1, "rad radians": 180 / math.pi})
    | _plain("counts", {"counts count cts cnt cnts pulses imp": 1})
    | _plain("cps", {"cps hz": 1, "kcps khz": 1e3, "cpm": 1 / 60, "kcpm": 1e3 / 60})
    | _plain("1", {"1": 1, "% percent": 0.01})
)
_PER_SECOND = (
    _prefixed("Sv/h", _spelled({"sv sievert sieverts зв": 3600, "rem": 36}))
    | _prefixed("Gy/h", _spelled({"gy gray": 3600, "rad": 36}))
    | _prefixed("R/h", _spelled({"r roentgen р": 3600}))
    | _plain("cps", {"1 c counts count cts cnt cnts pulses imp имп": 1})
    | {"": Unit("cps", 1)}
)
_TIMES = "|".join(_SECONDS)
_RATE = re.compile(rf"(.*?)(?:(?:/|per)({_TIMES})|({_TIMES})\^?[-−]1)|(.*(?:sv|gy))(h)")
# A letter that stands apart is a name and no prefix: K_cps is the potassium window.
_NAME_FIRST = re.compile(r"\s*[kKUNP][\s_.·*(\[]+[^\W\d]")


def parse_unit(text: str) -> Unit | None:
    """The unit that `text` spells, such as `cm`, `counts per minute` or `µSv·h⁻¹`; None for any other."""
    if _NAME_FIRST.match(text):
        return None
    word = re.sub(r"[\s_.·*()\[\]]", "", unicodedata.normalize("NFKC", text).lower())
    if word in _UNITS:
        return _UNITS[word]
    if rate := _RATE.fullmatch(word):
        amount, time = (part for part in rate.groups() if part is not None)
        if amount in _PER_SECOND:
            base, factor = _PER_SECOND[amount]
            return Unit(base, factor / _SECONDS[time])
    return None
