"""Priors as users write them: a NumPyro distribution, or a string such as `gamma(1.5, 8000)`."""

import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, gammainccinv, gammaincinv, gammaln, xlog1py, xlogy

from radjax.errors import InputError
from radjax.model.quantiles import KNOTS, KNOTS_PER_UNIT, PROBABILITIES

if TYPE_CHECKING:
    from numpyro.distributions import Distribution

type Prior = Distribution | str
type CountPrior = Distribution | str | int | np.ndarray
"""A discrete distribution, its name, one fixed count, or the probabilities of 0, 1, 2, ..."""

MAX_COUNT = 1000


class Family(NamedTuple):
    """A distribution that a string can name."""

    usage: str
    valid: Callable[..., bool]
    build: Callable[..., np.ndarray]  # Its quantiles at the knots, or its probabilities from 0 up.


@lru_cache(maxsize=64)
def _standard_gamma(shape: float) -> np.ndarray:
    tail = PROBABILITIES[KNOTS < 0]
    return np.concatenate([gammaincinv(shape, [*tail, 0.5]), gammainccinv(shape, tail[::-1])])


@lru_cache(maxsize=64)
def _beta(a: float, b: float) -> np.ndarray:
    return betaincinv(a, b, PROBABILITIES)


_STANDARD_LAPLACE = -np.sign(KNOTS) * np.log(2 * np.minimum(PROBABILITIES, PROBABILITIES[::-1]))
CONTINUOUS = {
    "uniform": Family(
        "uniform(low, high) with low < high", lambda a, b: a < b, lambda a, b: a + (b - a) * PROBABILITIES
    ),
    "loguniform": Family(
        "loguniform(low, high) with 0 < low < high",
        lambda a, b: 0 < a < b,
        lambda a, b: a * (b / a) ** PROBABILITIES,
    ),
    "normal": Family(
        "normal(mean, sd) with sd > 0", lambda _, sd: sd > 0, lambda mean, sd: mean + sd * KNOTS
    ),
    "lognormal": Family(
        "lognormal(mean, sd) of the log, with sd > 0",
        lambda _, sd: sd > 0,
        lambda mean, sd: np.exp(mean + sd * KNOTS),
    ),
    "laplace": Family(
        "laplace(centre, scale) with scale > 0",
        lambda _, s: s > 0,
        lambda centre, s: centre + s * _STANDARD_LAPLACE,
    ),
    "exponential": Family(
        "exponential(scale) with scale > 0", lambda s: s > 0, lambda s: s * _standard_gamma(1)
    ),
    "gamma": Family(
        "gamma(shape, scale), both above 0", lambda k, s: k > 0 and s > 0, lambda k, s: s * _standard_gamma(k)
    ),
    "beta": Family("beta(a, b), both above 0", lambda a, b: a > 0 and b > 0, _beta),
    # The quantiles are those of a component that is switched on; `switched_on` does the rest.
    "bernoulliuniform": Family(
        "bernoulli-uniform(p, max) with 0 < p <= 1 and max > 0",
        lambda p, most: 0 < p <= 1 and most > 0,
        lambda _, most: most * PROBABILITIES,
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
        lambda mean: np.exp(xlogy(_COUNTS, mean) - mean - gammaln(_COUNTS + 1)).clip(min=1e-300),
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
    except TypeError, ValueError:
        valid = False
    if not valid:
        raise InputError(f"{what} {text!r} is impossible; write {families[name].usage}.")
    return name, numbers


def tabulate(prior: Prior, what: str) -> np.ndarray:
    """A continuous prior's quantiles at the knots, on a last axis after any batch shape."""
    if isinstance(prior, str):
        name, numbers = parse(prior, CONTINUOUS, what)
        with np.errstate(over="ignore"):
            table = CONTINUOUS[name].build(*numbers)
    else:
        from radjax.model.numpyro_priors import quantile_table

        table = quantile_table(prior, what)
    coarse = table[..., ::KNOTS_PER_UNIT]
    if not (
        np.all(np.abs(coarse) < 1e37) and np.all(np.diff(coarse) >= 0) and np.all(np.ptp(coarse, axis=-1))
    ):
        raise InputError(f"{what} is impossible or too extreme for single precision; check its parameters.")
    return table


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


def family(prior: Prior) -> tuple[str, list[float]]:
    """The name and numbers of a continuous prior written as a string, or the name of its class."""
    return (
        parse(prior, CONTINUOUS, "the prior")
        if isinstance(prior, str)
        else (type(prior).__name__.lower(), [])
    )


def switched_on(prior: CountPrior, chance: float) -> np.ndarray:
    """The prior on how many components are on, if each of those that `prior` counts is on by `chance`."""
    weights = _count_weights(prior)
    most = len(weights) - 1
    return weights @ [
        np.pad(binomial_probabilities(count, chance), (0, most - count)) for count in range(most + 1)
    ]


def is_unbounded(prior: CountPrior) -> bool:
    """Whether a count prior needs a cap."""
    return len(np.trim_zeros(_count_weights(prior), "b")) > MAX_COUNT + 1


def _count_weights(prior: CountPrior) -> np.ndarray:
    if isinstance(prior, str):
        name, numbers = parse(prior, DISCRETE, "the count prior")
        return DISCRETE[name].build(*numbers)
    if not isinstance(prior, Real | np.ndarray | list | tuple):
        from radjax.model.numpyro_priors import count_weights

        return count_weights(prior, _COUNTS)
    if not isinstance(prior, Real):
        return np.asarray(prior, float)
    if not _is_range(prior, prior):  # type: ignore[arg-type]
        raise InputError(f"a count of {prior} is impossible; give a whole number from 0 to {MAX_COUNT}.")
    return 1.0 * np.equal(_COUNTS, float(prior))


def from_quantiles(table: np.ndarray) -> Any:
    """The prior of which `tabulate` made this table."""
    from radjax.model.tabulated import Tabulated

    return Tabulated(table)
