"""Divides the rows at hand into those that are fitted to and those that test the result.

A model's own training rows are no fair test: it has pushed them away from its boundary, so two
models can agree on all of them and still differ on new rows. Without new rows, the test rows are
blends of neighbouring rows, which fall near the boundary more often than new rows do.
"""

import functools
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.base.validation import canonical
from widemargin.estimators.compression.points import NormedRows
from widemargin.native.duplicates import merge
from widemargin.native.matrices import mixed, stacked
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows, dense, is_sparse, without_empty_columns
from widemargin.native.threads import Team
from widemargin.predictors.predictor import Predictor

MeasuredOn = Literal[
    "given rows", "blends of given rows", "blends of training rows", "blends of support vectors"
]

MOST_ROWS, _MOST_ENTRIES = 30_000, 1 << 24  # of the caller's rows that are used
_FEWEST_GIVEN = 20  # distinct rows, to test on
_FEWEST_TO_SPARE = 200  # rows, for some to be kept from the fit only to be blended
_FEWEST_FITTED, _BLENDS = 2000, 4000
_MOSTLY, _SOME = 0.75, 0.1
_BLOCK, _LARGEST_POOL = 32, 100


class RowSplit(NamedTuple):
    counted: Array  # for each support vector, whether it is a row to fit to
    given: Matrix  # the caller's rows to fit to
    filling: Matrix  # blends to fit to, where real rows are few
    validation: Matrix  # rows that choose the number of vectors
    test: Matrix  # rows that the report is measured on
    measured_on: MeasuredOn


