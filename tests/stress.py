"""Fits random problems, and checks what each certificate claims against the oracles.

test_stress.py runs a few seeds. For more, or to repeat one:

    python tests/stress.py FIRST [STOP]
"""

import collections
import contextlib
import copy
import faulthandler
import sys
import time
import warnings
from unittest import mock

import linear_oracles
import numpy as np
import oracles
from random_problems import TIME_LIMIT, draw
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import widemargin as wm
from widemargin.solvers.linear import newton

_EPSILON, _LONG = np.finfo(float).eps, np.longdouble
_REFUSALS = "nu is infeasible", "margin is zero", "has no hard margin"
_USED_ONE_IN = 8
_HUNG = 180  # seconds, which leave time to compile


def check(problem):
    """Returns how the fit ended, or raises if the model or its certificate is wrong."""
    model = problem.model
    # Without the patch, only millions of rows would start from a sample.
    with warnings.catch_warnings(), mock.patch.object(newton, "_WORTH_A_SAMPLE", 0):
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "epsilon covers the whole range")
        try:
            model.fit(problem.given, problem.y, problem.weights)
        except wm.NotSeparableError as error:
            _check_refusal(problem, error)
            return "not separable"
        except ValueError as error:
            if not any(words in str(error) for words in _REFUSALS):
                raise
            return "refused"
        assert np.isfinite(model.predict(problem.given)).all(), "predictions are not finite"
    if hasattr(model, "support_"):
        _check_kernel_model(problem)
    elif hasattr(model, "n_components"):
        _check_low_rank_model(problem)
    else:
        _check_linear_model(problem)
    return model.certificate_.reason


def check_uses(problem):
    """What users go on to do with a fitted model gives finite answers."""
    model, _, X, y, weights, _ = problem
    with warnings.catch_warnings(action="error"):
        warnings.simplefilter("ignore", UserWarning)
        found = wm.explain(model, X[:2], background=X[-5:])
        assert np.isfinite(found.values).all(), "Shapley values are not finite"
        if getattr(model, "kernel", "linear") != "linear" and oracles.dense(model.dual_coef_).any():
            small = wm.compress(model, 5, X=X)
            assert np.isfinite(small.predict(X)).all(), "a compressed model is not finite"
        if hasattr(model, "probability") and getattr(model, "C", 0) < np.inf:
            shares = clone(model).set_params(probability=True).fit(X, y, weights).predict_proba(X)
            assert np.allclose(shares.sum(axis=1), 1), "probabilities do not add up"


def _product(model, X, beta, precision):
    """K @ beta, and the size of its terms."""
    X, used = X.astype(precision), beta != 0
    if model.kernel == "linear":  # coefficients that sum to zero ignore a shift
        Z = X[used] - X[used][:1] * (type(model).__name__ != "OneClassSVM")
        return X @ (beta[used] @ Z), np.abs(X) @ (np.abs(beta[used]) @ np.abs(Z))
    K = oracles.kernel_of(model, X, X[used])
    return K @ beta[used], np.abs(K) @ np.abs(beta[used])


def _check_refusal(problem, error):
    model, X, y = problem.model, problem.X[error.rows], problem.y[error.rows]
    mixture = np.where(y == error.classes[0], 1, -1) * error.weights
    assert np.allclose([mixture.sum(), np.abs(mixture).sum()], [0, 2]), "these are not mixtures"
    f, sizes = _product(model, X, mixture, _LONG)
    left = mixture @ f - 100 * _EPSILON * sizes.max()
    assert left <= 4 * error.distance**2, "the mixtures do not coincide"


def _check_kernel_model(problem):
    try:
        _check_machines(problem, np.float64)
    except AssertionError:  # perhaps the oracle's own rounding; long double is slow
        _check_machines(problem, _LONG)


def _check_machines(problem, precision):
    model, X, _, y, weights, _ = problem
    scores = _scores(problem)
    machines = oracles.machines(model, y, len(y))
    for k, (machine, proof) in enumerate(zip(machines, model.certificate_.parts, strict=True)):
        rows, beta, intercept, target = machine
        f, sizes = _product(model, X[rows], beta, precision)
        # Each coefficient is rounded when it is stored, and so is the intercept.
        blur = 4 * _EPSILON * (sizes.max() + abs(intercept))
        if type(model).__name__ == "NuSVC" and (beta * target < 0).any():
            assert proof.reason != "optimal", "only an indefinite kernel has a negative margin"
            continue
        if getattr(model, "C", 0) == np.inf:
            _check_gutter(problem, machine, proof, scores[rows, k], np.atleast_1d(model.margin_)[k])
            continue
        true = oracles.machine_violation(model, machine, f, weights[rows])
        if proof.converged:
            assert proof.violation <= model.tol, "converged beyond tol"
            claim = min(2 * proof.violation + 0.01 * model.tol, model.tol) + blur
            assert true <= claim, f"violation {true:.3g} > {claim:.3g}"
            error = np.abs(scores[rows, k] - f - intercept).max()
            assert error <= model.tol + 30 * blur, f"scores are off by {error:.3g}"
        if type(model).__name__ in ("SVC", "SVR") and _is_definite(model):
            primal, dual = oracles.objectives(model, machine, f, weights[rows])
            slack = 1e-9 * abs(dual) + blur * np.abs(beta).sum()
            assert proof.dual <= primal + slack, f"dual {proof.dual:.9g} > primal {primal:.9g}"
            assert proof.primal >= dual - slack, f"primal {proof.primal:.9g} < dual {dual:.9g}"


