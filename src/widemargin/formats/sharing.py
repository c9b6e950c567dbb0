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
    from widemargin.estimators.common.estimator import predictor_of
    from widemargin.tasks.unwrapping import estimators_in

    def has_rows(kernel: Any) -> bool:
        return bool(kernel and kernel.is_built_in and not (weights_only and kernel.is_linear))

    with_vectors = [each for each in estimators_in(model) if hasattr(each, "support_vectors_")]
    machines = [each for each in with_vectors if has_rows(predictor_of(each).kernel)]
    if count := sum(each.support_vectors_.shape[0] for each in machines):
        are_rows = all(hasattr(each, "support_") for each in machines)
        _LOG.warning(printable(rows_note(path, count, are_rows=are_rows)))


def rows_note(path: Path, count: int, *, are_rows: bool = True) -> str:
    what = "support vectors, which are" if are_rows else "vectors, which may be or resemble"
    return f"{path} holds {count:,} {what} training rows. Share it only as you would share them."
