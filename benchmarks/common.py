"""What the benchmarks share: a row of the report, a stopwatch, and where the data are."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from radjax.results.plots import save_figure

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"
SHARED = (
    ROOT.parent / "shared" / "data"
)  # Measured by others; benchmarks that need it say so when it is absent.


class Row(NamedTuple):
    name: str
    measured: str
    target: str = ""
    met: bool | None = None


def save_picture(figure: Figure, name: str) -> Row:
    """Write a picture to `build/`, from where it can be copied into the manual."""
    save_figure(figure, ROOT / "build" / name)
    return Row("picture", f"build/{name}")


def warm_seconds(job: Callable[[int], object], repeats: int = 5) -> float:
    """The median time of `job(seed)`, after one call that compiles."""
    job(0)
    seconds = []
    for seed in range(1, repeats + 1):
        start = time.perf_counter()
        job(seed)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def timed(name: str, seconds: float, b: float, most: float | None = None) -> Row:
    """A row for a time, with its target as a multiple of B."""

    def in_b(multiple: float) -> str:
        return f"B/{1 / multiple:.3g}" if multiple < 0.7 else f"{multiple:.2g} B"

    measured = f"{seconds:.3g} s = {in_b(seconds / b)}"
    return Row(name, measured) if most is None else Row(name, measured, in_b(most), seconds <= most * b)


def absent(name: str) -> Row:
    return Row(name, "skipped: its data are not in ../shared/data")
