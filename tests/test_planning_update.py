"""`result.update` against a run on all readings, and the problem that a saved result gives back."""

import numpy as np
import pandas as pd
import pytest
from cases import moments
from numpyro import distributions

import radjax
from radjax.radiation.survey.geography import Frame

POISSON = {"likelihood": "poisson", "background_rate": 1.0}
KNOWN, HIDDEN = (22, 71, 600), (75, 25, 15)
FIRST = radjax.simulate([KNOWN, HIDDEN], grid=(7, 7), seed=2)
PLACES = {
    "elsewhere": np.random.default_rng(0).uniform(0, 50, (10, 2)),
    "repeated": FIRST[["x", "y"]].to_numpy()[28:38],
    "revealing": np.random.default_rng(0).normal(HIDDEN[:2], 2, (10, 2)),
}


@pytest.fixture(scope="module")
def first():
    return radjax.locate(FIRST, **POISSON)


def assert_agree(updated, whole):
    """Within four standard errors, if both runs are worth 500 independent draws."""
    error = 4 * np.sqrt(2 / 500)
    assert updated.count == whole.count
    np.testing.assert_allclose(updated.count_probabilities, whole.count_probabilities, atol=error / 2)
    assert np.all(np.abs(moments(updated, "mean") - moments(whole, "mean")) < error * moments(whole, "sd"))
    assert abs(updated.log_evidence - whole.log_evidence) < error
    np.testing.assert_array_equal(np.sort(updated.observed["counts"]), np.sort(whole.observed["counts"]))


@pytest.mark.parametrize("kind", PLACES)
def test_update_agrees_with_a_run_on_all_readings(first, kind):
    new = radjax.simulate([KNOWN, HIDDEN], positions=PLACES[kind], seed=1)
    updated = first.update(new)
    assert_agree(updated, radjax.locate(pd.concat([FIRST, new]), seed=1, **POISSON))
    assert (first.count, updated.count) == (1, 1 + (kind == "revealing"))


def test_a_loaded_result_keeps_numpyro_priors_and_its_background(tmp_path):
    settings = {
        "likelihood": "poisson",
        "background": radjax.simulate(grid=(3, 3), seed=5),
        "strength_prior": distributions.LogNormal(6.0, 0.5),
        "count_prior": distributions.Poisson(0.5),
        "height": 1.0,
    }
    radjax.locate(FIRST, **settings).save(tmp_path / "first.nc")
    new = radjax.simulate([KNOWN], positions=PLACES["elsewhere"], seed=1)
    radjax.load(tmp_path / "first.nc").update(new[:5]).save(tmp_path / "second.nc")
    updated = radjax.load(tmp_path / "second.nc").update(new[5:])
    assert_agree(updated, radjax.locate(pd.concat([FIRST, new]), **settings))
    assert updated.problem.to_model().widen_to is not None


def test_places_repeated_in_degrees_pool():
    table = FIRST.copy()
    table["lat"], table["lon"] = Frame(50.0, 14.0).to_lat_lon(table.pop("x"), table.pop("y"))
    result = radjax.locate(table, **POISSON)
    updated = result.update(table[:10])
    assert updated.frame == result.frame
    assert len(updated.observed["counts"]) == len(table)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (FIRST.assign(z=1.0), "has z, but the earlier readings do not"),
        (FIRST.assign(counts=-1), "counts"),
        (pd.DataFrame({"lat": [50.0], "lon": [14.0], "counts": 3, "exposure": 1}), "are in metres"),
    ],
)
def test_readings_that_do_not_fit_are_refused(first, new, message):
    with pytest.raises(radjax.InputError, match=message):
        first.update(new)


def test_readings_given_twice_are_named(first):
    assert any("count twice" in warning for warning in first.update(FIRST).warnings)
    assert not first.update(radjax.simulate([KNOWN, HIDDEN], grid=(7, 7), seed=3)).warnings
