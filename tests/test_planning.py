"""`radjax.plan`, and the detection limit."""

import json

import numpy as np
import pandas as pd
import pytest
import typer
from scipy.special import logsumexp
from typer.testing import CliRunner

import radjax
from radjax.cli.plan import plan as plan_command
from radjax.model import priors
from radjax.radiation.analysis.planning import information_gain
from radjax.radiation.analysis.reading_subsample import Signature, Subsample
from radjax.radiation.model.noise import Robust
from radjax.radiation.survey.geography import Frame
from radjax.results.plots import figure_of

POISSON = {"likelihood": "poisson", "background_rate": 1.0}
TRUTH = [(22, 71, 600), (78, 21, 600)]


def survey(sources):
    return radjax.simulate(sources, grid=(7, 7), seed=2)


@pytest.fixture(scope="module")
def two():
    return radjax.locate(survey(TRUTH), **POISSON)


@pytest.fixture(scope="module")
def none():
    return radjax.locate(survey([]), **POISSON)


def test_gain_matches_closed_forms():
    draws, noise = np.random.default_rng(0).standard_normal((2, 1024))
    far_tenth = 1000.0 * (np.arange(1024) < 102)
    gains = information_gain(np.array([0 * draws, draws, 30 * draws, far_tenth]), noise)
    exact = [0, np.log(2) / 2, np.log(901) / 2, -0.1 * np.log(0.1) - 0.9 * np.log(0.9)]
    # An entropy from n draws has an sd of about 1 / √(2n); the gap between two clusters adds a little.
    np.testing.assert_allclose(gains, exact, atol=4 / np.sqrt(2048))


def test_places_serve_both_sources_without_crowding(two):
    plan = two.plan(6, spacing=0)
    distances = np.linalg.norm(plan.places[:, None] - np.array(TRUTH)[:, :2], axis=-1)
    assert set(distances[np.argsort(-plan.gains)[:2]].argmin(axis=1)) == {0, 1}
    assert len(np.unique(plan.places, axis=0)) == 6
    by_gain = plan.places[np.argsort(-plan.gains)]
    route, direct = (np.linalg.norm(np.diff(own, axis=0), axis=1).sum() for own in (plan.places, by_gain))
    assert route < direct
    places = two.plan(6, spacing=15).places
    assert np.linalg.norm(places[:, None] - places, axis=-1)[np.triu_indices(6, 1)].min() >= 15


def test_planned_readings_beat_random_ones(two):
    def spread(places):
        result = two.update(radjax.simulate(TRUTH, positions=places, seed=1))
        return max(np.hypot(source["x"]["sd"], source["y"]["sd"]) for source in result.sources[:2])

    assert spread(two.plan(8).places) < spread(np.random.default_rng(0).uniform(0, 100, (8, 2))) / 2


def test_a_geographic_plan_from_the_command(tmp_path):
    table, frame = survey(TRUTH), Frame(50.0, 14.0)
    table["lat"], table["lon"] = frame.to_lat_lon(table.pop("x"), table.pop("y"))
    radjax.locate(table, **POISSON).save(tmp_path / "field.nc")
    lat, lon = frame.to_lat_lon([0, 23, 50], [0, 70, 100])
    pd.DataFrame({"lat": lat, "lon": lon}).to_csv(tmp_path / "roads.csv", index=False)
    app = typer.Typer()
    app.command()(plan_command)
    arguments = [tmp_path / "field.nc", "--readings", 1, "--candidates", tmp_path / "roads.csv", "--json"]
    run = CliRunner().invoke(app, list(map(str, [*arguments, "--out", tmp_path])), catch_exceptions=False)
    (place,) = json.loads(run.stdout.splitlines()[0])["places"]
    assert (place["lat"], place["lon"]) == pytest.approx((lat[1], lon[1]), abs=1e-7)
    assert list(pd.read_csv(tmp_path / "field-plan.csv")) == ["x", "y", "lat", "lon", "exposure", "gain"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"readings": 0}, "`readings` is 0"),
        ({"exposure": 0}, "`exposure` is 0"),
        ({"spacing": np.nan}, "`spacing` is nan"),
        ({"candidates": []}, "candidates cannot be used"),
        ({"candidates": [(1, np.nan)]}, "candidates cannot be used"),
        ({"candidates": [(1, 2), (3, 4)]}, "only 2 of 5"),
        ({"candidates": pd.DataFrame({"lat": [50.0], "lon": [14.0]})}, "in degrees"),
    ],
)
def test_a_bad_plan_is_refused(two, options, message):
    with pytest.raises(radjax.InputError, match=message):
        two.plan(**options)


