"""The nuclides that radjax can name, with their gamma lines and what follows from those."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from radjax.errors import InputError

NATURAL, UNKNOWN = "natural", "unknown"

type Lines = tuple[tuple[float, float], ...]
"""Pairs of an energy in keV and the photons that one decay gives at it."""

# From the Decay Data Evaluation Project, as the Laboratoire National Henri Becquerel's LARA library lists it.
# Lines within 1.5% of each other are merged. Those under 25 keV, or under 0.1% to 0.5%, are left out.
_LINES = {
    "Cs-137": {32.1: 0.0565, 36.6: 0.0135, 661.7: 0.85},
    "Co-60": {1173.2: 0.998, 1332.5: 1.0},
    "Co-57": {122.1: 0.855, 136.5: 0.107, 692.0: 0.00159},
    "Am-241": {26.3: 0.0231, 59.5: 0.359},
    "Ba-133": {30.9: 0.962, 35.2: 0.227, 53.2: 0.0214, 80.9: 0.359, 160.6: 0.00638, 223.2: 0.0045,
               276.4: 0.0713, 302.9: 0.183, 356.0: 0.62, 383.8: 0.0894},
    "Eu-152": {39.9: 0.585, 42.8: 0.0068, 45.7: 0.148, 121.8: 0.284, 244.7: 0.0755, 344.3: 0.266,
               367.8: 0.00862, 411.3: 0.0235, 444.0: 0.0312, 564.5: 0.00588, 683.9: 0.0148, 778.9: 0.13,
               867.4: 0.0424, 922.1: 0.00702, 964.1: 0.146, 1005.3: 0.00665, 1086.4: 0.121, 1112.0: 0.136,
               1212.9: 0.0142, 1298.8: 0.0174, 1408.0: 0.209},
    "I-131": {29.7: 0.0433, 33.8: 0.0101, 80.2: 0.0261, 177.2: 0.00277, 284.3: 0.0614, 325.8: 0.00274,
              364.5: 0.812, 503.0: 0.00354, 637.2: 0.0734, 722.9: 0.0179},
    "Ir-192": {62.4: 0.033, 66.2: 0.0721, 71.4: 0.0071, 75.8: 0.0158, 78.1: 0.00411, 201.3: 0.00473,
               205.8: 0.0334, 283.3: 0.00266, 296.0: 0.287, 308.5: 0.297, 316.5: 0.828, 374.5: 0.00726,
               416.8: 0.00738, 468.1: 0.478, 485.1: 0.0363, 588.6: 0.0456, 607.6: 0.135, 884.5: 0.00291},
}  # fmt: skip
# The strongest lines of potassium, and of the chains of uranium and thorium in equilibrium; the same source.
_NATURAL_LINES = (
    {1460.8: 0.103},
    {74.8: 0.0626, 77.2: 0.112, 87.3: 0.0359, 186.2: 0.0355, 242.0: 0.0727, 295.2: 0.184, 351.9: 0.356,
     609.3: 0.455, 768.4: 0.0489, 934.1: 0.031, 1120.3: 0.149, 1238.1: 0.0583, 1378.9: 0.0476, 1405.7: 0.0372,
     1729.6: 0.0284, 1764.5: 0.153, 2204.2: 0.0491},
    {74.7: 0.12, 77.1: 0.169, 87.3: 0.0577, 90.0: 0.0427, 93.4: 0.041, 209.2: 0.0397, 238.8: 0.477,
     270.2: 0.0355, 338.3: 0.114, 463.0: 0.0445, 510.7: 0.0808, 583.2: 0.305, 727.3: 0.0665, 793.0: 0.0542,
     860.5: 0.0445, 911.0: 0.27, 968.0: 0.209, 2614.5: 0.358},
)  # fmt: skip
# Ambient dose equivalent H*(10) for each photon per cm², in pSv: ICRP Publication 74 (1996), table A.21.
_PICOSIEVERTS = {
    20: 1.05, 30: 0.81, 40: 0.64, 50: 0.55, 60: 0.51, 80: 0.53, 100: 0.61, 150: 0.89, 200: 1.2, 300: 1.8,
    400: 2.38, 500: 2.93, 600: 3.44, 800: 4.38, 1000: 5.2, 1500: 6.9, 2000: 8.6, 3000: 11.1,
}  # fmt: skip
LOWEST_KEV, HIGHEST_KEV = min(_PICOSIEVERTS), max(_PICOSIEVERTS)


class Nuclide(NamedTuple):
    """Known by its `lines`, or else by a measured spectrum: net `counts` in `windows` of keV."""

    lines: Lines = ()
    windows: tuple[tuple[float, float], ...] = ()
    counts: tuple[float, ...] = ()

    @property
    def dose_constant(self) -> float | None:
        """H*(10) in µSv/h, 1 m from a bare point source of 1 MBq."""
        if not self.lines:
            return None
        photons_per_cm2_hour = 1e6 * 3600 / (4 * np.pi * 100**2)
        return float(self._doses().sum() * photons_per_cm2_hour * 1e-6)

    @property
    def energy(self) -> float | None:
        """In keV: the geometric mean of the lines, each weighted by its dose."""
        if not self.lines:
            return None
        return float(np.exp(np.average(np.log([kev for kev, _ in self.lines]), weights=self._doses())))

    def _doses(self) -> np.ndarray:
        kev, photons = np.transpose(self.lines)
        table = np.log(list(_PICOSIEVERTS.items())).T
        return photons * np.exp(np.interp(np.log(kev), *table))


BUILT_IN = {name: Nuclide(tuple(lines.items())) for name, lines in _LINES.items()}
POTASSIUM_URANIUM_THORIUM = tuple(Nuclide(tuple(lines.items())) for lines in _NATURAL_LINES)


def spelled(name: object, known: Iterable[str]) -> str | None:
    """The known name that this one means: `cs137` and `137Cs` are both `Cs-137`."""

    def key(text: str) -> list[str]:
        return sorted(re.findall(r"\d+|[^\W\d_]+", text.casefold()))

    return next((own for own in known if isinstance(name, str) and key(own) == key(name)), None)


def require_known(name: object, known: Iterable[str]) -> str:
    """As `spelled`, for the keyword `nuclide`."""
    if (own := spelled(name, known)) is None:
        raise InputError(
            f"`nuclide` {name!r} is not known; use one of {', '.join(known)}, or add it to `library`."
        )
    return own
