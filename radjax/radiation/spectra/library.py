"""The user's changes to the library of nuclides."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from radjax.errors import InputError
from radjax.radiation.spectra import files
from radjax.radiation.spectra.nuclides import (
    BUILT_IN,
    HIGHEST_KEV,
    LOWEST_KEV,
    NATURAL,
    UNKNOWN,
    Nuclide,
    spelled,
)

type Changes = Mapping[str, Nuclide | None]

MOST_CHANGES = 50


def read_changes(library: Mapping[str, Any]) -> Changes:
    """The keyword `library` as plain numbers, with its files read. See `radjax.locate`."""
    if not isinstance(library, Mapping) or len(library) > MOST_CHANGES:
        raise InputError(f"`library` cannot be used; give {MOST_CHANGES} nuclides at most, by name.")
    changes: dict[str, Nuclide | None] = {}
    for given, entry in library.items():
        name = spelled(given, BUILT_IN) or str(given).strip()
        if name.casefold() in (NATURAL, UNKNOWN, ""):
            raise InputError(f"`library` cannot change {given!r}; choose another name.")
        if entry is None or (isinstance(entry, str) and not entry):
            if name not in BUILT_IN:
                raise InputError(f"`library` cannot take out {given!r}; it has {', '.join(BUILT_IN)}.")
            changes[name] = None
        elif isinstance(entry, Nuclide):
            changes[name] = entry
        else:
            changes[name] = (
                _measured(entry) if isinstance(entry, str | os.PathLike) else _of_lines(name, entry)
            )
    return changes


def changed(changes: Changes | None) -> dict[str, Nuclide]:
    """The built-in library with these changes."""
    return {name: own for name, own in {**BUILT_IN, **(changes or {})}.items() if own is not None}


def _of_lines(name: str, entry: Any) -> Nuclide:
    try:
        lines = tuple((float(kev), float(photons)) for kev, photons in dict(entry).items())
    except TypeError, ValueError:
        lines = ()
    if not (lines and all(LOWEST_KEV <= kev <= HIGHEST_KEV and 0 < photons <= 3 for kev, photons in lines)):
        raise InputError(
            f"`library` cannot use the lines of {name}; give energies from {LOWEST_KEV} to {HIGHEST_KEV} "
            "keV, each with its photons per decay, as a fraction and not in percent."
        )
    return Nuclide(lines)


def _measured(path: str | os.PathLike) -> Nuclide:
    """The file's spectra added up, less the background if it holds one."""
    own, background = files.read_spectra(os.fspath(path))
    counts = own.counts.sum(axis=0)
    if background is not None and background.windows == own.windows:
        counts = counts - background.counts.sum(axis=0) * own.seconds.sum() / background.seconds.sum()
    if counts.sum() < 100:
        raise InputError(f"{path}: has under 100 counts above its background; measure the source for longer.")
    return Nuclide((), own.windows, tuple(np.maximum(counts, 0).tolist()))
