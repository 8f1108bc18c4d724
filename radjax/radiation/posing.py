"""From a survey and the user's keywords to a problem: what is inferred, and under which priors."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.radiation.model import default_priors
from radjax.radiation.model.assumptions import MOTION, PHYSICS, Assumptions
from radjax.radiation.model.bands import EDGES, has_counts_outside_windows
from radjax.radiation.model.known_background import known_background
from radjax.radiation.model.layout.predecessors import path_order
from radjax.radiation.model.layout.region import default_region, given_region
from radjax.radiation.model.layout.track import in_time_order, is_track
from radjax.radiation.model.problem import Problem
from radjax.radiation.spectra.windows import STANDARD, require_same
from radjax.radiation.survey.dropouts import split_dropouts
from radjax.radiation.survey.ratemeter import without_averaging
from radjax.radiation.survey.site import require_touched, site_of
from radjax.radiation.survey.survey import Survey

LEAST_FOR_GROUND, PRECISE_COUNTS = 48, 100  # Readings, and the counts that give each to 10%.
MANY_READINGS = 200
HIGHEST_CARRIED = 2.5  # Metres. A detector that is higher hangs under an aircraft.
LEAST_PLACES, MOST_DETECTORS = 9, 8  # For detectors whose efficiencies and backgrounds are inferred.


def raw_counts(survey: Survey, assumed: Assumptions) -> Survey:
    """The survey as it was counted, if it is a track that a ratemeter has averaged."""
    if not _is_moving(survey, assumed):
        return survey
    kept, dropouts = split_dropouts(in_time_order(survey))
    raw = without_averaging(replace(kept, notes=survey.notes), assumed.time_constant)
    return raw if dropouts is None else raw.followed_by(dropouts)


def pose(survey: Survey, measured_background: Survey | None, assumed: Assumptions) -> Problem:
    """Put the readings in order, and fill in every prior that the user left open."""
    if assumed.height is not None:
        if survey.z is not None:
            raise InputError(
                f"{survey.name} has its own heights; leave out `height`, "
                'or ignore them with `column={"z": ""}`.'
            )
        survey = replace(survey, z=np.array(assumed.height))
    is_moving, first = _is_moving(survey, assumed), survey
    survey, dropouts = split_dropouts(survey)
    survey = in_time_order(survey) if is_moving else survey.pooled()
    if not is_moving and _shows_ground(survey, assumed, False):
        survey = survey.select(path_order(survey.x, survey.y, survey.counts))
    if not is_moving and _has_roaming_detectors(survey):
        ranks = dict(zip(np.asarray(first.detector), first.detector_numbers, strict=True))
        survey = survey.select(
            np.argsort([ranks[label] for label in np.asarray(survey.detector)], kind="stable")
        )
    notes: tuple[str, ...] = ("Took each reading as counted on the way to its fix.",) * is_moving
    if measured_background is not None:
        kept = split_dropouts(replace(measured_background, notes=()))[0]
        unplaced: dict[str, Any] = dict.fromkeys(["z", "efficiency", "background_rate", "time", "frame"])
        measured_background = replace(kept, x=0 * kept.x, y=0 * kept.y, **unplaced).pooled()
        _require_alike(survey, kept)
        notes += kept.notes
    corners = np.zeros((0, 2))
    if assumed.site is not None or assumed.limit is not None:
        site = site_of(assumed.site, survey)
        corners = np.concatenate(site.rings)
        require_touched(site, survey, np.hypot(np.ptp(survey.x), np.ptp(survey.y)) / len(survey) ** 0.5)
    if assumed.region is None:
        region = default_region(survey, assumed.noise.is_robust and assumed.attenuation != 0, corners)
    else:
        region = given_region(survey, assumed.region)
    known = known_background(survey, measured_background, assumed.background_rate)
    if assumed.smooth_background and known is not None and known.rate.min() == 0:
        raise InputError("a background of 0 cps cannot vary; leave out `smooth_background` or that rate.")
    notes += region.notes + (() if known is None else known.notes)

    ranges = {"x": region.x, "y": region.y}
    plain = Problem(survey, dropouts, measured_background, assumed, region.axes, ranges, is_moving, notes)
    problem = replace(plain, priors=ranges | _open_priors(plain))
    if problem.has_further_detectors:
        labels = dict.fromkeys(np.asarray(survey.detector).tolist())
        listed = ", ".join(f"{number} is {label}" for number, label in enumerate(labels, 1))
        notes += (f"Detector {listed}. Strengths are in the counts of detector 1.",)
    return replace(problem, notes=notes)


def _require_alike(survey: Survey, background: Survey) -> None:
    """Refuse a background that has counted other energies than the survey."""
    names = survey.name, background.name
    if survey.windows and background.windows:
        require_same(survey.windows, background.windows, names)
    if _is_gross(survey) != _is_gross(background):
        whole, part = names if _is_gross(survey) else names[::-1]
        raise InputError(
            f"{whole} has gross counts, but {part} only some windows; give both the same windows."
        )


def _is_gross(survey: Survey) -> bool:
    """Whether its counts are those of all energies, as far as it says."""
    if not survey.windows or has_counts_outside_windows(survey):
        return True
    has_gap = any(high < low for (_, high), (low, _) in pairwise(survey.windows))
    return not has_gap and survey.windows[0][0] <= STANDARD[1][1] and survey.windows[-1][1] >= EDGES[-1] * 2


def _is_moving(survey: Survey, assumed: Assumptions) -> bool:
    asked = ["moving"] * bool(assumed.moving) + [name for name in MOTION if getattr(assumed, name)]
    if asked and assumed.moving is False:
        raise InputError(
            f"`{asked[0]}` is for a detector that moves; leave out either that or `moving=False`."
        )
    if asked and (survey.time is None or np.ptp(survey.time) == 0):
        raise InputError(f"{survey.name}: `{asked[0]}` needs the time of each reading; add a column `time`.")
    return bool(asked) or (assumed.moving is None and assumed.noise.is_robust and is_track(survey))


def _has_roaming_detectors(survey: Survey) -> bool:
    """Whether there are a few detectors, each at so many places that its own counts tell its efficiency."""
    places = np.bincount(survey.detector_numbers)
    return 1 < len(places) <= MOST_DETECTORS and int(places.min()) >= LEAST_PLACES


def _shows_ground(survey: Survey, assumed: Assumptions, is_track: bool) -> bool:
    """Whether the readings are many or precise enough to tell uneven ground from their own scatter."""
    if assumed.smooth_background is not None:
        return assumed.smooth_background
    is_precise = len(survey) >= LEAST_FOR_GROUND and float(np.quantile(survey.counts, 0.25)) >= PRECISE_COUNTS
    return assumed.noise.is_robust and bool(is_track or is_precise or len(survey) >= MANY_READINGS)


def _shows_geometry(plain: Problem) -> bool:
    """Whether the readings follow the shape of a peak.

    Among a few scattered ones, a source that several can see is bare, and its size changes nothing. One under
    cover shows in one reading at most, and is a hot spot.
    """
    survey = plain.survey
    height = default_priors.CARRIED_AT if survey.z is None else float(np.median(survey.z))
    return plain.is_track or (len(survey) >= MANY_READINGS and plain.scales.spacing.step <= 1.5 * height)


def _open_priors(plain: Problem) -> dict[str, Any]:
    """Those of every parameter but the position."""
    survey, assumed, scales, known = plain.survey, plain.assumptions, plain.scales, plain.known_background
    has_several = assumed.noise.is_robust and _has_roaming_detectors(survey)
    first = scales.of_rows(survey.detector_numbers == 0) if has_several else scales
    is_uneven = _shows_ground(survey, assumed, plain.is_track) and (known is None or known.rate.min() > 0)
    priors: dict[str, Any] = {}
    if assumed.strength_prior is None:
        rate = first.quiet_rate if known is None else known.rate
        priors["strength"] = default_priors.strength(scales, rate, plain.efficiency)
    if level := plain.background.level:
        priors[level] = default_priors.background_level(level, first, is_uneven)
    if assumed.likelihood != "gaussian":
        priors |= default_priors.spectra(survey, plain.has_background_spectrum, assumed.noise.is_robust)
    if not assumed.noise.is_robust:
        return priors
    response = plain.response
    if "height" not in {**response.source_priors, **response.shared_priors}:
        priors["height"] = default_priors.height(scales, plain.is_track)
    if plain.has_efficiency_link:
        priors["efficiency_link"] = default_priors.EFFICIENCY_LINK
    priors |= assumed.noise.priors
    if has_several:
        is_open = survey.efficiency is None and not plain.has_efficiency_link
        priors |= default_priors.further_detectors(scales, is_open, known is None)
    if is_uneven:
        priors |= default_priors.ground(scales, bool(assumed.smooth_background))
    physics = default_priors.dead_time(survey, plain.is_track)
    if plain.is_track:
        physics |= default_priors.motion(survey)
    if assumed.response is None:
        physics["attenuation"] = default_priors.ATTENUATION
        if "spectrum_error" in priors and assumed.attenuation is None:
            physics["air_scatter"] = "uniform(0, 1)"
        physics |= default_priors.source_geometry(scales) if _shows_geometry(plain) else {}
    given = [name for name in PHYSICS if getattr(assumed, name) is not None]
    is_carried = survey.z is None or np.median(survey.z) <= HIGHEST_CARRIED
    if not (is_carried if assumed.shadow is None else assumed.shadow):
        given += ["shadow_ahead", "shadow_left"]
    given += ["lasting_drift_x", "lasting_drift_y"] * (assumed.position_drift == 0)
    return priors | {name: prior for name, prior in physics.items() if name not in given}
