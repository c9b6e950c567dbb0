"""A full disk or a kill in the middle of a write leaves the old file whole.

A limit on the size of files stands in for both: a write beyond it fails or, if the process does
not ignore the signal, ends the process on the spot.
"""

import contextlib
import multiprocessing
import signal
from pathlib import Path

import pytest

resource = pytest.importorskip("resource")

FIT = "fit iris.csv --model svm -C 1 --gamma 0.2 --scale none"
COMMANDS = [
    f"{FIT} -o out",
    "predict iris.wm iris.csv -o out",
    "explain iris.wm iris.csv -o out",
    "compress iris.wm -n 8 -o out",
    "export iris.wm --format onnx -o out",
    "export rows.model --format libsvm -o out",
    "worksheet iris.csv --x c --y d -o out.xlsx",
    "outliers iris.csv -o out",
    "libsvm train rows out",
    "libsvm predict rows rows.model out",
    "libsvm scale -s out rows",
    f"{FIT} -o /dev/null --report out.html",
]


@contextlib.contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.filterwarnings("ignore:.*fork.* may lead to deadlocks")
@pytest.mark.parametrize("command", COMMANDS)
def test_the_old_file_survives(run, command):
    def killed():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with room_for(half):
            run(command)

    Path("rows").write_text("1 1:2\n2 1:4\n" * 10)
    for words in FIT, "libsvm train rows", command:
        run(words)
    [output] = Path().glob("out*")
    half = output.stat().st_size // 2
    output.write_bytes(b"old")
    command += " --force"
    before = contents()

    with room_for(half):
        result = run(command, status=1)
    assert f"{output}: File too large." in result.stderr
    assert contents() == before

    child = multiprocessing.get_context("fork").Process(target=killed, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == -signal.SIGXFSZ
    [draft] = Path().glob(".widemargin-*.tmp")
    draft.unlink()
    assert contents() == before
