"""Priors as users write them: a NumPyro distribution, or a string such as `gamma(1.5, 8000)`."""

import math
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import Distribution
from scipy.special import gammaln, xlog1py, xlogy

from radjax.errors import InputError

Prior = Distribution | str
CountPrior = Distribution | str | int | np.ndarray
"""A discrete distribution, its name, one fixed count, or the probabilities of 0, 1, 2, ..."""

MAX_COUNT = 64


class Family(NamedTuple):
    """A distribution that a string can name."""

    usage: str
    valid: Callable[..., bool]
    build: Callable


def log_uniform(low: float, high: float) -> Distribution:
    """NumPyro's `LogUniform`, with the logarithms taken in double precision."""
    exponents = dist.Uniform(math.log(low), math.log(high), validate_args=False)
    return dist.TransformedDistribution(exponents, dist.transforms.ExpTransform(), validate_args=False)


def uniform(low: float, high: float) -> Distribution:
    """NumPyro's `Uniform`, without the checks that would each compile a small program."""
    return dist.Uniform(float(low), float(high), validate_args=False)


CONTINUOUS = {
    "uniform": Family("uniform(low, high) with low < high", lambda a, b: a < b, uniform),
    "loguniform": Family("loguniform(low, high) with 0 < low < high", lambda a, b: 0 < a < b, log_uniform),
    "normal": Family("normal(mean, sd) with sd > 0", lambda _, sd: sd > 0, dist.Normal),
    "laplace": Family("laplace(centre, scale) with scale > 0", lambda _, scale: scale > 0, dist.Laplace),
    "lognormal": Family("lognormal(mean, sd) of the log, with sd > 0", lambda _, sd: sd > 0, dist.LogNormal),
    "exponential": Family(
        "exponential(scale) with scale > 0", lambda s: s > 0, lambda s: dist.Exponential(1 / s)
    ),
    "gamma": Family(
        "gamma(shape, scale), both above 0",
        lambda shape, scale: shape > 0 and scale > 0,
        lambda shape, scale: dist.Gamma(shape, 1 / scale, validate_args=False),
    ),
}


def binomial_probabilities(most: float, p: float, least: float = 0) -> np.ndarray:
    """Equation 2.4 of Yee et al. (2011): `least` plus a binomial number of `most - least` more."""
    trials, k = most - least, np.arange(most - least + 1)
    ways = gammaln(trials + 1) - gammaln(k + 1) - gammaln(trials - k + 1)
    return np.pad(np.exp(ways + xlogy(k, p) + xlog1py(trials - k, -p)), (int(least), 0))


def _is_range(least: float, most: float) -> bool:
    return least % 1 == most % 1 == 0 and 0 <= least <= most <= MAX_COUNT


_COUNTS = np.arange(MAX_COUNT + 2)
DISCRETE = {
    "binomial": Family(
        f"binomial(max, p) or binomial(max, p, min) with 0 <= p <= 1 and whole min <= max <= {MAX_COUNT}",
        lambda most, p, least=0: _is_range(least, most) and 0 <= p <= 1,
        binomial_probabilities,
    ),
    "poisson": Family(
        f"poisson(mean) with 0 < mean <= {MAX_COUNT}",
        lambda mean: 0 < mean <= MAX_COUNT,
        lambda mean: np.exp(xlogy(_COUNTS, mean) - mean - gammaln(_COUNTS + 1)),
    ),
    "uniform": Family(
        f"uniform(min, max) with whole 0 <= min <= max <= {MAX_COUNT}",
        _is_range,
        lambda least, most: 1.0 * (np.arange(most + 1) >= least),
    ),
}


def parse(text: str, families: Mapping[str, Family], what: str) -> tuple[str, list[float]]:
    """The family and the numbers in `name(a, b)`, refused unless they make a distribution."""
    found = re.fullmatch(r"\s*([a-z_ -]+)\((.*)\)\s*", text.lower())
    name = re.sub(r"[_ -]", "", found[1]) if found else ""
    if not found or name not in families:
        raise InputError(
            f"{what} {text!r} is not known; write name(numbers) with one of {', '.join(families)}."
        )
    try:
        numbers = [float(number) for number in found[2].split(",")]
        valid = all(map(math.isfinite, numbers)) and families[name].valid(*numbers)
    except (TypeError, ValueError):
        valid = False
    if not valid:
        raise InputError(f"{what} {text!r} is impossible; write {families[name].usage}.")
    return name, numbers


def as_distribution(prior: Prior, what: str) -> Distribution:
    """The NumPyro distribution of one continuous parameter."""
    if isinstance(prior, str):
        name, numbers = parse(prior, CONTINUOUS, what)
        return CONTINUOUS[name].build(*numbers)
    if not isinstance(prior, Distribution) or prior.is_discrete or prior.event_shape:
        raise InputError(f"{what} must be a continuous NumPyro distribution of one number, or a string.")
    return prior


def count_probabilities(prior: CountPrior, cap: int | None = None) -> np.ndarray:
    """The prior probabilities of 0, 1, 2, ... components, cut at `cap` and normalised."""
    if cap is not None and not _is_range(0, cap):
        raise InputError(
            f"a largest count of {cap} is impossible; give a whole number from 0 to {MAX_COUNT}."
        )
    weights = np.trim_zeros(_count_weights(prior), "b")
    if not np.all(np.isfinite(weights) & (weights >= 0)):
        raise InputError("the count prior is impossible; check its parameters.")
    if cap is None and len(weights) > MAX_COUNT + 1:
        raise InputError(f"the count prior has no upper end; give a largest count, {MAX_COUNT} at most.")
    weights = weights[: None if cap is None else int(cap) + 1]
    if not weights.any():
        raise InputError(f"the count prior allows no count up to {cap}; raise the largest count.")
    return weights / weights.sum()


def is_unbounded(prior: CountPrior) -> bool:
    """Whether a count prior needs a cap."""
    return len(np.trim_zeros(_count_weights(prior), "b")) > MAX_COUNT + 1


def _count_weights(prior: CountPrior) -> np.ndarray:
    if isinstance(prior, str):
        name, numbers = parse(prior, DISCRETE, "the count prior")
        return DISCRETE[name].build(*numbers)
    if isinstance(prior, Distribution):
        if not prior.is_discrete or prior.shape():
            raise InputError("the count prior must be a discrete distribution of one number.")
        with jax.enable_x64(True):
            inside = np.asarray(prior.support(_COUNTS))
            weights = np.zeros(len(_COUNTS))
            weights[inside] = np.exp(np.asarray(prior.log_prob(_COUNTS[inside]), float))
        return weights
    if np.ndim(prior):
        return np.asarray(prior, float)
    if not _is_range(prior, prior):  # type: ignore[arg-type]
        raise InputError(f"a count of {prior} is impossible; give a whole number from 0 to {MAX_COUNT}.")
    return 1.0 * (prior == _COUNTS)
