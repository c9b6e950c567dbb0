"""The time that `--report` adds to a command: python benchmarks/reports.py [ROW ...]

Each report is written by a fresh process, once its fit is done. So its time includes importing
Matplotlib, but not compiling. The status is 1 if any takes longer than the bar.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from measure import header, row
from workloads import DATA

import widemargin as wm
from widemargin.native.jit import clock

_BAR = 15  # seconds
_TAXI = "outliers/nyc_taxi.csv.xz"
ROWS = {
    "adult": ("fit", "classification/adult_train.csv.xz", {"target": "income"}),
    "california": ("fit", "regression/california_housing.csv.xz", {"target": "median_house_value"}),
    "sms": ("fit", "text/SMSSpamCollection.tsv.xz", {}),
    "taxi-outliers": ("outliers", _TAXI, {"time": "timestamp"}),
    "taxi-forecast": ("forecast", _TAXI, {}),
}


def _measure(name):
    job, file, options = ROWS[name]
    with warnings.catch_warnings(action="ignore"):
        result = getattr(wm, job)(DATA / file, **options)
    with tempfile.TemporaryDirectory() as folder:
        path, started = Path(folder, "report.html"), clock()
        wm.report(result, path)
        row(name, seconds := clock() - started, round(path.stat().st_size / 1000))
    return seconds <= _BAR


def main(names):
    header("Data", "Seconds", "Size, kB")
    present = [name for name in names or ROWS if (DATA / ROWS[name][1]).exists()]
    runs = [subprocess.run([sys.executable, __file__, "-", name], check=False) for name in present]
    return not any(each.returncode for each in runs)


if __name__ == "__main__":
    words = sys.argv[1:]
    sys.exit(not (_measure(words[1]) if words[:1] == ["-"] else main(words)))
