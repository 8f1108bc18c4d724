"""What must be known of a model before sampling it: whether it has a gradient, and its prior's constant."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from radjax.errors import InputError
from radjax.model import priors
from radjax.model.model import FIRST_CAP, Model, TracedModel, over_batch
from radjax.runtime.constants import note_precision
from radjax.runtime.fingerprints import is_own
from radjax.runtime.programs import Program
from radjax.runtime.random_numbers import draw_noise, make_key

CONSTRAINT_BLOCKS, CONSTRAINT_BLOCK = 16, 4096
MANY_SLOTS = 64


def require_seed(seed: object) -> None:
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise InputError(f"`seed` is {seed}; give a whole number, 0 or more.")


def capped(model: Model) -> Model:
    """A user's model, with a first cap on a count prior that has no upper end."""
    if not isinstance(model, Model):
        raise InputError(f"the model is a {type(model).__name__}; give a radjax.Model.")
    for name, prior in {**model.component, **model.shared}.items():
        if isinstance(prior, str) and priors.family(prior)[0] == "bernoulliuniform":
            raise InputError(
                f"the prior of {name} switches components off, which only a source's strength can do; "
                "use uniform(0, max), and a count prior for the components that are on."
            )
    if model.max_count is None and priors.is_unbounded(model.count):
        return replace(model, max_count=FIRST_CAP, widen_to=model.widen_to or priors.MAX_COUNT)
    return model


def prepare(model: Model, wants_gradient: bool = True) -> TracedModel:
    """The traced model, marked for moves without gradients if its likelihood has none or none is wanted."""
    if not is_own(model.log_likelihood):
        note_precision()
    traced = model.traced()
    if model.residuals is not None:
        return traced
    # A cap that may rise is for the sampler to set, and a likelihood may be slow to trace with many slots.
    tried = traced.with_slots(FIRST_CAP) if model.widen_to and traced.spec.slots > MANY_SLOTS else traced
    try:
        value_at_median.eval_shape(tried)
    except InputError:
        raise
    except (TypeError, ValueError, KeyError, IndexError) as error:
        raise InputError(
            f"log_likelihood fails with {type(error).__name__}: {str(error).splitlines()[0]} "
            f"It gets a Scene of JAX arrays with {tried.spec.slots} slots; use jax.numpy, "
            "and jnp.where(scene.live, ...) in place of `if` or indexing by a mask."
        ) from error
    try:
        slopes = np.asarray(_slopes(traced) if wants_gradient else 0)
    except TypeError, ValueError, NotImplementedError:
        slopes = np.zeros(1)
    return replace(traced, spec=traced.spec._replace(differentiable=bool(np.any(np.nan_to_num(slopes)))))


def shape_with(model: TracedModel, slots: int, function: Callable) -> Any:
    """The shape of `function(scene, data)` with so many slots; None if it is written for another number."""
    try:
        return _on_empty_scene.eval_shape(model.with_slots(slots), function).shape
    except TypeError, ValueError, IndexError:
        return None


@partial(jax.jit, static_argnums=1)
def _on_empty_scene(model: TracedModel, function: Callable) -> Array:
    position = model.spec.position(jnp.zeros(len(model.spec.rows)), jnp.int32(0))
    return function(model.scene(position), model.data)


@jax.jit
def value_at_median(model: TracedModel) -> Array:
    """The log-likelihood of no component, with every parameter at the median of its prior."""
    return model.log_likelihood(model.spec.position(jnp.zeros(len(model.spec.rows)), jnp.int32(0)))


@jax.jit
def _slopes(model: TracedModel) -> Array:
    """The likelihood's slope along the components at some draws of the prior; zero where it only jumps."""
    spec = model.spec
    counts = jnp.arange(64, dtype=jnp.int32) % spec.slots + 1
    flat = np.random.default_rng(0).normal(size=(len(spec.rows), 64)).astype(model.tables.dtype)
    # A model that can have no component is judged by its shared parameters.
    direction = flat * ((spec.rows < len(spec.names))[:, None] | (model.log_counts[0] == 0))
    return jax.jvp(lambda z: model.log_likelihood(spec.position(z, counts)), (flat,), (direction,))[1]


def log_prior_mass(model: Model, traced: TracedModel | None = None) -> float:
    """The log mass of the whole prior, over that which samplers see: unconstrained, and cut at the cap.

    A cap that may rise is only there to save work. Beyond it, the share that is allowed is taken to fall
    as it does there.
    """
    if model.allowed is not None:
        traced = traced or model.traced()
    within = 0.0 if traced is None else log_allowed_share(traced)
    if not model.can_widen:
        return within
    cap, prior = model.max_count or 0, priors.count_probabilities(model.count, model.widen_to)
    beyond = prior[cap + 1 :] / prior[: cap + 1].sum()
    if traced is not None and model.allowed is not None:
        before, last = allowed_shares.remembered(traced)[-2:].astype(float)
        beyond = beyond * last * min(last / (before or 1), 1) ** np.arange(1, len(beyond) + 1)
    return math.log(math.exp(within) + beyond.sum())


def log_allowed_share(model: TracedModel) -> float:
    """The log of the prior probability that `allowed` holds, by Monte Carlo; 0 without a constraint."""
    if model.spec.allowed is None:
        return 0.0
    if model.spec.slots > MANY_SLOTS:  # The prior's far tail adds nothing.
        needed = np.searchsorted(np.exp(np.asarray(model.log_counts, float)).cumsum(), 1 - 1e-4)
        model = model.with_slots(int(np.clip(needed, 1, model.spec.slots)))
    shares = allowed_shares.remembered(model)  # Runs that differ only in seed or method need them once.
    share = float(np.exp(np.asarray(model.log_counts, float)) @ shares)
    if share == 0:
        raise InputError(
            "the constraint allows next to none of the prior; narrow the priors to what it allows."
        )
    return math.log(share)


@Program
def allowed_shares(model: TracedModel) -> Array:
    """The prior probability that `allowed` holds at each count."""
    spec, allowed = model.spec, model.spec.allowed
    assert allowed is not None

    def shares(index: Array) -> Array:
        """All counts use the same draws, so the work that does not depend on the count is done once."""
        noise = draw_noise(jax.random.fold_in(make_key(0), index), len(spec.rows), (CONSTRAINT_BLOCK,))
        position = spec.position(noise.normal, jnp.zeros(CONSTRAINT_BLOCK, jnp.int32))
        scene = model.scene(position)

        def share(live: Array) -> Array:
            return over_batch(lambda one: allowed(one._replace(live=live), model.data), position)(
                scene
            ).mean()

        return jax.lax.map(share, jnp.arange(spec.slots) < jnp.arange(spec.slots + 1)[:, None], batch_size=8)

    return jax.lax.map(shares, jnp.arange(CONSTRAINT_BLOCKS)).mean(axis=0)
