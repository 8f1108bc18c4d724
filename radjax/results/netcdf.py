"""radjax's saved files: netCDF with a format version. They hold arrays and text, and never code."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

import xarray as xr

from radjax.errors import InputError
from radjax.runtime.files import replacing

CHUNK_NUMBERS = 2**16


def write_tree(tree: xr.DataTree, path: str | PathLike) -> None:
    """Every array of numbers gets a checksum, so that a damaged one is refused and not misread."""
    encoding = {
        node.path: {
            name: {"fletcher32": True, "chunksizes": _chunk_shape(array.shape)}
            for name, array in node.to_dataset(inherit=False).variables.items()
            if array.dtype.kind in "iuf" and array.ndim and array.size
        }
        for node in tree.subtree
    }
    # HDF5 crashes the process after a write that fails, so it never touches the disk.
    contents = tree.to_netcdf(engine="h5netcdf", encoding=encoding)
    with replacing(path) as temporary:
        temporary.write_bytes(contents)


def _chunk_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Whole rows, which are copied at once. HDF5's own choice would gather the numbers one by one."""
    lengths, room = [], CHUNK_NUMBERS
    for length in reversed(shape):
        lengths.append(min(length, room))
        room = max(room // length, 1)
    return tuple(reversed(lengths))


@contextmanager
def opened(path: str | PathLike) -> Iterator[xr.DataTree]:
    """The file's tree. Whatever the block then finds missing or malformed is refused by the file's name."""
    try:
        with xr.open_datatree(
            path, engine="h5netcdf", decode_times=False, decode_timedelta=False, phony_dims="sort"
        ) as tree:
            yield tree
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the name.") from None
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"{path}: truncated, damaged or not a radjax result; give a file that radjax saved."
        ) from error
