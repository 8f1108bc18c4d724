"""How matter attenuates gamma rays: NIST's mass attenuation coefficients, and Compton scattering."""

from typing import Any

import numpy as np

AIR_DENSITY, SOIL_DENSITY = 1.205e-3, 1.6  # g/cm³. Soil attenuates as much as concrete of the same mass.
ELECTRON_KEV = 511.0

# Each pair of close energies lies either side of a K edge: iodine's, and then lead's.
_KEV = (20, 30, 33.1, 33.3, 40, 60, 80, 87.9, 88.1, 100, 150, 200, 300, 500, 800, 1250, 2000, 3000)
_CM2_PER_G = {
    "air": (0.778, 0.354, 0.314, 0.311, 0.248, 0.188, 0.166, 0.161, 0.161, 0.154, 0.136, 0.123, 0.107,
            0.0871, 0.0707, 0.0569, 0.0445, 0.0358),
    "concrete": (2.81, 0.96, 0.771, 0.761, 0.506, 0.266, 0.201, 0.189, 0.189, 0.174, 0.144, 0.128, 0.11,
                 0.0892, 0.0723, 0.0581, 0.0456, 0.037),
    "iron": (25.7, 8.18, 6.19, 6.09, 3.63, 1.21, 0.595, 0.488, 0.486, 0.372, 0.196, 0.146, 0.11,
             0.0841, 0.067, 0.0535, 0.0426, 0.0362),
    "lead": (86.4, 30.3, 23.5, 23.1, 14.4, 5.02, 2.42, 1.92, 7.66, 5.55, 2.01, 0.999, 0.403,
             0.161, 0.0887, 0.0588, 0.0461, 0.0423),
    "sodium iodide": (21.8, 7.36, 5.67, 30.1, 18.8, 6.45, 3.0, 2.34, 2.33, 1.67, 0.611, 0.329, 0.166,
                      0.095, 0.0675, 0.0516, 0.0415, 0.0368),
}  # fmt: skip
_ELECTRONS_PER_NUCLEON = {
    "air": 0.499,
    "concrete": 0.509,
    "iron": 0.466,
    "lead": 0.396,
    "sodium iodide": 0.427,
}
_AVOGADRO, _ELECTRON_RADIUS_CM = 6.022e23, 2.818e-13
COSINES = (np.arange(600) + 0.5) / 300 - 1  # Of the angle of scattering, evenly spread.


def mass_attenuation(material: str, kev: np.ndarray | float) -> Any:
    """In cm²/g."""
    return np.exp(np.interp(np.log(kev), np.log(_KEV), np.log(_CM2_PER_G[material])))


def in_air(kev: np.ndarray | float) -> np.ndarray:
    """Per metre, at sea level."""
    return 100 * AIR_DENSITY * mass_attenuation("air", kev)


def in_soil(kev: np.ndarray | float) -> np.ndarray:
    """Per metre."""
    return 100 * SOIL_DENSITY * mass_attenuation("concrete", kev)


def compton(kev: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As energy × angle: the scattered photon's energy, and Klein and Nishina's cross section in cm²."""
    kept = 1 / (1 + kev[:, None] / ELECTRON_KEV * (1 - COSINES))
    per_steradian = _ELECTRON_RADIUS_CM**2 / 2 * kept**2 * (kept + 1 / kept - 1 + COSINES**2)
    return kev[:, None] * kept, per_steradian * 4 * np.pi / len(COSINES)


def scattered_share(material: str, kev: np.ndarray) -> np.ndarray:
    """Of a photon's collisions, those that are Compton's and so leave a photon."""
    scattering = compton(kev)[1].sum(axis=1) * _AVOGADRO * _ELECTRONS_PER_NUCLEON[material]
    return (scattering / mass_attenuation(material, kev)).clip(max=1)
