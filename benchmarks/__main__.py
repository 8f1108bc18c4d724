"""Check and time radjax on whatever device JAX finds, and print a Markdown table."""

import argparse
import platform
from importlib import import_module

import jax

from benchmarks import baseline
from benchmarks.common import warm_seconds
from radjax.runtime.devices import describe_devices

SUITES = [
    "main_job",
    "defaults",
    "paper_methods",
    "classics",
    "cracks",
    "field",
    "safety",
    "spectra",
    "large",
    "batches",
    "sweeps",
    "planning",
    "runtime",
    "peers",
    "entry_points",
    "calibration",
    "default_calibration",
    "classics_numpyro",
    "fuzz",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suites",
        nargs="*",
        metavar="SUITE",
        help=f"any of {', '.join([*SUITES, 'gpu'])}; by default all but gpu",
    )
    parser.add_argument("--only", choices=["checks", "timings"])
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, "gpu"}:
        parser.error(f"no suite named {', '.join(unknown)}")

    b = warm_seconds(baseline.log_evidence, 3) if arguments.only != "checks" else None
    print(
        f"{describe_devices()}, Python {platform.python_version()}, JAX {jax.__version__}"
        + (f", B = {b:.2f} s" if b else "")
    )
    print("\n| What | Measured | Target | Met |\n|---|---|---|---|")
    missed = False
    for name in arguments.suites or SUITES:
        suite = import_module(f"benchmarks.{name}")
        for part, inputs in (("checks", []), ("timings", [b])):
            for row in (
                getattr(suite, part)(*inputs)
                if hasattr(suite, part) and arguments.only in (None, part)
                else ()
            ):
                verdict = "" if row.met is None else "yes" if row.met else "**no**"
                print(f"| {row.name} | {row.measured} | {row.target} | {verdict} |", flush=True)
                missed |= verdict == "**no**"
    raise SystemExit(missed)


main()
