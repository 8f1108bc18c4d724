"""One run of `particles` or Eryn on three_sources_16s.csv, as JSON. Usage: numpy_peers.py NAME SEED."""

import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy import special, stats

SURVEY = Path(__file__).resolve().parent.parent / "tests" / "data" / "three_sources_16s.csv"
X, Y, COUNTS, EXPOSURE = np.loadtxt(SURVEY, delimiter=",", skiprows=1).T
LOG_FACTORIALS = special.gammaln(COUNTS + 1).sum()


def signal(x: np.ndarray, y: np.ndarray, log_strength: np.ndarray) -> np.ndarray:
    return np.exp(log_strength[:, None]) / 0.21 / ((X - x[:, None]) ** 2 + (Y - y[:, None]) ** 2)


def log_likelihood(signals: np.ndarray) -> np.ndarray:
    mean = EXPOSURE * (0.9 + signals)
    return np.log(mean) @ COUNTS - mean.sum(axis=-1) - LOG_FACTORIALS


def with_particles() -> dict:
    import particles
    from particles import distributions, smc_samplers

    class Sources(smc_samplers.StaticModel):
        def loglik(self, theta: np.ndarray, t: None = None) -> np.ndarray:
            return log_likelihood(
                sum(signal(theta[f"x{i}"], theta[f"y{i}"], theta[f"q{i}"]) for i in range(3))
            )

    laws = {
        "x": distributions.Uniform(-50, 200),
        "y": distributions.Uniform(-20, 150),
        "q": distributions.LogD(distributions.Gamma(1.5, 1 / 8000)),
    }
    prior = distributions.StructDist({f"{name}{i}": law for name, law in laws.items() for i in range(3)})
    run = particles.SMC(fk=smc_samplers.AdaptiveTempering(Sources(prior=prior), len_chain=400), N=100)
    run.run()
    return {"log_evidence": float(run.logLt)}


def with_eryn() -> dict:
    from eryn.ensemble import EnsembleSampler
    from eryn.moves import GaussianMove
    from eryn.prior import ProbDistContainer, uniform_dist
    from eryn.state import State

    def grouped(sources: np.ndarray, groups: np.ndarray) -> np.ndarray:
        return log_likelihood(
            np.add.reduceat(signal(*sources.T), np.flatnonzero(np.diff(groups, prepend=-1)))
        )

    prior = ProbDistContainer(
        {0: uniform_dist(-50, 200), 1: uniform_dist(-20, 150), 2: stats.loggamma(1.5, np.log(8000))}
    )
    shape = temperatures, walkers, slots = 12, 32, 4
    # As in the baseline: one source at a time, by steps of several sizes.
    one_at_a_time = [
        ("source", np.repeat((np.arange(slots) == slot)[:, None], 3, axis=1)) for slot in range(slots)
    ]
    moves = [
        (
            GaussianMove(
                {"source": np.diag([step, step, min(step / 8, 2)]) ** 2}, gibbs_sampling_setup=one_at_a_time
            ),
            0.25,
        )
        for step in (0.1, 0.6, 4, 30)
    ]
    sampler = EnsembleSampler(
        walkers,
        {"source": 3},
        grouped,
        {"source": prior},
        tempering_kwargs={"ntemps": temperatures, "Tmax": 1e5},
        branch_names=["source"],
        nleaves_max={"source": slots},
        nleaves_min={"source": 1},
        provide_groups=True,
        vectorize=True,
        moves=moves,
        rj_moves=True,
    )
    start = State(
        {"source": prior.rvs(size=shape)},
        inds={"source": np.broadcast_to(np.arange(slots) < 2, shape).copy()},
    )
    sampler.run_mcmc(start, 100, burn=1500, thin_by=5)
    return {"count": int(np.bincount(sampler.get_nleaves()["source"][:, 0].ravel()).argmax())}


if __name__ == "__main__":
    np.random.seed(int(sys.argv[2]))  # noqa: NPY002 - both libraries draw from the global generator.
    began = time.perf_counter()
    answer = {"particles": with_particles, "eryn": with_eryn}[sys.argv[1]]()
    print(json.dumps(answer | {"seconds": time.perf_counter() - began}))
