"""Between LIBSVM's model files and the estimators.

The two differ in order and sign. LIBSVM lists its labels in any order, the earliest wins ties,
and a function is positive for the earlier label. An estimator sorts its classes, and with only
two of them its function is positive for the second.
"""

import dataclasses
import functools
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_regressor

from widemargin.estimators.svm.base import KernelMachine, SharedVectors
from widemargin.estimators.svm.classifiers import SVC, NuSVC
from widemargin.estimators.svm.one_class import OneClassSVM
from widemargin.estimators.svm.regressors import SVR, NuSVR
from widemargin.estimators.svm.voting import Voting
from widemargin.formats.libsvm.contents import (
    CLASSIFIERS,
    KERNEL_PARAMETERS,
    LARGEST_LABEL,
    SVM_TYPES,
    LibsvmModel,
)
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import dense
from widemargin.predictors.functions import KernelExpansion
from widemargin.predictors.heads import ClassScores, PairVote
from widemargin.predictors.pairs import pair_weights, reordered_pairs
from widemargin.predictors.predictor import Predictor

ESTIMATORS: dict[str, Any] = dict(
    zip(SVM_TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True)
)
KERNELS = {name: name for name in KERNEL_PARAMETERS} | {"polynomial": "poly"}


def contents_of(machine: Any, predictor: Predictor) -> LibsvmModel:
    """A file with which `svm-predict` gives a fitted estimator's predictions. Column 0 is index 1.

    Raises
    ------
    ValueError
        If the format cannot hold the estimator.
    """
    if (kernel := predictor.kernel) is None:
        name = type(machine).__name__
        raise ValueError(f"A LIBSVM model file holds a kernel SVM, which a {name} is not.")
    if kernel.function:
        raise ValueError(
            'A LIBSVM model file cannot hold a callable kernel. Use kernel="precomputed".'
        )
    svm_type, head = _svm_type(machine), predictor.head
    if isinstance(head, ClassScores) or (
        svm_type == "epsilon_svr" and len(predictor.intercepts) > 1
    ):
        raise ValueError(
            "A LIBSVM model file has a function for each pair of classes, or for one target, and "
            f"this {type(machine).__name__} does not. Export it to ONNX instead."
        )
    kernel_type = {ours: theirs for theirs, ours in KERNELS.items()}.get(kernel.name)
    if kernel_type is None or (kernel.is_built_in and not kernel.plain_term):
        raise ValueError(f"LIBSVM has no {kernel.name} kernel. Export this model to ONNX instead.")
    parameters = {key: kernel.parameters[key] for key in KERNEL_PARAMETERS[kernel_type]}
    rho, coefficients = -machine.intercept_, dense(machine.dual_coef_)
    if has_weights := machine._rests_on_weights:
        coefficients = np.eye(len(rho))
        weigh = functools.partial(sp.csr_array, coefficients)
        function = KernelExpansion(kernel, machine.coef_, weigh, predictor.width)
        predictor = dataclasses.replace(predictor, function=function)
    if not isinstance(head, PairVote):
        coefficients = coefficients.reshape(1, -1)
    if svm_type == "one_class":  # a score of exactly 0 is inside for us, and outside for LIBSVM
        rho = np.nextafter(rho, -np.inf)
    contents = LibsvmModel(
        svm_type,
        kernel_type,
        parameters,
        rho,
        coefficients,
        _vectors(predictor),
        has_weights=has_weights,
    )
    if isinstance(head, PairVote):
        return _with_classes(contents, machine, predictor, head)
    return contents


def estimator_of(contents: LibsvmModel) -> Any:
    """A fitted estimator that predicts what `svm-predict` does, with -b 1 if the file allows."""
    if len(contents.labels) == 1:
        raise ValueError(
            f"This LIBSVM model has only one class, {contents.labels[0]}, and an estimator needs "
            "two. `widemargin libsvm predict` can apply it."
        )
    name, vectors = KERNELS[contents.kernel_type], contents.vectors
    model = ESTIMATORS[contents.svm_type](kernel=name, **contents.parameters)
    model._kernel = Kernel.of(name, **contents.parameters)
    model.certificate_, model.fit_status_, model.n_iter_ = None, 0, 0
    if contents.svm_type in CLASSIFIERS:
        vectors = vectors[_take_classes(model, contents)]
    else:
        model.dual_coef_, model.intercept_ = contents.coefficients, -contents.rho
        model.n_support_ = np.array([vectors.shape[0]], np.int32)
    if contents.svm_type == "one_class":
        model.intercept_ = np.nextafter(model.intercept_, -np.inf)
    if name == "precomputed":
        model.support_ = vectors[:, :1].toarray().ravel().astype(np.int32) - 1
        model.support_vectors_, model._first_index = np.empty((0, 0)), 1
        model.shape_fit_ = (int(model.support_.max(initial=0)) + 1,) * 2
    else:
        first = model._first_index = int(vectors.indices.min(initial=1))
        model.shape_fit_ = vectors.shape[0], max(contents.vectors.shape[1] - first, 1)
        parts = vectors.data, vectors.indices - first, vectors.indptr
        model.support_vectors_ = sp.csr_matrix(parts, model.shape_fit_)
        model.support_ = np.arange(vectors.shape[0], dtype=np.int32)
    model.n_features_in_ = model.shape_fit_[1]
    model._prepare()
    return model


