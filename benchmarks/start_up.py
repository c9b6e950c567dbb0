"""An install and its first commands, in units of `python -c "import sklearn.svm"`.

Each install is by pip into a new environment, with and without precompiling. It needs a package
index, and the columns of processor time need Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import header, row
from workloads import DATA

_PROJECT = Path(__file__).parents[1]
_FIT = "fit", _PROJECT / "examples" / "penguins.csv", "--target", "species", "--force"
_TRAIN = "libsvm", "train", "--force", DATA / "classification" / "heart_scale"
_REPEATS = 5


def _seconds(command, folder, repeats=1, **variables):
    """The least time on the clock, and the least processor time."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}

    def now():
        return np.array(
            [time.perf_counter(), os.times().children_user + os.times().children_system]
        )

    def once():
        started = now()
        subprocess.run(command, check=True, capture_output=True, cwd=folder, env=kept | variables)
        return now() - started

    return np.min([once() for _ in range(repeats)], axis=0)


def _figures(folder, precompile):
    """Each step's name, its times, and the most units that it should take."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    programs = Path(folder, "Scripts" if os.name == "nt" else "bin")
    install = programs / "python", "-m", "pip", "install", _PROJECT
    yield "`pip install .`", _seconds(install, folder, WIDEMARGIN_PRECOMPILE=precompile), None
    command = programs / "widemargin"
    yield "The first `fit` of the penguins", _seconds([command, *_FIT], folder), 10
    yield "A later one", _seconds([command, *_FIT], folder, _REPEATS), 2.5
    if _TRAIN[-1].exists():
        yield "`libsvm train` on heart_scale", _seconds([command, *_TRAIN], folder, _REPEATS), 0.8
    yield "`--help`", _seconds([command, "--help"], folder, _REPEATS), None
    unit = programs / "python", "-c", "import sklearn.svm"
    yield "`import sklearn.svm`", _seconds(unit, folder, _REPEATS), None


def measure():
    """Whether the usual install meets every target."""
    is_met = True
    for precompile in "host", "none":
        with tempfile.TemporaryDirectory() as folder:
            figures = list(_figures(folder, precompile))
        title = f"WIDEMARGIN_PRECOMPILE={precompile}"
        header(title, "Seconds", "Units", "Processor, s", "Its units", "Target")
        for name, seconds, target in figures:
            units = seconds / figures[-1][1]
            target = target if precompile == "host" else None  # noqa: PLW2901
            row(name, seconds[0], units[0], seconds[1], units[1], target or "")
            is_met &= bool(target is None or units[0] <= target)
    return is_met


if __name__ == "__main__":
    sys.exit(not measure())
