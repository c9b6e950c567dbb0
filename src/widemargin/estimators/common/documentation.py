"""The documentation that the estimators share, written once."""

import inspect
from typing import TypeVar

from widemargin.kernels.registry import KERNELS

Class = TypeVar("Class", bound=type)

_NAMES = ", ".join(f'"{name}"' for name in KERNELS)
_FORMULAS = "\n".join(f"    {name}: {kind.formula}" for name, kind in KERNELS.items())
_KERNEL = f"""\
kernel : {{{_NAMES}, "precomputed"}} or callable, default="rbf"
{_FORMULAS}
    A callable maps two sets of rows to their kernel matrix.
degree : int, default=3
gamma : {{"scale", "auto"}} or float, default="scale"
    "scale" is 1 / (n_features * the weighted variance of X), with the standard deviation in
    the variance's place for a kernel of |x - z|_1. "auto" is 1 / n_features.
coef0 : float, default=0.0
tol : float, default=1e-3
    The largest violation of the optimality conditions that counts as converged.
cache_size : float, default=200
    Megabytes of kernel values that may be kept, over all threads.
shrinking : bool, default=True
    Accepted for compatibility. It has no effect.
max_iter : int, default=-1
    The most steps for each problem; -1 is no limit.
time_limit : float or None, default=None
    Seconds after which the fit returns the best model so far, with a warning.
n_jobs : int or None, default=None
    Threads. None is every core that the process may use, and fewer in a joblib worker.
warm_start : bool, default=False
    Start from the last fit, if X has the same rows or more of them. The optimum is the same.
verbose : bool, default=False
    Show a progress bar on standard error.
device : {{"cpu", "cuda"}}, default="cpu"
    Where a fit computes its kernel values. "cuda" needs an NVIDIA GPU and the cuda extra."""

_LOW_RANK = f"""\
n_components : int, default=500
    The most landmarks. More come closer to the exact SVM, and time grows up to their square.
kernel : {{{_NAMES}}}, default="rbf"
gamma, degree, coef0, time_limit, n_jobs, warm_start, verbose, device
    As for the exact SVMs.
tol : float, default=1e-4
    The largest relative gap that counts as converged.
cache_size : float, default=200
    Megabytes of features that may be kept. If they need more, each pass computes them anew.
max_iter : int, default=1000
    The most Newton steps for each problem.
random_state : int, RandomState or None, default=None
    Draws the rows among which the landmarks are chosen. None is a fixed seed."""

_LOW_RANK_ATTRIBUTES = """\
certificate_ : Certificate
    Of the problem that was solved, with these landmarks. It says nothing of the exact SVM.
support_vectors_, dual_coef_, intercept_
    The landmarks, which need not be training rows, and a row of coefficients for each function.
n_iter_ : int
    The most Newton steps that a problem took."""

_RIDGE = """\
kernel, gamma, degree, coef0, kernel_params
    As in scikit-learn's `KernelRidge`. The kernel is linear by default, a gamma of None is
    1 / n_features, and a callable takes two single rows.
landmarks : int, matrix or None, default=None
    The function may use only so many vectors, or only these. Time and memory then grow about in
    proportion to the rows, which may be Dask data. None uses every row.
tol : float, default=1e-8
    The largest relative gap between the primal and dual objectives that counts as converged.
cache_size : float, default=1100
    Megabytes of kernel values that may be kept. The others are computed in every pass.
time_limit, n_jobs, verbose
    As for the SVMs.
warm_start : bool, default=False
    Start from the last fit, whatever its rows were. The optimum is the same.

Attributes
----------
certificate_ : Certificate
    Whether the fit converged, its objectives and gap, and why it stopped.
X_fit_, dual_coef_, intercept_
    The training rows or the landmarks, and a row of coefficients for each of them.
loo_values_, loo_is_exact_
    Each row's prediction or scores in a fit to the other rows, and whether those are exact, as
    they are up to 2,500 rows. A fit on landmarks has neither, and a file keeps neither."""

