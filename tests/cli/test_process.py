"""What only a real process shows: imports, signals, pipes and terminals."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

BIGNN = [sys.executable, "-m", "bignn"]
COMMANDS = [
    "fit",
    "tune",
    "denoise",
    "add",
    "remove",
    "predict",
    "evaluate",
    "explain",
    "info",
    "spec",
    "vote",
    "combine",
    "demo",
    "reproduce",
]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and pseudo-terminals")


def test_help_imports_no_numeric_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *BIGNN[1:], "--help"], capture_output=True, text=True
    )
    assert result.returncode == 0 and all(command in result.stdout for command in COMMANDS)
    assert "typer" in result.stderr and not re.search("numpy|numba|sklearn|pyarrow|duckdb", result.stderr)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_whose_flags_exist(run, command):
    examples, flags = run(f"{command} --help").out.split("Examples:")[1].split("╭", 1)
    own = re.findall(rf"bignn {command} .*", examples)
    assert own and set(re.findall(r" (--?[a-z-]+)", " ".join(own))) <= set(re.findall(r"--?[a-z-]+", flags))


@pytest.fixture
def long_job(run):
    """A model, and queries that take it minutes."""
    rows = np.random.default_rng(0).integers(256, size=(400_000, 17), dtype=np.uint8)
    rows[:, -1] %= 2
    np.save("rows.npy", rows)
    run("fit rows.npy --label last -k 1 --algorithm scan -o model")
    np.save("few.npy", rows[:5])
    for copy in range(10):
        os.link("rows.npy", f"queries{copy}.npy")
    return [*BIGNN, "predict", "model", "queries*.npy"], rows[:5, -1].tolist()


def start(command):
    def restore_interrupt():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a test run in the background inherits it ignored

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, preexec_fn=restore_interrupt, **pipes)


@posix
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_predict_leaves_the_old_output_and_a_usable_model(run, long_job, ending):
    command, first_labels = long_job
    Path("out.csv").write_text("old")
    before = set(Path().iterdir())
    with start([*command, "-o", "out.csv"]) as process:
        try:
            while process.poll() is None and not any(
                path.stat().st_size for path in Path().glob(".*.partial")
            ):
                time.sleep(0.02)
            process.send_signal(ending)
            assert process.communicate(timeout=30) == ("", "Interrupted.\n") and process.returncode == 130
        finally:
            process.kill()
    assert set(Path().iterdir()) == before and Path("out.csv").read_text() == "old"
    assert run("predict model few.npy").table.prediction.tolist() == first_labels


@posix
def test_a_closed_pipe_ends_the_command_quietly(long_job):
    with start(long_job[0]) as process:
        try:
            assert process.stdout.readline() == "prediction\n"
            process.stdout.close()
            assert process.wait(timeout=60) == 1 and process.stderr.read() == ""
        finally:
            process.kill()


def test_standard_output_that_stops_short_says_so(run, fruit):
    Path("queries.csv").write_text("mass,width,colour\n" + "120,7,red\n" * 1000)
    Path("sequel.csv").write_text("mass,width,colour\n120,wide,red\n")
    lines = run("predict model queries.csv sequel.csv --memory 66kB", status=1).out.splitlines()
    assert lines[1] == "apple" and lines[-1].startswith('"INCOMPLETE')


@posix
def test_a_terminal_gets_a_progress_bar_and_results_stay_apart(run, fruit):
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = [*BIGNN, "predict", "model", "test.csv"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, text=True, env=environment)
    shown = os.read(ours, 2**16)
    os.close(ours), os.close(theirs)
    assert b"Asking the shards" in shown and result.stdout == run("predict model test.csv").out


def test_a_cluster_gives_the_local_answers(run, fruit):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **loopback) as cluster:
        flag = f"--cluster {cluster.scheduler_address}"
        run(f"fit train.csv --label kind --id tag -k 5 -o spread {flag}")
        for command in ["predict --proba", "explain", "evaluate", "vote --distances 3 -o votes --json"]:
            assert run(f"{command} spread test.csv {flag}").out == run(f"{command} model test.csv").out
    assert "local:N" in run("predict model test.csv --cluster local:0", status=1).err
