"""How an estimator declares its parameters, and the groups of them that several inherit."""

import inspect
import re
from collections.abc import Callable
from dataclasses import Field, field, make_dataclass
from typing import Any, TypeVar, dataclass_transform

from widemargin.kernels.registry import KERNELS

Class = TypeVar("Class", bound=type)

_NAMES = ", ".join(f'"{name}"' for name in KERNELS)
_FORMULAS = "\n        ".join(f"{name}: {kind.formula}" for name, kind in KERNELS.items())
_HEADING = re.compile(r"\n+(Parameters|Attributes)\n-+\n")
_ENTRY = re.compile(r"^(\S.*?)(?: : .*)?$(?:\n .*)*", re.MULTILINE)  # names, a type, and a meaning


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(field,))
def with_parameters(cls: Class) -> Class:
    """Give a class the `__init__` of a keyword-only dataclass, and its bases' documentation.

    The class's own parameters come first, then those of its decorated bases. The sections
    Parameters and Attributes of its docstring gain the bases' entries for any names that they lack.

    It does not become a dataclass, because Dask hashes and copies those by their fields alone, and
    would take two fitted models with equal parameters for one.
    """
    own = {}
    for name, kind in inspect.get_annotations(cls).items():
        if not name.startswith("_"):
            given = vars(cls)[name]
            given = given if isinstance(given, Field) else field(default=given)
            own[name] = name, kind, given
            setattr(cls, name, given.default)
    summary, *sections = _HEADING.split(inspect.cleandoc(cls.__doc__ or ""))
    cls._declared = own, dict(zip(sections[::2], sections[1::2], strict=True))  # type: ignore[attr-defined]

    declared = [vars(base)["_declared"] for base in cls.__mro__ if "_declared" in vars(base)]
    fields: dict[str, Any] = {}
    for each, _ in declared:
        fields |= {name: entry for name, entry in each.items() if name not in fields}
    made = make_dataclass(cls.__name__, fields.values(), eq=False, repr=False, kw_only=True)
    cls.__init__ = vars(made)["__init__"]  # type: ignore[misc]

    fixed = {name for name, _, given in fields.values() if not given.init}
    cls._parameter_names = [name for name in fields if name not in fixed]  # type: ignore[attr-defined]
    for title in "Parameters", "Attributes":
        if entries := _first_entries([texts.get(title, "") for _, texts in declared], fixed):
            summary += "\n".join(["\n", title, "-" * len(title), *entries])
    cls.__doc__ = summary
    return cls


def declared_parameters(estimator: Any) -> dict[str, Any]:
    """Unlike `get_params`, it is not changed by the `__init__` of a user's subclass."""
    return {name: getattr(estimator, name) for name in estimator._parameter_names}


def _first_entries(sections: list[str], left_out: set[str]) -> list[str]:
    """The entries that describe some name for the first time."""
    entries, seen = [], set(left_out)
    for entry in _ENTRY.finditer("\n".join(sections)):
        if not seen.issuperset(names := entry[1].split(", ")):
            entries.append(entry[0])
            seen.update(names)
    return entries


@with_parameters
class RunOptions:
    """Of every estimator.

    Parameters
    ----------
    n_jobs : int or None, default=None
        Threads. None is every core that the process may use, and fewer in a joblib worker.
    verbose : bool, default=False
        Show a progress bar on standard error.
    """

    n_jobs: int | None = None
    verbose: bool | int = False


@with_parameters
class FitOptions(RunOptions):
    """Of those that solve one problem.

    Parameters
    ----------
    tol : float
        The largest relative gap between the primal and dual objectives that counts as converged.
    time_limit : float or None, default=None
        Seconds after which an iterative fit returns the best model so far, with a warning.
    warm_start : bool, default=False
        Start an iterative fit from the last one. The optimum is the same.

    Attributes
    ----------
    certificate_ : Certificate
        Whether the fit converged, its objectives, gap and violation, and why it stopped.
    """

    tol: float = 1e-4
    time_limit: float | None = None
    warm_start: bool = False


@with_parameters
class ClassOptions:
    """Of the classifiers.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows. "balanced" gives all classes equal weight.

    Attributes
    ----------
    classes_, class_weight_
        The classes that have any weight, and the multiplier of each.
    """

    class_weight: dict[Any, float] | str | None = None


