"""Surveys that can say little must say so."""

import json

import numpy as np
import pandas as pd
import pytest

import radjax
from radjax.radiation.survey.geography import Frame
from radjax.results.clusters import separate_clusters

pytestmark = pytest.mark.slow

ONE = pd.DataFrame({"x": [3.0], "y": [4.0], "counts": [500], "exposure": [10]})
REGION = (0, 50, 0, 50)


@pytest.mark.parametrize("survey", [ONE, pd.concat([ONE] * 20)], ids=["one reading", "one place"])
def test_one_place_is_refused_or_leaves_the_whole_region_open(survey):
    with pytest.raises(radjax.InputError, match="every reading is at one place"):
        radjax.locate(survey)
    result = radjax.locate(survey, region=REGION, background_rate=1)
    assert result.count_probabilities[0] < 0.01
    assert all(result.sources[0][axis]["high"] - result.sources[0][axis]["low"] > 40 for axis in "xy")


def test_one_place_with_an_unknown_background_clears_nothing():
    result = radjax.locate(ONE, region=REGION)
    assert result.count_probabilities.max() < 0.6
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["upper_limit"]["strength"] is None
    assert "No upper limit" in result.summary()


@pytest.mark.parametrize("angle", [0, 0.7])
def test_a_line_shows_the_mirror_image_as_a_second_mode(angle):
    turn, frame = np.exp(1j * angle), Frame(47, 9)
    track, places = np.linspace(0, 100, 30) * turn, np.array([40 + 12j, 40 - 12j]) * turn
    table = radjax.simulate([(places[0].real, places[0].imag, 5000)], positions=np.c_[track.real, track.imag])
    result = radjax.locate(radjax.Survey(**table.to_dict("series"), frame=frame))
    (source,) = result.to_dict()["sources"]
    assert [mode["probability"] for mode in source["modes"]] == pytest.approx([0.5, 0.5], abs=0.1)
    found = np.array([mode["x"]["mean"] + 1j * mode["y"]["mean"] for mode in source["modes"]])
    assert np.abs(found[:, None] - places).min(axis=0).max() < 1.5
    assert "Source 1 has 2 possible places" in result.summary()
    shapes = [feature["geometry"]["type"] for feature in result.to_geojson()["features"]]
    assert shapes == ["Point", "Point", "MultiPolygon"]


@pytest.mark.parametrize("is_real", [False, True])
def test_scatter_about_a_straight_track_does_not_split_a_source(is_real):
    x, y = np.linspace(0, 100, 64), np.random.default_rng(1).normal(0, 1, 64)
    sources = [(40, 15, 3e4), (40, -15, 6e3)][: 1 + is_real]
    result = radjax.locate(radjax.simulate(sources, positions=np.c_[x, y * is_real]).assign(y=y))
    assert result.count == len(sources)
    assert any("straight line" in note for note in result.settings["notes"]) != is_real


def test_two_readings_do_not_pass_off_the_default_region_as_an_answer():
    result = radjax.locate(radjax.simulate([(5, 8, 1e4)], positions=[(0, 0), (10, 0)]), background_rate=1)
    assert result.sources[0]["y"]["low"] < -8 < 8 < result.sources[0]["y"]["high"]


def test_a_background_far_from_the_one_given_is_named():
    result = radjax.locate(radjax.simulate([], grid=(5, 6), background_rate=2), background_rate=20)
    assert any("times the one given" in warning for warning in result.warnings)


@pytest.mark.parametrize("settings", [{}, {"background_rate": 0}, {"background_rate": 0.1}])
def test_a_survey_of_zeros_has_no_source(settings):
    result = radjax.locate(radjax.simulate([], grid=(5, 6)).assign(counts=0), **settings)
    assert result.count == 0
    assert result.count_probabilities[0] > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_only_separate_clusters_are_told_apart(seed):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=(4000, 3))
    banana = normal + np.outer(normal[:, 0] ** 2, [0, 3, 0])
    copies = np.repeat(normal[:400], 10, axis=0)
    for single in (
        normal,
        np.exp(2 * normal),
        rng.random((4000, 3)),
        rng.standard_t(2, (4000, 3)),
        banana,
        copies,
    ):
        assert len(separate_clusters(single)) == 1
    which = rng.choice(3, 4000, p=[0.6, 0.3, 0.1])
    parts = separate_clusters(normal + 12 * np.eye(3)[which])
    assert [np.mean(which[rows] == label) for label, rows in enumerate(parts)] == pytest.approx(
        [1] * 3, abs=0.03
    )
