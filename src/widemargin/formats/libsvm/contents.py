"""What a LIBSVM model file holds, in its own order and signs, and its text."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from widemargin.formats.atomic import replacing
from widemargin.native.memory import Array

# Both are in the order of svm-train's -s and -t.
SVM_TYPES = ("c_svc", "nu_svc", "one_class", "epsilon_svr", "nu_svr")
KERNEL_PARAMETERS = {
    "linear": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "rbf": ("gamma",),
    "sigmoid": ("gamma", "coef0"),
    "precomputed": (),
}
CLASSIFIERS, REGRESSORS = SVM_TYPES[:2], SVM_TYPES[3:]
PROBABILITY_KEYS = ("probA", "probB", "prob_density_marks")
DENSITY_MARKS = 10
LARGEST_LABEL = 2**31 - 1


@dataclass(frozen=True)
class LibsvmModel:
    """Each function is the sum of coefficient * k(vector, x), less its rho.

    A classifier has one for each pair of `labels`, positive for the earlier label. Its vectors
    are grouped by label, with coefficients laid out as `predictors.pairs` describes.
    """

    svm_type: str
    kernel_type: str
    parameters: dict[str, float]  # those of KERNEL_PARAMETERS
    rho: Array
    coefficients: Array  # a column for each vector
    vectors: sp.csr_matrix  # column j holds index j; a precomputed kernel has a serial at index 0
    labels: Array = field(default_factory=lambda: np.empty(0, np.int64))
    counts: Array = field(default_factory=lambda: np.empty(0, np.int64))  # of each label's vectors
    probability: dict[str, Array] = field(default_factory=dict)  # by PROBABILITY_KEYS
    has_weights: bool = False  # the vectors are a linear kernel's weights, and not training rows

    def write(self, path: Path) -> None:
        with replacing(path) as stream:
            stream.writelines(f"{line}\n".encode() for line in self._lines())

    def _lines(self) -> Iterator[str]:
        classifies = self.svm_type in CLASSIFIERS
        yield f"svm_type {self.svm_type}"
        yield f"kernel_type {self.kernel_type}"
        for key in KERNEL_PARAMETERS[self.kernel_type]:
            yield _entry(key, [self.parameters[key]])
        yield f"nr_class {len(self.labels) if classifies else 2}"
        yield f"total_sv {self.vectors.shape[0]}"
        yield _entry("rho", self.rho)
        if classifies:
            yield _entry("label", self.labels)
        for key in PROBABILITY_KEYS:
            if key in self.probability:
                yield _entry(key, self.probability[key])
        if classifies:
            yield _entry("nr_sv", self.counts)
        yield "SV"
        indices, values = self.vectors.indices, self.vectors.data
        for column, (start, stop) in zip(
            self.coefficients.T, pairwise(self.vectors.indptr.tolist()), strict=True
        ):
            pairs = zip(indices[start:stop].tolist(), values[start:stop].tolist(), strict=True)
            words = [f"{coefficient:.17g} " for coefficient in column.tolist()]
            # LIBSVM rounds features to 8 digits, but reads all that it is given.
            yield "".join(words + [f"{i}:{repr(value).removesuffix('.0')} " for i, value in pairs])


def _entry(key: str, values: Iterable[float]) -> str:
    return " ".join([key, *(f"{value:.17g}" for value in values)])
