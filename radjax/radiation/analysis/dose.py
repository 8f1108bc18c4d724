"""The dose rate that someone would meet on the way to the next readings."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from radjax.radiation.findings import Findings
from radjax.radiation.model.scenes import some_scenes

DRAWS, CONFIDENCE = 256, 0.95
NEAREST_M = 0.1


@dataclass(frozen=True)
class DoseField:
    """Point sources with no cover and no air, as slot × draw; so it errs on the high side."""

    places: np.ndarray  # As complex numbers, in the survey's metres.
    strengths: np.ndarray  # µSv·m²/h.
    least_squared: np.ndarray  # The squared distance within which the dose rate rises no more.

    @classmethod
    def of(cls, result: Findings) -> Self | None:
        """None unless a strength can be turned into a dose rate."""
        assumed, problem = result.problem.assumptions, result.problem
        names = {assumed.nuclide, *(one.get("nuclide") for one in (*result.sources, *result.hot_spots))}
        factors = [factor for name in names if (factor := assumed.conversion(name).dose_rate)]
        if not factors:
            return None
        to_dose, scene = max(factor.value for factor in factors), some_scenes(result, DRAWS)
        x, y, strength = (scene.components[name][..., 0, 0] for name in ("x", "y", "strength"))
        places, strengths = [x + 1j * y], [strength * scene.live[..., 0, 0]]
        least = [NEAREST_M**2] * len(x)
        # A hot spot's source may be as far from it as a place can be from the readings.
        reach = problem.scales.spacing.gap**2 + (
            1 if problem.survey.z is None else np.median(problem.survey.z) ** 2
        )
        for spot in result.hot_spots:
            places.append(np.full_like(places[0][:1], spot["x"] + 1j * spot["y"]))
            strengths.append(np.full_like(x[:1], spot["rate"] / np.median(problem.efficiency) * reach))
            least.append(reach)
        return cls(np.concatenate(places), to_dose * np.concatenate(strengths), np.array(least)[:, None])

    def at(self, places: np.ndarray) -> np.ndarray:
        """For rows of x, y and optionally z: the µSv/h that are not exceeded, with 95% probability."""
        rates = []
        for part in np.array_split(places, len(places) // 512 + 1):
            level = np.abs((part[:, 0] + 1j * part[:, 1])[:, None, None] - self.places) ** 2
            squared = np.maximum(level + (part[:, 2:] ** 2).sum(axis=1)[:, None, None], self.least_squared)
            rates.append(np.quantile((self.strengths / squared).sum(axis=1), CONFIDENCE, axis=1))
        return np.concatenate(rates)

    def on_legs(self, places: np.ndarray) -> np.ndarray:
        """Place × place: the highest dose rate on the straight way between, which is beside some source."""
        starts, legs = places[:, None], places - places[:, None]
        highest = np.zeros(legs.shape[:2])
        for draws, strengths in zip(self.places, self.strengths, strict=True):
            if np.mean(strengths > 0) > 1 - CONFIDENCE:
                centre = draws[strengths > 0].mean()
                towards = np.array([centre.real, centre.imag]) - starts[..., :2]
                share = np.vecdot(towards, legs[..., :2]) / (np.vecdot(legs[..., :2], legs[..., :2]) + 1e-30)
                nearest = starts + share.clip(0, 1)[..., None] * legs
                highest = np.maximum(
                    highest, self.at(nearest.reshape(-1, places.shape[1])).reshape(highest.shape)
                )
        return highest
