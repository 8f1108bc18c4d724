"""Importance sampling with progressive correction: section 3.1 of Yee et al. (2011).

Algorithm 1 runs once for each count. A stage brings in as much of the likelihood as the weights
allow, resamples, and regularises. The count with the least description length is the answer, and
the mean weights give each count's evidence on the way.

As printed, the particles start from the prior and every jitter is kept. With a guide they start
from there, and each jitter has to pass a Metropolis test, which makes the result exact.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from radjax.errors import InputError
from radjax.inference import quantiles
from radjax.inference.arrays import apply, select
from radjax.inference.checks import allowed_shares
from radjax.inference.guide import MAX_MODES, align, build_guide
from radjax.inference.model import Form, TracedModel
from radjax.inference.modes import Mode
from radjax.inference.moves.guided import jump, orbit
from radjax.inference.moves.metropolis import Move
from radjax.inference.moves.random_walk import nudge_component, nudge_shared
from radjax.inference.noise import draw_noise, make_key
from radjax.inference.population import adapt_step, draw_population, sweep
from radjax.inference.position import Position
from radjax.inference.programs import Program
from radjax.inference.samples import (
    Progress,
    Samples,
    nan_warning,
    nothing_possible,
    potential_scale_reduction,
)
from radjax.inference.search import RELEVANT, TRIES, Search
from radjax.inference.tails import tail_fits
from radjax.inference.target import Particle, Target
from radjax.inference.weights import Schedule, keeps_effective

PARTICLES_PER_COMPONENT = 2500
EFFECTIVE_SHARE = 0.5  # What each factor γ leaves of the particles.
CHAINS = 4  # Resampling keeps relatives together, so quarters of the population are nearly independent.
UNSEEN, DEFENSIVE_SHARE = 0.1, 0.05  # A guess at the share of the prior that no datum sees; the prior's own.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SoftenedModel(TracedModel):
    """A model whose likelihood is raised to the power α."""

    alpha: Array | float

    def log_likelihood(self, position: Position) -> Float[Array, "*batch"]:
        return self.alpha * super().log_likelihood(position)


class Population(NamedTuple):
    """Room for the largest count's particles, so that one program serves every count."""

    particles: Particle
    schedule: Schedule
    smallest_step: Float[Array, ""]
    nans: Float[Array, ""]


class Fit(NamedTuple):
    """What Algorithm 1 gives for one count, in NumPy. Log-likelihoods are without α."""

    flat: np.ndarray
    log_likelihood: np.ndarray
    log_likelihood_at_mean: float
    log_evidence: float
    log_evidence_error: float
    stages: int
    nans: float


