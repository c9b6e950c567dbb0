"""The kinds of model that a file can hold, and what it keeps of each.

The names of kinds and of fields are part of the file format, and stay when Python's names change.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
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

_NAMES = {"feature_names": "feature_names_in_"}
_CLASSES = {"classes": "classes_", "class_weights": "class_weight_"}
_STEPS = {"iterations": "n_iter_"}
_LASSO = _STEPS | {"gap": "dual_gap_"}
_LASSO_PATH = _LASSO | {"alpha": "alpha_", "alphas": "alphas_", "errors": "mse_path_"}
_LOGISTIC_PATH = {"C": "C_", "Cs": "Cs_", "l1_ratio": "l1_ratio_", "l1_ratios": "l1_ratios_"}
_LOGISTIC_PATH |= {"scores": "scores_", "paths": "coefs_paths_"}


@dataclass(frozen=True)
class EstimatorKind:
    """Fields map a key in the file to an attribute, whose value may itself be a model.

    `store` may change or add to the "parameters" and "fitted" that are about to be written.
    `restore` gets those that were read, once they are set, and checks and completes the model.
    """

    type: type
    fields: Mapping[str, str]
    optional: Mapping[str, str] = field(default_factory=dict)
    store: Callable[[Any, Sections], None] = lambda model, sections: None
    restore: Callable[[Any, Sections], None] = lambda model, sections: None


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


def _kernel_machine(estimator: type) -> EstimatorKind:
    fields = {
        "kernel": "_kernel",
        "support": "support_",
        "support_vectors": "support_vectors_",
        "support_counts": "n_support_",
        "dual_coefficients": "dual_coef_",
        "intercepts": "intercept_",
        "iterations": "n_iter_",
        "status": "fit_status_",
        "training_shape": "shape_fit_",
        "feature_count": "n_features_in_",
        "certificate": "certificate_",
    }
    optional = _NAMES | {"first_index": "_first_index"}
    return EstimatorKind(estimator, fields, optional, _store_kernel, _restore_kernel)


def _kernel_classifier(estimator: type) -> EstimatorKind:
    kind = _kernel_machine(estimator)
    optional = {"sigmoids": "_sigmoids", "linear_weights": "_linear_weights"}
    optional |= {"precedence": "_precedence"}
    fields = {**kind.fields, **_CLASSES, "margins": "margin_"}
    return replace(kind, fields=fields, optional={**kind.optional, **optional})


def _store_compressed(model: Any, sections: Sections) -> None:
    _store_kernel(model, sections)
    sections["fitted"]["compression"] = model.compression_._lasting()
    recipe, names = model.estimator, {kind.type: name for name, kind in KINDS.items()}
    sections["parameters"]["estimator"] = None  # unless it is of a kind that a file can name
    if type(recipe) in names:
        settings = recipe.get_params(deep=False)
        _count_landmarks(settings)
        if isinstance(settings.get("random_state"), np.random.RandomState):
            settings["random_state"] = None
        sections["parameters"]["estimator"] = {"kind": names[type(recipe)], "parameters": settings}


def _restore_compressed(model: Any, sections: Sections) -> None:
    _restore_kernel(model, sections)
    _check_floats(sections["fitted"], "errors")
    known = Compression.__dataclass_fields__
    model.compression_ = Compression(**{k: v for k, v in model.compression_.items() if k in known})
    if (recipe := model.estimator) is not None:
        model.estimator = KINDS[recipe["kind"]].type(**recipe["parameters"])


def _shared_vectors(estimator: type, fields: Mapping[str, str], **optional: str) -> EstimatorKind:
    shared = {
        "kernel": "_kernel",
        "support_vectors": "support_vectors_",
        "dual_coefficients": "dual_coef_",
        "intercepts": "intercept_",
        "feature_count": "n_features_in_",
    }
    return EstimatorKind(
        estimator, {**shared, **fields}, _NAMES | optional, _store_kernel, _restore_kernel
    )


def _low_rank(estimator: type, fields: Mapping[str, str], **optional: str) -> EstimatorKind:
    own = {"certificate": "certificate_", **_STEPS, **fields}
    return _shared_vectors(estimator, own, **optional)


def _kernel_ridge(estimator: type, fields: Mapping[str, str]) -> EstimatorKind:
    return _low_rank(estimator, {"training_shape": "shape_fit_", **fields}, support="support_")


def _compressed(estimator: type, fields: Mapping[str, str], **optional: str) -> EstimatorKind:
    own = {"training_shape": "shape_fit_", "compression": "compression_", **fields}
    kind = _shared_vectors(estimator, own, first_index="_first_index", **optional)
    return replace(kind, store=_store_compressed, restore=_restore_compressed)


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


def _linear(estimator: type, fields: Mapping[str, str], **optional: str) -> EstimatorKind:
    shared = {
        "coefficients": "coef_",
        "intercepts": "intercept_",
        "feature_count": "n_features_in_",
        "certificate": "certificate_",
    }
    return EstimatorKind(
        estimator, {**shared, **fields}, _NAMES | optional, _store_linear, _restore_linear
    )


def _search(estimator: type, **more: str) -> EstimatorKind:
    fields = {
        "best": "best_estimator_",
        "best_parameters": "best_params_",
        "best_score": "best_score_",
        "best_index": "best_index_",
        "results": "cv_results_",
        "screening": "screening_results_",
        "fold_count": "n_splits_",
        "timed_out": "timed_out_",
    }
    return EstimatorKind(estimator, fields | more, store=_store_search, restore=_restore_search)


KINDS = {
    "svc": _kernel_classifier(SVC),
    "nu-svc": _kernel_classifier(NuSVC),
    "svr": _kernel_machine(SVR),
    "nu-svr": _kernel_machine(NuSVR),
    "one-class-svm": _kernel_machine(OneClassSVM),
    "nystroem-svc": _low_rank(NystroemSVC, _CLASSES | {"margins": "margin_"}, sigmoids="_sigmoids"),
    "nystroem-svr": _low_rank(NystroemSVR, {}),
    "kernel-ridge": _kernel_ridge(KernelRidge, {}),
    "kernel-ridge-classifier": _kernel_ridge(KernelRidgeClassifier, _CLASSES),
    "kernel-logistic-regression": _kernel_ridge(KernelLogisticRegression, _CLASSES),
    "linear-regression": _linear(LinearRegression, {}, rank="rank_", singular_values="singular_"),
    "ridge": _linear(Ridge, _STEPS),
    "ridge-classifier": _linear(RidgeClassifier, _CLASSES | _STEPS, is_multilabel="_is_multilabel"),
    "lasso": _linear(Lasso, _LASSO),
    "elastic-net": _linear(ElasticNet, _LASSO),
    "lasso-cv": _linear(LassoCV, _LASSO_PATH),
    "elastic-net-cv": _linear(ElasticNetCV, _LASSO_PATH | {"l1_ratio": "l1_ratio_"}),
    "ridge-cv": _linear(RidgeCV, _STEPS | {"alpha": "alpha_", "best_score": "best_score_"}),
    "logistic-regression-cv": _linear(LogisticRegressionCV, _CLASSES | _STEPS | _LOGISTIC_PATH),
    "logistic-regression": _linear(LogisticRegression, _CLASSES | _STEPS, losses="loss_curve_"),
    "linear-svc": _linear(LinearSVC, _CLASSES | _STEPS),
    "linear-svr": _linear(LinearSVR, _STEPS),
    "tuned-svc": _search(TunedSVC),
    "tuned-svr": _search(TunedSVR, errors="_errors"),
    "compressed-svc": _compressed(
        CompressedSVC, {"classes": "classes_"}, sigmoids="_sigmoids", precedence="_precedence"
    ),
    "compressed-kernel-classifier": _compressed(
        CompressedKernelClassifier, {"classes": "classes_", "is_softmax": "_is_softmax"}
    ),
    "compressed-svr": _compressed(CompressedSVR, {}, errors="_errors"),
    "compressed-one-class-svm": _compressed(CompressedOneClassSVM, {}),
}
