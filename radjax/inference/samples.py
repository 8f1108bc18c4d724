"""What every sampler returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from radjax.errors import SamplingError
from radjax.inference.diagnostics import CONVERGED, convergence

Progress = Callable[[float], object]
"""Told now and then what share of a run is done."""


@dataclass(frozen=True)
class Samples:
    """Equally weighted posterior draws in latent coordinates, chain after chain, in NumPy.

    `log_likelihood` and `log_evidence` still lack the model's constant offset, and the
    normalising constant of a constrained prior. A method that chooses one count by a rule of its
    own returns that count's draws alone, and fills in what they cannot then tell.
    """

    flat: np.ndarray  # coordinate × draw
    count: np.ndarray
    log_likelihood: np.ndarray
    chains: int
    log_evidence: float
    log_evidence_error: float
    diagnostics: dict[str, Any]
    warnings: list[str] = field(default_factory=list)
    traces: dict[str, np.ndarray] = field(default_factory=dict)
    count_probabilities: np.ndarray | None = None
    count_errors: np.ndarray | None = None  # The Monte Carlo standard error of each.
    mean_log_likelihood: float | None = None  # Over all counts.
    power: float = 1.0  # The posterior and the evidence are those of the likelihood to this power.
    guide_is_poor: bool = False  # The run stopped early, and these draws only show where to search further.
    are_independent: bool = False  # As weighted draws are. Their chains are mere slices, with no R-hat.
    is_timed: bool = False  # The run ends at a time limit, unless it passes its own test before.

    @cached_property
    def all_diagnostics(self) -> dict[str, Any]:
        """With R-hat between the chains, unless the sampler gives its own or the draws have none."""
        if self.are_independent or "r_hat" in self.diagnostics:
            return self.diagnostics
        return convergence(self.chains, self.count, self.log_likelihood) | self.diagnostics

    @property
    def is_rough(self) -> bool:
        """Whether the run's independent parts disagree, or it ended before its own test was passed."""
        if "converged" in self.diagnostics:
            return not self.diagnostics["converged"]
        return self.all_diagnostics.get("r_hat", 1) > CONVERGED or self.log_evidence_error > 0.5


def pooled(runs: list[Samples], *summed: str) -> Samples:
    """Independent runs of one size as one. The diagnostics are the first's, but for those in `summed`."""
    if len(runs) == 1:
        return runs[0]
    flat, count, log_likelihood = (
        np.concatenate(parts, axis=-1)
        for parts in zip(*((r.flat, r.count, r.log_likelihood) for r in runs), strict=True)
    )
    chains, log_evidences = sum(run.chains for run in runs), np.array([run.log_evidence for run in runs])
    stated = np.mean([run.log_evidence_error**2 for run in runs])
    diagnostics = {name: sum(run.diagnostics[name] for run in runs) for name in summed}
    return replace(
        runs[0],
        flat=flat,
        count=count,
        log_likelihood=log_likelihood,
        chains=chains,
        log_evidence=float(np.logaddexp.reduce(log_evidences) - np.log(len(runs))),
        log_evidence_error=float(np.sqrt(max(stated, log_evidences.var(ddof=1)) / len(runs))),
        diagnostics=runs[0].diagnostics | diagnostics,
        warnings=max((run.warnings for run in runs), key=len),
    )


def nan_warning(count: float) -> list[str]:
    text = f"The likelihood was NaN or infinite at {count:.0f} points, which were treated as impossible."
    return [text] if count else []


def nothing_possible() -> SamplingError:
    return SamplingError(
        "the likelihood is zero or NaN at every point tried; check the data, the likelihood and the priors."
    )


def count_variance(counts: np.ndarray, weights: np.ndarray | None = None) -> float:
    """What one draw leaves uncertain of the commonest count's probability."""
    totals = np.bincount(counts, weights)
    commonest = totals.max() / totals.sum()
    return float(commonest * (1 - commonest))
