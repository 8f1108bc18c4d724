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
from radjax.radiation.model.bands import SPLITS
from radjax.radiation.model.layout.region import Axes
from radjax.runtime.arrays import fusion_barrier, sqrt
from radjax.runtime.fingerprints import digest_or_token

SOURCE_PARAMETERS = ("x", "y", "strength")  # Those that every source has.
_TAKEN = {*SOURCE_PARAMETERS, "count", "log_likelihood", "lat", "lon", "probability", "modes"}
_TAKEN |= {"background_rate", "background_scale", "signal_error", "background_error", "efficiency_link"}
_TAKEN |= {"background_variation", "background_length", "dead_time", "clock_offset"}
_TAKEN |= {
    "position_drift",
    "position_error",
    "shadow_ahead",
    "shadow_left",
    "lasting_drift_x",
    "lasting_drift_y",
}
_TAKEN |= {
    *SPLITS,
    *(f"background_{name}" for name in SPLITS),
    "air_scatter",
    "spectrum_error",
    "background_spectrum_error",
}
_TAKEN |= {"nuclide", "nuclide_probability", "nuclides", "activity", "dose_rate"}
GEOMETRY = ("elevation", "cover", "extent")  # Those that a source of the built-in response may have as well.


class Ray(NamedTuple):
    """The straight line from one source to each reading, in metres."""

    east: Any
    north: Any
    up_squared: Any
    known_level_squared: Any = None  # Saves working out `level_squared`.

    @property
    def level_squared(self) -> Any:
        """The squared distance over the ground."""
        known = self.known_level_squared
        return self.east**2 + self.north**2 if known is None else known

    @property
    def up(self) -> Any:
        """The detector's height above the source."""
        return sqrt(self.up_squared)

    @property
    def distance_squared(self) -> Any:
        return self.up_squared + self.level_squared

    @property
    def distance(self) -> Any:
        return sqrt(self.distance_squared)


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
    """Equation 2.10 of Yee et al. (2011), and whichever of these the model has.

    - `elevation`: metres above or below the ground, added in squares to the detector's height.
    - `extent`: the radius in metres of an evenly contaminated disk.
    - `cover`: the thickness of a flat layer over the source, in mean free paths. Slanting rays cross more of
      it, so it also stands for a collimator that is open upward.
    - `attenuation`: by the air, per metre.

    Scattered photons count too, by linear build-up. They may be left out, as for a photopeak.
    """

    has_build_up_in_air: bool = field(default=False, metadata={"static": True})
    has_build_up_in_cover: bool = field(default=True, metadata={"static": True})

    def rate(self, source: Mapping[str, Any], ray: Ray) -> Any:
        if "elevation" in source:
            ray = ray._replace(up_squared=ray.up_squared + source["elevation"] ** 2)
        if "extent" in source:
            rate = source["strength"] * _from_disk(ray, source["extent"] ** 2)
        else:
            rate = source["strength"] / ray.distance_squared
        if "attenuation" not in source and "cover" not in source:
            return rate
        air = source.get("attenuation", 0)
        cover = fusion_barrier(source["cover"] / ray.up) if "cover" in source else 0
        build_up = 1 + (cover * self.has_build_up_in_cover + air * self.has_build_up_in_air) * ray.distance
        return rate * build_up * rate.__array_namespace__().exp(-((air + cover) * ray.distance).clip(max=60))


def _from_disk(ray: Ray, radius_squared: Any) -> Any:
    """The mean inverse square over a disk: log(1 + x) / radius², with x as below.

    Simpson's rule stands in for log(1 + x) / x, which is 0 / 0 for a point. It is within 3% until the radius
    is five times the height.
    """
    gap = ray.distance_squared - radius_squared
    both = 4 * ray.up_squared * radius_squared
    root = sqrt(gap**2 + both)
    total = gap.__array_namespace__().where(gap > 0, root + gap, both / (root + abs(gap)))  # Their sum.
    wider = total + 2 * radius_squared  # Over `total`, this is 1 + x.
    return 12 / (total + 4 * sqrt(total * wider) + wider)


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
        rate = self.code.response.rate({**source, **place}, Ray(*turned(ray.east, ray.north), *ray[2:]))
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
