"""Simulation-based calibration (Talts et al., 2018) of a user's model.

If parameters come from the prior and data from the likelihood, then the rank of the true value of any
quantity among the posterior's draws is uniform. A wrong likelihood or a failing sampler breaks that.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from radjax.batches import infer_each
from radjax.errors import InputError
from radjax.infer import infer
from radjax.model.checks import capped
from radjax.model.model import Model
from radjax.results.estimates import CREDIBILITY, align
from radjax.results.predictive import prior_predictive
from radjax.results.result import Result

FALSE_ALARM = 0.01
MOST_ELEMENTS = 16  # Of a shared array.


@dataclass(frozen=True, repr=False)
class Calibration:
    """The outcome of `radjax.calibrate`.

    Attributes:
        ranks: For each quantity and run, the share of the posterior below the truth, with ties broken at
            random. The quantities are each count, each shared number, and the sum of each parameter over
            the components.
    """

    ranks: dict[str, np.ndarray]

    @property
    def coverage(self) -> dict[str, float]:
        """The share of the runs whose central 95% interval holds the truth."""
        return {name: float(np.mean(np.abs(own - 0.5) < CREDIBILITY / 2)) for name, own in self.ranks.items()}

    @property
    def p_values(self) -> dict[str, float]:
        """Of each quantity's ranks being uniform, against a shift and against a wrong width."""
        from scipy.stats import kstest

        return {
            name: min(2 * min(kstest(part, "uniform").pvalue for part in (own, np.abs(2 * own - 1))), 1.0)
            for name, own in self.ranks.items()
        }

    @property
    def passed(self) -> bool:
        """Whether all ranks may be uniform. A right model fails at most one seed in a hundred."""
        return bool(min(self.p_values.values()) > FALSE_ALARM / len(self.ranks))

    def __repr__(self) -> str:
        rows = [[name, f"{self.coverage[name]:.2f}", f"{p:.2g}"] for name, p in self.p_values.items()]
        head = f"{'Calibrated' if self.passed else 'Not calibrated'}, in {len(self.ranks['count'])} runs"
        return "\n".join([head, "", *align([["quantity", "95% coverage", "p"], *rows])])


def calibrate(model: Model, runs: int = 100, *, seed: int = 0, **options: Any) -> Calibration:
    """Infer from data that the model itself has made, and check that the truths fall where they should.

    Args:
        model: One from `radjax.from_numpyro`, or a `Model` with `observe`.
        runs: How many data sets. They go through `radjax.infer_many`, and any that does not converge there
            through `radjax.infer`.
        seed: Of the data sets and the runs.
        options: For `radjax.infer`, such as `particles`. With `method`, or another that `infer_many` lacks,
            every data set goes through `infer`.

    Example:
        >>> radjax.calibrate(model, 200).passed
    """
    if not (isinstance(runs, int | np.integer) and runs > 1):
        raise InputError(f"`runs` is {runs}; give a whole number, 2 or more.")
    truths, rng = prior_predictive(model, runs, seed=seed), np.random.default_rng([seed, 1])
    observed = [
        name for name in model.data if name in truths and name not in {**model.component, **model.shared}
    ]
    data_sets = [model.data | {name: truths[name][run] for name in observed} for run in range(runs)]
    ranks: dict[str, list[float]] = {}
    for run, result in enumerate(_results(model, data_sets, seed, options)):
        truth = _quantities(result, {name: values[run][None, None] for name, values in truths.items()})
        for name, draws in _quantities(result, result.draws).items():
            below, at_most = np.mean(draws < truth[name]), np.mean(draws <= truth[name])
            ranks.setdefault(name, []).append(float(rng.uniform(below, at_most)))
    return Calibration({name: np.array(own) for name, own in ranks.items()})


def _results(model: Model, data_sets: list[dict], seed: int, options: dict[str, Any]) -> Iterator[Result]:
    """As one batch, unless the options ask for a sampler. `infer` takes those that do not converge."""
    models = [replace(capped(model), data=data) for data in data_sets]
    is_batched = options.keys() <= {"particles", "device", "precision"}
    batch = infer_each(models, seed=seed, **options) if is_batched else []
    for run, own in enumerate(models):
        is_done = is_batched and batch[run].diagnostics["converged"]
        yield batch[run] if is_done else infer(own, seed=seed * len(models) + run, **options)


def _quantities(result: Result, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Numbers that need no labels, as chain × draw."""
    found = {"count": draws["count"]}
    for kind, own in result.kinds.items() if len(result.kinds) > 1 else ():
        found[f"count of {kind}"] = np.sum(~np.isnan(draws[own["parameters"][0]]), axis=-1)
    for name in [name for name in result.draws if name not in ("count", "log_likelihood")]:
        values, period = draws[name].astype(float), result.problem.periodic.get(name)
        label = name if period is None else f"cosine of {name}"
        values = values if period is None else np.cos(2 * np.pi * values / period)
        if name in result.parameters:
            # Rounding must not break the ties of a sum that never varies, as that of weights.
            sums = np.nansum(values, axis=-1)
            found[f"sum of {label}"] = np.where(np.abs(sums - 1) < 1e-5, 1, sums)
        elif values.ndim == 2:
            found[label] = values
        else:
            rows = np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)[:MOST_ELEMENTS]
            found |= {f"{label}[{index}]": row for index, row in enumerate(rows)}
    return found
