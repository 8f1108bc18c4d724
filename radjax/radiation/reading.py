"""Reads a survey from a file or a DataFrame."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from radjax.radiation.survey import Frame, Survey
from radjax.tables import read_table


def read_survey(
    source: Any,
    *,
    column: Mapping[str, str] | None = None,
    exposure: float | None = None,
    calibration: float | None = None,
    dose_unit: str | None = None,
    detector: str | None = None,
    positions: bool = True,
) -> Survey:
    if isinstance(source, Survey):
        return source
    optional = ("z", "efficiency", "background_rate", "time")
    table = read_table(source, dict.fromkeys(("x", "y", "lat", "lon", "counts", "exposure", *optional), ()))
    frame = None
    if not positions:
        x = y = np.zeros(len(table))
    elif "lat" in table:
        frame = Frame.around(table.numbers("lat"), table.numbers("lon"))
        x, y = frame.to_metres(table.numbers("lat"), table.numbers("lon"))
    else:
        x, y = table.numbers("x"), table.numbers("y")
    more: dict[str, Any] = {name: table.numbers(name) for name in optional if name in table}
    if "detector" in table:
        more["detector"] = table.text("detector")
    counts, seconds = table.numbers("counts"), table.numbers("exposure")
    return Survey(x, y, counts, seconds, frame=frame, name=table.name, **more)
