"""What compression keeps of held-out results, and what it costs. Each line is a fresh process."""

import resource
import subprocess
import sys
from functools import partial

import numpy as np
from measure import best_time, header, row

VECTORS = {"a9a": 100, "california": 500, "mnist": 350}


def _line(name, given):
    import workloads

    import widemargin as wm

    work = getattr(workloads, name)()
    model = getattr(wm, work.estimator)(**work.parameters).fit(work.X, work.y)
    X = work.X if given == "training" else None
    seconds, small = best_time(partial(wm.compress, model, VECTORS[name], X=X), 1)
    (slow, before), (fast, after) = (
        best_time(partial(each.predict, work.held_out), 10, pause=0) for each in (model, small)
    )
    if work.estimator == "SVR":
        results = (f"{np.sqrt(np.mean((p - work.truth) ** 2)):.4f}" for p in (before, after))
        found = np.sqrt(np.mean((before - after) ** 2)) / before.std()
    else:
        results = (f"{np.mean(p == work.truth):.2%}" for p in (before, after))
        found = np.mean(before != after)
    report, peak = small.compression_, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row(
        name,
        given,
        f"{report.original_vectors:,} to {report.vectors:,}",
        " to ".join(results),
        f"{found:.2%}",
        f"{report.disagreement:.2%}",
        f"{slow / fast:.0f}x",
        seconds,
        peak >> (20 if sys.platform == "darwin" else 10),
    )


def table(names):
    figures = "Accuracy or RMSE", "Disagreement", "As reported", "Predict", "Seconds", "Peak, MB"
    header("Workload", "`X`", "Vectors", *figures)
    for name in names:
        for given in "none", "training":
            subprocess.run([sys.executable, __file__, name, given], check=True)


if __name__ == "__main__":
    _line(*sys.argv[1:])
