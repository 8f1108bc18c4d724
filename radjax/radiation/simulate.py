"""`radjax.simulate`: sources in, a survey out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from radjax.errors import InputError
from radjax.model.model import Scene
from radjax.model.priors import tabulate
from radjax.radiation.model.background import Background
from radjax.radiation.model.instrument import Instrument
from radjax.radiation.model.layout.region import Axes
from radjax.radiation.model.model import RadiationModel
from radjax.radiation.model.noise import Poisson
from radjax.radiation.model.readings import Readings
from radjax.radiation.model.response import (
    SOURCE_PARAMETERS,
    InverseSquare,
    Response,
    UsersResponse,
    check_response,
)
from radjax.radiation.spectra.nuclides import BUILT_IN, NATURAL, require_known
from radjax.radiation.spectra.templates import soil_spectrum, typical_spectrum
from radjax.radiation.spectra.windows import STANDARD, label
from radjax.radiation.survey.reading import read_positions

if TYPE_CHECKING:
    import pandas as pd

    from radjax.radiation.survey.survey import Survey
    from radjax.tables import Source

MAX_READINGS = 5_000_000


def simulate(
    sources: Sequence[Sequence[float]] | np.ndarray = (),
    *,
    positions: Source | Survey | np.ndarray | None = None,
    region: Sequence[float] = (0, 100, 0, 100),
    grid: Sequence[int] = (9, 9),
    exposure: float | np.ndarray = 10.0,
    background_rate: float | np.ndarray = 1.0,
    calibration: float = 1.0,
    response: Response | None = None,
    height: float | None = None,
    attenuation: float = 0.0,
    dead_time: float = 0.0,
    model_error: float = 0.0,
    nuclide: str | Sequence[str] | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Poisson counts of point sources over a background, as a table that `radjax.locate` takes.

    Args:
        sources: Each as (x, y, strength), in metres and counts a second at 1 m.
        positions: Where the readings are: rows of (x, y) or (x, y, z), or a table or survey with
            those columns. By default, a grid.
        region: The grid's xmin, xmax, ymin, ymax.
        grid: Its number of points along x and along y.
        exposure: Seconds a reading.
        background_rate: Counts a second.
        response: As for `radjax.locate`. Each source then also lists the values of its `source_priors`,
            and each of its shared parameters takes its prior's median.
        calibration, height, attenuation, dead_time: As for `radjax.locate`.
        model_error: The sd of the log of a random factor on each reading's signal.
        nuclide: That of every source, or of each. The table then has energy windows in place of `counts`,
            as a scintillator of 5 cm fills them over ordinary soil. `natural` has the soil's own spectrum.
        seed: The same seed gives the same counts.

    Example:
        >>> table = radjax.simulate([(20, 60, 2500)], grid=(8, 8), exposure=20, height=1)
    """
    import pandas as pd

    if response is not None:
        check_response(response, attenuation)
    names = [*SOURCE_PARAMETERS, *(response.source_priors if response else ())]
    found = _table(sources, (len(names),), f"a source is {len(names)} finite numbers: {', '.join(names)}")
    place = _places(positions, region, grid)
    if height is not None:
        place = np.column_stack([place[:, :2], np.full(len(place), height)])
    given = {"strength": found[:, 2], "exposure": exposure, "background_rate": background_rate}
    given |= {"calibration": calibration, "height": place[:, 2:], "attenuation": attenuation}
    given |= {"dead_time": dead_time, "model_error": model_error, "seed": seed}
    for name, value in given.items():
        least = "above 0" if name in ("exposure", "calibration") else "0 or more"
        wrong = ~np.isfinite(value) | (np.less_equal(value, 0) if least == "above 0" else np.less(value, 0))
        if np.any(wrong):
            raise InputError(f"`{name}` is {np.extract(wrong, value)[0]:g}; it must be {least}.")
    if {np.shape(exposure), np.shape(background_rate)} - {(), (len(place),)}:
        raise InputError(
            f"exposure and background_rate take one value, or {len(place)}: one for each reading."
        )

    rng = np.random.default_rng(seed)
    efficiency = calibration * rng.lognormal(0, model_error, len(place))
    model, scene = true_model(found, response, attenuation, dead_time)
    noise = model.predict(scene, true_readings(place, exposure, efficiency, background_rate)).gross()
    if not np.max(noise.mean) <= 1e15:
        x, y = place[np.argmax(noise.mean), :2]
        raise InputError(
            f"the reading at ({x:g}, {y:g}) would pass 1e15 counts; "
            "move it off the source, give `height`, or lower the strength."
        )
    columns = dict(zip("xyz", place.T, strict=False))
    counts = {"counts": noise.sample(rng)}
    if nuclide is not None:
        alone = [scene._replace(live=np.arange(len(found)) == slot) for slot in range(len(found))]
        ideal, readings = (
            replace(model, fixed=model.fixed | {"dead_time": 0.0}),
            true_readings(place, exposure, efficiency, background_rate),
        )
        origins = [ideal.expected(one, readings).signal for one in alone] + [
            readings.exposure * readings.background
        ]
        means = np.concatenate(origins).T @ _spectra(nuclide, len(found)) + 1e-30
        by_window = rng.multinomial(counts["counts"], means / means.sum(axis=1, keepdims=True))
        counts = dict(zip(map(label, STANDARD), by_window.T, strict=True))
    return pd.DataFrame(columns | counts | {"exposure": exposure * np.ones(len(place))})


