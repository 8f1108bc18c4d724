"""A survey with its model and its priors: all that a result answers."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Any

import jax
import numpy as np

from radjax.inference.moves.gibbs import gibbs_amount
from radjax.model import priors
from radjax.model.model import FIRST_CAP, LAST_CAP, Model
from radjax.radiation.model.assumptions import Assumptions
from radjax.radiation.model.background import Background
from radjax.radiation.model.bands import SPLITS, background_counts, find_bands
from radjax.radiation.model.instrument import Instrument
from radjax.radiation.model.known_background import KnownBackground, known_background
from radjax.radiation.model.layout.locality import in_pieces
from radjax.radiation.model.layout.predecessors import find_predecessors
from radjax.radiation.model.layout.region import Axes
from radjax.radiation.model.layout.track import follow
from radjax.radiation.model.layout.visibility import Visibility, are_visible
from radjax.radiation.model.model import RadiationModel, log_likelihood, residuals
from radjax.radiation.model.noise import Noise, spectral
from radjax.radiation.model.noise.correlated import Correlated
from radjax.radiation.model.ranges import Range, Scales
from radjax.radiation.model.readings import Readings, padded_size
from radjax.radiation.model.response import (
    GEOMETRY,
    SOURCE_PARAMETERS,
    InverseSquare,
    Response,
    UsersResponse,
)
from radjax.radiation.model.suggestions import mirror_images, suggest_sources
from radjax.radiation.survey.neighbours import nearest, typical_spacing
from radjax.radiation.survey.site import Site, site_of
from radjax.radiation.survey.survey import Survey

FIRST_CAP_WITH_BANDS = 4  # Each slot is then dear, so a run starts with few and widens if it must.


@dataclass(frozen=True, eq=False)
class Problem:
    """What `radjax.locate` solved. The fields are saved with a result, and the rest follows from them.

    Attributes:
        survey: The readings: a track's in time order, and others pooled by detector and place.
        dropouts: The zeros that were left out of them.
        measured_background: Counts without the sources, pooled by detector.
        assumptions: The user's keywords.
        axes: The model's coordinates, in which `readings`, `priors` and scenes have their x and y.
        priors: The default priors by parameter, as wide as the run left them.
        is_track: Whether the detector moved as it counted.
        notes: Sentences on how the input was understood.
        fitted: Parameters of which a result of format 1 has one value and no draws.
    """

    survey: Survey
    dropouts: Survey | None
    measured_background: Survey | None
    assumptions: Assumptions
    axes: Axes
    priors: dict[str, Any]
    is_track: bool = False
    notes: tuple[str, ...] = field(default=())
    fitted: dict[str, float] = field(default_factory=dict)

    @cached_property
    def response(self) -> Response:
        own = self.assumptions.response
        return (
            InverseSquare(has_build_up_in_air=self.assumptions.attenuation is None)
            if own is None
            else UsersResponse.of(own, self.axes)
        )

    @property
    def instrument(self) -> Instrument:
        return Instrument("height" in self.priors)

    @property
    def background(self) -> Background:
        if self.known_background is None:
            return Background("background_rate")
        return Background("background_scale" if self.assumptions.noise.is_robust else None)

    @property
    def noise(self) -> type[Noise]:
        return (
            Correlated
            if self.is_track or "background_variation" in self.priors | self.fitted
            else self.assumptions.noise
        )

    @property
    def model(self) -> RadiationModel:
        """The four parts together."""
        fixed = self.assumptions.fixed | self.fitted
        return RadiationModel(self.response, self.instrument, self.background, self.noise, fixed)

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
    def allows_for_shielding(self) -> bool:
        """Whether reported positions have an allowance. On a track, the likelihood has those errors in it."""
        return self.noise.is_robust and self.assumptions.shielding is not False and not self.is_track

    @property
    def efficiency(self) -> np.ndarray:
        """Each reading's stated counts a second from a source of unit strength 1 m away."""
        stated = np.ones(len(self.survey)) if self.survey.efficiency is None else self.survey.efficiency
        return stated * (self.assumptions.calibration or 1)

    @property
    def has_efficiency_link(self) -> bool:
        """A detector that sees little background is probably insensitive; how far that holds is inferred."""
        known = self.known_background
        is_open = self.survey.efficiency is None and self.assumptions.noise.is_robust
        return bool(is_open and known and known.by_detector and 0 < known.rate.min() < known.rate.max())

    @property
    def has_background_spectrum(self) -> bool:
        """Whether the user measured one."""
        return self.measured_background is not None and bool(self.measured_background.windows)

    @property
    def has_further_detectors(self) -> bool:
        """Whether the detectors after the first have parameters of their own."""
        return bool({"efficiency_2", "background_rate_2"} & self.priors.keys())

    @cached_property
    def readings(self) -> Readings:
        survey, ones = self.survey, np.ones(len(self.survey))
        background = self.known_background or KnownBackground(ones, 0 * ones)
        is_linked = self.has_efficiency_link
        (x, y), track = self.axes.to_model(survey.x, survey.y), None
        if self.is_track:
            x, y, track = follow(survey, x, y, self.assumptions.clock_offset or 0.0)
        columns = {
            "x": x,
            "y": y,
            "height_squared": (0 * ones if survey.z is None else survey.z**2) + self.least_distance**2,
            "exposure": survey.exposure,
            "counts": survey.counts[None],
            "efficiency": self.efficiency[None],
            "background": background.rate[None],
            "efficiency_variance": background.variance * is_linked,
            "background_variance": background.variance,
        }
        is_other_make = float(self.has_further_detectors)
        if is_linked:
            relative = np.log(background.rate / np.median(background.rate))
            # The ground alone makes backgrounds differ by a quarter or so; only more speaks of the detector.
            is_other_make = relative**2 / (relative**2 + 0.25**2)
            columns["log_relative_background"] = relative * is_other_make
        if self.has_further_detectors:
            columns["detector"] = survey.detector_numbers
        rows = np.arange(padded_size(len(survey), self.is_track))
        pad = partial(jax.tree.map, lambda values: values.take(rows, axis=-1, mode="clip"))
        readings = Readings(**pad(columns), weight=1.0 * (rows < len(survey)), track=pad(track))
        if self.noise is Correlated:
            before = find_predecessors(x, y, survey.counts, self.is_track)
            readings = readings._replace(
                predecessors=pad(before._replace(edges=None))._replace(edges=before.edges)
            )
        if SPLITS[0] in self.priors:
            bands = find_bands(survey, self.background_spectra, is_other_make)
            readings = readings._replace(
                bands=pad(bands._replace(attenuation=[]))._replace(attenuation=bands.attenuation)
            )
            readings = readings._replace(log_odd_spectrum=spectral.log_odd_spectrum(readings.bands))
        return self.noise.prepare(readings, survey, self.measured_background)

    @cached_property
    def background_spectra(self) -> np.ndarray:
        """Reading × window: counts that show the spectrum of each reading's background."""
        return background_counts(self.survey, self.measured_background)

    @cached_property
    def site(self) -> Site:
        return site_of(self.assumptions.site, self.survey)

    @property
    def least_distance(self) -> float:
        """Keeps a source on top of a detector finite. It is near the resolution of float32."""
        return 1e-6 * max(self.priors[name].high - self.priors[name].low for name in "xy")

    def to_model(self) -> Model:
        """The problem as `radjax.infer` takes it."""
        if self.noise is not Correlated:
            return self._as_model(self)
        known = self.known_background
        pieces = in_pieces(self.survey, known and known.rate, self.is_track)
        return (self if pieces is self.survey else replace(self, survey=pieces))._as_model(self)

    def _as_model(self, whole: "Problem") -> Model:
        """With the scales of the `whole` problem, of whose readings these may be sums."""
        visibility = whole.visibility
        assumed, readings, response = self.assumptions, self.readings, self.response
        chosen: dict[str, Any] = {name: str(prior) for name, prior in self.priors.items()} | assumed.priors
        component = {
            name: chosen.pop(name) for name in (*SOURCE_PARAMETERS, *GEOMETRY, *SPLITS) if name in chosen
        }
        component |= response.source_priors
        count, (family, numbers) = assumed.count, priors.family(component["strength"])
        is_open = assumed.max_sources is None and priors.is_unbounded(count)
        if family == "bernoulliuniform":
            # Equation 2.6 of Yee et al. (2011). A source of no strength is no source, so the chance of that
            # moves to the count's prior.
            component["strength"] = f"uniform(0, {numbers[1]!r})"
            count = count if isinstance(count, Real) else priors.switched_on(count, numbers[0])
        is_linear = assumed.likelihood == "gaussian" and not (assumed.dead_time or assumed.position_error)
        work = 1 + self.noise.is_robust + 2 * (self.noise is Correlated) + 8 * self.is_track
        has_bands = readings.bands is not None
        geometry = {name: self.priors[name] for name in GEOMETRY if name in self.priors}
        first_cap = FIRST_CAP_WITH_BANDS if has_bands and not self.is_track else FIRST_CAP
        return Model(
            log_likelihood,
            component=component,
            count=count,
            max_count=first_cap if is_open else assumed.max_sources,
            # Readings cannot fix more parameters than their own number.
            widen_to=min(len(self.survey) // len(SOURCE_PARAMETERS), LAST_CAP) if is_open else None,
            shared=chosen | dict(response.shared_priors),
            data=(self.model, readings, visibility),
            allowed=None if visibility is None else are_visible,
            residuals=residuals,
            amount="strength",
            moves=(gibbs_amount,) if is_linear and family in ("uniform", "bernoulliuniform") else (),
            suggest=partial(suggest_sources, whole.scales.spacing.gap, self.neighbours, geometry),
            mirror=mirror_images,
            log_likelihood_offset=self.noise.offset(readings)
            + (has_bands and spectral.offset(readings, self.noise.is_robust)),
            work=int(readings.counts.size * (work + 3 * has_bands)),
            measurements=len(self.survey),
        )

    @cached_property
    def neighbours(self) -> np.ndarray:
        """The rows of each reading's six nearest others."""
        return nearest(np.column_stack([self.survey.x, self.survey.y]), 6)[1]

    @cached_property
    def visibility(self) -> Visibility | None:
        """None where the user gave the count, the prior of strength, or a response of their own."""
        assumed, readings = self.assumptions, self.readings
        given = assumed.sources, assumed.strength_prior, assumed.response
        if ("cover" not in self.priors and "attenuation" not in self.priors) or any(
            g is not None for g in given
        ):
            return None
        known = self.known_background and float(np.min(self.known_background.rate / self.efficiency))
        return Visibility.of(readings, (self.priors["x"], self.priors["y"]), known, self.scales.spacing.gap)
