"""Where the electrodes are: from a number, a file or an array to angles around the circle."""

from os import PathLike

import numpy as np
import pandas as pd
from jaxtyping import Float
from numpy.typing import ArrayLike

from radjax.errors import InputError
from radjax.tables import Source, read_table

type Electrodes = int | str | PathLike[str] | pd.DataFrame | ArrayLike
Angles = Float[np.ndarray, " electrode"]

# Two to drive and two to sense at least; the upper limit only keeps a slip from filling the memory.
FEWEST, MOST = 4, 4096
COLUMNS = {
    "electrode": ("number",),
    "angle_deg": ("angle", "degrees"),
    "angle_rad": ("radians",),
    "x": (),
    "y": (),
}
OFF_CIRCLE = 0.05  # How far an electrode may lie from the circle through them all, in radii.


def electrode_angles(electrodes: Electrodes) -> Angles:
    """Angles in radians, anticlockwise from the x axis, in the order of the electrodes' numbers.

    `electrodes` is a number, spaced evenly from angle 0; a table with `angle_deg`, `angle_rad` or `x` and
    `y`, and perhaps `electrode`; an array of radians; or an array with a row of x and y for each electrode.
    Coordinates must lie on a circle, and angles are taken about its centre.
    """
    if isinstance(electrodes, str) and electrodes.removeprefix("-").isdecimal():
        electrodes = int(electrodes)
    if isinstance(electrodes, int | np.integer):
        _require_count("electrodes", int(electrodes))
        return 2 * np.pi * np.arange(electrodes) / int(electrodes)
    if isinstance(electrodes, str | PathLike | pd.DataFrame):
        name, angles = _from_table(electrodes)
    else:
        name, angles = "electrodes", _from_array(electrodes)
    _require_count(name, len(angles))
    around = np.argsort(angles % (2 * np.pi))
    gaps = np.abs(np.exp(1j * angles[around]) - np.exp(1j * angles[np.roll(around, 1)]))
    if gaps.min() < 1e-6:
        first, second = sorted(around[[gaps.argmin() - 1, gaps.argmin()]] + 1)
        raise InputError(f"{name}: electrodes {first} and {second} are at one place; give each its own.")
    return angles


def describe_numbering(angles: Angles) -> str:
    """A sentence on where electrode 1 is and which way the numbers run."""
    turn = np.median(np.sin(np.diff(angles)))
    way = "anticlockwise" if turn > 0 else "clockwise"
    degrees = round(float(np.degrees(angles[0])), 1) % 360
    sides = {0.0: "on the right", 90.0: "at the top", 180.0: "on the left", 270.0: "at the bottom"}
    place = sides.get(degrees, f"at {degrees:g}° from the x axis")
    return f"Electrode 1 is {place}, and the numbers run {way}."


def _require_count(name: str, count: int) -> None:
    if not FEWEST <= count <= MOST:
        raise InputError(f"{name}: {count} electrodes cannot be used; give {FEWEST} to {MOST}.")


def _from_table(source: Source) -> tuple[str, Angles]:
    table = read_table(source, COLUMNS)
    if "angle_rad" in table:
        angles = table.numbers("angle_rad")
    elif "angle_deg" not in table and "x" in table and "y" in table:
        angles = _about_centre(table.name, np.column_stack([table.numbers(axis, "m") for axis in "xy"]))
    else:
        degrees = table.numbers("angle_deg", "deg")
        if np.all(np.abs(degrees) <= 2 * np.pi):
            raise InputError(f"{table.name}: the angles look like radians; name their column angle_rad.")
        angles = np.radians(degrees)
    if "electrode" not in table:
        return table.name, angles
    number = table.numbers("electrode")
    valid = np.isin(number, np.arange(1, len(table) + 1)) & ~pd.Index(number).duplicated()
    table.require(valid, "electrode", f"use each number from 1 to {len(table)} once")
    return table.name, angles[np.argsort(number)]


def _from_array(array: ArrayLike) -> Angles:
    values = real_array("electrodes", array)
    if values.ndim == 2 and values.shape[1] in (2, 3):
        return _about_centre("electrodes", values)
    if values.ndim != 1:
        raise InputError(f"electrodes has shape {values.shape}; give a whole number, angles or rows of x, y.")
    if values.size and np.ptp(values) > 2 * np.pi + 1e-6:
        raise InputError("electrodes: the angles span more than 2π; convert degrees with numpy.radians.")
    return values


def _about_centre(name: str, points: Float[np.ndarray, "electrode axis"]) -> Angles:
    """The angles of points on a level circle, about its centre."""
    _require_count(name, len(points))
    given = points[:, 0] + 1j * points[:, 1]
    z = given - given.mean()
    # |z - c|² = r² is linear in c and in r² - |c|².
    fit, _, rank, _ = np.linalg.lstsq(
        np.column_stack([2 * z.real, 2 * z.imag]), abs(z) ** 2 - np.mean(abs(z) ** 2)
    )
    z = z - complex(*fit)
    # On a short arc, errors of measurement move the fitted centre, so the origin stays if it does as well.
    if np.ptp(abs(given)) <= min(2 * np.ptp(abs(z)), OFF_CIRCLE * abs(given).mean()):
        z = given
    radius = np.median(abs(z))
    remedy = "radjax models a disk, so give x and y of points on its edge, or their angles"
    if rank < 2 or np.abs(z / radius - (z / radius).mean()).max() < OFF_CIRCLE * 4:
        raise InputError(f"{name}: the electrodes lie along a line or in one spot; {remedy}.")
    heights = points[:, 2] - np.median(points[:, 2]) if points.shape[1] == 3 else 0
    off = np.hypot(abs(z) - radius, heights) / radius
    if off.max() > OFF_CIRCLE:
        place = ", ".join(f"{value:g}" for value in points[off.argmax()])
        raise InputError(
            f"{name}: the electrode at ({place}) is {off.max():.2g} radii off the circle that fits "
            f"them best; {remedy}."
        )
    return np.angle(z)


def real_array(name: str, array: ArrayLike) -> np.ndarray:
    """A user's array in float64, unless it is ragged, complex, text or not finite."""
    try:
        values = np.asarray(array).astype(float, casting="same_kind")
    except TypeError, ValueError:
        raise InputError(
            f"{name} is not an array of real numbers; give one, with rows of one length."
        ) from None
    if not np.isfinite(values).all():
        place = np.argwhere(~np.isfinite(np.atleast_1d(values)))[0].tolist()
        raise InputError(f"{name}{place} is not finite; correct or remove it.")
    return values
