"""The lasso's path beside scikit-learn's, skglm's and celer's, at the same objective.

Each library's `tol` means something else. So a peer's is lowered until every one of its fits is as
near the optimum as ours is proved to be, and only that last run is timed.
"""

import warnings
from functools import partial

import celer
import numpy as np
import scipy.sparse as sp
import skglm
from measure import best_time, header, row
from sklearn.linear_model import lasso_path
from threadpoolctl import threadpool_limits

import widemargin as wm

_EXCESS = 1e-4  # of the objective over the optimum, at any alpha
_TOLERANCES = 10 ** -np.arange(3, 12, 0.5)
_HOPELESS = 5  # seconds, and times our own: a peer that takes more of both is pressed no further
_ENDS = 1e-2, 1e-3  # the last alpha over the first: the defaults of glmnet and of scikit-learn


def _scikit_learn(X, y, alphas, tol):
    return lasso_path(X, y, alphas=alphas, tol=tol, max_iter=100_000)[1]


def _skglm(X, y, alphas, tol):
    # Its tol is on the gradient, and so in the units of alpha.
    return skglm.Lasso(fit_intercept=False, tol=100 * tol * alphas[0]).path(X, y, alphas)[1]


def _celer(X, y, alphas, tol):
    return celer.celer_path(X, y, "lasso", alphas=alphas, tol=tol, prune=True)[1]


_PEERS = {"scikit-learn": (_scikit_learn, 2), "skglm": (_skglm, 1), "celer": (_celer, 1)}


def _objectives(X, y, alphas, coefs):
    return np.square(y[:, None] - X @ coefs).mean(axis=0) / 2 + alphas * np.abs(coefs).sum(axis=0)


def _contend(peer, X, y, alphas, optima, ours):
    """The time at the loosest tol that is close enough, and the largest excess there."""
    X = sp.csc_matrix(X) if sp.issparse(X) else np.asfortranarray(X)  # as it would have it
    peer(X, y, alphas[:3], 1e-3)  # compiles
    for tol in _TOLERANCES:
        call = partial(peer, X, y, alphas, tol)
        seconds, coefs = best_time(call, 1, 0)
        excess = (_objectives(X, y, alphas, coefs) / optima - 1).max()
        if excess <= _EXCESS or seconds > _HOPELESS * max(ours, 1):
            break
    return min(seconds, best_time(call)[0]) if seconds < 2 else seconds, excess


def race(workloads):
    """Returns whether every path was at the optimum, and as fast as is asked of it."""
    header("Workload", "Shape", "Last alpha", "Kept", "Path, s", *_PEERS)
    good = True
    for name, work in workloads:
        for end in _ENDS:
            X, y = work.X, work.y
            path = partial(wm.Lasso.path, X, y, eps=end, n_jobs=1)
            alphas, exact, gaps = path(tol=1e-9)
            optima = _objectives(X, y, alphas, exact) - gaps
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                seconds, (_, coefs, _) = best_time(path)
                good &= (_objectives(X, y, alphas, coefs) / optima - 1).max() <= _EXCESS
                cells = []
                for peer, least in _PEERS.values():
                    theirs, excess = _contend(peer, X, y, alphas, optima, seconds)
                    good &= theirs >= least * seconds and excess > -1e-12
                    short = f", and {excess:.1e} above the optimum" * bool(excess > _EXCESS)
                    cells.append(f"{theirs:.3g} s, {theirs / seconds:.1f}x{short}")
            shape, kept = "{:,} x {:,}".format(*X.shape), f"{np.count_nonzero(coefs[:, -1]):,}"
            row(name, shape, f"1 / {1 / end:,.0f}", kept, seconds, *cells)
    return bool(good)
