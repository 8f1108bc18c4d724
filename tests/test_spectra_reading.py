"""Energy windows, channels and spectrum files, as people have them."""

import datetime
import gzip
import sys

import numpy as np
import pandas as pd
import pytest
from shared_data import shared

import radjax
from radjax import InputError, Survey, read_survey
from radjax.radiation.spectra.windows import STANDARD
from radjax.radiation.survey.joining import joined, together

WINDOWS = ((42.0, 86.0), (621.0, 704.0), (1381.0, 1581.0))
ROWS = ["0,0,2,30,4,1", "5,0,2,28,90,0"]


@pytest.fixture
def read(tmp_path):
    def read(header, rows=ROWS, **options):
        (tmp_path / "s.csv").write_text("\n".join([header, *rows]))
        return read_survey(tmp_path / "s.csv", **options)

    return read


@pytest.mark.parametrize(
    "names",
    [
        "42-86 keV,621-704 keV,1381-1581 keV",
        "42–86keV,Cs 621 - 704 KEV,K-40 (1381-1581 keV)",
        "w_42_86_keV,621 keV to 704 keV,1.381-1.581 MeV",
        "42-86 keV (counts),621-704 [keV],counts 1381..1581 keV",
    ],
)
def test_windows_under_any_spelling(read, names):
    survey = read(f"x,y,exposure,{names}")
    assert survey.windows == WINDOWS
    assert survey.spectrum.tolist() == [[30, 4, 1], [28, 90, 0]]
    assert survey.counts.tolist() == [35, 118]


def test_windows_in_any_order_and_as_rates(read):
    survey = read("x,y,exposure,621-704 keV (cps),1381-1581 keV (cps),42-86 keV (cpm)", ["0,0,2,1.5,0.5,120"])
    assert survey.spectrum.tolist() == [[4, 3, 1]]


def test_gross_counts_beside_windows_are_kept_whole(read):
    header, rows = "x,y,exposure,counts,621-704 keV,1381-1581 keV", ["0,0,2,300,4,1"]
    assert (read(header, rows).counts.tolist(), read(header, rows).spectrum.tolist()) == ([300], [[4, 1]])
    chosen = read(header, rows, column={"counts": "621-704 keV"})
    assert (chosen.counts.tolist(), chosen.spectrum) == ([4], None)


def test_a_nuclide_and_its_line_are_no_window(read):
    assert read("x,y,exposure,counts,Cs137_662keV,K-40-1461 keV").spectrum is None


def test_overlapping_windows_are_refused_unless_gross_counts_can_serve(read):
    with pytest.raises(InputError, match=r"410-2810 keV and 1370-1570 keV overlap.*remove one"):
        read("x,y,exposure,42-86 keV,410-2810 keV,1370-1570 keV")
    survey = read("x,y,exposure,counts,410-2810 keV,1370-1570 keV")
    assert survey.spectrum is None
    assert any("overlap" in note for note in survey.notes)


def test_a_bad_cell_in_a_window_is_named(read):
    with pytest.raises(InputError, match=r"row 3: 621-704 keV is '-9'"):
        read("x,y,exposure,42-86 keV,621-704 keV,1381-1581 keV", [ROWS[0], "5,0,2,28,-9,0"])


def test_a_log_loses_only_the_line_whose_window_is_garbled(read):
    rows = [f"{row},0,{row},1,100,{'4#' if row == 7 else 4},1" for row in range(40)]
    assert read("x,y,time,exposure,counts,621-704 keV,1381-1581 keV", rows).spectrum.shape == (39, 2)


def test_running_totals_in_windows_are_undone():
    own = np.random.default_rng(0).poisson([60, 9, 3], (80, 3))
    table = pd.DataFrame(own.cumsum(axis=0), columns=["42-86 keV", "621-704 keV", "1381-1581 keV"])
    survey = read_survey(table.assign(x=np.arange(80.0), y=0.0, time=np.arange(80.0), exposure=1))
    assert survey.spectrum[-70:].tolist() == own[-70:].tolist()


