"""Energy windows: their names, their checks, and whole spectra binned into them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from radjax.errors import InputError

type Windows = tuple[tuple[float, float], ...]
"""The lowest and highest energy of each window in keV, in rising order."""

# Each window is about as wide as a peak in a scintillator. Narrower ones would show only the detector.
STANDARD_EDGES = (
    20, 35, 50, 70, 85, 105, 130, 160, 190, 225, 260, 295, 335, 390, 440, 500, 560, 620, 680, 740, 820, 900,
    1000, 1100, 1250, 1390, 1550, 1700, 1900, 2150, 2400, 2800,
)  # fmt: skip
STANDARD: Windows = tuple((float(low), float(high)) for low, high in pairwise(STANDARD_EDGES))


def label(window: Sequence[float]) -> str:
    """Such as `621-704 keV`."""
    return f"{window[0]:g}-{window[1]:g} keV"


def checked(windows: Any, name: str) -> Windows:
    """Pairs of energies as `Windows`, if they rise and none overlaps the next."""
    try:
        pairs = tuple((float(low), float(high)) for low, high in windows)
    except TypeError, ValueError:
        pairs = ()
    if not pairs:
        raise InputError(
            f"{name}: `windows` cannot be used; give each one's lowest and highest energy in keV."
        )
    for window in pairs:
        if not 0 <= window[0] < window[1] < np.inf:
            raise InputError(f"{name}: the window {label(window)} is empty; write its lower energy first.")
    for first, second in pairwise(pairs):
        if second[1] <= first[0]:
            raise InputError(
                f"{name}: {label(second)} follows {label(first)}; put `windows` in rising order."
            )
        if second[0] < first[1]:
            raise InputError(
                f"{name}: the windows {label(first)} and {label(second)} overlap, so some counts are in "
                "both; remove one, or subtract the narrower from the wider."
            )
    return pairs


def binned(counts: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Rows of channels, which have these edges in keV, as rows of all the standard windows."""
    return counts @ overlaps(np.column_stack([edges[:-1], edges[1:]]), STANDARD)


def overlaps(windows: Any, others: Any) -> np.ndarray:
    """As window × other: the share of each window that lies in each of the others."""
    (low, high), (start, end) = np.transpose(windows)[..., None], np.transpose(others)
    return (np.minimum(high, end) - np.maximum(low, start)).clip(0) / np.maximum(high - low, 1e-9)


def standard_up_to(kev: float, name: str) -> Windows:
    """The standard windows that a spectrum covers, if it ends at this energy."""
    windows = tuple(window for window in STANDARD if window[1] <= kev)
    if len(windows) < 5 or kev > 1e5:
        raise InputError(
            f"{name}: its spectra would end at {kev:.4g} keV; check that their calibration is in keV."
        )
    return windows


def require_same(first: Windows, second: Windows, names: tuple[str, str]) -> None:
    """Refuse two sets of readings that do not have the same windows."""
    if first != second:
        odd = min(set(first) ^ set(second))
        having, lacking = names if odd in first else names[::-1]
        raise InputError(
            f"{having} has the window {label(odd)}, but {lacking} does not; give both the same windows."
        )
