"""Timing and table printing, the same for every contender."""

import time
import timeit

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

_PATIENCE = 4  # seconds after which a call is not repeated


def best_time(call, repeats=5, pause=0.2):
    """The shortest of some runs, and the last one's result."""
    times = []
    while len(times) < repeats and sum(times) < _PATIENCE:
        time.sleep(pause)  # a peer's idle threads spin for a while after its call
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def dot_product_time(depth, dtype):
    """Seconds for each entry of a matrix product by BLAS, if every core were as quick as one."""
    left, right = np.ones((512, depth), dtype), np.ones((depth, 256), dtype)
    out = left @ right
    with threadpool_limits(1):
        seconds = min(timeit.repeat(lambda: np.matmul(left, right, out=out), number=1, repeat=200))
    return seconds / out.size / joblib.cpu_count()


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    shown = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("|", " | ".join(shown), "|", flush=True)


def geometric_mean(ratios):
    return float(np.exp(np.log(ratios).mean()))
