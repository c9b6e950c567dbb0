"""The tiles and the solve of a kernel like those that `wm.fit` learns, beside their floors."""

import joblib
import numpy as np
import scipy.linalg
from measure import best_time, dot_product_time, header, row

import widemargin as wm
from widemargin.backends.precision import grams_of
from widemargin.kernels.kernel import Kernel
from widemargin.kernels.laplacian import Laplacian
from widemargin.kernels.rbf import Rbf
from widemargin.native.rows import Rows, row_statistics
from widemargin.native.threads import Team

ROWS, COLUMNS, RIDGE = 10_000, 30, 0.1


def _problem():
    """Every column matters to each of the three terms, which is the dearest case."""
    random = np.random.default_rng(0)
    X, scales = random.normal(size=(ROWS, COLUMNS)), random.uniform(0.5, 1.5, (3, COLUMNS))
    y = np.sin(1.5 * X).sum(axis=1) + X[:, 0] * X[:, 1] + random.normal(size=ROWS)
    broad, narrow = (Laplacian(scales=scales[k] * size) for k, size in enumerate((0.01, 0.05)))
    return Kernel((broad, narrow, Rbf(scales=scales[2] / 10))), X, y


def beside_floors():
    """Returns whether the solve reached the optimum."""
    (kernel, X, y), everything = _problem(), np.arange(ROWS)
    header("Step", "Seconds", "Floor, s", "Over the floor")
    with Team(joblib.cpu_count()) as team:
        facts = row_statistics(Rows.of(X), team)
        grams = grams_of(kernel, Rows.of(X), facts, everything, team, shift_invariant=False)
        floors = [ROWS**2 * dot_product_time(3 * COLUMNS, gram.dtype) for gram in grams[:2]]
        for gram, floor in zip(grams[:2], floors, strict=True):
            seconds = best_time(lambda gram=gram: gram.times(everything, everything, y))[0]
            row(f"All entries in {gram.dtype}", seconds, floor, f"{seconds / floor:.1f}x")
        K = grams.fast.block(everything)[:, :ROWS] + RIDGE * np.eye(ROWS, dtype=np.float32)
    # A direct solve needs one triangle and its Cholesky factor, and a proof that triangle again.
    factoring = best_time(lambda: scipy.linalg.cholesky(K.T, lower=True, check_finite=False))[0]
    seconds, model = best_time(lambda: wm.KernelRidge(kernel=kernel, alpha=RIDGE).fit(X, y))
    for name, floor in ("both triangles", sum(floors) / 2), ("LAPACK's factor", factoring):
        row(f"The solve, beside {name}", seconds, floor, f"{seconds / floor:.1f}x")
    return model.certificate_.converged
