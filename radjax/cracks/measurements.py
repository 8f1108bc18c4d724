"""Four-electrode voltage measurements, from a table or from pyEIT's arrays."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from radjax.cracks.electrodes import MOST, Angles, Electrodes, electrode_angles, real_array
from radjax.cracks.forward.protocol import Protocol
from radjax.errors import InputError
from radjax.tables import Source, Table, read_table

# The share of a reference, by root mean square, that a sound disk may leave unexplained. Wide electrodes
# leave 0.14 of a real tank's, and values in the wrong order more than 0.7.
MOST_MISFIT = 0.45

ROLES = ("source", "sink", "plus", "minus")
COLUMNS: dict[str, tuple[str, ...]] = dict.fromkeys((*ROLES, "current", "voltage"), ())


@dataclass(frozen=True, eq=False)
class Measurements:
    """Rows in which `current` enters at source and leaves at sink, and `voltage` is U(plus) − U(minus)."""

    name: str
    angles: Angles
    """Of every electrode, in radians."""
    rows: Int[np.ndarray, "row 4"]
    """Source, sink, plus and minus, counting from 1. No row senses at a driven electrode."""
    current: Float[np.ndarray, " row"]
    voltage: Float[np.ndarray, " row"]
    reference: Float[np.ndarray, " row"] | None = None
    """The same rows' voltages on the body without cracks, at the same currents."""
    notes: tuple[str, ...] = ()
    """What was assumed or left out, a sentence each."""

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def protocol(self) -> Protocol:
        """The rows as the solver takes them."""
        return Protocol.from_rows(self.angles, self.rows - 1, self.current)

    @classmethod
    def from_pyeit(
        cls,
        ex_mat: ArrayLike,
        meas_mat: ArrayLike,
        frame: ArrayLike,
        *,
        reference: ArrayLike | None = None,
        electrodes: Electrodes | None = None,
        current: float = 1.0,
    ) -> "Measurements":
        """From a pyEIT protocol's two arrays and a frame such as `solve_eit` returns.

        pyEIT counts from 0, drives `ex_mat[:, 0]` to `ex_mat[:, 1]`, and subtracts the second electrode
        of `meas_mat` from the first. Its meshes put electrode 0 at (−1, 0) and go on clockwise, and so
        does a number given as `electrodes`; for any other mesh pass `mesh.node[mesh.el_pos]`. A stack of
        frames is averaged.
        """
        rows = _pyeit_rows(real_array("ex_mat", ex_mat), real_array("meas_mat", meas_mat)) + 1
        electrodes = int(rows.max()) if electrodes is None else electrodes
        angles = electrode_angles(electrodes)
        if isinstance(electrodes, int | np.integer):
            angles = np.pi - angles
        if rows.max() > len(angles):
            raise InputError(f"the protocol uses {rows.max()} electrodes, not {len(angles)}; give them all.")

        def read(name: str, frames: ArrayLike) -> Measurements:
            values = real_array(name, frames)
            if values.shape[-1:] != (len(rows),) and values.size != len(rows):
                raise InputError(f"{name} has shape {values.shape}; give the protocol's {len(rows)} values.")
            voltage = values.reshape(-1, len(rows)).mean(axis=0)
            table = pd.DataFrame(rows, columns=ROLES).assign(current=current, voltage=voltage)
            return _from_table(read_table(table, COLUMNS), angles, f"pyEIT {name}")

        measured = read("frame", frame)
        return measured if reference is None else _with_reference(measured, read("reference", reference))


