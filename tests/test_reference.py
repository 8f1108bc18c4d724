"""`radjax.locate` against posteriors that were computed by other means."""

import jax
import numpy as np
import pytest
from cases import DATA, FAINT, REFERENCE, THREE_FIXED, THREE_FREE, moments

import radjax


@pytest.mark.parametrize("exposure", ["16s", "48s"])
def test_three_sources_with_the_count_fixed(exposure):
    known = REFERENCE["three_sources"][exposure]
    runs = [
        radjax.locate(DATA / f"three_sources_{exposure}.csv", seed=seed, **THREE_FIXED) for seed in range(20)
    ]
    evidences = np.array([run.log_evidence for run in runs])
    assert np.sqrt(np.mean((evidences - known["log_evidence"]) ** 2)) < 0.1
    assert 0.5 < np.mean([run.log_evidence_error for run in runs]) / evidences.std(ddof=1) < 2
    for run in runs:
        assert run.count_probabilities.tolist() == [0, 0, 0, 1]
        assert np.all(np.abs(moments(run, "mean") - known["mean"]) < 0.1 * np.array(known["sd"]))
        assert moments(run, "sd") == pytest.approx(np.array(known["sd"]), rel=0.1)
        assert run.information_gain == pytest.approx(known["information_gain"], abs=0.25)


def test_three_sources_with_the_count_free():
    for seed in range(5):
        result = radjax.locate(DATA / "three_sources_16s.csv", seed=seed, **THREE_FREE)
        assert 0.99 < result.count_probabilities[3] < 0.9995
        assert result.fit["passed"]
        assert not result.warnings


@pytest.mark.parametrize("guide", [True, False])
def test_faint_sources_leave_the_count_in_doubt(guide):
    known = REFERENCE["faint"]
    result = radjax.locate(DATA / "faint.csv", guide=guide, **FAINT)
    assert result.count_probabilities == pytest.approx(known["count_probabilities"], abs=0.02)
    assert result.log_evidence == pytest.approx(known["log_evidence"], abs=0.05)


def test_no_source_at_all_has_the_evidence_of_the_background():
    result = radjax.locate(DATA / "faint.csv", **FAINT | {"count_prior": [1, 0, 0, 1e-30]})
    assert (result.count, result.sources) == (0, [])
    assert result.log_evidence == pytest.approx(REFERENCE["faint"]["log_evidence_by_count"][0], abs=0.01)


def test_a_seed_gives_one_result():
    first, second, other = (
        radjax.locate(DATA / "three_sources_16s.csv", seed=seed, **THREE_FIXED) for seed in (4, 4, 5)
    )
    assert first.to_dict() == second.to_dict() != other.to_dict()


@pytest.mark.usefixtures("compiling_ahead")
def test_new_data_seeds_and_priors_compile_nothing(caplog):
    radjax.locate(DATA / "three_sources_16s.csv", **THREE_FREE)
    changes = {
        "strength_prior": "lognormal(6, 2)",
        "count_prior": "binomial(4, 0.5)",
        "background_rate": 0.95,
    }
    with jax.log_compiles():
        result = radjax.locate(DATA / "three_sources_48s.csv", seed=3, **THREE_FREE | changes)
    assert result.count == 3
    assert not [record for record in caplog.records if "ompil" in record.getMessage()]