def test_a_source_at_the_limit_is_found_as_often_as_stated(none):
    """Against the odds on one source by plain Monte Carlo over the prior, which 1,000 surveys can afford."""
    rng, seen = np.random.default_rng(0), none.observed
    corners = np.reshape(none.settings["region"], (2, 2)).T

    def means(places, strengths):
        squared = (places[:, :1] - seen["x"]) ** 2 + (places[:, 1:] - seen["y"]) ** 2
        return seen["exposure"] * (1 + strengths[:, None] / squared)

    def share_found(places, strengths):
        counts = rng.poisson(means(places, strengths))
        log_ratios = counts @ np.log(rivals / seen["exposure"]).T - (rivals - seen["exposure"]).sum(axis=1)
        return np.mean(logsumexp(log_ratios, axis=1, b=0.7 / len(rivals)) > 0)

    log_strengths = np.log(priors.family(none.settings["priors"]["strength"])[1])
    rivals = means(rng.uniform(*corners, (16000, 2)), np.exp(rng.uniform(*log_strengths, 16000)))
    places = rng.uniform(*corners, (1000, 2))
    limits = none.detection_limit(places=places).strength
    assert 0.9 < share_found(places, limits) < 0.99
    assert share_found(places, 0.7 * limits) < 0.9


def test_the_limit_rises_with_distance_and_beside_a_source(none, two):
    near, between, outside = none.detection_limit(places=[(51, 50), (58, 58), (118, 118)]).strength
    assert near < between < outside
    beside = [(24, 72)]
    assert two.detection_limit(places=beside).strength > 3 * none.detection_limit(places=beside).strength


def test_only_an_empty_result_states_an_upper_limit(none, two):
    limit = none.to_dict()["upper_limit"]
    assert limit["strength"] == pytest.approx(none.detection_limit(grid=21).strength.max(), rel=0.05)
    assert "Upper limit" in none.summary()
    assert "upper_limit" not in two.to_dict()


@pytest.mark.parametrize("options", [{"probability": 95}, {"grid": 1}, {"places": [(1, 2, 3)]}])
def test_a_bad_limit_is_refused(none, options):
    with pytest.raises(radjax.InputError, match=next(iter(options))):
        none.detection_limit(**options)


def test_plots_have_units(two):
    for drawn, unit in ((two.plan(), "nats"), (two.detection_limit(grid=9), "cps at 1 m")):
        ax, bar = figure_of(drawn.plot).axes
        assert ax.get_xlabel() == "x (m)"
        assert unit in bar.get_ylabel()


def test_a_plan_that_has_been_filled_in_is_not_replaced(two, tmp_path):
    plan = two.plan(2)
    table, _ = plan.write(tmp_path / "next")
    plan.write(tmp_path / "next")
    plan.to_frame().assign(counts=7).to_csv(table, index=False)
    with pytest.raises(radjax.InputError, match="may hold readings"):
        plan.write(tmp_path / "next")
    assert list(pd.read_csv(table)["counts"]) == [7, 7]


def test_a_few_readings_stand_for_thousands_of_readings(monkeypatch):
    x, y = np.mgrid[0:100:50j, 0:100:50j].reshape(2, -1)
    signal = 1 / ((x - [[3], [50], [130]]) ** 2 + (y - 40) ** 2 + 1)
    survey = Signature(signal, signal - signal.mean(axis=1, keepdims=True)), 0 * x + 1
    noise = Robust(0 * x, 0 * x + 20, 0.4, 0.01)
    few = Subsample.of(*survey, noise)
    monkeypatch.setattr("radjax.radiation.analysis.reading_subsample.SINGLE", len(x))
    assert few.signal.shape[1] < 80
    assert few.strength_for(8.0) == pytest.approx(Subsample.of(*survey, noise).strength_for(8.0), rel=0.05)


def test_a_lone_high_reading_does_not_lower_the_limit_beside_it():
    """Under `robust` a second reading must see the source, and it is hardly nearer to either place."""
    result = radjax.locate(radjax.simulate([], grid=(8, 8), background_rate=30))
    beside, between = result.detection_limit(places=[(43.9, 42.9), (47, 42.9)]).strength
    assert beside > 0.8 * between
