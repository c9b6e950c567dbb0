"""What each command leaves unimported, since imports are most of a small job's time."""

import subprocess
import sys
from pathlib import Path

import pytest
from samples import needs_new_scikit_learn

COMMAND = [sys.executable, "-m", "widemargin"]
# Runs a command, and then lists the modules. `-X importtime` misses those of `import_module`.
LISTING = """
import atexit, sys
atexit.register(lambda: print(*sys.modules))
from widemargin.__main__ import main
main()
"""


def output_of(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def imported(words):
    return set(output_of("-c", LISTING, *words.split()).splitlines()[-1].split())


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows").write_text("".join(f"{k % 2} 1:{k % 7} 2:{k % 5}\n" for k in range(70)))


@needs_new_scikit_learn
def test_the_libsvm_tools_import_little(rows, run):
    for words in "libsvm train rows model", "libsvm predict rows model out":
        run(words)  # compiles whatever is needed
        found = imported(words)
        assert "widemargin.native.jit" in found
        slow = {"scipy.stats", "scipy.optimize", "sklearn.metrics", "pydantic", "chardet"}
        slow |= {"scipy.special", "numpy.f2py", "numpy.testing"}
        assert not found & (slow | {"numba.np.linalg", "widemargin.tables.dataset"})


def test_a_fit_of_a_plain_table_imports_only_what_it_uses(run):
    run("fit iris.csv")
    found = imported("fit iris.csv")
    assert "widemargin.selection.comparison" in found
    assert not found & {"scipy.stats", "scipy.signal", "sklearn.metrics", "clevercsv", "matplotlib"}


def test_what_was_postponed_still_works():
    program = """
import sys
from widemargin.cli.importing import import_scikit_learn, _Postponed
import_scikit_learn()
print("scipy.stats" in sys.modules)
from sklearn.utils import fixes
print(fixes.scipy.stats.rankdata([5, 3]).tolist())
import numpy
from sklearn.utils import _array_api
print(_array_api.special.expit(0.0), numpy.testing is sys.modules["numpy.testing"])
sys.modules["colorsys"] = _Postponed("colorsys")
from colorsys import rgb_to_hsv
print(rgb_to_hsv is vars(sys.modules["colorsys"])["rgb_to_hsv"])
"""
    assert output_of("-c", program).splitlines() == ["False", "[2.0, 1.0]", "0.5 True", "True"]


@pytest.mark.parametrize("words", ["-h 0 -w1 2 -v 3 rows", "--help", "-z rows", "", "absent"])
def test_a_tool_on_its_own_answers_as_it_does_among_the_commands(rows, run, words):
    command = [*COMMAND, "libsvm", "train", *words.split()]
    alone = subprocess.run(command, check=False, capture_output=True, text=True)
    among = run(f"libsvm train {words}", status=alone.returncode)
    assert alone.stdout == among.stdout
    assert alone.stdout or "absent" in alone.stderr