def _is_definite(model):
    return model.kernel in ("rbf", "laplacian", "linear") or (
        model.kernel == "poly" and model.coef0 >= 0
    )


def _scores(problem):
    """A column for each function."""
    model = copy.copy(problem.model)
    model.decision_function_shape = "ovo"
    scores = getattr(model, "decision_function", model.predict)(problem.given)
    return scores.reshape(len(problem.y), -1)


def _check_gutter(problem, machine, proof, scores, width):
    model, kept = problem.model, problem.weights[machine.rows] > 0
    least = (scores * machine.target)[kept].min()
    if proof.converged:
        assert least >= 1 - model.tol, f"a row has margin {least:.6g}"
    if least > 0 and _is_definite(model):
        primal = 2 / (width * least) ** 2
        assert proof.dual <= primal * (1 + 1e-6), f"dual {proof.dual:.9g} > primal {primal:.9g}"


def _check_objective(proof, tol, value, slack):
    assert abs(value - proof.primal) <= 1e-6 * value + slack, f"{value:.9g} != {proof.primal:.9g}"
    assert not proof.converged or proof.gap <= tol, "converged beyond tol"


def _check_low_rank_model(problem):
    model, X, _, y, weights, _ = problem
    value = oracles.low_rank_objective(model, X.astype(_LONG), y, weights)
    sizes = np.abs(oracles.kernel_of(model, X, model.support_vectors_)) @ np.abs(model.dual_coef_.T)
    blur = 100 * _EPSILON * (sizes.max(initial=0) + np.abs(y).max())
    slack = blur * (
        model.C * weights.sum() * len(model.intercept_) + np.abs(model.dual_coef_).sum()
    )
    _check_objective(model.certificate_, model.tol, value, slack)


def _check_linear_model(problem):
    model, X, _, y, weights, _ = problem
    parts = [(model, y)]
    if type(model).__name__ == "LinearSVC" and y.max() > 1:
        parts = [(_one_against_rest(model, k), (y == k).astype(int)) for k in range(y.max() + 1)]
    for (part, target), proof in zip(parts, model.certificate_.parts, strict=True):
        value, slack = _objective_and_rounding(part, X, target, weights)
        _check_objective(proof, max(getattr(model, "tol", 0), 1e-9), value, slack)
        if X.size * (1 + len(np.atleast_2d(part.coef_))) <= 4000 and proof.reason != "separated":
            best = np.inf
            with contextlib.suppress(AssertionError), np.errstate(all="ignore"):  # Clarabel gave up
                best = linear_oracles.optimum(part, _centred(part, X), target, weights)
            assert not proof.dual > best * (1 + 1e-6) + slack, f"dual {proof.dual:.9g} > {best:.9g}"


def _centred(model, X):
    return X - X.mean(axis=0) * model.fit_intercept


def _one_against_rest(model, k):
    part = copy.copy(model)
    part.coef_, part.intercept_ = model.coef_[k], model.fit_intercept and model.intercept_[k]
    return part


def _objective_and_rounding(model, X, y, weights):
    """The second is what the objective may gain when the last digits of the scores change."""
    value = linear_oracles.objective(model, X.astype(_LONG), y, weights)
    terms = np.abs(X) @ np.abs(np.atleast_2d(model.coef_)).T + np.abs(model.intercept_)
    blur = 30 * _EPSILON * (terms.max() + np.abs(y).max())
    scale = linear_oracles.penalties(model)[0] * weights.sum()
    return value, scale * blur * (1 + blur) + 2 * blur * np.sqrt(scale * value)


def _reason(model):
    return model.certificate_.reason if hasattr(model, "certificate_") else "no model"


def main(first, stop=None):
    outcomes = collections.Counter()
    for seed in range(first, stop or first + 1):
        faulthandler.dump_traceback_later(_HUNG, exit=True)
        problem, start = draw(seed), time.process_time()
        try:
            outcome = remark = check(problem)
            if seed % _USED_ONE_IN == 0 and hasattr(problem.model, "certificate_"):
                check_uses(problem)
        except Exception as error:
            if stop is None:
                raise
            outcome, remark = "FAULT", f"FAULT {error!r} ({_reason(problem.model)})"
        outcomes[outcome] += 1
        seconds = time.process_time() - start
        if outcome in ("FAULT", "stalled", "time_limit") or seconds > TIME_LIMIT or stop is None:
            print(f"{seed}: {remark} after {seconds:.1f} s: {problem}", flush=True)
    print(dict(outcomes))
    return "FAULT" in outcomes


if __name__ == "__main__":
    faulthandler.enable()
    sys.exit(main(*map(int, sys.argv[1:])))
