"""The fit check's p is uniform when the model is right, and small when it is wrong."""

import numpy as np
import pytest
from scipy.stats import kstest

import radjax
from radjax.radiation.analysis.fit_check import combined_p_value


@pytest.mark.parametrize("readings", [21, 300])
def test_p_is_uniform_for_independent_normal_scores(readings):
    rng = np.random.default_rng(0)
    p_values = combined_p_value(rng.normal(size=(1000, readings)), rng.random((readings, 2)))
    assert kstest(p_values, "uniform").pvalue > 0.001


@pytest.mark.parametrize(
    "spoil",
    [
        lambda scores, x: scores + np.sin(6 * x),
        lambda scores, x: 1.3 * scores,
        lambda scores, x: 7 * (x == x[0]),
    ],
    ids=["pattern", "size", "worst"],
)
def test_each_kind_of_misfit_fails(spoil):
    rng = np.random.default_rng(0)
    places = rng.random((300, 2))
    assert combined_p_value(spoil(rng.normal(size=300), places[:, 0])[None], places)[0] < 0.001


def test_p_is_uniform_on_poisson_counts_at_default_settings():
    tables = [radjax.simulate([], background_rate=1, height=1, seed=seed) for seed in range(30)]
    p_values = [radjax.locate(table, particles=1024).fit["p_value"] for table in tables]
    assert kstest(p_values, "uniform").pvalue > 0.001


@pytest.mark.slow
def test_a_wall_beside_a_source_is_a_poor_fit_and_no_second_finding():
    table = radjax.simulate([(48, 52, 2e5)], background_rate=1, height=1)
    table.loc[table["x"] > 55, "counts"] //= 3
    result = radjax.locate(table, particles=1024, sources=1, smooth_background=False)
    assert result.fit["verdict"].startswith("poor")
    assert not result.hot_spots
