"""The layouts of cracks that `radjax.find_cracks` found, and how they read as text."""

import math
from typing import Any

import numpy as np

from radjax.cracks.electrodes import describe_numbering
from radjax.cracks.model.coordinates import END_POINTS, NAMES, to_ends
from radjax.results.chunks import CHUNK, over_chunks, thinned
from radjax.results.estimates import align, describe
from radjax.results.posterior import Text
from radjax.results.result import Result


class Layouts(Result):
    """Cracks, longest first, each from its left end (x1, y1) to its right. `observed` holds the rows used."""

    noun = "crack"

    @property
    def cracks(self) -> list[dict[str, Any]]:
        return self.components

    @property
    def noise_variance(self) -> dict[str, float]:
        return self.shared["noise_variance"]

    @property
    def numbering(self) -> str:
        """Where electrode 1 is and which way the numbers run. Another numbering turns or mirrors the map."""
        return describe_numbering(self.observed["electrode_angle"])

    def ends(self, most: int) -> np.ndarray:
        """About `most` draws × slot × (x1, y1, x2, y2); NaN where there is no crack."""
        return np.stack([thinned(self.draws[name], most) for name in END_POINTS], axis=-1)

    def crack_probability(self, cells: int = 81) -> np.ndarray:
        """The probability that a crack passes through each square of a grid on the disk, as [y, x]."""
        ends = self.ends(1024) / self.settings["radius"]
        draw, slot = np.nonzero(~np.isnan(ends[..., 0]))
        start, end = ends[draw, slot, None, :2], ends[draw, slot, None, 2:]
        points = start + np.linspace(0, 1, 4 * cells)[:, None] * (end - start)
        x, y = np.moveaxis(((points + 1) * cells / 2).astype(int).clip(0, cells - 1), -1, 0)
        passed = np.zeros((len(ends), cells, cells), bool)
        passed[draw[:, None], y, x] = True
        return passed.mean(axis=0)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"noise_variance": self.noise_variance, "numbering": self.numbering}

    def summary(self) -> Text:
        facts = [[name.replace("_", " ").capitalize(), *describe(self.shared[name])] for name in self.shared]
        head, rest = super().summary().split("\n\n", 1)
        return Text("\n".join([head, "", *align(facts), "", self.numbering, "", rest]))


def end_point_draws(result: Result, radius: float) -> dict[str, np.ndarray]:
    """The draws of a run on `Problem.to_model` as end points, with the same tip first in every draw."""
    latent = [result.draws[name].reshape(-1, result.draws[name].shape[-1]) for name in NAMES]

    def as_ends(draws: slice) -> tuple[np.ndarray, np.ndarray]:
        """End points, and the step from the first to the second as a complex number."""
        some = np.array([values[draws] for values in latent], float)
        ends = radius * to_ends(np.nan_to_num(some))
        ends[np.isnan(some)] = np.nan
        return ends, ends[2] - ends[0] + 1j * (ends[3] - ends[1])

    size = len(latent[0])
    _, typical = as_ends(slice(None, None, math.ceil(size / CHUNK)))
    # Squaring forgets which tip is first, and the root then points right, along the mean axis.
    squares = np.nansum(typical**2, axis=0)
    axis = np.sqrt(squares)
    lengths = np.nanmean(abs(typical[:, : result.count]), axis=0)
    order = np.r_[np.argsort(-lengths), result.count : len(axis)]
    turned = np.empty((len(END_POINTS), *latent[0].shape), latent[0].dtype)

    def turn(draws: slice) -> None:
        ends, span = as_ends(draws)
        is_reversed, swapped = (span * axis.conj()).real < 0, np.roll(ends, 2, axis=0)
        turned[:, draws] = np.where(is_reversed, swapped, ends)[..., order]

    over_chunks(turn, size)
    return dict(zip(END_POINTS, turned.reshape(-1, *result.draws[NAMES[0]].shape), strict=True))
