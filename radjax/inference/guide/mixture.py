"""The start distribution q: heavy-tailed Laplace fits at the modes, mixed with the plain prior.

A draw from a mode has that mode's *anchors*, jointly normal with the shared parameters, and may
have further components from the prior. Labels mean nothing, so the density of a position would
be a sum over every way to match its components to the anchors. Instead each position has one
*canonical* match, made greedily, and a draw that is not its own canonical match is thrown
away. Then one term is the exact density of what remains, at a cost of K² rather than K!.
"""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import cycle
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.special import gammaln

from radjax.inference.search.modes import Mode
from radjax.model.model import StaticSpec, TracedModel
from radjax.model.position import Position
from radjax.runtime.arrays import (
    apply,
    fusion_barrier,
    least_row,
    loop_up_to,
    select,
    spread,
    take_rows,
    to_device,
    total,
)
from radjax.runtime.random_numbers import Noise

MAX_MODES = 8
# Most draws of a mode are its normal, some widened along every axis. The rest are stretched along
# one axis only, which reaches the long tail of one parameter without spoiling all the others.
SCALES, SCALE_SHARES = (1.0, 1.35, 2.5), (0.56, 0.12, 0.04)
STRETCH, STRETCH_SHARE = 3.5, 0.28


class Fits(NamedTuple):
    """One Laplace fit a row. Coordinates of slots beyond the anchors are zero throughout."""

    anchors: Int[Array, " mode"]
    centre: Float[Array, "mode coordinate"]
    colour: Float[Array, "mode coordinate coordinate"]
    whiten: Float[Array, "mode coordinate coordinate"]
    stretch_shares: Float[Array, "mode coordinate"]  # How often each axis is the stretched one.
    sharpness: Float[Array, "mode slot parameter"]  # One over each anchor's marginal sd.
    log_factor: Float[Array, "mode count"]  # All of log(q / prior) that depends on the count alone.


class Guide(NamedTuple):
    """The mixture. Its terms are the modes in use and, last, the prior; each at every count."""

    size: Int[Array, ""]
    fits: Fits
    shares: Float[Array, "term count"]
    prior_log_factor: Float[Array, " count"]
    lead_centre: Float[Array, "mode parameter"]  # Where a birth is likely.
    lead_scale: Float[Array, "mode parameter"]

    def fit(self, index: Array) -> Fits:
        return fusion_barrier(jax.tree.map(lambda rows: rows[index], self.fits))


class Match(NamedTuple):
    """How a position sits in the guide."""

    log_ratio: Float[Array, "*batch"]  # log(q / prior)
    mode: Int[Array, "*batch"]  # The mode that explains it best, or -1 for none.
    anchor: Int[Array, "slot *batch"]  # The anchor of that mode that each slot plays, or -1.
    white: Float[Array, "coordinate *batch"]  # Its offset from that mode, whitened.


def build_guide(
    model: TracedModel,
    modes: Sequence[Mode] = (),
    shares: np.ndarray | None = None,
    leads: Sequence[Mode] = (),
) -> Guide:
    """The guide with `shares[term, count]` for these modes and the prior. Without modes, the prior.

    Births are proposed at the least certain component of each of `leads`.
    """
    spec, log_counts = model.spec, np.asarray(model.log_counts, float)
    parameters, size, counts = len(spec.names), len(spec.rows), np.arange(spec.slots + 1)
    shares = np.exp(log_counts)[None] if shares is None else shares / shares.sum()
    with np.errstate(divide="ignore", invalid="ignore"):
        log_factors = np.where(shares > 0, np.log(shares) - log_counts, -np.inf)
    shapes = [(), (size,), (size, size), (size, size), (size,), (spec.slots, parameters), (spec.slots + 1,)]
    anchors, centre, colour, whiten, stretch_shares, sharpness, log_factor = (
        np.zeros((MAX_MODES, *shape)) for shape in shapes
    )
    lead_centre, lead_scale = np.zeros((MAX_MODES, parameters)), np.ones((MAX_MODES, parameters))
    for i, mode in enumerate(modes):
        used, k = mode.coordinates(spec), mode.count
        factor = mode.factor()
        anchors[i], centre[i, used] = k, mode.centre
        colour[i][np.ix_(used, used)], whiten[i][np.ix_(used, used)] = factor, np.linalg.inv(factor)
        stretch_shares[i, used] = 1 / max(len(used), 1)
        if k:  # Long tails mostly belong to the least certain anchor.
            stretch_shares[i, used[(k - 1) * parameters : k * parameters]] += 1.5 / parameters
            stretch_shares[i] /= 2.5
        sharpness[i, :k] = 1 / mode.spreads
        orderings = gammaln(counts + 1) - gammaln(np.maximum(counts - k, 0) + 1)
        log_factor[i] = log_factors[i] - orderings - np.log(np.diag(factor)).sum()
    for i, mode in zip(range(MAX_MODES), cycle(mode for mode in leads if mode.count), strict=False):
        lead_centre[i], lead_scale[i] = mode.components[-1], 1.2 * mode.spreads[-1]
    padded = np.concatenate([shares[:-1], np.zeros((MAX_MODES - len(modes), len(counts))), shares[-1:]])
    fits = Fits(anchors.astype(np.int32), centre, colour, whiten, stretch_shares, sharpness, log_factor)  # type: ignore[arg-type]
    guide = Guide(np.int32(len(modes)), fits, padded, log_factors[-1], lead_centre, lead_scale)  # type: ignore[arg-type]
    return to_device(guide)


