"""One fit's rows, threads and limits: all that the five formulations share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from widemargin.compute.duplicates import Merged, merge
from widemargin.compute.jit import clock
from widemargin.compute.memory import Array
from widemargin.compute.rows import Rows, without_empty_columns
from widemargin.compute.threads import Team
from widemargin.estimators.kernel_choice import KernelChoice, count_rows, scale_gamma, take_rows
from widemargin.estimators.progress import ProgressBar
from widemargin.estimators.validation import checked_survey
from widemargin.kernels.gram import Gram
from widemargin.kernels.precision import Grams, grams_of
from widemargin.kernels.stored import CalledGram, StoredGram, looks_definite
from widemargin.solvers.dual import Settings
from widemargin.solvers.limits import Limits


class Training:
    def __init__(self, model: Any, X: Any, weights: Array, team: Team, bar: ProgressBar) -> None:
        self.X, self.team, self.bar, self._tol = X, team, bar, float(model.tol)
        self.cache_bytes = int(min(model.cache_size, 2.0**40) * 2**20)
        self._limits = Limits(
            math.inf if model.max_iter < 0 else model.max_iter,
            clock() + (model.time_limit or math.inf),
        )
        self.columns: Array | None = None  # those that the solver sees, if not all
        gamma = 0.0
        if not callable(model.kernel):
            self._facts = checked_survey(X, team, "X", getattr(model, "feature_names_in_", None))
            if not isinstance(model.gamma, str):
                gamma = float(model.gamma)
            elif model.gamma == "auto" or model.kernel in ("linear", "precomputed"):
                gamma = 1 / X.shape[1]
            else:
                gamma = scale_gamma(X, self._facts, weights, team)
        self.kernel = KernelChoice(model.kernel, gamma, float(model.coef0), int(model.degree))

    def settings(self, report: Callable[[float], None] | None) -> Settings:
        return Settings(self._tol, self._limits, self.cache_bytes, report=report)

    def distinct_rows(
        self, targets: Array, weights: Array, *, by_class: bool = False, balanced: bool = True
    ) -> tuple[Merged, Grams]:
        """The rows that the solver sees, and their kernel matrix.

        `balanced` says that the coefficients will sum to zero.
        """
        if self.kernel.is_built_in:
            self.columns, narrowed = without_empty_columns(self.X)
            rows = Rows.of(narrowed)
            merged = merge(rows, targets, weights, self.team)
        else:
            merged = Merged.as_given(weights)
        if by_class:
            merged = merged.reordered(np.argsort(targets[merged.first], kind="stable"))
        if not self.kernel.is_built_in:
            gram = self._supplied(merged.first)
            return merged, Grams(gram, gram, looks_definite(gram))
        kernel, movable = self.kernel.built_in(), balanced and narrowed is self.X
        return merged, grams_of(
            kernel, rows, self._facts, merged.first, self.team, shift_invariant=movable
        )

    def _supplied(self, picked: Array) -> Gram:
        X, size = self.X, count_rows(self.X)
        if not callable(self.kernel.name):
            if X.shape[1] != size:
                raise ValueError(
                    f"A precomputed kernel must be a square matrix, but X is {size}x{X.shape[1]}."
                )
            return StoredGram(X, self.team).restrict(picked)
        if 8 * size * size <= self.cache_bytes:
            return StoredGram(self.kernel.call(X, X), self.team).restrict(picked)
        self.team.size = 1  # the user's function may not be safe to call from two threads

        def evaluate(rows: Array, columns: Array) -> Array:
            return self.kernel.call(take_rows(X, rows), take_rows(X, columns))

        return CalledGram(evaluate, size, self.team).restrict(picked)
