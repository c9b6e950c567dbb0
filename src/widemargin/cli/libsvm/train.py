"""svm-train."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.base.warning import warn
from widemargin.cli.console import note, show
from widemargin.cli.libsvm.files import check_output, data_file, reading
from widemargin.cli.libsvm.fitting import class_labels, fit, largest_nu, serials
from widemargin.cli.libsvm.flags import TRAIN, Given
from widemargin.cli.libsvm.log import training_log
from widemargin.cli.libsvm.predict import laplace_notice, regression_scores
from widemargin.cli.outputs import keeping_earlier
from widemargin.formats.libsvm.contents import (
    CLASSIFIERS,
    KERNEL_PARAMETERS,
    REGRESSORS,
    SVM_TYPES,
    LibsvmModel,
)
from widemargin.formats.libsvm.predictor import LibsvmPredictor, density_marks
from widemargin.formats.recognising import FileKind
from widemargin.formats.sharing import rows_note
from widemargin.native.memory import Array
from widemargin.tables.readers.libsvm_text import LibsvmRows

_NOISE_FOLDS = 5
_FAR_ERROR = 5 * np.sqrt(2)  # five standard deviations of a Laplace distribution, in its scales

# What each flag must satisfy, for which types of SVM, and LIBSVM's words if it does not.
_RULES: list[tuple[str, tuple[int, ...] | None, Callable[[Any], bool], str]] = [
    ("s", None, lambda v: v in range(len(SVM_TYPES)), "unknown svm type"),
    ("t", None, lambda v: v in range(len(KERNEL_PARAMETERS)), "unknown kernel type"),
    ("m", None, lambda v: v > 0, "cache_size <= 0"),
    ("e", None, lambda v: v > 0, "eps <= 0"),
    ("c", (0, 3, 4), lambda v: v > 0, "C <= 0"),
    ("n", (1, 2, 4), lambda v: 0 < v <= 1, "nu <= 0 or nu > 1"),
    ("p", (3,), lambda v: v >= 0, "p < 0"),
    ("h", None, lambda v: v in (0, 1), "shrinking != 0 and shrinking != 1"),
    ("b", None, lambda v: v in (0, 1), "probability != 0 and probability != 1"),
]


def run(given: Given, data: Path, model_file: Path | None = None) -> None:
    _check_flags(given)
    force = given["force"]
    keeps, model_file = not (model_file or force), model_file or Path(f"{data.name}.model")
    if given["v"] is None:
        check_output(
            model_file, FileKind.LIBSVM_MODEL, "can't save model to file", data, force=force
        )
    with reading(data, "can't open input file"):
        rows = data_file(data).whole()
        _check_rows(given, rows)
    given = given | {"g": given["g"] or 1 / max(rows.X.shape[1] - 1, 1)}
    if given["v"] is None:
        contents = _with_probabilities(given, rows, _trained(given, rows))
        with keeping_earlier(model_file, wanted=keeps):
            contents.write(model_file)
        has_rows = contents.kernel_type != "precomputed" and not contents.has_weights
        if contents.vectors.shape[0] and has_rows and not given["q"]:
            note(rows_note(model_file, contents.vectors.shape[0]))
        return
    if given["v"] > len(rows.labels):
        warn("There are more folds than rows, so each row is a fold.")
    found = _held_out(given, rows, given["v"])
    if SVM_TYPES[given["s"]] in REGRESSORS:
        for name, score in regression_scores(found, rows.labels).items():
            show(f"Cross Validation {name} = {score:g}")
    else:
        show(f"Cross Validation Accuracy = {100 * (found == rows.labels).sum() / len(found):g}%")


def _check_flags(given: Given) -> None:
    if given["v"] is not None and given["v"] < 2:
        TRAIN.refuse("n-fold cross validation: n must >= 2")
    for letter, types, holds, fault in _RULES:
        if (types is None or given["s"] in types) and not holds(given[letter]):
            raise ValueError(fault)
    if given["t"] in (1, 2, 3) and given["g"] < 0:
        raise ValueError("gamma < 0")
    if given["t"] == 1 and given["d"] < 0:
        raise ValueError("degree of polynomial kernel < 0")


def _check_rows(given: Given, rows: LibsvmRows) -> None:
    if given["t"] == 4:
        serials(rows)
    if SVM_TYPES[given["s"]] not in CLASSIFIERS:
        return
    labels = class_labels(rows)
    if given["s"] == 1 and given["n"] > largest_nu(labels):
        raise ValueError("specified nu is infeasible")
    if (labels != rows.labels).any():
        warn("Labels are cut to whole numbers. For regression, use -s 3 or -s 4.")
    for label in sorted(given["w"].keys() - set(labels.tolist())):
        warn(f"class label {label} specified in weight is not found")


def _trained(given: Given, rows: LibsvmRows) -> LibsvmModel:
    contents, certificates = fit(given, rows)
    if not given["q"]:
        show("\n".join(training_log(given, rows, contents, certificates)))
    return contents


def _held_out(given: Given, rows: LibsvmRows, count: int) -> Array:
    """Each row's prediction by the model of the other folds. Classes are spread evenly."""
    size, classifies = len(rows.labels), SVM_TYPES[given["s"]] in CLASSIFIERS
    if size < 2:
        raise ValueError("Cross-validation needs at least 2 rows.")
    order = np.random.default_rng(0).permutation(size)
    if classifies:
        order = order[class_labels(rows)[order].argsort(kind="stable")]
    folds, found = order.argsort() % min(count, size), np.empty(size)
    for fold in range(min(count, size)):
        predictor = LibsvmPredictor(_trained(given, rows.take(np.flatnonzero(folds != fold))))
        held = rows.take(np.flatnonzero(folds == fold))
        by_chance = classifies and given["b"]
        found[folds == fold] = (
            predictor.with_probabilities(held)[0] if by_chance else predictor.predict(held)
        )
    return found


def _with_probabilities(given: Given, rows: LibsvmRows, contents: LibsvmModel) -> LibsvmModel:
    """What -b 1 adds to a regressor or a one-class model. A classifier fits its own."""
    if not given["b"] or contents.svm_type in CLASSIFIERS:
        return contents
    if contents.svm_type in REGRESSORS:
        errors = np.abs(_held_out(given | {"q": True}, rows, _NOISE_FOLDS) - rows.labels)
        scale = errors[errors <= _FAR_ERROR * errors.mean()].mean(keepdims=True)
        contents = dataclasses.replace(contents, probability={"probA": scale})
        if not given["q"]:
            show(laplace_notice(contents, " "))
        return contents
    if (marks := density_marks(LibsvmPredictor(contents).decision_function(rows))) is None:
        warn("Too few rows lie on one side of the boundary to give probabilities.")
        return contents
    return dataclasses.replace(contents, probability={"prob_density_marks": marks})
