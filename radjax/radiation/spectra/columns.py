"""The spectra in a survey's table: a column for each window, a column for each channel, or a file a row."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from radjax.errors import InputError
from radjax.radiation.spectra import files, windows
from radjax.radiation.spectra.nuclides import BUILT_IN, spelled
from radjax.tables import Table
from radjax.tables.units import parse_unit

LEAST_CHANNELS, MOST_CHANNELS = 32, 16384
POTASSIUM_KEV = 1460.8
_NUMBER = r"(\d+(?:[.,]\d+)?)"
_WINDOW = re.compile(
    rf"{_NUMBER}[\s_]*(?:[km]ev)?[\s_]*(?:[-–—_]|to|\.\.)[\s_]*{_NUMBER}[\s_(\[]*([km])ev(.*)", re.IGNORECASE
)
_CHANNEL = re.compile(r"(.*?)(\d{1,5})\]?")


class Spectrum(NamedTuple):
    """The counts of each row by energy."""

    values: np.ndarray  # Row × window: counts, or counts a second.
    windows: windows.Windows
    is_rate: bool = False
    seconds: np.ndarray | None = None  # Live times, where the spectra bring their own.


def channel_headers(headers: Sequence[str]) -> dict[str, list[str]]:
    """By their common start, the runs of headers that number a spectrum's channels, such as ch0, ch1, ..."""
    numbered = defaultdict[str, dict[int, str]](dict)
    for header in headers:
        if match := _CHANNEL.fullmatch(header):
            numbered[match[1]][int(match[2])] = header
    return {
        stem: [own[number] for number in sorted(own)]
        for stem, own in numbered.items()
        if min(own) <= 1 and len(own) == max(own) - min(own) + 1 >= LEAST_CHANNELS
    }


def read_spectrum(
    table: Table,
    channels: Sequence[str],
    energy_calibration: Sequence[float] | None,
    nominal_kev: float | None,
    notes: list[str],
) -> Spectrum | None:
    """The table's spectra, if it has any.

    Args:
        table: The survey's rows.
        channels: The headers of a whole spectrum, or none.
        energy_calibration: The user's coefficients; see `radjax.read_survey`.
        nominal_kev: About the width of a channel, if the logger's design says so.
        notes: Gains sentences on what was read.
    """
    named = {header: match for header in table.headers if (match := _window_in(header))}
    if named and not (channels and energy_calibration):
        return _from_windows(table, named)
    if channels:
        return _from_channels(table, channels, energy_calibration, nominal_kev, notes)
    return _from_files(table) if "spectrum" in table else None


def _window_in(header: str) -> re.Match | None:
    """Not in a header such as Cs137_662keV, whose numbers are a nuclide's mass and its line."""
    match = _WINDOW.search(header)
    start = "" if match is None else header[: match.end(1)]
    return None if spelled(start, [*BUILT_IN, "K-40", "Bi-214", "Tl-208"]) else match


def _from_windows(table: Table, named: dict[str, re.Match]) -> Spectrum:
    def edges(header: str) -> list[float]:
        *ends, prefix, _ = named[header].groups()
        return [round(float(end.replace(",", ".")) * (1000 if prefix in "mM" else 1), 6) for end in ends]

    headers, units = sorted(named, key=edges), table.units()
    own = windows.checked(map(edges, headers), table.name)
    # The unit of the counts stands after the energies, before them, or in a row of units.
    words = (re.findall(r"[^\s_()\[\]]+", f"{header} {units[header]}") for header in headers)
    rates = [next((u.factor for u in map(parse_unit, some) if u and u.base == "cps"), 0) for some in words]
    if any(rates) != all(rates):
        raise InputError(f"{table.name}: only some windows are rates; give all in counts, or all in cps.")
    values = _numbers(table, headers, is_whole=not any(rates)) * (rates if any(rates) else 1)
    if len(own) > 2 * len(windows.STANDARD):  # These are channels under the names of their energies.
        standard = windows.standard_up_to(own[-1][1], table.name)
        values, own = values @ windows.overlaps(own, standard), standard
    return Spectrum(values, own, any(rates))


def _from_channels(
    table: Table,
    headers: Sequence[str],
    coefficients: Sequence[float] | None,
    nominal_kev: float | None,
    notes: list[str],
) -> Spectrum:
    if coefficients is None and nominal_kev is None:
        raise InputError(
            f"{table.name}: its {len(headers)} channels have no energy calibration; "
            "give the keV of a channel, as in `energy_calibration=3`."
        )
    if len(headers) > MOST_CHANNELS:
        raise InputError(f"{table.name}: has more than the limit of {MOST_CHANNELS:,} channels; add some up.")
    counts = _numbers(table, headers, is_whole=True)
    if coefficients is None:
        assert nominal_kev is not None
        width = _width_by_potassium(counts.sum(axis=0), nominal_kev)
        coefficients = 0, width or nominal_kev
        basis = "from the peak of K-40" if width else "the nominal width, as K-40 shows no peak"
        notes.append(f"Took a channel as {coefficients[1]:.3g} keV, {basis}; see `energy_calibration`.")
    edges = np.polynomial.polynomial.polyval(np.arange(len(headers) + 1), coefficients)
    if not np.all(np.diff(edges) > 0):
        raise InputError(
            "`energy_calibration` does not rise with the channel; give the offset first, then the gain."
        )
    own = windows.standard_up_to(edges[-1], table.name)
    return Spectrum(windows.binned(counts, edges)[:, : len(own)], own)


def _width_by_potassium(counts: np.ndarray, nominal_kev: float) -> float | None:
    """The keV of a channel, if one peak stands five sds out within 12% of where potassium's should be."""
    channels = np.arange(len(counts)) + 0.5
    centres = POTASSIUM_KEV / nominal_kev * np.linspace(0.88, 1.12, 241)[:, None]
    offsets = (channels / centres - 1) / 0.03
    curvature = (1 - offsets**2) * np.exp(-(offsets**2) / 2)  # A straight continuum cancels under it.
    scores = curvature @ counts / np.sqrt(curvature**2 @ counts + 1)
    return float(POTASSIUM_KEV / centres[scores.argmax(), 0]) if scores.max() > 5 else None


def _from_files(table: Table) -> Spectrum:
    names = table.text("spectrum")
    table.insist(names != "", "spectrum", "name a spectrum file or remove the row")
    folder = os.path.dirname(table.name)
    spectra = [files.read_spectra(os.path.join(folder, name))[0] for name in names]
    shared = min((one.windows for one in spectra), key=len)
    counts = np.array([one.counts.sum(axis=0)[: len(shared)] for one in spectra])
    # Several detectors in one file count at the same time.
    seconds = [one.seconds.sum() / len({record.detectorName() for record in one.records}) for one in spectra]
    return Spectrum(counts, shared, seconds=np.array(seconds))


def _numbers(table: Table, headers: Sequence[str], is_whole: bool) -> np.ndarray:
    table, columns = table.choose({f"window {header}": header for header in headers}), []
    for header in headers:
        columns.append(table.numbers(f"window {header}", whole=is_whole))
        table.require(columns[-1] >= 0, f"window {header}", "counts cannot be negative, so correct the row")
    return np.column_stack(columns)
