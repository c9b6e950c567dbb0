"""Whether a target names classes or measures an amount, when the user has not said."""

import re

import numpy as np
import scipy.sparse as sp

from widemargin.features.features import Features
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.tables.cells import names
from widemargin.tables.dataset import Dataset
from widemargin.tables.grids import limits
from widemargin.tables.parsing.columns import Table
from widemargin.tables.parsing.contrasts import Groups
from widemargin.tables.parsing.gap_codes import looks_like_code

_FEW_CLASSES = 10
_FEWEST_COUNTS = 6  # fewer values are as likely to be grades
_ROWS_OF_A_CLASS = 5
_MOST_ROWS, _MOST_FEATURES = 3000, 1000  # that are examined


def has_classes(dataset: Dataset) -> bool:
    target = dataset.target
    assert target is not None
    may_be_classes = target.looks_like_classes()
    if target.values is None or len(values := np.unique(target.values)) <= 2:
        return may_be_classes
    kind = target.words.type
    if kind.unit or kind.is_duration or kind.percent or (values != np.floor(values)).any():
        return False
    name = target.name if isinstance(dataset.inputs, Table) else ""
    # In machine learning, "label" is also the usual word for an amount to predict.
    is_named = names.is_class(name) and name.lower() != "label" and not names.is_rate(name)
    is_sparse = len(values) > min(len(target) / _ROWS_OF_A_CLASS, limits.LIMITS.classes)
    if not may_be_classes:
        return is_named and not is_sparse
    if is_named or any(re.match(r"0\d", label) for label in target.counts):
        return True
    steps, is_few = np.diff(values), len(values) <= _FEW_CLASSES
    are_small = values[-1] - values[0] <= _FEW_CLASSES or _has_other_class(values)
    if is_few and are_small and values[0] < _FEW_CLASSES:  # an income of 1, 2 or 3 is a band
        are_counts = names.is_count(name) or _are_counts(dataset, target.values)
        return names.is_band(name) or not are_counts
    if names.is_amount(name):
        return False
    if is_few and are_small:
        return True
    if not is_few and steps.min() > 1 and (steps == steps.min()).mean() > 0.5:
        return False  # such as 199, 249, 299...
    is_numbering = values[0] in (0, 1) and (steps == 1).all()
    groups = _groups(dataset, target.values)
    if groups.are_in_order():
        return bool(is_numbering and not groups.overlap())
    # An amount thins out towards its ends. So may classes, but then the inputs tell them apart.
    rare = np.mean(groups.sizes < _ROWS_OF_A_CLASS) if groups.sizes.max() > _ROWS_OF_A_CLASS else 0
    if rare > 0.6:
        return False
    if is_few:
        return True
    if rare > 0.15:
        return bool((groups.explained[groups.telling()] > 0.7).any())
    return bool(is_numbering or (groups.telling().any() and not is_sparse))


def _are_counts(dataset: Dataset, answers: Array) -> bool:
    """Whether they start at 0 or 1, thin out at the top, and go with the inputs in order."""
    values, sizes = np.unique(answers, return_counts=True)
    has_tail = sizes[-2:].max() < sizes.max() / 4 and sizes[-1] < sizes.max() / 10
    if len(values) < _FEWEST_COUNTS or values[0] not in (0, 1) or not has_tail:
        return False
    groups = _groups(dataset, answers)
    return not _has_other_class(values) and groups.are_in_order() and groups.overlap()


def _has_other_class(values: Array) -> bool:
    """As in 1, 2, 3 and 99."""
    return looks_like_code(values[-1]) and values[-2] - values[0] <= _FEW_CLASSES


def _groups(dataset: Dataset, answers: Array) -> Groups:
    """Some of the features, for the rows of each answer."""
    rows = np.random.default_rng(0).permutation(len(dataset))[:_MOST_ROWS]
    inputs = dataset.take(rows).inputs
    try:
        X = Features.learn(inputs).transform(inputs, Unseen())
    except ValueError:  # no column varies, which the fit reports
        X = np.empty((len(rows), 0))
    if not isinstance(X, np.ndarray):
        _, places, counts = np.unique(X.indices, return_inverse=True, return_counts=True)
        X = sp.csr_matrix((X.data, places, X.indptr), (len(rows), len(counts)))
        X = X[:, np.argsort(-counts, kind="stable")[:_MOST_FEATURES]].toarray()
    return Groups(answers[rows], np.asarray(X[:, :_MOST_FEATURES]))
