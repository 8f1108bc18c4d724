"""BayesBay on the partition, or Eryn on the pulses and waves. Usage: classics_peers.py NAME SEED.

It reads the data as JSON, and prints its processor time and the count's frequencies after each step. Both
are set up as their makers do for nearly these very problems: BayesBay in its example of partition modelling,
and Eryn in its example of two branches, which starts every walker at the truth.
"""

import json
import random
import sys
import time

import numpy as np
from scipy.stats import poisson


def with_bayesbay(y: np.ndarray) -> np.ndarray:
    from bayesbay import BayesianInversion
    from bayesbay.discretization import Voronoi1D
    from bayesbay.likelihood import LogLikelihood, Target
    from bayesbay.parameterization import Parameterization
    from bayesbay.prior import GaussianPrior

    x = (np.arange(100) + 0.5) / 10

    def predicted(state: dict) -> np.ndarray:
        sites = state["cells"]["discretization"]
        return state["cells"]["value"][np.searchsorted((sites[1:] + sites[:-1]) / 2, x)]

    value = GaussianPrior("value", mean=0, std=25, perturb_std=3.5)
    cells = Voronoi1D(
        "cells", 0, 10, 0.75, n_dimensions_min=2, n_dimensions_max=20, parameters=[value], birth_from="prior"
    )
    likelihood = LogLikelihood(Target("y", y, covariance_mat_inv=1 / 25), predicted)
    inversion = BayesianInversion(Parameterization(cells), likelihood, n_chains=10, save_dpred=False)
    inversion.run(n_iterations=300_000, save_every=200, verbose=False, parallel_config={"n_jobs": 1})
    counts = np.array(inversion.get_results(concatenate_chains=False)["cells.n_dimensions"])
    return np.array([np.bincount(step, minlength=21) for step in counts.T])


def with_eryn(y: np.ndarray) -> np.ndarray:
    """Its count priors are flat, so the draws are weighted by the problem's."""
    from eryn.ensemble import EnsembleSampler
    from eryn.moves import GaussianMove
    from eryn.prior import uniform_dist
    from eryn.state import State

    t, shape, slots = np.linspace(-1, 1, 500)[:, None], (8, 20), {"pulses": 8, "waves": 4}
    ranges = {"pulses": [(2.5, 3.5), (-1, 1), (0.01, 0.21)], "waves": [(0.5, 1.5), (1, 20), (0, 2 * np.pi)]}
    truth = {
        "pulses": [(3.3, -0.2, 0.1), (2.6, -0.1, 0.1), (3.4, 0, 0.1), (2.9, 0.3, 0.1)],
        "waves": [(1.3, 10.1, 1), (0.8, 4.6, 1.2)],
    }

    def log_likelihood(branches: list) -> float:
        (height, centre, width), (size, frequency, phase) = (
            np.zeros((3, 0)) if own is None else own.T for own in branches
        )
        pulses = np.exp(-0.5 * ((t - centre) / width) ** 2) @ height
        return -np.sum((y - pulses - np.sin(2 * np.pi * frequency * t + phase) @ size) ** 2) / 8

    sampler = EnsembleSampler(
        shape[1],
        dict.fromkeys(slots, 3),
        log_likelihood,
        {name: {i: uniform_dist(*span) for i, span in enumerate(own)} for name, own in ranges.items()},
        tempering_kwargs={"ntemps": shape[0]},
        branch_names=list(slots),
        nleaves_max=slots,
        nleaves_min=dict.fromkeys(slots, 0),
        moves=GaussianMove(dict.fromkeys(slots, 1e-5 * np.eye(3))),
        rj_moves="separate_branches",  # With True, both change at once, and the total stays even.
    )
    rng = np.random.default_rng(0)
    start = State(
        {name: rng.normal(np.resize(truth[name], (n, 3)), 0.01, (*shape, n, 3)) for name, n in slots.items()},
        inds={name: np.tile(np.arange(n) < len(truth[name]), (*shape, 1)) for name, n in slots.items()},
    )
    sampler.run_mcmc(start, 2000, thin_by=10)
    pulses, waves = (sampler.get_nleaves()[name][:, 0] for name in slots)
    weights = poisson.pmf(pulses, 4) * poisson.pmf(waves, 2)
    return np.array([np.bincount(*step, minlength=13) for step in zip(pulses + waves, weights, strict=True)])


if __name__ == "__main__":
    random.seed(int(sys.argv[2]))
    np.random.seed(int(sys.argv[2]))  # noqa: NPY002 - both libraries draw from the global generators.
    data, began = np.array(json.load(sys.stdin)), time.process_time()
    frequencies = {"BayesBay": with_bayesbay, "Eryn": with_eryn}[sys.argv[1]](data)
    print(json.dumps({"seconds": time.process_time() - began, "frequencies": frequencies.tolist()}))
