"""Each reader on damaged files, for ten minutes of processor time: a result or a clear error, and no hang."""

import faulthandler
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.common import Row
from tests.fuzzing import READERS, is_read

HANG_S = 10  # Of processor time for one file, after which the run ends with its place.


def checks(readers: tuple[Callable, ...] = READERS, seconds: float = 600) -> Iterator[Row]:
    faulthandler.register(signal.SIGVTALRM, chain=True)
    for reader in readers:
        start, seed, read, faults = time.process_time(), 0, 0, 0
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("error")
            while time.process_time() < start + seconds:
                signal.setitimer(signal.ITIMER_VIRTUAL, HANG_S)
                try:
                    read += is_read(reader, seed, Path(folder))
                except Exception:
                    faults += 1
                    print(f"{reader.__name__}, seed {seed}:", traceback.format_exc(-2), file=sys.stderr)
                seed += 1
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        yield Row(
            f"{reader.__name__}: faults in {seed:,} files, {read:,} of them read",
            str(faults),
            "0",
            not faults,
        )
