"""The GPU's tests, and then its times beside the CPU's. `make gpu` installs and runs this.

With `--device cpu --share 0.02` it checks itself on a machine that has no GPU.
"""

import argparse
import importlib
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import joblib
import numpy as np
import workloads
from measure import best_time, header, row
from sklearn import datasets
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin.backends.cuda.devices import open_device

_TESTS = Path(__file__).parents[1] / "tests" / "backends" / "test_on_device.py"
_PEERS = {"cuda": ("cuml.svm", "thundersvm"), "cpu": ("sklearn.svm",)}
_TILE = 8192


def million_noisy():
    X, y = datasets.make_classification(1_000_000, 50, n_informative=20, flip_y=0.1, random_state=0)
    return workloads.Workload("SVC", {"C": 1, "gamma": 1 / X.var() / 50}, X, y, None)


def _fit(make, X, y):
    few = slice(None, None, 1 + X.shape[0] // 3000)
    make().fit(X[few], None if y is None else y[few])  # compiles
    started = time.perf_counter()
    model = make().fit(X, y)
    return time.perf_counter() - started, model


def _products(device, work, vectors):
    """Seconds for X times the support vectors in float64, scaled up from one tile."""
    there, (rows, width) = open_device(device), work.X.shape
    side = min(_TILE, rows)
    tile = there.put(np.random.default_rng(0).normal(size=(side, width)))
    seconds = best_time(lambda: there.fetch((tile @ tile.T)[:1, :1]), pause=0)[0]
    return seconds * rows * vectors / side**2


def _peer(device, work):
    """The first that is installed and has this estimator."""
    for name in _PEERS[device]:
        try:
            kind = getattr(importlib.import_module(name), work.estimator)
        except (ImportError, AttributeError):
            continue
        return f"{name}: {_fit(lambda: kind(**work.parameters), work.X, work.y)[0]:.3g}"  # noqa: B023
    return "none installed"


def _race(name, work, options):
    """Whether the device reached the optimum, as far as the CPU's certificate can tell."""

    def timed(device):
        settings = work.parameters | {"device": device, "time_limit": options.seconds}
        return _fit(lambda: getattr(wm, work.estimator)(**settings), work.X, work.y)

    fits = (_, here), (_, there) = timed("cpu"), timed(options.device)
    times = [
        f"{seconds:.3g}" + " (stopped)" * (not model.certificate_.converged)
        for seconds, model in fits
    ]
    ours, theirs = there.certificate_, here.certificate_
    # The optimum lies between each fit's dual and primal objectives, even if it stopped early.
    # NuSVC's are divided by the square of a margin that is known only to within `tol`.
    slack = (1e-2 if work.estimator == "NuSVC" else 1e-6) * max(abs(ours.primal), abs(ours.dual))
    agrees = ours.dual <= theirs.primal + slack and theirs.dual <= ours.primal + slack
    products = _products(options.device, work, len(there.support_))
    shape = "{:,} x {:,}".format(*work.X.shape)
    row(name, shape, *times, products, _peer(options.device, work), f"{ours.gap:.0e}", agrees)
    return agrees and (ours.converged or ours.reason == "time_limit")


def _learnt_kernel(options):
    X, y = datasets.make_friedman1(int(100_000 * options.share), 10, noise=1, random_state=0)
    table = {f"x{k}": column for k, column in enumerate(X.T)} | {"y": y}
    started = time.perf_counter()
    wm.fit(table, target="y", model="learnt-kernel", time_limit=options.seconds)
    seconds = time.perf_counter() - started
    print(f"\nThe learnt kernel on {len(y):,} rows, which runs only on the CPU: {seconds:.3g} s")


def main():
    makers = [workloads.fashion, million_noisy, *workloads.PUBLIC, *workloads.GENERATED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="tests, learnt, or the names of workloads")
    parser.add_argument("--device", choices=list(_PEERS), default="cuda")
    parser.add_argument("--share", type=float, default=1, help="of each workload's rows")
    parser.add_argument("--seconds", type=float, default=30, help="the limit of each fit")
    options = parser.parse_args()
    known = ["tests", *(make.__name__ for make in makers), "learnt"]
    if unknown := set(options.only) - set(known):
        parser.error(f"unknown: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    wanted, results = options.only or known, []
    try:
        place = open_device(options.device).place
    except RuntimeError as error:
        sys.exit(str(error))
    print(f"{joblib.cpu_count()} cores; device {place}", flush=True)
    if "tests" in wanted:
        environment = os.environ | {"WIDEMARGIN_TEST_DEVICE": options.device}
        tests = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", _TESTS], env=environment, check=False
        )
        results.append(tests.returncode == 0)
    warnings.simplefilter("ignore", ConvergenceWarning)  # the table says so
    header("Workload", "Shape", "CPU, s", "Device, s", "Products, s", "Peer, s", "Gap", "Agrees")
    for make in (make for make in makers if make.__name__ in wanted):
        try:
            work = make()
        except FileNotFoundError as error:
            print(f"Skipping {make.__name__}: {error.filename} is absent.", file=sys.stderr)
            continue
        count = int(work.X.shape[0] * options.share)
        work = work._replace(X=work.X[:count], y=None if work.y is None else work.y[:count])
        results.append(_race(make.__name__, work, options))
    if "learnt" in wanted:
        _learnt_kernel(options)
    if not all(results):
        sys.exit("A test failed, or the device did not reach the CPU's optimum.")


if __name__ == "__main__":
    main()