def progressive_correction(
    search: Search,
    *,
    guide: bool,
    particles: int | None,
    seed: int,
    progress: Progress | None,
    alpha: float = 1.0,
    measurements: int | None = None,
    max_stages: int = 1000,
) -> Samples:
    """Fit each count that the prior allows, with `particles` or else 2500 for each component."""
    model, form = search.traced, search.form
    log_prior = np.asarray(model.log_counts, float)
    counts = np.flatnonzero(log_prior > -np.inf).tolist()
    penalty = math.log(measurements or _measurements(search)) * len(form.names) / 2
    block = -(-(particles or PARTICLES_PER_COMPONENT) // CHAINS) * CHAINS
    blocks = {count: 1 if particles else max(count, 1) for count in counts}
    static = {"block": block, "room": max(blocks.values()), "moves": _kernel_moves(form) if guide else ()}

    fits: dict[int, Fit] = {}
    for count in counts:
        target = _target(search, count, float(alpha), guide)
        outcome = _correct(make_key(seed, count), target, blocks[count], max_stages, **static)
        population, flat, at_mean = jax.device_get(outcome)
        schedule, size = population.schedule, block * blocks[count]
        if np.isfinite(schedule.log_evidence):  # A constraint may leave no room for this many.
            schedule.check_stages(max_stages)
            fits[count] = Fit(
                flat[:, :size],
                population.particles.log_likelihood[:size] / alpha,
                float(at_mean) / alpha,
                float(schedule.log_evidence),
                schedule.evidence_error(size),
                int(schedule.stages),
                float(population.nans),
            )
        if progress is not None:
            progress(sum(size for done, size in blocks.items() if done <= count) / sum(blocks.values()))
    if not fits:
        raise nothing_possible()
    return _choose(search, fits, penalty, float(alpha), guide)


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
    probabilities = np.bincount(counts, shares, model.form.slots + 1)
    allowed = np.ones(len(probabilities)) if model.form.allowed is None else np.asarray(allowed_shares(model))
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
            "method": "pc",
            "particles": len(fit.log_likelihood),
            "stages": fit.stages,
            "guided": guide,
            "r_hat": potential_scale_reduction(fit.log_likelihood.reshape(CHAINS, -1)),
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
    model, form = search.traced, search.form
    if stated := search.model.measurements:
        return stated
    if form.residuals is not None:
        somewhere, residuals = form.position(np.zeros(len(form.rows)), np.int32(0)), form.residuals
        return jax.eval_shape(lambda at: residuals(model.scene(at), model.data), somewhere).size
    most = max((np.size(leaf) for leaf in jax.tree.leaves(model.data)), default=0)
    if form.count_is_free and not most:
        raise InputError("description length needs the number of measurements; give measurements=N.")
    return max(most, 1)


def _kernel_moves(form: Form) -> tuple[Move, ...]:
    """Normal kernels round a mode, whose anchors are matched whatever the labels, and round each particle."""
    return (jump, orbit, nudge_component, *[nudge_shared] * min(form.shared_size, 2), nudge_component, orbit)


def _target(search: Search, count: int, alpha: float, guide: bool) -> Target:
    """The model at one count, guided by modes of that count, or of fewer with the rest from the prior."""
    is_count = np.arange(search.form.slots + 1) == count
    fixed = replace(search.traced, log_counts=jax.device_put(np.where(is_count, 0.0, -np.inf)))
    model = SoftenedModel(fixed.form, fixed.tables, fixed.log_counts, fixed.data, alpha)
    if guide and count and search.form.count_is_free:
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
        return Target(model, build_guide(model), 0.0, 0.1)
    modes = [mode for mode in modes[: MAX_MODES // 2] if log_mass(mode) >= log_mass(modes[0]) - RELEVANT]
    modes += tail_fits(fixed, modes[0], search.starts, TRIES)[: MAX_MODES // 2]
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


@Program
def _correct(
    key: PRNGKeyArray,
    target: Target,
    blocks: int,
    max_stages: int,
    *,
    block: int,
    room: int,
    moves: tuple[Move, ...],
) -> tuple[Population, Float[Array, "coordinate particle"], Array]:
    """Algorithm 1 on the first `blocks` blocks; also the positions, flat, and the fit of their mean."""
    size, (first_key, key) = blocks * block, jax.random.split(key)
    is_used = jnp.arange(room * block) < size

    def each_block(function: Callable, particles: Particle, carry: Any) -> tuple[Particle, Any]:
        def visit(index: Array, state: tuple[Particle, Any]) -> tuple[Particle, Any]:
            some = jax.tree.map(
                lambda all_: jax.lax.dynamic_slice_in_dim(all_, index * block, block, -1), state[0]
            )
            some, gain = function(index, some)
            return jax.tree.map(
                lambda all_, new: jax.lax.dynamic_update_slice_in_dim(all_, new, index * block, -1),
                state[0],
                some,
            ), state[1] + gain

        return jax.lax.fori_loop(0, blocks, visit, (particles, carry))

    def draw(index: Array | int, _: Any = None) -> tuple[Particle, Array]:
        drawn = draw_population(jax.random.fold_in(first_key, index), target, block)
        return drawn, jnp.sum(~(drawn.log_likelihood < jnp.inf))

    def stage(now: Population) -> Population:
        resampling_key, moving_key = jax.random.split(jax.random.fold_in(key, now.schedule.stages))
        schedule, particles = now.schedule.advance(
            resampling_key, now.particles, keeps_effective(EFFECTIVE_SHARE), size
        )
        tempered = target._replace(beta=schedule.beta, smallest_step=now.smallest_step)
        if moves:
            particles, tally = each_block(
                lambda index, some: sweep(jax.random.fold_in(moving_key, index), some, tempered, moves),
                particles,
                jnp.zeros((len(set(moves)), 3)),
            )
            step = jnp.asarray(adapt_step(tempered, tally, moves).smallest_step)
            return Population(particles, schedule, step, now.nans + tally[:, 2].sum())
        particles = particles._replace(position=_relabelled(particles, is_used))
        kernel = _kernel(particles.position, is_used)
        particles, nans = each_block(
            lambda index, some: _jitter(jax.random.fold_in(moving_key, index), some, target, kernel),
            particles,
            now.nans,
        )
        return Population(particles, schedule, now.smallest_step, nans)

    def unfinished(now: Population) -> Array:
        beta, log_evidence, stages, _ = now.schedule
        return (beta < 1) & (stages < max_stages) & jnp.isfinite(log_evidence)

    empty = jax.tree.map(
        lambda like: jnp.zeros((*like.shape[:-1], room * block), like.dtype), jax.eval_shape(draw, 0)[0]
    )
    particles, nans = each_block(draw, empty, jnp.zeros(()))
    start = Population(particles, Schedule.begin(room * block), jnp.zeros(()) + target.smallest_step, nans)
    end = jax.lax.while_loop(unfinished, stage, start)
    return (
        end,
        end.particles.position.flatten(),
        _log_likelihood_at_mean(target.model, end.particles, is_used),
    )


def _relabelled(particles: Particle, is_used: Array) -> Position:
    """Each particle's components in the order of the likeliest one's, as a mean or a covariance needs."""
    position = particles.position
    best = jnp.where(is_used, particles.log_likelihood, -jnp.inf).argmax()
    centre = jax.tree.map(lambda array: array[..., best, None], position)
    _, components = align(position, centre, jnp.ones_like(centre.components), centre.count[0])
    return position._replace(components=components)


def _kernel(position: Position, is_used: Array) -> Float[Array, "coordinate coordinate"]:
    """A square root of the particles' covariance, times the bandwidth of Musso et al. (2001)."""
    flat, size = position.flatten(), is_used.sum()
    offsets = jnp.where(is_used, flat - flat.mean(axis=1, where=is_used, keepdims=True), 0)
    variances, axes = jnp.linalg.eigh(apply(offsets, offsets.T) / size)
    dimension = position.count[0] * position.components.shape[1] + len(position.shared)
    return (
        axes * jnp.sqrt(jnp.maximum(variances, 0)) * (4 / (size * (dimension + 2))) ** (1 / (dimension + 4))
    )


def _jitter(key: PRNGKeyArray, particles: Particle, target: Target, kernel: Array) -> tuple[Particle, Array]:
    """Line 15 of Algorithm 1, and the count of NaNs. Only a jitter into the impossible is undone."""
    position = particles.position
    flat = position.flatten() + apply(kernel, draw_noise(key, len(kernel), position.count.shape).normal)
    moved = target.evaluate(target.model.form.position(flat, position.count))
    return select(jnp.isfinite(moved.log_likelihood), moved, particles), jnp.sum(
        ~(moved.log_likelihood < jnp.inf)
    )


def _log_likelihood_at_mean(model: TracedModel, particles: Particle, is_used: Array) -> Array:
    """At the estimate 3.5; or, if that is impossible, at the likeliest particle."""
    form, position = model.form, _relabelled(particles, is_used)
    mean = quantiles.to_values(model.tables, form.rows, position.flatten()).mean(axis=1, where=is_used)
    latent, _ = jax.vmap(quantiles.to_latent)(model.tables[form.rows], mean)
    value = model.log_likelihood(form.position(jnp.nan_to_num(latent), position.count[0]))
    return jnp.where(
        jnp.isfinite(value), value, particles.log_likelihood.max(where=is_used, initial=-jnp.inf)
    )