def channels(size=512):
    counts = np.zeros((2, size), int)
    counts[:, size * 650 // 3072] = 50, 70
    table = pd.DataFrame(counts).add_prefix("ch")
    return pd.concat([pd.DataFrame({"x": [0, 1], "y": 0, "exposure": 1}), table], axis=1)


@pytest.mark.parametrize("calibration", [6, (0, 6), ("3", "5.9", "1e-4")])
def test_channels_are_binned_by_their_calibration(calibration):
    survey = read_survey(channels(), energy_calibration=calibration)
    assert survey.windows == STANDARD
    assert survey.spectrum[:, STANDARD.index((620, 680))].tolist() == [50, 70]


@pytest.mark.parametrize(
    ("calibration", "message"),
    [(None, "512 channels have no energy calibration.*`energy_calibration=3`"), ((6, 0), "does not rise"),
     (0.006, "check that their calibration is in keV"), ("six", "give the keV of a channel")],
)  # fmt: skip
def test_channels_need_a_calibration(calibration, message):
    with pytest.raises(InputError, match=message):
        read_survey(channels(), energy_calibration=calibration)


def test_the_drone_is_read_as_published():
    survey, gross = (
        read_survey(shared("airborne/drone_raw.csv.gz")),
        read_survey(shared("airborne/drone.csv")),
    )
    assert survey.windows == STANDARD
    assert survey.counts.sum() == pytest.approx(gross.counts.sum(), rel=0.01)
    assert np.allclose([survey.x, survey.z], [gross.x, gross.z], atol=0.01)
    assert any("3.0" in note and "K-40" in note for note in survey.notes)


def test_a_packed_file_is_read_and_a_cut_one_refused(tmp_path):
    packed = gzip.compress(b"x,y,counts,exposure\n0,0,7,1\n")
    (tmp_path / "s.csv.gz").write_bytes(packed)
    assert read_survey(tmp_path / "s.csv.gz").counts.tolist() == [7]
    (tmp_path / "s.csv.gz").write_bytes(packed[:-12])
    with pytest.raises(InputError, match="damaged gzip"):
        read_survey(tmp_path / "s.csv.gz")


def write_spectra(path, kind, peaks, has_gps=False):
    """A file with one spectrum for each number of counts at 650 keV."""
    library = pytest.importorskip("SpecUtils")
    file = library.SpecFile()
    for number, peak in enumerate(peaks):
        one, when = library.Measurement.new(), datetime.datetime(2026, 5, 1, 12, number)
        one.setGammaCounts([float(peak * (channel == 216)) for channel in range(1024)], 9.5, 10.0)
        one.setEnergyCalibration(library.EnergyCalibration.fromPolynomial(1024, [0.0, 3.0]))
        one.setSampleNumber(number + 1)
        one.setStartTime(when)
        if has_gps:
            one.setPosition(16.8 + number * 1e-4, 48.8, when)
        file.addMeasurement(one, True)
    with open(path, "wb") as stream:
        file.writeToStream(
            stream, file.sampleNumbers(), file.detectorNames(), library.SaveSpectrumAsType[kind]
        )


def test_an_n42_file_is_a_survey(tmp_path):
    write_spectra(tmp_path / "walk.xml", "N42_2012", [40, 50, 60], has_gps=True)
    survey = read_survey(tmp_path / "walk.xml")
    assert survey.spectrum[:, STANDARD.index((620, 680))].tolist() == [40, 50, 60]
    assert survey.exposure.tolist() == [9.5] * 3
    assert np.diff(survey.x) == pytest.approx(7.35, abs=0.01)
    assert np.diff(survey.time).tolist() == [60, 60]


@pytest.mark.parametrize(("kind", "suffix"), [("Pcf", "pcf"), ("SpeIaea", "SPE"), ("N42_2006", "n42")])
def test_a_table_names_a_spectrum_file_for_each_place(tmp_path, read, kind, suffix):
    for name, peak in (("a", 40), ("b", 90)):
        write_spectra(tmp_path / f"{name}.{suffix}", kind, [peak])
    survey = read("x,y,spectrum", [f"0,0,a.{suffix}", f"3,0,b.{suffix}"])
    assert (survey.counts.tolist(), survey.exposure.tolist()) == ([40, 90], [9.5, 9.5])
    assert read_survey(tmp_path / f"a.{suffix}", positions=False).counts.tolist() == [40]
    with pytest.raises(InputError, match="no GPS positions; make a table"):
        read_survey(tmp_path / f"a.{suffix}")


def test_spectrum_files_that_cannot_be_used(tmp_path, monkeypatch):
    write_spectra(tmp_path / "raw.spe", "SpeIaea", [40])
    (tmp_path / "raw.spe").write_text((tmp_path / "raw.spe").read_text().partition("$ENER_FIT")[0])
    with pytest.raises(InputError, match="no energy calibration"):
        read_survey(tmp_path / "raw.spe", positions=False)
    (tmp_path / "cut.n42").write_text("<RadInstrumentData><RadMeas")
    with pytest.raises(InputError, match="cannot be read as a spectrum file"):
        read_survey(tmp_path / "cut.n42")
    monkeypatch.setitem(sys.modules, "SpecUtils", None)
    with pytest.raises(InputError, match=r"radjax\[spectra\]"):
        read_survey(tmp_path / "raw.spe")


def test_radiacode_spectra_leave_out_their_background():
    pytest.importorskip("SpecUtils")
    survey = read_survey(shared("nuclides/cs137.xml"), positions=False)
    assert survey.counts / survey.exposure == pytest.approx([195], abs=1)


def test_spectra_follow_their_rows():
    survey = Survey([1, 0, 1], 0, [3, 7, 11], 1, spectrum=[[1, 2], [3, 4], [5, 6]], windows=WINDOWS[:2])
    assert survey.pooled().spectrum.tolist() == [[3, 4], [6, 8]]
    assert read_survey(survey.to_frame()).spectrum.tolist() == survey.spectrum.tolist()
    assert together([survey, survey]).spectrum.shape == joined(survey, survey, False).spectrum.shape == (6, 2)
    with pytest.raises(InputError, match="a column for each of 3 windows"):
        Survey([0], 0, [3], 1, spectrum=[[1, 2]], windows=WINDOWS)


@pytest.mark.parametrize(
    "background",
    [
        {"621-704 keV": 9, "42-90 keV": 50},
        {"counts": 200},
        {"counts": 200, "621-704 keV": 9, "42-86 keV": 50},
    ],
)
def test_a_background_with_other_windows_is_refused(background):
    survey = pd.DataFrame({"x": [0, 1], "y": 0, "exposure": 1, "42-86 keV": 50, "621-704 keV": 9})
    with pytest.raises(InputError, match="give both the same windows"):
        radjax.locate(survey, background=pd.DataFrame([background | {"exposure": 1}]))
