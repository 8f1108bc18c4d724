"""A survey with its model and its priors: all that a result answers."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from radjax.errors import InputError
from radjax.inference.moves.gibbs import gibbs_amount
from radjax.model import priors
from radjax.model.model import FIRST_CAP, LAST_CAP, Model, Scene
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.model.background import Background
from radjax.radiation.model.field import predictor
from radjax.radiation.model.field.residuals import Hyperparameters, Residuals
from radjax.radiation.model.instrument import Instrument
from radjax.radiation.model.known_background import KnownBackground, known_background
from radjax.radiation.model.model import RadiationModel, log_likelihood, residuals
from radjax.radiation.model.noise import Noise
from radjax.radiation.model.ranges import Range, Scales, default_strengths
from radjax.radiation.model.readings import Readings, padded_size
from radjax.radiation.model.region import Axes, default_region, given_region
from radjax.radiation.model.response import SOURCE_PARAMETERS, InverseSquare, Response, UsersResponse
from radjax.radiation.model.suggestions import mirror_images, suggest_sources
from radjax.radiation.survey.dropouts import split_dropouts
from radjax.radiation.survey.neighbours import nearest, typical_spacing
from radjax.radiation.survey.survey import Survey

LEAST_FOR_FIELD = 48  # Fewer readings cannot tell a background field from model error.
HIGH_FLIGHT_M = 20  # Air takes about a sixth of the gamma rays of Cs-137 on this way.


class FieldFit(NamedTuple):
    """A background field, and the sources that it was fitted with."""

    hyperparameters: Hyperparameters
    scene: Scene
    is_disputed: bool = False  # Further sources over a constant background would do about as well.


@dataclass(frozen=True, eq=False)
class Problem:
    """What `radjax.locate` solved. The fields are saved with a result, and the rest follows from them.

    Attributes:
        survey: The readings, pooled by detector and place.
        dropouts: The zeros that were left out of them.
        measured_background: Counts without the sources, pooled by detector.
        assumptions: The user's keywords.
        axes: The model's coordinates, in which `readings`, `priors` and scenes have their x and y.
        priors: The default priors by parameter, as wide as the run left them.
        field_fit: The background field, if the background varies over the ground.
        notes: Sentences on how the input was understood.
    """

    survey: Survey
    dropouts: Survey | None
    measured_background: Survey | None
    assumptions: Assumptions
    axes: Axes
    priors: dict[str, Any]
    field_fit: FieldFit | None = None
    notes: tuple[str, ...] = field(default=())

    @cached_property
    def response(self) -> Response:
        own = self.assumptions.response
        return (
            InverseSquare(self.assumptions.attenuation or None)
            if own is None
            else UsersResponse.of(own, self.axes)
        )

    @property
    def instrument(self) -> Instrument:
        assumed, response = self.assumptions, self.response
        has_height = "height" in {**response.source_priors, **response.shared_priors}
        variance = assumed.position_error**2 if assumed.position_error else None
        return Instrument(assumed.dead_time or None, variance, self.noise.is_robust and not has_height)

    @cached_property
    def background(self) -> Background:
        if self.field_fit is None:
            return self._constant_background
        return replace(
            self._constant_background, predictor=self.residuals.predictor(self.field_fit.hyperparameters)
        )

    @property
    def noise(self) -> type[Noise]:
        return self.assumptions.noise

    @property
    def model(self) -> RadiationModel:
        """The four parts together."""
        return RadiationModel(self.response, self.instrument, self.background, self.noise)

    @cached_property
    def residuals(self) -> Residuals:
        """What the field was fitted to."""
        assert self.field_fit is not None
        return self.residuals_of(self.field_fit.scene)

    def residuals_of(self, scene: Scene) -> Residuals:
        """What these sources leave for a field to explain."""
        model = RadiationModel(self.response, self.instrument, self._constant_background, self.noise)
        return Residuals(model, self.readings, scene)

    @cached_property
    def known_background(self) -> KnownBackground | None:
        return known_background(self.survey, self.measured_background, self.assumptions.background_rate)

    @property
    def ranges(self) -> dict[str, Range]:
        return {name: prior for name, prior in self.priors.items() if isinstance(prior, Range)}

    @cached_property
    def scales(self) -> Scales:
        size = max(self.priors[name].high - self.priors[name].low for name in "xy")
        return Scales(
            self.survey, typical_spacing(*self.axes.to_model(self.survey.x, self.survey.y), size), size
        )

    @property
    def may_have_field(self) -> bool:
        return _may_have_field(self.survey, self.assumptions) and self.readings.background.min() > 0

    @cached_property
    def readings(self) -> Readings:
        survey, ones = self.survey, np.ones(len(self.survey))
        background = self.known_background or KnownBackground(ones, 0 * ones)
        # A detector that sees little background is probably insensitive; how far that holds is inferred.
        is_linked = background.by_detector and survey.efficiency is None and self.noise.is_robust
        is_linked = is_linked and background.rate.min() > 0 and np.ptp(background.rate) > 0
        x, y = self.axes.to_model(survey.x, survey.y)
        efficiency = ones if survey.efficiency is None else survey.efficiency
        columns = {
            "x": x,
            "y": y,
            "height_squared": (0 * ones if survey.z is None else survey.z**2) + self.least_distance**2,
            "exposure": survey.exposure,
            "counts": survey.counts[None],
            "efficiency": efficiency[None] * (self.assumptions.calibration or 1),
            "background": background.rate[None],
            "efficiency_variance": background.variance * is_linked,
            "background_variance": background.variance,
        }
        if is_linked:
            relative = np.log(background.rate / np.median(background.rate))
            # The ground alone makes backgrounds differ by a quarter or so; only more speaks of the detector.
            columns["log_relative_background"] = relative * relative**2 / (relative**2 + 0.25**2)
        rows = np.arange(padded_size(len(survey)))
        padded = {name: values.take(rows, axis=-1, mode="clip") for name, values in columns.items()}
        readings = Readings(**padded, weight=1.0 * (rows < len(survey)))
        return self.noise.prepare(readings, survey, self.measured_background)

    @property
    def least_distance(self) -> float:
        """Keeps a source on top of a detector finite. It is near the resolution of float32."""
        return 1e-6 * max(self.priors[name].high - self.priors[name].low for name in "xy")

    def to_model(self) -> Model:
        """The problem as `radjax.infer` takes it."""
        assumed, readings, response = self.assumptions, self.readings, self.response
        chosen: dict[str, Any] = {name: str(prior) for name, prior in self.priors.items()} | assumed.priors
        component = {name: chosen.pop(name) for name in SOURCE_PARAMETERS} | dict(response.source_priors)
        count, (family, numbers) = assumed.count, priors.family(component["strength"])
        is_open = assumed.max_sources is None and priors.is_unbounded(count)
        if family == "bernoulliuniform":
            # Equation 2.6 of Yee et al. (2011). A source of no strength is no source, so the chance of that
            # moves to the count's prior.
            component["strength"] = f"uniform(0, {numbers[1]!r})"
            count = count if isinstance(count, Real) else priors.switched_on(count, numbers[0])
        is_linear = assumed.likelihood == "gaussian" and not (assumed.dead_time or assumed.position_error)
        work = 1 + self.noise.is_robust + (self.field_fit is not None) * predictor.WORK / FIRST_CAP
        return Model(
            log_likelihood,
            component=component,
            count=count,
            max_count=FIRST_CAP if is_open else assumed.max_sources,
            # Readings cannot fix more parameters than their own number.
            widen_to=min(len(self.survey) // len(component), LAST_CAP) if is_open else None,
            shared=chosen | dict(response.shared_priors),
            data=(self.model, readings),
            residuals=residuals,
            amount="strength",
            moves=(gibbs_amount,) if is_linear and family in ("uniform", "bernoulliuniform") else (),
            suggest=partial(suggest_sources, self.scales.spacing.gap, self._neighbours),
            mirror=mirror_images,
            log_likelihood_offset=self.noise.offset(readings),
            work=int(readings.counts.size * work),
            measurements=len(self.survey),
        )

    @cached_property
    def _neighbours(self) -> np.ndarray:
        return nearest(np.column_stack([self.survey.x, self.survey.y]), 6)[1]

    @property
    def _constant_background(self) -> Background:
        if self.known_background is None:
            return Background("background_rate")
        return Background("background_scale" if self.noise.is_robust else None)


def pose(survey: Survey, measured_background: Survey | None, assumed: Assumptions) -> Problem:
    """Pool the readings, and fill in every prior that the user left open."""
    if assumed.height is not None:
        if survey.z is not None:
            raise InputError(
                f"{survey.name} has its own heights; leave out `height`, "
                'or ignore them with `column={"z": ""}`.'
            )
        survey = replace(survey, z=np.array(assumed.height))
    survey, dropouts = split_dropouts(survey)
    survey = survey.pooled()
    if _may_have_field(survey, assumed):
        survey = survey.select(predictor.compact_order(survey.x, survey.y, survey.counts))
    notes: tuple[str, ...] = ()
    if measured_background is not None:
        kept = split_dropouts(replace(measured_background, notes=()))[0]
        measured_background = Survey(
            0 * kept.x, 0 * kept.y, kept.counts, kept.exposure, detector=kept.detector, name=kept.name
        ).pooled()
        notes += kept.notes
    region = default_region(survey) if assumed.region is None else given_region(survey, assumed.region)
    known = known_background(survey, measured_background, assumed.background_rate)
    if assumed.smooth_background and known is not None and known.rate.min() == 0:
        raise InputError("a background of 0 cps cannot vary; leave out `smooth_background` or that rate.")
    notes += region.notes + (() if known is None else known.notes)
    is_in_vacuum = assumed.attenuation is None and assumed.response is None
    if is_in_vacuum and survey.z is not None and np.median(survey.z) > HIGH_FLIGHT_M:
        notes += ("Strengths are as seen through the air, so too low from this height; see `attenuation`.",)

    ranges = {"x": region.x, "y": region.y}
    problem = Problem(survey, dropouts, measured_background, assumed, region.axes, ranges, notes=notes)
    scales, readings = problem.scales, problem.readings
    if assumed.strength_prior is None:
        rate = scales.quiet_rate if known is None else known.rate
        problem.priors["strength"] = default_strengths(scales, rate, readings.efficiency[0, : len(survey)])
    problem.priors.update(problem.background.priors(scales) | problem.instrument.priors(scales, readings))
    problem.priors.update(problem.noise.priors)
    return problem


def _may_have_field(survey: Survey, assumed: Assumptions) -> bool:
    if assumed.smooth_background is None:
        return assumed.noise.is_robust and len(survey) >= LEAST_FOR_FIELD
    return assumed.smooth_background
