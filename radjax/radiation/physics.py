"""The one forward model: what a set of point sources and a background make each detector count.

It is written with operators alone, so it runs on JAX arrays in the sampler and on NumPy arrays
in the simulator and the fit check.
"""

from typing import Any, NamedTuple

from radjax.inference.arrays import stored
from radjax.inference.model import Scene
from radjax.radiation.ground import Ground

Column = Any
"""One number a reading, in JAX or NumPy."""


class Readings(NamedTuple):
    """A survey as the likelihoods take it: centred, and padded with rows of no weight.

    A field that is None is physics that this survey does not need, and costs nothing.
    """

    x: Column
    y: Column
    height_squared: Column
    counts: Column
    exposure: Column
    weight: Column
    response: Column  # Counts a second from a source of unit strength 1 m away.
    background: Column  # Counts a second; where the rate is inferred, 1.
    background_doubt: Column = 0.0  # The relative variance of that rate...
    response_doubt: Column = 0.0  # ...and of the response, beyond the model error that all readings share.
    log_relative_background: Column | None = None
    attenuation: Any = None  # Per metre.
    dead_time: Any = None  # Seconds.
    position_variance: Any = None  # Square metres, along each axis.
    gap: Any = None  # Metres from a typical place among the readings to the nearest of them.
    own: Any = None  # Whatever else a likelihood's `prepare` works out.
    ground: Ground | None = None  # How the background varies.


class Expectation(NamedTuple):
    """Expected counts of each reading, by origin."""

    signal: Column
    background: Column
    variance: Column  # What doubt of the detector's position and of the ground adds to the count's.


def expected_counts(scene: Scene, readings: Readings) -> Expectation:
    """Equation 2.10 of Yee et al. (2011), with whatever further physics the readings ask for.

    Over varying ground, a reading's background is the one expected given the readings before it.
    """
    xp, sources, shared = readings.x.__array_namespace__(), scene.components, scene.shared
    lift = readings.height_squared + shared["height"] ** 2 if "height" in shared else readings.height_squared
    flux = slope_x = slope_y = 0.0
    # Unrolled over the slots, all of this fuses into one loop over the readings.
    strengths = stored(sources["strength"] * scene.live)
    for x, y, strength in zip(sources["x"], sources["y"], strengths, strict=True):
        east, north = readings.x - x, readings.y - y
        squared = lift + east**2 + north**2
        part = strength / squared
        falloff = 2.0  # The power of the distance with which this part falls, here.
        if readings.attenuation is not None:
            depth = readings.attenuation * xp.sqrt(squared)
            part, falloff = part * xp.exp(-depth), falloff + depth
        if readings.position_variance is not None:
            # Within the doubt itself the slope no longer says how much the signal can change.
            steepness = falloff * part / (squared + readings.position_variance)
            slope_x, slope_y = slope_x + steepness * east, slope_y + steepness * north
        flux = flux + part

    gain = readings.exposure * readings.response
    if readings.log_relative_background is not None:
        gain = gain * xp.exp(shared["efficiency_link"] * readings.log_relative_background)
    background = readings.exposure * readings.background
    for factor in ("background_scale", "background_rate"):
        if factor in shared:
            background = background * shared[factor]
    live_share = 1.0
    if readings.dead_time is not None:
        live_share = 1 / (1 + (gain * flux + background) / readings.exposure * readings.dead_time)
        gain, background = gain * live_share, background * live_share
    blur = 0.0
    if readings.position_variance is not None:
        # Dead time flattens a change in the rate by the live share once more.
        blur = readings.position_variance * (gain * live_share) ** 2 * (slope_x**2 + slope_y**2)
    signal = gain * flux
    if readings.ground is not None:
        signal = stored(signal)
        background = background * readings.ground.predict((readings.counts - signal) / background - 1)
        blur = blur + readings.ground.doubt
    return Expectation(signal, background, blur)
