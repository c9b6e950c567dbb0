"""Tells whoever saves or exports a model that the file holds training rows.

It is logged, and so goes to standard error unless the program says otherwise. A warning would
suggest a fault, and would stop programs that turn warnings into errors.
"""

import logging
from pathlib import Path
from typing import Any

from widemargin.base.terminal import printable

_LOG = logging.getLogger(__name__)


def tell_of_rows(model: Any, path: Path, *, weights_only: bool = False) -> None:
    """`weights_only` says that the file has a linear kernel's weights in place of its vectors."""
    # Here, so that `libsvm train` can use `rows_note` without the time that these imports take.
    from widemargin.estimators.svm.base import KernelMachine
    from widemargin.estimators.tuning.base import chosen_estimator
    from widemargin.tasks.detection.detectors import Detector
    from widemargin.tasks.table.model import Model

    if isinstance(model, Detector):
        estimators: list[Any] = model.machines
    else:
        estimators = [model.estimator_ if isinstance(model, Model) else chosen_estimator(model)]
    rowless = ("precomputed", "linear") if weights_only else ("precomputed",)
    machines = [
        each
        for each in estimators
        if isinstance(each, KernelMachine) and each._kernel.name not in rowless
    ]
    if count := sum(each.support_vectors_.shape[0] for each in machines):
        are_rows = all(hasattr(each, "support_") for each in machines)
        _LOG.warning(printable(rows_note(path, count, are_rows=are_rows)))


def rows_note(path: Path, count: int, *, are_rows: bool = True) -> str:
    what = "support vectors, which are" if are_rows else "vectors, which may be or resemble"
    return f"{path} holds {count:,} {what} training rows. Share it only as you would share them."
