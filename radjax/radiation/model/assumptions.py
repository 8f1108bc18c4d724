"""The keywords of `radjax.locate` that shape the model, and their checks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.model.priors import CountPrior, Prior, tabulate
from radjax.radiation.model.noise import LIKELIHOODS, Noise
from radjax.radiation.model.response import GEOMETRY, Response, check_response
from radjax.radiation.spectra.activity import Conversion, Limit, conversion
from radjax.radiation.spectra.library import changed, read_changes
from radjax.radiation.spectra.nuclides import BUILT_IN, Nuclide, require_known
from radjax.radiation.survey.site import read_boundary

# Even odds that there is any source. Under a Poisson prior, sources too faint to see do not grow
# more likely with each one that is seen.
DEFAULT_COUNT_PRIOR = "poisson(0.7)"
MOTION = ("clock_offset", "time_constant", "position_drift", "shadow")  # What only a track has.
# The parameters that a keyword of the same name fixes. One that is fixed at 0 leaves the model.
PHYSICS = ("attenuation", "dead_time", "position_error", "position_drift", "clock_offset", *GEOMETRY)
LONGEST_CLOCK_OFFSET = 60
USER_PRIORS = ("strength", "signal_error", "background_error")  # Each has a keyword, its name and `_prior`.


@dataclass(frozen=True)
class Assumptions:
    """See `radjax.locate`. None leaves the choice to radjax."""

    likelihood: str = "robust"
    background_rate: float | None = None
    calibration: float | None = None
    region: Sequence[float] | None = None
    sources: int | None = None
    max_sources: int | None = None
    count_prior: CountPrior | None = None
    strength_prior: Prior | None = None
    signal_error_prior: Prior | None = None
    background_error_prior: Prior | None = None
    response: Response | None = None
    height: float | None = None
    attenuation: float | None = None
    dead_time: float | None = None
    position_error: float | None = None
    moving: bool | None = None
    clock_offset: float | None = None
    time_constant: float | None = None
    position_drift: float | None = None
    shadow: bool | None = None
    elevation: float | None = None
    cover: float | None = None
    extent: float | None = None
    smooth_background: bool | None = None
    shielding: bool | None = None
    nuclide: str | None = None
    sensitivity: float | None = None
    library: Mapping[str, Any] | None = None  # Its files are read at once, so that a result can hold them.
    limit: str | float | None = None
    site: Any = None  # The same.
    depth: float | None = None

    def __post_init__(self) -> None:
        if self.likelihood not in LIKELIHOODS:
            raise InputError(
                f"`likelihood` {self.likelihood!r} is not known; use one of {', '.join(LIKELIHOODS)}."
            )
        if self.sources is not None and (self.max_sources is not None or self.count_prior is not None):
            raise InputError("`sources` fixes the count; leave out `max_sources` and `count_prior`.")
        for name in {"calibration", "sensitivity", "depth", "height", "time_constant", *PHYSICS} - {
            "clock_offset"
        }:
            value = getattr(self, name)
            if value is not None and not (
                0 <= value < np.inf and (value or name not in ("calibration", "sensitivity"))
            ):
                raise InputError(f"`{name}` is {value}; give a positive number.")
        if self.clock_offset is not None and not abs(self.clock_offset) <= LONGEST_CLOCK_OFFSET:
            raise InputError(
                f"`clock_offset` is {self.clock_offset}; give {LONGEST_CLOCK_OFFSET} s at most, either way."
            )
        needs_room = [f"{name}_prior" for name in self.priors if name not in ("strength", *self.noise.priors)]
        needs_room += [
            name for name in ("smooth_background", "shielding", "moving", *MOTION) if getattr(self, name)
        ]
        needs_room += ["position_error"] * bool(self.position_error and self.likelihood == "poisson")
        if needs_room and not self.noise.is_robust:
            raise InputError(
                f"the {self.likelihood} likelihood has no place for `{needs_room[0]}`; "
                'use `likelihood="robust"`.'
            )
        for name, prior in self.priors.items():
            if tabulate(prior, f"`{name}_prior`").min() < 0:
                raise InputError(
                    f"`{name}_prior` allows negative values; use gamma, loguniform or a range from 0."
                )
        if self.response is not None:
            check_response(self.response, self.attenuation)
            if built_in := [name for name in GEOMETRY if getattr(self, name)]:
                raise InputError(
                    f"`{built_in[0]}` belongs to the built-in response; put it into your own `rate`."
                )
        if self.region is not None:
            edges = np.asarray(self.region, float)
            if edges.shape != (4,) or not np.isfinite(edges).all() or np.any(edges[::2] >= edges[1::2]):
                raise InputError(
                    f"`region` is {edges.tolist()}; give xmin, xmax, ymin, ymax, each pair in rising order."
                )
        for name, read in (("library", read_changes), ("site", read_boundary)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, read(getattr(self, name)))
        if self.nuclide is not None:
            object.__setattr__(self, "nuclide", require_known(self.nuclide, self.nuclides))
        self._check_limit()

    def _check_limit(self) -> None:
        if self.limit is None:
            if self.depth is not None:
                raise InputError(
                    "`depth` is that of a source at the limit; give `limit` too, or use `cover`."
                )
            return
        if Limit.read(self.limit).is_activity and self.conversion(self.nuclide).activity is None:
            raise InputError(
                "a `limit` in becquerels needs `sensitivity`, the counts a second at 1 m from 1 MBq; "
                "or else `calibration` and `nuclide`."
            )
        if self.likelihood == "gaussian" or self.sources is not None or self.max_sources == 0:
            raise InputError(
                "`limit` needs a free count and no gaussian likelihood; leave out those settings."
            )
        if self.depth and self.response is not None:
            raise InputError("`depth` belongs to the built-in response; put it into your own `rate`.")

    @property
    def nuclides(self) -> dict[str, Nuclide]:
        """The library, with the user's changes."""
        return changed(self.library)

    @property
    def buried_energy(self) -> float:
        """In keV: that of `nuclide`, or else of Cs-137."""
        own = self.nuclides.get(self.nuclide or "")
        return (own and own.energy) or BUILT_IN["Cs-137"].energy or 0.0

    def conversion(self, name: str | None) -> Conversion:
        """For a source of this nuclide. A sensitivity that was given for another one does not serve."""
        sensitivity = self.sensitivity if self.nuclide in (None, name) else None
        return conversion(self.nuclides.get(name or ""), sensitivity, self.calibration)

    @property
    def noise(self) -> type[Noise]:
        return LIKELIHOODS[self.likelihood]

    @property
    def priors(self) -> dict[str, Prior]:
        """Those that the user gave, by parameter."""
        given = {name: getattr(self, f"{name}_prior") for name in USER_PRIORS}
        return {name: prior for name, prior in given.items() if prior is not None}

    @property
    def fixed(self) -> dict[str, float]:
        """The physics that the user gave, by parameter. A clock offset goes into the readings' places."""
        names = (name for name in PHYSICS if name != "clock_offset")
        return {name: float(value) for name in names if (value := getattr(self, name))}

    @property
    def count(self) -> CountPrior:
        """The number of sources, or its prior."""
        return next(
            prior for prior in (self.sources, self.count_prior, DEFAULT_COUNT_PRIOR) if prior is not None
        )