def _spectra(nuclide: str | Sequence[str], sources: int) -> np.ndarray:
    """Those of each source and then of the background, as shares of the standard windows."""
    names = [nuclide] if isinstance(nuclide, str) else list(nuclide)
    if len(names) not in (1, sources):
        raise InputError(f"`nuclide` has {len(names)} names; give one, or one for each of {sources} sources.")
    names = [require_known(name, [*BUILT_IN, NATURAL]) for name in names]
    soil = soil_spectrum(STANDARD, np.ones((1, 3)))[0]
    own = [soil if name == NATURAL else typical_spectrum(BUILT_IN[name], STANDARD) for name in names]
    return np.array([*(own * sources)[:sources], soil], float)


def true_model(
    sources: np.ndarray, response: Response | None = None, attenuation: float = 0.0, dead_time: float = 0.0
) -> tuple[RadiationModel, Scene]:
    """The model that a simulation follows, and these rows of sources as a scene."""
    own = InverseSquare() if response is None else UsersResponse.of(response, Axes((0.0, 0.0)))
    shared = {name: np.median(tabulate(prior, name)) for name, prior in own.shared_priors.items()}
    names = [*SOURCE_PARAMETERS, *own.source_priors]
    components = dict(zip(names, np.reshape(sources, (len(sources), len(names))).T, strict=True))
    fixed = {name: value for name, value in (("attenuation", attenuation), ("dead_time", dead_time)) if value}
    model = RadiationModel(own, Instrument(), Background("background_scale"), Poisson, fixed)
    return model, Scene(components, np.ones(len(sources), bool), shared | {"background_scale": 1.0})


def true_readings(places: np.ndarray, exposure: Any, efficiency: Any, background_rate: Any) -> Readings:
    """Readings yet to be taken, at rows of (x, y) or (x, y, z)."""
    ones, height_squared = np.ones((1, len(places))), (places[:, 2:] ** 2).sum(axis=1) + 1e-30
    x, y, weight, seconds = places[:, 0], places[:, 1], ones[0], exposure * ones[0]
    return Readings(x, y, height_squared, seconds, weight, None, efficiency * ones, background_rate * ones)


def _places(
    positions: Source | Survey | np.ndarray | None, region: Sequence[float], grid: Sequence[int]
) -> np.ndarray:
    if isinstance(positions, np.ndarray | list | tuple):
        return _table(positions, (2, 3), "a position is finite x, y and optionally z")
    if positions is not None:
        return read_positions(positions)
    ((xmin, xmax, ymin, ymax),) = _table([region], (4,), "`region` is xmin, xmax, ymin, ymax")
    if len(grid) != 2 or min(grid) < 1 or grid[0] * grid[1] > MAX_READINGS:
        raise InputError(
            f"`grid` is {tuple(grid)}; give two whole numbers above 0, for {MAX_READINGS:,} readings at most."
        )
    x, y = np.meshgrid(np.linspace(xmin, xmax, grid[0]), np.linspace(ymin, ymax, grid[1]))
    return np.column_stack([x.ravel(), y.ravel()])


def _table(rows: object, widths: tuple[int, ...], rule: str) -> np.ndarray:
    try:
        table = np.asarray(rows, float)
    except TypeError, ValueError:
        table = np.zeros((1, 1))
    table = np.atleast_2d(table) if table.size else np.zeros((0, widths[0]))
    if table.ndim != 2 or table.shape[1] not in widths or not np.isfinite(table).all():
        raise InputError(f"{str(rows)[:60]} cannot be used: {rule}.")
    return table
