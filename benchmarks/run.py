"""Prints the tables of docs/performance.md: python benchmarks/run.py [SECTION or WORKLOAD ...]"""

import importlib.metadata
import sys

import batches
import cores
import explaining
import exported
import footprint
import joblib
import kernel
import lasso
import learnt_kernel
import libsvm_tools
import linear
import scale
import search
import shapes
import small_models
import start_up
import workloads


def _available(makers):
    for make in makers:
        try:
            yield make.__name__, make()
        except FileNotFoundError as error:
            print(f"Skipping {make.__name__}: {error.filename} is absent.", file=sys.stderr)


def _memory():
    if sys.platform == "linux":
        footprint.memory(["fashion"] * workloads.FASHION.exists() + ["tall_least_squares"])


def _explain():
    good = all(explaining.race(work) for _, work in _available([workloads.california]))
    names = [name for name, _ in _available(workloads.EXPLAINED)] * (sys.platform == "linux")
    return explaining.costs(names) and good


_SCALED = workloads.EVERYDAY + workloads.PUBLIC + workloads.SEARCH
SECTIONS = {
    "everyday": lambda: kernel.race(_available(workloads.EVERYDAY)),
    "kernel": lambda: kernel.race(_available(workloads.PUBLIC)),
    "generated": lambda: kernel.race(_available(workloads.GENERATED)),
    "shapes": shapes.race,
    "fashion": lambda: kernel.race(_available([workloads.fashion])),
    "search": lambda: search.race(_available(workloads.SEARCH)),
    "cores": lambda: cores.scaling(_available(_SCALED)),
    "learnt-kernel": learnt_kernel.beside_floors,
    "automatic": lambda: search.automatic(_available(workloads.AUTOMATIC)),
    "probabilities": lambda: search.probabilities(_available(workloads.PROBABILITIES)),
    "intervals": lambda: search.intervals(_available(workloads.INTERVALS)),
    "linear": lambda: linear.race(_available(workloads.LINEAR)),
    "lasso": lambda: lasso.race(_available(workloads.LASSO)),
    "batches": batches.excesses,
    "explain": _explain,
    "low-rank": scale.low_rank,
    "dask": scale.on_dask,
    "onnx": lambda: exported.compare(_available(exported.WORKLOADS)),
    "libsvm": libsvm_tools.race,
    "compression": lambda: small_models.table(name for name, _ in _available(workloads.COMPRESSED)),
    "memory": _memory,
    "small": kernel.small,
    "start-up": start_up.measure,
}


def main(words):
    makers = workloads.EVERYDAY + workloads.PUBLIC + workloads.GENERATED
    singles = {make.__name__: make for make in makers}
    if unknown := set(words) - {*SECTIONS, *singles}:
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from {', '.join([*SECTIONS, *singles])}.")
    packages = "widemargin", "scikit-learn", "scikit-learn-intelex", "numba"
    versions = (f"{name} {importlib.metadata.version(name)}" for name in packages)
    print(f"{joblib.cpu_count()} cores;", ", ".join(versions))
    results = [
        SECTIONS[word]() if word in SECTIONS else kernel.race(_available([singles[word]]))
        for word in words or SECTIONS
    ]
    if False in results:
        sys.exit("A result was wrong, or missed its target.")


if __name__ == "__main__":
    main(sys.argv[1:])
