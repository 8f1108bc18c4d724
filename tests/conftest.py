import gc
import os
from pathlib import Path

import pytest

# Compiling is most of the tests' time, so workers and the commands that they start share one cache.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parent.parent / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
# Each core has a worker, so the threads of the linear algebra library would only spin against each other.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")
# Tracing makes millions of objects and few cycles.
gc.set_threshold(200_000)


@pytest.fixture(scope="session", autouse=True)
def warm_up():
    """Compile a program only when a run needs it. Gives the step that would compile them all beforehand."""
    from radjax.inference.samplers.guided_smc import GuidedSMC

    original = GuidedSMC.compile
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(GuidedSMC, "compile", lambda *given: None)
        yield original


@pytest.fixture
def compiling_ahead(warm_up, monkeypatch):
    monkeypatch.setattr("radjax.inference.samplers.guided_smc.GuidedSMC.compile", warm_up)
