"""From a source's strength to its activity and its dose rate; and activities as people write them."""

import math
import re
from numbers import Real
from typing import NamedTuple

from radjax.errors import InputError
from radjax.radiation.spectra.nuclides import BUILT_IN, Nuclide

# Relative sds: of a measured sensitivity, and of a count rate's calibration in dose at Cs-137.
SENSITIVITY_DOUBT, CALIBRATION_DOUBT = 0.1, 0.15
# Away from Cs-137, a detector's counts for one dose go as some power of the energy. This is that power's sd.
ENERGY_DOUBT = 0.5
_PREFIXES = {
    "n": 1e-9,
    "u": 1e-6,
    "µ": 1e-6,
    "μ": 1e-6,
    "m": 1e-3,
    "": 1.0,
    "k": 1e3,
    "K": 1e3,
    "M": 1e6,
    "G": 1e9,
    "T": 1e12,
}
_BECQUERELS = {"bq": 1.0, "ci": 3.7e10}
_AMOUNT = re.compile(
    rf"\s*(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)\s*(?:([{''.join(_PREFIXES)}]?)((?i:bq|ci|cps)))?\s*"
)


class Factor(NamedTuple):
    """What a strength is multiplied by."""

    value: float
    doubt: float  # The sd of its logarithm.


class Conversion(NamedTuple):
    """Each is None where it is not known."""

    activity: Factor | None  # To Bq.
    dose_rate: Factor | None  # To µSv/h of H*(10), 1 m from the bare source.


def conversion(nuclide: Nuclide | None, sensitivity: float | None, calibration: float | None) -> Conversion:
    """For a source of this nuclide. With a calibration, strengths are in µSv·m²/h, and else in cps at 1 m."""
    constant, energy = (None, None) if nuclide is None else (nuclide.dose_constant, nuclide.energy)
    activity = dose_rate = None
    if calibration is not None:
        off_energy = 1.0 if energy is None else math.log(energy / BUILT_IN["Cs-137"].energy)  # type: ignore[operator]
        dose_rate = Factor(1.0, math.hypot(CALIBRATION_DOUBT, ENERGY_DOUBT * off_energy))
        activity = constant and Factor(1e6 / constant, dose_rate.doubt)
    if sensitivity is not None:
        activity = Factor(1e6 * (calibration or 1) / sensitivity, SENSITIVITY_DOUBT)
        dose_rate = Factor(activity.value * constant / 1e6, SENSITIVITY_DOUBT) if constant else dose_rate
    return Conversion(activity or None, dose_rate)


class Limit(NamedTuple):
    """An activity in Bq or, if not `is_activity`, a count rate at 1 m."""

    value: float
    is_activity: bool

    @classmethod
    def read(cls, limit: str | float) -> "Limit":
        """From such as `100kBq`, `3 µCi` or `500 cps`. A bare number is in Bq."""
        parts = _AMOUNT.fullmatch(repr(float(limit)) if isinstance(limit, Real) else str(limit))
        # A millibecquerel is beyond any survey, so that is a megabecquerel in the wrong case.
        if not parts or not 0 < float(parts[1]) < 1e30 or (parts[2], str(parts[3]).lower()) == ("m", "bq"):
            raise InputError(
                f"`limit` is {limit!r}; give an activity such as 100kBq or 2MBq, or 500cps at 1 m."
            )
        unit = (parts[3] or "bq").lower()
        return cls(float(parts[1]) * _PREFIXES[parts[2] or ""] * _BECQUERELS.get(unit, 1), unit != "cps")

    def __str__(self) -> str:
        if not self.is_activity:
            return f"{float(f'{self.value:.3g}'):g} cps at 1 m"
        unit, size = unit_for(self.value)
        return f"{float(f'{self.value / size:.3g}'):g} {unit}"


def unit_for(becquerels: float) -> tuple[str, float]:
    """The unit in which an activity reads best, and its size in Bq."""
    step = min(max(math.floor(math.log10(becquerels) / 3), 0), 4)
    return ("", "k", "M", "G", "T")[step] + "Bq", 1e3**step
