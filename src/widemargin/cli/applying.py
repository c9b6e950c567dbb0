"""A saved model applied to a data file, a chunk at a time."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import is_regressor

from widemargin.cli.console import note
from widemargin.compute.rows import Matrix
from widemargin.estimators.validation import check_parameters
from widemargin.formats.model_file import Source, load_with_source
from widemargin.tables.cells import listed
from widemargin.tables.columns import ColumnType, Table
from widemargin.tables.dataset import read_chunks
from widemargin.tables.features import numbers_of
from widemargin.tables.options import ReadOptions
from widemargin.tables.schema import Schema
from widemargin.tables.targets import Target

_OUTLIER_AND_INLIER = np.array([-1, 1])

Outcome = tuple[NDArray[Any], Target | None]  # a chunk's predictions, and its answers


def load_model(model_file: Path, jobs: int | None) -> tuple[Any, Schema]:
    model, source = load_with_source(model_file)
    # The reader matches the names, and hands the model a bare matrix.
    names = list(vars(model).pop("feature_names_in_", []))
    model.set_params(n_jobs=jobs, verbose=False)
    check_parameters(model, model._rules)
    return model, _schema(model, names, source)


def _schema(model: Any, names: list[str], source: Source) -> Schema:
    width = model.n_features_in_
    if not names and source.target_position is None:
        return Schema(sparse_width=width, first_index=source.first_index)
    columns = tuple(ColumnType(str(name), "number") for name in names or range(1, width + 1))
    target = ColumnType(source.target or "", "number" if is_regressor(model) else "category")
    position = source.target_position and min(source.target_position, width)
    return Schema(columns, bool(names), None if position is None else target, position)


def apply_model(
    model: Any,
    schema: Schema,
    data: Path,
    options: ReadOptions,
    *,
    target: str | None = None,
    needs_target: bool = False,
) -> Iterator[Outcome]:
    for chunk in read_chunks(
        data, schema, target=target, needs_target=needs_target, options=options
    ):
        for text in chunk.notes:
            note(text)
        X: Matrix = numbers_of(chunk.inputs) if isinstance(chunk.inputs, Table) else chunk.inputs
        if X.shape[1] > model.n_features_in_:
            _add_empty_feature(model)
        elif X.shape[1] < model.n_features_in_:  # an earlier chunk had extra features
            X.resize(X.shape[0], model.n_features_in_)
        yield model.predict(X), chunk.target


def score(model: Any, outcomes: Iterable[Outcome]) -> dict[str, Any]:
    """The figures that suit the model's task."""
    pairs = ((predictions, answers) for predictions, answers in outcomes if answers is not None)
    if not is_regressor(model):
        return _accuracy(getattr(model, "classes_", _OUTLIER_AND_INLIER), pairs)
    predictions, y = np.hstack([np.vstack([found, given.numbers()]) for found, given in pairs])
    return {
        "r2": float(metrics.r2_score(y, predictions)),
        "rmse": float(metrics.root_mean_squared_error(y, predictions)),
        "mae": float(metrics.mean_absolute_error(y, predictions)),
        "rows": len(y),
    }


def _accuracy(
    classes: NDArray[Any], pairs: Iterable[tuple[NDArray[Any], Target]]
) -> dict[str, Any]:
    correct, rows, total, source = 0, 0, 0, ""
    labels: set[str] = set()
    for predictions, answers in pairs:
        places = answers.places_among(classes)
        seen = places >= 0
        labels.update(answers.words.cells()[~seen])
        correct += int((classes[places[seen]] == predictions[seen]).sum())
        rows, total, source = rows + int(seen.sum()), total + len(seen), answers.places.source
    unseen = sorted(labels)
    mismatch = f"labels that the model never saw ({listed(unseen)}); it knows {listed(classes)}"
    if not rows:
        raise ValueError(f"{source} has only {mismatch}.")
    if unseen:
        count = f"{total - rows:,} of {total:,} rows"
        warnings.warn(f"The score leaves out {count}, which have {mismatch}.", stacklevel=2)
    return {"accuracy": correct / rows, "correct": correct, "rows": rows, "unseen_labels": unseen}


def _add_empty_feature(model: Any) -> None:
    """Make room for a feature that was zero in every training row."""
    if model.kernel == "precomputed":
        raise ValueError(f"A precomputed kernel needs exactly {model.n_features_in_} columns.")
    vectors, width = model.support_vectors_, model.n_features_in_ + 1
    if isinstance(vectors, np.ndarray):
        model.support_vectors_ = np.pad(vectors, ((0, 0), (0, 1)))
    else:
        vectors.resize(vectors.shape[0], width)
    model.n_features_in_, model.shape_fit_ = width, (model.shape_fit_[0], width)
    model._prepare()
