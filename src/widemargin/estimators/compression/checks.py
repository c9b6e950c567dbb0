"""What can be compressed, and how far."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from widemargin.base.validation import checked_statistics
from widemargin.estimators.common.estimator import Estimator
from widemargin.estimators.common.lazy import is_lazy
from widemargin.estimators.common.rules import Rule, is_number, is_whole
from widemargin.estimators.compression.reduction import MOST_VECTORS
from widemargin.estimators.svm.base import KernelMachine
from widemargin.estimators.tuning.base import TunedMachine, chosen_estimator
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team

SIZE_RULES = {
    "n_vectors": Rule(lambda v: v is None or (is_whole(v) and v >= 1), "a whole number, 1 or more"),
    "max_disagreement": Rule(
        lambda v: v is None or (is_number(v) and 0 <= v < 1), "a share below 1, such as 0.01"
    ),
}


def checked_machine(model: Any) -> Any:
    """The fitted kernel machine that `model` is, or has chosen."""
    name = type(model).__name__
    if not isinstance(model, KernelMachine | TunedMachine):
        if isinstance(model, Estimator):
            raise TypeError(
                f"A {name} has no support vectors to compress: it is one weight for each feature."
            )
        hint = " Compress its last step, and put that back." * hasattr(model, "steps")
        raise TypeError(
            f"Cannot compress a {type(model).__module__}.{name}: only widemargin's own kernel "
            f"models, and the results of its fit and outliers.{hint}"
        )
    check_is_fitted(model)
    machine: Any = chosen_estimator(model)
    if not machine._kernel.is_built_in:
        raise ValueError(
            f"Cannot compress a model with a {machine._kernel.name} kernel, which has no values at "
            "new vectors to be moved. Fit it with a named kernel, such as 'rbf'."
        )
    if machine.support_vectors_.shape[0] == 0:
        raise ValueError(f"This {name} is a constant, with no support vectors to compress.")
    return machine


def check_count(count: int | None, machine: Any) -> None:
    if count is not None and MOST_VECTORS < count < machine.support_vectors_.shape[0]:
        raise ValueError(f"Compression finds at most {MOST_VECTORS:,} vectors, not {count:,}.")


def with_checked_rows(machine: Any, X: Any) -> tuple[Any, Matrix | None]:
    """A machine from a LIBSVM file takes rows of any width, and so is widened to suit them."""
    if X is None:
        return machine, None
    if machine._first_index is not None and not is_lazy(X):
        X = machine._padded(X)
        machine = machine._widened(X.shape[1])
    X = machine._checked_rows(X, reset=False)
    checked_statistics(X, Team(1), "X", getattr(machine, "feature_names_in_", None))
    return machine, X
