"""Data as a model predicts them, from its prior or its posterior, and each observation's log-likelihood."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from radjax.errors import InputError
from radjax.inference.samples import Samples
from radjax.model import priors
from radjax.model.checks import capped, require_seed
from radjax.model.model import LOG_WEIGHT, Model, Scene, TracedModel
from radjax.model.position import Position
from radjax.model.precision import chosen_precision
from radjax.results.viewing import ByName, over_draws, values_of
from radjax.runtime.constants import note_precision
from radjax.runtime.devices import placed

USUAL_DRAWS, LEAST_DRAWS, USUAL_NUMBERS = 1000, 100, 2**21
CANDIDATES = 2**16  # Draws of the independent priors, from which a constrained or weighted one is resampled.
TAIL = 1e-6  # Of an unbounded count prior, which the prior's draws leave out.


class Predictions(NamedTuple):
    """For some of each chain's draws, arrays of chain × draw × observation by name."""

    draws: np.ndarray  # Their numbers within a chain.
    replicates: dict[str, np.ndarray]
    log_likelihood: dict[str, np.ndarray]


def predicted_draws(chains: int, draws: int, observations: int) -> np.ndarray:
    """The draws of each chain at which to predict: a thousand or more, but fewer for large data.

    ArviZ's `loo` fits the tail of 3n / √N weights, if n of N draws have a log-likelihood. So n grows with √N.
    """
    root = math.sqrt(chains * draws)
    wanted = max(min(max(USUAL_DRAWS, 16 * root), USUAL_NUMBERS / observations), LEAST_DRAWS, 4 * root)
    return np.linspace(0, draws - 1, min(math.ceil(wanted / chains), draws)).astype(int)


@dataclass(frozen=True)
class Predictor:
    """The predictions of a model with `observe`, worked out when they are asked for."""

    model: Model
    traced: TracedModel
    values: Position
    draws: np.ndarray

    def __call__(self) -> Predictions:
        with jax.enable_x64(self.traced.tables.dtype == np.float64):
            note_precision()
            found = _simulated(self.model, self.traced, self.values, np.random.default_rng(0))
        replicates, log_likelihood = jax.tree.map(
            lambda array: np.moveaxis(array, -1, 0).reshape(-1, len(self.draws), *array.shape[:-1]), found
        )
        return Predictions(self.draws, replicates, log_likelihood)


def observed_data(model: Model, traced: TracedModel) -> dict[str, np.ndarray]:
    """The arrays of `data` that `observe` names."""
    if (observe := model.observe) is None:
        return {}
    names = _observed_names.eval_shape(observe, traced)
    if not isinstance(model.data, dict) or names.keys() - model.data.keys():
        raise InputError(f"`observe` names {', '.join(names)}; make `data` a dictionary with those keys.")
    return {name: np.asarray(model.data[name]) for name in names}


@partial(jax.jit, static_argnums=0)
def _observed_names(observe: Callable, traced: TracedModel) -> dict[str, None]:
    start = traced.spec.position(jnp.zeros(len(traced.spec.rows)), jnp.int32(0))
    return dict.fromkeys(observe(traced.scene(start), traced.data))


def predictor_of(model: Model, traced: TracedModel, samples: Samples) -> dict[str, Any]:
    """The fields `observed` and `predictor` of a result."""
    if not (observed := observed_data(model, traced)):
        return {}
    chains, length = samples.chains, len(samples.count) // samples.chains
    draws = predicted_draws(chains, length, max(sum(map(np.size, observed.values())), 1))
    some = (length * np.arange(chains)[:, None] + draws).ravel()
    values = values_of(traced, samples.flat[:, some], samples.count[some])
    return {"observed": observed, "predictor": Predictor(model, traced, values, draws)}


