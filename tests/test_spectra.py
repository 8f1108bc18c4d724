"""The model of a spectrum, the naming of nuclides, and activities."""

import itertools
import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.stats import multinomial, poisson
from shared_data import shared

import radjax
from radjax import InputError
from radjax.model.model import Scene
from radjax.radiation.model import bands
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.model.noise import spectral
from radjax.radiation.model.readings import Arriving, Expectation, Readings
from radjax.radiation.posing import pose
from radjax.radiation.spectra import naming, templates
from radjax.radiation.spectra.activity import Limit
from radjax.radiation.spectra.attenuation import in_air
from radjax.radiation.spectra.files import read_spectra
from radjax.radiation.spectra.nuclides import BUILT_IN
from radjax.radiation.spectra.windows import STANDARD

SOIL = templates.soil_spectrum(STANDARD, np.ones((1, 3)))[0].astype(float)
TRUTH = [(12, 20, 2500), (31, 9, 1500)]


def two_sources(seed=0, sources=TRUTH):
    options = {"region": (0, 40, 0, 30), "grid": (6, 5), "height": 1, "background_rate": 60, "seed": seed}
    return radjax.simulate(sources, nuclide=["Cs-137", "Co-60"], **options)


def a_scene(problem, rng):
    """Two sources and every shared parameter, near their priors' medians."""
    traced = problem.to_model().traced()
    return traced.scene_on_host(
        rng.normal(0, 0.5, (2, len(traced.spec.names))), rng.normal(0, 0.5, traced.spec.shared_size)
    )


def test_under_poisson_the_bands_are_independent_poisson_counts():
    problem = pose(radjax.read_survey(two_sources()), None, Assumptions("poisson"))
    model, scene, readings = problem.to_model(), a_scene(problem, np.random.default_rng(0)), problem.readings
    natural = bands.shares_of(bands.background_splits(readings.bands, scene.shared))
    means = np.array(natural)[:, 0] * scene.shared["background_rate"]
    for slot in range(2):
        own = {name: values[slot] for name, values in scene.components.items()}
        squared = (readings.x - own["x"]) ** 2 + (readings.y - own["y"]) ** 2 + readings.height_squared
        means = means + np.outer(bands.shares_of(bands.splits_in(own)), own["strength"] / squared)
    exact = poisson.logpmf(np.array(readings.bands.counts)[:, 0], means * readings.exposure) @ readings.weight
    with jax.enable_x64(True):
        value = jax.jit(model.log_likelihood)(scene, model.data) + model.log_likelihood_offset
    assert float(value) == pytest.approx(exact.sum(), rel=1e-6)