def read_measurements(
    voltages: Source, *, electrodes: Electrodes | None = None, reference: "Source | None" = None
) -> Measurements:
    """Reads a table of `source,sink,plus,minus,current,voltage`, in which electrodes count from 1.

    `electrodes` is anything that `electrode_angles` takes; by default, the table's highest number.
    `reference` has the same rows, in any order, measured without cracks.
    """
    table = read_table(voltages, COLUMNS)
    angles = electrode_angles(_highest_electrode(table) if electrodes is None else electrodes)
    measured = _from_table(table, angles, table.name)
    if electrodes is None:
        assumed = f"Took {len(angles)} evenly spaced electrodes, from the table's highest number."
        measured = replace(measured, notes=(assumed, *measured.notes))
    if reference is None:
        return measured
    sound = read_table(reference, COLUMNS)
    return _with_reference(measured, _from_table(sound, angles, sound.name))


def touches_drive(rows: Int[np.ndarray, "row 4"]) -> np.ndarray:
    """Whether each row senses at a driven electrode, where the voltage is mostly that of the contact."""
    return np.asarray((rows[:, :2, None] == rows[:, None, 2:]).any(axis=(1, 2)))


def _electrode_numbers(table: Table, count: int) -> Int[np.ndarray, "row 4"]:
    rows = np.stack([table.numbers(role) for role in ROLES], axis=1)
    for role, numbers in zip(ROLES, rows.T, strict=True):
        table.require((numbers >= 1) & (numbers % 1 == 0), role, "electrodes are numbered 1, 2, 3 and so on")
        table.require(
            numbers <= count, role, f"there are only {count} electrodes, so correct it or their list"
        )
    return rows.astype(int)


def _highest_electrode(table: Table) -> int:
    rows = _electrode_numbers(table, MOST)
    *lower, highest = np.unique(rows) if rows.size else [0]
    # One number far beyond an unbroken run is a slip, and believing it would move every electrode.
    if lower and lower[-1] == len(lower) < highest - 1:
        remedy = f"the rest end at {len(lower)}, so correct it or give the number of electrodes"
        for role, numbers in zip(ROLES, rows.T, strict=True):
            table.require(numbers != highest, role, remedy)
    return int(highest)


def _from_table(table: Table, angles: Angles, name: str) -> Measurements:
    rows = _electrode_numbers(table, len(angles))
    current, voltage = table.numbers("current", "A"), table.numbers("voltage", "V")
    table.require(rows[:, 0] != rows[:, 1], "sink", "it equals source, so correct one of the two")
    table.require(rows[:, 2] != rows[:, 3], "minus", "it equals plus, so correct one of the two")
    table.require(current != 0, "current", "correct or remove the row")
    kept = ~touches_drive(rows)
    if not kept.any():
        raise InputError(f"{name}: no row senses away from the driven electrodes; add some that do.")
    left_out = f"Left out {np.sum(~kept)} of {len(rows)} rows, which touch a driven electrode."
    notes = () if kept.all() else (left_out,)
    measured = Measurements(name, angles, rows[kept], current[kept], voltage[kept], notes=notes)
    _require_sign(measured)
    return measured


def _require_sign(measured: Measurements) -> None:
    """Cracks bend a sound disk's voltages but do not turn them over, so voltages that oppose them err."""
    sound, voltage = measured.protocol.crack_free_voltage(), measured.voltage

    def opposed(chosen: np.ndarray | slice, limit: float) -> bool:
        a, b = sound[chosen], voltage[chosen]
        cosine = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or np.inf)
        # Student's t for the slope must also pass 5, so that noise in a few rows is not blamed.
        return cosine < -limit and cosine**2 * (len(a) - 1) > 25 * (1 - cosine**2)

    remedy = "voltage must be U(plus) − U(minus) with the current entering at source, so negate it"
    if opposed(slice(None), 0.5):
        raise InputError(f"{measured.name}: the sign of the voltages is reversed; {remedy}.")
    for source, sink in np.unique(measured.rows[:, :2], axis=0):
        chosen = (measured.rows[:, :2] == (source, sink)).all(axis=1)
        if chosen.sum() >= 8 and opposed(chosen, 0.9):
            place = f"{measured.name}, source {source} and sink {sink}"
            raise InputError(f"{place}: the sign of the voltages is reversed; {remedy} in those rows.")