def prior_guide(model: TracedModel) -> Guide:
    """The prior, with no room for modes: a run that has no search then compiles and carries no match."""
    guide = build_guide(model)
    return guide._replace(
        fits=jax.tree.map(lambda rows: np.zeros((0, *rows.shape[1:]), rows.dtype), guide.fits)
    )


def match(guide: Guide, spec: StaticSpec, position: Position) -> Match:
    """The guide's density at a position, and the position's place in its best mode."""
    count = position.count
    unmatched = fusion_barrier(position._replace(components=jnp.zeros_like(position.components)).flatten())

    def add_mode(index: Array, carry: tuple[Match, Array]) -> tuple[Match, Array]:
        best, best_term = carry
        fit = guide.fit(index)
        anchor, flat = align(position, fit.centre, fit.sharpness.ravel(), fit.anchors, unmatched)
        white = apply(fit.whiten, flat - spread(fit.centre, count))
        distance, dimension = total(white**2), fit.anchors * len(spec.names) + spec.shared_size
        tails = [
            math.log(share) - dimension * math.log(scale) - distance / (2 * scale**2)
            for scale, share in zip(SCALES, SCALE_SHARES, strict=True)
        ]
        typical = jnp.minimum(dimension, 160)  # Taken out of the exponent, to keep it within float32.
        stretched = apply(
            fit.stretch_shares, jnp.exp((typical - distance + (1 - STRETCH**-2) * white**2) / 2)
        )
        tails.append(jnp.log(jnp.where(dimension > 0, stretched / STRETCH, 1) * STRETCH_SHARE) - typical / 2)
        term = fusion_barrier(take_rows(fit.log_factor, count) + _log_sum(tails) + total(flat**2) / 2)
        place = select(term > best_term, (index, anchor, white), best[1:])
        return Match(_log_sum([best.log_ratio, term]), *place), jnp.maximum(term, best_term)

    log_ratio = take_rows(guide.prior_log_factor, count)
    nowhere = jnp.full(position.live.shape, -1, jnp.int32)
    if not len(guide.fits.anchors):
        return Match(log_ratio, nowhere[0], nowhere[:0], unmatched[:0])
    start = (
        Match(log_ratio, nowhere[0], nowhere, jnp.zeros_like(unmatched)),
        jnp.full_like(log_ratio, -jnp.inf),
    )
    return loop_up_to(guide.size, MAX_MODES, add_mode, start)[0]


def draw(guide: Guide, spec: StaticSpec, noise: Noise) -> tuple[Position, Bool[Array, "*batch"]]:
    """Positions from the guide, and whether each is kept."""
    edges = jnp.cumsum(guide.shares.ravel())
    cell = jnp.searchsorted(edges, noise.uniform[0] * edges[-1], method="compare_all").astype(jnp.int32)
    term, count = jnp.divmod(cell, spec.slots + 1)
    kind = sum(noise.uniform[1] > edge for edge in np.cumsum(SCALE_SHARES).tolist())

    def add_mode(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        fit = guide.fit(index)
        centre, used = spread(fit.centre, count), spread(jnp.diag(fit.colour) > 0, count)
        ends = spread(jnp.cumsum(fit.stretch_shares), count)
        is_stretched = (ends - spread(fit.stretch_shares, count) <= noise.uniform[2]) & (
            noise.uniform[2] < ends
        )
        scales = jnp.where(is_stretched & (kind == len(SCALES)), STRETCH, jnp.asarray([*SCALES, 1])[kind])
        flat = jnp.where(used, centre + apply(fit.colour, scales * noise.normal), noise.normal)
        position = spec.position(fusion_barrier(flat), count)
        anchor, _ = align(position, fit.centre, fit.sharpness.ravel(), fit.anchors, flat)
        canonical = jnp.all((anchor == position.slots) | (position.slots >= fit.anchors), axis=0)
        return select(term == index, (flat, canonical), carry)

    flat, kept = noise.normal, jnp.ones(count.shape, bool)
    if len(guide.fits.anchors):
        flat, kept = loop_up_to(guide.size, MAX_MODES, add_mode, (flat, kept))
    return spec.position(flat, count), kept


def align(
    position: Position, centre: Array, sharpness: Array, anchors: Array, flat: Array
) -> tuple[Array, Array]:
    """The canonical match: each anchor in turn takes the nearest live component that is still free.

    `centre` and `sharpness` are flat. Returns each slot's anchor, and `flat` with the components
    written in their anchors' places.
    """
    parameters = position.components.shape[1]

    def claim(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        anchor, flat = carry
        first = index * parameters
        middle, scale = fusion_barrier(
            [jax.lax.dynamic_slice_in_dim(row, first, parameters) for row in (centre, sharpness)]
        )
        distance = sum(((position.components[:, i] - middle[i]) * scale[i]) ** 2 for i in range(parameters))
        nearest = fusion_barrier(
            least_row(fusion_barrier(jnp.where(position.live & (anchor < 0), distance, jnp.inf)))
        )
        return (
            jnp.where(position.slots == nearest, index, anchor),
            jax.lax.dynamic_update_slice_in_dim(flat, position.take(nearest), first, 0),
        )

    unclaimed = jnp.full(position.live.shape, -1, jnp.int32)
    return loop_up_to(anchors, len(position.components), claim, (unclaimed, flat))


def _log_sum(terms: list[Array]) -> Array:
    largest = jnp.maximum(reduce(jnp.maximum, terms), -1e30)
    return largest + jnp.log(sum(jnp.exp(term - largest) for term in terms))
