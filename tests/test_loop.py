"""Each status of the loop in `radjax.infer` arises when it should, and the next pass mends what it names."""

from importlib import import_module

import jax.numpy as jnp
import numpy as np
import pytest
import toy
from cases import DATA, REFERENCE, THREE_FIXED, moments
from jax.scipy.stats import norm

import radjax
from radjax.inference.guide.mixture import build_guide
from radjax.inference.samplers import guided_smc

BROAD, NEEDLE, NEEDLE_SHARE = (3.0, 0.1), (7.0, 1e-4), 0.9


def two_modes(scene, data):
    x = scene.components["x"][0]
    terms = np.log(1 - NEEDLE_SHARE) + norm.logpdf(x, *BROAD), np.log(NEEDLE_SHARE) + norm.logpdf(x, *NEEDLE)
    return jnp.logaddexp(*terms)


def from_the_nearer(scene, data):
    x = scene.components["x"]
    return jnp.where(x < 5, (BROAD[0] - x) / BROAD[1], (NEEDLE[0] - x) / NEEDLE[1])


def run_with_a_hidden_needle():
    """The search is told of the needle only once sampling has begun, as if the draws had led it there."""
    shares = []

    def suggest(rng, size, residuals, data):
        return {"x": np.full(size, (NEEDLE if shares else BROAD)[0])}

    model = radjax.Model(
        two_modes, component={"x": "uniform(0, 10)"}, count=1, residuals=from_the_nearer, suggest=suggest
    )
    return radjax.infer(model, particles=1024, progress=shares.append)


def test_a_missed_mode_is_sampled_by_the_next_pass():
    result = run_with_a_hidden_needle()
    assert result.diagnostics["revisions"] == ["missed mode"]
    assert np.mean(result.draws["x"] > 5) == pytest.approx(NEEDLE_SHARE, abs=4 * np.sqrt(0.09 / 500))
    assert result.log_evidence == pytest.approx(np.log(1 / 10), abs=4 * result.log_evidence_error)
    assert not result.warnings


@pytest.mark.slow
def test_with_no_further_pass_the_chains_take_over(monkeypatch):
    monkeypatch.setattr(import_module("radjax.infer"), "MOST_RERUNS", 0)
    result = run_with_a_hidden_needle()
    assert result.diagnostics["revisions"] == ["guide failed"]
    assert np.mean(result.draws["x"] > 5) == pytest.approx(NEEDLE_SHARE, abs=4 * np.sqrt(0.09 / 500))


def test_with_no_fallback_either_the_answer_is_wrong_and_says_so(monkeypatch):
    monkeypatch.setattr(import_module("radjax.infer"), "MOST_RERUNS", 0)
    monkeypatch.setattr(guided_smc, "MOST_WORK_FOR_CHAINS", 0)
    result = run_with_a_hidden_needle()
    assert np.mean(result.draws["x"] > 5) < 0.01
    assert "A last search found a better explanation" in result.warnings[-1]


@pytest.mark.slow
def test_a_poor_guide_is_replaced_and_the_run_takes_more_care(monkeypatch):
    calls, tuned = [], guided_smc.tuned_target

    def blind_at_first(search, model, *rest):
        target, doubt = tuned(search, model, *rest)
        calls.append(target)
        return target._replace(guide=build_guide(model)) if len(calls) == 1 else target, doubt

    monkeypatch.setattr(guided_smc, "tuned_target", blind_at_first)
    result, known = (
        radjax.locate(DATA / "three_sources_16s.csv", **THREE_FIXED),
        REFERENCE["three_sources"]["16s"],
    )
    assert result.diagnostics["revisions"] == ["poor guide"]
    assert result.diagnostics["stages"] > 3
    assert result.log_evidence == pytest.approx(known["log_evidence"], abs=0.1)
    assert np.all(np.abs(moments(result, "mean") - known["mean"]) < 0.1 * np.array(known["sd"]))


@pytest.mark.slow
@pytest.mark.parametrize("guide", [True, False])
def test_a_count_at_its_limit_raises_the_limit(guide):
    """The search notices it if there is one, and otherwise the draws do."""
    model = toy.peaks_model([(2, 4), (5, 4), (8, 4)], count="poisson(2)", max_count=2, widen_to=8)
    result = radjax.infer(model, method="smc", guide=guide)
    assert "count at its limit" in result.diagnostics["revisions"]
    assert [
        round(peak["centre"]["mean"]) for peak in sorted(result.components, key=lambda p: p["centre"]["mean"])
    ] == [2, 5, 8]


@pytest.mark.slow
def test_a_source_beyond_the_default_region_widens_it():
    result = radjax.locate(
        radjax.simulate([(150, 50, 3e5)], grid=(7, 7)), likelihood="poisson", background_rate=1
    )
    assert "range too narrow" in result.diagnostics["revisions"]
    assert result.count == 1
    assert result.sources[0]["x"]["mean"] == pytest.approx(150, abs=4 * result.sources[0]["x"]["sd"])


@pytest.mark.slow
def test_a_finely_measured_crack_raises_the_solvers_order():
    crack = (0.3, 0.0, 0.93, 0.1)
    result = radjax.find_cracks(radjax.simulate_cracks([crack], electrodes=16, noise_variance=1e-4), cracks=1)
    assert "order too low" in result.diagnostics["revisions"]
    assert result.problem.order > 4
    for name, truth in zip(result.parameters, crack, strict=True):
        assert result.cracks[0][name]["mean"] == pytest.approx(truth, abs=4 * result.cracks[0][name]["sd"])
