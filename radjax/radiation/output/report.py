"""A survey's report, to be handed in: the verdict first, and the sampler's diagnostics last."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from radjax.errors import InputError
from radjax.radiation.analysis import clearance
from radjax.radiation.findings import Findings
from radjax.radiation.model.default_priors import CARRIED_AT
from radjax.radiation.output.maps import plot_clearance
from radjax.radiation.spectra.activity import Limit
from radjax.radiation.spectra.attenuation import SOIL_DENSITY
from radjax.results import report
from radjax.results.plots import figure_of
from radjax.results.report import Sections, facts, picture, tag


def survey_sections(
    result: Findings, plot: Callable, further: Mapping[str, Callable], given: Mapping[str, str | None]
) -> Sections:
    """Those of every report, with the site before the findings, and the limits and assumptions after."""
    (_, findings), *rest = report.sections(result, plot, further).items()
    return {
        "Site and survey": [facts(_site(result) | {name: text for name, text in given.items() if text})],
        "Findings": findings,
        "What could have been missed": _limit_map(result),
        "Assumptions": [f"<ul>{''.join(tag('li', sentence) for sentence in assumptions(result))}</ul>"],
        **dict(rest),
    }


def _site(result: Findings) -> dict[str, str]:
    problem, survey = result.problem, result.problem.survey
    site = {}
    if problem.assumptions.site is not None or result.clearance:
        origin = (
            "as given" if problem.assumptions.site is not None else "the area within the outermost readings"
        )
        site["site"] = f"{problem.site.area:,.0f} m², {origin}"
    if (frame := result.frame) is not None:
        site["origin of x and y"] = f"latitude {frame.lat0:.6f}, longitude {frame.lon0:.6f} (WGS 84)"
    manner = "along a track" if problem.is_track else "each at one place"
    site["readings"] = f"{len(survey):,}, {manner}, over {survey.exposure.sum():,.0f} s of counting in all"
    site["count rate"] = "median {:.3g} cps, highest {:,.0f} cps".format(
        *np.quantile(survey.counts / survey.exposure, [0.5, 1])
    )
    return site


def _limit_map(result: Findings) -> list[str]:
    if result.clearance is None:
        return []
    try:
        figure = figure_of(partial(plot_clearance, result, clearance.limit_map(result)))
    except InputError as error:
        return [tag("p", f"There is no map: {error}")]
    return [picture(figure, "Map of the weakest source that would have been found")]


def assumptions(result: Findings) -> list[str]:
    """What the answer rests on, in sentences."""
    problem, assumed = result.problem, result.problem.assumptions
    said = [
        "Sources follow the user's own response."
        if assumed.response
        else "The count rate from a source falls with the square of the distance, and no wall is in the way.",
        "The background was inferred from the survey itself."
        if problem.known_background is None
        else "The background was given.",
        "The background may vary over the ground, by up to about a factor of three."
        if "background_variation" in problem.priors
        else "The background does not vary over the ground.",
        "The counts have counting noise, a model error whose size was inferred, and the odd faulty reading."
        if problem.noise.is_robust
        else "The counts have counting noise and no other error.",
    ]
    if problem.is_track:
        said.append(
            "The detector counted as it moved. Its logged positions may be late, and may drift by metres."
        )
    if problem.survey.windows:
        said.append(
            f"Spectra in {len(problem.survey.windows)} energy windows were compared with "
            f"those of {', '.join(assumed.nuclides)}."
        )
    if assumed.sensitivity:
        said.append(
            f"The detector counts {assumed.sensitivity:g} cps at 1 m from 1 MBq "
            f"of {assumed.nuclide or 'the source'}."
        )
    if assumed.calibration:
        said.append(f"The detector counts {assumed.calibration:g} cps at 1 µSv/h.")
    if factor := assumed.conversion(assumed.nuclide).activity:
        said.append(f"That gives activities to {factor.doubt:.0%}, as one standard deviation.")
    if assumed.limit is not None:
        where = "on the ground, with no shielding"
        if assumed.depth:
            where = f"under {assumed.depth:g} m of soil of {SOIL_DENSITY} g/cm³"
            where += f", at {assumed.buried_energy:.0f} keV"
        said.append(
            f"The limit of {Limit.read(assumed.limit)} is for one point source {where}. The site passes "
            "if nothing was found, and if such a source would have been found everywhere in it with "
            f"probability {clearance.PROBABILITY}, even with the calibration at the low end of its doubt."
        )
        if problem.survey.z is None:
            said.append(
                f"The survey states no height, so the detector is taken to be "
                f"{CARRIED_AT:g} m above the ground."
            )
    return said
