"""Importance sampling with progressive correction: section 3.1 of Yee et al. (2011).

Algorithm 1 runs once for each count. A stage brings in as much of the likelihood as the weights
allow, resamples, and regularises. The count with the least description length is the answer, and
the mean weights give each count's evidence on the way.

As printed, the particles start from the prior and every jitter is kept. With a guide they start
from there, and each jitter has to pass a Metropolis test, which makes the result exact.
"""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from radjax.errors import InputError
from radjax.inference.guide.mixture import MAX_MODES, build_guide, prior_guide
from radjax.inference.moves.guided import jump, orbit
from radjax.inference.moves.metropolis import Move
from radjax.inference.moves.random_walk import nudge_component, nudge_shared
from radjax.inference.samplers.base import Run, Sampler, Step, require_whole
from radjax.inference.samplers.correction import correct
from radjax.inference.samples import (
    Samples,
    nan_warning,
    nothing_possible,
)
from radjax.inference.search.modes import Mode
from radjax.inference.search.search import RELEVANT, Search
from radjax.inference.search.tails import tail_fits
from radjax.inference.target import Target
from radjax.inference.tempering import Schedule
from radjax.model.checks import allowed_shares
from radjax.model.model import StaticSpec, TracedModel
from radjax.model.position import Position
from radjax.runtime.random_numbers import key_words

PARTICLES_PER_COMPONENT = 2500
CHAINS = 4  # Resampling keeps relatives together, so quarters of the population are nearly independent.
UNSEEN, DEFENSIVE_SHARE = 0.1, 0.05  # A guess at the share of the prior that no datum sees; the prior's own.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SoftenedModel(TracedModel):
    """A model whose likelihood is raised to the power α."""

    alpha: Array | float

    def log_likelihood(self, position: Position) -> Float[Array, "*batch"]:
        return self.alpha * super().log_likelihood(position)


class Fit(NamedTuple):
    """What Algorithm 1 gives for one count, in NumPy. Log-likelihoods are without α."""

    flat: np.ndarray
    log_likelihood: np.ndarray
    log_likelihood_at_mean: float
    log_evidence: float
    log_evidence_error: float
    stages: int
    nans: float


