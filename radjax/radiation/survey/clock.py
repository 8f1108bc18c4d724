"""A survey's timestamps: the order of its rows, and the stretch of time that belongs to each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from radjax.errors import InputError
from radjax.radiation.survey.geography import Floats
from radjax.tables import Table, times
from radjax.tables.damage import RowError, are_few

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Clock:
    """A file's timestamps. A fault in them is an error only once exposures have to come from them."""

    table: Table
    detector: NDArray[np.str_] | None
    column: str = ""
    time: Floats | None = None
    fault: InputError | None = None
    is_sorted_here: bool = False

    @classmethod
    def read(
        cls, table: Table, detector: NDArray[np.str_] | None, has_exposure: bool, notes: list[str]
    ) -> Clock:
        """The clock of a table. Rows with an exposure of their own can do with their neighbours' time."""
        column = next((name for name in ("time", "date") if name in table), "")
        try:
            try:
                time = times.read_times(table, column, notes) if column else None
            except RowError as error:
                if not (has_exposure and are_few(len(error.rows), len(table))):
                    raise
                good = np.flatnonzero(~np.isin(table.indices, error.rows))
                time = np.interp(range(len(table)), good, times.read_times(table.select(good), column, notes))
                notes.append(f"Took {len(error.rows)} times from nearby rows, the first at {error.first}.")
        except InputError as error:
            return cls(table, detector, column, fault=error)
        return cls(table, detector, column, time)

    def select(self, rows: Rows) -> Clock:
        """The clock of these rows, in this order."""
        time = None if self.time is None else self.time[rows]
        detector = None if self.detector is None else self.detector[rows]
        is_sorted_here = self.is_sorted_here or bool((np.diff(rows) < 0).any())
        table = self.table.select(rows)
        return replace(self, table=table, time=time, detector=detector, is_sorted_here=is_sorted_here)

    @cached_property
    def tracks(self) -> Sequence[Rows]:
        """The rows of each detector."""
        if self.detector is None:
            return [np.arange(len(self.table))]
        order = np.argsort(self.detector, kind="stable")
        return np.split(order, np.flatnonzero(self.detector[order[1:]] != self.detector[order[:-1]]) + 1)

    @cached_property
    def after_gap(self) -> NDArray[np.bool_]:
        """Which rows follow one that was left out, as far as the file's order tells."""
        indices = self.table.indices
        return (np.diff(indices, prepend=indices[0]) > 1) & (not self.is_sorted_here)

    @cached_property
    def steps(self) -> tuple[Floats, Floats] | None:
        """For each row, the seconds since the same detector's previous reading, and its usual such step."""
        if self.time is None:
            return None
        # A column of durations is often called time too, so small numbers must look the part of a clock.
        may_fall = float(np.median(self.time[:9])) > 1e8 or not self.table.is_numeric(self.column)
        since, usual = np.empty(len(self.time)), np.empty(len(self.time))
        for rows in self.tracks:
            steps = times.steps(self.time[rows], may_fall)
            if steps is None:
                return None
            since[rows], usual[rows] = steps, np.median(steps)
        return since, usual

    def order(self, points: Floats) -> Rows | None:
        """The rows in the order of time; None if they are in it, or if theirs makes the better track.

        A clock that was set back, or that names no day, would shuffle two trips into one another.
        """
        time = self.time
        if time is None or all((np.diff(time[rows]) >= 0).all() for rows in self.tracks) or not self.steps:
            return None

        def length(tracks: Sequence[Rows]) -> float:
            return sum(
                np.sqrt(np.linalg.norm(np.diff(points[rows], axis=0), axis=1)).sum() for rows in tracks
            )

        in_time = [rows[np.argsort(time[rows], kind="stable")] for rows in self.tracks]
        return np.argsort(time, kind="stable") if length(in_time) <= 1.001 * length(self.tracks) else None

    def spans(self, is_rate: bool) -> Floats | None:
        """The stretch of time that belongs to each row alone."""
        if self.steps is None:
            return None
        since, usual = self.steps
        if times.are_steady(since, usual):
            return usual  # A steady logger: odd steps are the clock's rounding, lost rows or pauses.
        if is_rate:
            return np.minimum(since, usual)  # A rate may not remember all of a long step.
        return np.where(self.after_gap | (since > 5 * usual), usual, since)

    def no_exposure(self) -> InputError:
        """The error for a file whose exposures would have to come from this clock, and cannot."""
        name, keyword = self.table.name, self.table.keyword
        if self.fault:
            remedy = ". Or give each reading's seconds with `exposure`."
            self.fault.args = (str(self.fault).removesuffix(".") + remedy,)
            return self.fault
        if not self.column:
            return InputError(
                f"{name}: no column of exposure or of timestamps; give each reading's seconds with "
                f"`exposure`, or name the column with {keyword('exposure')}."
            )
        header, each = self.table.header(self.column), "" if self.detector is None else " for each detector"
        return InputError(
            f"{name}: column {header!r} does not advance like a clock{each}; give each reading's seconds "
            f"with `exposure`, or {keyword('exposure', header)} if the column holds them."
        )
