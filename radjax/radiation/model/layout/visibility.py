"""The default prior keeps to sources that the survey could see."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from radjax.model.model import Scene
from radjax.radiation.model.bands import shares_of, splits_in
from radjax.radiation.model.ground import EVEN, MOST_CONTRAST
from radjax.radiation.model.layout.region import RANGE_IN_AIR
from radjax.radiation.model.ranges import Range, cell_centres
from radjax.radiation.model.readings import WINDOW, Column, Readings
from radjax.radiation.model.response import Ray

# Cells along each side of the region; more where they would be longer than so many metres, up to a total.
SIDE, LONGEST_CELL, MOST_CELLS = 128, 200.0, 2**19
AMONG = 3.0  # Gaps between the readings, within which a source is still among them.
SURFACE_M = 7.0  # The width of a road or an outcrop. From higher up, any surface may look like a point.
NEAREST, TINY = 8, 1e-30
FAINTEST = 0.02  # The least share of the background that a source adds at its nearest reading.


class Visibility(NamedTuple):
    """How far each place is from the readings, and what a source there must be seen against."""

    distances: Any  # From each cell of the region, by y and x, to the nearest reading.
    # The highest rate among the readings in, beside or nearest to each cell: gross, and then in each band,
    # over that band's share of the background.
    highest: list[Any]
    band_shares: list[Any]  # Of the background.
    corner: Any  # The region's lowest x and y.
    cell: Any  # The sides of a cell.
    up_squared: Any  # Of the detector's usual height.
    background: Any  # In the units of a source's rate, for a level of 1.
    quiet: Any  # The rate of the quieter readings in those units, or 0 if the background is known.
    gap: Any  # From a point among the readings to the nearest of them.

    @classmethod
    def of(cls, readings: Readings, region: tuple[Range, Range], known: float | None, gap: float) -> Self:
        """`known` is the least background that the user gave, in the units of a source's rate."""
        from scipy.ndimage import maximum_filter
        from scipy.spatial import KDTree

        corner, far = np.array([span[:2] for span in region]).T
        sides = np.exp2(np.ceil(np.log2((far - corner) / LONGEST_CELL))).clip(SIDE).astype(int)
        while sides.prod() > MOST_CELLS:
            sides[sides.argmax()] //= 2
        cell, centres, shape = (
            (far - corner) / sides,
            np.column_stack(cell_centres(*region, sides)),
            sides[::-1],
        )
        places = np.c_[readings.x, readings.y]
        tree = KDTree(places[readings.weight > 0])
        ranks = range(1, min(NEAREST, tree.n) + 1)
        (distances, rows), (_, groups) = tree.query(centres, ranks), tree.query(places, ranks)
        least = (distances[:, 0] - np.hypot(*cell) / 2).clip(0).reshape(shape)
        gain = readings.exposure * readings.efficiency.sum(WINDOW)
        if readings.detector is not None:  # On the scale of the first detector.
            rates = readings.counts.sum(WINDOW) / gain
            means = np.bincount(readings.detector, rates + 1e-9) / np.bincount(readings.detector)
            gain = gain / (means[0] / means).clip(1)[readings.detector]
        cells = tuple(((places - corner) / cell).astype(int).clip(0, sides - 1).T[::-1])

        def highest(counts: np.ndarray, share: Any = 1.0) -> np.ndarray:
            # Among many readings some are high by chance, so a rate counts only as far as it is sure: that
            # of a reading by itself, or together with its nearest few.
            total, size = (own.ravel()[groups].cumsum(axis=1) for own in (counts, gain * share))
            rates, within = ((total - 2 * np.sqrt(total)) / size).max(axis=1), np.zeros(shape)
            np.maximum.at(within, cells, rates)
            return np.maximum(maximum_filter(within, 3), rates[rows].max(axis=1).reshape(shape))

        bands, peaks, shares = readings.bands, [highest(readings.counts)], []
        if bands is not None:
            natural = shares_of(bands.background)
            peaks += [highest(own, share) for own, share in zip(bands.counts, natural, strict=True)]
            shares = [float(np.median(share)) for share in natural]
        up_squared = float(np.median(readings.height_squared))
        quiet = float(np.quantile((readings.counts.sum(WINDOW) / gain)[readings.weight > 0], 0.25))
        background, quiet = (1 / readings.efficiency.max(), quiet) if known is None else (known, 0.0)
        return cls(least, peaks, shares, corner, cell, up_squared, background, quiet, gap)

    def margins(self, model: Any, sources: Mapping[str, Any]) -> list[tuple[Column, Column]]:
        """Each source's rate at its nearest reading, and the rate measured there, over the least that counts.

        The first pair is for gross counts. The others are for the bands, in any of which a source may show.
        A slab of granite is an extended source too. From one side it looks like a distant one, and from the
        air like a point. So on uneven ground, the more a peak owes its breadth to the source's size, to its
        being beyond the readings or to the detector's height, the more it must stand out.
        """
        xp = sources["x"].__array_namespace__()
        column, row = (
            ((sources[name] - self.corner[axis]) / self.cell[axis]).astype(int).clip(0, side - 1)
            for axis, (name, side) in enumerate(zip("xy", self.distances.shape[::-1], strict=True))
        )
        distance, *highest = (xp.asarray(cells)[row, column] for cells in (self.distances, *self.highest))
        up_squared = model.instrument.height_squared(self.up_squared, sources)
        size_squared = sum(sources.get(name, 0) ** 2 for name in ("elevation", "extent"))
        beyond = (distance - AMONG * self.gap).clip(0)
        breadth = (size_squared + beyond * distance) / (size_squared + distance**2 + up_squared)
        breadth += (1 - breadth) * up_squared / (up_squared + SURFACE_M**2)
        variance = sources.get("background_variation", 0) ** 2
        excess = (MOST_CONTRAST - 1) * breadth * variance / (variance + (EVEN / 2) ** 2)
        # Or else any hill of the ground would stand out, over a low level and a source that fills it up.
        background = xp.maximum(self.background * sources[model.background.level], self.quiet)
        rate = model.response.rate(sources, Ray(distance, 0 * distance, up_squared))
        is_in_range = (distance < RANGE_IN_AIR) | ("attenuation" not in sources)
        # A narrow peak may lie on low ground, so only a broad one needs the background below it as well.
        least_measured = background * (excess + excess.clip(max=1))
        gross = is_in_range * rate / (background * (FAINTEST + excess) + TINY)
        contrasts = map(operator.truediv, shares_of(splits_in(sources)), self.band_shares, strict=False)
        return [
            (gross * contrast, (peak + TINY) / (least_measured + TINY))
            for contrast, peak in zip([1.0, *contrasts], highest, strict=True)
        ]


def are_visible(scene: Scene, data: tuple[Any, Readings, Visibility]) -> jax.Array:
    """`Model.allowed` for a survey."""
    model, _, view = data
    margins = view.margins(model, model.fixed | scene.shared | scene.components)
    return jnp.all(~scene.live | reduce(operator.or_, (jnp.minimum(*pair) >= 1 for pair in margins)))
