"""A full disk, Ctrl-C and a closed pipe: no crash, no partial file, and no result lost."""

import signal
import subprocess
import sys

import pytest
from cases import DATA, THREE_FREE
from command import COMMAND, flags

import radjax
from radjax.runtime.checkpoint import Checkpoint

SAVED = DATA / "format_1"
SURVEYS = DATA / "three_sources_16s.csv", DATA / "three_sources_48s.csv"
FULL_DISK = """
import resource, sys, numpy as np, radjax, radjax.results.plots as plots
import radjax.runtime.checkpoint as saving
result, cells = radjax.load(sys.argv[1] + "/sources.nc"), radjax.load(sys.argv[1] + "/sweep.nc")
figure, checkpoint = plots.figure_of(result.plot), saving.Checkpoint("old.npz")
checkpoint.keep("island", np.zeros(9999))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
for write in (
    lambda: result.save("old.nc"),
    lambda: cells.save("old.nc"),
    lambda: result.report("old.html"),
    lambda: plots.save_figure(figure, "old.png"),
    checkpoint.write,
):
    try:
        write()
    except radjax.InputError as error:
        print(error)
"""
# The job stays in one call that, like a compilation, does not return to Python on a signal.
STUCK = """
import hashlib, signal, sys, numpy as np
import radjax.cli, radjax.runtime.files, radjax.runtime.checkpoint as saving
def job():
    checkpoint = saving.Checkpoint("run.npz")
    checkpoint.open("origin")
    checkpoint.keep("island", np.arange(3))
    with radjax.runtime.files.replacing("old.nc") as temporary:
        temporary.write_text("half")
        print("busy", flush=True)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
signal.signal(signal.SIGINT, signal.default_int_handler)
radjax.cli.app = job
radjax.cli.main()
"""
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.mark.slow
def test_a_full_disk_is_an_error_that_leaves_the_old_files(tmp_path):
    old = {tmp_path / f"old.{suffix}": "old" for suffix in ("nc", "html", "png", "npz")}
    for path in old:
        path.write_text("old")
    run = subprocess.run([sys.executable, "-c", FULL_DISK, SAVED], cwd=tmp_path, check=False, **PIPES)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.count("cannot be written (File too large)") == 5
    assert {path: path.read_text() for path in tmp_path.iterdir()} == old


@pytest.mark.slow
def test_ctrl_c_is_answered_inside_a_long_call_and_saves_the_checkpoint(tmp_path):
    (tmp_path / "old.nc").write_text("old")
    with subprocess.Popen([sys.executable, "-c", STUCK], cwd=tmp_path, **PIPES) as process:
        try:
            assert process.stdout.readline() == "busy\n"
            process.send_signal(signal.SIGINT)
            assert (*process.communicate(timeout=60), process.returncode) == ("", "", 130)
        finally:
            process.kill()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.nc", "run.npz"]
    assert (tmp_path / "old.nc").read_text() == "old"
    (checkpoint := Checkpoint(tmp_path / "run.npz")).open("origin")
    assert checkpoint.recall("island", 0).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_every_result_is_saved_though_nobody_reads_the_output(tmp_path):
    command = [*COMMAND, "locate", *SURVEYS, *flags(THREE_FREE), "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert [radjax.load(tmp_path / f"{survey.stem}.nc").count for survey in SURVEYS] == [3, 3]
    assert len(list(tmp_path.glob("*.png"))) == 2
