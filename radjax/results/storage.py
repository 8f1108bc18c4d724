"""A result as an ArviZ tree, and that tree as a versioned netCDF file.

The file holds arrays and one JSON attribute, so opening it runs no code from it.
"""

import json
from collections.abc import Mapping
from dataclasses import fields
from os import PathLike

import numpy as np
import xarray as xr

from radjax.errors import InputError
from radjax.files import replacing
from radjax.results.result import Result

FORMAT_VERSION = 1
GROUPS = {"draws": "posterior", "observed": "observed_data", "traces": "traces"}


def to_tree(result: Result, slots: int | None = None) -> xr.DataTree:
    """The result's arrays by group, with the first `slots` slots of each draw."""
    posterior = {}
    for name, draws in result.draws.items():
        if name not in result.parameters:
            posterior[name] = ["chain", "draw", *(f"{name}_{axis}" for axis in range(draws.ndim - 2))], draws
        elif slots != 0:
            posterior[name] = ["chain", "draw", result.noun], draws[..., :slots]
    dataset = xr.Dataset(posterior)
    dataset = dataset.assign_coords(
        {axis: np.arange(size) + (axis == result.noun) for axis, size in dataset.sizes.items()}
    )
    for name in result.units.keys() & posterior.keys():
        dataset[name].attrs["units"] = result.units[name]
    return xr.DataTree.from_dict(
        {
            "posterior": dataset,
            "observed_data": _dataset(result.observed, "row"),
            "traces": _dataset(result.traces, "step"),
        }
    )


def save(result: Result, path: str | PathLike) -> None:
    tree = to_tree(result)
    facts = {field.name: getattr(result, field.name) for field in fields(result) if field.name not in GROUPS}
    facts["count_probabilities"] = result.count_probabilities.tolist()
    tree.attrs = {
        "radjax_format": FORMAT_VERSION,
        "radjax_kind": result.noun,
        "radjax_result": json.dumps(facts),
    }
    with replacing(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf")


def load(path: str | PathLike, kinds: Mapping[str, type[Result]]) -> Result:
    """Open a saved result as the class that `kinds` gives for its noun."""
    try:
        with xr.open_datatree(
            path, engine="h5netcdf", decode_times=False, decode_timedelta=False, phony_dims="sort"
        ) as tree:
            version = int(tree.attrs["radjax_format"])
            if version > FORMAT_VERSION:
                raise InputError(f"{path}: format {version} is newer than this radjax reads; upgrade radjax.")
            facts = json.loads(tree.attrs["radjax_result"])
            facts["count_probabilities"] = np.array(facts["count_probabilities"])
            for name, group in GROUPS.items():
                facts[name] = {key: array.to_numpy() for key, array in tree[group].data_vars.items()}
            return kinds[tree.attrs["radjax_kind"]](**facts)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the name.") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"{path}: truncated, damaged or not a radjax result; give a file that radjax saved."
        ) from error


def _dataset(arrays: Mapping[str, np.ndarray], axis: str) -> xr.Dataset:
    """Arrays that share the first one's length share its axis; the others get axes of their own."""
    length = next((len(array) for array in arrays.values()), 0)
    return xr.Dataset(
        {
            name: (
                [axis if (i, size) == (0, length) else f"{name}_{i}" for i, size in enumerate(array.shape)],
                array,
            )
            for name, array in arrays.items()
        }
    )
