"""The distinct rows of a stage, and their kernel matrix under each candidate."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from widemargin.backends.cuda.devices import open_device
from widemargin.backends.precision import Copies, Grams, grams_of
from widemargin.estimators.common.kernel_choice import choose_kernel, parameters_of
from widemargin.estimators.svm.training import check_device, supplied_gram
from widemargin.estimators.tuning.data import SearchData
from widemargin.evaluation.splitters import Fold
from widemargin.kernels.kernel import Kernel
from widemargin.native.duplicates import Merged, merge
from widemargin.native.memory import Array
from widemargin.native.rows import Rows, without_empty_columns
from widemargin.native.threads import Team


class Matrices:
    """Rows merge only if every candidate's kernel is `built_in`, as in a single fit."""

    def __init__(self, data: SearchData, rows: Array, team: Team, *, built_in: bool) -> None:
        self._data, self._team = data, team
        # Rows without weight stay, as a fold may have to predict them.
        included = np.bincount(rows, minlength=len(data.y)).astype(np.float64)
        by_class = data.classes is not None
        self.merged = Merged.as_given(included, data.targets if by_class else None)
        if data.facts is not None:
            _, narrowed = without_empty_columns(data.X)
            self._rows, self._movable = Rows.of(narrowed), narrowed is data.X
            if built_in:
                self.merged = merge(self._rows, data.targets, included, team, by_class=by_class)
        self._copies: Copies = {}
        self._supplied: dict[object, Grams] = {}

    def grams(self, model: Any, fold: Fold) -> Grams:
        """The matrix of the kernel that `model` would use if fitted to the fold."""
        data, picked = self._data, self.merged.first
        weights = np.bincount(fold.train, data.weights[fold.train], len(data.y))
        kernel = choose_kernel(model, data.X, data.facts, weights)
        check_device(kernel, model.device)
        if not kernel.is_built_in:
            return self._from_caller(kernel, model.cache_size)
        assert data.facts is not None
        return grams_of(
            kernel,
            self._rows,
            data.facts,
            picked,
            self._team,
            shift_invariant=self._movable,
            copies=self._copies,
            device=open_device(model.device),
        )

    def _from_caller(self, kernel: Kernel, cache_size: float) -> Grams:
        key = id(kernel.function)
        if key not in self._supplied:
            # Each function's matrix that is kept gets half of the room that the last one had.
            room = cache_size * 2.0 ** (19 - len(self._supplied))
            gram = supplied_gram(kernel, self._data.X, room, self._team)
            gram = gram.restrict(self.merged.first)
            self._supplied[key] = Grams(gram, gram, definite=False)
        return self._supplied[key]

    def batches(
        self, model: Any, folds: list[Fold], most: int
    ) -> Iterator[tuple[Grams, list[Fold]]]:
        """Runs of at most `most` folds that have one kernel, which gamma="scale" prevents."""
        varies = model.gamma == "scale" and "gamma" in parameters_of(model.kernel)
        step = 1 if varies else most
        for first in range(0, len(folds), step):
            yield self.grams(model, folds[first]), folds[first : first + step]
