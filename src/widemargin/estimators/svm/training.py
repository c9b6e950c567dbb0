"""One fit's rows, threads and limits: all that the five formulations share."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from widemargin.backends.cuda.devices import open_device
from widemargin.backends.gram import Gram
from widemargin.backends.precision import Grams, grams_of
from widemargin.backends.supplied import CalledGram, SparseGram, StoredGram, looks_definite
from widemargin.base.progress import ProgressBar
from widemargin.base.validation import checked_statistics
from widemargin.estimators.common.budgets import cache_bytes_of, limits_of
from widemargin.estimators.common.kernel_choice import choose_kernel
from widemargin.estimators.common.labels import Tally
from widemargin.estimators.svm.definiteness import MOST_PROVED, is_proved_definite
from widemargin.evaluation.sketches import ScoreSketch
from widemargin.kernels.kernel import Kernel
from widemargin.native.duplicates import Merged, merge
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, dense, is_sparse, without_empty_columns
from widemargin.native.threads import Team
from widemargin.predictors.supplied import call_kernel, count_rows, take_rows
from widemargin.solvers.dual.solver import Settings


class WholeData(NamedTuple):
    """What a fit to a working set knows of all the rows."""

    tally: Tally  # with one entry, if there are no classes
    # Scores of the rows outside the set: for each pair, its first class and then its second.
    sketches: Sequence[ScoreSketch] = ()


def check_device(kernel: Kernel, device: str) -> None:
    if device != "cpu" and not kernel.is_built_in:
        raise ValueError(
            f"device={device!r} computes only the built-in kernels. A precomputed kernel or a "
            "function needs device='cpu'."
        )


class KernelFit:
    def __init__(
        self,
        model: Any,
        X: Any,
        weights: Array,
        team: Team,
        bar: ProgressBar,
        whole: WholeData | None = None,
    ) -> None:
        self.X, self.team, self.bar, self._tol = X, team, bar, float(model.tol)
        self.cache_bytes = cache_bytes_of(model)
        self.limits, self.whole = limits_of(model), whole
        self.columns: Array | None = None  # those that the solver sees, if not all
        self.is_unproved = False  # whether a supplied kernel may be indefinite
        facts = None
        if not callable(model.kernel):
            names = getattr(model, "feature_names_in_", None)
            facts = self._facts = checked_statistics(X, team, "X", names)
        self.kernel = choose_kernel(model, X, facts, weights)
        check_device(self.kernel, model.device)
        self._device = open_device(model.device)

    def settings(self, report: Callable[[float], None] | None) -> Settings:
        return Settings(self._tol, self.limits, self.cache_bytes, report=report)

    def distinct_rows(
        self, targets: Array, weights: Array, *, by_class: bool = False, balanced: bool = True
    ) -> tuple[Merged, Grams]:
        """The rows that the solver sees, and their kernel matrix.

        `balanced` says that the coefficients will sum to zero.
        """
        if self.kernel.is_built_in:
            self.columns, narrowed = without_empty_columns(self.X)
            rows = Rows.of(narrowed)
            merged = merge(rows, targets, weights, self.team, by_class=by_class)
        else:
            merged = Merged.as_given(weights, targets if by_class else None)
        if not self.kernel.is_built_in:
            gram = supplied_gram(self.kernel, self.X, self.cache_bytes, self.team)
            gram = gram.restrict(merged.first)
            is_large = len(merged.first) > MOST_PROVED or isinstance(gram, CalledGram)
            self.is_unproved = is_large or not is_proved_definite(gram)
            # On many rows, a sample's guess still guides the solver.
            definite = looks_definite(gram) if is_large else not self.is_unproved
            return merged, Grams(gram, gram, definite)
        kernel, movable = self.kernel, balanced and narrowed is self.X
        return merged, grams_of(
            kernel,
            rows,
            self._facts,
            merged.first,
            self.team,
            shift_invariant=movable,
            device=self._device,
        )


def supplied_gram(kernel: Kernel, X: Any, budget: float, team: Team) -> Gram:
    """The matrix of a precomputed or callable kernel."""
    size = count_rows(X)
    if not kernel.function:
        check_square(X)
        is_large = is_sparse(X) and 8 * size * size > budget
        return SparseGram(X, team) if is_large else StoredGram(dense(X), team)
    if 8 * size * size <= budget:
        return StoredGram(call_kernel(kernel, X, X), team)
    team.size = 1  # the user's function may not be safe to call from two threads

    def evaluate(rows: Array, columns: Array) -> Array:
        return call_kernel(kernel, take_rows(X, rows), take_rows(X, columns))

    return CalledGram(evaluate, size, team)


def check_square(X: Array) -> None:
    if X.shape[0] != X.shape[1]:
        raise ValueError(
            f"A precomputed kernel must be a square matrix, but X is {X.shape[0]}x{X.shape[1]}."
        )
