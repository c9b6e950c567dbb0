"""The kinds of model that a file can hold, and what it keeps of each.

The names of kinds and of fields are part of the file format, and stay when Python's names change.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from widemargin.estimators.compression.models import (
    CompressedKernelClassifier,
    CompressedOneClassSVM,
    CompressedSVC,
    CompressedSVR,
)
from widemargin.estimators.compression.report import Compression
from widemargin.estimators.linear.lasso import ElasticNet, Lasso
from widemargin.estimators.linear.logistic import LogisticRegression
from widemargin.estimators.linear.regression import LinearRegression, Ridge
from widemargin.estimators.linear.ridge_classifier import RidgeClassifier
from widemargin.estimators.linear.svm import LinearSVC, LinearSVR
from widemargin.estimators.linear_cv.lasso import ElasticNetCV, LassoCV
from widemargin.estimators.linear_cv.logistic import LogisticRegressionCV
from widemargin.estimators.linear_cv.ridge import RidgeCV
from widemargin.estimators.low_rank.nystroem import NystroemSVC, NystroemSVR
from widemargin.estimators.ridge.models import (
    KernelLogisticRegression,
    KernelRidge,
    KernelRidgeClassifier,
)
from widemargin.estimators.svm.classifiers import SVC, NuSVC
from widemargin.estimators.svm.one_class import OneClassSVM
from widemargin.estimators.svm.regressors import SVR, NuSVR
from widemargin.estimators.tuning.results import parameter_columns
from widemargin.estimators.tuning.tuned import TunedSVC, TunedSVR
from widemargin.kernels.kernel import Kernel

Sections = dict[str, dict[str, Any]]

# The attribute that each fitted field holds. Any other field, such as "classes", holds "classes_".
ATTRIBUTES = {
    "best": "best_estimator_",
    "best_parameters": "best_params_",
    "class_weights": "class_weight_",
    "coefficients": "coef_",
    "dual_coefficients": "dual_coef_",
    "errors": "_errors",  # two rows: the sorted out-of-fold errors, and the share that each covers
    "feature_count": "n_features_in_",
    "feature_names": "feature_names_in_",
    "first_index": "_first_index",  # of column 0, in a model from LIBSVM, which takes any width
    "fold_count": "n_splits_",
    "gap": "dual_gap_",
    "intercepts": "intercept_",
    "is_multilabel": "_is_multilabel",
    "is_softmax": "_is_softmax",
    "iterations": "n_iter_",
    "kernel": "_kernel",  # as fitted, with gamma as a number
    "linear_weights": "_linear_weights",  # where they are more exact than the vectors' sum
    "losses": "loss_curve_",
    "margins": "margin_",
    "paths": "coefs_paths_",
    "precedence": "_precedence",  # the classes' places, in the order that wins ties
    "results": "cv_results_",
    "screening": "screening_results_",
    "sigmoids": "_sigmoids",  # -probA_ and -probB_, as two columns
    "singular_values": "singular_",
    "status": "fit_status_",
    "support_counts": "n_support_",
    "training_shape": "shape_fit_",
}


def _attributes(keys: str) -> dict[str, str]:
    return {key: ATTRIBUTES.get(key, f"{key}_") for key in keys.split()}


@dataclass(frozen=True)
class EstimatorKind:
    """Fields map a key in the file to an attribute, whose value may itself be a model.

    `store` may change or add to the "parameters" and "fitted" that are about to be written.
    `restore` gets those that were read, once they are set, and checks and completes the model.
    """

    type: type
    fields: Mapping[str, str]
    optional: Mapping[str, str]
    store: Callable[[Any, Sections], None]
    restore: Callable[[Any, Sections], None]

    def plus(self, estimator: Any, fields: str = "", optional: str = "") -> "EstimatorKind":
        """The kind of an estimator that has these fields as well."""
        more = {**self.fields, **_attributes(fields)}, {**self.optional, **_attributes(optional)}
        return EstimatorKind(estimator, *more, self.store, self.restore)


def _refuse_callable(kernel: Any) -> None:
    if callable(kernel):
        raise ValueError(
            f"Cannot save the callable kernel {getattr(kernel, '__name__', kernel)!r}: a model "
            'file holds no code. Use kernel="precomputed", or pickle the model.'
        )


def _check_floats(fitted: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if key in fitted and fitted[key].dtype not in (np.float32, np.float64):
            raise ValueError(f"its {key} are not floating-point numbers")


def _store_kernel(model: Any, sections: Sections) -> None:
    _refuse_callable(model.kernel)
    _refuse_callable(model._kernel.function)
    _count_landmarks(sections["parameters"])


def _count_landmarks(parameters: dict[str, Any]) -> None:
    """Given landmarks are kept as their number, since the vectors hold those that are used."""
    if np.ndim(landmarks := parameters.get("landmarks", 0)) == 2:
        parameters["landmarks"] = np.shape(landmarks)[0]


def _restore_kernel(model: Any, sections: Sections) -> None:
    if not isinstance(model._kernel, Kernel):
        raise ValueError("its kernel is not one")
    numbers = "support_vectors", "dual_coefficients", "intercepts", "sigmoids", "linear_weights"
    _check_floats(sections["fitted"], *numbers)
    if not (model._first_index is None or model._first_index in range(2)):
        raise ValueError("its first index is neither 0 nor 1")
    order = sections["fitted"].get("precedence")
    if order is not None and not (
        order.dtype.kind == "i" and sorted(order.tolist()) == list(range(len(model.classes_)))
    ):
        raise ValueError("its precedence is not an order of its classes")
    model._prepare()


def _description(value: Any) -> str:
    """Words for a scorer or a splitter, which are the same on every run."""
    text = repr(value)
    if " at 0x" in text or isinstance(value, list | tuple | np.ndarray):
        return f"<{getattr(value, '__qualname__', type(value).__qualname__)}>"
    return " ".join(text.split())


def _describe_code(parameters: dict[str, Any]) -> None:
    for name in "cv", "scoring":
        if not isinstance(parameters.get(name), str | Integral | None):
            parameters[name] = _description(parameters[name])


def _plain_grid(grid: Any) -> Any:
    if not isinstance(grid, Mapping):
        return grid if grid is None else [_plain_grid(part) for part in grid]
    for kernel in grid.get("kernel", ()):
        _refuse_callable(kernel)
    return {name: list(v) if isinstance(v, range) else v for name, v in grid.items()}


def _store_search(model: Any, sections: Sections) -> None:
    parameters, fitted = sections["parameters"], sections["fitted"]
    _refuse_callable(model.kernel)
    parameters["param_grid"] = _plain_grid(model.param_grid)
    _describe_code(parameters)
    for key in "results", "screening":  # their "param_" columns follow from "params"
        fitted[key] = {k: v for k, v in fitted[key].items() if not k.startswith("param_")}


def _restore_search(model: Any, sections: Sections) -> None:
    if type(model.best_estimator_) is not model._model_type:
        raise ValueError(f"its chosen model is no {model._model_type.__name__}")
    model.cv_results_, model.screening_results_ = (
        parameter_columns(table["params"]) | table
        for table in (model.cv_results_, model.screening_results_)
    )
    _check_floats(sections["fitted"], "errors")


def _store_compressed(model: Any, sections: Sections) -> None:
    _store_kernel(model, sections)
    sections["fitted"]["compression"] = model.compression_._lasting()
    unfitted, names = model.estimator, {kind.type: name for name, kind in KINDS.items()}
    sections["parameters"]["estimator"] = None  # unless it is of a kind that a file can name
    if type(unfitted) in names:
        settings = unfitted.get_params(deep=False)
        _count_landmarks(settings)
        if isinstance(settings.get("random_state"), np.random.RandomState):
            settings["random_state"] = None
        sections["parameters"]["estimator"] = {
            "kind": names[type(unfitted)],
            "parameters": settings,
        }


def _restore_compressed(model: Any, sections: Sections) -> None:
    _restore_kernel(model, sections)
    _check_floats(sections["fitted"], "errors")
    known = Compression.__dataclass_fields__
    model.compression_ = Compression(**{k: v for k, v in model.compression_.items() if k in known})
    if (unfitted := model.estimator) is not None:
        model.estimator = KINDS[unfitted["kind"]].type(**unfitted["parameters"])


def _store_linear(model: Any, sections: Sections) -> None:
    _describe_code(parameters := sections["parameters"])
    for name in parameters.keys() & {"alphas", "Cs", "l1_ratio", "l1_ratios"}:
        if not isinstance(parameters[name], list | tuple) and np.ndim(parameters[name]):
            parameters[name] = np.asarray(parameters[name])  # such as a range
    if np.ndim(parameters.get("precompute", False)):  # a Gram matrix, which had no effect
        parameters["precompute"] = False


def _restore_linear(model: Any, sections: Sections) -> None:
    _check_floats(sections["fitted"], "coefficients")
    model._prepare()


def _family(store: Any, restore: Any, fields: str, optional: str = "") -> EstimatorKind:
    return EstimatorKind(object, _attributes(fields), _attributes(optional), store, restore)


_VECTORS = "kernel support_vectors dual_coefficients intercepts feature_count"
_CLASSES = "classes class_weights"
_LOW_RANK = _family(
    _store_kernel, _restore_kernel, f"{_VECTORS} certificate iterations", "feature_names"
)
_KERNEL_RIDGE = _LOW_RANK.plus(KernelRidge, "training_shape", "support")
_SVR = _LOW_RANK.plus(
    SVR, "support support_counts status training_shape", "first_index linear_weights"
)
_SVC = _SVR.plus(SVC, f"{_CLASSES} margins", "sigmoids precedence")
_COMPRESSED = _family(
    _store_compressed,
    _restore_compressed,
    f"{_VECTORS} training_shape compression",
    "feature_names first_index",
)
_LINEAR = _family(
    _store_linear,
    _restore_linear,
    "coefficients intercepts feature_count certificate",
    "feature_names",
)
_ITERATIVE = _LINEAR.plus(Ridge, "iterations")
_LASSO_CV = _ITERATIVE.plus(LassoCV, "gap alpha alphas")
_LASSO_CV = replace(_LASSO_CV, fields={**_LASSO_CV.fields, "errors": "mse_path_"})
_CHOICE = "best best_parameters best_score best_index results screening fold_count timed_out"
_SEARCH = _family(_store_search, _restore_search, _CHOICE)

KINDS = {
    "svc": _SVC,
    "nu-svc": _SVC.plus(NuSVC),
    "svr": _SVR,
    "nu-svr": _SVR.plus(NuSVR),
    "one-class-svm": _SVR.plus(OneClassSVM),
    "nystroem-svc": _LOW_RANK.plus(NystroemSVC, f"{_CLASSES} margins", "sigmoids"),
    "nystroem-svr": _LOW_RANK.plus(NystroemSVR),
    "kernel-ridge": _KERNEL_RIDGE,
    "kernel-ridge-classifier": _KERNEL_RIDGE.plus(KernelRidgeClassifier, _CLASSES),
    "kernel-logistic-regression": _KERNEL_RIDGE.plus(KernelLogisticRegression, _CLASSES),
    "linear-regression": _LINEAR.plus(LinearRegression, optional="rank singular_values"),
    "ridge": _ITERATIVE,
    "ridge-classifier": _ITERATIVE.plus(RidgeClassifier, _CLASSES, "is_multilabel"),
    "lasso": _ITERATIVE.plus(Lasso, "gap"),
    "elastic-net": _ITERATIVE.plus(ElasticNet, "gap"),
    "lasso-cv": _LASSO_CV,
    "elastic-net-cv": _LASSO_CV.plus(ElasticNetCV, "l1_ratio"),
    "ridge-cv": _ITERATIVE.plus(RidgeCV, "alpha best_score"),
    "logistic-regression-cv": _ITERATIVE.plus(
        LogisticRegressionCV, f"{_CLASSES} C Cs l1_ratio l1_ratios scores paths"
    ),
    "logistic-regression": _ITERATIVE.plus(LogisticRegression, _CLASSES, "losses"),
    "linear-svc": _ITERATIVE.plus(LinearSVC, _CLASSES),
    "linear-svr": _ITERATIVE.plus(LinearSVR),
    "tuned-svc": _SEARCH.plus(TunedSVC),
    "tuned-svr": _SEARCH.plus(TunedSVR, "errors"),
    "compressed-svc": _COMPRESSED.plus(CompressedSVC, "classes", "sigmoids precedence"),
    "compressed-kernel-classifier": _COMPRESSED.plus(
        CompressedKernelClassifier, "classes is_softmax"
    ),
    "compressed-svr": _COMPRESSED.plus(CompressedSVR, optional="errors"),
    "compressed-one-class-svm": _COMPRESSED.plus(CompressedOneClassSVM),
}