@pytest.mark.slow
def test_the_residuals_carry_the_gradient_of_the_robust_likelihood():
    problem = pose(radjax.read_survey(two_sources()), None, Assumptions())
    model, scene = problem.to_model(), a_scene(problem, np.random.default_rng(1))

    def of_bands(parameters, part):
        division = problem.model.factors(Scene(parameters[0], scene.live, parameters[1]), model.data[1])[1]
        return (
            division.log_likelihood(model.data[1])
            if part
            else -(division.residuals(model.data[1]) ** 2).sum() / 2
        )

    with jax.enable_x64(True):
        both = jax.jit(lambda at: [jax.grad(of_bands)(at, part) for part in (0, 1)])(
            (scene.components, scene.shared)
        )
    for ours, exact in zip(*map(jax.tree.leaves, both), strict=True):
        assert np.allclose(ours, exact, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(("total", "signal"), [(3, 1.0), (40, 10.0), (300, 200.0)])
def test_the_robust_division_of_a_total_is_nearly_a_distribution(total, signal):
    """The double binomial is not exactly normalised; the manual says within 2%."""
    counts = np.array(
        [
            (*pair, total - sum(pair))
            for pair in itertools.product(range(total + 1), repeat=2)
            if sum(pair) <= total
        ],
        float,
    ).T
    ones = np.ones((1, counts.shape[1]))
    own = bands.Bands(list(counts[:, None]), [0.4 * ones, 0.05 * ones], [0 * ones] * 2, [ones] * 3, [])
    readings = Readings(
        *[ones[0]] * 5, total * ones, ones, ones, bands=own, log_odd_spectrum=spectral.log_odd_spectrum(own)
    )
    expected = Expectation(signal * ones, (total - signal) * ones, spectrum=Arriving([0.3, 0.4, 0.3], 1.0))
    errors = {
        "signal_error": 0.1,
        "background_error": 0.03,
        "spectrum_error": 0.1,
        "background_spectrum_error": 0.03,
    }
    division = spectral.BandCounts.about(expected, readings, errors)
    ordinary = np.asarray(division._log_ordinary(readings)) + spectral._log_best(own)
    assert np.exp(ordinary).sum() == pytest.approx(1, abs=0.02)
    odd = readings.log_odd_spectrum + spectral._log_best(own)
    assert np.exp(odd).sum() == pytest.approx(0.02 / 0.98)
    exact = spectral.BandCounts.about(expected, readings, {})
    chances = np.array([0.3, 0.4, 0.3]) * signal + np.array([0.57, 0.38, 0.05]) * (total - signal)
    plain = np.asarray(exact._log_ordinary(readings)) + spectral._log_best(own)
    assert np.allclose(np.exp(plain), multinomial.pmf(counts.T, total, chances / total), atol=1e-5)


def test_air_takes_most_from_the_lowest_energies_and_scatter_keeps_every_count():
    own = bands.Bands([], [], [], [], [in_air(kev) for kev in (60, 300, 662)])
    kept = bands.through_air([1 / 3] * 3, 50.0, 0.0, own, [0.4, 0.05])
    assert kept == sorted(kept)
    scattered = bands.through_air([1 / 3] * 3, 50.0, 1.0, own, [0.4, 0.05])
    assert sum(scattered) == pytest.approx(1)
    assert scattered[2] == pytest.approx(kept[2])


def named(shares, counts, seed, library=BUILT_IN, windows=STANDARD, natural=SOIL):
    background = natural * 2e4
    net = np.random.default_rng(seed).poisson(shares / shares.sum() * counts + background) - background
    spectrum = naming.NetSpectrum(net, np.sqrt(net.clip(0) + background), natural, 200.0)
    return naming.nuclide_probabilities(spectrum, windows, library)


@pytest.mark.parametrize("name", [*BUILT_IN, "natural"])
def test_each_nuclide_is_named_and_is_unknown_once_taken_out(name):
    shares = SOIL if name == "natural" else templates.typical_spectrum(BUILT_IN[name], STANDARD)
    assert named(shares, 1e5, 0)[name] > 0.8
    others = {other: own for other, own in BUILT_IN.items() if other != name}
    assert next(iter(named(shares, 1e5, 0, others))) == ("natural" if name == "natural" else "unknown")


def test_too_few_counts_name_nothing():
    assert max(named(templates.typical_spectrum(BUILT_IN["Cs-137"], STANDARD), 20, 0).values()) < 0.5


MEASURED = ["am241", "ba133", "co57", "co60", "cs137", "eu152"]


def name_of_measured(file, library=BUILT_IN):
    pytest.importorskip("SpecUtils")
    own, natural = read_spectra(str(shared(f"nuclides/{file}.xml")))
    net = (own.counts[0] - natural.counts[0] * own.seconds / natural.seconds).clip(0)
    return next(iter(named(net, 1e5, 0, library, natural=natural.counts[0] / natural.counts.sum())))


@pytest.mark.parametrize("file", [*MEASURED, "i131", "co60_and_cs137"])
def test_measured_spectra_are_named(file):
    assert sorted(name_of_measured(file).lower().replace("-", "").split(" + ")) == file.split("_and_")


@pytest.mark.parametrize(
    "file",
    [*MEASURED, pytest.param("i131", marks=pytest.mark.xfail(reason="It passes for Ba-133 + Ir-192."))],
)
def test_a_measured_nuclide_is_unknown_once_taken_out(file):
    others = {name: own for name, own in BUILT_IN.items() if name.lower().replace("-", "") != file}
    assert name_of_measured(file, others) == "unknown"


def test_a_users_lines_and_measured_spectrum_join_the_library():
    pytest.importorskip("SpecUtils")
    sodium = {511: 1.81, 1274.5: 1.0}
    library = Assumptions(
        library={"Na-22": sodium, "eu152": None, "check": shared("nuclides/eu152.xml")}
    ).nuclides
    assert "Eu-152" not in library
    for name in ("Na-22", "check"):
        assert next(iter(named(templates.typical_spectrum(library[name], STANDARD), 1e5, 0, library))) == name


def test_the_dose_constant_of_caesium_is_that_of_the_independent_simulator():
    assert BUILT_IN["Cs-137"].dose_constant == pytest.approx(0.0927, rel=0.01)


@pytest.mark.parametrize(
    ("text", "value"),
    [("100kBq", 1e5), (" 2.5 MBq", 2.5e6), ("1e5", 1e5), (300, 300), ("10 µCi", 3.7e5), ("1 KBQ", 1e3)],
)
def test_activities_as_people_write_them(text, value):
    assert Limit.read(text) == pytest.approx((value, True))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"nuclide": "Cs-173"}, "'Cs-173' is not known; use one of Cs-137, .*`library`"),
        ({"sensitivity": 0}, "`sensitivity` is 0"),
        ({"library": {"Na-22": {511: 181}}}, "not in percent"),
        ({"library": {"Na-22": None}}, "cannot take out"),
        ({"limit": "100kBq"}, "needs `sensitivity`"),
        ({"limit": "2 mbq", "sensitivity": 1}, "give an activity such as"),
        ({"limit": "1,5 kBq", "sensitivity": 1}, "give an activity such as"),
        ({"depth": 0.1}, "give `limit` too"),
    ],
)
def test_bad_settings_get_a_remedy(given, message):
    with pytest.raises(InputError, match=message):
        Assumptions(**given)


