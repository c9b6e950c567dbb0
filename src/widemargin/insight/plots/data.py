"""Any model with some rows, as features and answers."""

import contextlib
import warnings
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from widemargin.base.warning import catch_warnings
from widemargin.estimators.common.estimator import Estimator, predictor_of, rows_for
from widemargin.estimators.svm.base import SharedVectors
from widemargin.estimators.tuning.base import chosen_estimator
from widemargin.features.features import Features
from widemargin.features.scalers import Scalers
from widemargin.native.matrices import row_keys, stacked
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.predictors.heads import PairVote
from widemargin.predictors.predictor import Predictor
from widemargin.tables.cells.text import listed
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tasks.table.parts import ModelParts
from widemargin.tasks.table.scores.answers import Answers
from widemargin.tasks.unwrapping import OWN_MODELS, unwrap


@dataclass(frozen=True, eq=False)
class _Foreign:
    """A pipeline or another library's model, with as much of a `Predictor` as a plot needs."""

    model: Any

    @property
    def task(self) -> str:
        if is_regressor(self.model):
            return "regression"
        return "classification" if is_classifier(self.model) else "one-class"

    @property
    def classes(self) -> Array:
        return np.asarray(getattr(self.model, "classes_", [-1, 1]))

    @property
    def feature_names(self) -> Array | None:
        return getattr(self.model, "feature_names_in_", None)

    def outputs(self, X: Matrix) -> tuple[Array, Array | None]:
        if hasattr(self.model, "predict_proba"):
            probabilities = self.model.predict_proba(X)
            return probabilities.argmax(axis=1), probabilities
        found = self.model.predict(X)
        return found if self.task == "regression" else self.classes.searchsorted(found), None


