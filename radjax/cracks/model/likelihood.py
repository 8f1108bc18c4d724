"""The voltages that a scene predicts, and Gaussian noise round them.

    without a reference:  mean = (sound disk + cracks' change) / conductivity,      variance = σ²
    with one:             mean = drift · (reference + change / conductivity),       σ² + (ε · reference)²

σ² is `noise_variance` and ε is `model_error`. The first line is the model of Andersen et al. (2001).
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from radjax.cracks import geometry
from radjax.cracks.forward.galerkin import AnyArray, Kind
from radjax.cracks.forward.protocol import Protocol
from radjax.cracks.model.coordinates import NAMES, to_ends
from radjax.cracks.solver import voltage_change
from radjax.model.model import Scene, working_residual
from radjax.runtime.arrays import fusion_barrier


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Readings:
    """What the likelihood is given."""

    protocol: Protocol
    voltage: Float[AnyArray, " row"]
    sound: Float[AnyArray, " row"]  # The reference, or else a sound disk of unit conductivity.
    conductivity: float  # Unless the scene has its own.
    weight: float  # What a row counts for: less than 1 where the rows' errors are not independent.
    order: int = field(metadata={"static": True})
    kind: Kind = field(metadata={"static": True})

    def mean(self, change: AnyArray, shared: dict[str, AnyArray]) -> Float[AnyArray, " row"]:
        resistivity = 1 / shared.get("conductivity", self.conductivity)
        if "drift" in shared:
            return shared["drift"] * (self.sound + resistivity * change)
        return resistivity * (self.sound + change)

    def variances(self, shared: dict[str, AnyArray]) -> list[tuple[AnyArray, AnyArray]]:
        """The parts of each row's variance, as a shared factor and the rows' weights."""
        parts = [(shared["noise_variance"], 1.0)]
        return parts + ([(shared["model_error"] ** 2, self.sound**2)] if "model_error" in shared else [])

    def sd(self, shared: dict[str, AnyArray]) -> AnyArray:
        """One number, or one for each row."""
        return sum(factor * weights for factor, weights in self.variances(shared)) ** 0.5


def log_likelihood(scene: Scene, readings: Readings) -> Float[Array, ""]:
    """Less the constant log(2π) / 2 of each row."""
    sd = readings.sd(scene.shared)
    z = misfit(scene, readings) * (1 / sd)
    return -readings.weight * (jnp.dot(z, z, precision="highest") / 2 + len(z) * jnp.log(sd).mean())


def residuals(scene: Scene, readings: Readings) -> Float[Array, " residual"]:
    """The rows' standardised misfits, then one working residual for each part of the variance."""
    sd = jax.lax.stop_gradient(readings.sd(scene.shared))
    z, working = misfit(scene, readings) / sd, []
    for factor, weights in readings.variances(scene.shared):
        share = jnp.broadcast_to(factor * weights / sd**2, z.shape) + 1e-9
        excess = jnp.maximum((share * z**2).sum() / share.sum(), 1e-6) - 1
        # This curvature is Fisher's at the mode, and from far off takes a variance there in one step.
        stretch = jnp.where(jnp.abs(excess) < 1e-3, 1, excess / jnp.log1p(excess))
        working.append(
            working_residual(jnp.log(factor), share.sum() * excess / 2, stretch * (share**2).sum() / 2)
        )
    return readings.weight**0.5 * jnp.concatenate([z, jnp.stack(working)])


def allowed(scene: Scene, _: Readings) -> Bool[Array, ""]:
    """Whether the cracks lie inside the disk and do not cross."""
    x1, y1, x2, y2 = _ends(scene)
    return geometry.allowed(x1, y1, x2, y2, scene.live)


def _ends(scene: Scene) -> Float[Array, "4 slot"]:
    return fusion_barrier(to_ends(jnp.stack([scene.components[name] for name in NAMES])))


def misfit(scene: Scene, readings: Readings) -> Float[Array, " row"]:
    """Measured less predicted."""
    x1, y1, x2, y2 = _ends(scene)
    change = voltage_change(
        x1, y1, x2, y2, scene.live, readings.protocol, order=readings.order, kind=readings.kind
    )
    return readings.voltage - readings.mean(change, scene.shared)