def prior_predictive(model: Model, draws: int = 1000, *, seed: int = 0) -> dict[str, np.ndarray]:
    """Draw parameters from a model's prior, and data from its likelihood.

    Args:
        model: One from `radjax.from_numpyro`, or a `Model` with `observe`.
        draws: How many.
        seed: The same seed gives the same draws.

    Returns:
        Arrays by name, with the draws first: `count`, each parameter or site, and each observed array. A
        component's parameters have a last axis of slots, with NaN where there is none.

    Example:
        >>> radjax.prior_predictive(model, 200)["y"].std(axis=0)
    """
    require_seed(seed)
    if not (isinstance(draws, int | np.integer) and draws > 0):
        raise InputError(f"`draws` is {draws}; give a whole number, 1 or more.")
    model, rng = _with_whole_prior(model), np.random.default_rng(seed)
    view = model.view
    if view is not None and view.factors:
        raise InputError(
            f"the site {view.factors[0]!r} is a factor or is scaled, so its data cannot be drawn; "
            "state it as numpyro.sample(..., obs=...)."
        )
    if model.observe is None:
        raise InputError("this model cannot draw data; give it `observe`, or build it with from_numpyro.")
    with placed(None, chosen_precision(model)):
        note_precision()
        traced = model.traced()
        observed = observed_data(model, traced)
        values = _prior_draws(model, traced, draws, rng)
        found = over_draws(ByName.of(model), traced, values)
        replicates = _simulated(model, traced, values, rng)[0]
    for name in observed.keys() - replicates.keys():
        raise InputError(f"the distribution of {name!r} cannot draw data; give it a `sample` method.")
    del found[LOG_WEIGHT]
    found = {"count": values.count, **found, **replicates}
    return {name: np.moveaxis(array, -1, 0) for name, array in found.items()}


def _with_whole_prior(model: Model) -> Model:
    """A cap that may rise is no part of the prior."""
    widest = capped(model).widest()
    if widest.max_count == model.max_count:
        return model
    below = np.cumsum(priors.count_probabilities(widest.count, widest.max_count))
    return replace(model, max_count=int(np.searchsorted(below, 1 - TAIL)))


def _prior_draws(model: Model, traced: TracedModel, size: int, rng: np.random.Generator) -> Position:
    def independent(size: int) -> Position:
        latent = traced.prior_draws(rng, size)
        return values_of(traced, np.asarray(latent.flatten()), np.asarray(latent.count))

    if model.allowed is None and not (model.view and model.view.is_weighted):
        return independent(size)
    values = independent(max(CANDIDATES, 16 * size))
    is_allowed = True if model.allowed is None else over_draws(model.allowed, traced, values)
    found = {} if model.view is None else over_draws(model.view.values, traced, values, only=(LOG_WEIGHT,))
    weights = is_allowed * np.exp(found.get(LOG_WEIGHT, 0.0), dtype=float)
    if not weights.any():
        raise InputError(
            "the constraint allows next to none of the prior; narrow the priors to what it allows."
        )
    chosen = rng.choice(len(weights), size, p=weights / weights.sum())
    return jax.tree.map(lambda array: array[..., chosen], values)


def _simulated(
    model: Model, traced: TracedModel, values: Position, rng: np.random.Generator
) -> tuple[dict, dict]:
    """Replicates of the data and the log-likelihood of each observation, by name, with the draws last."""
    assert model.observe is not None
    words = rng.integers(2**32, size=(2, len(values.count)), dtype=np.uint32)
    return over_draws(_Simulation(model.observe), traced, values, words)


@dataclass(frozen=True)
class _Simulation:
    observe: Callable

    def __call__(self, scene: Scene, data: dict, words: Any) -> tuple[dict, dict]:
        key = jax.random.wrap_key_data(words, impl="threefry2x32")  # JAX's Poisson draws take no other.
        noises, replicates = self.observe(scene, data), dict[str, Any]()
        for number, name in enumerate(noises):
            # A later array may depend on an earlier one, which is then the replicate.
            noise = self.observe(scene, data | replicates)[name] if replicates else noises[name]
            shape = jnp.shape(data[name])[: jnp.ndim(data[name]) - noise.event_dim]
            noise = noise.expand(jnp.broadcast_shapes(shape, noise.batch_shape))
            with suppress(NotImplementedError):  # A user's distribution may have only `log_prob`.
                replicates[name] = noise.sample(jax.random.fold_in(key, number))
        return replicates, {name: noise.log_prob(data[name]) for name, noise in noises.items()}
