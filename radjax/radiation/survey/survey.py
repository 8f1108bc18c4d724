"""A radiation survey in the units that the model works in: metres, seconds and counts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from radjax.errors import InputError
from radjax.radiation.spectra.windows import Windows, checked, label
from radjax.radiation.survey.geography import Floats, Frame

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Frame", "Survey"]

_PLACE = ("detector", "x", "y", "z")
_COLUMNS = (*_PLACE, "counts", "exposure", "efficiency", "background_rate", "time", "spectrum")
_REQUIRED = ("x", "y", "counts", "exposure")

# What a column must satisfy beyond being finite. The reader applies the same rules, to name the file's row.
RULES = {
    "counts": (np.greater_equal, "counts cannot be negative"),
    "spectrum": (np.greater_equal, "counts cannot be negative"),
    "exposure": (np.greater, "an exposure must be above 0 s"),
    "z": (np.greater_equal, "a height above the ground cannot be negative"),
    "efficiency": (np.greater, "an efficiency must be above 0"),
    "background_rate": (np.greater_equal, "a background rate cannot be negative"),
}


@dataclass(frozen=True, eq=False)
class Survey:
    """Readings of gamma counts at known places, one array entry a reading.

    Any array-like is accepted and copied to read-only float64; a single value stands for every reading.

    Attributes:
        x, y: Position in metres. Large projected coordinates, such as UTM, are kept as they are.
        counts: Counts in the reading; not always whole when they come from a logged rate.
        exposure: Live time in seconds.
        z: Height above the ground in metres.
        detector: Label of the detector that took the reading.
        efficiency: Relative response of the detector to a source.
        background_rate: Known background in counts per second.
        time: Seconds since any fixed moment; since 1970 when the file has dates.
        frame: Where x and y lie on Earth, when the survey came in latitude and longitude.
        name: What messages call the survey.
        notes: Sentences on how the file was understood.
        spectrum: Reading × window: the counts by energy. They are part of `counts`, and usually all of it.
        windows: The lowest and highest energy of each window, in keV.
    """

    x: Floats
    y: Floats
    counts: Floats
    exposure: Floats
    z: Floats | None = None
    detector: NDArray[np.str_] | None = None
    efficiency: Floats | None = None
    background_rate: Floats | None = None
    time: Floats | None = None
    frame: Frame | None = None
    name: str = "survey"
    notes: tuple[str, ...] = ()
    spectrum: Floats | None = None
    windows: Windows = ()

    def __post_init__(self) -> None:
        columns = {column: self._as_array(column, values) for column, values in self._columns().items()}
        size = columns["counts"].size
        if size == 0:
            raise InputError(f"{self.name}: counts is empty; a survey needs at least one reading.")
        if self.spectrum is not None or len(self.windows):
            object.__setattr__(self, "windows", checked(self.windows, self.name))
            if (shape := np.shape(columns.get("spectrum", 0))) != (size, len(self.windows)):
                raise InputError(
                    f"{self.name}: spectrum has shape {shape}; give a row for each of {size} readings, "
                    f"and a column for each of {len(self.windows)} windows."
                )
        for column, values in columns.items():
            if column != "spectrum" and values.shape not in ((), (size,)):
                raise InputError(
                    f"{self.name}: {column} has shape {values.shape}; "
                    f"give one value, or a flat array of {size}, one for each reading."
                )
            values = np.full((size, *values.shape[1:]), values)
            values.flags.writeable = False
            object.__setattr__(self, column, values)
            if column != "detector":
                self._require(np.isfinite(values), column, "it must be a finite number")
            if column in RULES:
                compare, rule = RULES[column]
                self._require(compare(values, 0), column, rule)
        object.__setattr__(self, "notes", tuple(self.notes))

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def detector_numbers(self) -> NDArray[np.intp]:
        """For each reading: 0 for the detector of the first row, 1 for the next to appear, and so on."""
        if self.detector is None:
            return np.zeros(len(self), np.intp)
        _, firsts, labels = np.unique(self.detector, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(firsts))[labels]

    def select(self, rows: NDArray[Any]) -> Survey:
        """The readings that a mask or an array of indices picks."""
        return replace(self, **{column: values[rows] for column, values in self._columns().items()})

    def followed_by(self, other: Survey) -> Survey:
        """These readings and then those of another survey with the same columns."""
        more = other._columns()
        both: dict[str, Any] = {name: np.r_[values, more[name]] for name, values in self._columns().items()}
        return replace(self, **both)

    def place(self, row: int) -> dict[str, float]:
        """A reading's `x` and `y`, with `lat` and `lon` when there is a frame."""
        return self.point(self.x[row], self.y[row])

    def point(self, x: float, y: float) -> dict[str, float]:
        """The same for any place in the survey's metres."""
        place = {"x": float(x), "y": float(y)}
        if self.frame is not None:
            place["lat"], place["lon"] = map(float, self.frame.to_lat_lon(place["x"], place["y"]))
        return place

    def pooled(self) -> Survey:
        """One reading for each detector, position and height, sorted by them.

        Counts and exposures add. Efficiency, background rate and time are averaged with exposure as the
        weight, which keeps the expected total of counts exact.
        """
        columns = self._columns()
        # Sorting on every column fixes the order of the sums too, so row order cannot change even a last bit.
        order = np.lexsort([values for values in columns.values() if values.ndim == 1][::-1])
        columns = {column: values[order] for column, values in columns.items()}
        place = {column: columns.pop(column) for column in _PLACE if column in columns}
        moved = np.logical_or.reduce([values[1:] != values[:-1] for values in place.values()])
        starts = np.flatnonzero(np.r_[True, moved])

        weights = columns["exposure"]
        totals = {
            column: np.add.reduceat(columns.pop(column), starts)
            for column in ("counts", "exposure", "spectrum")
            if column in columns
        }
        means = {
            column: np.add.reduceat(values * weights, starts) / totals["exposure"]
            for column, values in columns.items()
        }
        places = {column: values[starts] for column, values in place.items()}
        changes: dict[str, Any] = places | totals | means
        return replace(self, **changes)

    def to_frame(self) -> pd.DataFrame:
        """The survey in its plain columns, with `lat` and `lon` for `x` and `y` when it has a frame."""
        import pandas as pd

        columns = self._columns()
        by_window = zip(map(label, self.windows), np.transpose(columns.pop("spectrum", [])), strict=True)
        table = pd.DataFrame(columns | dict(by_window))
        if self.frame is not None:
            table["x"], table["y"] = self.frame.to_lat_lon(self.x, self.y)
            table = table.rename(columns={"x": "lat", "y": "lon"})
        return table

    def _columns(self) -> dict[str, Any]:
        columns = {column: getattr(self, column) for column in _COLUMNS}
        return {name: values for name, values in columns.items() if values is not None or name in _REQUIRED}

    def _as_array(self, column: str, values: Any) -> NDArray[Any]:
        try:
            return np.asarray(values, str if column == "detector" else np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}: {column} must be an array of numbers ({error}).") from None

    def _require(self, ok: NDArray[np.bool_], column: str, rule: str) -> None:
        if not ok.all():
            index, value = np.argwhere(~ok)[0, 0], getattr(self, column)[~ok][0]
            raise InputError(f"{self.name}: {column}[{index}] is {value:g}; {rule}, so correct or remove it.")
