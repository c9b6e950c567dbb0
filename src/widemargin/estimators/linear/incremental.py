"""`partial_fit`: a fit to the new rows together with the model's history, from its last solution.

An estimator asks for it by name, with one of these classes as its first base. That is right only
if its objective is a weighted sum over the rows, and it chooses nothing by cross-validation.
"""

import functools
from typing import Any, Self, cast

import numpy as np
from sklearn.utils.validation import column_or_1d

from widemargin.base.progress import ProgressBar
from widemargin.base.validation import canonical, check_finite, checked_weights
from widemargin.estimators.common.callbacks import watched_fit
from widemargin.estimators.common.estimator import Estimator
from widemargin.estimators.common.labels import Tally, class_multipliers, encode
from widemargin.estimators.common.parameters import declared_parameters
from widemargin.estimators.common.rules import check_parameters
from widemargin.estimators.linear.history import (
    FitRecord,
    KeptRows,
    RowHistory,
    Solved,
    history_of,
    record_of,
)
from widemargin.native.matrices import stacked
from widemargin.native.memory import Array
from widemargin.native.threads import Team, single_threaded_blas
from widemargin.solvers.certificate import Certificate

_STAND_IN = 1e-6  # of a typical row's weight


class Incremental(Estimator):
    certificate_: Certificate
    _keeps_history = True
    _history: RowHistory | FitRecord | None = None
    _batch = 0  # the number of the batch that is being learnt; 0 in a plain fit

    def _remember(self, solved: Solved | None, y: Any, weights: Array) -> None:
        if self._batch and solved is not None:
            with single_threaded_blas():
                self._history = history_of(solved, y, weights, seed=self._batch)
        else:
            self._history = solved and record_of(solved, y, weights)

    def _checked_batch(
        self, y: Any, weights: Array, classes: Any, last: RowHistory | None
    ) -> tuple[Array, Tally | None]:
        """The targets and, if they are classes, the tally of all the rows so far."""
        raise NotImplementedError

    def _extend(
        self, last: RowHistory | None, batch: KeptRows, tally: Any, team: Team, bar: ProgressBar
    ) -> None:
        """Learn the batch together with the history."""
        self._learn(*_with_history(last, batch), team, bar, is_copy=False)

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        check_parameters(self, self._rules)
        if self._history is None and hasattr(self, "intercept_"):
            raise ValueError(
                f"This {type(self).__name__} cannot go on learning, as it has no record of the "
                "rows that it was fitted to. A model file keeps none, nor does a fit to Dask data, "
                "nor a pickle made straight after fit, nor a model that wm.fit made. Use "
                "partial_fit from the first rows on, and keep the model with pickle. To start "
                "afresh, use sklearn.base.clone(model)."
            )
        learn = functools.partial(self._learn_batch, X, y, classes, sample_weight)
        watched_fit(self, learn, X, y, sample_weight, self._watched_steps, "partial_fit")
        return self

    def _learn_batch(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> None:
        parameters = declared_parameters(self)
        with self._fitting() as (team, bar):
            X = self._checked_rows(X, reset=self._history is None)
            y, weights = self._checked_targets(y, X), checked_weights(sample_weight, X.shape[0])
            self._statistics(X, team)
            with single_threaded_blas():
                last = self._history
                last = last.history() if isinstance(last, FitRecord) else last
            y, tally = self._checked_batch(y, weights, classes, last)
            self._batch, self.warm_start = 1 if last is None else last.batches + 1, True
            self._extend(last, KeptRows(X, y, weights), tally, team, bar)
            new, was_exact = cast(RowHistory, self._history), last is None or last.is_exact
            self._history = RowHistory(new.kept, was_exact and new.is_exact, tally, self._batch)
            del self._batch
            self.__dict__.update(parameters)
        lacks_class = tally is not None and not tally.totals.all()
        try:
            # Without some class the rows may well be separated, and have next to no loss.
            if not (lacks_class and self.certificate_.reason in ("separated", "precision")):
                self._advise(X)
        finally:  # a warning may have been made an error
            if lacks_class or not was_exact:
                self.certificate_ = self.certificate_._approximate()


def _with_history(last: RowHistory | None, batch: KeptRows) -> KeptRows:
    return batch if last is None else _together(cast(KeptRows, last.kept), batch)


def _together(first: KeptRows, second: KeptRows) -> KeptRows:
    y = second.y.reshape(-1, *first.y.shape[1:])
    weights = np.concatenate([first.weights, second.weights])
    X = canonical(stacked(first.X, second.X))
    return KeptRows(X, np.concatenate([first.y, y]), weights)


class IncrementalRegressor(Incremental):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those that the model has learnt, in bounded memory.

        The result is that of `fit` on all of them, until they outgrow that memory and fewer
        rows must stand for them. `certificate_.reason` is then "approximate". Least squares,
        ridge and the lasso on up to 2,800 columns and targets stay exact.
        """
        return self._partial_fit(X, y, None, sample_weight)

    def _checked_batch(
        self, y: Any, weights: Array, classes: Any, last: RowHistory | None
    ) -> tuple[Array, None]:
        y = np.asarray(y, np.float64)
        check_finite(y if y.ndim == 1 else np.abs(y).max(axis=1), "y")
        return y, None


class IncrementalClassifier(Incremental):
    class_weight: Any

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those that the model has learnt, in bounded memory.

        The first call needs `classes`, which lists the labels of all batches. The result is that
        of `fit` on all the rows, until they outgrow that memory and fewer must stand for them.
        `certificate_.reason` is then "approximate", as it is until every class has had a row.
        """
        return self._partial_fit(X, y, classes, sample_weight)

    def _checked_batch(
        self, y: Any, weights: Array, classes: Any, last: RowHistory | None
    ) -> tuple[Array, Tally | None]:
        tally = last and last.tally
        if classes is not None:
            given = encode(column_or_1d(classes))[0]
            tally = tally or Tally(given, np.zeros(len(given)))
            if given.tolist() != tally.classes.tolist():
                raise ValueError(
                    f"classes={given.tolist()[:20]} is not the same as on the last call to "
                    f"partial_fit or fit, which had {tally.classes.tolist()[:20]}."
                )
        if tally is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        places = {label: place for place, label in enumerate(tally.classes.tolist())}
        labels, codes = encode(y)
        if strays := [label for label in labels.tolist() if label not in places]:
            raise ValueError(
                f"y has the label {strays[0]!r}, which is not among the classes "
                f"{list(places)[:20]}. The first call to partial_fit must list them all."
            )
        codes = np.array([places[label] for label in labels.tolist()])[codes]
        totals = tally.totals + np.bincount(codes, weights, len(places))
        return tally.classes[codes], Tally(tally.classes, totals)

    def _extend(
        self, last: RowHistory | None, batch: KeptRows, tally: Any, team: Team, bar: ProgressBar
    ) -> None:
        """A class that has had no row yet gets one of next to no weight, and so has a score."""
        if self.class_weight == "balanced":  # by all the rows, and not by those that were kept
            multipliers = class_multipliers("balanced", *tally) + (tally.totals == 0)
            self.class_weight = dict(zip(tally.classes.tolist(), multipliers.tolist(), strict=True))
        rows, absent = _with_history(last, batch), tally.classes[tally.totals == 0]
        if len(absent):
            X = rows.X[np.full(len(absent), rows.weights.argmax())]
            weights = np.full(len(absent), _STAND_IN * rows.weights.mean())
            rows = _together(rows, KeptRows(X, absent, weights))
        self._learn(*rows, team, bar, is_copy=False)
        if len(absent):
            history = cast(RowHistory, self._history)
            kept = cast(KeptRows, history.kept)
            real = np.flatnonzero(~np.isin(kept.y, absent))
            self._history = history._replace(kept=KeptRows(*(part[real] for part in kept)))
