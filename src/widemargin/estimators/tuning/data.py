"""What a search is given: checked rows, and the folds in which they are held out."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier

from widemargin.base.validation import checked_weights
from widemargin.base.warning import catch_warnings, warn
from widemargin.estimators.common.kernel_choice import choose_kernel
from widemargin.estimators.common.labels import Labels, class_multipliers, encode
from widemargin.estimators.common.lazy import check_rows_meet
from widemargin.estimators.linear.regression import checked_targets
from widemargin.estimators.svm.training import supplied_gram
from widemargin.evaluation.repeats import FEW_COPIES, equal_kernel_rows, equal_rows, originals
from widemargin.evaluation.splitters import Fold
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import RowStatistics
from widemargin.native.threads import Team

_FEWEST_OF_A_CLASS = 25  # rows that a subsample keeps, where a class has them
_BY_ROW = (
    *("KFold", "StratifiedKFold", "RepeatedKFold", "RepeatedStratifiedKFold"),
    *("ShuffleSplit", "StratifiedShuffleSplit", "LeaveOneOut", "LeavePOut"),
)


def splits_by_row(cv: Any) -> bool:
    """Whether it takes the rows to be independent. Any other may stand for groups or for time."""
    from sklearn import model_selection  # slow to import

    return isinstance(cv, Integral) or type(cv) in [getattr(model_selection, n) for n in _BY_ROW]


@dataclass(frozen=True)
class SearchData:
    """The data of one search."""

    X: Any  # as the solver reads it
    table: Any  # as a scorer sees it: a frame stays a frame
    facts: RowStatistics | None  # None if only a kernel function can read the rows
    y: Array
    classes: Array | None  # None for regression
    targets: Array  # y as floats, or each row's place in `classes`
    weights: Array
    weighted: bool  # whether the caller gave weights
    model: Any  # unfitted, but it knows the columns; its kernel says how the rows are read

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Check the data as a fit of `model` would."""
        check_rows_meet(X, y, sample_weight)
        model = clone(model)
        rows = model._checked_rows(X, reset=True)
        y = model._checked_targets(y, rows)
        weights, classes = checked_weights(sample_weight, len(y)), None
        is_opaque = callable(getattr(model, "kernel", None))
        facts = None if is_opaque else model._statistics(rows, Team(1))
        if is_classifier(model):
            Labels.of(y, weights, model.class_weight)  # refuses too few classes, or too many
            classes, targets = encode(y)
        else:
            y = targets = checked_targets(y).reshape(y.shape)
        table, weighted = X if hasattr(X, "iloc") else rows, sample_weight is not None
        return cls(rows, table, facts, y, classes, targets, weights, weighted, model)

    @cached_property
    def originals(self) -> Array | None:
        """For each row, the first of its copies, if there are enough copies to matter."""
        kernel = choose_kernel(self.model, self.X, self.facts, self.weights)
        if kernel.is_built_in:
            return originals(self.X, equal_rows(self.X), self.targets)
        gram = supplied_gram(kernel, self.X, 0, Team(1))
        return originals(None, equal_kernel_rows(gram), self.targets)

    def leaks(self, folds: list[Fold]) -> bool:
        """Whether these folds test many rows of which they train on copies."""
        if (first := self.originals) is None:
            return False
        seen = np.concatenate([np.isin(first[test], first[train]) for train, test in folds])
        return bool(seen.mean() > FEW_COPIES)

    def class_weights(self, model: Any, totals: Array | None = None) -> Array:
        """A classifier's multiplier for each class, given their total weights or on all rows."""
        assert self.classes is not None
        totals = np.bincount(self.targets, self.weights) if totals is None else totals
        return class_multipliers(model.class_weight, self.classes, totals)

    def folds(self, cv: Any, groups: Any = None, *, seed: int | None = None) -> list[Fold]:
        """The folds of `cv`, read as `GridSearchCV` does. With a seed, a number shuffles.

        A number of folds also keeps each row with its group or, without groups, its copies.
        """
        from sklearn.model_selection import (  # slow to import
            GroupKFold,
            KFold,
            StratifiedGroupKFold,
            StratifiedKFold,
            check_cv,
        )

        classifier, is_number = self.classes is not None, isinstance(cv, Integral)
        if is_number and groups is not None:
            cv, is_number = (StratifiedGroupKFold if classifier else GroupKFold)(cv), False
        elif is_number and seed is not None:
            cv = (StratifiedKFold if classifier else KFold)(cv, shuffle=True, random_state=seed)
        splitter = check_cv(cv, self.targets, classifier=classifier)
        with catch_warnings():
            if classifier and isinstance(splitter, StratifiedKFold):
                self._check_class_sizes(splitter.n_splits)
                warnings.filterwarnings("ignore", "The least populated class")  # just said better
            splits = self._without_leaks(splitter) if is_number else None
            splits = splits or list(splitter.split(self.table, self.y, groups))
        if not splits:
            raise ValueError("cv gave no folds. If it is a generator, it has been used up.")
        return [self._checked_fold(number, *split) for number, split in enumerate(splits)]

    def _without_leaks(self, splitter: Any) -> list[Any] | None:
        """Folds of the originals, which their copies follow. None if too few rows would be left."""
        if self.originals is None:
            return None
        rows, places = np.unique(self.originals, return_inverse=True)
        sizes = [len(rows) // 2] if self.classes is None else np.bincount(self.targets[rows])
        if min(sizes) < 2 or max(sizes) < splitter.n_splits:
            return None
        tests = (np.isin(places, test) for _, test in splitter.split(rows, self.targets[rows]))
        return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]

    def _check_class_sizes(self, folds: int) -> None:
        assert self.classes is not None
        sizes = np.bincount(self.targets)
        if sizes.min() >= folds:
            return
        fault = f"cv has {folds} folds, but class {self.classes[sizes.argmin()]} has only "
        fault += f"{sizes.min()} row{'s' * int(sizes.min() > 1)}"
        if sizes.max() < folds or np.count_nonzero(sizes > 1) < 2:
            raise ValueError(f"{fault}. Use fewer folds, or give more rows of each class.")
        warn(f"{fault}, so some folds cannot test it. Use fewer folds.")

    def _checked_fold(self, number: int, train: Any, test: Any) -> Fold:
        everything = np.arange(len(self.y))
        try:
            fold = Fold(everything[np.asarray(train)], everything[np.asarray(test)])
        except IndexError as error:
            raise ValueError(
                f"Fold {number} of cv must name some of the {len(self.y)} rows to train on and "
                f"some to test: {error}."
            ) from None
        if fault := self.fault_of(fold):
            raise ValueError(f"Fold {number} of cv has {fault}. Use other folds.")
        return fold

    def fault_of(self, fold: Fold) -> str | None:
        """Why a fold cannot be used, if it cannot."""
        trained = self.targets[fold.train][self.weights[fold.train] > 0]
        if len(trained) == 0 or not self.weights[fold.test].any():
            return f"no rows with any weight to {'test' if len(trained) else 'train'} on"
        if self.classes is not None and trained.min() == trained.max():
            return f"only class {self.classes[trained[0]]} to train on"
        return None

    def subsample(self, folds: list[Fold], size: int, seed: int) -> tuple[Array, list[Fold]]:
        """About `size` rows, in the classes' proportions, and the usable folds among them.

        A larger subsample of the same seed holds the smaller. Rows keep their sides of each
        fold, so groups stay apart and time stays in order.
        """
        count = len(self.y)
        if size >= count:
            return np.arange(count), folds
        order, kept = np.random.default_rng(seed).permutation(count), np.zeros(count, bool)
        strata = np.zeros(count, int) if self.classes is None else self.targets
        order = order[np.lexsort((self.weights[order] == 0, strata[order]))]
        for members in np.split(order, np.cumsum(np.bincount(strata))[:-1]):
            kept[members[: max(len(members) * size // count, _FEWEST_OF_A_CLASS)]] = True
        narrowed = (Fold(train[kept[train]], test[kept[test]]) for train, test in folds)
        return np.flatnonzero(kept), [fold for fold in narrowed if not self.fault_of(fold)]