@with_parameters
class VoteOptions:
    """Of the classifiers that have a function for each pair of classes.

    Parameters
    ----------
    probability : bool, default=False
        Also fit `predict_proba`, by an inner cross-validation. `predict` then gives the most
        probable class.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A score for each class, or for each pair of classes. Training is always by pairs.
    break_ties : bool, default=False
        Settle tied votes by the scores, and not for the first class.
    """

    probability: bool = False
    decision_function_shape: str = "ovr"
    break_ties: bool = False


@with_parameters
class KernelOptions:
    __doc__ = f"""Of the SVMs that are given their kernel.

    Parameters
    ----------
    kernel : {{{_NAMES}, "precomputed"}} or callable, default="rbf"
        {_FORMULAS}
        A callable maps two sets of rows to their kernel matrix.
    degree : int, default=3
    gamma : {{"scale", "auto"}} or float, default="scale"
        "scale" is 1 / (n_features * the weighted variance of X), with the standard deviation in
        the variance's place for a kernel of |x - z|_1. "auto" is 1 / n_features.
    coef0 : float, default=0.0
    """

    kernel: str | Callable[[Any, Any], Any] = "rbf"
    degree: int = 3
    gamma: str | float = "scale"
    coef0: float = 0.0


@with_parameters
class DualOptions(FitOptions):
    """Of the exact SVMs.

    Parameters
    ----------
    tol : float, default=1e-3
        The largest violation of the optimality conditions that counts as converged.
    cache_size : float, default=200
        Megabytes of kernel values that may be kept, over all threads.
    shrinking : bool, default=True
        Accepted for compatibility. It has no effect.
    max_iter : int, default=-1
        The most steps for each problem; -1 is no limit.
    warm_start : bool, default=False
        Start from the last fit, if X has the same rows or more of them. The optimum is the same.
    device : {"cpu", "cuda"}, default="cpu"
        Where a fit computes its kernel values. "cuda" needs an NVIDIA GPU and the cuda extra.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, n_iter_, fit_status_
        As in scikit-learn, and sparse after a sparse fit. `coef_` needs the linear kernel.
    """

    tol: float = 1e-3
    cache_size: float = 200
    shrinking: bool = True
    max_iter: int = -1
    device: str = "cpu"


@with_parameters
class LinearOptions:
    """Of the linear models.

    Parameters
    ----------
    fit_intercept : bool, default=True
        The intercept is never penalised.

    Attributes
    ----------
    coef_, intercept_
        As in scikit-learn, in float64.
    """

    fit_intercept: bool = True


@with_parameters
class NewtonOptions(FitOptions):
    """Of the linear SVMs and logistic regression.

    Parameters
    ----------
    max_iter : int, default=1000
        The most Newton steps for each problem.
    dual, intercept_scaling, random_state
        Accepted for compatibility. They have no effect.

    Attributes
    ----------
    n_iter_
        The most steps that a problem took.
    """

    max_iter: int = 1000
    dual: bool | str = "auto"
    intercept_scaling: float = 1
    random_state: Any = None
    verbose: bool | int = 0


@with_parameters
class SquaresOptions:
    """Of least squares, with any penalty.

    Parameters
    ----------
    positive : bool, default=False
        Keep the coefficients at or above zero.
    copy_X : bool, default=True
        Accepted for compatibility. X is never changed.
    """

    positive: bool = False
    copy_X: bool = True


@with_parameters
class RidgeOptions(SquaresOptions, FitOptions):
    """Of ridge regression and its classifier.

    Parameters
    ----------
    alpha : float or array, default=1.0
        The strength of the penalty, or one for each target or each column of the scores.
    max_iter : int or None, default=None
        The most Newton steps, where X is too wide to factorise. None is 1,000.
    solver, random_state
        Accepted for compatibility. They have no effect.

    Attributes
    ----------
    n_iter_
        The passes or steps for each target.
    """

    alpha: Any = field(default=1.0, kw_only=False)
    max_iter: int | None = None
    solver: str = "auto"
    random_state: Any = None


@with_parameters
class LassoOptions(SquaresOptions):
    """Of the lasso and the elastic net.

    Parameters
    ----------
    max_iter : int, default=1000
        The most steps. Each solves the problem on a working set of columns.
    precompute, random_state, selection
        Accepted for compatibility. They have no effect.

    Attributes
    ----------
    dual_gap_, n_iter_
        For each target, the absolute gap and the steps taken.
    """

    max_iter: int = 1000
    precompute: Any = False
    random_state: Any = None
    selection: str = "cyclic"
