"""A user's own model through `radjax.infer`, written well and badly."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from toy import log_likelihood, peaks_model, residuals

import radjax
from radjax.inference.information import local_quadratic


@pytest.fixture(scope="module")
def expected():
    return radjax.infer(peaks_model())


def assert_agree(result, expected):
    assert result.count == expected.count == 2
    assert abs(result.log_evidence - expected.log_evidence) < 4 * np.hypot(
        result.log_evidence_error, expected.log_evidence_error
    )
    for mine, theirs in zip(result.components, expected.components, strict=True):
        assert abs(mine["centre"]["mean"] - theirs["centre"]["mean"]) < 0.2 * theirs["centre"]["sd"]


def test_the_peaks_are_found(expected):
    for peak, truth in zip(expected.components, (3, 7), strict=True):
        assert abs(peak["centre"]["mean"] - truth) < 4 * peak["centre"]["sd"] < 0.5


@pytest.mark.slow
def test_residuals_are_optional(expected):
    assert_agree(radjax.infer(peaks_model(residuals=None)), expected)


@pytest.mark.slow
def test_a_likelihood_without_a_gradient_needs_no_guide(expected):
    result = radjax.infer(
        peaks_model(
            residuals=None, log_likelihood=lambda *both: jax.lax.stop_gradient(log_likelihood(*both))
        ),
        method="smc",
        particles=8192,
    )
    assert not result.settings["guide"]
    assert_agree(result, expected)


def nan_beyond(scene, data):
    return jnp.where(
        jnp.any(scene.live & (scene.components["centre"] > data[0])), jnp.nan, log_likelihood(scene, data[1])
    )


def residuals_too(scene, data):
    return residuals(scene, data[1])


@pytest.mark.slow
def test_nan_never_passes_silently(expected):
    def run(edge, **changes):
        return radjax.infer(
            peaks_model(
                log_likelihood=nan_beyond, residuals=residuals_too, data=(edge, peaks_model().data), **changes
            )
        )

    result = run(9.0)
    assert any("NaN" in warning for warning in result.warnings)
    assert_agree(result, expected)
    with pytest.raises(radjax.SamplingError, match="NaN"):
        run(-1.0, count="binomial(4, 0.4, 1)")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda scene, data: data, r"shape \(48,\); sum it"),
        (lambda scene, data: scene.components["center"].sum(), "KeyError: 'center'"),
        (lambda scene, data: scene.components["centre"][scene.live].sum(), "jnp.where"),
        (lambda scene, data: np.sum(np.exp(scene.components["centre"])), "use jax.numpy"),
    ],
)
def test_mistakes_are_named_in_the_users_terms(wrong, message):
    with pytest.raises(radjax.InputError, match=message):
        radjax.infer(peaks_model(log_likelihood=wrong, residuals=None))


@pytest.mark.slow
def test_a_constraint_and_vector_parameters_against_the_exact_answer():
    # Components must be positive and are not seen, so the count keeps its constrained prior.
    seen = np.array([0.5, -1.0, 2.0])
    model = radjax.Model(
        lambda scene, data: jax.scipy.stats.norm.logpdf(data, scene.shared["means"]).sum(),
        component={"size": dist.Normal()},
        shared={"means": dist.Normal().expand([3])},
        count="uniform(0, 2)",
        allowed=lambda scene, _: jnp.all(~scene.live | (scene.components["size"] > 0)),
        data=seen,
    )
    result = radjax.infer(model, particles=16384)
    assert result.count_probabilities == pytest.approx([4 / 7, 2 / 7, 1 / 7], abs=4 * 0.5 / np.sqrt(8000))
    assert result.draws["means"].mean(axis=(0, 1)) == pytest.approx(seen / 2, abs=4 * 0.71 / np.sqrt(4000))
    assert result.log_evidence == pytest.approx(
        stats.norm(0, 2**0.5).logpdf(seen).sum(), abs=4 * result.log_evidence_error + 0.005
    )


def test_the_best_fit_needs_no_sampling_but_a_gradient():
    best = radjax.best_fit(peaks_model())
    assert sorted(best.components["centre"]) == pytest.approx([3, 7], abs=0.2)
    with pytest.raises(radjax.InputError, match="no gradient"):
        radjax.best_fit(peaks_model(residuals=None, log_likelihood=lambda *_: 0.0))
    with pytest.raises(radjax.InputError, match=r"give a radjax\.Model"):
        radjax.infer("model")


@pytest.mark.slow
def test_a_checkpoint_serves_a_run_whose_cap_widens(tmp_path):
    model = peaks_model(
        count="poisson(3)",
        max_count=3,
        widen_to=4,
        component={"centre": "uniform(0, 10)", "height": "exponential(1)"},
    )
    first, again = (radjax.infer(model, checkpoint=tmp_path / "run.npz") for _ in range(2))
    assert len(first.count_probabilities) == 5
    assert first.to_dict() == again.to_dict()


@pytest.mark.slow
def test_the_evidence_is_that_of_the_whole_prior_wherever_its_cap_is():
    """The first cap of `smc` leaves out two thirds of this prior, and none of the posterior."""
    component = {"centre": "uniform(0, 10)", "height": "uniform(1.5, 6)"}
    model = peaks_model(count="poisson(8)", component=component)
    capped, whole = (radjax.infer(model, method=method) for method in ("smc", "pt"))
    assert len(capped.count_probabilities) == 7
    assert capped.log_evidence == pytest.approx(
        whole.log_evidence, abs=4 * np.hypot(capped.log_evidence_error, whole.log_evidence_error)
    )


def test_a_scene_with_nothing_to_vary_still_has_its_residuals():
    model = replace(peaks_model(), work=10_000).traced()
    at = np.zeros(len(model.spec.rows), np.float32)

    def residuals_of_none(used):
        return local_quadratic(model, lambda z: model.spec.position(z, jnp.int32(0)), at, used).residuals

    whole = jax.jit(residuals_of_none)(None)
    assert model.spec.is_costly
    assert np.any(whole)
    np.testing.assert_allclose(jax.jit(residuals_of_none)(at > 0), whole, rtol=1e-6)


def test_derivatives_in_blocks_are_those_of_the_coordinates_in_use():
    def residuals(scene, t):
        return (
            jnp.sum(scene.live * jnp.sin(t[:, None] * scene.components["pitch"]), 1) * scene.shared["size"]
            - t
        )

    parts = {
        "component": {"pitch": "normal(0, 1)"},
        "shared": {"size": "uniform(1, 2)"},
        "count": "uniform(0, 20)",
    }
    model = radjax.Model(None, **parts, data=np.linspace(0, 1, 7), residuals=residuals, work=1000).traced()
    at, used = np.random.default_rng(0).normal(size=21).astype(np.float32), np.arange(21) % 20 < 11

    def quadratic(used):
        return local_quadratic(model, lambda z: model.spec.position(z, jnp.int32(11)), at, used)

    assert model.spec.is_costly
    for own, whole in zip(jax.jit(quadratic)(used), jax.jit(quadratic)(None), strict=True):
        np.testing.assert_allclose(own, whole, atol=1e-4)
