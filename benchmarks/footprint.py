"""Peak memory, measured in a fresh process."""

import re
import subprocess
import sys
from pathlib import Path

from measure import header, row


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _fit_and_report(name):
    import workloads

    import widemargin as wm

    work = getattr(workloads, name)()
    model, before = getattr(wm, work.estimator)(**work.parameters), megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak from reading the data
    model.fit(work.X, work.y)
    kept = sum(getattr(value, "nbytes", 0) for value in vars(model).values()) / 2**20
    parts = getattr(model, "cache_size", 0), 4 * work.X.size / 2**20, kept
    row(name, *(round(each) for each in (megabytes("VmHWM") - before, *parts)))


def memory(names):
    """Linux only."""
    header("Workload", "Peak above the data, MB", "`cache_size`", "X in float32", "The model")
    for name in names:
        subprocess.run([sys.executable, __file__, name], check=True)


if __name__ == "__main__":
    _fit_and_report(sys.argv[1])
