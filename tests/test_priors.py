"""Priors as strings and as NumPyro distributions, against SciPy."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

from radjax import InputError
from radjax.model import priors, quantiles

LATENT = np.linspace(-4.5, 4.5, 73) + 0.0013


@pytest.mark.parametrize(
    ("prior", "exact"),
    [
        ("uniform(-2, 5)", stats.uniform(-2, 7)),
        ("Log-Uniform(0.1, 1e4)", stats.loguniform(0.1, 1e4)),
        ("normal(3, 2)", stats.norm(3, 2)),
        ("lognormal(1, 2)", stats.lognorm(2, scale=np.e)),
        ("laplace(1, 0.2)", stats.laplace(1, 0.2)),
        ("exponential(7)", stats.expon(scale=7)),
        (" gamma( 1.5,8000 )", stats.gamma(1.5, scale=8000)),
        (lambda: dist.Gamma(1.5, 1 / 8000), stats.gamma(1.5, scale=8000)),
        (lambda: dist.Gamma(0.3, 2.0), stats.gamma(0.3, scale=0.5)),
        (lambda: dist.LogUniform(0.1, 1e4), stats.loguniform(0.1, 1e4)),
        (lambda: dist.Beta(2.0, 5.0), stats.beta(2, 5)),
        (lambda: dist.StudentT(2.0, 100.0, 0.5), stats.t(2, 100, 0.5)),
        (lambda: dist.HalfNormal(3.0), stats.halfnorm(scale=3)),
        (lambda: dist.InverseGamma(3.0, 2.0), stats.invgamma(3, scale=2)),
        (lambda: dist.TruncatedNormal(1.0, 2.0, low=0.0), stats.truncnorm(-0.5, np.inf, 1, 2)),
    ],
)
def test_a_normal_latent_number_has_the_prior(prior, exact):
    table = priors.tabulate(prior if isinstance(prior, str) else prior(), "it")
    values = quantiles.to_values(table, np.zeros(len(LATENT), int), LATENT)
    assert stats.norm.ppf(exact.cdf(values)) == pytest.approx(LATENT, abs=2e-3)


def test_values_go_back_to_their_latent_numbers():
    table = priors.tabulate("gamma(2, 15)", "it").astype(np.float32)
    values = quantiles.to_values(table, np.zeros(len(LATENT), int), LATENT)
    latent, slope = quantiles.to_latent(quantiles.jnp.asarray(table), values)
    assert np.asarray(latent) == pytest.approx(LATENT, abs=1e-4)
    assert np.asarray(slope) == pytest.approx(
        stats.norm.pdf(LATENT) / stats.gamma(2, scale=15).pdf(values), rel=0.01
    )


def test_counts():
    assert priors.count_probabilities("binomial(4, 0.25)") == pytest.approx(
        stats.binom(4, 0.25).pmf(range(5))
    )
    assert priors.count_probabilities("binomial(3, 0.5, 1)") == pytest.approx([0, 0.25, 0.5, 0.25])
    assert priors.count_probabilities(dist.Binomial(2, 0.5)) == pytest.approx([0.25, 0.5, 0.25], rel=1e-5)
    assert priors.count_probabilities(dist.Poisson(1.0), 2) == pytest.approx([0.4, 0.4, 0.2], rel=1e-5)
    assert priors.count_probabilities(2).tolist() == [0, 0, 1]
    assert priors.is_unbounded("poisson(0.001)")


@pytest.mark.parametrize(
    "prior", ["uniform(2, 1)", "gamma(1)", "normal(0, nan)", "lognormal(0, 90)", "", 3.0]
)
def test_impossible_priors_are_refused(prior):
    with pytest.raises(InputError, match="the height"):
        priors.tabulate(prior, "the height")


def test_an_inverted_numpyro_range_is_refused():
    with pytest.raises(InputError, match="impossible"):
        priors.tabulate(dist.Uniform(2.0, 1.0, validate_args=False), "it")
