"""The coordinates give the paper's prior, and every move of a crack leaves it as it is."""

from dataclasses import replace

import numpy as np
import pytest

import radjax
from radjax.cracks import moves
from radjax.cracks.geometry import crossing, inside
from radjax.cracks.measurements import read_measurements
from radjax.cracks.model.coordinates import VOLUME, to_ends, to_latent
from radjax.cracks.model.problem import PAPER_INTENSITY, Assumptions, Problem
from radjax.testing import prior_recovery

pytestmark = pytest.mark.slow

# Four rows and one term a crack: the likelihood is off, or only lends the Gibbs step its residuals.
MODEL = Problem(
    read_measurements(radjax.simulate_cracks([], electrodes=8, patterns=1, noise_variance=100)),
    Assumptions(conductivity=1, variance_prior="lognormal(6, 1.5)", max_cracks=4),
    order=1,
).to_model()


def uniform_tips(rng, count):
    return (np.sqrt(rng.random((count, 2))) * np.exp(2j * np.pi * rng.random((count, 2)))).view(float).T


def test_normal_numbers_give_tips_that_are_uniform_in_the_disk():
    rng, size = np.random.default_rng(0), 200_000
    ends, share = to_ends(rng.normal(size=(4, size))), np.pi**2 / VOLUME
    assert abs(inside(ends).mean() - share) < 4 * np.sqrt(share * (1 - share) / size)

    def features(ends):
        x1, y1, x2, y2 = ends
        radii = x1**2 + y1**2, x2**2 + y2**2
        return np.stack([x1 + x2, x1 * x2, x1 * y1 + x2 * y2, np.hypot(x2 - x1, y2 - y1), np.maximum(*radii)])

    found, exact = features(ends[:, inside(ends)]), features(uniform_tips(rng, size))
    assert np.all(np.abs(found.mean(1) - exact.mean(1)) < 4 * exact.std(1) * np.sqrt(2.1 / size))


def test_every_crack_has_one_name_whichever_tip_comes_first():
    ends = uniform_tips(np.random.default_rng(1), 2000)
    latent = to_latent(ends)
    np.testing.assert_allclose(to_latent(np.roll(ends, 2, axis=0)), latent, atol=1e-9)
    back = to_ends(latent)
    assert np.minimum(*(np.abs(way - ends).max(axis=0) for way in (back, np.roll(back, 2, 0)))).max() < 1e-6


@pytest.mark.parametrize(
    "sweep",
    [
        (moves.translate, moves.rotate, moves.paper_translate, moves.paper_rotate, moves.redraw_variance),
        (moves.break_or_join,),
    ],
    ids=["within a count", "between counts"],
)
def test_the_moves_return_the_prior(sweep):
    recovery = prior_recovery(MODEL, sweep, particles=2**12, sweeps=40)
    assert recovery.passed, recovery
    assert min(recovery.acceptance.values()) > 0.02


def test_a_split_without_its_jacobian_is_caught():
    def broken(noise, particle, target):
        proposal = moves.break_or_join(noise, particle, target)
        added = proposal.position.count - particle.position.count
        return proposal._replace(log_ratio=proposal.log_ratio - added * np.log(4).item())

    assert not prior_recovery(MODEL, [broken], particles=2**12, sweeps=40).passed


def test_with_the_likelihood_off_the_papers_sampler_agrees_with_rejection_sampling():
    rng = np.random.default_rng(0)
    counts = rng.poisson(PAPER_INTENSITY * np.pi**2, 20_000)
    kept = [count for count in counts if count <= 4 and not crossing(uniform_tips(rng, count)).any()]
    model = replace(MODEL, log_likelihood=lambda *_: 0.0, widen_to=None)
    result = radjax.infer(
        model, method="tempering", guide=False, moves=moves.PAPER_SWEEP[:2], iterations=2**17, chains=128
    )
    by_chain = np.array([np.bincount(chain, minlength=5) / len(chain) for chain in result.draws["count"]])
    error = np.sqrt(by_chain.var(axis=0, ddof=1) / len(by_chain) + 0.25 / len(kept))
    assert np.all(np.abs(result.count_probabilities - np.bincount(kept) / len(kept)) < 4 * error)
    assert abs(result.log_evidence - model.log_likelihood_offset) < 4 * result.log_evidence_error + 0.01