@dataclass(frozen=True, eq=False)
class PlotData:
    predictor: Predictor | _Foreign
    machine: Any  # the estimator itself, without any pipeline or search round it
    X: Any
    truth: Array | None  # numbers, or places among the classes; -1 is none of them
    target: str
    features: Features | None = None  # of a model that reads named columns
    columns: tuple[Column, ...] = ()  # those of them that hold numbers, as they were read
    files: tuple[Dataset, ...] = ()  # the rows in blocks, if they are images or documents
    table: tuple[ModelParts, list[Dataset]] | None = None  # a table model, and the rows in blocks

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, use: str, tasks: tuple[str, ...]) -> Self:
        """`use` names the caller in errors, and `tasks` are those that it can show."""
        parts, predictor = None, cast(Predictor | _Foreign, _Foreign(chosen_estimator(model)))
        if isinstance(model, OWN_MODELS):
            parts = unwrap(model, use)
            predictor, machine = parts.predictor, parts.estimator
        elif hasattr(model, "fit") and hasattr(model, "predict"):
            check_is_fitted(model)
            machine = chosen_estimator(model)
            machine = chosen_estimator(machine[-1]) if isinstance(machine, Pipeline) else machine
        else:
            raise TypeError(f"{use} takes a fitted model, not a {type(model).__name__}.")
        if predictor.task not in tasks:
            raise ValueError(
                f"{use} is for {' or '.join(tasks)}, but this model's task is {predictor.task}."
            )
        y = None if predictor.task == "one-class" else y
        if parts and parts.schema:
            return cls._of_table(parts, X, y)
        if parts:
            predictor, rows = parts.predictor.matched(rows_for(machine, X))
        else:
            rows = _foreign_rows(chosen_estimator(model), X)
        truth = None if y is None else _truth(predictor, y, np.shape(rows)[0])
        return cls(predictor, machine, rows, truth, str(getattr(y, "name", None) or "y"))

    @classmethod
    def _of_table(cls, parts: ModelParts, table: Any, y: Any) -> Self:
        predictor, named = parts.predictor, y if isinstance(y, str) else None
        reads = predictor.task != "one-class" and (y is None or named is not None)
        blocks = list(parts.blocks(table, None, target=named, needs_target=reads))
        X = stacked(*(X[:, : predictor.width] for X, _ in blocks))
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
        features, target = parts.features if parts.has_columns else None, parts.target
        name = target.name if target else "y"
        files = tuple(block for _, block in blocks if block.places.are_files)
        table = parts, [block for _, block in blocks]
        return cls(predictor, parts.estimator, X, truth, name, features, numbers, files, table)

    @property
    def numbers(self) -> dict[str, Array]:
        return {column.name: column.values for column in self.columns}

    @property
    def last_step(self) -> Predictor | None:
        """The machine's own predictor, unless it is another library's."""
        if isinstance(self.predictor, Predictor):
            return self.predictor
        return predictor_of(self.machine) if isinstance(self.machine, Estimator) else None

    @property
    def has_probabilities(self) -> bool:
        last = self.last_step
        return last.head.has_probabilities if last else hasattr(self.machine, "predict_proba")

    @property
    def is_pipeline(self) -> bool:
        return isinstance(self.predictor, _Foreign) and isinstance(self.predictor.model, Pipeline)

    @property
    def vectors(self) -> Matrix:
        """A kernel machine's, if they are rows of numbers."""
        if (last := self.last_step) and last.kernel and last.kernel.is_built_in:
            return last.vectors
        return getattr(self.machine, "support_vectors_", np.empty((0, 0)))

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
            return found, probabilities
        if found.size > len(found):
            raise ValueError("This model has several targets, and only one can be shown.")
        return found.ravel(), None

    def usual_intervals(self, predictions: Array) -> Array | None:
        """Of a regressor, given its predictions for all the rows."""
        bounds = self.last_step.head.usual_intervals(predictions) if self.last_step else None
        if bounds is None or self.table is None:
            return bounds
        parts, blocks = self.table
        pieces = np.split(predictions, np.cumsum([len(block) for block in blocks])[:-1])
        found = (parts.intervals(*pair, None) for pair in zip(blocks, pieces, strict=True))
        return np.concatenate([*map(np.asarray, found)])

    def scores(self, X: Matrix, *, by_pair: bool = False) -> Array:
        """The decision function; with `by_pair`, a kernel classifier's score for each pair."""
        with _without_names():
            rows, last = self._as_seen(X), self.last_step
            if last is None:
                return np.asarray(self.machine.decision_function(rows))
            rows = rows if last is self.predictor else rows_for(self.machine, rows)
        head = replace(last.head, by_pair=by_pair) if isinstance(last.head, PairVote) else last.head
        return last.values(rows, head.scores)

    def are_vectors(self, rows: Array) -> Array:
        """Which of these rows are among a kernel machine's support vectors."""
        machine = self.machine
        if self.vectors.shape[0] == 0:
            is_training = getattr(machine, "shape_fit_", (0,))[0] == self.X.shape[0]
            return np.isin(rows, getattr(machine, "support_", []) if is_training else [])
        with _without_names():
            seen = self._as_seen(self.X[rows])
        known = set(row_keys(_canonical(self.vectors)))
        return np.array([key in known for key in row_keys(_canonical(seen))])

    def _as_seen(self, X: Matrix) -> Any:
        model = self.predictor.model if isinstance(self.predictor, _Foreign) else ()
        return model[:-1].transform(X) if isinstance(model, Pipeline) and len(model) > 1 else X

    def typical_row(self, rows: Array) -> Array:
        """Each feature's median, and each category's commonest value."""
        X = self.X[rows]
        means = np.asarray(X.mean(axis=0), np.float64).ravel()
        common = np.flatnonzero(np.asarray((X != 0).sum(axis=0)).ravel() >= len(rows) / 2)
        row = np.zeros(X.shape[1])
        row[common] = np.median(dense(X[:, common]), axis=0)
        for each, span in self.features.firsts if self.features else ():
            if each.TAG == "category":
                row[span] = np.arange(each.width) == means[span].argmax()
        return row


@contextlib.contextmanager
def _without_names() -> Any:
    """The caller's rows have been checked by name, and a grid of points has no names."""
    with catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def _foreign_rows(model: Any, X: Any) -> Any:
    """They lose their names here, so the model itself could not refuse a wrong order."""
    scalers = None
    if isinstance(model, Pipeline):
        with contextlib.suppress(TypeError, ValueError):  # it may have steps of any other kind
            scalers = Scalers.of(model, "")
    with _without_names():
        if scalers and scalers.steps:
            X = scalers.filled(X)
        elif hasattr(model, "feature_names_in_"):
            validate_data(model, X, reset=False, skip_check_array=True)
    return check_array(X, accept_sparse="csr")


def _canonical(X: Any) -> sp.csr_matrix:
    rows = sp.csr_matrix(X, dtype=np.float64, copy=True)
    rows.eliminate_zeros()
    rows.sort_indices()
    return rows


def _truth(predictor: Predictor | _Foreign, y: Any, rows: int) -> Array:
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
