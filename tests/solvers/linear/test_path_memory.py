"""Fits along a path of C borrow from each other, and must end where lone fits do."""

import numpy as np
import pytest
from samples import rows_and_targets

import widemargin as wm
from widemargin.estimators.linear.paths import fit_path
from widemargin.solvers.linear import steps


@pytest.mark.parametrize("Cs", [np.logspace(-4, 4, 10), [1e-30, 1.0, 1e3, 1e-3]])
@pytest.mark.parametrize(("classes", "columns"), [(2, 150), (4, 25)])
def test_every_fit_is_at_its_optimum(classes, columns, Cs, monkeypatch):
    X, y = rows_and_targets("SVC", 2000, columns, classes=classes)
    plain, matrices = steps.PathMemory.keep, []
    monkeypatch.setattr(steps.PathMemory, "keep", lambda *given: matrices.append(plain(*given)))
    proofs = [fit.certificate_ for fit in fit_path(wm.LogisticRegression(), X, y, list(Cs))]
    assert 0 < len(matrices) < sum(proof.iterations for proof in proofs)
    for C, proof in zip(Cs, proofs, strict=True):
        best = wm.LogisticRegression(C=C, tol=1e-9).fit(X, y).certificate_.primal
        assert proof.converged
        assert proof.dual * (1 - 1e-9) <= best <= proof.primal * (1 + 1e-9)
