"""An estimator's decision functions, in float64, with a column for each."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from widemargin.formats.onnx.graph import Value
from widemargin.formats.onnx.products import l1_distances, mismatch_sums, times
from widemargin.kernels.terms import DOT, L1, Term
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.predictors.predictor import Predictor

# The largest gamma z**2, in any one column, at which x**2 + z**2 - 2 x z keeps 12 digits.
_CANCELS_ABOVE = 1e4
_UNDERFLOW = 2.0**-900  # below which `kernels.exponential.exp2` gives 0


def linear_weights(predictor: Predictor) -> Matrix | None:
    """A row for each function, if they are linear."""
    if predictor.kernel and predictor.vectors.shape[0] == 0:  # as when a tube holds every row
        return sp.csr_array((len(predictor.intercepts), predictor.width))
    return predictor.linear_weights


def decision_values(x: Value, predictor: Predictor) -> Value:
    intercept = np.asarray(predictor.intercepts, np.float64)
    if (weights := linear_weights(predictor)) is not None:
        return times(x, weights) + intercept
    kernel, vectors = predictor.kernel, predictor.vectors.astype(np.float64, copy=False)
    assert kernel is not None
    vectors = sp.csr_array(vectors) if is_sparse(vectors) else vectors
    first, *others = (_term_values(x, vectors, term) for term in kernel.terms)
    sums = times(sum(others, first), predictor.weights)
    if kernel.is_local:  # far from every vector, a tie must stay a tie
        sums = abs(sums).apply("Less", _UNDERFLOW).select(0.0, sums)
    return sums + intercept


class _Operators:
    """Stands in for NumPy in a kernel's profile: `exp` is the operator Exp, and so on."""

    def __getattr__(self, name: str) -> Callable[[Value], Value]:
        return lambda value: value.apply(name.capitalize())


def _term_values(x: Value, vectors: Matrix, term: Term) -> Value:
    s = _arguments(x, vectors, term) if term.is_plain else _packed_arguments(x, vectors, term)
    values: Value = term.profile(_Operators(), s)
    return values if term.weight == 1 else values * np.full(vectors.shape[0], term.weight, float)


def _arguments(x: Value, vectors: Matrix, term: Term) -> Value:
    """gamma times each dot product or distance."""
    # gamma goes into the vectors: ONNX Runtime would round a factor beside a product to float32.
    if term.inner == DOT:
        return times(x, term.gamma * vectors)
    if term.inner == L1:
        return l1_distances(x * np.full(vectors.shape[1], term.gamma, float), term.gamma * vectors)
    return -_exponents(x, vectors, term.gamma)


def _packed_arguments(x: Value, vectors: Matrix, term: Term) -> Value:
    """The same on only the features that the term uses."""
    columns, factors, mismatches, (_, first_code, end) = term.packing(vectors.shape[1])
    numbers, codes, parts = columns[:first_code], columns[first_code:], []
    if first_code > 0:
        scaled = dense(vectors[:, numbers]) * factors[:first_code]
        parts.append(_arguments(x.take(numbers) * factors[:first_code], scaled, term))
    if first_code < end:
        sizes = term.gamma * mismatches[first_code:]
        parts.append(mismatch_sums(x.take(codes), dense(vectors[:, codes]), sizes))
    return sum(parts[1:], parts[0])


def _exponents(x: Value, vectors: Matrix, gamma: float) -> Value:
    """-gamma |x - z|**2 for each vector z.

    A matrix product gives it quickly, but cancels in columns of large values, such as times. Those
    are centred if that makes them small, and otherwise are subtracted directly.
    """
    height, width = vectors.shape
    large = _large_columns(vectors, gamma)
    # Centring a column that is mostly zeros would fill it.
    filled = large[(vectors[:, large] != 0).sum(axis=0) > height / 2]
    values = dense(vectors[:, filled])
    middles = (values.min(axis=0) + values.max(axis=0)) / 2
    cured = gamma * ((values - middles) ** 2).max(axis=0) <= _CANCELS_ABOVE
    if cured.any():
        centre = np.zeros(width)
        centre[filled[cured]] = middles[cured]
        shifts = sp.csr_array(np.ones((height, 1))) @ sp.csr_array(centre[None])
        x, vectors, large = x - centre, vectors - shifts, np.setdiff1d(large, filled[cured])
    if not len(large):
        return _by_products(x, vectors, gamma)
    x.graph.holds(len(large) * height)
    x.graph.check_room(8 * len(large) * height)
    gaps = x.take(large[:, None]) - dense(vectors[:, large]).T
    exponents = (gaps * gaps).sum(keep=False) * -gamma
    if len(rest := np.delete(np.arange(width), large)):
        return exponents + _by_products(x.take(rest), vectors[:, rest], gamma)
    return exponents


def _large_columns(vectors: Matrix, gamma: float) -> Array:
    sizes = dense(abs(vectors).max(axis=0)).ravel()
    return np.flatnonzero(gamma * sizes**2 > _CANCELS_ABOVE)


def _by_products(x: Value, vectors: Matrix, gamma: float) -> Value:
    lengths: Array = gamma * (vectors * vectors).sum(axis=1)
    return times(x, 2 * gamma * vectors) - lengths - (x * x).sum() * gamma
