"""What reaches the terminal: no character that it would obey, and no traceback for Ctrl-C."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import widemargin as wm

OBEYED = "\u202e\u2067\u200f\x9b\x1b\x07"
ODD = f"o{OBEYED}dd"

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX terminals and signals")


@pytest.fixture
def odd(iris):
    table = iris.rename(columns={"a": ODD}).replace({"setosa": ODD})
    table.to_csv(f"{ODD}.csv", index=False)
    return f"{ODD}.csv"


def test_messages_spell_out_what_a_terminal_would_obey(run, odd):
    results = [
        run("fit --model logistic -C 1 -o m.wm", odd),
        run("evaluate m.wm", odd),
        run("explain m.wm", odd),
        run("explain m.wm --json", odd),
        run("export m.wm"),
        run("outliers --save", f"{ODD}.wm", odd),
        run("worksheet --y b --x", ODD, odd),
        run("fit", f"no{odd}", status=1),
        run("libsvm train", f"no{odd}", status=1),
        run("fit iris.csv", odd, status=2),
        run("fit iris.csv", f"--{ODD}", status=2),
        run("", f"--{ODD}", status=2),
    ]
    for result in results:
        assert "\\u202e" in result.output
        assert not set(OBEYED) & set(result.output)


def test_verbose_notes_do_too(odd, capsys):
    wm.fit(odd, model="logistic", parameters={"C": 1}, verbose=True)
    printed = capsys.readouterr().err
    assert "o\\u202e" in printed
    assert not set(OBEYED) & set(printed)


def test_a_terminal_gets_escapes_and_files_and_pipes_the_true_text(run, odd):
    run("fit --model logistic -C 1 -o m.wm", odd)
    Path("one.csv").write_text("\n".join(Path(odd).read_text().split("\n")[:2]))
    run("predict m.wm one.csv -o out.csv")
    assert pd.read_csv("out.csv").prediction[0] == ODD
    assert run("predict m.wm one.csv").stdout_bytes == Path("out.csv").read_bytes()
    screen, terminal = os.openpty()
    run("predict m.wm one.csv -o", os.ttyname(terminal))
    shown = os.read(screen, 4096).decode()
    for each in screen, terminal:
        os.close(each)
    assert "o\\u202e" in shown
    assert not set(OBEYED) & set(shown)


# Presses Ctrl-C as a module is imported, in the ways in which imports are known to treat it.
PRESS = """
import runpy, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
module, way = sys.argv[1:]

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

class Finder:
    def find_spec(self, name, *_):
        if name == module and way == "dropped":
            Finalized()
            while True:
                time.sleep(0.01)
        elif name == module:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if way == "changed":
                    raise ImportError("initialization failed")
                raise

sys.meta_path.insert(0, Finder())
sys.argv[1:] = ["fit", "data.csv"]
runpy.run_module("widemargin", run_name="__main__")
"""


@pytest.mark.parametrize(
    "moment",
    ["widemargin.cli raised", "typer raised", "numpy raised", "numpy changed", "typer dropped"],
)
def test_ctrl_c_during_start_up_is_quiet(moment):
    command = [sys.executable, "-c", PRESS, *moment.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=50)
    assert (done.returncode, done.stderr) == (130, "")
