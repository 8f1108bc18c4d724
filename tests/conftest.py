import gc
import os
from pathlib import Path

# Compiling is most of the tests' time, so workers and the commands that they start share one cache.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parent.parent / ".jax_cache"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")
os.environ.setdefault("MPLBACKEND", "agg")
# Tracing makes millions of objects and few cycles.
gc.set_threshold(200_000)
