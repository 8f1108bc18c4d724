"""The digest of a user's inputs: equal for equal inputs in any process, and for no others."""

import functools
import os
import subprocess
import sys
import threading
import types
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from numpyro.distributions.transforms import AffineTransform
from scipy.interpolate import CubicSpline

import radjax
from radjax.runtime.fingerprints import OpaqueError, fingerprint


def scaled(k):
    return lambda x: k * x


def written(source, **scope):
    """The function `f` of a module that was typed in, as in a notebook."""
    exec(source, scope := {"__name__": "__main__", "jax": jax, **scope})
    return scope["f"]


def module(k):
    (made := types.ModuleType("helpers")).scale = scaled(k)
    return made


def long_array(k):
    return np.where(np.arange(5000) == 2500, k, 0.0)


@dataclass
class Gain:
    k: float

    def __call__(self, x):
        return self.k * x


class Slotted:
    __slots__ = ("k",)

    def __init__(self, k):
        self.k = k


class Pair(NamedTuple):
    k: float


def decorated(function):
    return functools.wraps(scaled)(lambda x: function(x))


def with_rule(k):
    function = jax.custom_jvp(scaled(1))
    function.defjvp(lambda x, tangent: (x[0], k * tangent[0]))
    return function


CLASS = "class C:\n  @property\n  def k(self): return {}\n  @staticmethod\n  def s(): return {}\nf = C()"
INPUTS = {
    "transform": lambda k: dist.TransformedDistribution(dist.Normal(), AffineTransform(0.0, k)),
    "truncated": lambda k: dist.TruncatedNormal(0.0, 1.0, low=k),
    "expanded": lambda k: dist.Normal().expand([k]),
    "gamma": lambda k: dist.Gamma(2.0, k),
    "closure": scaled,
    "jit": lambda k: jax.jit(scaled(k)),
    "jitted code": lambda k: jax.jit(written(f"def f(x): return {k} * x")),
    "vmap": lambda k: jax.vmap(scaled(k)),
    "vmap's axis": lambda k: jax.vmap(scaled(1), in_axes=k),
    "grad": lambda k: jax.grad(scaled(k)),
    "remat": lambda k: jax.checkpoint(scaled(k)),
    "custom rule": with_rule,
    "vectorized": lambda k: np.vectorize(scaled(k)),
    "cached": lambda k: functools.cache(scaled(k)),
    "decorated": lambda k: decorated(scaled(k)),
    "partial": lambda k: functools.partial(jnp.multiply, k),
    "JAX's partial": lambda k: jax.tree_util.Partial(scaled(k)),
    "library function": lambda k: [jnp.sin, jnp.cos][k - 1],
    "ufunc": lambda k: [np.sin, np.cos][k - 1],
    "default": lambda k: lambda x, k=k: k * x,
    "keyword default": lambda k: lambda x, *, k=k: k * x,
    "callable": Gain,
    "method": lambda k: Gain(k).__call__,
    "property": lambda k: written(CLASS.format(k, 0)),
    "static method": lambda k: written(CLASS.format(0, k)),
    "slots": Slotted,
    "named tuple": Pair,
    "global": lambda k: written("def f(x): return [K * x for _ in range(2)]", K=k),
    "helper": lambda k: written(f"def g(x): return {k} * f(x)\ndef f(x): return g(x)"),
    "module": lambda k: written("def f(x): return helpers.scale(x)", helpers=module(k)),
    "list": lambda k: scaled([0, k]),
    "deep": lambda k: functools.reduce(lambda inner, _: [inner], range(30), k),
    "array": long_array,
    "JAX array": lambda k: jnp.asarray(long_array(k)),
    "mask": lambda k: np.ma.masked_equal([1, 2], k),
    "key": jax.random.key,
    "generator": np.random.default_rng,
    "spline": lambda k: CubicSpline([0, 1], [0, k]),
    "table": lambda k: pd.DataFrame({"y": long_array(k), "label": "a"}),
    "table's index": lambda k: pd.DataFrame({"y": [1.0]}, index=[k]),
    "dates": lambda k: pd.Series(pd.to_datetime([k], unit="s", utc=True)),
    "coordinates": lambda k: xr.DataArray([1.0], {"t": [k]}),
    "survey": lambda k: radjax.Survey([0, 1], [0, 1], [k, 5], 1),
    "model": lambda k: radjax.Model(jax.jit(scaled(k)), component={"x": dist.Normal()}, count=1),
}


@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
def test_inputs_are_told_apart_by_their_contents(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


@pytest.mark.slow
def test_another_process_has_the_same_digests():
    code = "from test_fingerprints import *; print(*(fingerprint(make(1)) for make in INPUTS.values()))"
    run = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, capture_output=True)
    found = dict(zip(INPUTS, run.stdout.decode().split(), strict=True))
    assert found == {name: fingerprint(make(1)) for name, make in INPUTS.items()}


def test_a_file_that_a_function_names_is_part_of_it(tmp_path):
    (path := tmp_path / "response.txt").write_text("1")
    readers = written(f"def f(): return open({str(path)!r}).read()"), lambda: path.read_text()
    before = list(map(fingerprint, readers))
    path.write_text("2")
    assert not set(before) & set(map(fingerprint, readers))


def test_a_log_is_no_input_unless_it_is_read():
    log = []

    def logs(x):
        log.append(x)

    def reads(x):
        log.append(x)
        return len(log)

    before = fingerprint(logs), fingerprint(reads)
    log.append(0)
    assert (fingerprint(logs) == before[0], fingerprint(reads) == before[1]) == (True, False)


def test_a_sweep_runs_again_what_it_cannot_recognise(tmp_path):
    def sweep(k):
        numbers, lock = (k for _ in range(9)), threading.Lock()

        def job(a):
            with lock:
                return {"y": a * next(numbers)}

        with pytest.raises(OpaqueError):
            fingerprint(job)
        return radjax.sweep(job, vary={"a": [1, 2]}, checkpoint=tmp_path / "cells.json")["y"].values.tolist()

    assert (sweep(1), sweep(3)) == ([1, 2], [3, 6])


def test_a_resumed_sweep_gives_each_cell_its_own_figures(tmp_path):
    def job(prior, curve):
        return {"y": float(curve(prior.icdf(0.841345)))}

    def sweep(*scales):
        vary = {
            "prior": {str(k): INPUTS["transform"](k) for k in scales},
            "curve": {str(k): INPUTS["jit"](k) for k in scales},
        }
        return radjax.sweep(job, vary=vary, checkpoint=tmp_path / "cells.json")["y"]

    sweep(1, 2)
    np.testing.assert_allclose(sweep(1, 2, 5), np.outer([1, 2, 5], [1, 2, 5]), rtol=1e-4)


def test_a_function_is_known_by_the_folders_and_variables_that_it_reads(tmp_path, monkeypatch):
    function = written("def f(): return (d / 'k').read_text() + os.environ['GAIN']", d=tmp_path, os=os)
    digests = set()
    for text, gain in ("11", "21", "22"):
        (tmp_path / "k").write_text(text)
        monkeypatch.setenv("GAIN", gain)
        digests.add(fingerprint(function))
    assert len(digests) == 3
    with pytest.raises(OpaqueError):
        fingerprint(written("def f(name): return globals()[name]"))
