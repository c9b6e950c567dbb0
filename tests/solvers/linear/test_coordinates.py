"""Dual coordinate descent, which starts or finishes some linear SVMs."""

import itertools

import linear_oracles
import numpy as np
import scipy.sparse as sp
from samples import rows_and_targets

import widemargin as wm
from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.native.threads import Team
from widemargin.solvers.linear.coordinates import passes, visiting_order
from widemargin.solvers.linear.problem import LinearProblem, Penalty
from widemargin.solvers.losses.tube import Tube


def test_a_small_C_on_tall_data_needs_no_newton_step():
    (X, y), weights = rows_and_targets("SVC", 3000, 20), np.ones(3000)
    model = wm.LinearSVC(C=0.01, loss="hinge").fit(X, y)
    assert model.certificate_.iterations == 1
    best = linear_oracles.optimum(model, X, y, weights)
    assert model.certificate_.dual <= best * (1 + 1e-8)
    assert linear_oracles.objective(model, X, y, weights) <= best * (1 + model.tol)


def test_an_intercept_that_no_row_answers_hurries_on():
    # Every row is at its bound, and one more is positive, until the intercept is nearly 1.
    X = sp.random_array((1001, 30_000), density=0.002, format="csr", random_state=0)
    signs, costs = np.where(np.arange(1001) % 2, -1.0, 1.0), np.full(1001, 0.001)
    design = StoredDesign.of(X, costs, Team(1), intercept=True)
    steps = passes(LinearProblem(design, Tube.hinge(signs, costs, squared=False), Penalty(l2=1.0)))
    assert max(W[-1, 0] for W, _, _ in itertools.islice(steps, 20)) > 0.9


def test_each_pass_shuffles_afresh_and_leaves_out_resting_rows():
    counted, rests = np.arange(0, 2000, 2), np.arange(2000) % 3
    orders = [visiting_order(counted, rests, turn, 4) for turn in (0, 1, 4)]
    assert sorted(orders[0]) == sorted(orders[2]) == counted.tolist()
    assert sorted(orders[1]) == counted[rests[counted] < 2].tolist()
    assert np.abs(np.corrcoef([counted, orders[0], orders[2]]) - np.eye(3)).max() < 0.12
