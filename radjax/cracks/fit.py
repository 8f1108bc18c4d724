"""The checks after a run: do thin cracks explain the voltages, and was the solver's order enough?"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc

from radjax.cracks.forward.protocol import Protocol
from radjax.cracks.model.coordinates import NAMES, to_ends
from radjax.cracks.model.likelihood import Readings
from radjax.cracks.order import Order, choose_order, host_voltage_change
from radjax.infer import best_fit
from radjax.model.model import Model
from radjax.results.result import Result

DRAWS, ALARM, HARMONICS = 8, 0.001, 6


class Draw(NamedTuple):
    """One draw of a run on `Problem.to_model`, on the host."""

    latent: np.ndarray  # 4 × crack
    shared: dict[str, float]

    @property
    def cracks(self) -> np.ndarray:
        return to_ends(self.latent).T

    def expected(self, readings: Readings) -> np.ndarray:
        change = host_voltage_change(self.cracks, readings.protocol, order=readings.order, kind=readings.kind)
        return readings.mean(change, self.shared)


def some_draws(result: Result) -> list[Draw]:
    """A few draws with the reported count, spread over the chains."""
    places = np.argwhere(result.draws["count"] == result.count)
    draws = []
    for place in map(tuple, places[np.linspace(0, len(places) - 1, DRAWS).astype(int)]):
        latent = np.array([result.draws[name][place] for name in NAMES], float)
        shared = {name: float(result.draws[name][place]) for name in result.shared}
        draws.append(Draw(latent[:, ~np.isnan(latent[0])], shared))
    return draws


def best_layout(model: Model) -> Draw:
    """The best layout that a search finds, with no sampling."""
    scene = best_fit(model)
    shared = {name: float(value) for name, value in scene.shared.items()}
    return Draw(np.array([scene.components[name] for name in NAMES]), shared)


def check_fit(readings: Readings, draws: list[Draw]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A verdict with its figures, and each row's expected voltage and standardised residual.

    The noise level is inferred, so the residuals' size proves nothing; their shape does. Anything
    left inside the body shows as a pattern that is smooth in the electrodes' angles, and noise does
    not. An F test compares the residuals within such patterns with the rest.
    """
    expected = np.array([draw.expected(readings) for draw in draws])
    sd = np.array([np.broadcast_to(readings.sd(draw.shared), expected.shape[1:]) for draw in draws])
    scores, rows = (readings.voltage - expected) / sd, expected.shape[1]
    axes, sizes, _ = np.linalg.svd(_smooth_patterns(readings.protocol) / sd.mean(0)[:, None], False)
    smooth = max(min(int(np.sum(sizes > 1e-6 * sizes[0])), rows // 2), 1)
    within, squares = ((scores @ axes[:, :smooth]) ** 2).sum(axis=1), (scores**2).sum(axis=1)
    rest = max(rows - smooth, 1)
    ratios = (within / smooth) / np.maximum((squares - within) / rest, 1e-12)
    p_value = float(fdtrc(smooth, rest, ratios).mean()) if rows > 1 else 1.0
    passed = p_value >= ALARM
    verdict = f"good (p = {p_value:.2g})"
    if not passed:
        verdict = (
            f"poor (p = {p_value:.2g}): thin cracks do not explain everything; "
            f"smooth patterns in the residuals are {np.sqrt(ratios.mean()):.1f} times the noise"
        )
    fit = {
        "verdict": verdict,
        "passed": passed,
        "p_value": p_value,
        "mean_square_residual": float(squares.mean() / rows),
        # Estimates rest on the smooth patterns. Where those hold more than their share, rows count for less.
        "row_weight": 1.0 if passed else float(min(np.mean(squares / rows / (within / smooth)), 1)),
        "structure_ratio": float(ratios.mean()),
        # The root of the sum of squares, in noise sds, that the smooth patterns hold beyond chance.
        "unexplained": 0.0 if passed else float(np.sqrt(np.mean(within * (1 - 1 / ratios)))),
    }
    return fit, {"expected": expected.mean(axis=0), "residual": scores.mean(axis=0)}


def needed_order(readings: Readings, draws: list[Draw], unexplained: float, highest: int) -> Order:
    """The order that the median of these draws needs, and its error as a share of the tolerance.

    The tolerance is a tenth of the noise's sd or, if more, of what the cracks leave unexplained anyway.
    """
    orders = []
    for draw in draws[::3]:
        gain = readings.mean(1.0, draw.shared)[0] - readings.mean(0.0, draw.shared)[0]
        tolerance = 0.1 * max(unexplained, 1) * float(np.mean(readings.sd(draw.shared))) / gain
        order, error = choose_order(
            draw.cracks, readings.protocol, tolerance, kind=readings.kind, highest=highest
        )
        orders.append(Order(order, error / tolerance))
    return sorted(orders)[len(orders) // 2]


def _smooth_patterns(protocol: Protocol) -> np.ndarray:
    """Row × pattern: the voltages from each reciprocal coupling between low harmonics round the edge."""
    x, y = protocol.electrodes
    waves = (x + 1j * y)[:, None] ** np.arange(1, min(HARMONICS, max(len(x) // 4, 1)) + 1)
    harmonics = np.hstack([waves.real, waves.imag])
    driven = protocol.patterns.T @ harmonics
    pairs = protocol.differences(driven[:, None, :, None] * harmonics[:, None])
    i, j = np.triu_indices(harmonics.shape[1])
    return protocol.current[:, None] * (pairs[:, i, j] + pairs[:, j, i])
