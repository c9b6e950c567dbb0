"""A data file as a matrix and a target: for training, or lined up with a model's columns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from widemargin.compute.rows import Matrix
from widemargin.tables.cells import listed
from widemargin.tables.csv_table import CsvTable
from widemargin.tables.libsvm_text import LibsvmFile, is_libsvm, read_libsvm
from widemargin.tables.targets import Column
from widemargin.tables.text import read_lines


@dataclass(frozen=True)
class Source:
    """What a model remembers of its training file, so as to read later files the same way."""

    target: str | None = None
    target_position: int | None = None  # among the columns in use, from 0
    first_index: int | None = None  # of a LIBSVM file's features


@dataclass(frozen=True)
class Dataset:
    X: Matrix
    target: Column | None
    feature_names: list[str] | None
    source: Source


def read_for_training(
    path: Path, *, target: str | None = None, header: bool | None = None, needs_target: bool = True
) -> Dataset:
    """Read a file. A CSV's target is its last column unless it is named or not needed."""
    file = _open(path, header, target, [])
    if isinstance(file, LibsvmFile):
        first = file.first_index
        sparse = _shifted(file.X, first, max(file.X.shape[1] - first, 1))
        return Dataset(sparse, file.labels, None, Source(first_index=first))
    last = file.columns[-1] if needs_target else None
    column = last if target is None else file.require(target)
    features = [other for other in file.columns if other != column]
    if not features:
        raise ValueError(
            f"{path} has only one column, so there is nothing to learn from. "
            "Columns must be separated by commas, semicolons, tabs, bars or spaces."
        )
    for other in file.columns:
        file.require(file.names[other])  # refuses a name that is used twice
    X, labels = file.read(features, column)
    names = [file.names[other] for other in features] if file.has_header else None
    if column is None:
        return Dataset(X, labels, names, Source())
    name = file.names[column] if file.has_header else None
    return Dataset(X, labels, names, Source(name, file.columns.index(column)))


def read_for_model(
    path: Path,
    width: int,
    feature_names: Sequence[str] | None,
    source: Source,
    *,
    target: str | None = None,
    header: bool | None = None,
    needs_target: bool = False,
) -> tuple[Matrix, Column | None]:
    """Read a file into a model's `width` columns.

    A LIBSVM file with features that the model lacks gets one more column: their joint length.
    That is all that a kernel needs of them, since they are zero in every support vector.
    """
    known = [*(feature_names or []), *([source.target] if source.target else [])]
    file = _open(path, header, target, known)
    if isinstance(file, LibsvmFile):
        first = file.first_index if source.first_index is None else source.first_index
        return _with_extras_folded(file.X, first, width), file.labels

    column = None if target is None else file.require(target)
    if file.has_header and column is None and source.target is not None:
        column = (file.require if needs_target else file.find)(source.target)
    if file.has_header and feature_names:
        features = [file.require(name) for name in feature_names]
    else:
        if column is None and len(file.columns) == width + 1:
            position = source.target_position
            column = file.columns[-1 if position is None else min(position, width)]
        features = _by_position(file, column, width, feature_names)
    if needs_target and column is None:
        raise ValueError(
            f"{path}: cannot tell which column has the answers. Name it with --target."
        )
    return file.read(features, column if needs_target else None)


def _open(
    path: Path, header: bool | None, target: str | None, known_names: list[str]
) -> LibsvmFile | CsvTable:
    lines = read_lines(path)
    if not is_libsvm(lines):
        return CsvTable(path, lines, header, known_names + ([target] if target else []))
    if target is not None:
        raise ValueError(f"{path} is LIBSVM text, whose target starts each line. Drop --target.")
    return read_libsvm(path, lines)


def _by_position(
    file: CsvTable, target: int | None, width: int, names: Sequence[str] | None
) -> list[int]:
    features = [column for column in file.columns if column != target]
    if len(features) != width:
        raise ValueError(
            f"{file.path} has {len(file.columns)} columns, but the model needs {width} features, "
            "with or without the target."
        )
    if names:
        message = f"{file.path} has no header, so its features are taken to be {listed(names)}"
        warnings.warn(f"{message} in that order.", stacklevel=2)
    return features


def _shifted(X: sp.csr_matrix, first: int, width: int) -> sp.csr_matrix:
    """`X` with column `first` as column 0. It must have no entries outside the new columns."""
    return sp.csr_matrix((X.data, X.indices - first, X.indptr), shape=(X.shape[0], width))


def _with_extras_folded(X: sp.csr_matrix, first: int, width: int) -> sp.csr_matrix:
    extra = (X.indices < first) | (X.indices >= first + width)
    if not extra.any():
        return _shifted(X, first, width)
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    columns = np.where(extra, width, X.indices - first)
    values = X.data.copy()
    values[extra] **= 2
    folded = sp.csr_matrix((values, (rows, columns)), shape=(X.shape[0], width + 1))
    folded.sum_duplicates()
    np.sqrt(folded.data, out=folded.data, where=folded.indices == width)
    return folded
