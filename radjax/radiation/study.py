"""Simulation studies: how well a survey would find known sources, against the best that is possible."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.optimize import linear_sum_assignment

from radjax.errors import InputError
from radjax.inference.model import Scene
from radjax.radiation.locating import locate
from radjax.radiation.physics import Readings, expected_counts
from radjax.radiation.result import SourceResult
from radjax.radiation.scenes import NAMES
from radjax.radiation.simulation import simulate
from radjax.radiation.survey import Survey

SIMULATED = tuple(name for name in inspect.signature(simulate).parameters if name != "sources")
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
    result = locate(Survey(**table.to_dict("series")), **assumed)
    if within is None:
        within = max(np.ptp(table["x"]), np.ptp(table["y"])) / np.sqrt(len(table))
    bounds = cramer_rao_bounds(sources, table, simulated, assumed.get("background_rate") is not None)
    return _scores(result, sources, within) | {"cramer_rao_bound": ("source", bounds, METRES)}


def _sources(truth: Any, strength: float | None) -> np.ndarray:
    try:
        rows = [row if strength is None else (*row[:2], strength) for row in truth]
        return np.array(rows, float).reshape(len(rows), 3)
    except (TypeError, ValueError):
        raise InputError(f"the truth is {str(truth)[:60]}; give a list of (x, y, strength).") from None


def _scores(result: SourceResult, truth: np.ndarray, within: float) -> dict[str, Any]:
    """Each true source is found if a reported one of its own lies within this many metres."""
    mean, low, high = (
        np.reshape([[source[name][kind] for name in NAMES] for source in result.sources], (-1, 3))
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
    ones = np.ones(len(table))
    readings = Readings(
        x=table["x"].to_numpy(),
        y=table["y"].to_numpy(),
        height_squared=np.square(np.asarray(table.get("z", 0.0))) + 1e-30,
        counts=None,
        exposure=table["exposure"].to_numpy(),
        weight=ones,
        response=physics.get("calibration", 1.0),
        background=physics.get("background_rate", 1.0),
        attenuation=physics.get("attenuation"),
        dead_time=physics.get("dead_time"),
    )
    # An imaginary step in each parameter gives the exact slope, and needs no compiling.
    size, step = sources.size + 1, 1e-20
    stepped = (np.r_[sources.ravel(), 1.0][:, None] + 1j * step * np.eye(size))[..., None]
    components = {name: stepped[i:-1:3] for i, name in enumerate(NAMES)}
    scene = Scene(components, np.True_, {"background_scale": stepped[-1]})  # type: ignore[arg-type]
    signal, background, _ = expected_counts(scene, readings)
    means = (signal + background)[: size - background_is_known]
    slopes = means.imag / step / np.sqrt(np.maximum(means.real, 1e-300))
    # Scaled to unit information, a parameter that the readings do not fix shows as a huge variance.
    scales = np.linalg.norm(slopes, axis=1) + 1e-100
    scaled = slopes / scales[:, None]
    variances = np.diag(np.linalg.inv(scaled @ scaled.T + 1e-13 * np.eye(len(scales))))
    variances = np.where(variances < 1e11, variances / scales**2, np.inf)[: sources.size]
    return np.sqrt(variances.reshape(-1, 3)[:, :2].sum(axis=1))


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
