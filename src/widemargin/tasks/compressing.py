"""`compress`: a model with far fewer vectors that gives nearly the same answers."""

import copy
import os
from dataclasses import replace
from typing import Any

import numpy as np

from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.compression.checks import SIZE_RULES, checked_machine, checked_rows
from widemargin.estimators.compression.models import CompressedOneClassSVM, compress_estimator
from widemargin.estimators.compression.report import Labeller
from widemargin.estimators.compression.rows import MOST_ROWS, affordable_rows
from widemargin.features.features import Features
from widemargin.features.learnt.design import without_unused_levels
from widemargin.native.matrices import stacked
from widemargin.native.rows import Matrix
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.background import Background, made_up_rows
from widemargin.tasks.common.reading import Announce, Read, silence
from widemargin.tasks.detection.detectors import Outliers
from widemargin.tasks.detection.series_detector import SeriesDetector
from widemargin.tasks.detection.windows import WindowModel
from widemargin.tasks.table.beyond_range import with_ranges
from widemargin.tasks.table.model import Model
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.unwrapping import unwrap


def compress(
    model: Any,
    n_vectors: int | None = None,
    *,
    max_disagreement: float | None = None,
    X: Any = None,
    read: Read = None,
    verbose: bool = False,
) -> Any:
    """A copy of a kernel model with fewer vectors. Its `compression_` reports what that cost.

    Parameters
    ----------
    model
        A fitted kernel estimator or search, or a result of `fit` or `outliers`. It is not changed.
    n_vectors : int, optional
        The most vectors to keep, for all pairs of classes together.
    max_disagreement : float, optional
        Keep the fewest vectors that change at most this share of the labels. In regression it is
        the root mean squared change over the standard deviation of the predictions. With neither
        this nor `n_vectors`, it is 0.01 for labels and 0.1 in regression.
    X : rows as the model takes them, optional
        They need no answers. Some guide the fit, and the others measure the agreement. Rows that
        the model was not trained on measure it best; without any, the estimate is cautious.
    read : dict, optional
        As for `fit`, if X is a file.
    verbose : bool, default=False
        Show a progress bar on standard error.
    """
    parameters = {"n_vectors": n_vectors, "max_disagreement": max_disagreement, "verbose": verbose}
    for name, rule in SIZE_RULES.items():
        if not rule.holds(parameters[name]):
            raise ValueError(f"{name} must be {rule.wanted}, not {parameters[name]!r}.")
    return compress_any(model, X, read, parameters, silence)


def compress_any(
    model: Any, X: Any, read: Read, parameters: dict[str, Any], announce: Announce
) -> Any:
    model = model.model if isinstance(model, Outliers) else model
    if isinstance(model, SeriesDetector):
        return _series_detector(model, X, read, parameters, announce)
    parts = unwrap(model, "compress")
    machine, predictor, detector = checked_machine(parts.estimator), parts.predictor, parts.detector
    if parts.schema is None and isinstance(X, str | os.PathLike):
        raise TypeError(
            f"A {type(model).__name__} takes arrays, so X cannot be a path. Read the file first, "
            "or use `widemargin compress`."
        )
    if parts.scalers and not parts.schema and X is not None:
        X = parts.scalers.before(machine)[:-1].transform(X)
    rows = _sample(parts, X, read, announce) if parts.schema else checked_rows(machine, X)
    flags = _flags(machine, detector.threshold) if detector else None
    small: Any = compress_estimator(machine, predictor, rows, parameters, flags)
    if parts.features is None:
        return parts.scalers.before(small) if parts.scalers else small
    background = _made_up(parts.background, parts.features)
    if detector:
        return replace(detector, machine=small, background=background)
    head = dict(parts.head)
    if "_errors" in vars(small):
        head["errors"] = vars(small).pop("_errors")
    changes: Any = {"summary": _summary(parts.summary, small), "background": background}
    features = with_ranges(parts.features, predictor) if "errors" in head else parts.features
    changes["features"] = without_unused_levels(features, small.support_vectors_)
    return Model(replace(parts, estimator=small, head=head, held_out=None, gallery=None, **changes))


def _sample(parts: ModelParts, table: Data | None, read: Read, announce: Announce) -> Matrix | None:
    """The features of a random sample of a table's rows, however long it is."""
    if table is None:
        return None
    vectors, outputs = parts.predictor.vectors, len(parts.predictor.intercepts)
    rng, most = np.random.default_rng(0), affordable_rows(vectors, outputs)
    sample, lots = vectors[:0], np.empty(0)
    for X, _ in parts.blocks(table, read, announce=announce):
        lots = np.append(lots, rng.random(X.shape[0]))
        kept = np.sort(np.argsort(lots)[:most])
        # A LIBSVM file may have features that training never saw, and no vector uses.
        sample, lots = stacked(sample, X[:, : vectors.shape[1]])[kept], lots[kept]
    return sample


def _summary(original: dict[str, Any], small: Any) -> dict[str, Any]:
    """The held-out score is the original's, and must not pass for the small model's."""
    summary, own = copy.deepcopy(original), ("estimator", "support_vectors", "held_out", "low_rank")
    summary.setdefault("original", {key: summary.pop(key) for key in own if key in summary})
    summary |= {"estimator": type(small).__name__, "support_vectors": small.compression_.vectors}
    return summary | {"compression": small.compression_._lasting()}


def _made_up(background: Background | None, features: Features | None) -> Background | None:
    """A new model does not inherit the real rows that a file of version 1 holds."""
    if background is None or background.is_made_up:
        return background
    return Background(made_up_rows(background.rows, features))


def _flags(machine: Any, strangeness: float) -> Labeller:
    """A detector flags by its own threshold, and not by the SVM's boundary."""
    return lambda scores: -scores[:, 0] / machine.offset_ > strangeness


def _series_detector(
    detector: SeriesDetector,
    table: Data | None,
    read: Read,
    parameters: dict[str, Any],
    announce: Announce,
) -> SeriesDetector:
    """The machines for the lengths of window share the vectors, and the disagreement, equally."""
    count, limit = parameters["n_vectors"], parameters["max_disagreement"]
    parts = len(detector.models)
    if count is not None and count < parts:
        raise ValueError(f"This model has {parts} lengths of window, and needs a vector for each.")
    if count is None and limit is None:
        limit = CompressedOneClassSVM._usual_disagreement
    shares = {"n_vectors": count and count // parts, "max_disagreement": limit and limit / parts}
    readings = None if table is None else detector.read(table, read, announce).readings

    def smaller(model: WindowModel) -> WindowModel:
        X = None
        if readings and len(ends := readings.ends(model.windows.length, MOST_ROWS)):
            X = model.windows.features(readings, ends)
        flags = _flags(model.machine, np.interp(detector.threshold, model.rarities, model.knots))
        machine: Any = compress_estimator(
            model.machine, predictor_of(model.machine), X, parameters | shares, flags
        )
        return replace(model, machine=machine)

    return replace(detector, models=tuple(map(smaller, detector.models)))
