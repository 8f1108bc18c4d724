"""The response: the count rate at a place from one source."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import jax
import numpy as np

from radjax.errors import InputError
from radjax.model.priors import Prior
from radjax.radiation.model.region import Axes
from radjax.runtime.fingerprints import digest_or_token

SOURCE_PARAMETERS = ("x", "y", "strength")  # Those that every source has.
_TAKEN = {*SOURCE_PARAMETERS, "count", "log_likelihood", "lat", "lon", "probability", "modes"}
_TAKEN |= {"background_rate", "background_scale", "signal_error", "background_error", "efficiency_link"}


class Ray(NamedTuple):
    """The straight line from one source to each reading, in metres."""

    east: Any
    north: Any
    up_squared: Any

    @property
    def up(self) -> Any:
        """The detector's height above the source."""
        return self.up_squared**0.5

    @property
    def distance_squared(self) -> Any:
        return self.up_squared + self.east**2 + self.north**2

    @property
    def distance(self) -> Any:
        return self.distance_squared**0.5


class Response(ABC):
    """How the count rate depends on where a source is. Subclass it to give `radjax.locate` your own.

    Attributes:
        source_priors: By name, the priors of further parameters that each source has, such as a depth.
        shared_priors: The same for parameters that all sources share.

    Example:
        >>> class InAir(radjax.Response):
        ...     shared_priors = {"mu": "loguniform(0.003, 0.03)"}
        ...     def rate(self, source, ray):
        ...         return source["strength"] * jnp.exp(-source["mu"] * ray.distance) / ray.distance_squared
    """

    source_priors: Mapping[str, Prior] = MappingProxyType({})
    shared_priors: Mapping[str, Prior] = MappingProxyType({})

    @abstractmethod
    def rate(self, source: Mapping[str, Any], ray: Ray) -> Any:
        """The count rate that one source gives at each reading, for a detector of efficiency 1.

        It must be proportional to `source["strength"]`, and be written elementwise in `jax.numpy`.

        Args:
            source: `x` and `y` in metres, `strength`, and each parameter that the priors name.
            ray: `east`, `north`, `up`, `distance` and `distance_squared`, from the source to the readings.
        """


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class InverseSquare(Response):
    """A bare point source: equation 2.10 of Yee et al. (2011), with attenuation by the air if it is given."""

    attenuation: Any = None  # Per metre.

    def rate(self, source: Mapping[str, Any], ray: Ray) -> Any:
        rate = source["strength"] / ray.distance_squared
        if self.attenuation is None:
            return rate
        return rate * rate.__array_namespace__().exp(-self.attenuation * ray.distance)


@dataclass(frozen=True)
class _Compiled:
    """A user's response as a constant of a program, which serves every response of the same contents."""

    response: Response = field(compare=False)
    digest: str


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class UsersResponse(Response):
    """A user's response, which sees the user's coordinates where the sampler has centred and turned them."""

    code: _Compiled = field(metadata={"static": True})
    axes: Axes

    @classmethod
    def of(cls, response: Response, axes: Axes) -> "UsersResponse":
        return cls(_Compiled(response, digest_or_token(response)), axes)

    @property
    def source_priors(self) -> Mapping[str, Prior]:  # type: ignore[override]
        return self.code.response.source_priors

    @property
    def shared_priors(self) -> Mapping[str, Prior]:  # type: ignore[override]
        return self.code.response.shared_priors

    def rate(self, source: Mapping[str, Any], ray: Ray) -> Any:
        xp = ray.east.__array_namespace__()
        turn = xp.exp(1j * self.axes.angle)

        def turned(along: Any, across: Any) -> tuple[Any, Any]:
            return turn.real * along - turn.imag * across, turn.imag * along + turn.real * across

        x, y = turned(source["x"], source["y"])
        place = {"x": x + self.axes.origin[0], "y": y + self.axes.origin[1]}
        rate = self.code.response.rate({**source, **place}, Ray(*turned(ray.east, ray.north), ray.up_squared))
        return np.asarray(rate, float) if xp is np else rate


def check_response(response: Any, attenuation: float | None) -> None:
    """Refuse what cannot serve as the `response` of `locate` or `simulate`."""
    if not isinstance(response, Response):
        raise InputError(f"`response` is {response!r}; give an instance of a subclass of radjax.Response.")
    if attenuation:
        raise InputError("`attenuation` belongs to the built-in response; put it into your own `rate`.")
    names = [*response.source_priors, *response.shared_priors]
    if clash := [name for name in names if name in _TAKEN or names.count(name) > 1]:
        raise InputError(f"the response's parameter {clash[0]} has a name that is in use; rename it.")
