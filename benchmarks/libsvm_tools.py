"""`widemargin libsvm` beside LIBSVM's own tools, each timed as a whole process."""

import lzma
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import best_time, header, row
from workloads import DATA

_FILES = {"a9a": "a9a.xz", "a9a.t": "a9a.t.xz", "guide": "svmguide1", "guide.t": "svmguide1.t.xz"}
_JOBS = {
    "a9a: train": "train a9a model",
    "a9a: predict": "predict a9a.t model out",
    "a9a: scale": "scale a9a",
    "svmguide1: train": "train guide model",
    "svmguide1: predict": "predict guide.t model out",
    "svmguide1: scale": "scale guide",
}


def _timed(command, folder):
    seconds, result = best_time(
        lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True), repeats=3
    )
    if total := re.search(rb"Total nSV = (\d+)", result.stdout):
        return seconds, f"{int(total[1]):,} vectors"
    found = re.search(rb"Accuracy = \S+", result.stdout)
    return seconds, found[0].decode() if found else f"{len(result.stdout):,} bytes"


def race():
    sources = {name: DATA / "classification" / file for name, file in _FILES.items()}
    if not (shutil.which("svm-train") and all(map(Path.exists, sources.values()))):
        print("Skipping libsvm: it needs libsvm-tools, a9a and svmguide1.", file=sys.stderr)
        return
    header("Job", "LIBSVM, s", "Ours, s", "Speed", "LIBSVM's result", "Ours")
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        for name, source in sources.items():
            with (lzma.open if source.suffix == ".xz" else open)(source, "rb") as stream:
                Path(ours, name).write_bytes(stream.read())
            shutil.copy(Path(ours, name), theirs)
        for job, words in _JOBS.items():
            command = [sys.executable, "-m", "widemargin", "libsvm", *words.split()]
            subprocess.run(command, cwd=ours, check=True, capture_output=True)  # compiles
            own, result = _timed(command, ours)
            peer, expected = _timed(f"svm-{words}".split(), theirs)
            row(job, peer, own, peer / own, expected, result)


if __name__ == "__main__":
    race()