def _with_reference(measured: Measurements, sound: Measurements) -> Measurements:
    """Matches rows by their four electrodes. Repeats in the reference are averaged, per unit current."""
    wanted, offered = (pd.MultiIndex.from_arrays(list(each.rows.T)) for each in (measured, sound))
    for odd, fault in (
        (wanted.difference(offered), "lacks the"),
        (offered.difference(wanted), "has an extra"),
    ):
        if len(odd):
            row = ", ".join(f"{role} {number}" for role, number in zip(ROLES, odd[0], strict=True))
            raise InputError(
                f"{sound.name}: the reference {fault} row with {row} ({len(odd)} such in all); "
                f"give it the same rows as {measured.name}."
            )
    resistance = pd.Series(sound.voltage / sound.current, offered).groupby(level=[0, 1, 2, 3]).mean()
    matched = replace(measured, reference=resistance.reindex(wanted).to_numpy() * measured.current)
    _require_sound(matched, sound.name)
    return matched


def _require_sound(measured: Measurements, name: str) -> None:
    """Refuses a reference that is no sound disk, since the cracks' effect is computed on one."""
    assert measured.reference is not None
    disk = measured.protocol.crack_free_voltage()

    def left_over(voltage: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """What the best multiple of a sound disk's voltages leaves, as a share of these."""
        a, b = disk[rows], voltage[rows]
        return (b - a * (a @ b) / (a @ a or np.inf)) / (np.linalg.norm(b) or np.inf)

    parts: dict[str, np.ndarray | slice] = {"its voltages": slice(None)}
    for source, sink in np.unique(measured.rows[:, :2], axis=0):
        if (chosen := (measured.rows[:, :2] == (source, sink)).all(axis=1)).sum() >= 8:
            parts[f"its voltages with source {source} and sink {sink}"] = chosen
    for part, rows in parts.items():
        misfit = np.linalg.norm(left_over(measured.reference, rows))
        if misfit > (MOST_MISFIT if isinstance(rows, slice) else 1.5 * MOST_MISFIT):
            raise InputError(
                f"{name}: the reference is no sound disk, which leaves {misfit:.0%} of {part} unexplained; "
                "check that each value stands in the row of its own four electrodes, and check `electrodes`."
            )
    # Noise differs from one sensing pair to the next, and the effect of something in the body does not.
    order = np.lexsort(measured.rows.T[::-1])
    own, others = (left_over(each)[order] for each in (measured.reference, measured.voltage))
    is_smooth = own[1:] @ own[:-1] > max(0.25, 4 / np.sqrt(len(own))) * (own @ own)
    if is_smooth and own @ own > max(2 * (others @ others), 0.01**2):
        raise InputError(
            f"{name}: the reference is farther from a sound disk than {measured.name} is; "
            "give the body without cracks as the reference, and check that the two are not swapped."
        )


def _pyeit_rows(drives: np.ndarray, senses: np.ndarray) -> Int[np.ndarray, "row 4"]:
    """pyEIT 1.2.4 keeps sensing pairs as [pattern, pair, 2]; later code has rows of plus, minus, pattern."""
    drives = np.atleast_2d(drives)
    if senses.ndim == 3 and senses.shape[::2] == (len(drives), 2):
        senses = np.column_stack([senses.reshape(-1, 2), np.repeat(np.arange(len(drives)), senses.shape[1])])
    shaped = drives.shape[1:] == (2,) and senses.shape[1:] == (3,) and senses.size
    if not shaped or not np.isin(senses[:, 2], np.arange(len(drives))).all():
        raise InputError("ex_mat and meas_mat do not fit together; pass both from one pyEIT protocol.")
    rows = np.column_stack([drives[senses[:, 2].astype(int)], senses[:, :2]])
    if np.any((rows < 0) | (rows % 1 != 0)):
        raise InputError("ex_mat or meas_mat holds a negative or broken number; count electrodes from 0.")
    return rows.astype(int)