_CLASSES = """\
class_weight : dict, "balanced" or None, default=None
    Multiplies the weight of each class's rows. "balanced" gives all classes equal weight.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    A score for each class, or for each pair of classes. Training is always by pairs.
break_ties : bool, default=False
    Settle tied votes by the scores, and not for the first class.
probability : bool, default=False
    Also fit `predict_proba`, by an inner cross-validation. `predict` then gives the most
    probable class."""

_ATTRIBUTES = """\
certificate_ : Certificate
    Whether the fit converged, its objectives, gap and violation, and why it stopped.
support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_
    As in scikit-learn, and sparse after a sparse fit. `coef_` needs the linear kernel."""

_LINEAR = """\
fit_intercept : bool, default=True
    The intercept is never penalised.
tol : float
    The largest relative gap between the primal and dual objectives that counts as converged.
time_limit : float or None, default=None
    Seconds after which an iterative fit returns the best model so far, with a warning.
n_jobs : int or None, default=None
    Threads. None is every core that the process may use, and fewer in a joblib worker.
warm_start : bool, default=False
    Start an iterative fit from the last coefficients. The optimum is the same.
verbose : bool, default=False
    Show a progress bar on standard error.

Attributes
----------
certificate_ : Certificate
    Whether the fit converged, its objectives and gap, and why it stopped.
coef_, intercept_
    As in scikit-learn, in float64."""

_LASSO = """\
positive : bool, default=False
    Keep the coefficients at or above zero.
max_iter : int, default=1000
    The most steps. Each solves the problem on a working set of columns.
precompute, copy_X, random_state, selection
    Accepted for compatibility. They have no effect."""

_FOLDS = """\
cv : int, splitter or iterable of (train, test), default=5
    As for `GridSearchCV`. With `groups`, a number of folds keeps each group whole."""

_PATHS = """\
fit_intercept : bool, default=True
    The intercept is never penalised.
n_jobs : int or None, default=None
    Threads, which take a fold each. None is every core that the process may use.
verbose : bool, default=False
    Show a progress bar on standard error.

Attributes
----------
certificate_, coef_, intercept_
    Of the fit to all the rows with the chosen penalty."""

_SEARCH = """\
param_grid : dict, list of dicts or None, default=None
    The candidates, as for `GridSearchCV`. With None, the ranges are derived from the data.
cv : int, splitter or iterable of (train, test), default=5
    As for `GridSearchCV`. Without a grid, a number of folds shuffles the rows. With `groups`, it
    keeps each group whole.
scoring : str, callable or None, default=None
    One of scikit-learn's scorers, or a function of (estimator, X, y). None is accuracy, or R**2.
kernel, C, gamma, degree, coef0 : default=None
    A value is kept, unless the grid sets it. None is chosen, or with a grid is the SVM's default.
time_limit : float or None, default=None
    Seconds for the search and the last fit together. If it cuts in, there is a warning.
random_state : int, RandomState or None, default=None
    Draws the subsamples and the shuffle of a search without a grid. None is a fixed seed.
warm_start : bool, default=False
    Start the last fit from the one before. The search always starts afresh.
tol, cache_size, shrinking, max_iter, n_jobs, verbose, device
    As for a single fit."""

_CHOICE = """\
best_estimator_, best_params_, best_score_, best_index_, cv_results_, n_splits_
    As in `GridSearchCV`. The fitted attributes of `best_estimator_`, such as `certificate_`,
    can also be read from this estimator.
screening_results_ : dict
    The candidates that a search without a grid tried on subsamples, with their `n_rows`.
timed_out_ : bool
    Whether `time_limit` cut the search short."""


def documented(cls: Class) -> Class:
    """Fill the marked places, such as {kernel} and {attributes}, in a class's docstring."""
    text = inspect.cleandoc(cls.__doc__ or "")
    cls.__doc__ = text.format(
        kernel=_KERNEL,
        classes=_CLASSES,
        attributes=_ATTRIBUTES,
        linear=_LINEAR,
        lasso=_LASSO,
        folds=_FOLDS,
        paths=_PATHS,
        ridge=_RIDGE,
        search=_SEARCH,
        choice=_CHOICE,
        low_rank=_LOW_RANK,
        low_rank_attributes=_LOW_RANK_ATTRIBUTES,
    )
    return cls
