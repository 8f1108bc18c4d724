"""A source beside a long track is within the default priors, and is found."""

import gzip

import numpy as np
import pytest
from shared_data import DATA

import radjax
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.model.layout.locality import in_pieces
from radjax.radiation.posing import pose

FAULTS = DATA / "faults"


def test_default_ranges_do_not_grow_with_a_tracks_length():
    def ranges(readings):
        x = 15.0 * np.arange(readings)
        return pose(radjax.Survey(x, 200 * np.sin(x / 900), 100 + 0 * x, 1), None, Assumptions()).ranges

    short, long = ranges(100), ranges(7000)
    assert long["strength"].low == pytest.approx(short["strength"].low, rel=0.1)
    assert long["strength"].low < 15**2 * 100  # Such a source doubles the rate from one step away.
    assert long["height"].high == pytest.approx(short["height"].high, rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "strength"), [("drive_strong_source", 6.9e6), ("drive_30km", 2e5)])
def test_a_drive_past_a_source_finds_it(name, strength):
    survey = radjax.read_survey(FAULTS / f"{name}.csv")
    result = radjax.locate(survey)
    (source,), highest = result.sources, survey.counts.argmax()
    assert np.hypot(source["x"]["mean"] - survey.x[highest], source["y"]["mean"] - survey.y[highest]) < 30
    assert source["strength"]["low"] < strength < source["strength"]["high"]
    assert not result.hot_spots


@pytest.mark.slow
def test_both_sides_of_a_long_track_are_reported():
    x = 2.0 * np.arange(3000)
    table = radjax.simulate(
        [(4000, 2006, 2e4)], positions=np.c_[x, x / 2], exposure=1, background_rate=50, height=1
    )
    (places,) = radjax.locate(table).modes
    found = sorted((place["x"]["mean"], place["y"]["mean"]) for place in places)
    np.testing.assert_allclose(found, [(4000, 2006), (4004.8, 1996.4)], atol=1)
    assert places[0]["probability"] == pytest.approx(0.5, abs=4 * np.sqrt(0.25 / 500))


@pytest.mark.slow
def test_fifty_thousand_readings_give_their_three_sources(tmp_path):
    (tmp_path / "track.csv").write_bytes(gzip.decompress((FAULTS / "track_50000.csv.gz").read_bytes()))
    result = radjax.locate(tmp_path / "track.csv")
    truth = [(80000, 294, 60000), (20000, -50, 30000), (50000, 248, 15000)]
    assert result.count == 3
    for source, (x, y, strength) in zip(result.sources, truth, strict=True):
        assert np.hypot(source["x"]["mean"] - x, source["y"]["mean"] - y) < 25  # It has a mirror image.
        assert source["strength"]["mean"] == pytest.approx(strength, abs=4 * source["strength"]["sd"])


def test_a_long_survey_costs_the_sampler_no_more_than_a_walk():
    x = 2.0 * np.arange(100_000)
    rate = 50 + 3e4 / (64 + (x - 70_000) ** 2) + 3e6 / (200**2 + (x - 150_000) ** 2)
    counts = np.random.default_rng(0).poisson(rate)
    pieces = in_pieces(radjax.Survey(x, 0 * x, counts, 1), None, False)
    assert len(pieces) < 1500
    for place, distance in ((70_000, 8), (150_000, 200)):  # Each peak keeps its shape.
        assert 2 * pieces.exposure[np.abs(pieces.x - place) < 2 * distance].max() <= distance / 3


@pytest.mark.parametrize("has_times", [False, True])
def test_quiet_stretches_are_added_up_and_a_faint_peak_is_not(has_times):
    x = np.arange(40_000.0)
    rate = 30 + 30 / (1 + (x - 12_345) ** 2 / 4)
    survey = radjax.Survey(x, 0 * x, np.random.default_rng(0).poisson(rate), 1, time=x if has_times else None)
    pieces = in_pieces(survey, None, has_times)
    assert len(pieces) < 3000
    assert (pieces.counts.sum(), pieces.exposure.sum()) == (survey.counts.sum(), 40_000)
    assert np.isin(np.arange(12_335, 12_356), pieces.x[pieces.exposure == 1]).all()
    readings = pose(survey, None, Assumptions()).to_model().data[1]
    assert np.ptp(readings.x) > 39_900
    if has_times:  # Each piece is counted along the whole of its own path.
        np.testing.assert_allclose(readings.track.seconds[1:], readings.exposure[1:])
