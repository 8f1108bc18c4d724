"""Finds the data that others measured, which lives beside the repository and never in it."""

from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
DATA = Path(__file__).resolve().parent / "data"


def shared(name):
    """The path of a shared file; skips the calling test when it is absent."""
    path = SHARED / name
    if not path.exists():
        pytest.skip(f"{name} was measured by others and is not in ../shared/data")
    return path
