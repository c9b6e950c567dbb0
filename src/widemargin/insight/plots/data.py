"""Any model with some rows, as features and answers."""

import contextlib
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d

from widemargin.base.warning import catch_warnings
from widemargin.estimators.common.estimator import Estimator
from widemargin.estimators.svm.base import SharedVectors
from widemargin.estimators.svm.voting import Voting
from widemargin.estimators.tuning.base import chosen_estimator
from widemargin.features.features import Features
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.selection.predictor import Predictor
from widemargin.tables.cells.text import listed
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tasks.common.widths import matched, wide_enough
from widemargin.tasks.detection.detectors import row_keys
from widemargin.tasks.table.answers import Answers
from widemargin.tasks.table.model import Model


@dataclass(frozen=True, eq=False)
class PlotData:
    predictor: Predictor
    X: Any
    truth: Array | None  # numbers, or places among the classes; -1 is none of them
    target: str
    features: Features | None = None  # of a model that reads named columns
    columns: tuple[Column, ...] = ()  # those of them that hold numbers, as they were read

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, use: str, tasks: tuple[str, ...]) -> Self:
        """`use` names the caller in errors, and `tasks` are those that it can show."""
        is_table = isinstance(model, Model)
        if not is_table and not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise TypeError(f"{use} takes a fitted model, not a {type(model).__name__}.")
        if not is_table:
            check_is_fitted(model)
        predictor = (
            model._predictor if is_table else Predictor(wide_enough(chosen_estimator(model), X))
        )
        if predictor.task not in tasks:
            raise ValueError(
                f"{use} is for {' or '.join(tasks)}, but this model's task is {predictor.task}."
            )
        y = None if predictor.task == "one-class" else y
        if is_table:
            return cls._of_table(model, X, y)
        estimator = predictor.estimator
        if isinstance(estimator, Estimator):
            rows = estimator._checked_rows(X, reset=False)
        else:
            rows = check_array(X, accept_sparse="csr")
        truth = None if y is None else _truth(predictor, y, np.shape(rows)[0])
        return cls(predictor, rows, truth, str(getattr(y, "name", None) or "y"))

    @classmethod
    def _of_table(cls, model: Model, table: Any, y: Any) -> Self:
        predictor, named = model._predictor, y if isinstance(y, str) else None
        reads = predictor.task != "one-class" and (y is None or named is not None)
        blocks = list(model._blocks(table, None, target=named, needs_target=reads))
        parts: list[Any] = [X[:, : model.estimator_.n_features_in_] for X, _ in blocks]
        X = sp.vstack(parts, format="csr") if is_sparse(parts[0]) else np.vstack(parts)
        targets = [block.target for _, block in blocks if block.target is not None]
        tables = [block.inputs for _, block in blocks if isinstance(block.inputs, Table)]
        if not reads:
            truth = None if y is None else _truth(predictor, y, X.shape[0])
        elif predictor.task == "regression":
            truth = np.concatenate([target.numbers() for target in targets])
        else:
            answers = Answers(predictor.classes)
            truth = np.concatenate([answers.places(target) for target in targets])
            answers.report()
        numbers = tuple(
            replace(each, values=np.concatenate([t[each.name].values for t in tables]))
            for each in (tables[0].columns if tables else ())
            if each.kind == "number"
        )
        features = model._features if model._features and model._features.transforms else None
        target = model._schema.target.name if model._schema.target else "y"
        return cls(predictor, X, truth, target, features, numbers)

    @property
    def numbers(self) -> dict[str, Array]:
        return {column.name: column.values for column in self.columns}

    @property
    def machine(self) -> Any:
        """The estimator itself, without any pipeline round it."""
        estimator = self.predictor.estimator
        return chosen_estimator(estimator[-1]) if isinstance(estimator, Pipeline) else estimator

    @property
    def vectors_name(self) -> str:
        """Those of a compressed or Nystroem model do not mark its margin."""
        return "its vectors" if isinstance(self.machine, SharedVectors) else "support vectors"

    def answers(self) -> Array:
        if self.truth is None:
            raise ValueError("This needs the true answers of the rows: pass them as y.")
        return self.truth

    def outputs(self, X: Matrix) -> tuple[Array, Array | None]:
        """Numbers or places among the classes, and any probabilities."""
        with _without_names():
            found, probabilities = self.predictor.outputs(X)
        if self.predictor.task != "regression":
            return self.predictor.classes.searchsorted(found), probabilities
        if found.size > len(found):
            raise ValueError("This model has several targets, and only one can be shown.")
        return found.ravel(), None

    def scores(self, X: Matrix, *, by_pair: bool = False) -> Array:
        """The decision function; with `by_pair`, a kernel classifier's score for each pair."""
        with _without_names():
            machine, rows = matched(self.machine, self._as_seen(X))
            if by_pair and isinstance(machine, Voting):
                return machine._scores(rows, np.copy)
            if isinstance(machine, Voting) and len(machine.classes_) > 2:
                return machine._scores(rows, lambda scores: machine._standing(scores, True))
            return np.asarray(machine.decision_function(rows))

    def are_vectors(self, rows: Array) -> Array:
        """Which of these rows are among a kernel machine's support vectors."""
        machine = self.machine
        if getattr(machine, "support_vectors_", np.empty((0, 0))).shape[0] == 0:
            is_training = getattr(machine, "shape_fit_", (0,))[0] == self.X.shape[0]
            return np.isin(rows, getattr(machine, "support_", []) if is_training else [])
        with _without_names():
            seen = self._as_seen(self.X[rows])
        known = set(row_keys(_canonical(machine.support_vectors_)))
        return np.array([key in known for key in row_keys(_canonical(seen))])

    def _as_seen(self, X: Matrix) -> Any:
        estimator = self.predictor.estimator
        has_steps = isinstance(estimator, Pipeline) and len(estimator) > 1
        return estimator[:-1].transform(X) if has_steps else X

    def typical_row(self, rows: Array) -> Array:
        """Each feature's median, and each category's commonest value."""
        X = self.X[rows]
        means = np.asarray(X.mean(axis=0), np.float64).ravel()
        common = np.flatnonzero(np.asarray((X != 0).sum(axis=0)).ravel() >= len(rows) / 2)
        row = np.zeros(X.shape[1])
        row[common] = np.median(dense(X[:, common]), axis=0)
        for each in self.features.transforms if self.features else ():
            if each.TAG == "category" and self.features:
                span = self.features.slices[each.column]
                row[span] = np.arange(each.width) == means[span].argmax()
        return row


@contextlib.contextmanager
def _without_names() -> Any:
    """The caller's rows have been checked by name, and a grid of points has no names."""
    with catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def _canonical(X: Any) -> sp.csr_matrix:
    rows = sp.csr_matrix(X, dtype=np.float64, copy=True)
    rows.eliminate_zeros()
    rows.sort_indices()
    return rows


def _truth(predictor: Predictor, y: Any, rows: int) -> Array:
    y = column_or_1d(y)
    if len(y) != rows:
        raise ValueError(f"X has {rows:,} rows, but y has {len(y):,}.")
    if predictor.task == "regression":
        return np.asarray(check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"))
    places = {label: place for place, label in enumerate(predictor.classes.tolist())}
    places = {str(label): place for label, place in places.items()} | places
    found = np.array([places.get(label, places.get(str(label), -1)) for label in y.tolist()])
    if (found < 0).any():
        strangers = listed(dict.fromkeys(y[found < 0].tolist()))
        raise ValueError(
            f"y has labels that the model never saw ({strangers}); "
            f"it knows {listed(predictor.classes)}."
        )
    return found
