"""What svm-predict makes of a model file, where that goes beyond an estimator."""

import dataclasses

import numpy as np
import scipy

from widemargin.estimators.common.estimator import predictor_of
from widemargin.formats.libsvm.contents import DENSITY_MARKS, LibsvmModel
from widemargin.formats.libsvm.estimators import estimator_of
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.predictors.pairs import reordered_pairs
from widemargin.tables.readers.libsvm_text import LibsvmRows

_SUREST_PAIR, _LEAST_NORMAL = 1e-7, 0.001
_BLOCK_ENTRIES = 1 << 20


class LibsvmPredictor:
    def __init__(self, contents: LibsvmModel) -> None:
        self._contents, self._is_constant = contents, len(contents.labels) == 1
        if not self._is_constant:
            self._model = estimator_of(dataclasses.replace(contents, probability={}))

    def predict(self, rows: LibsvmRows) -> Array:
        """As with -b 0: a classifier votes, even if it has probabilities."""
        if self._is_constant:
            return self._contents.labels.repeat(len(rows.labels))
        return np.asarray(self._model.predict(self._features(rows)))

    def decision_function(self, rows: LibsvmRows) -> Array:
        return np.asarray(self._model.decision_function(self._features(rows)))

    def with_probabilities(self, rows: LibsvmRows) -> tuple[Array, Array]:
        """Each row's label, and its probabilities in the file's order, or as normal and outlier."""
        contents, size = self._contents, len(rows.labels)
        if self._is_constant:
            return self.predict(rows), np.ones((size, 1))
        if contents.svm_type == "one_class":
            scores = self.decision_function(rows)
            normal = _chance_of_normal(scores, contents.probability["prob_density_marks"])
            return np.where(scores >= 0, 1, -1), np.column_stack([normal, 1 - normal])
        self._model.decision_function_shape = "ovo"
        blocks = min(size, 1 + size * len(contents.labels) ** 2 // _BLOCK_ENTRIES)
        parts = np.array_split(np.arange(size), blocks)
        shares = np.concatenate([self._class_probabilities(rows.take(part)) for part in parts])
        return contents.labels[shares.argmax(axis=1)], shares

    def _class_probabilities(self, rows: LibsvmRows) -> Array:
        labels, sigmoids = self._contents.labels, self._contents.probability
        places, signs = reordered_pairs(labels.argsort().argsort())
        scores = self.decision_function(rows).reshape(len(rows.labels), -1)[:, places]
        scores *= -signs if len(labels) == 2 else signs
        wins = scipy.special.expit(-(sigmoids["probA"] * scores + sigmoids["probB"]))
        wins = np.clip(wins, _SUREST_PAIR, 1 - _SUREST_PAIR)
        return np.hstack([wins, 1 - wins]) if len(labels) == 2 else _coupled(wins, len(labels))

    def _features(self, rows: LibsvmRows) -> Matrix:
        width = self._model.n_features_in_
        if self._contents.kernel_type == "precomputed" and rows.X.shape[1] <= width:
            raise rows.error(0, f"the model needs kernel values up to index {width}")
        return rows.aligned(predictor_of(self._model).first_index or 0, width)


def _coupled(wins: Array, classes: int) -> Array:
    """Wu, Lin and Weng's (2004) iteration for what `evaluation.sigmoids` solves exactly.

    It minimises p'Qp over sum(p) = 1, one class at a time. LIBSVM stops it at a residual of
    0.005 / classes, so only the same steps give the digits that svm-predict prints.
    """
    (a, b), diagonal = np.triu_indices(classes, 1), np.arange(classes)
    r = np.zeros((len(wins), classes, classes))
    r[:, a, b], r[:, b, a] = wins, 1 - wins
    Q = -r * r.transpose(0, 2, 1)
    Q[:, diagonal, diagonal] = np.einsum("nab,nab->nb", r, r)
    p = np.full((len(wins), classes), 1 / classes)
    for _ in range(max(100, classes)):
        slopes = np.einsum("nab,nb->na", Q, p)
        residuals = slopes - (p * slopes).sum(axis=1, keepdims=True)
        unsettled = np.abs(residuals).max(axis=1) >= 0.005 / classes
        if not unsettled.any():
            break
        for k in range(classes):
            step = unsettled * ((p * slopes).sum(axis=1) - slopes[:, k]) / Q[:, k, k]
            p[:, k] += step
            p /= 1 + step[:, None]
            slopes = (slopes + step[:, None] * Q[:, k]) / (1 + step[:, None])
    return p


def density_marks(scores: Array) -> Array | None:
    """Que and Lin's bins for a one-class model's training scores, or None if there are too few.

    Each side of zero is cut into five equally full bins, and a mark is the middle of a bin.
    """
    outside, inside = np.sort(scores[scores < 0]), np.sort(scores[scores >= 0])
    half = DENSITY_MARKS // 2
    if min(len(outside), len(inside)) < half:
        return None
    steps = np.arange(half)
    below, above = steps * len(outside) // half, (steps + 1) * len(inside) // half - 1
    edges = np.concatenate([outside[below], [0], inside[above]])
    return np.asarray((edges[:-1] + edges[1:]) / 2)


def _chance_of_normal(scores: Array, marks: Array) -> Array:
    shares = marks.searchsorted(scores, side="right") / DENSITY_MARKS
    return np.asarray(np.clip(shares, _LEAST_NORMAL, 1 - _LEAST_NORMAL))
