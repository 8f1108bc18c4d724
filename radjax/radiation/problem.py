"""A survey and a user's assumptions, as a `Model`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.inference import priors
from radjax.inference.model import FIRST_CAP, LAST_CAP, Model
from radjax.radiation import ground, paper, ranges
from radjax.radiation.background import Background, known_background
from radjax.radiation.dropouts import split_dropouts
from radjax.radiation.likelihoods import LIKELIHOODS
from radjax.radiation.neighbours import typical_spacing
from radjax.radiation.physics import Readings
from radjax.radiation.ranges import Range
from radjax.radiation.region import Axes, default_region, given_region
from radjax.radiation.scenes import NAMES
from radjax.radiation.suggesting import suggest_sources
from radjax.radiation.survey import Survey

# Even odds that there is any source. Under a Poisson prior, sources too faint to see do not grow
# more likely with each one that is seen.
DEFAULT_COUNT_PRIOR = "poisson(0.7)"
# Field detectors follow the inverse square to about 10% (95% of the prior lies from 2% to 50%), and
# repeat their background to about 3% (0.2% to 30%).
MODEL_ERROR_PRIORS = {"signal_error": "lognormal(-2.3, 0.8)", "background_error": "lognormal(-3.6, 1.25)"}
USER_PRIORS = ("strength", *MODEL_ERROR_PRIORS)  # Each has a keyword, its name and `_prior`.
# Efficiency is background to this power: probably 1, with tails heavy enough for the data to say 0.
EFFICIENCY_LINK_PRIOR = "laplace(1, 0.2)"
# Fewer readings cannot tell a varying ground from model error.
LEAST_FOR_GROUND = 48
DRIFT = 1 / 0.7  # The factor by which a background may have changed since it was measured.
HIGH_FLIGHT_M = 20  # Air takes about a sixth of the gamma rays of Cs-137 on this way.


@dataclass(frozen=True)
class Assumptions:
    """The keywords of `radjax.locate` that shape the model. They are described there."""

    likelihood: str = "robust"
    background_rate: float | None = None
    calibration: float | None = None
    region: Sequence[float] | None = None
    sources: int | None = None
    max_sources: int | None = None
    count_prior: priors.CountPrior | None = None
    strength_prior: priors.Prior | None = None
    signal_error_prior: priors.Prior | None = None
    background_error_prior: priors.Prior | None = None
    height: float | None = None
    attenuation: float | None = None
    dead_time: float | None = None
    position_error: float | None = None
    smooth_background: bool | None = None
    shielding: bool | None = None

    def __post_init__(self) -> None:
        if self.likelihood not in LIKELIHOODS:
            raise InputError(
                f"--likelihood {self.likelihood!r} is not known; use one of {', '.join(LIKELIHOODS)}."
            )
        if self.sources is not None and (self.max_sources is not None or self.count_prior is not None):
            raise InputError("--sources fixes the count; leave out --max-sources and --count-prior.")
        for name in ("calibration", "height", "attenuation", "dead_time", "position_error"):
            value = getattr(self, name)
            if value is not None and not (0 <= value < np.inf and (value or name != "calibration")):
                raise InputError(f"--{name.replace('_', '-')} is {value}; give a positive number.")
        if self.likelihood != "robust" and not (
            self.signal_error_prior is self.background_error_prior is None
        ):
            raise InputError("priors on the model error belong to --likelihood robust; leave them out.")
        if self.position_error and self.likelihood == "poisson":
            raise InputError(
                "the poisson likelihood has no place for --position-error; use --likelihood robust."
            )
        for name in ("smooth_background", "shielding"):
            if getattr(self, name) and self.likelihood != "robust":
                raise InputError(
                    f"the {self.likelihood} likelihood has no place for --{name.replace('_', '-')}; "
                    "use --likelihood robust."
                )
        if self.region is not None:
            edges = np.asarray(self.region, float)
            if edges.shape != (4,) or not np.isfinite(edges).all() or np.any(edges[::2] >= edges[1::2]):
                raise InputError(
                    f"--region is {edges.tolist()}; give XMIN XMAX YMIN YMAX, each minimum below its maximum."
                )


@dataclass(frozen=True)
class Problem:
    """Pooled readings with their priors. Positions in `readings` and `ranges` are along `axes`."""

    survey: Survey
    assumptions: Assumptions
    readings: Readings
    axes: Axes
    ranges: dict[str, Range]
    defaults: tuple[str, ...]  # The ranges that may be widened.
    notes: tuple[str, ...] = field(default=())
    dropouts: Survey | None = None

    @property
    def ground_may_vary(self) -> bool:
        return _ground_may_vary(self.survey, self.assumptions) and self.readings.background.min() > 0

    def model(self) -> Model:
        assumed, likelihood = self.assumptions, LIKELIHOODS[self.assumptions.likelihood]
        chosen: dict[str, Any] = {name: str(span) for name, span in self.ranges.items()}
        if assumed.likelihood == "robust":
            chosen |= MODEL_ERROR_PRIORS
        if self.readings.log_relative_background is not None:
            chosen["efficiency_link"] = EFFICIENCY_LINK_PRIOR
        for name in USER_PRIORS:
            prior, flag = getattr(assumed, f"{name}_prior"), f"--{name.replace('_', '-')}-prior"
            if prior is not None and priors.tabulate(prior, flag).min() < 0:
                raise InputError(f"{flag} allows negative values; use gamma, loguniform or a range from 0.")
            chosen |= {} if prior is None else {name: prior}
        component = {name: chosen.pop(name) for name in NAMES}
        count = next(
            prior
            for prior in (assumed.sources, assumed.count_prior, DEFAULT_COUNT_PRIOR)
            if prior is not None
        )
        is_open = assumed.max_sources is None and priors.is_unbounded(count)
        cap = FIRST_CAP if is_open else assumed.max_sources
        work = (2 if assumed.likelihood == "robust" else 1) + bool(self.readings.ground) * ground.WORK / 6
        model = Model(
            likelihood.log_likelihood,
            component=component,
            count=count,
            max_count=cap,
            # A source has three parameters, so readings can hold at most a third as many sources.
            widen_to=min(len(self.survey) // 3, LAST_CAP) if is_open else None,
            shared=chosen,
            data=self.readings,
            residuals=likelihood.residuals,
            amount="strength",
            suggest=suggest_sources,
            log_likelihood_offset=likelihood.offset(self.readings),
            work=int(len(self.readings.x) * work),
        )
        return paper.adapt(model, assumed.likelihood)


def pose(survey: Survey, measured_background: Survey | None, assumed: Assumptions) -> Problem:
    """Pool the readings, and fill in every prior that the user left open."""
    if assumed.height is not None:
        if survey.z is not None:
            raise InputError(
                f"{survey.name} has its own heights; leave out --height, or ignore them with --column z=."
            )
        survey = replace(survey, z=np.array(assumed.height))
    survey, dropouts = split_dropouts(survey)
    survey = survey.pooled()
    if _ground_may_vary(survey, assumed):
        survey = survey.select(ground.compact_order(survey.x, survey.y, survey.counts))
    notes: tuple[str, ...] = ()
    if measured_background is not None:
        measured_background = split_dropouts(replace(measured_background, notes=()))[0]
        notes += measured_background.notes
    background = known_background(survey, measured_background, assumed.background_rate)
    if assumed.smooth_background and background is not None and background.rate.min() == 0:
        raise InputError("a background of 0 cps cannot vary; leave out --smooth-background or that rate.")
    region = default_region(survey) if assumed.region is None else given_region(survey, assumed.region)
    notes += region.notes + (() if background is None else background.notes)
    if assumed.attenuation is None and survey.z is not None and np.median(survey.z) > HIGH_FLIGHT_M:
        notes += ("Strengths are as seen through the air, so too low from this height; see --attenuation.",)
    spans, defaults = {"x": region.x, "y": region.y}, ["x", "y"] if assumed.region is None else []
    size = 2 * max(region.x.high, region.y.high)
    readings = _readings(survey, background, assumed, region.axes, size)
    step, reach = typical_spacing(readings.x[: len(survey)], readings.y[: len(survey)], size)
    readings = readings._replace(gap=reach)
    if prepare := getattr(LIKELIHOODS[assumed.likelihood], "prepare", None):
        readings = prepare(readings, survey, measured_background)

    if assumed.strength_prior is None:
        rate = np.full(len(survey), ranges.quiet_rate(survey)) if background is None else background.rate
        spans["strength"] = ranges.default_strengths(
            survey, rate, readings.response[: len(survey)], min(step, reach), size
        )
        defaults.append("strength")
    if background is None:
        spans["background_rate"] = ranges.default_background(survey)
        defaults.append("background_rate")
    if assumed.likelihood == "robust":
        if background is not None:
            spans["background_scale"] = Range(1 / DRIFT, DRIFT)
            defaults.append("background_scale")
        # The height that the file does not state: all of it, or how far sources are off the ground.
        unstated = reach if survey.z is None else max(float(np.median(survey.z)), reach) / 4
        spans["height"] = Range(unstated / 100, unstated)
    return Problem(survey, assumed, readings, region.axes, spans, tuple(defaults), notes, dropouts)


def _ground_may_vary(survey: Survey, assumed: Assumptions) -> bool:
    if assumed.smooth_background is None:
        return assumed.likelihood == "robust" and len(survey) >= LEAST_FOR_GROUND
    return assumed.smooth_background


def padded_size(rows: int) -> int:
    """Surveys of similar size share one compiled program."""
    grain = max(2 ** ((rows - 1).bit_length() - 3), 32)
    return -(-rows // grain) * grain


def _readings(
    survey: Survey, known: Background | None, assumed: Assumptions, axes: Axes, size: float
) -> Readings:
    ones = np.ones(len(survey))
    background = known or Background(ones, 0 * ones)
    # A detector that sees little background is probably insensitive; how far that holds is inferred.
    is_linked = background.by_detector and survey.efficiency is None and assumed.likelihood == "robust"
    is_linked = is_linked and background.rate.min() > 0 and np.ptp(background.rate) > 0
    x, y = axes.to_model(survey.x, survey.y)
    columns = {
        "x": x,
        "y": y,
        # The floor keeps a source on top of a detector finite, and is near float32's own resolution.
        "height_squared": (0 * ones if survey.z is None else survey.z**2) + (1e-6 * size) ** 2,
        "counts": survey.counts,
        "exposure": survey.exposure,
        "response": (ones if survey.efficiency is None else survey.efficiency) * (assumed.calibration or 1),
        "background": background.rate,
        "background_doubt": background.doubt,
        "response_doubt": background.doubt * is_linked,
    }
    if is_linked:
        relative = np.log(background.rate / np.median(background.rate))
        # The ground alone makes backgrounds differ by a quarter or so; only more speaks of the detector.
        columns["log_relative_background"] = relative * relative**2 / (relative**2 + 0.25**2)
    rows = np.arange(padded_size(len(survey)))
    return Readings(
        **{name: values.take(rows, mode="clip") for name, values in columns.items()},
        weight=1.0 * (rows < len(survey)),
        attenuation=assumed.attenuation or None,
        dead_time=assumed.dead_time or None,
        position_variance=assumed.position_error**2 if assumed.position_error else None,
    )
