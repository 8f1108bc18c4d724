"""Spectrum files, such as N42, PCF, SPE and RadiaCode's, which SandiaSpecUtils parses."""

import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from radjax.errors import InputError
from radjax.radiation.spectra import windows
from radjax.tables.files import read_bytes
from radjax.tables.layout import Sheet

SUFFIXES = (".n42", ".pcf", ".spe", ".rcspg", ".chn", ".cnf", ".spc", ".mca")
_SIGNS = re.compile(
    rb"RadInstrumentData|N42InstrumentData|<ResultDataFile|^Spectrogram:|^\$SPEC_ID:", re.MULTILINE
)


class Spectra(NamedTuple):
    """Some of a file's measurements, in standard windows."""

    counts: np.ndarray  # Measurement × window.
    windows: windows.Windows
    seconds: np.ndarray  # Live time.
    records: list[Any]  # As SandiaSpecUtils has them.


def is_spectrum_file(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    if os.path.isfile(source) and os.access(source, os.R_OK):  # A pipe could not be read twice.
        with open(source, "rb") as file:
            if _SIGNS.search(file.read(2000)):
                return True
    return os.path.splitext(source)[1].lower() in SUFFIXES


def read_spectra(name: str) -> tuple[Spectra, Spectra | None]:
    """A file's own measurements, and those that it keeps beside them as their background."""
    data = read_bytes(name)
    try:
        import SpecUtils
    except ImportError:
        raise InputError(
            f"{name}: spectrum files need SandiaSpecUtils; install it with pip install 'radjax[spectra]'."
        ) from None
    parsed = SpecUtils.SpecFile()
    # Its reader of streams fails on RadiaCode's files, and the user's own file may be packed or a pipe.
    with TemporaryDirectory() as folder:
        copy = Path(folder, "spectrum" + ascii(Path(name.removesuffix(".gz")).suffix)[1:-1])
        copy.write_bytes(data)
        try:
            parsed.loadFile(str(copy), SpecUtils.ParserType.Auto, copy.suffix[1:])
        except RuntimeError:
            raise InputError(f"{name}: cannot be read as a spectrum file; export it again as N42.") from None
    # A derived spectrum, such as the sum of the others, would count everything twice.
    records = [one for one in parsed.measurements() if one.numGammaChannels() > 1]
    records = [one for one in records if not one.derivedDataProperties()] or records
    kinds = [one.sourceType().name for one in records]
    own, background = (
        [one for one, kind in zip(records, kinds, strict=True) if kind in wanted]
        for wanted in (("Foreground", "UnknownSourceType"), ("Background",))
    )
    if not (own or background):
        raise InputError(f"{name}: holds no measured gamma spectrum; export it again with its spectra.")
    return _binned(own or background, name), _binned(background, name) if own and background else None


def as_sheet(name: str, needs_places: bool) -> Sheet:
    """A file's measurements as a survey's table: a row for each, with a column for each window."""
    spectra = read_spectra(name)[0]
    records, columns = spectra.records, dict[str, Any]()
    if needs_places:
        if not any(one.hasGpsInfo() for one in records):
            raise InputError(
                f"{name}: its spectra have no GPS positions; make a table with the columns x, y and "
                "spectrum, and name a spectrum file in each row."
            )
        columns["lat"] = [one.latitude() if one.hasGpsInfo() else "" for one in records]
        columns["lon"] = [one.longitude() if one.hasGpsInfo() else "" for one in records]
    if len(starts := {one.startTime() for one in records}) > 1 and None not in starts:
        first = min(starts)
        columns["time"] = [(one.startTime() - first).total_seconds() + one.realTime() for one in records]
    if len({one.detectorName() for one in records}) > 1:
        columns["detector"] = [one.detectorName() or "unnamed" for one in records]
    columns["exposure"] = spectra.seconds.tolist()
    columns |= dict(zip(map(windows.label, spectra.windows), spectra.counts.T.tolist(), strict=True))
    rows = list(enumerate(map(list, zip(*columns.values(), strict=True)), 1))
    return Sheet(name, list(columns), lambda: rows, row_word="spectrum")


def _binned(records: list[Any], name: str) -> Spectra:
    if any(one.energyCalibrationModel().name.startswith(("Invalid", "Unspecified")) for one in records):
        raise InputError(
            f"{name}: its channels have no energy calibration; calibrate it and export it again."
        )
    seconds = np.array([one.liveTime() or one.realTime() for one in records])
    if not np.all(seconds > 0):
        raise InputError(f"{name}: a spectrum has no live time; export it again with its times.")
    own = windows.standard_up_to(min(one.gammaEnergyMax() for one in records), name)
    counts = [windows.binned(np.array(one.gammaCounts()), np.array(one.channelEnergies())) for one in records]
    return Spectra(np.array(counts)[:, : len(own)], own, seconds, records)
