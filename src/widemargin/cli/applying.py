"""A saved model applied to a data file."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics
from sklearn.base import is_regressor

from widemargin.estimators.validation import check_parameters
from widemargin.formats.model_file import load_with_source
from widemargin.tables.cells import listed
from widemargin.tables.dataset import read_for_model
from widemargin.tables.targets import Column

_OUTLIER_AND_INLIER = np.array([-1, 1])


@dataclass(frozen=True)
class Outcome:
    model: Any
    predictions: NDArray[Any]
    answers: Column | None


def apply_model(
    model_file: Path,
    data: Path,
    *,
    header: bool | None,
    jobs: int | None,
    target: str | None = None,
    needs_target: bool = False,
) -> Outcome:
    model, source = load_with_source(model_file)
    # The reader matches the names, and hands the model a bare matrix.
    names = list(vars(model).pop("feature_names_in_", []))
    width = model.n_features_in_
    X, answers = read_for_model(
        data, width, names, source, target=target, header=header, needs_target=needs_target
    )
    if X.shape[1] > width:
        _add_empty_feature(model)
    model.set_params(n_jobs=jobs, verbose=False)
    check_parameters(model, model._rules)
    return Outcome(model, model.predict(X), answers)


def score(outcome: Outcome) -> dict[str, Any]:
    """The figures that suit the model's task."""
    answers, predictions = outcome.answers, outcome.predictions
    assert answers is not None, "scoring needs the data to be read with its target"
    if is_regressor(outcome.model):
        y = answers.numbers()
        return {
            "r2": float(metrics.r2_score(y, predictions)),
            "rmse": float(metrics.root_mean_squared_error(y, predictions)),
            "mae": float(metrics.mean_absolute_error(y, predictions)),
            "rows": len(y),
        }
    classes = getattr(outcome.model, "classes_", _OUTLIER_AND_INLIER)
    places = answers.places_among(classes)
    seen = places >= 0
    unseen = sorted({answers.cells[row] for row in np.flatnonzero(~seen)})
    mismatch = f"labels that the model never saw ({listed(unseen)}); it knows {listed(classes)}"
    if not seen.any():
        raise ValueError(f"{answers.path} has only {mismatch}.")
    if unseen:
        count = f"{(~seen).sum():,} of {len(seen):,} rows"
        warnings.warn(f"The score leaves out {count}, which have {mismatch}.", stacklevel=2)
    correct, rows = int((classes[places[seen]] == predictions[seen]).sum()), int(seen.sum())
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
