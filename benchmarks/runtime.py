"""What each compiler trick in `radjax/runtime/` gains: the same work, timed with the plain form."""

import json
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.common import ROOT, Row

# By trick: the statement that puts the plain form in its place, before anything else has imported it.
PLAIN = {
    "`fusion_barrier`": "arrays.fusion_barrier = lambda tree: tree",
    "`total`, a sum as a product": "arrays.total = lambda array: array.sum(0)",
    "`take_rows`, a chain of selects": "arrays.MOST_CHAINED = 0",
    "`least_row`": "arrays.least_row = lambda array: array.argmin(0).astype('int32')",
    "`quick_log`": "arrays.quick_log = jax.numpy.log",
    "`solve_positive`": "arrays.solve_positive = jax.numpy.linalg.solve",
    "`to_device`": "arrays.to_device = jax.device_put",
    "`normal_quantile`": "numbers().normal_quantile = lambda u: 2**0.5 * jax.lax.erf_inv(2 * u - 1)",
    "Philox": "numbers().as_key = lambda words: jax.random.wrap_key_data(words, impl='threefry2x32')",
}
CHILD = """
import importlib, jax, radjax
from radjax.runtime import arrays
numbers = lambda: importlib.import_module("radjax.runtime.random_numbers")
{}
from benchmarks.common import ROOT, warm_seconds
from tests.cases import DATA, THREE_FREE
jobs = [(DATA / "three_sources_16s.csv", THREE_FREE, 41)]
jobs += [(ROOT / "radjax/examples/survey.csv", dict(particles=4096), 9)]
print([warm_seconds(lambda seed: radjax.locate(file, seed=seed, **given), n) for file, given, n in jobs])
"""


def seconds(change: str) -> list[float]:
    return json.loads(subprocess.check_output([sys.executable, "-c", CHILD.format(change)], cwd=ROOT))


def timings(b: float) -> Iterator[Row]:
    weighted, tempered = seconds("")
    yield Row("with all tricks: weighted draws; tempering", f"{weighted:.3f} s; {tempered:.2f} s")
    for name, change in PLAIN.items():
        first, second = seconds(change)
        yield Row(f"without {name}", f"{first / weighted:.2f} ×; {second / tempered:.2f} ×")
