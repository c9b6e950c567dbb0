"""What can be compressed, and how far."""

from typing import Any

from widemargin.estimators.common.rules import NONE, SHARE, Rule, whole
from widemargin.estimators.compression.reduction import MOST_VECTORS
from widemargin.estimators.svm.base import KernelMachine
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team
from widemargin.predictors.heads import ValueHead

SIZE_RULES = {
    "n_vectors": Rule((NONE | whole(1)).holds, whole(1).wanted),
    "max_disagreement": Rule(
        lambda v: v is None or (SHARE.holds(v) and v < 1), "a share below 1, such as 0.01"
    ),
}


def checked_machine(machine: Any) -> Any:
    """A fitted estimator, if it has vectors that can be compressed."""
    name = type(machine).__name__
    if not isinstance(machine, KernelMachine):
        raise TypeError(
            f"A {name} has no support vectors to compress: it is one weight for each feature."
        )
    if not machine._kernel.is_built_in:
        raise ValueError(
            f"Cannot compress a model with a {machine._kernel.name} kernel, which has no values at "
            "new vectors to be moved. Fit it with a named kernel, such as 'rbf'."
        )
    if isinstance(head := machine._head, ValueHead) and not head.is_flat:
        raise ValueError(f"This {name} has columns of targets. Compression needs a single target.")
    if machine.support_vectors_.shape[0] == 0:
        raise ValueError(f"This {name} is a constant, with no support vectors to compress.")
    return machine


def check_count(count: int | None, machine: Any) -> None:
    if count is not None and MOST_VECTORS < count < machine.support_vectors_.shape[0]:
        raise ValueError(f"Compression finds at most {MOST_VECTORS:,} vectors, not {count:,}.")


def checked_rows(machine: Any, X: Any) -> Matrix | None:
    if X is None:
        return None
    X = machine._checked_rows(X, reset=False)
    machine._statistics(X, Team(1))
    return X
