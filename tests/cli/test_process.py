"""Behaviour that only a real process shows."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

from widemargin.cli.console import plain_messages

COMMAND = [sys.executable, "-m", "widemargin"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and pipes")


@pytest.mark.parametrize(
    "words", ["--help", "fit -h", "predict -h", "outliers -h", "forecast -h", "--version"]
)
def test_help_imports_nothing_slow(words):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *words.split()]
    result = subprocess.run(command, check=True, **PIPES)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "widemargin" in result.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "scipy", "sklearn"}


def test_a_label_that_the_terminal_cannot_show_is_spelt_out(iris):
    Path("odd.csv").write_text("a,y\n0,猫\n9,dog\n", encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([*COMMAND, "fit", "odd.csv"], check=True, env=environment, **PIPES)
    assert "'dog', '\\u732b'" in result.stdout


def test_compiling_is_announced_once(capsys):
    with plain_messages():
        numba.njit(lambda: 1)()
        numba.njit(lambda: 2)()
    assert capsys.readouterr().err.count("first run only") == 1


@posix_only
def test_a_closed_pipe_is_quiet(run):
    run("fit iris.csv")
    run("predict iris.wm iris.csv")  # compiles whatever is needed
    with subprocess.Popen([*COMMAND, "predict", "iris.wm", "iris.csv"], **PIPES) as process:
        process.stdout.close()
        assert process.stderr.read() == ""


@posix_only
def test_ctrl_c_is_quiet_and_keeps_the_old_model(run):
    run("fit iris.csv")
    before = Path("iris.wm").read_bytes()
    np.savetxt("noise.csv", np.random.default_rng(0).normal(size=(30_000, 6)), "%.3f", ",")
    with subprocess.Popen(
        [*COMMAND, "fit", "noise.csv", "-C", "1000", "--time-limit", "60", "-o", "iris.wm"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        **PIPES,
    ) as process:
        assert process.stderr.readline().startswith("Read 30,000 rows")
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert Path("iris.wm").read_bytes() == before
