"""`partial_fit` for least squares, whose rows need only a triangular factor and never a sample."""

from typing import Any

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.base.progress import ProgressBar
from widemargin.estimators.linear.base import LinearModel
from widemargin.estimators.linear.history import FitRecord, KeptRows, RowHistory
from widemargin.estimators.linear.incremental import Incremental
from widemargin.native.memory import Array
from widemargin.native.threads import Team, single_threaded_blas
from widemargin.solvers.least_squares.running import Root
from widemargin.solvers.least_squares.solver import MOST_COLUMNS

_MOST_SIZE = 2800  # columns and targets, whose factor takes as much memory as a sample may
_FEW_ENTRIES = 1 << 15  # a copy of so few costs nothing, and has all their digits


class IncrementalLeastSquares(Incremental, LinearModel):
    """Its `_solve` shares the "factors", and the "l2" of its objective if that has no kinks."""

    @property
    def _outputs(self) -> int:
        return 1 if self.coef_.ndim == 1 else int(self.coef_.shape[0])

    @property
    def _size(self) -> int:
        return int(self.n_features_in_) + self._outputs

    def _is_factor_cheap(self, solver: Any) -> bool:
        """A plain fit to a wider X factorises nothing, and should not pay for a factor."""
        return bool(self.n_features_in_ <= MOST_COLUMNS)

    def _remember_fit(self, shared: dict[str, Any], y: Any, weights: Array) -> None:
        if not self._keeps_history:
            return
        design, solver = shared["design"], shared["factors"]
        can_factor = self._size <= _MOST_SIZE and design.height > self._size  # or rows take less
        is_few = isinstance(design, StoredDesign) and design.height * self._size <= _FEW_ENTRIES
        if can_factor and self._batch:
            with single_threaded_blas():
                self._history = RowHistory(Root.of(design, y.reshape(len(y), -1), weights))
        elif can_factor and not is_few and self._is_factor_cheap(solver):
            with single_threaded_blas():
                root = Root.after(solver)
            self._history = FitRecord(lambda: RowHistory(root()))
        else:
            used = shared["used"]

            def beta() -> Array:
                W = self._coefficients()
                f = design.times(design.from_given(W if used is None else W[np.append(used, -1)]))
                return np.asarray(weights[:, None] * (y.reshape(f.shape) - f))

            super()._remember_fit(shared | {"beta": beta}, y, weights)

    def _extend(
        self, last: RowHistory | None, batch: KeptRows, tally: Any, team: Team, bar: ProgressBar
    ) -> None:
        X, y, weights = batch
        Y, root = y.reshape(len(y), -1), last and last.kept
        if root is not None and Y.shape[1] != (known := self._outputs):
            raise ValueError(f"y has {Y.shape[1]} targets, but the earlier rows had {known}.")
        if not isinstance(root, Root):
            Incremental._extend(self, last, batch, tally, team, bar)
            return
        if self.fit_intercept and not root.has_ones:
            raise ValueError("A fit with fit_intercept=False cannot be continued with True.")
        with single_threaded_blas():
            design = StoredDesign.of(X, weights, team, intercept=root.has_ones)
            root = root.joined(Root.of(design, Y, weights))
        X, Y, weights = root.rows()
        design = StoredDesign.of(X, weights, team, intercept=bool(self.fit_intercept))
        design.precision = root.rounding
        shared = {"used": None, "design": design}
        self._learn_sharing(X, Y[:, 0] if y.ndim == 1 else Y, weights, team, bar, shared)
        self._history = RowHistory(root)
