"""From svm-train's flags and rows, through an estimator, to what its model file holds."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.base.warning import warn
from widemargin.cli.libsvm.flags import Given
from widemargin.estimators.common.estimator import predictor_of
from widemargin.formats.libsvm.contents import (
    CLASSIFIERS,
    KERNEL_PARAMETERS,
    LARGEST_LABEL,
    SVM_TYPES,
    LibsvmModel,
)
from widemargin.formats.libsvm.estimators import ESTIMATORS, KERNELS, contents_of
from widemargin.native.memory import Array
from widemargin.predictors.pairs import reordered_pairs
from widemargin.solvers.certificate import Certificate
from widemargin.tables.readers.libsvm_text import LibsvmRows

_KERNEL_FLAGS = {"degree": "d", "gamma": "g", "coef0": "r"}
_FLAGS = {"C": "c", "nu": "n", "epsilon": "p", "cache_size": "m", "tol": "e"}


def fit(given: Given, rows: LibsvmRows) -> tuple[LibsvmModel, list[Certificate]]:
    """The model, and a certificate for each of its functions."""
    svm_type, kernel_type = SVM_TYPES[given["s"]], list(KERNEL_PARAMETERS)[given["t"]]
    kernel = {key: given[_KERNEL_FLAGS[key]] for key in KERNEL_PARAMETERS[kernel_type]}
    accepted = inspect.signature(ESTIMATORS[svm_type]).parameters
    others = {key: given[letter] for key, letter in _FLAGS.items() if key in accepted}
    model = ESTIMATORS[svm_type](kernel=KERNELS[kernel_type], **kernel, **others)
    y = class_labels(rows) if svm_type in CLASSIFIERS else rows.labels
    if svm_type in CLASSIFIERS:
        if y.min() == y.max():
            warn("training data in only one class.")
            return _constant(svm_type, kernel_type, kernel, y[:1], bool(given["b"])), []
        _set_classes(model, given, y)
    if kernel_type == "precomputed":
        numbers = serials(rows)
        model.fit(rows.X[:, numbers].toarray(), y)
    else:
        first = rows.first_index
        model.fit(rows.aligned(first, max(rows.X.shape[1] - first, 1)), y)
    predictor = replace(predictor_of(model), first_index=rows.first_index)
    if kernel_type == "precomputed" and predictor.expansion:
        predictor.expansion.vectors = numbers[model.support_] - 1
    parts = list(model.certificate_.parts)
    if svm_type in CLASSIFIERS:
        order = _label_order(y, model.classes_)
        predictor = replace(predictor, head=predictor_of(model, precedence=order).head)
        parts = [parts[place] for place in reordered_pairs(order)[0]]
    return contents_of(model, predictor), parts


def class_labels(rows: LibsvmRows) -> Array:
    for row in np.flatnonzero(np.abs(rows.labels) > LARGEST_LABEL)[:1].tolist():
        raise rows.error(row, f"a class's label cannot be past {LARGEST_LABEL:,}")
    return rows.labels.astype(np.int64)


def serials(rows: LibsvmRows) -> Array:
    """For a precomputed kernel, the index under which each row is found in the others."""
    numbers, largest = rows.X[:, :1].toarray().ravel(), rows.X.shape[1] - 1
    for row in np.flatnonzero((numbers < 1) | (numbers >= largest + 1))[:1].tolist():
        fault = f"the first column must be 0:sample_serial_number, from 1 to {largest}"
        raise rows.error(row, fault)
    return np.asarray(numbers, np.int64)


def largest_nu(labels: Array) -> float:
    sizes = np.unique(labels, return_counts=True)[1]
    return float(2 * sizes.min() / (sizes.min() + sizes.max()))


def _set_classes(model: Any, given: Given, y: Array) -> None:
    model.probability = bool(given["b"])
    if hasattr(model, "nu"):
        model.nu = min(model.nu, largest_nu(y))  # a fold can be less even than all the rows
    else:
        model.class_weight = {label: given["w"].get(label, 1) for label in np.unique(y).tolist()}


def _label_order(y: Array, classes: Array) -> Array:
    """The classes' places by first appearance, except that +1 always comes before a lone -1."""
    if classes.tolist() == [-1, 1]:
        return np.array([1, 0])
    labels, firsts = np.unique(y, return_index=True)
    return np.asarray(firsts[np.isin(labels, classes)].argsort())


def _constant(
    svm_type: str, kernel_type: str, kernel: dict[str, float], label: Array, probability: bool
) -> LibsvmModel:
    """A single class has no pairs, and so no functions and no vectors."""
    none, counts = np.empty(0), np.zeros(1, np.int64)
    sigmoids = {"probA": none, "probB": none} if probability else {}
    functions = none, np.empty((0, 0)), sp.csr_matrix((0, 1))
    return LibsvmModel(svm_type, kernel_type, kernel, *functions, label, counts, sigmoids)
