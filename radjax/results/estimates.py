"""Means, standard deviations and highest-density intervals, and how to print them."""

import math
from collections.abc import Sequence

import numpy as np

from radjax.results.chunks import CHUNK

CREDIBILITY = 0.95


def estimate(draws: np.ndarray) -> dict[str, float]:
    """The mean, the sd, and the shortest interval that holds 95% of the draws that are not NaN."""
    values = np.sort(draws, axis=None)
    values = values[: len(values) - np.count_nonzero(np.isnan(values))]  # NaN sorts last.
    if not len(values) or not np.isfinite(values[[0, -1]]).all():  # A derived quantity may be undefined.
        return dict.fromkeys(("mean", "sd", "low", "high"), math.nan)
    # ArviZ's `hdi` does the same, but importing it would add a third to the time of every command.
    inside = math.ceil(CREDIBILITY * len(values))
    start = np.argmin(values[inside - 1 :].astype(float) - values[: len(values) - inside + 1])
    low, high = values[start], values[start + inside - 1]
    mean = values.mean(dtype=float)
    squares = sum(
        np.square(values[first : first + CHUNK] - mean).sum() for first in range(0, len(values), CHUNK)
    )
    return {
        "mean": float(mean),
        "sd": math.sqrt(squares / len(values)),
        "low": float(low),
        "high": float(high),
    }


def describe(value: dict[str, float]) -> tuple[str, str]:
    """`mean ± sd` and `low to high`, to the digits that the sd supports."""
    decimals = max(1 - math.floor(math.log10(value["sd"] if value["sd"] > 0 else 1)), 0)
    rounded = [round(value[key], decimals) for key in ("mean", "sd", "low", "high")]
    # Beyond ten decimals, an exponent is easier to read than a row of zeros.
    mean, sd, low, high = (f"{x:z.{decimals}f}" if decimals <= 10 else f"{x:z}" for x in rounded)
    return f"{mean} ± {sd}", f"{low} to {high}"


def align(rows: Sequence[Sequence[str]]) -> list[str]:
    """Rows of cells as lines with aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