@dataclass(frozen=True)
class ProgressiveCorrection(Sampler):
    """`method="pc"`: each count that the prior allows gets `particles`, or else 2500 for each component.

    Attributes:
        alpha: The power of the likelihood, from above 0 to 1.
        measurements: The m of equation 3.7; by default the model's.
        max_stages: Give up after so many temperatures.
    """

    alpha: float = 1.0
    measurements: int | None = None
    max_stages: int = 1000

    def __post_init__(self) -> None:
        require_whole(measurements=self.measurements, max_stages=self.max_stages or 0)
        if not (isinstance(self.alpha, Real) and 0 < self.alpha <= 1):
            raise InputError(
                f"`alpha` is {self.alpha!r}; give a number above 0 and at most 1, "
                "which trusts the likelihood in full."
            )

    def sample(self, search: Search, run: Run) -> Samples:
        spec, alpha, sharding = search.spec, float(self.alpha), run.sharding
        counts = np.flatnonzero(np.asarray(search.traced.log_counts) > -np.inf).tolist()
        penalty = math.log(self.measurements or _measurements(search)) * len(spec.names) / 2
        block = -(-(run.particles or PARTICLES_PER_COMPONENT) // CHAINS) * CHAINS
        blocks = {count: 1 if run.particles else max(count, 1) for count in counts}
        static = {
            "block": block,
            "room": max(blocks.values()),
            "moves": _kernel_moves(spec) if run.guide else (),
        }

        def step(part: tuple) -> Step:
            end, flat, at_mean = sharding.run(correct, part, self.max_stages, **static)
            kept = [flat, end.particles.log_likelihood, at_mean, end.nans, *end.schedule]
            return Step(part, [1.0] * sharding.size, sharding.gather(kept))

        seeds = [(key_words(*run.seed, n), _target(search, n, alpha, run.guide), blocks[n]) for n in counts]
        fits: dict[int, Fit] = {}
        for count, part in zip(counts, run.in_parts(seeds, lambda part: part, step, seeds[0]), strict=True):
            flat, log_likelihood, at_mean, nans, *rest = part.records[0]
            schedule, size = Schedule(*rest), block * blocks[count]  # type: ignore[arg-type]
            if math.isfinite(schedule.log_evidence):  # A constraint may leave no room for this many.
                schedule.check_stages(self.max_stages)
                fits[count] = Fit(
                    flat[:, :size],
                    log_likelihood[:size] / alpha,
                    float(at_mean) / alpha,
                    float(schedule.log_evidence),
                    schedule.evidence_error(size),
                    int(schedule.stages),
                    float(nans),
                )
        if not fits:
            raise nothing_possible()
        return _choose(search, fits, penalty, alpha, run.guide)


def _choose(search: Search, fits: dict[int, Fit], penalty: float, alpha: float, guide: bool) -> Samples:
    """The draws of the count that equation 3.8 chooses, with the Bayesian answer beside them."""
    model, counts = search.traced, list(fits)
    lengths = {  # Equations 3.7 and 3.9.
        count: count * penalty - fit.log_likelihood_at_mean - search.model.log_likelihood_offset
        for count, fit in fits.items()
    }
    chosen = min(lengths, key=lengths.__getitem__)
    log_joint = np.asarray(model.log_counts, float)[counts] + [fit.log_evidence for fit in fits.values()]
    log_evidence = float(np.logaddexp.reduce(log_joint))
    shares = np.exp(log_joint - log_evidence)
    probabilities = np.bincount(counts, shares, model.spec.slots + 1)
    allowed = np.ones(len(probabilities)) if model.spec.allowed is None else np.asarray(allowed_shares(model))
    by_count = {
        count: fits[count].log_evidence - math.log(allowed[count]) for count in counts if allowed[count]
    }

    def listed(values: dict[int, Any]) -> list:
        return [values.get(count) for count in range(max(counts) + 1)]

    fit, warnings = fits[chosen], nan_warning(sum(fit.nans for fit in fits.values()))
    if probabilities.argmax() != chosen:
        warnings.append(
            f"Description length chooses a count of {chosen}, but Bayes factors favour "
            f"{probabilities.argmax()}; method smc weighs all counts."
        )
    if not guide:
        warnings.append(
            "Without the guide, progressive correction can lose a weak component, widens the intervals "
            "and lowers the evidence; compare with method smc."
        )
    reference = by_count.get(chosen, fit.log_evidence)
    return Samples(
        fit.flat,
        np.full(len(fit.log_likelihood), chosen),
        fit.log_likelihood,
        CHAINS,
        log_evidence,
        float(np.linalg.norm(shares * [fit.log_evidence_error for fit in fits.values()])),
        diagnostics={
            "particles": len(fit.log_likelihood),
            "stages": fit.stages,
            "description_lengths": listed(lengths),
            "log_bayes_factors": listed({count: value - reference for count, value in by_count.items()}),
        },
        warnings=warnings,
        count_probabilities=probabilities,
        mean_log_likelihood=float(shares @ [fit.log_likelihood.mean(dtype=float) for fit in fits.values()]),
        power=alpha,
    )


def _measurements(search: Search) -> int:
    """The m of equation 3.7: as the model states it, or the size of its residuals or its data."""
    model, spec = search.traced, search.spec
    if stated := search.model.measurements:
        return stated
    if spec.residuals is not None:
        somewhere, residuals = spec.position(np.zeros(len(spec.rows)), np.int32(0)), spec.residuals
        return jax.eval_shape(lambda at: residuals(model.scene(at), model.data), somewhere).size
    most = max((np.size(leaf) for leaf in jax.tree.leaves(model.data)), default=0)
    if spec.count_is_free and not most:
        raise InputError("description length needs the number of measurements; give `measurements`.")
    return max(most, 1)


def _kernel_moves(spec: StaticSpec) -> tuple[Move, ...]:
    """Normal kernels round a mode, whose anchors are matched whatever the labels, and round each particle."""
    return (jump, orbit, nudge_component, *[nudge_shared] * min(spec.shared_size, 2), nudge_component, orbit)


def _target(search: Search, count: int, alpha: float, guide: bool) -> Target:
    """The model at one count, guided by modes of that count, or of fewer with the rest from the prior."""
    is_count = np.arange(search.spec.slots + 1) == count
    fixed = replace(search.traced, log_counts=jax.device_put(np.where(is_count, 0.0, -np.inf)))
    model = SoftenedModel(fixed.spec, fixed.tables, fixed.log_counts, fixed.data, alpha)
    if guide and count and search.spec.count_is_free:
        # The first search cared little for counts that the data reject.
        closer = Search(search.model, fixed, search.rng)
        closer.modes = sorted(search.modes, key=closer.log_mass, reverse=True)
        closer.edit([mode for mode in closer.modes if mode.count <= count][:1] or closer.modes[:1])
        search.modes = closer.modes

    def log_mass(mode: Mode) -> float:
        further = count - mode.count
        softened = _softened(mode, alpha).log_mass
        return softened + math.log(math.comb(count, further)) + further * math.log(UNSEEN)

    modes = sorted(
        (mode for mode in search.modes if guide and mode.count <= count), key=log_mass, reverse=True
    )
    if not modes:
        return Target(model, (build_guide if guide else prior_guide)(model), 0.0, 0.1)
    modes = [mode for mode in modes[: MAX_MODES // 2] if log_mass(mode) >= log_mass(modes[0]) - RELEVANT]
    modes += tail_fits(fixed, modes[0], search.starts)[: MAX_MODES // 2]
    log_masses = np.array([log_mass(mode) for mode in modes])
    masses = np.exp(0.6 * (log_masses - log_masses.max()))  # Flattened, since Laplace's are rough.
    shares = np.outer([*masses / masses.sum(), DEFENSIVE_SHARE], is_count)
    modes = [_softened(mode, alpha) for mode in modes]
    step = float(min(0.1, *(mode.spreads.min(initial=1) / 2 for mode in modes)))
    return Target(model, build_guide(model, modes, shares), 0.0, step)


def _softened(mode: Mode, alpha: float) -> Mode:
    """The Laplace fit at the same centre, had the likelihood the power α."""
    variances, axes = np.linalg.eigh(mode.covariance)
    wider = variances / (alpha + (1 - alpha) * variances)
    covariance = (axes * wider) @ axes.T
    log_likelihood = mode.log_height + mode.centre @ mode.centre / 2
    return replace(
        mode,
        covariance=covariance,
        spreads=np.sqrt(np.diag(covariance))[: mode.components.size].reshape(mode.components.shape),
        log_mass=mode.log_mass - (1 - alpha) * log_likelihood + np.log(wider / variances).sum() / 2,
    )
