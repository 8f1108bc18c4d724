"""The instrument: where a detector is while it counts, and what it records of the rate that reaches it.

Its parameters, each of which costs nothing where a model lacks it:

- `height`: what the file does not state of the detector's height, added in squares.
- `clock_offset`: the seconds by which a fix is later than the end of its count.
- `position_drift` and `position_error`: the sd of the fix along each axis; slow, and new at each reading.
- `lasting_drift_x` and `lasting_drift_y`: the part of the drift that outlasts the survey, in its own sds.
- `shadow_ahead` and `shadow_left`: a vector towards the carrier, whose length says how much it shields.
- `dead_time`: seconds after each count; non-paralysable.
- `efficiency_2`, `efficiency_3`, ...: those of further detectors, relative to the first.
- `efficiency_link`: the power of its background to which a detector's efficiency is proportional.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import jax

from radjax.radiation.model.layout.track import Track
from radjax.radiation.model.readings import WINDOW, Column, Expectation, Readings, by_detector
from radjax.radiation.model.response import Ray
from radjax.runtime.arrays import fusion_barrier, sqrt

# With it, a vector of length 4.5 leaves about a third of the rate, over 30° to each side: a human body.
SHADOW_SCALE = 0.02
# Half of the drift's variance outlasts the passes over one source, so no count can tell it from its place.
LASTING = 0.5**0.5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Instrument:
    """A detector, standing or carried."""

    infers_height: bool = field(default=False, metadata={"static": True})  # Or a user's response has one.

    def height_squared(self, stated_squared: Column, shared: Mapping[str, Any]) -> Column:
        return stated_squared + shared["height"] ** 2 if self.infers_height else stated_squared

    def place(self, readings: Readings, shared: Mapping[str, Any]) -> list[Column]:
        """The detector's x and y halfway through each count."""
        place, track = [readings.x, readings.y], readings.track
        if track is None:
            return place
        if "lasting_drift_x" in shared:
            sd = LASTING * shared["position_drift"]
            place = [at - sd * shared[f"lasting_drift_{axis}"] for at, axis in zip(place, "xy", strict=True)]
        late = shared.get("clock_offset", 0)
        motions = zip(place, track.velocity, track.acceleration, strict=True)
        return fusion_barrier([at - late * speed + late**2 / 2 * change for at, speed, change in motions])

    def sees(
        self, rate_along: Callable[[Ray], Column], ray: Ray, readings: Readings, shared: Mapping[str, Any]
    ) -> tuple[Column, list[Column] | None]:
        """One source's mean rate in each reading, and its slopes; see `Expectation`."""
        track = readings.track
        errors = [shared[name] for name in ("position_drift", "position_error") if name in shared]
        if track is None and not errors:
            return rate_along(ray), None
        level_squared = ray.east**2 + ray.north**2 + 1e-12
        mean_squared, share, doubt = level_squared, 1.0, None
        if track is not None:
            mean_squared = (_along_path(ray, track) - ray.up_squared).clip(1e-12)
        variance = sum(error**2 for error in errors)
        distance = fusion_barrier(sqrt(mean_squared + variance))
        if track is not None and "shadow_ahead" in shared:
            share, doubt = _past_carrier(ray, variance, track, shared)

        def rate_at(level_distance: Column) -> Column:
            scale = level_distance / sqrt(level_squared)
            return share * rate_along(
                Ray(ray.east * scale, ray.north * scale, ray.up_squared, level_distance**2)
            )

        if not errors:
            return rate_at(distance), None
        # With a normal error in the fix, the true distance is about one sd either side of this one.
        sd = sqrt(variance)
        near, far = fusion_barrier((rate_at(distance - sd), rate_at(distance + sd)))
        fall = (near - far) / (2 * distance)
        rate, slopes = (near + far) / 2, [fall * ray.east, fall * ray.north, fall * sd]
        return rate, slopes if doubt is None else [*slopes, rate * doubt]

    def record(
        self,
        rate: Column,
        slopes: list[Column] | None,
        background: Column,
        readings: Readings,
        shared: Mapping[str, Any],
    ) -> Expectation:
        """The expected counts, from the sources' rate and its slopes, and the background's counts."""
        gain = readings.exposure * readings.efficiency * by_detector("efficiency", 1.0, readings, shared)
        if readings.log_relative_background is not None:
            xp = readings.x.__array_namespace__()
            gain = gain * xp.exp(shared["efficiency_link"] * readings.log_relative_background)
        live_share = 1.0
        if "dead_time" in shared:
            arrivals = (gain * rate + background).sum(WINDOW, keepdims=True) / readings.exposure
            live_share = 1 / (1 + arrivals * shared["dead_time"])
            gain, background = gain * live_share, background * live_share
        if slopes is None:
            return Expectation(gain * rate, background)
        # Dead time flattens a change in the rate by the live share once more.
        slopes = fusion_barrier([gain * live_share * slope for slope in slopes])
        return Expectation(gain * rate, background, sum(slope**2 for slope in slopes), slopes)


def _along_path(ray: Ray, track: Track) -> Column:
    """The harmonic mean of the squared distance over the straight path of one count.

    It is r₁ r₂ sin(θ) / θ, if the path's ends are r₁ and r₂ away and θ apart. Simpson's rule stands in for
    sin(θ) / θ, which is 0 / 0 at rest. It is within 5% even right over a source.
    """
    east, north = (speed * track.seconds for speed in track.velocity)
    quarter, along = (east**2 + north**2) / 4, ray.east * east + ray.north * north
    ends = fusion_barrier(sqrt(((ray.distance_squared + quarter) ** 2 - along**2).clip(1e-30)))  # r₁ r₂.
    both = (ends + ray.distance_squared - quarter).clip(1e-15)  # That, times 1 + cos θ.
    return (both + sqrt(8 * ends * both)) / 6


def _past_carrier(ray: Ray, variance: Any, track: Track, shared: Mapping[str, Any]) -> tuple[Column, Column]:
    """The share of a source's rate that gets past the carrier, and its relative sd from the heading's."""
    xp, (east, north) = ray.east.__array_namespace__(), track.heading
    ahead, left = shared["shadow_ahead"], shared["shadow_left"]
    inverse = 1 / sqrt(ray.distance_squared + variance)
    x, y = ahead * east - left * north, left * east + ahead * north
    towards = -(ray.east * x + ray.north * y) * inverse * track.heading_error[0]
    across = (ray.east * y - ray.north * x) * inverse * track.heading_error[1]
    one, other = fusion_barrier([1 + SHADOW_SCALE * xp.exp(towards + side * across) for side in (1, -1)])
    return fusion_barrier(
        ((1 + SHADOW_SCALE) * (one + other) / (2 * one * other), (one - other) / (one + other))
    )
