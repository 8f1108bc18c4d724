"""`radjax.locate`: a survey in, its sources out."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.inference.samples import Progress
from radjax.inference.sampling import Sampling
from radjax.model.priors import CountPrior, Prior
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.model.response import SOURCE_PARAMETERS, Response
from radjax.radiation.posing import raw_counts
from radjax.radiation.result import SourceResult
from radjax.radiation.solving import solve_survey
from radjax.radiation.survey.joining import together
from radjax.radiation.survey.reading import read_survey
from radjax.radiation.survey.survey import Survey
from radjax.tables import Source


def locate(
    survey: Source | Survey | list[Source | Survey],
    *,
    background: Source | Survey | None = None,
    background_rate: float | None = None,
    calibration: float | None = None,
    likelihood: str = "robust",
    region: Sequence[float] | None = None,
    sources: int | None = None,
    max_sources: int | None = None,
    count_prior: CountPrior | None = None,
    strength_prior: Prior | None = None,
    signal_error_prior: Prior | None = None,
    background_error_prior: Prior | None = None,
    response: Response | None = None,
    height: float | None = None,
    attenuation: float | None = None,
    dead_time: float | None = None,
    position_error: float | None = None,
    moving: bool | None = None,
    clock_offset: float | None = None,
    time_constant: float | None = None,
    position_drift: float | None = None,
    shadow: bool | None = None,
    elevation: float | None = None,
    cover: float | None = None,
    extent: float | None = None,
    smooth_background: bool | None = None,
    shielding: bool | None = None,
    nuclide: str | None = None,
    sensitivity: float | None = None,
    library: Mapping[str, Any] | None = None,
    limit: str | float | None = None,
    site: Any = None,
    depth: float | None = None,
    column: Mapping[str, str] | None = None,
    exposure: float | None = None,
    dose_unit: str | None = None,
    detector: str | None = None,
    energy_calibration: float | Sequence[float] | None = None,
    method: str = "smc",
    guide: bool = True,
    particles: int | None = None,
    seed: int = 0,
    start: Sequence[Sequence[float]] | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> SourceResult:
    """Find an unknown number of gamma sources in a survey.

    Args:
        survey: A file, a DataFrame or a `Survey`; or a list of them, as one survey by several detectors.
        background: Readings without the sources, in the same form.
        background_rate: Counts a second. With neither this nor `background`, it is inferred.
        calibration: Counts a second at 1 µSv/h. Strengths are then in µSv·m²/h, not cps at 1 m.
        likelihood: `robust` allows for model error and outliers; `poisson` for counting noise only.
        region: Where sources can be: xmin, xmax, ymin, ymax in metres. For a survey in latitude
            and longitude it may also be lonmin, lonmax, latmin, latmax.
        sources: The count, if it is known.
        max_sources: The largest count to consider.
        count_prior: Such as `"binomial(4, 0.25)"`, or a NumPyro distribution.
        strength_prior: Such as `"gamma(1.5, 8000)"` (shape and scale), or a NumPyro distribution.
        signal_error_prior, background_error_prior: Of the robust likelihood's relative model errors.
        response: Your own `radjax.Response`, in place of the inverse square.
        height: Of the detector above the sources, in metres, for a survey without `z`.
        attenuation: By the air, per metre, with no build-up. Under `robust` this and the rest of the physics
            are inferred unless given, and 0 leaves one out.
        dead_time: Of the detector after each count, in seconds (non-paralysable).
        position_error: The sd of the detector's position along each axis, new at each reading, in metres.
        moving: Whether the detector counted on its way to each fix. By default the times decide.
        clock_offset: The seconds by which each fix is later than the end of its count.
        time_constant: Of a ratemeter, in seconds.
        position_drift: The sd of the slow error of a moving detector's fix along each axis, in metres.
        shadow: Whether the carrier may shield a moving detector on one side; by default it may.
        elevation, cover, extent: Of every source: metres off the ground, mean free paths above it, and
            its radius in metres.
        smooth_background: Whether the background surely varies over the ground, or surely does not.
        shielding: Whether positions leave room for shielding on one side; by default they do, under `robust`.
        nuclide: That which `sensitivity` and `limit` are for. With no spectra, it names every source.
        sensitivity: Counts a second at 1 m from 1 MBq. With it, or with `calibration` and a nuclide, each
            source has its `activity` in Bq and its `dose_rate` at 1 m in µSv/h.
        library: Changes to the nuclides that spectra are compared with. By name: photons per decay by keV, as
            `{"Na-22": {511: 1.81, 1274.5: 1.0}}`; the path of a measured spectrum; or None to take one out.
        limit: For a verdict on clearance: an activity such as `"100kBq"`, or `"500cps"` at 1 m.
        site: Its boundary: a GeoJSON file or mapping, or rows of corners. By default, the readings' hull.
        depth: The metres of soil under which a source at the limit may lie.
        column, exposure, dose_unit, detector, energy_calibration: As for `radjax.read_survey`.
        start: Sources as (x, y, strength) from which the search should also climb.
        method, guide, particles, seed, progress, options: As for `radjax.infer`.

    Returns:
        A result with `sources`, `hot_spots`, `clear` and, with a `limit`, `clearance`. Lengths are in metres.

    Raises:
        InputError: With the file, the place and the remedy.

    Example:
        >>> result = radjax.locate("survey.csv", background_rate=2.0)
        >>> result.clear, result.sources[0]["x"]["mean"]
    """
    assumed = Assumptions(
        likelihood=likelihood,
        background_rate=background_rate,
        calibration=calibration,
        region=region,
        sources=sources,
        max_sources=max_sources,
        count_prior=count_prior,
        strength_prior=strength_prior,
        signal_error_prior=signal_error_prior,
        background_error_prior=background_error_prior,
        response=response,
        height=height,
        attenuation=attenuation,
        dead_time=dead_time,
        position_error=position_error,
        moving=moving,
        clock_offset=clock_offset,
        time_constant=time_constant,
        position_drift=position_drift,
        shadow=shadow,
        elevation=elevation,
        cover=cover,
        extent=extent,
        smooth_background=smooth_background,
        shielding=shielding,
        nuclide=nuclide,
        sensitivity=sensitivity,
        library=library,
        limit=limit,
        site=site,
        depth=depth,
    )
    if limit is not None and method == "pc":
        raise InputError('`limit` has no verdict under `method="pc"`; use another method.')
    reading: dict[str, Any] = {"column": column, "exposure": exposure, "calibration": calibration}
    reading |= {"dose_unit": dose_unit, "detector": detector, "energy_calibration": energy_calibration}
    inputs = {"survey": survey, "background": background, "start": start, **reading, **vars(assumed)}
    parts = [read_survey(part, **reading) for part in (survey if isinstance(survey, list) else [survey])]
    if not parts:
        raise InputError("`survey` is an empty list; give at least one file.")
    survey = raw_counts(parts[0] if len(parts) == 1 else together(parts), assumed)
    measured = None if background is None else read_survey(background, positions=False, **reading)
    known = None if start is None else dict(zip(SOURCE_PARAMETERS, np.reshape(start, (-1, 3)).T, strict=True))
    sampling = Sampling(
        inputs, method=method, guide=guide, particles=particles, seed=seed, progress=progress, **options
    )
    result = solve_survey(survey, measured, assumed, known, sampling).recast(SourceResult)
    if measured is not None and np.array_equal(survey.counts, measured.counts) and np.ptp(survey.counts):
        result.warnings.append("The background file holds the survey's own counts, and so hides its sources.")
    return result