def affordable_rows(X: Matrix, outputs: int) -> int:
    """How many rows like these are worth the memory that they and their scores take."""
    stored = X.nnz // max(X.shape[0], 1) if is_sparse(X) else X.shape[1]
    return int(np.clip(_MOST_ENTRIES // (stored + outputs), 100, MOST_ROWS))


def blends(
    rows: Matrix,
    count: int,
    rng: np.random.Generator,
    codes: Array,
    *,
    outwards: bool,
    least: float = 0.0,
) -> Matrix:
    """Random rows, each moved from `least` to half way to the nearest other in a random pool.

    With `outwards`, half of them move away from it instead. Columns of `codes` stay as they are.
    """
    size = rows.shape[0]
    numbers = rows[:, np.delete(np.arange(rows.shape[1]), codes)] if len(codes) else rows
    points = NormedRows.of(
        without_empty_columns(numbers)[1] if is_sparse(rows) else numbers - numbers[0]
    )
    firsts, seconds = rng.integers(size, size=count), np.empty(count, np.intp)
    for start in range(0, count, _BLOCK):
        own = firsts[start : start + _BLOCK]
        pool = rng.integers(size, size=min(2 + size // 10, _LARGEST_POOL))
        distances = points.norms[pool] - 2 * dense(points.values[own] @ points.values[pool].T)
        distances[own[:, None] == pool] = np.inf
        seconds[start : start + _BLOCK] = pool[distances.argmin(axis=1)]
    shares, places = rng.uniform(-0.5 * outwards, 0.5, count), np.tile(np.arange(count), 2)
    shares += np.sign(shares) * least * (1 - 2 * np.abs(shares))
    entries = np.append(1 - shares, shares), (places, np.append(firsts, seconds))
    blended = mixed(sp.csr_array(entries, (count, size)), rows)
    if len(codes):
        blended = dense(blended)
        blended[:, codes] = dense(rows[:, codes][firsts])
    return type(rows)(blended) if is_sparse(rows) else blended


def split_rows(
    model: Predictor, trained_on: int | None, X: Matrix | None, validating: int, team: Team
) -> RowSplit:
    """The split for compressing `model`, with at least `validating` rows to choose a size by.

    `trained_on` counts its training rows. It is None if its vectors are not among those.
    """
    rng, vectors = np.random.default_rng(0), model.vectors
    vectors = canonical(vectors.astype(np.float64, copy=False))
    count, outputs = vectors.shape[0], len(model.intercepts)
    X = vectors[:0] if X is None else _sample(X, vectors, outputs, rng)
    both = canonical(stacked(vectors, X))
    if model.first_index is not None:  # or the rows would not equal the vectors that they became
        both.data = _as_libsvm_writes(both.data)
    ones = np.ones(both.shape[0])
    distinct = merge(Rows.of(both), ones, ones, team).distinct
    of_vectors, of_X = distinct[:count], distinct[count:]

    measured_on = _measured_on(trained_on, both, count, len(np.unique(of_X)), team)
    eligible = rng.permutation(np.unique(of_vectors if "vectors" in measured_on else of_X))
    if measured_on == "given rows":
        held = eligible[: len(eligible) // 2]
    else:
        held = eligible[: len(eligible) // 6 * (len(eligible) >= _FEWEST_TO_SPARE)]
    counted, is_held = ~np.isin(of_vectors, held), np.isin(of_X, held)
    counted |= not counted.any()
    given = X[~is_held & ~np.isin(of_X, of_vectors)]

    # Vectors that are no rows are averages of rows, and so less spread out than the data.
    outwards = trained_on is None and "vectors" in measured_on
    assert model.kernel is not None
    blend = functools.partial(blends, rng=rng, codes=model.kernel.code_features, outwards=outwards)
    most = affordable_rows(vectors, outputs) // 2
    fitted = stacked(vectors[counted], given)
    filling = blend(fitted, max(min(_FEWEST_FITTED, most) - fitted.shape[0], 0))
    if measured_on == "given rows":
        spare = X[is_held]
        cut = spare.shape[0] // 2 if validating else 0
        lacking = blend(vectors, max(min(validating, most) - cut, 0))
        return RowSplit(
            counted, given, filling, stacked(spare[:cut], lacking), spare[cut:], measured_on
        )
    parents, spared = (vectors, ~counted) if "vectors" in measured_on else (X, is_held)
    parents = parents[spared] if spared.any() else parents
    if "vectors" not in measured_on:
        # Inward blends alone would miss the data's edge, where regressors and detectors err most.
        # One that stays near its row would keep that row's distance from a classifier's boundary.
        blend = functools.partial(
            blend, outwards=True, least=0.25 * (model.task == "classification")
        )
    validation = blend(parents, min(validating and max(validating, _BLENDS), most))
    test = blend(parents, min(_BLENDS, most))
    return RowSplit(counted, given, filling, validation, test, measured_on)


def _as_libsvm_writes(values: Array) -> Array:
    """To 8 significant digits."""
    units = 10 ** (np.floor(np.log10(np.abs(values).clip(1e-300))) - 7)
    return np.asarray(np.round(values / units) * units)


def _measured_on(
    trained_on: int | None, both: Matrix, count: int, distinct: int, team: Team
) -> MeasuredOn:
    """`both` has `count` vectors, and then the given rows, of which so many are `distinct`."""
    if distinct < _FEWEST_GIVEN:
        return "blends of support vectors"
    if trained_on is None:  # it keeps nothing by which to know its training rows
        return "blends of given rows"
    with np.errstate(over="ignore"):  # the rows may have been kept in another precision
        rounded, ones = canonical(both.astype(np.float32)), np.ones(both.shape[0])
    of_vectors, of_X = np.split(merge(Rows.of(rounded), ones, ones, team).distinct, [count])
    as_in_training = np.isin(of_X, of_vectors).mean() > _SOME * count / trained_on
    # A LIBSVM file does not count its training rows, so there only the second sign shows.
    is_training = as_in_training or np.isin(of_vectors, of_X).mean() > _MOSTLY
    return "blends of training rows" if is_training else "given rows"


def _sample(X: Matrix, vectors: Matrix, outputs: int, rng: np.random.Generator) -> Matrix:
    """As many of the rows as are affordable, shuffled, and stored as the vectors are."""
    most = affordable_rows(vectors, outputs)
    X = X[rng.permutation(X.shape[0])[:most]].astype(np.float64, copy=False)
    return sp.csr_array(X) if is_sparse(vectors) else dense(X)
