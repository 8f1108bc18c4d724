"""A crack as four standard normal numbers, so that its end points are uniform in the disk.

End points would give every crack two names, and k cracks 2^k equal modes. These numbers name it once:

- `u` and `v` give its direction, half their angle, and its half-length r, which grows with their radius.
- `p` and `q` give its centre. The centres at which it fits in the disk form a lens; they pick a point
  uniformly in the ellipse round that lens, whose semi-axes are 1 − r along it and √(1 − r²) across.

Each r is drawn in proportion to its ellipse's area, so the map has a constant Jacobian: standard normal
numbers give end points that are uniform on a region of size `VOLUME`. That region holds all of
disk × disk, which is 91% of it. The functions take NumPy or JAX arrays.
"""

import numpy as np
from jaxtyping import Float
from scipy.special import betainc

from radjax.cracks.forward.galerkin import AnyArray
from radjax.model.quantiles import KNOTS, to_values
from radjax.runtime.arrays import fusion_barrier

NAMES = ("p", "q", "u", "v")
END_POINTS = ("x1", "y1", "x2", "y2")


def _longer_than(half: np.ndarray) -> np.ndarray:
    """∫ r (1 − r) √(1 − r²) dr from `half` to 1."""
    return (1 - half**2) ** 1.5 / 3 - np.pi / 16 * betainc(1.5, 1.5, 1 - half**2)


def _half_lengths() -> np.ndarray:
    """The half-length at each knot's radius of (u, v): the one with the same probability beyond it."""
    half = np.sin(np.linspace(0, np.pi / 2, 2**14)[:-8])
    radius = np.sqrt(2 * np.log(_longer_than(half[:1]) / _longer_than(half)))
    return np.sign(KNOTS) * np.interp(np.abs(KNOTS), radius, half)


VOLUME = float(8 * np.pi**2 * _longer_than(np.zeros(())))
_HALF_LENGTHS = _half_lengths()


def to_ends(latent: Float[AnyArray, "4 *batch"]) -> Float[AnyArray, "4 *batch"]:
    """x1, y1, x2, y2 from p, q, u, v."""
    xp = latent.__array_namespace__()
    p, q, u, v = latent
    radius, square = xp.sqrt(u**2 + v**2 + 1e-12), p**2 + q**2 + 1e-12
    half = to_values(xp.asarray(_HALF_LENGTHS), np.zeros(1, int), radius[None])[0]
    # Half the angle, by whichever formula does not cancel; either way along the crack will do.
    far, scale = radius + xp.abs(u), (2 * radius * (radius + xp.abs(u))) ** -0.5
    cos, sin = scale * xp.where(u > 0, far, v), scale * xp.where(u > 0, v, far)
    to_disk = xp.sqrt(-xp.expm1(-square / 2) / square)
    along = to_disk * (1 - half) * (p * cos + q * sin)
    across = to_disk * xp.sqrt(1 - half**2) * (q * cos - p * sin)
    along, across, half, cos, sin = fusion_barrier((along, across, half, cos, sin))
    tips = along - half, along + half
    return xp.stack([part for tip in tips for part in (tip * cos - across * sin, tip * sin + across * cos)])


def to_latent(ends: Float[AnyArray, "4 *batch"]) -> Float[AnyArray, "4 *batch"]:
    """The inverse of `to_ends`, whichever end comes first. Not finite for a crack that it cannot give."""
    xp = ends.__array_namespace__()
    x1, y1, x2, y2 = ends
    x, y, half = (x1 + x2) / 2, (y1 + y2) / 2, xp.hypot(x2 - x1, y2 - y1) / 2
    cos, sin = (x2 - x1) / (2 * half), (y2 - y1) / (2 * half)
    along, across = (x * cos + y * sin) / (1 - half), (y * cos - x * sin) / xp.sqrt(1 - half**2)
    square = along**2 + across**2 + 1e-12
    from_disk = xp.sqrt(-2 * xp.log1p(-square) / square)
    radius = xp.interp(half, xp.asarray(_HALF_LENGTHS), xp.asarray(KNOTS))
    p, q = from_disk * (along * cos - across * sin), from_disk * (along * sin + across * cos)
    return xp.stack([p, q, radius * (cos**2 - sin**2), radius * 2 * cos * sin])
