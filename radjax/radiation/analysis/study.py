"""Simulation studies: how well a survey would find known sources, against the best that is possible."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from radjax.errors import InputError
from radjax.radiation.locate import locate
from radjax.radiation.model.response import SOURCE_PARAMETERS
from radjax.radiation.result import SourceResult
from radjax.radiation.simulate import simulate, true_model, true_readings
from radjax.radiation.survey.survey import Survey

PHYSICS = ("response", "attenuation", "dead_time")
# The keywords of `simulate`.
SIMULATED = (*PHYSICS, "positions", "region", "grid", "exposure", "background_rate", "calibration")
SIMULATED += ("height", "model_error", "seed")  # type: ignore[assignment]
# The simulated table holds these itself.
UNTOLD = ("positions", "grid", "exposure", "height", "model_error")
METRES = {"units": "m"}


def trial(
    truth: Sequence[Sequence[float]] | np.ndarray = (),
    *,
    strength: float | None = None,
    within: float | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Simulate one survey, locate its sources, and score the answer. See `radjax.study`."""
    sources = _sources(truth, strength)
    simulated = {name: value for name, value in settings.items() if name in SIMULATED}
    if np.ndim(simulated.get("grid", ())) == 0:
        simulated["grid"] = (simulated["grid"],) * 2
    table = simulate(sources, **simulated)
    assumed = {name: value for name, value in settings.items() if name not in UNTOLD}
    for name in [name for name in assumed if name.startswith("assumed_")]:
        assumed[name.removeprefix("assumed_")] = assumed.pop(name)
    result = locate(table if "nuclide" in simulated else Survey(**table.to_dict("series")), **assumed)
    if within is None:
        within = max(np.ptp(table["x"]), np.ptp(table["y"])) / np.sqrt(len(table))
    bounds = cramer_rao_bounds(sources, table, simulated, assumed.get("background_rate") is not None)
    return _scores(result, sources[:, :3], within) | {"cramer_rao_bound": ("source", bounds, METRES)}


def _sources(truth: Any, strength: float | None) -> np.ndarray:
    try:
        rows = [row if strength is None else (*row[:2], strength, *row[3:]) for row in truth]
        return np.array(rows, float).reshape(len(rows), -1 if rows else 3)
    except TypeError, ValueError:
        raise InputError(f"the truth is {str(truth)[:60]}; give a list of (x, y, strength).") from None


def _scores(result: SourceResult, truth: np.ndarray, within: float) -> dict[str, Any]:
    """Each true source is found if a reported one of its own lies within this many metres."""
    mean, low, high = (
        np.reshape([[source[name][kind] for name in SOURCE_PARAMETERS] for source in result.sources], (-1, 3))
        for kind in ("mean", "low", "high")
    )
    distances = np.linalg.norm(truth[:, None, :2] - mean[:, :2], axis=-1)
    errors, covered = np.full((2, len(truth)), np.nan)
    for true, reported in zip(*linear_sum_assignment(np.minimum(distances, 2 * within)), strict=True):
        if distances[true, reported] <= within:
            errors[true] = distances[true, reported]
            covered[true] = np.mean((low[reported] <= truth[true]) & (truth[true] <= high[reported]))
    found = ~np.isnan(errors)
    return {
        "found": ("source", found),
        "false_alarms": result.count - found.sum(),
        "position_error": ("source", errors, METRES),
        "covered": ("source", covered),
    }


def cramer_rao_bounds(
    sources: np.ndarray, table: pd.DataFrame, physics: Mapping[str, Any], background_is_known: bool
) -> np.ndarray:
    """The least rms error, in metres, of any unbiased estimate of each source's position.

    It is the root of the x and y entries of the inverse Fisher information of Poisson counts,
    with every source's position and strength unknown. `physics` holds keywords of `simulate`.
    """
    model, scene = true_model(sources, **{name: physics[name] for name in PHYSICS if name in physics})
    places, exposure = table.filter(["x", "y", "z"]).to_numpy(), table["exposure"].to_numpy()
    readings = true_readings(
        places, exposure, physics.get("calibration", 1.0), physics.get("background_rate", 1.0)
    )
    by = model.jacobian(scene, readings)
    unknown = [
        slopes for name, slopes in by.shared.items() if name != "background_scale" or not background_is_known
    ]
    slopes = np.column_stack([*by.components.values(), *unknown]).T
    slopes = slopes / np.sqrt(model.predict(scene, readings).gross().mean.clip(1e-300))
    # Scaled to unit information, a parameter that the readings do not fix shows as a huge variance.
    scales = np.linalg.norm(slopes, axis=1) + 1e-100
    scaled = slopes / scales[:, None]
    variances = np.diag(np.linalg.inv(scaled @ scaled.T + 1e-13 * np.eye(len(scales))))
    variances = np.where(variances < 1e11, variances / scales**2, np.inf)
    return np.sqrt(variances[: 2 * len(sources)].reshape(2, -1).sum(axis=0))


def performance(trials: xr.Dataset) -> xr.Dataset:
    """The figures of a study, from its trials along the dimension `seed`. Failed trials are left out."""
    failed, alarms = trials["status"] == "failed", trials["false_alarms"]

    def mean(figure: xr.DataArray) -> xr.DataArray:
        counted = figure.count("seed")
        return (figure.sum("seed") / counted.where(counted > 0)).drop_attrs(deep=False)

    figures = {
        "detection_probability": mean(trials["found"]),
        "false_alarm_probability": mean(alarms.clip(max=1)),
        "false_alarms": mean(alarms),
        "position_error": (mean(trials["position_error"] ** 2) ** 0.5).assign_attrs(METRES),
        "cramer_rao_bound": mean(trials["cramer_rao_bound"]).assign_attrs(METRES),
        "coverage": mean(trials["covered"]),
        "trials": (~failed).sum("seed"),
        "status": xr.where(failed.all("seed"), "failed", "run"),
        "reason": trials["reason"]
        .isel(seed=failed.argmax("seed"), drop=True)
        .drop_vars("seed", errors="ignore"),
    }
    return xr.Dataset(figures, attrs=trials.attrs).assign_coords(trials.drop_dims("seed").coords)
