"""`partial_fit`: a fit to the new rows together with the model's history, from its last solution.

An estimator asks for it by name, with one of these classes as its first base. That is right only
if its objective is a weighted sum over the rows, and it chooses nothing by cross-validation.
"""

import copy
import functools
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import column_or_1d

from widemargin.base.progress import ProgressBar, progress_bar
from widemargin.base.validation import check_finite, checked_statistics, checked_weights
from widemargin.estimators.common.estimator import Estimator
from widemargin.estimators.common.labels import Labels, Tally, class_multipliers, encode
from widemargin.estimators.common.rules import check_parameters
from widemargin.estimators.linear.history import History, KeptRows, Solved, history_of
from widemargin.native.matrices import stacked
from widemargin.native.memory import Array
from widemargin.native.threads import Team, single_threaded_blas, thread_count
from widemargin.solvers.linear.thinning import Slopes

_STAND_IN = 1e-6  # of a typical row's weight


class Incremental(Estimator):
    _history: History | None = None
    _batch = 0  # the number of the batch that is being learnt; 0 in a plain fit

    def _slopes(self, f: Array, targets: Array) -> Array:
        """Minus the derivative of each row's loss by its scores, up to a common factor."""
        raise NotImplementedError

    def _weighed(self, y: Array, weights: Array) -> tuple[Labels | None, Slopes]:
        raise NotImplementedError

    def _remember(self, solved: Solved | None, y: Any, weights: Array) -> None:
        self._history = None
        if solved is not None:
            weigh = functools.partial(self._weighed, y, weights)
            outputs = min(solved.W.shape[1], len(getattr(self, "classes_", solved.W.T)))
            with single_threaded_blas():
                self._history = history_of(solved, (y, weights), weigh, outputs, self._batch)

    def _checked_batch(self, y: Any, classes: Any) -> tuple[Array, Array | None]:
        """The targets, and the classes if there are any."""
        raise NotImplementedError

    def _extend(self, batch: KeptRows, classes: Array | None, team: Team, bar: ProgressBar) -> bool:
        """Learn the batch and the history. Says whether the certificate is of just those rows."""
        self._learn(*self._with_history(batch), team, bar, is_copy=False)
        return True

    def _with_history(self, batch: KeptRows) -> KeptRows:
        if self._history is None:
            return batch
        assert isinstance(kept := self._history.kept, KeptRows)
        return _together(kept, batch)

    def _partial_fit(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        check_parameters(self, self._rules)
        if (last := self._history) is None and hasattr(self, "intercept_"):
            raise ValueError(
                f"This {type(self).__name__} cannot go on learning, as it has no record of the "
                "rows that it was fitted to. A model file keeps none. What fit keeps is left out "
                "of a pickle, and is nothing for Dask data or for a large X with few rows for each "
                "coefficient. Use partial_fit from the first rows on, and keep the model with "
                "pickle. To start afresh, use sklearn.base.clone(model)."
            )
        # The work is done on a copy, so a batch that fails or is interrupted changes nothing.
        model, parameters = copy.copy(self), self.get_params(deep=False)
        X = model._checked_rows(X, reset=last is None)
        y, classes = model._checked_batch(model._checked_targets(y, X), classes)
        batch = KeptRows(X, y, checked_weights(sample_weight, X.shape[0]))
        number = model._batch = 1 if last is None else last.batches + 1
        model.warm_start = True
        with (
            progress_bar(f"Fitting {type(self).__name__}", visible=self.verbose > 0) as bar,
            Team(thread_count(self.n_jobs)) as team,
        ):
            checked_statistics(X, team, "X", getattr(model, "feature_names_in_", None))
            is_proved = model._extend(batch, classes, team, bar)
        assert model._history is not None
        was_exact = last is None or last.is_exact
        is_exact = was_exact and model._history.is_exact
        model._history = History(model._history.kept, is_exact, classes, number)
        del model._batch
        self.__dict__ = vars(model) | parameters
        if not (is_proved and was_exact):
            self.certificate_ = model.certificate_._approximate()  # type: ignore[attr-defined]
        model._advise(X)
        return self


def _together(first: KeptRows, second: KeptRows) -> KeptRows:
    y = second.y.reshape(-1, *first.y.shape[1:])
    weights = np.concatenate([first.weights, second.weights])
    return KeptRows(stacked(first.X, second.X), np.concatenate([first.y, y]), weights)


class IncrementalRegressor(Incremental):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows to those that the model has learnt, in bounded memory.

        The result is that of `fit` on all of them, until they outgrow that memory and a sample
        must stand for them. `certificate_.reason` is then "approximate". Least squares and ridge
        on up to 2,800 columns and targets stay exact.
        """
        return self._partial_fit(X, y, None, sample_weight)

    def _checked_batch(self, y: Any, classes: Any) -> tuple[Array, None]:
        y = np.asarray(y, np.float64)
        check_finite(y if y.ndim == 1 else np.abs(y).max(axis=1), "y")
        return y, None

    def _weighed(self, y: Array, weights: Array) -> tuple[None, Slopes]:
        return None, lambda f, rows: self._slopes(f, np.asarray(y[rows], np.float64))


class IncrementalClassifier(Incremental):
    classes_: Array
    class_weight: Any

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to those that the model has learnt, in bounded memory.

        The first call needs `classes`, which lists the labels of all batches. The result is that
        of `fit` on all the rows, until they outgrow that memory and a sample must stand for them.
        `certificate_.reason` is then "approximate", as it is until every class has had a row.
        """
        return self._partial_fit(X, y, classes, sample_weight)

    def _checked_batch(self, y: Any, classes: Any) -> tuple[Array, Array]:
        known = self._history and self._history.classes
        known = getattr(self, "classes_", None) if known is None else known
        if classes is not None:
            given = encode(column_or_1d(classes))[0]
            if known is not None and given.tolist() != known.tolist():
                raise ValueError(
                    f"classes={given.tolist()[:20]} is not the same as on the last call to "
                    f"partial_fit or fit, which had {known.tolist()[:20]}."
                )
            known = given if known is None else known
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        places = {label: place for place, label in enumerate(known.tolist())}
        labels, codes = encode(y)
        if strays := [label for label in labels.tolist() if label not in places]:
            raise ValueError(
                f"y has the label {strays[0]!r}, which is not among the classes "
                f"{known.tolist()[:20]}. The first call to partial_fit must list them all."
            )
        return known[[places[label] for label in labels.tolist()]][codes], known

    def _weighed(self, y: Array, weights: Array) -> tuple[Labels, Slopes]:
        labels = Labels.of(y, weights, self.class_weight)
        return labels, lambda f, rows: self._slopes(f, labels.codes[rows])

    def _extend(self, batch: KeptRows, classes: Array | None, team: Team, bar: ProgressBar) -> bool:
        """A class that has had no row yet gets one of next to no weight, and so has a score."""
        assert classes is not None
        rows = self._with_history(batch)
        seen = Tally.of(encode(rows.y), rows.weights)
        absent = classes[~np.isin(classes, seen.classes[seen.totals > 0])]
        if len(absent):
            if self.class_weight == "balanced":
                multipliers = class_multipliers("balanced", *seen).tolist()
                self.class_weight = dict(zip(seen.classes.tolist(), multipliers, strict=True))
                self.class_weight |= dict.fromkeys(absent.tolist(), 1.0)
            X = rows.X[np.full(len(absent), rows.weights.argmax())]
            weights = np.full(len(absent), _STAND_IN * rows.weights.mean())
            rows = _together(rows, KeptRows(X, absent, weights))
        self._learn(*rows, team, bar, is_copy=False)
        if len(absent):
            assert self._history is not None
            assert isinstance(kept := self._history.kept, KeptRows)
            real = np.flatnonzero(~np.isin(kept.y, absent))
            self._history = replace(self._history, kept=KeptRows(*(part[real] for part in kept)))
        return not len(absent)
