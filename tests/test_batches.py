"""`sample` and `infer_many` against exact answers: the sum of an unknown number of standard normals."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import toy
from scipy import stats

import radjax
from radjax.inference.moves.lead_step import lead_step
from radjax.model.data_sets import with_each
from radjax.runtime.layout import vmap_last
from radjax.testing import prior_recovery

NOISE, TOTALS = 0.2, np.linspace(-3, 3, 12)
BINOMIAL = stats.binom(3, 0.5).pmf(range(4))
LIMIT = stats.t(7).isf(1e-4)  # An error from eight islands is itself uncertain.


def observe(scene, data):
    return {"y": dist.Normal(jnp.sum(scene.components["term"] * scene.live), NOISE)}


def log_likelihood(scene, data):
    return observe(scene, data)["y"].log_prob(data["y"])


def terms(total, noise=NOISE):
    with radjax.components("terms", count="binomial(3, 0.5)") as live:
        term = numpyro.sample("term", dist.Normal())
    numpyro.sample("y", dist.Normal(jnp.sum(term * live), noise), obs=total)


MODEL = radjax.Model(
    log_likelihood, component={"term": "normal(0, 1)"}, count="binomial(3, 0.5)", observe=observe
)


def measured(totals):
    return [{"y": np.array(total, float)} for total in totals]


def exact(total, prior=BINOMIAL):
    """The log evidence and the count probabilities."""
    joint = prior * stats.norm(0, np.sqrt(np.arange(len(prior)) + NOISE**2)).pdf(total)
    return np.log(joint.sum()), joint / joint.sum()


def assert_honest(misses, errors):
    """No miss is beyond its error bar, and the bars are neither half nor twice what they should be."""
    scores = np.asarray(misses) / np.asarray(errors)
    assert np.abs(scores).max() < LIMIT
    assert 0.5 < np.sqrt(np.mean(scores**2)) < 2


@pytest.mark.slow
def test_sample_is_exact_under_jit_and_vmap_and_says_when_its_stages_ran_out():
    model = radjax.from_numpyro(terms, np.array(0.0))
    totals = np.r_[TOTALS, 300.0]  # The last is far out in the prior's tail.
    each = jax.vmap(lambda key, total: radjax.sample(key, model, data={"total": total}, max_stages=30))
    found = jax.device_get(jax.jit(each)(jax.random.split(jax.random.key(0), len(totals)), totals))
    assert found.is_finished.tolist() == found.is_converged.tolist() == [True] * len(TOTALS) + [False]
    assert np.isnan(found.log_evidence[-1])

    found = jax.tree.map(lambda array: array[:-1], found)
    log_evidences, probabilities = map(np.array, zip(*map(exact, TOTALS), strict=True))
    assert_honest(found.log_evidence - log_evidences, found.log_evidence_error)
    assert_honest((found.count_probabilities - probabilities)[:, 1:], found.count_errors[:, 1:])
    draws = found.draws
    assert np.array_equal(np.sum(~np.isnan(draws["term"]), axis=-1), draws["count"])
    expected = stats.norm(np.nansum(draws["term"], axis=-1), NOISE).logpdf(TOTALS[:, None])
    np.testing.assert_allclose(draws["log_likelihood"], expected, atol=1e-3)


@pytest.fixture(scope="module")
def results():
    return radjax.infer_many(MODEL, measured(TOTALS))


@pytest.mark.slow
def test_every_result_is_exact_within_its_errors(results):
    log_evidences, probabilities = map(np.array, zip(*map(exact, TOTALS), strict=True))
    errors = np.array([result.log_evidence_error for result in results])
    assert_honest([result.log_evidence for result in results] - log_evidences, errors)
    given_two = stats.norm(0, np.sqrt(2 + NOISE**2)).logpdf(TOTALS)
    assert_honest(
        [result.count_log_evidence[2] for result in results] - given_two,
        [result.count_log_evidence_error[2] for result in results],
    )
    for result, total, own in zip(results, TOTALS, probabilities, strict=True):
        assert result.problem.data["y"] == total
        assert own[result.count] > own.max() - 0.1
        assert "not converged" not in result.headline()


@pytest.mark.slow
def test_a_result_depends_on_its_seed_and_place_alone(results):
    shares = []
    again = radjax.infer_many(MODEL, measured(TOTALS[:2]), progress=shares.append)
    assert [result.log_evidence for result in again] == [result.log_evidence for result in results[:2]]
    assert shares[-1] == 1
    assert radjax.infer_many(MODEL, measured(TOTALS[:1]), seed=1)[0].log_evidence != results[0].log_evidence
    assert radjax.infer_many(MODEL, []) == []


@pytest.mark.slow
def test_islands_that_disagree_get_more_effort_and_then_say_so(monkeypatch):
    monkeypatch.setattr("radjax.inference.batched.MOST_EVIDENCE_ERROR", 0)
    (result,) = radjax.infer_many(MODEL, measured(TOTALS[:1]))
    assert result.diagnostics["revisions"] == ["islands disagree"] * 2
    assert result.headline().endswith("(not converged)")
    assert "use more particles" in result.warnings[0]


@pytest.mark.slow
def test_only_a_count_that_presses_on_the_cap_gets_a_higher_one():
    prior = stats.binom(6, 0.1).pmf(range(7))
    model = replace(MODEL, count=prior, max_count=3, widen_to=6)
    easy, hard = radjax.infer_many(model, measured([0, 5]))
    assert (easy.problem.max_count, hard.problem.max_count) == (3, 6)
    for result, total in ((easy, 0), (hard, 5)):
        assert abs(result.log_evidence - exact(total, prior)[0]) < LIMIT * result.log_evidence_error


@pytest.mark.slow
def test_a_data_set_with_no_answer_is_named():
    with pytest.raises(radjax.SamplingError, match=r"`data_sets\[1\]`, the likelihood is zero or NaN"):
        radjax.infer_many(MODEL, measured([0, np.nan]))


@pytest.mark.slow
def test_calibration_runs_as_a_batch(monkeypatch):
    monkeypatch.delattr("radjax.calibration.infer")
    assert radjax.calibrate(replace(MODEL, data={"y": np.array(0.0)}), 40).passed


def test_new_arguments_reach_a_numpyro_function_and_its_observed_sites():
    model = radjax.from_numpyro(terms, np.array(0.0), noise=0.2)
    (changed,) = with_each(model, [{"total": np.array(2.0), "noise": 0.5}])
    assert changed.data["y"] == 2
    (halved,) = with_each(radjax.from_numpyro(lambda x: terms(x / 2), np.array(0.0)), [{"x": np.array(4.0)}])
    empty = radjax.Scene({"term": jnp.zeros(3)}, jnp.zeros(3, bool), {})
    for own, noise in ((changed, 0.5), (halved, NOISE)):
        assert own.log_likelihood(empty, own.data) == pytest.approx(stats.norm(0, noise).logpdf(2), rel=1e-5)


def test_a_prior_that_depends_on_the_data_is_refused():
    def scaled(y):
        numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal(0, y.max()))), obs=y)

    model = radjax.from_numpyro(scaled, np.ones(2))
    with pytest.raises(radjax.InputError, match="the prior of 'mean' depends on an argument"):
        radjax.infer_many(model, [{"y": np.ones(2)}])
    with pytest.raises(radjax.InputError, match=r"dictionary of array arguments.*use y\."):
        radjax.infer_many(model, [np.ones(2)])
    with pytest.raises(radjax.InputError, match=r"`y` has shape \(3,\) and the model's has \(2,\)"):
        radjax.infer_many(model, [{"y": np.ones(3)}])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: radjax.infer_many(MODEL, {"y": TOTALS}), "`data_sets` is a dict"),
        (lambda: radjax.infer_many(MODEL, [{"y": 1.0}, {"z": 1.0}]), r"`data_sets\[1\]` has the structure"),
        (lambda: radjax.infer_many(MODEL, [{"y": 1.0}, {"y": TOTALS}]), r"\[1\]\['y'\]` has shape \(12,\)"),
        (lambda: radjax.infer_many(MODEL, TOTALS, particles=10), "`particles` is 10"),
        (lambda: radjax.sample(jax.random.key(0), replace(MODEL, count="poisson(2)")), "`max_count`"),
        (lambda: radjax.sample(jax.random.key(0), MODEL, passes=0), "`passes` is 0"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(radjax.InputError, match=message):
        call()


def test_the_step_round_a_lead_keeps_the_prior():
    assert prior_recovery(toy.peaks_model(), [lead_step], particles=2**12).passed


def test_vmap_last_computes_what_vmap_does():
    grid = np.linspace(0, 1, 5, dtype=np.float32)

    def function(own):
        terms = jnp.where(own["live"], jnp.exp(-((grid[:, None] - own["place"]) ** 2)), own["floor"])
        looped = jax.lax.fori_loop(0, 2, lambda _, total: total * own["floor"] + 1, own["floor"])
        products = terms @ own["place"] + (grid @ terms).sum() + (terms @ terms.T)[0] + terms @ grid[:3]
        products += jax.nn.logsumexp(jnp.append(terms, grid[:, None] * jnp.ones(1), axis=1), axis=1)
        many = jnp.tile(terms, 7).at[0, 5].set(jnp.nan)  # With ties.
        products += many.argmin(axis=1) + 100 * many.argmax(axis=1)
        return jax.nn.softplus(products) + jnp.sort(own["place"])[own["live"].sum() % 3] + looped

    rng = np.random.default_rng(0)
    tree = {"place": rng.random((3, 7)), "live": rng.random((3, 7)) < 0.5, "floor": rng.random(7)}
    for own in (function, lambda _: jnp.ones(2)):
        np.testing.assert_allclose(jax.jit(vmap_last(own))(tree), jax.jit(jax.vmap(own, -1, -1))(tree), 1e-5)


@pytest.mark.slow
def test_a_narrow_mode_that_every_island_missed_is_noticed_by_the_scan():
    """A spike in 1 / 4,000 of the prior raises the probability of one component from 0.5 to 0.75."""

    def spiked(scene, data):
        is_hit = jnp.abs(scene.components["place"] - 0.3) < 1 / 8000
        return jnp.sum(scene.live * is_hit) * np.log(8000) * data

    model = radjax.Model(spiked, component={"place": "uniform(0, 1)"}, count=[0.5, 0.5], data=np.ones(()))
    each = jax.jit(jax.vmap(lambda key, data: radjax.sample(key, model, data=data, passes=1)))
    found = each(jax.random.split(jax.random.key(0), 8), np.arange(8) % 2 * 1.0)
    is_right = np.abs(found.count_probabilities[:, 1] - np.array([0.5, 0.75] * 4)) < 0.1
    assert np.all(found.is_converged[::2])
    assert not np.all(is_right)
    assert not np.any(found.is_converged & ~is_right)
