"""Spectra, activity and clearance, on real data and on simulated sites."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

import radjax
from benchmarks.common import SHARED, Row, absent, warm_seconds
from benchmarks.simulator.physics import DOSE_CONSTANT, Instrument, Source, standing
from benchmarks.simulator.surveys import _surfaces
from radjax.radiation.spectra.files import read_spectra
from radjax.radiation.spectra.nuclides import BUILT_IN
from radjax.radiation.spectra.templates import typical_spectrum
from radjax.radiation.spectra.windows import label

IRSS, NUCLIDES, DRONE = SHARED / "irss", SHARED / "nuclides", SHARED / "airborne" / "drone_raw.csv.gz"
MEASURED = {name.replace("-", "").lower(): name for name in BUILT_IN if name != "Ir-192"}
MEASURED |= {"co60_and_cs137": "Cs-137 + Co-60", "background": "natural"}
# Counts a second at 1 µSv/h, the site's side and the source's depth in m, and whether the ground varies.
SITES = {
    "Pocket detector": (100, 12, 0.0, False),
    "NaI": (1500, 18, 0.0, False),
    "NaI over uneven ground": (1500, 18, 0.0, True),
    "NaI, 10 cm deep": (1500, 6, 0.1, False),
}
STRENGTHS = (125, 250, 500, 1000, 2000, 4000, 8000)  # Added to the drone's flight, in cps at 1 m.


def checks() -> Iterator[Row]:
    for path, study in ((IRSS, irss), (NUCLIDES, measured_nuclides), (DRONE, drone)):
        yield from study() if path.exists() else [absent(study.__name__)]
    yield from clearance()


def timings(b: float) -> Iterator[Row]:
    if not IRSS.exists():
        yield absent("Fourteen windows over gross counts")
        return
    for run in ("no_source_run10", "a_04_run03", "c_02_run04", "e_02_run03"):
        windows, gross = (
            warm_seconds(lambda seed, kind=kind, run=run: _irss(kind, f"{run}.csv", seed=seed), 3)
            for kind in ("spectra", "gross")
        )
        measured = f"{windows:.2f} s over {gross:.2f} s = {windows / gross:.1f}"
        yield Row(f"Fourteen windows over gross counts, {run}", measured, "3", windows <= 3 * gross)


def _irss(kind: str, name: str, **options: object) -> radjax.Result:
    return radjax.locate(IRSS / kind / name, background=IRSS / f"background_{kind}.csv", **options)


def _nearest(result: radjax.Result, true: dict) -> tuple[float, dict]:
    found = ((np.hypot(*(one[axis]["mean"] - true[axis] for axis in "xy")), one) for one in result.sources)
    return min(found, key=lambda pair: pair[0], default=(np.inf, {}))


def irss() -> Iterator[Row]:
    truths = json.loads((IRSS / "truth_spectra.json").read_text())
    counted, named, errors, ratios = [], [], [], []
    for name, truth in truths.items():
        result = _irss("spectra", name)
        counted.append(result.count == len(truth))
        named += [_nearest(result, true)[1].get("nuclide") == true["nuclide"] for true in truth]
        if truth and (IRSS / "cs137" / name).exists():
            peak = _irss("cs137", name, sensitivity=40.5, nuclide="Cs-137")
            errors += [[_nearest(own, true)[0] for own in (result, peak)] for true in truth]
            ratios += [_nearest(peak, true)[1]["activity"]["mean"] / true["activity_bq"] for true in truth]
    yield Row("IRSS spectra: count right", f"{sum(counted)} of {len(counted)}", "33", sum(counted) >= 33)
    yield Row("IRSS spectra: nuclide right", f"{sum(named)} of {len(named)}", "95%", np.mean(named) >= 0.95)
    for name, figure in (("median", np.median), ("mean", np.mean)):
        own, peak = figure(errors, axis=0)
        yield Row(
            f"IRSS spectra: {name} error", f"{own:.3f} m", f"{peak:.3f} m, the photopeak's", own <= peak
        )
    miss = float(np.median(np.abs(np.subtract(ratios, 1))))
    yield Row("IRSS photopeak: median error of the activity", f"{miss:.0%}", "25%", miss <= 0.25)


def measured_survey(name: str, seed: int, strength: float = 500.0) -> pd.DataFrame:
    """A grid of 7 × 7 over 12 m, 30 s a reading, round one source with this measured spectrum."""
    own, natural = read_spectra(str(NUCLIDES / f"{name}.xml"))
    background = natural.counts[0] / natural.seconds[0]
    net = background if name == "background" else (own.counts[0] / own.seconds[0] - background).clip(0)
    rng, (x, y) = np.random.default_rng(seed), np.reshape(np.meshgrid(*[np.linspace(0, 12, 7)] * 2), (2, -1))
    east, north = rng.uniform(2, 10, 2)
    rates = background + np.outer(strength / ((x - east) ** 2 + (y - north) ** 2 + 1), net / net.sum())
    counts = dict(zip(map(label, own.windows), rng.poisson(30 * rates).T, strict=True))
    return pd.DataFrame({"x": x, "y": y, "z": 1.0, "exposure": 30.0} | counts)


def measured_nuclides(seeds: int = 3) -> Iterator[Row]:
    for name, nuclide in MEASURED.items():
        cases = [(nuclide, {})] + [("unknown", {"library": {nuclide: None}})] * (nuclide in BUILT_IN)
        for expected, options in cases:
            results = [radjax.locate(measured_survey(name, seed), **options) for seed in range(seeds)]
            names = [" and ".join(one["nuclide"] for one in result.sources) for result in results]
            what = f"{name}.xml" + ", taken out of the library" * bool(options)
            yield Row(what, "; ".join(names), expected, set(names) == {expected})


def with_caesium(flight: radjax.Survey, place: np.ndarray, strength: float, seed: int) -> radjax.Survey:
    rates = strength / ((flight.x - place[0]) ** 2 + (flight.y - place[1]) ** 2 + flight.z**2)
    spectrum = typical_spectrum(BUILT_IN["Cs-137"], flight.windows)
    added = np.random.default_rng(seed).poisson(
        np.outer(rates * flight.exposure * (flight.counts > 0), spectrum)
    )
    return replace(flight, counts=flight.counts + added.sum(axis=1), spectrum=flight.spectrum + added)


def drone(places: int = 3) -> Iterator[Row]:
    """The weakest Cs-137 that is found within 5 m of the track, by bisection, with and without spectra."""
    flight = radjax.read_survey(DRONE)
    result = radjax.locate(flight)
    yield Row("The drone with spectra", result.headline(), "clear", result.clear)
    for seed in range(places):
        rng = np.random.default_rng(seed)
        row = rng.integers(len(flight) // 10, 9 * len(flight) // 10)
        place, least = np.array([flight.x[row], flight.y[row]]) + rng.uniform(-3.5, 3.5, 2), []
        for options in ({}, {"spectrum": None, "windows": ()}):
            missed, found = -1, len(STRENGTHS)
            while found - missed > 1:
                middle = (missed + found) // 2
                result = radjax.locate(
                    replace(with_caesium(flight, place, STRENGTHS[middle], seed), **options)
                )
                is_found = _nearest(result, dict(zip("xy", place, strict=True)))[0] < 25
                missed, found = (missed, middle) if is_found else (middle, found)
            least.append(STRENGTHS[0] * 2**found)
        measured = f"{least[0]} cps at 1 m with spectra, {least[1]} without"
        yield Row(f"Cs-137 added to the drone, place {seed + 1}", measured, "half", 2 * least[0] <= least[1])


def site_survey(kind: str, seed: int, megabecquerels: float | None = None) -> pd.DataFrame:
    """7 × 7 readings from the independent simulator, with a source at a random place or with none."""
    rng, (calibration, side, depth, is_uneven) = np.random.default_rng(seed), SITES[kind]
    ground = _surfaces(rng, side, side, blur=1) if is_uneven else lambda x, _: np.full(len(x), 0.08)
    sources = [Source(*rng.uniform(0, side, 2), megabecquerels, depth=depth)] if megabecquerels else []
    places = side / 6 * np.indices((7, 7)).reshape(2, -1).T
    return standing(rng, places, sources, ground, Instrument(calibration)).assign(z=1.0)


def clearance(seeds: range = range(1000, 1050)) -> Iterator[Row]:
    """Each site is surveyed clean, and again with a source at the least limit that it then passed.

    A clean site is surveyed well enough for a limit of 1.5 times what the median of five others could see.
    """
    clean_passes, missed = [], []
    for kind, (calibration, _, depth, _) in SITES.items():

        def verdict(seed: int, limit: float, activity: float | None = None, kind: str = kind) -> dict:
            given = {"sensitivity": calibration * DOSE_CONSTANT, "nuclide": "Cs-137", "depth": depth}  # noqa: B023
            return radjax.locate(site_survey(kind, seed, activity), limit=limit, **given).clearance

        usual = np.median([verdict(seed, 1.0).get("detection_limit") or np.inf for seed in range(5)])
        clean = [verdict(seed, 1.5 * usual) for seed in seeds]
        least = [1.001 * (one.get("detection_limit") or usual) for one in clean]
        dirty = [verdict(seed, limit, limit / 1e6) for seed, limit in zip(seeds, least, strict=True)]
        for verdicts, passes, what in (
            (clean, clean_passes, "clean"),
            (dirty, missed, "a source at the limit"),
        ):
            passes += [one["verdict"] == "passed" for one in verdicts]
            tally = Counter(one["verdict"] for one in verdicts)
            yield Row(
                f"{kind}, {usual / 1e6:.2g} MBq: {what}",
                ", ".join(f"{n} {name}" for name, n in tally.items()),
            )
    yield Row(
        "Clean sites that pass",
        f"{sum(clean_passes)} of {len(clean_passes)}",
        "90%",
        np.mean(clean_passes) >= 0.9,
    )
    yield Row(
        "Sites with a source at the limit that pass",
        f"{sum(missed)} of {len(missed)}",
        "5%",
        np.mean(missed) <= 0.05,
    )
