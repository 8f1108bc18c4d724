"""Each move of parallel tempering leaves its target as it is, and the libraries are true densities."""

import jax
import numpy as np
import pytest
from scipy.special import ndtri

import radjax
from radjax.inference.chains import ladder, library, whole_moves
from radjax.inference.chains.clustering import cluster
from radjax.inference.chains.ensemble import Runner, chain_moves, last
from radjax.inference.chains.library import Entries
from radjax.inference.chains.state import Amount
from radjax.inference.chains.sweeps import SWEEPS
from radjax.inference.chains.warm_up import from_prior
from radjax.inference.moves.random_walk import nudge_component
from radjax.runtime.sharding import Sharding
from radjax.testing import _statistics

CHAINS = 4096
MODEL = radjax.Model(
    lambda scene, data: 0.0,
    component={"place": "uniform(0, 1)", "size": "gamma(2, 1)"},
    shared={"scale": "lognormal(0, 0.5)", "centre": "normal(0, 1)"},
    count="binomial(4, 0.5)",
    periodic={"place": 1},
    moves=(nudge_component,),
).traced()


def made_up_entries(rng, number, size):
    factors = 0.6 * np.eye(size) + 0.15 * rng.normal(size=(number, size, size))
    covariance = factors @ factors.swapaxes(1, 2)
    return Entries(0.7 * rng.normal(size=(number, size)), covariance, rng.dirichlet(np.full(number, 5)))


@pytest.mark.slow
@pytest.mark.parametrize("beta", [0.0, 1.0])
@pytest.mark.parametrize("move", [*chain_moves(MODEL.spec)][1:], ids=lambda move: move.__name__)
def test_a_move_leaves_its_target_invariant(move, beta):
    """With the likelihood off, the target is the prior at β = 1 and the reference at 0."""
    rng = np.random.default_rng(0)
    runner = Runner(MODEL, None, Sharding(), rng)
    ensemble = from_prior(MODEL, CHAINS, 2, rng).knowing(
        fitted=made_up_entries(rng, 4, 2),
        found=made_up_entries(rng, 2, 2),
        shared=made_up_entries(rng, 1, 2),
        counts=np.array([1, 2, 6, 9, 3]),
        amount=Amount(np.array([False, True]), np.asarray(MODEL.tables)[1]),
        symmetries=np.array([[[0, 0], [0, 0.1]], [[-1, 0], [0, 0]]]),
    )
    learned = ensemble.knowledge.proposals(MODEL, True)

    def run(position, moves):
        ((record, tally),) = runner.run([runner.job(position, learned, beta, [moves] * SWEEPS)])
        return last(record), tally

    before = ensemble.position if beta else run(ensemble.position, [whole_moves.restart])[0]
    after, tally = run(before, [move] * 3)
    start, end = (_statistics(MODEL, position) for position in (before, after))
    drifts = np.array([end[name] - start[name] for name in start])
    scores = drifts.mean(axis=1) / drifts.std(axis=1).clip(min=1e-9) * np.sqrt(CHAINS)
    tried, _, accepted, *_ = tally.outcomes[runner.moves.index(move)]
    assert accepted / tried > 0.03
    assert np.abs(scores).max() < -ndtri(1e-4 / 2 / len(scores))


@pytest.mark.parametrize("size", [1, 3, 14])
def test_a_library_draws_from_the_density_that_it_states(size):
    """Then the prior over the library has a mean of one under its draws."""
    rng, draws = np.random.default_rng(size), 2**15
    entries = made_up_entries(rng, 3, size)._replace(covariance=np.tile(0.8 * np.eye(size), (3, 1, 1)))
    own = library.build_library(entries, np.tile(0.7 * entries.weight, (2, 1)), 4)

    @jax.jit
    def weights(own, uniform, normal):
        return jax.numpy.exp(-library.locate(own, library.draw(own, 0, uniform, normal)).log_ratios[0])

    found = np.asarray(
        weights(own, rng.random(draws), rng.normal(size=(library.normals_needed(size), draws))), float
    )
    assert found.mean() == pytest.approx(1, abs=4 * found.std() / np.sqrt(draws))


def test_clusters_of_very_different_sizes_are_each_fitted():
    rng = np.random.default_rng(0)
    centres, spreads = (
        np.array([[-1, 0], [0.5, 0.3], [0.501, 0.3]]),
        np.array([[0.2, 1], [1e-5, 0.1], [1e-5, 0.1]]),
    )
    fits = cluster((centres + spreads * rng.normal(size=(600, 3, 2))).reshape(-1, 2), 20)
    fits = fits.take(np.argsort(fits.centre[:, 0]))
    assert fits.weight == pytest.approx([1 / 3] * 3, abs=0.01)
    assert np.sqrt(np.diagonal(fits.covariance, axis1=1, axis2=2)) == pytest.approx(
        spreads, rel=4 / np.sqrt(1200)
    )


def test_the_ladder_gives_a_known_evidence_with_a_true_error():
    """From a standard normal to a likelihood of exp(-50 x²), with exact draws on every rung."""
    rng, betas = np.random.default_rng(0), ladder.first_betas(16)

    def log_weights():
        return -50 * rng.normal(size=(1, 16, 200)) ** 2 / (1 + 100 * betas[:, None])

    betas = ladder.respaced(betas, log_weights())
    series = np.array([ladder.log_evidence_series(betas, log_weights()) for _ in range(200)])
    scores = (series.mean(axis=1) + np.log(101) / 2) / series.std(axis=1) * np.sqrt(200)
    assert abs(scores.mean()) < 4 / np.sqrt(200)
    assert scores.std() == pytest.approx(1, abs=4 / np.sqrt(400))
