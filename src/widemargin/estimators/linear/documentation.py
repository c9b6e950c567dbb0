"""The documentation that the linear estimators share, written once."""

import inspect
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_SHARED = """\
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


def documented(cls: Class) -> Class:
    """Fill the place marked {shared} in a class's docstring."""
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").format(shared=_SHARED)
    return cls