def _svm_type(machine: KernelMachine) -> str:
    if isinstance(machine, Voting):
        return "nu_svc" if isinstance(machine, NuSVC) else "c_svc"
    if is_regressor(machine):
        return "nu_svr" if isinstance(machine, NuSVR) else "epsilon_svr"
    return "one_class"


def _vectors(predictor: Predictor) -> sp.csr_matrix:
    if predictor.vectors.ndim == 1:  # a precomputed kernel's are places among the training rows
        return sp.csr_matrix(predictor.vectors[:, None] + 1.0)
    vectors = sp.csr_matrix(predictor.vectors, dtype=np.float64, copy=True)
    vectors.sum_duplicates()
    first = 1 if predictor.first_index is None else predictor.first_index
    parts = vectors.data, vectors.indices + first, vectors.indptr
    return sp.csr_matrix(parts, (vectors.shape[0], vectors.shape[1] + first))


def _whole_labels(classes: Array) -> Array:
    for label in classes.tolist():
        is_whole = isinstance(label, int | float | np.integer) and label % 1 == 0
        if not (is_whole and -LARGEST_LABEL - 1 <= label <= LARGEST_LABEL):
            raise ValueError(
                f"A LIBSVM model's labels are 32-bit whole numbers, and this model has {label!r}. "
                "Fit it to numbered classes, as scikit-learn's LabelEncoder gives."
            )
    return classes.astype(np.int64)


def _with_classes(
    contents: LibsvmModel, machine: Any, predictor: Predictor, head: PairVote
) -> LibsvmModel:
    labels, count = _whole_labels(machine.classes_), len(machine.classes_)
    if head.break_ties and count > 2 and head.sigmoids is None:
        raise ValueError(
            "LIBSVM gives a tied vote to the first class. Call set_params(break_ties=False), so "
            "that this model does too."
        )
    order = np.arange(count) if head.precedence is None else head.precedence
    places, turns = reordered_pairs(order)
    signs = -turns if count == 2 else turns
    owners = None
    if not (isinstance(machine, SharedVectors) or contents.has_weights):
        owners = np.repeat(order.argsort(), machine.n_support_)
    weights = sp.csr_array(predictor.weights)[places] * signs[:, None]
    coefficients, rows, counts = _grouped(weights, owners, count)
    probability = {}
    if head.sigmoids is not None:
        probability = {"probA": machine.probA_[places], "probB": machine.probB_[places] * turns}
    return dataclasses.replace(
        contents,
        rho=contents.rho[places] * signs,
        coefficients=coefficients,
        vectors=contents.vectors[rows],
        labels=labels[order],
        counts=counts,
        probability=probability,
    )


def _take_classes(model: Any, contents: LibsvmModel) -> Array:
    """Set a classifier's attributes, and return which of the file's vectors it has, in order."""
    order, count = contents.labels.argsort(), len(contents.labels)
    places, turns = reordered_pairs(order)
    signs = -turns if count == 2 else turns
    weights = pair_weights(contents.coefficients, contents.counts)[places] * signs[:, None]
    model.dual_coef_, rows, counts = _grouped(
        weights, np.repeat(order.argsort(), contents.counts), count
    )
    model.intercept_, model.n_support_ = -contents.rho[places] * signs, counts.astype(np.int32)
    model.classes_, model.class_weight_ = contents.labels[order], np.ones(count)
    model.margin_ = np.nan if count == 2 else np.full(len(places), np.nan)
    model.n_iter_ = np.zeros(len(places), np.int32)
    if (order != np.arange(count)).any():
        model._precedence = order.argsort()
    if contents.probability:
        slopes, offsets = (-contents.probability[key][places] for key in ("probA", "probB"))
        model.probability, model._sigmoids = True, np.column_stack([slopes, offsets * turns])
    return rows


def _grouped(weights: Any, owners: Array | None, classes: int) -> tuple[Array, Array, Array]:
    """Lay out each pair's weights by class: the coefficients, their vectors, and how many a class.

    A pair can only use vectors that are listed under one of its classes. Those without `owners`
    are therefore listed again under the first class of each pair that uses them.
    """
    entries = sp.coo_array(weights)
    (pairs, vectors), total = entries.coords, max(entries.shape[1], 1)
    first, second = (each[pairs] for each in np.triu_indices(classes, 1))
    own = first if owners is None else owners[vectors]
    listings, columns = np.unique(own * total + vectors, return_inverse=True)
    coefficients = np.zeros((classes - 1, len(listings)))
    coefficients[np.where(own == first, second - 1, first), columns] = entries.data
    return coefficients, listings % total, np.bincount(listings // total, minlength=classes)
