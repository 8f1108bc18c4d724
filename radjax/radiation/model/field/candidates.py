"""Choosing between sources and a background field as the explanation of a bump in the counts.

The field is fitted both without any source and with those that a search has found. Sources that do not
gain their Schwarz penalty are dropped, and the best candidate wins. A constant background with all its
sources is one of the candidates.
"""

from typing import NamedTuple

import numpy as np

from radjax.radiation.model.field.residuals import Hyperparameters, Residuals

FIELD_COST = 6.0  # Nats that a field must gain: the Occam factor of its amplitude and length.
NEAR_TIE = 5.0  # Nats by which sources must beat a field that does without them.
USUAL_AMPLITUDE = 0.4  # The largest of a natural background.
LARGEST_AMPLITUDE = 1.0  # Of a field that may replace sources.


class Candidate(NamedTuple):
    """Sources, and the field that was fitted with them."""

    residuals: Residuals
    field: Hyperparameters
    is_disputed: bool = False  # Further sources over a constant background would do about as well.

    @property
    def penalised_score(self) -> float:
        return self.residuals.penalised_score(self.field) - FIELD_COST * bool(self.field.amplitude)

    def keeping(self, live: np.ndarray) -> Candidate:
        """With other sources. They move the level, but the field varies by as many counts as before."""
        residuals, field = self.residuals.keeping(live), self.field
        ratio = self.residuals.level[0] / residuals.level[0]
        return Candidate(
            residuals, field._replace(amplitude=field.amplitude * ratio, roughness=field.roughness * ratio)
        )

    def gains(self, even: Candidate) -> tuple[float, float]:
        """In nats over these sources alone: what the field gains, and the further sources of `even`."""
        plain = Candidate(self.residuals, self.residuals.even()).penalised_score
        return self.penalised_score - plain, even.penalised_score - plain

    def hides_sources(self, even: Candidate) -> bool:
        """True if the field only mimics the sources of `even`, found over a constant background.

        A smooth field follows the flanks of a peak better than a source can if the meter saturates, the
        height is wrong or a wall is in the way. So beyond the usual amplitude, sources need only explain
        most of what the field does, or much of the readings' variance: the less, the larger its amplitude
        and the fewer they are.
        """
        if self.field.amplitude <= USUAL_AMPLITUDE:
            return False
        of_field, of_sources = self.gains(even)
        further = np.sum(even.residuals.scene.live) - np.sum(self.residuals.scene.live)
        if further and self.field.amplitude > LARGEST_AMPLITUDE:
            return True
        each = min(0.6 / self.field.amplitude, 0.35 * max(further, 1))  # Nats a reading.
        return of_sources > min(0.75 * of_field, each * self.residuals.readings.weight.sum())

    def pruned(self) -> Candidate:
        """Without the sources for which this field can stand in."""
        live = np.asarray(self.residuals.scene.live)
        rivals = [self.keeping(live & (np.arange(len(live)) != slot)) for slot in np.flatnonzero(live)]
        best = max([self, *rivals], key=lambda candidate: candidate.penalised_score)
        return self if best is self else best.pruned()


def best_candidate(found: Residuals, must_vary: bool, start: Hyperparameters | None = None) -> Candidate:
    """The best of the candidates that keep all, some or none of the sources in `found`."""
    candidates, live = [], np.asarray(found.scene.live)
    for residuals in [found, *([found.keeping(live & False)] if live.any() and start is None else [])]:
        if residuals.is_patchy or (residuals is found and (must_vary or start is not None)):
            fitted = Candidate(residuals, residuals.varying(start))
            kept, field, _ = fitted.keeping(live).pruned()
            is_same = np.array_equal(kept.scene.live, residuals.scene.live)
            candidates.append(fitted if is_same else Candidate(kept, kept.varying(field)))
    if must_vary:
        return max(candidates, key=lambda candidate: candidate.penalised_score)
    even = Candidate(found, found.even())
    candidates = [candidate for candidate in candidates if not candidate.hides_sources(even)]
    if not candidates:
        return even
    varying = max(candidates, key=lambda candidate: candidate.penalised_score)
    of_field, of_sources = varying.gains(even)
    # With no field a disputed source would come out certain. With one, the sampler weighs it.
    is_tie = of_field > NEAR_TIE / 2 and of_sources > 0 and abs(of_field - of_sources) < NEAR_TIE
    if is_tie and varying.field.amplitude <= USUAL_AMPLITUDE:
        return varying._replace(is_disputed=True)
    return varying if of_field > max(of_sources, 0) else even
