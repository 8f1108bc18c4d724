"""`radjax.sample`: inference as a pure function, for use inside a program of your own."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from radjax.errors import InputError
from radjax.inference.batched import PARTICLES, first_target, island_size, temper
from radjax.inference.samplers.base import require_whole
from radjax.inference.target import Target
from radjax.model.checks import allowed_shares, capped
from radjax.model.data_sets import with_each
from radjax.model.model import LOG_WEIGHT, Model
from radjax.results.viewing import ByName


class Sample(NamedTuple):
    """What `radjax.sample` returns: a tree of JAX arrays.

    Attributes:
        draws: Equally weighted draws by name, on a first axis: `count`, `log_likelihood` and each parameter
            or site. A component's parameters have a last axis of slots, in no order, with NaN in empty ones.
        count_probabilities: Of 0, 1, 2, ... components.
        count_errors: The Monte Carlo standard error of each.
        log_evidence: The log probability of the data, in nats. It is NaN unless `is_finished`, and minus
            infinity or NaN if no draw of the prior is possible.
        log_evidence_error: Its Monte Carlo standard error.
        is_finished: Whether tempering reached the posterior. If not, raise `max_stages`.
        is_converged: Whether it did, the islands agree, and a scan found no mode that they missed.
            If not, raise `passes` or `particles`, or use `radjax.infer`.
    """

    draws: dict[str, Array]
    count_probabilities: Float[Array, " count"]
    count_errors: Float[Array, " count"]
    log_evidence: Float[Array, ""]
    log_evidence_error: Float[Array, ""]
    is_finished: Bool[Array, ""]
    is_converged: Bool[Array, ""]


def sample(
    key: PRNGKeyArray,
    model: Model,
    *,
    data: Any = None,
    particles: int = PARTICLES,
    passes: int = 4,
    max_stages: int = 200,
) -> Sample:
    """Draw from a model's posterior with a fixed budget, under `jax.jit` and `jax.vmap` if you like.

    It is tempered SMC from the prior on eight independent islands, in JAX's current precision. It makes no
    search for modes and never runs again, so check `is_converged`.

    Args:
        key: A JAX random key. It may be traced.
        model: The priors and the likelihood. A count prior with no upper end needs `max_count`.
        data: A data set to use in place of the model's own, as for `radjax.infer_many`. It may be traced.
        particles: How many draws, rounded up to a multiple of 128.
        passes: The most passes of all the moves at each temperature.
        max_stages: The most temperatures.

    Example:
        >>> each = jax.vmap(lambda key, spectrum: radjax.sample(key, model, data=spectrum))
        >>> jax.jit(each)(keys, spectra).count_probabilities
    """
    require_whole(passes=passes, max_stages=max_stages)
    if capped(model) is not model:
        raise InputError("the count prior has no upper end; give the model a `max_count`.")
    if data is not None:
        (model,) = with_each(model, [data])
    # The priors are tabulated now, whatever is being traced. Of the data, that needs only the shapes.
    blank = jax.tree.map(lambda leaf: np.zeros(jnp.shape(leaf), jnp.result_type(leaf)), model.data)
    with jax.ensure_compile_time_eval():
        target = first_target(replace(model, data=blank, widen_to=None))
    target = target.with_data(model.data)
    offset = model.log_likelihood_offset
    return _sample(key, target, passes, max_stages, offset, island_size(particles), ByName.of(model))


@partial(jax.jit, static_argnames=("size", "by_name"))
def _sample(
    key: PRNGKeyArray, target: Target, passes: Array, stages: Array, offset: Array, size: int, by_name: ByName
) -> Sample:
    model = target.model
    pooled = temper(jax.random.bits(key, (2,), jnp.uint32), target, passes, stages, size=size)
    draws = jax.vmap(lambda scene: by_name(scene, model.data), in_axes=-1)(model.scene(pooled.position))
    log_likelihood = pooled.log_likelihood - draws.pop(LOG_WEIGHT) + offset
    log_evidence = pooled.log_evidence + offset
    if model.spec.allowed is not None:
        log_evidence -= jax.nn.logsumexp(model.log_counts, b=allowed_shares.function(model))
    return Sample(
        draws={"count": pooled.position.count, **draws, "log_likelihood": log_likelihood},
        count_probabilities=pooled.count_probabilities,
        count_errors=pooled.count_errors,
        log_evidence=jnp.where(pooled.is_finished, log_evidence, jnp.nan),
        log_evidence_error=pooled.log_evidence_error,
        is_finished=pooled.is_finished,
        is_converged=pooled.is_converged,
    )
