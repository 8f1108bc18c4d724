"""Measurements and a user's assumptions, as a `Model`."""

from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from radjax.cracks import moves
from radjax.cracks.forward.galerkin import GAIN, Kind, couplings
from radjax.cracks.measurements import Measurements
from radjax.cracks.model import likelihood
from radjax.cracks.model.coordinates import NAMES, VOLUME, to_latent
from radjax.cracks.model.likelihood import Readings
from radjax.errors import InputError
from radjax.model import priors
from radjax.model.model import Model

PAPER_INTENSITY = 0.37
FIRST_SLOTS, DEFAULT_CAP, MOST_CRACKS = 5, 8, 16
FIRST_ORDER = 4
# A tank's voltages drift by some percent between frames, and the model may miss them by any share.
REFERENCE_PRIORS = {"drift": "lognormal(0, 0.1)", "model_error": "loguniform(1e-5, 1)"}
PROBES = 512


@dataclass(frozen=True)
class Assumptions:
    """The keywords of `radjax.find_cracks` that shape the model. They are described there."""

    kind: Kind = "insulating"
    radius: float = 1.0
    conductivity: float | None = None
    cracks: int | None = None
    max_cracks: int | None = None
    intensity: float = PAPER_INTENSITY
    variance_prior: priors.Prior | None = None
    order: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in GAIN:
            raise InputError(f"`kind` {self.kind!r} is not known; use {' or '.join(GAIN)}.")
        if self.cracks is not None and self.max_cracks is not None:
            raise InputError("`cracks` fixes the count; leave out `max_cracks`.")
        for name, most in (("radius", np.inf), ("conductivity", np.inf), ("intensity", 5)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < most):
                limit = f" below {most}" if most < np.inf else ""
                raise InputError(f"`{name}` is {value}; give a positive number{limit}.")
        for name, low, high in (("cracks", 0, MOST_CRACKS), ("max_cracks", 1, MOST_CRACKS), ("order", 1, 64)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Integral) and low <= int(value) <= high):
                raise InputError(f"`{name}` is {value}; give a whole number from {low} to {high}.")
        if (
            self.variance_prior is not None
            and priors.tabulate(self.variance_prior, "`variance_prior`").min() < 0
        ):
            raise InputError(
                "`variance_prior` allows negative variances; use loguniform, lognormal or gamma."
            )

    @property
    def cap(self) -> int:
        """The most cracks that the run may come to."""
        return self.cracks if self.cracks is not None else self.max_cracks or DEFAULT_CAP


@dataclass(frozen=True, eq=False)
class Problem:
    """What `radjax.find_cracks` solved.

    Attributes:
        measurements: The rows that were used.
        assumptions: The user's keywords.
        order: The solver's terms for each crack.
        row_weight: The power of the likelihood. It is below 1 if the rows' errors are not independent.
    """

    measurements: Measurements
    assumptions: Assumptions
    order: int = FIRST_ORDER
    row_weight: float = 1.0

    def to_model(self) -> Model:
        """The posterior of cracks in the unit disk, in the numbers of `radjax.cracks.model.coordinates`.

        The prior is a Poisson process on pairs of end points. Drawn on the coordinates' region and kept
        where `allowed` holds, it has the paper's density, intensity^n, on layouts that fit and do not cross.
        """
        measured, assumed, order, weight = self.measurements, self.assumptions, self.order, self.row_weight
        protocol, reference = measured.protocol, measured.reference
        sound = protocol.crack_free_voltage()
        readings = Readings(
            protocol,
            measured.voltage,
            sound if reference is None else reference,
            float(assumed.conductivity or 1),
            weight,
            order,
            assumed.kind,
        )
        is_free = assumed.cracks is None
        # A real body, which comes with a reference, tends to take all the cracks that it may.
        slots = min(FIRST_SLOTS, assumed.cap) if is_free and reference is None else assumed.cap
        return Model(
            likelihood.log_likelihood,
            component=dict.fromkeys(NAMES, "normal(0, 1)"),
            count=f"poisson({assumed.intensity * VOLUME})" if is_free else slots,
            max_count=slots if is_free else None,
            widen_to=assumed.cap if is_free else None,
            shared=shared_priors(measured, assumed),
            data=readings,
            residuals=likelihood.residuals,
            allowed=likelihood.allowed,
            moves=(moves.translate, moves.rotate, *[moves.break_or_join] * is_free, moves.redraw_variance),
            suggest=suggest_cracks,
            log_likelihood_offset=-weight * len(measured) * np.log(2 * np.pi) / 2,
            # For each slot: its share of the matrix and of the rows, and its couplings to the electrodes.
            work=16 * slots * order**2
            + 4 * order * len(protocol.patterns)
            + 2 * len(measured) // max(slots, 1),
        )


def shared_priors(measured: Measurements, assumed: Assumptions) -> dict[str, priors.Prior]:
    """Vague priors on the data's own scale, so that units do not matter."""
    has_reference = measured.reference is not None
    sound = measured.protocol.crack_free_voltage()
    plain = measured.voltage if measured.reference is None else measured.reference
    if not (measured.voltage.any() and plain.any() and sound.any()):
        raise InputError(
            f"{measured.name}: the voltages, or those without cracks, are all 0; check the rows."
        )
    square = np.mean(measured.voltage**2)
    shared = {
        "noise_variance": assumed.variance_prior or f"loguniform({1e-9 * square:.6g}, {4 * square:.6g})"
    }
    if assumed.conductivity is None:
        # A reference fixes it but for the electrodes' width. Without one, cracks raise the voltages too.
        guess = np.linalg.norm(sound) / np.linalg.norm(plain)
        shared["conductivity"] = f"lognormal({np.log(guess):.6g}, {0.1 if has_reference else 0.5})"
    return shared | (REFERENCE_PRIORS if has_reference else {})


def suggest_cracks(
    rng: np.random.Generator, size: int, residuals: np.ndarray, readings: Readings
) -> dict[str, np.ndarray]:
    """Cracks where, and along which, a very short one would best explain the residuals."""
    protocol = readings.protocol
    centre = 0.96 * np.sqrt(rng.random(PROBES)) * np.exp(2j * np.pi * rng.random(PROBES))
    direction = np.exp(1j * np.pi * rng.random(PROBES))
    b = couplings(_ends(centre, 0.01 * direction), protocol.electrodes, 1, readings.kind)[:, 0].T
    effects = protocol.differences(np.einsum("ep,en->pn", protocol.patterns, b)[:, None] * b)
    current = protocol.current
    pull = np.einsum("r,rn->n", np.nan_to_num(residuals[: len(current)]) * current, effects)
    pull /= np.sqrt(np.einsum("r,rn,rn->n", current**2, effects, effects)) + 1e-300
    # Ranks spread evenly in their logarithm: mostly the best few, with an eye on the rest.
    chosen = np.argsort(-GAIN[readings.kind] * pull)[((PROBES / 4) ** rng.random(size)).astype(int) - 1]
    centre, direction = centre[chosen], direction[chosen]
    along = np.abs((centre / direction).real)
    room = np.sqrt(along**2 + 1 - np.abs(centre) ** 2) - along
    half = np.minimum(np.exp(rng.uniform(np.log(0.03), np.log(0.4), size)), 0.9 * room)
    return dict(zip(NAMES, to_latent(_ends(centre, half * direction)), strict=True))


def _ends(centre: np.ndarray, half: np.ndarray) -> np.ndarray:
    return np.stack([part for tip in (centre - half, centre + half) for part in (tip.real, tip.imag)])
