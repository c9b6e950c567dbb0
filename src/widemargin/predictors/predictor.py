"""A fitted model as data: all that is needed to predict, explain or export."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from widemargin.backends.cpu.expansion import Signs
from widemargin.base.partitioned import same
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.native.threads import Team, thread_count
from widemargin.predictors.functions import KernelExpansion, LinearFunction
from widemargin.predictors.heads import Head
from widemargin.predictors.supplied import count_rows


@dataclass(frozen=True, eq=False)
class Predictor:
    """head(function(x) + intercepts), for rows that are already a matrix of features."""

    function: LinearFunction | KernelExpansion
    intercepts: Array
    head: Head
    feature_names: Array | None = None
    # Of a model from a LIBSVM file: the index of column 0. The file does not say how wide the
    # rows were, so such a model takes any width, and a column that either side lacks is zero.
    first_index: int | None = None
    n_jobs: int | None = None

    @property
    def task(self) -> str:
        return self.head.task

    @property
    def classes(self) -> Array:
        return self.head.classes

    @property
    def width(self) -> int:
        return self.function.width

    @property
    def expansion(self) -> KernelExpansion | None:
        return self.function if isinstance(self.function, KernelExpansion) else None

    @property
    def kernel(self) -> Kernel | None:
        return self.expansion.kernel if self.expansion else None

    @property
    def vectors(self) -> Any:
        """Those of a kernel model. A linear model has none."""
        return self.expansion.vectors if self.expansion else np.empty((0, self.width))

    @property
    def weights(self) -> Matrix:
        """Of a kernel model: sparse, with a row for each function and a column for each vector."""
        assert self.expansion is not None
        return self.expansion.weights

    @property
    def linear_weights(self) -> Matrix | None:
        """A row for each function, if they are linear."""
        return None if self.kernel and not self.kernel.is_linear else self.function.linear_weights

    def values(self, X: Any, finish: Callable[[Array], Array] = same) -> Array:
        """`finish` applied to blocks of the functions' values, so that no more need be held."""
        predictor, X = self.matched(X)
        blocks: dict[int, Array] = {}

        def deliver(rows: slice, values: Array) -> None:
            values += self.intercepts
            blocks[rows.start] = finish(values)

        with Team(thread_count(self.n_jobs)) as team:
            predictor.function.evaluate(X, self.feature_names, team, deliver)
        return blocks[0] if len(blocks) == 1 else np.concatenate([*map(blocks.get, sorted(blocks))])

    def scores(self, X: Any) -> Array:
        return self.values(X, self.head.scores)

    def predict(self, X: Any) -> Array:
        """Numbers or labels."""
        predictor = self
        if self.expansion and self.head.needs_only_signs and count_rows(X) > 1:
            signs = Signs(self.intercepts, self.head.is_settled)
            predictor = replace(self, function=self.expansion.for_signs(signs))
        found = predictor.values(X, self.head.predict)
        return found if self.task == "regression" else np.asarray(self.classes[found])

    def outputs(self, X: Any) -> tuple[Array, Array | None]:
        """Numbers or places among the classes, and any probabilities."""
        if not self.head.has_probabilities:
            return self.values(X, self.head.predict), None
        both = self.values(X, lambda values: np.c_[self.head.outputs(values)])
        return both[:, 0].astype(np.intp), both[:, 1:]

    def matched(self, X: Matrix) -> tuple[Self, Matrix]:
        """The two at one width. LIBSVM rows may have features that were zero in training."""
        if (self.kernel and self.kernel.function) or X.shape[1] <= self.width:
            return self, X
        if self.expansion is None:
            return self, X[:, : self.width]
        if not self.expansion.kernel.is_built_in and self.first_index is None:
            raise ValueError(f"A precomputed kernel needs exactly {self.width} columns.")
        return replace(self, function=self.expansion.widened(X.shape[1])), X
