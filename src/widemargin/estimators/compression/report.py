"""What compression cost and gained, as measured."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from widemargin.estimators.compression.rows import MeasuredOn
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.predictors.heads import ValueHead
from widemargin.predictors.predictor import Predictor

Labeller: TypeAlias = Callable[[Array], Array] | None  # from scores to labels; None in regression

_BLOCK_ENTRIES = 1 << 22
_ROUNDING = 1e-12  # of a kernel value, amply: prediction keeps gamma |x|**2 eps below this
_TIMINGS = 3


@dataclasses.dataclass(frozen=True)
class Compression:
    """A compressed model beside its original.

    Attributes
    ----------
    vectors, original_vectors : int
    bytes, original_bytes : int
        Of the vectors and their coefficients.
    disagreement : float
        The share of rows that get another label. In regression, the root mean squared
        difference over the standard deviation of the original's predictions.
    agreement : float
        1 less that.
    rms_difference, largest_difference : float
        Of the scores, or of a regressor's predictions.
    rows : int
        How many rows those four were measured on. None of them was fitted to.
    measured_on : str
        "given rows", or "blends of" "given rows", "training rows" or "support vectors".
    bound : float or None
        For a kernel of distances: no score differs by more than this, at any input whatever.
    speedup : float or None
        The original's time to score those rows over this model's. A file does not keep it.
    """

    vectors: int
    original_vectors: int
    bytes: int
    original_bytes: int
    disagreement: float
    rms_difference: float
    largest_difference: float
    rows: int
    measured_on: MeasuredOn
    bound: float | None
    speedup: float | None = dataclasses.field(default=None, compare=False)

    @property
    def agreement(self) -> float:
        return 1 - self.disagreement

    def _figures(self) -> dict[str, Any]:
        return {"agreement": self.agreement, **dataclasses.asdict(self)}

    def _lasting(self) -> dict[str, Any]:
        """The fields that are the same on every run and machine."""
        return {key: value for key, value in dataclasses.asdict(self).items() if key != "speedup"}


def combined(reports: list[Compression]) -> Compression:
    """Of several machines that each row passes through, any of which can change its label."""
    if len(reports) == 1:
        return reports[0]

    def each(name: str) -> list[Any]:
        return [getattr(report, name) for report in reports]

    summed = "vectors", "original_vectors", "bytes", "original_bytes"
    worst = "rms_difference", "largest_difference", "bound"
    fields: dict[str, Any] = {name: sum(each(name)) for name in summed}
    fields |= {name: max(each(name)) for name in worst}
    return dataclasses.replace(
        reports[0],
        **fields,
        disagreement=min(sum(each("disagreement")), 1.0),
        rows=min(each("rows")),
        speedup=None if None in each("speedup") else min(each("speedup")),
    )


class Comparison:
    """The original's answers on some rows, to hold smaller models against."""

    def __init__(self, original: Predictor, rows: Matrix, labeller: Labeller) -> None:
        self.rows, self._labeller = rows, labeller
        self._scores = original.values(rows)

    def differences(self, small: Predictor) -> Array:
        return np.asarray(small.values(self.rows) - self._scores)

    def changes(self, small: Predictor, head: ValueHead) -> Array:
        """Of a regressor's predictions, in the units in which its head keeps its errors."""
        before = head.predict(self._scores)
        return np.asarray((head.predict(small.values(self.rows)) - before) / head.units(before))

    def disagreement(self, small: Predictor) -> tuple[float, float]:
        """The figure, and its standard error."""
        if self._labeller is not None:
            differs = self._labeller(small.values(self.rows)) != self._labeller(self._scores)
            return float(differs.mean()), float(differs.std()) / math.sqrt(len(differs))
        squares = np.square(self.differences(small))
        rms, spread = math.sqrt(squares.mean()), float(self._scores.std())
        if rms == 0 or spread == 0:
            return (math.inf if rms else 0.0), 0.0
        return rms / spread, float(squares.std()) / (2 * rms * spread * math.sqrt(len(squares)))


def measure(
    original: Predictor,
    small: Predictor,
    test: Comparison,
    measured_on: MeasuredOn,
    sizes: tuple[int, int],
) -> Compression:
    """`sizes` are the bytes of the original and of the small model."""
    differences = test.differences(small)
    return Compression(
        vectors=small.vectors.shape[0],
        original_vectors=original.vectors.shape[0],
        bytes=sizes[1],
        original_bytes=sizes[0],
        disagreement=test.disagreement(small)[0],
        rms_difference=math.sqrt(np.square(differences).mean()),
        largest_difference=float(np.abs(differences).max()),
        rows=len(differences),
        measured_on=measured_on,
        bound=_bound(original, small) if original.kernel and original.kernel.is_local else None,
        speedup=_seconds(original, test.rows) / _seconds(small, test.rows),
    )


def size_of(estimator: Any) -> int:
    return sum(
        sum(part.nbytes for part in ((M.data, M.indices, M.indptr) if is_sparse(M) else (M,)))
        for M in (estimator.support_vectors_, estimator.dual_coef_)
    )


def _seconds(model: Predictor, rows: Matrix) -> float:
    def once() -> float:
        started = time.perf_counter()
        model.values(rows)
        return time.perf_counter() - started

    return min(once() for _ in range(_TIMINGS))


def _bound(original: Predictor, small: Predictor) -> float:
    """The largest over the functions of |f - g| + |the change of intercept|.

    By Cauchy and Schwarz |f(x) - g(x)| <= |f - g| sqrt(k(x, x)) in the kernel's norm, and
    k(x, x) is the sum of the kernel's weights. The square of that norm is f - g summed over its own
    terms.
    """
    shift = small.intercepts - original.intercepts
    squares, mass = np.zeros((2, len(shift)))
    step = max(1, _BLOCK_ENTRIES // len(shift))
    for model, sign in (original, 1), (small, -1):
        for first in range(0, model.vectors.shape[0], step):
            vectors = model.vectors[first : first + step]
            weights = dense(model.weights[:, first : first + step]).T
            gaps = original.values(vectors) - small.values(vectors) + shift
            squares += sign * np.einsum("jp,jp->p", weights, gaps)
            mass += np.abs(weights).sum(axis=0)
    # The sum cancels, so it gets an allowance for rounding.
    assert original.kernel is not None
    diagonal = sum(term.weight for term in original.kernel.terms)
    norms = np.sqrt(diagonal * (np.maximum(squares, 0) + _ROUNDING * diagonal * np.square(mass)))
    return float((norms + np.abs(shift)).max())
