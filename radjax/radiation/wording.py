"""How verdicts, nuclides and activities read in a summary."""

from typing import Any

from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.spectra.activity import Limit, unit_for
from radjax.results.estimates import describe

FINDING, PASSED, NOT_SHOWN = "finding", "passed", "not shown"


def verdict(clearance: dict[str, Any], assumed: Assumptions) -> str:
    """The headline of a site with no finding."""
    source = " of ".join(filter(None, ["source", str(Limit.read(assumed.limit or 0)), assumed.nuclide]))
    source += f", down to {assumed.depth:g} m," if assumed.depth else ""
    if clearance["verdict"] == PASSED:
        return f"Passed: no {source} is left on the site"
    if not (share := clearance["missed_share"]):
        return f"Not shown: a {source} could lie at an unmeasured place"
    return f"Not shown: a {source} could have been missed on {float(f'{100 * share:.2g}'):g}% of the site"


def worst_place(clearance: dict[str, Any]) -> str:
    if clearance["detection_limit"] is None:
        return "In part of the site, a source of any strength could have been missed."
    least = Limit(clearance["detection_limit"], clearance["unit"] == "Bq")
    return (
        f"At the site's worst place it takes {least} to be found with probability {clearance['probability']}."
    )


def activity_remarks(sources: list[dict[str, Any]], assumed: Assumptions, has_cover: bool) -> list[str]:
    remarks, names = [], {one["nuclide"] for one in sources if "nuclide" in one}
    if any("activity" in one for one in sources):
        unseen = "A container" if has_cover else "Cover or a container"
        remarks.append(
            f"{unseen} that shields all sides alike does not show, and would make an activity higher."
        )
    if assumed.nuclide and (others := names - {assumed.nuclide}):
        remarks.append(
            f"The spectra say {' and '.join(sorted(others))}, where {assumed.nuclide} was expected."
        )
    elif assumed.sensitivity and len(names) > 1:
        remarks.append("One sensitivity served several nuclides; say with `nuclide` which it is for.")
    return remarks


def nuclide_table(sources: list[dict[str, Any]]) -> list[list[list[str]]]:
    """What each source is and how much of it, if any of that is known."""
    activities = [one["activity"]["mean"] for one in sources if "activity" in one]
    unit, size = unit_for(min(activities, default=1))
    heads = {
        "nuclide": "nuclide",
        "nuclide_probability": "probability",
        "activity": f"activity ({unit})",
        "dose_rate": "dose rate at 1 m (µSv/h)",
    }
    heads = {name: head for name, head in heads.items() if any(name in one for one in sources)}

    def cells(name: str, value: Any) -> tuple[str, str]:
        if isinstance(value, dict):
            return describe({key: own / (size if name == "activity" else 1) for key, own in value.items()})
        return (f"{value:.3f}" if isinstance(value, float) else value), ""

    rows = [["source", *heads.values()]]
    for number, one in enumerate(sources, 1):
        means, intervals = zip(
            (str(number), ""), *(cells(name, one.get(name, "")) for name in heads), strict=True
        )
        rows += [list(means), *[["", *(text and f"95%: {text}" for text in intervals[1:])]] * any(intervals)]
    return [rows] if heads else []
