"""Checks and timings of radjax, beside the baseline B. Run `python -m benchmarks --help`."""
