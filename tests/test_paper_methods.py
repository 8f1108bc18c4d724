"""Progressive correction and annealed reversible jump, against references and exact answers."""

import json
from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from shared_data import DATA

import radjax

pytestmark = pytest.mark.slow

EXACT = json.loads((DATA / "reference.json").read_text())["three_sources"]["16s"]
locate = partial(
    radjax.locate,
    DATA / "three_sources_16s.csv",
    likelihood="poisson",
    background_rate=0.9,
    calibration=4.761905,
    region=(-50, 200, -20, 150),
    count_prior="binomial(4, 0.25)",
    strength_prior="gamma(1.5, 8000)",
)


@pytest.mark.parametrize(("method", "draws"), [("pc", 7500), ("rjmcmc", 50_000)])
def test_both_methods_find_the_papers_three_sources(method, draws):
    result = locate(method=method)
    means = np.array([[source[name]["mean"] for name in ("x", "y", "strength")] for source in result.sources])
    assert (result.count, result.draws["count"].size, result.warnings) == (3, draws, [])
    assert np.all(np.abs(means - EXACT["mean"]) < 0.5 * np.array(EXACT["sd"]))
    # The reference is for three sources; a fourth adds 0.005 at most.
    log_evidence = EXACT["log_evidence"] + stats.binom(4, 0.25).logpmf(3)
    assert abs(result.log_evidence - log_evidence) < 4 * result.log_evidence_error + 0.005
    json.dumps(result.to_dict(), allow_nan=False)


def test_alpha_widens_the_posterior_by_its_root():
    whole, half = (locate(method="pc", alpha=alpha).sources[0]["x"]["sd"] for alpha in (1, 0.5))
    assert half / whole == pytest.approx(2**0.5, rel=4 / np.sqrt(2000))  # At least 2000 effective draws each.


# A model with an exact answer: normal values on a shared floor, of which at most one may be positive.
READINGS, NOISE = np.array([-2.9, -1.9, -2.5, -2.3]), 1.0


def log_likelihood(scene, readings):
    total = scene.components["value"] @ scene.live + scene.shared["floor"]
    return -jnp.sum((readings - total) ** 2) / (2 * NOISE**2)


def at_most_one_positive(scene, _):
    return jnp.sum((scene.components["value"] > 0) & scene.live) <= 1


MODEL = radjax.Model(
    log_likelihood,
    component={"value": "normal(0, 1)"},
    shared={"floor": "normal(0, 0.5)"},
    count="uniform(0, 2)",
    data=READINGS,
    allowed=at_most_one_positive,
    log_likelihood_offset=-3.0,
)


def by_plain_monte_carlo(alpha=1.0):
    """The count probabilities and the log evidence, good to 0.002."""
    values = np.random.default_rng(0).normal(size=(3, 2**21)) * [[0.5], [1], [1]]
    is_allowed = np.cumsum(values * [[0], [1], [1]] > 0, axis=0) <= 1
    squares = len(READINGS) * (READINGS.var() + (READINGS.mean() - values.cumsum(axis=0)) ** 2)
    masses = np.mean(is_allowed * np.exp(alpha * (-squares / 2 - 3)), axis=1)
    return masses / masses.sum(), np.log(masses.mean() / is_allowed.mean())


@pytest.mark.parametrize(
    "settings",
    [{"method": "pc"}, {"method": "pc", "alpha": 0.5}, {"method": "rjmcmc", "guide": False}],
    ids=str,
)
def test_a_constrained_model_with_a_shared_parameter_gets_its_exact_answer(settings):
    result, (probabilities, log_evidence) = (
        radjax.infer(MODEL, **settings),
        by_plain_monte_carlo(settings.get("alpha", 1)),
    )
    # Four standard errors of a probability near one half, from 2500 effective draws.
    np.testing.assert_allclose(result.count_probabilities, probabilities, atol=0.04)
    for estimate in [result.log_evidence, *result.diagnostics.get("thermodynamic_log_evidence", {}).values()]:
        assert abs(estimate - log_evidence) < 4 * result.log_evidence_error + 0.01


def test_description_length_chooses_the_count_and_says_when_bayes_factors_differ():
    result = radjax.infer(MODEL, method="pc")
    lengths = result.diagnostics["description_lengths"]
    floor = READINGS.sum() / (len(READINGS) + 1 / 0.5**2)
    assert lengths[0] == pytest.approx(np.sum((READINGS - floor) ** 2) / 2 + 3, abs=4 * 4.8 * 0.35 / 50)
    assert result.count == np.argmin(lengths) == 1
    assert np.argmax(result.diagnostics["log_bayes_factors"]) == 2
    assert any("Bayes factors favour 2" in warning for warning in result.warnings)


def test_progressive_correction_as_printed_keeps_the_constraint_and_warns():
    result = radjax.infer(MODEL, method="pc", guide=False, measurements=1)  # No penalty, so two values win.
    assert result.count == 2
    assert np.all(np.sum(result.draws["value"] > 0, axis=-1) <= 1)
    assert any("Without the guide" in warning for warning in result.warnings)


@pytest.mark.parametrize("method", ["pc", "rjmcmc"])
def test_a_run_that_hits_its_stage_limit_gives_no_answer(method):
    with pytest.raises(radjax.SamplingError, match="raise `max_stages`"):
        radjax.infer(MODEL, method=method, guide=False, max_stages=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        *(({"method": "pc", "alpha": alpha}, "above 0 and at most 1") for alpha in (0, 1.5, np.nan, "high")),
        ({"method": "rjmcmc", "alpha": 0.5}, "rjmcmc has no option `alpha`"),
        ({"method": "smc", "iterations": 10}, "smc has no option `iterations`"),
        ({"method": "rjmcmc", "iterations": 0}, "whole number"),
        ({"method": "rjmcmc", "annealing_rate": 2}, "such as 0.03"),
    ],
)
def test_bad_options_are_refused_with_the_remedy(settings, message):
    with pytest.raises(radjax.InputError, match=message):
        radjax.infer(MODEL, **settings)
