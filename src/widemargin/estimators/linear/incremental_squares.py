"""`partial_fit` for least squares, whose rows need only a triangular factor and never a sample."""

from typing import Any

import numpy as np

from widemargin.backends.cpu.stored_design import StoredDesign
from widemargin.base.progress import ProgressBar
from widemargin.estimators.common.labels import Tally
from widemargin.estimators.linear.base import LinearModel
from widemargin.estimators.linear.history import KeptRows, RowHistory
from widemargin.estimators.linear.incremental import IncrementalRegressor
from widemargin.native.memory import Array
from widemargin.native.threads import Team, single_threaded_blas
from widemargin.solvers.least_squares.running import Root
from widemargin.solvers.least_squares.solver import MOST_COLUMNS

_MOST_SIZE = 2800  # columns and targets, whose factor takes as much memory as a sample may


class IncrementalLeastSquares(IncrementalRegressor, LinearModel):
    @property
    def _size(self) -> int:
        return int(self.n_features_in_) + len(np.atleast_2d(self.coef_))

    @property
    def _is_thrifty(self) -> bool:
        """A plain fit to a wider X factorises nothing, and should not pay for a factor."""
        is_wide = self.n_features_in_ > MOST_COLUMNS or self._size > _MOST_SIZE
        return is_wide and not self._batch

    def _remember_fit(self, shared: dict[str, Any], y: Any, weights: Array) -> None:
        design, solver = shared["design"], shared["factors"]
        can_factor = self._size <= _MOST_SIZE and not self._is_thrifty
        if can_factor and design.height > self._size:  # fewer rows are smaller than their factor
            with single_threaded_blas():
                self._history = RowHistory(Root.after(solver, by_qr=self._batch > 0))
            return
        if isinstance(design, StoredDesign):
            W, used = self._coefficients(), shared["used"]
            f = design.times(design.from_given(W if used is None else W[np.append(used, -1)]))
            shared["betas"] = [weights[:, None] * (np.asarray(y, np.float64).reshape(f.shape) - f)]
        super()._remember_fit(shared, y, weights)

    def _extend(self, batch: KeptRows, tally: Tally | None, team: Team, bar: ProgressBar) -> None:
        X, y, weights = batch
        Y, root = y.reshape(len(y), -1), self._history and self._history.kept
        if root is not None and Y.shape[1] != (known := len(np.atleast_2d(self.coef_))):
            raise ValueError(f"y has {Y.shape[1]} targets, but the earlier rows had {known}.")
        if not isinstance(root, Root):
            super()._extend(batch, tally, team, bar)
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
