"""A user's own response, through inference, simulation, plans, limits, files and updates."""

import jax.numpy as jnp
import numpy as np
import pytest

import radjax

pytestmark = pytest.mark.slow

SOURCE = (1030.0, 2060.0, 4000.0, 6.0)
# A turned grid far from the origin, so that the model's coordinates are not the user's.
GRID = (
    (np.add.outer(np.arange(8.0), 1j * np.arange(6.0)).ravel() - 3.5 - 2.5j) * 9 * np.exp(0.5j) + 1032 + 2057j
)
PLACES = np.c_[GRID.real, GRID.imag]
POISSON = {"likelihood": "poisson", "background_rate": 1.0}


class Beamed(radjax.Response):
    """Brighter towards the east, and at a depth of its own."""

    def __init__(self):
        self.source_priors = {"depth": "uniform(0, 15)"}

    def rate(self, source, ray):
        squared = ray.distance_squared + source["depth"] ** 2
        return source["strength"] * (1 + 0.8 * ray.east / jnp.sqrt(squared)) / squared


@pytest.fixture(scope="module")
def result():
    return radjax.locate(
        radjax.simulate([SOURCE], positions=PLACES, response=Beamed()), response=Beamed(), **POISSON
    )


def test_the_simulator_follows_the_response():
    table = radjax.simulate([SOURCE], positions=PLACES, response=Beamed(), exposure=1e4)
    east, squared = (
        table.x - SOURCE[0],
        (table.x - SOURCE[0]) ** 2 + (table.y - SOURCE[1]) ** 2 + SOURCE[3] ** 2,
    )
    mean = 1e4 * (1 + SOURCE[2] * (1 + 0.8 * east / np.sqrt(squared)) / squared)
    assert np.abs((table.counts - mean) / np.sqrt(mean)).max() < 4.5


def test_the_source_and_its_own_parameter_are_recovered(result):
    (source,) = result.sources
    for name, truth in zip(("x", "y", "strength", "depth"), SOURCE, strict=True):
        assert source[name]["mean"] == pytest.approx(truth, abs=4 * source[name]["sd"])
    assert source["depth"]["sd"] < 0.5
    assert result.fit["passed"]
    assert not result.hot_spots


def test_a_loaded_result_needs_the_response_only_to_compute(result, tmp_path):
    result.save(tmp_path / "result.nc")
    bare = radjax.load(tmp_path / "result.nc")
    assert bare.to_dict() == result.to_dict()
    with pytest.raises(radjax.InputError, match=r"response=Beamed"):
        bare.plan(2)
    whole = radjax.load(tmp_path / "result.nc", response=Beamed())
    np.testing.assert_array_equal(whole.plan(3).places, result.plan(3).places)
    assert np.isfinite(whole.detection_limit(places=[(1050, 2070)]).strength).all()
    new = radjax.simulate([SOURCE], positions=whole.plan(5).places, response=Beamed(), seed=1)
    assert whole.update(new).sources[0]["depth"]["sd"] < result.sources[0]["depth"]["sd"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"response": Beamed}, "an instance"),
        ({"response": Beamed(), "attenuation": 0.01}, "built-in response"),
    ],
)
def test_what_cannot_serve_is_refused(keywords, message):
    with pytest.raises(radjax.InputError, match=message):
        radjax.locate(radjax.simulate(), **keywords)
