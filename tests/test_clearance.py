"""Verdicts on a site, its report, safe routes, and `radjax update`."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import radjax
from radjax import InputError
from radjax.cli import app
from radjax.radiation.analysis.clearance import clearance_of
from radjax.radiation.analysis.route import in_route_order
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.posing import pose
from radjax.radiation.survey.geography import Frame
from radjax.radiation.survey.site import read_boundary, site_of

SQUARE = [(0, 0), (14, 0), (14, 14), (0, 14)]
GRID = {"region": (0, 14, 0, 14), "grid": (8, 8), "background_rate": 5, "height": 1}
GIVEN = {"sensitivity": 20, "nuclide": "Cs-137", "background_rate": 5, "likelihood": "poisson"}


def verdict(result, **changes):
    """The clearance of the same draws under another limit, site or depth."""
    problem = replace(result.problem, assumptions=replace(result.problem.assumptions, **changes))
    return clearance_of(replace(result, problem=problem))


@pytest.fixture(scope="module")
def clean():
    return radjax.locate(radjax.simulate(**GRID), limit="3MBq", site=SQUARE, **GIVEN)


def test_a_clean_site_passes_only_a_limit_that_the_survey_could_see(clean):
    assert clean.headline() == "Passed: no source of 3 MBq of Cs-137 is left on the site"
    assert clean.to_dict()["clearance"]["missed_share"] == 0
    least = clean.clearance["detection_limit"]
    assert verdict(clean, limit=1.01 * least)["verdict"] == "passed"
    assert 0 < verdict(clean, limit=0.99 * least)["missed_share"] < 0.5
    weak = verdict(clean, limit="1kBq")
    assert (weak["verdict"], weak["missed_share"], len(weak["places"])) == ("not shown", pytest.approx(1), 20)


def test_soil_raises_the_limit_and_most_for_soft_gamma_rays(clean):
    limits = [
        verdict(clean, depth=depth, nuclide=nuclide)["detection_limit"]
        for depth, nuclide in ((0, "Cs-137"), (0.05, "Co-60"), (0.05, "Cs-137"), (0.05, "Am-241"))
    ]
    assert np.all(np.diff(limits) > 0)


@pytest.mark.slow
def test_a_part_of_the_site_without_readings_is_not_shown():
    site = [(0, 0), (42, 0), (42, 14), (0, 14)]
    result = radjax.locate(radjax.simulate(**GRID), limit="3MBq", site=site, **GIVEN)
    assert result.headline().startswith("Not shown: a source of 3 MBq of Cs-137 could have been missed on")
    assert 0.45 < result.clearance["missed_share"] < 2 / 3
    assert min(place["x"] for place in result.clearance["places"]) > 14
    assert result.plan(3).places[:, 0].min() > 14


@pytest.mark.slow
def test_sources_at_the_limit_are_found(clean):
    """Of 30 such sites 1.5 may pass; at that rate, more than 4 would in one study of sixty."""
    limit, rng = 1.001 * clean.clearance["detection_limit"], np.random.default_rng(0)
    surveys = (
        radjax.simulate([(*rng.uniform(0, 14, 2), limit * 20e-6)], seed=seed, **GRID) for seed in range(30)
    )
    verdicts = [
        radjax.locate(survey, limit=limit, site=SQUARE, **GIVEN).clearance["verdict"] for survey in surveys
    ]
    assert verdicts.count("passed") <= 4
    assert verdicts.count("finding") >= 26


def test_an_unmeasured_place_keeps_a_site_from_passing(clean):
    assert verdict(replace(clean, unmeasured=[{"x": 4.0, "y": 6.0}]))["places"] == [{"x": 4.0, "y": 6.0}]


def test_a_site_is_read_with_its_holes_in_degrees_or_in_a_projection(tmp_path):
    from pyproj import Transformer

    survey = radjax.Survey([0, 1], 0, [1, 1], 1, frame=Frame(48.8, 16.8))
    lat, lon = survey.frame.to_lat_lon(*np.transpose([*SQUARE, (2, 2), (4, 2), (4, 4)]).astype(float))
    utm = Transformer.from_crs(4326, 32633, always_xy=True).transform(lon, lat)
    for corners, more in (
        ((lon, lat), {}),
        (utm, {"crs": {"properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}}),
    ):
        corners = np.transpose(corners).tolist()
        shape = {"type": "Polygon", "coordinates": [corners[:4], corners[4:]]}
        features = [
            {"geometry": {"type": "Point", "coordinates": [0, 0]}},
            {"geometry": None},
            {"geometry": shape},
        ]
        (tmp_path / "site.geojson").write_text(
            json.dumps({"features": features} | more), encoding="utf-8-sig"
        )
        site = site_of(read_boundary(tmp_path / "site.geojson"), survey)
        assert site.area == pytest.approx(194, abs=0.01)
        assert site.contains(np.array([(1, 1), (3.5, 2.5), (15, 1)])).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("site", "message"),
    [
        (np.add(SQUARE, 500), "no reading touches `site`, which is 687 m from the nearest"),
        ({"type": "Point", "coordinates": [0, 0]}, "holds no polygon"),
        ([(0, 0), (1, 1)], "holds no polygon"),
        (__file__, "is not GeoJSON"),
    ],
)
def test_a_site_that_cannot_be_used(site, message):
    with pytest.raises(InputError, match=message):
        pose(radjax.read_survey(radjax.simulate(**GRID)), None, Assumptions(site=site))


def test_the_report_opens_with_the_verdict_and_keeps_the_users_text_as_text(clean, tmp_path):
    clean.save(tmp_path / "r.nc")
    arguments = [
        "report",
        str(tmp_path / "r.nc"),
        "--operator",
        "A <b>crew</b>",
        "--instrument",
        "CsI, no. 7",
    ]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    page = (tmp_path / "r.html").read_text()
    parts = [
        "<h1>Passed",
        "196 m²",
        "A &lt;b&gt;crew",
        "CsI, no. 7",
        ">Findings<",
        "weakest source",
        "20 cps at 1 m from 1 MBq",
        ">Diagnostics<",
    ]
    assert [page.index(part) for part in parts] == sorted(page.index(part) for part in parts)
    assert "<h2>" not in page.partition(">Diagnostics<")[2]


def test_a_route_is_short_and_keeps_its_start():
    ring = np.exp(2j * np.pi * np.random.default_rng(0).permutation(24) / 24)
    places = np.column_stack([ring.real, ring.imag])
    for first in (0, 1):
        route = in_route_order(places, first)
        assert sorted(route) == list(range(24))
        assert np.abs(np.diff(ring[route])).sum() == pytest.approx(23 * 2 * np.sin(np.pi / 24))
    assert in_route_order(places, 2)[:2].tolist() == [0, 1]


def test_a_plan_keeps_below_the_dose_rate(clean):
    strength = 90.0  # µSv·m²/h.
    survey = radjax.simulate([(7, 7, strength)], calibration=2, **GRID)
    result = radjax.locate(survey, calibration=2, background_rate=5, likelihood="poisson")
    for given, most in ((None, 10), (3, 3)):
        plan = result.plan(8, max_dose_rate=given)
        true = strength / np.sum((plan.places - (7, 7, 0)) ** 2, axis=1)
        assert most / 2 < true.max() <= plan.to_frame()["max_dose_rate"].max() * 1.02 <= most * 1.02
        legs = np.linspace(plan.places[:-1], plan.places[1:], 50)
        is_hot = (strength / np.sum((legs - (7, 7, 0)) ** 2, axis=-1)).max(axis=0) > most * 1.02
        assert np.all(plan.safety.is_hot_leg[is_hot])
    assert result.plan(8, max_dose_rate=np.inf).safety.dose_rates.max() > 10
    with pytest.raises(InputError, match="every candidate may be above"):
        result.plan(max_dose_rate=0.01)
    plain = replace(clean.problem, assumptions=Assumptions("poisson", 5))
    with pytest.raises(InputError, match="needs a result in units of dose"):
        replace(clean, problem=plain).plan(max_dose_rate=5)


@pytest.mark.slow
def test_the_update_command_adds_readings_and_overwrites_no_result(clean, tmp_path, monkeypatch):
    monkeypatch.setattr("radjax.cli.running.cache_compilations", lambda: None)
    monkeypatch.chdir(tmp_path)
    clean.save("site.nc")
    for seed in (1, 2):
        radjax.simulate(seed=seed, **GRID).to_csv(f"more{seed}.csv", index=False)
    for files in (["more1.csv"], ["more1.csv", "more2.csv"]):
        run = CliRunner().invoke(app, ["update", "site.nc", *files, "--json", "--out", "."])
        assert json.loads(run.stdout)["clearance"]["detection_limit"] < clean.clearance["detection_limit"]
    seconds = [
        radjax.load(f"site{end}.nc").problem.survey.exposure.max() for end in ("", "-updated", "-updated-2")
    ]
    assert seconds == [10, 20, 30]
