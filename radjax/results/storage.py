"""A result as an ArviZ tree, and that tree as a file: its arrays, and all else as one JSON attribute."""

import json
from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from radjax.results.netcdf import write_tree
from radjax.results.posterior import Posterior, Record
from radjax.runtime.files import require_format

FORMAT_VERSION = 2
GROUPS = {"draws": "posterior", "observed": "observed_data", "traces": "traces"}


def to_tree(result: Posterior, slots: int | None = None) -> xr.DataTree:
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


def save(result: Posterior, path: str | PathLike) -> None:
    tree, record = to_tree(result), result.problem_record()
    facts = {field.name: getattr(result, field.name) for field in fields(result) if field.name not in GROUPS}
    tree["problem"] = _dataset(record.arrays, "row")
    tree.attrs = {
        "radjax_format": FORMAT_VERSION,
        "radjax_kind": result.noun,
        "radjax_result": json.dumps(facts | {"problem": record.facts}, default=lambda array: array.tolist()),
    }
    write_tree(tree, path)


def from_tree(
    tree: xr.DataTree, path: str | PathLike, kinds: Mapping[str, type[Posterior]], response: Any
) -> Posterior:
    """A saved result, as the class that `kinds` gives for its noun."""

    def arrays(group: str) -> dict[str, np.ndarray]:
        return {str(key): array.to_numpy() for key, array in tree[group].data_vars.items()}

    version = int(tree.attrs["radjax_format"])
    require_format(path, version, FORMAT_VERSION)
    facts = json.loads(tree.attrs["radjax_result"]) | {name: arrays(group) for name, group in GROUPS.items()}
    facts["count_probabilities"] = np.array(facts["count_probabilities"])
    record = None if version == 1 else Record(facts.pop("problem"), arrays("problem"))
    return kinds[tree.attrs["radjax_kind"]](**facts).with_saved_problem(record, response)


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