@pytest.fixture(scope="module")
def result():
    return radjax.locate(two_sources(), sensitivity=125, library={"Na-22": {511: 1.81, 1274.5: 1.0}})


@pytest.mark.slow
def test_two_sources_get_their_places_names_and_activities(result):
    assert [source["nuclide"] for source in result.sources] == ["Cs-137", "Co-60"]
    for source, (x, y, strength), constant in zip(result.sources, TRUTH, (0.0924, 0.348), strict=True):
        activity = strength / 125 * 1e6
        for name, value in {
            "x": x,
            "y": y,
            "activity": activity,
            "dose_rate": activity * constant / 1e6,
        }.items():
            assert abs(source[name]["mean"] - value) < 3 * source[name]["sd"]
        assert source["activity"]["mean"] == pytest.approx(source["strength"]["mean"] / 125 * 1e6)
        relative = [source[name]["sd"] / source[name]["mean"] for name in ("activity", "strength")]
        assert relative[0] == pytest.approx(np.hypot(relative[1], 0.1), rel=0.05)
    assert "(Cs-137, Co-60)" in result.headline()
    assert json.loads(json.dumps(result.to_dict()))["sources"][1]["nuclide_probability"] > 0.9


@pytest.mark.slow
def test_a_calibration_gives_activities_by_each_nuclides_dose_constant(result):
    assumed = replace(result.problem.assumptions, sensitivity=None, calibration=1.0)
    sources = replace(result, problem=replace(result.problem, assumptions=assumed)).sources
    ratios = [source["strength"]["mean"] / source["activity"]["mean"] * 1e6 for source in sources]
    assert ratios == pytest.approx([0.0924, 0.348], rel=0.01)


@pytest.mark.slow
def test_a_result_with_spectra_is_saved_whole_and_updated(result, tmp_path):
    result.save(tmp_path / "r.nc")
    loaded = radjax.load(tmp_path / "r.nc")
    assert loaded.sources == result.sources
    assert loaded.problem.assumptions.nuclides == result.problem.assumptions.nuclides
    assert np.array_equal(loaded.problem.survey.spectrum, result.problem.survey.spectrum)
    updated = loaded.update(two_sources(1))
    assert [source["nuclide"] for source in updated.sources] == ["Cs-137", "Co-60"]
    with pytest.raises(InputError, match="spectrum"):
        loaded.update(radjax.simulate(TRUTH, height=1))


@pytest.mark.slow
def test_a_faint_source_shows_in_its_spectrum_but_not_in_gross_counts():
    survey = radjax.read_survey(two_sources(2, [(12, 20, 130), (0, 0, 0)]))
    with_spectra, gross = (radjax.locate(own) for own in (survey, replace(survey, spectrum=None, windows=())))
    assert [source["nuclide"] for source in with_spectra.sources] == ["Cs-137"]
    assert gross.count == 0
