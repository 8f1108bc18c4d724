"""The small linear system that stands for straight cracks in a unit disk.

An insulating crack is a streamline. To make it one, spread vortices along it, with the density
Σ cₙ Tₙ(t) / √(1 − t²) for n = 1…order, where t runs from −1 to 1 and Tₙ is a Chebyshev polynomial. The
square root is the true singularity at the tips, so the series converges geometrically. Each vortex has
an image at 1/z̄ that keeps current from crossing the circle, so the circle needs no unknowns. Asking the
stream function along every crack to have no part in those polynomials gives

    S c = B j,        and the electrodes' potentials change by    ±(4/π) Bᵀ S⁻¹ B j,

for currents j into the electrodes. S is `system` and B is `couplings`. S is
symmetric, which is reciprocity. A conducting crack is the dual problem: it is an equipotential, carries
charges in place of vortices, and takes the minus sign.

The functions here take NumPy or JAX arrays, so the host can use them in float64 and compile nothing.
`ends` stacks x1, y1, x2 and y2. A crack of zero length has no effect.
"""

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from radjax.runtime.arrays import fusion_barrier, quick_log

Kind = Literal["insulating", "conducting"]
GAIN: dict[Kind, float] = {"insulating": 4 / np.pi, "conducting": -4 / np.pi}
type AnyArray = Any  # NumPy's or JAX's: a result is of the same library as the arguments.


def contract(subscripts: str, *operands: AnyArray) -> AnyArray:
    """`einsum` in the operands' own library, never in a GPU's reduced precision."""
    if all(isinstance(operand, np.ndarray) for operand in operands):
        return np.einsum(subscripts, *operands, optimize=True)
    return jnp.einsum(subscripts, *operands, precision="highest")


def couplings(
    ends: Float[AnyArray, "4 slot"], electrodes: Float[AnyArray, "2 electrode"], order: int, kind: Kind
) -> Float[AnyArray, "slot order electrode"]:
    """B: how strongly each electrode drives, and senses, each term of each crack.

    The map g = s − √(s² − 1), with s = (2z − a − b) / (b − a), takes the outside of the crack from a to b
    to the unit disk. Term n has the field gⁿ / √n; an insulating crack shows its imaginary part on the
    circle, and a conducting one its real part. In elliptic coordinates g = exp(−μ − iν), which needs
    neither complex numbers nor a branch cut.
    """
    xp = ends.__array_namespace__()
    x1, y1, x2, y2 = ends[:, :, None, None]
    x, y = electrodes
    half_x, half_y = (x2 - x1) / 2, (y2 - y1) / 2
    from_x, from_y = x - x1 - half_x, y - y1 - half_y
    # The semi-axes of the ellipse through the electrode that has the crack's tips as its foci.
    major = (xp.sqrt((x - x1) ** 2 + (y - y1) ** 2) + xp.sqrt((x - x2) ** 2 + (y - y2) ** 2)) / 2
    minor = xp.sqrt(xp.maximum(major**2 - (half_x**2 + half_y**2), 1e-7))
    real = (from_x * half_x + from_y * half_y) / (major * (major + minor))
    imag = (from_x * half_y - from_y * half_x) / (minor * (major + minor))

    # All powers at once by repeated squaring, so the traced program grows only as log(order).
    power_real, power_imag = real, imag
    for bit in range((order - 1).bit_length()):
        used = (np.arange(order)[:, None] >> bit) % 2 == 1
        a, b = xp.where(used, real, 1), xp.where(used, imag, 0)
        power_real, power_imag = power_real * a - power_imag * b, power_real * b + power_imag * a
        real, imag = real**2 - imag**2, 2 * real * imag
    scale = np.arange(1, order + 1, dtype=ends.dtype)[:, None] ** -0.5
    return scale * (power_imag if kind == "insulating" else power_real)


def interactions(
    ends: Float[AnyArray, "4 pair lane"],
    others: Float[AnyArray, "4 pair lane"],
    same: Bool[np.ndarray, " pair"],
    order: int,
    kind: Kind,
) -> Float[AnyArray, "order order pair lane"]:
    """Blocks of S − I: what the terms of one crack, and their images, induce in those of another.

    An entry is a double integral of the disk's Green's function, −log|z − w| ± log|1 − z w̄|, taken by
    Gauss-Chebyshev quadrature. Where the two are the `same` crack the first logarithm gives exactly the
    identity, and is left out. Each lane is a separate layout of cracks.
    """
    xp = ends.__array_namespace__()
    count = order + 2
    angle = (np.arange(count, dtype=ends.dtype)[:, None] + 0.5) * np.pi / count
    n = np.arange(1, order + 1, dtype=ends.dtype)
    weights = np.sqrt(n) * np.cos(n * angle) / count

    def nodes(ends: AnyArray) -> tuple[AnyArray, ...]:
        x1, y1, x2, y2 = ends.reshape(4, -1)
        along = (1 + np.cos(angle)) / 2
        x, y = x1 + along * (x2 - x1), y1 + along * (y2 - y1)
        # A node stands for a stretch of crack, whose field levels off within 1/2π of its length.
        core = ((x2 - x1) ** 2 + (y2 - y1) ** 2) * (np.sin(angle) / (4 * count)) ** 2 + 1e-12
        return fusion_barrier((x, y, 1 - x**2 - y**2, core))

    x, y, depth, core = (part[:, None] for part in nodes(ends))
    u, v, other_depth, other_core = nodes(others)
    direct, floor = (x - u) ** 2 + (y - v) ** 2, (core + other_core) / 2
    image = xp.maximum(direct + depth * other_depth, floor)
    direct = xp.where(np.repeat(same, ends.shape[2]), 1, xp.maximum(direct, floor))
    log = np.log if xp is np else quick_log
    green = log(image / direct) if kind == "insulating" else -log(image * direct)
    # Repeating the weights makes this a batch of plain products, which transposes nothing.
    halfway = contract("abn,abl->anl", np.broadcast_to(weights, (count, count, order)), green)
    return contract("am,anl->mnl", weights, halfway).reshape(order, order, *ends.shape[1:])


def system(
    ends: Float[AnyArray, "4 slot lane"], order: int, kind: Kind
) -> Float[AnyArray, "slot*order slot*order lane"]:
    """S, computed above the diagonal and mirrored below it."""
    slots = ends.shape[1]
    i, j = np.triu_indices(slots)
    blocks = interactions(ends[:, i], ends[:, j], i == j, order, kind)
    m, n, pair = np.indices(blocks.shape[:3])
    rows, columns = i[pair] * order + m, j[pair] * order + n
    entry = np.empty((slots * order, slots * order), dtype=np.int32)
    entry[rows, columns] = entry[columns, rows] = np.arange(pair.size).reshape(pair.shape)
    return blocks.reshape(pair.size, -1)[entry] + np.eye(len(entry), dtype=ends.dtype)[..., None]
