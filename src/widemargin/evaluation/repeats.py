"""Tells copies of one observation from observations that are equal by chance.

A fold must hold out a row together with its copies, or the model is tested on a row that it has
learnt. But where the columns have few values, separate observations are equal, and new rows will
repeat them too. To hold those out together would test the model on a harder task than its own.
"""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp

from widemargin.backends.gram import Gram
from widemargin.base.partitioned import total
from widemargin.evaluation.keyed_samples import KeyedSample
from widemargin.native.duplicates import hashes, merge
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, Rows
from widemargin.native.threads import Team

_MIXED = 1 / 3  # of the weight; so much in rows that are also seen with another target is chance
_CROWDED = 0.4  # so is this many equal rows for each, had the columns been independent
_SAMPLE, _SAMPLE_ENTRIES, _SKETCH = 300, 20_000, 2000
_TARGET_BITS = np.uint64(16)
FEW_COPIES = 0.02  # of the rows, which cannot sway a score


def equal_rows(X: Matrix) -> Array:
    """For each row, a number that equal rows share."""
    ones = np.ones(X.shape[0])
    return merge(Rows.of(X), ones, ones, Team(1)).distinct


def equal_kernel_rows(gram: Gram) -> Array:
    """The same, to rounding, for the rows of a kernel matrix."""
    everything = np.arange(len(gram.index))
    keys = gram.times(everything, everything, np.random.default_rng(0).normal(size=len(everything)))
    order, groups = np.argsort(keys), np.zeros(len(keys), np.intp)
    groups[order[1:]] = np.cumsum(np.diff(keys[order]) > 1e-7 * keys.std())
    return groups


def observations(groups: Array, targets: Array) -> tuple[Array, Array]:
    """The first of each set of rows with one group and target, and each row's set."""
    codes = np.unique(targets, return_inverse=True)[1]
    keys = codes * (int(groups.max()) + 1) + groups
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def are_by_chance(
    X: Matrix | None, rows: Array, groups: Array, weights: Array, scale: float = 1.0
) -> bool:
    """Whether the repeats of these rows of X are separate observations.

    The rows all differ, in their `groups` of equal features or else in their targets. Each has
    the weight of all its repeats, and they are a sample of `scale` times as many.
    """
    _, firsts, places, sizes = np.unique(groups, True, True, True)
    if weights[sizes[places] > 1].sum() >= _MIXED * weights.sum():
        return True
    if X is None:
        return False
    most = int(np.clip(_SAMPLE_ENTRIES * X.shape[0] // max(X.size, 1), 30, _SAMPLE))
    sample = X[rows[firsts[:: 1 + len(firsts) // most]]]
    return bool(scale * len(firsts) * _chance_of_a_match(sample) >= _CROWDED)


def _chance_of_a_match(X: Matrix) -> float:
    """That two rows would be equal, if the columns were independent."""
    entries, height = sp.coo_array(X), X.shape[0]
    if height < 2:
        return 1.0
    cells, counts = np.unique(entries.coords[1] + 1j * entries.data, return_counts=True)
    columns = np.unique(cells.real, return_inverse=True)[1]
    zeros = height - np.bincount(columns, counts)
    matches = np.bincount(columns, counts * (counts - 1)) + zeros * (zeros - 1)
    return float(np.prod(matches / (height * (height - 1))))


def originals(X: Matrix | None, groups: Array, targets: Array) -> Array | None:
    """For each row, the first of its copies. None if there are too few copies to matter."""
    if groups.max() + 1 >= (1 - FEW_COPIES) * len(groups):
        return None
    firsts, sets = observations(groups, targets)
    is_few = len(firsts) >= (1 - FEW_COPIES) * len(groups)
    if is_few or are_by_chance(X, firsts, groups[firsts], np.bincount(sets)):
        return None
    return np.asarray(firsts[sets])


def keys_of(X: Matrix, codes: Array) -> Array:
    """A random key for each row and class. Equal rows differ only in its lowest bits."""
    keys = hashes(Rows.of(X), np.zeros(len(codes)), Team(1)).astype(np.uint64)
    return np.asarray(keys << _TARGET_BITS | codes.astype(np.uint64))


def _sketch(X: Matrix, codes: Array, weights: Array) -> KeyedSample:
    zeros, ones = np.zeros(len(codes), np.intp), np.ones(len(codes))
    sample = KeyedSample(keys_of(X, codes), zeros, zeros, codes, ones, X)
    return sample.least(_SKETCH, np.flatnonzero(weights))


def copies_by_class(X: Any, codes: Any, weights: Any, sizes: Array) -> Array | None:
    """The mean number of copies of a row in each class, for rows that may lie in blocks.

    None if there are too few copies to matter. `sizes` counts the rows of each class.
    """
    join = functools.partial(KeyedSample.joined, quota=_SKETCH)
    sample: KeyedSample = total(_sketch, X, codes, weights, combine=join)
    counts, rows = sample.weights, np.arange(len(sample.keys))
    if len(counts) >= (1 - FEW_COPIES) * counts.sum():
        return None
    groups, scale = sample.keys >> _TARGET_BITS, sizes.sum() / counts.sum()
    if are_by_chance(sample.X, rows, groups, counts, scale):
        return None
    seen, distinct = (np.bincount(sample.targets, n, len(sizes)) for n in (counts, None))
    return np.asarray(np.where(distinct, seen / np.maximum(distinct, 1), counts.mean()))
