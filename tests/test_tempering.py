"""Simulated tempering, against a posterior that is known exactly."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import binom, norm

import radjax

pytestmark = pytest.mark.slow

TOTAL, NOISE = 2.5, 0.05
COUNTS = np.arange(4)
JOINT = (
    binom.pmf(COUNTS, 3, 0.4) * norm.pdf(TOTAL, 0, np.sqrt(COUNTS + NOISE**2)) * np.sqrt(2 * np.pi) * NOISE
)


def residuals(scene, _):
    """Only the components' sum is measured, so each count's evidence is a normal density."""
    return (TOTAL - jnp.sum(scene.components["size"] * scene.live, keepdims=True)) / NOISE


def log_likelihood(scene, data):
    return -jnp.sum(residuals(scene, data) ** 2) / 2


MODEL = radjax.Model(
    log_likelihood, component={"size": "normal(0, 1)"}, count="binomial(3, 0.4)", residuals=residuals
)


def run(model=MODEL, **options):
    return radjax.infer(
        model, **{"method": "tempering", "guide": False, "iterations": 2**16, "chains": 256} | options
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"guide": True}, {"temperatures": [1, 4, 16, 64, 256, 1024]}],
    ids=["from the prior", "guided", "on a given ladder"],
)
def test_counts_and_evidence_are_exact(options):
    result = run(**options)
    by_group = np.array([np.bincount(group, minlength=4) / len(group) for group in result.draws["count"]])
    error = by_group.std(axis=0, ddof=1) / np.sqrt(len(by_group))
    # Errors from eight groups follow Student's t, for which 5 is about one in 600.
    assert np.all(np.abs(result.count_probabilities - JOINT / JOINT.sum()) <= 5 * error + 1e-9)
    assert abs(result.log_evidence - np.log(JOINT.sum())) < 5 * result.log_evidence_error < 0.5
    assert not result.warnings


def test_it_tunes_its_weights_and_steps():
    found = run().diagnostics
    *hot, cold = found["time_shares"]
    assert max(hot) < 1.5 * min(hot)
    assert cold > 0.3
    assert found["smallest_steps"][-1] < found["smallest_steps"][0] / 3
    assert found["round_trips"] > found["chains"]
    assert found["iterations"] == 2**16


def test_a_given_ladder_is_kept_and_a_broken_one_is_named():
    result = run(temperatures=[1, 1.5])
    assert result.diagnostics["betas"] == pytest.approx([0, 1 / 1.5, 1])
    assert set(result.traces["beta"]) <= set(result.diagnostics["betas"])
    assert any("ladder" in warning for warning in result.warnings)


def test_a_seed_repeats_its_run():
    first, again, other = (run(seed=seed, iterations=2**13).log_evidence for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperatures": [2, 4]}, "least is 1"),
        ({"temperatures": [1, -3]}, "least is 1"),
        ({"chains": 3}, "`chains` is 3"),
        ({"iterations": 0}, "`iterations` is 0"),
    ],
)
def test_impossible_settings_are_refused(options, message):
    with pytest.raises(radjax.InputError, match=message):
        run(**options)


def test_a_ladder_given_as_an_array_can_be_saved(tmp_path):
    run(temperatures=np.array([1.0, 2])).save(tmp_path / "run.nc")
    assert radjax.load(tmp_path / "run.nc").settings["temperatures"] == [1, 2]
