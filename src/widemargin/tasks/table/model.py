"""A model of a table: how its columns become features, and what predicts from those."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from widemargin.estimators.common.display import (
    certificate_facts,
    fitted_facts,
    html_table,
    settings_text,
)
from widemargin.evaluation.metrics import METRICS, ClassMetrics, ErrorMetrics
from widemargin.features.features import Features
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.selection.predictor import USUAL_LEVEL, Predictor
from widemargin.tables.cells.text import quoted
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.background import Background
from widemargin.tasks.common.reading import Announce, Read, blocks_of, silence
from widemargin.tasks.table.answers import Answers
from widemargin.tasks.table.held_out import HeldOutRecord


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` returns. Each method takes a path or a frame, with columns matched by name, and
    gives one entry for each of its rows, in order. `read` is as for `fit`.

    Attributes
    ----------
    classes_ : array
        A classifier's labels, in the order of `predict_proba`'s columns.
    estimator_
        The chosen estimator. It takes features, not the table's own columns.
    summary_ : dict
        What `widemargin fit --json` prints: the comparison, the held-out score and the rest.
    """

    _predictor: Predictor
    _schema: Schema
    _features: Features | None  # None around a bare estimator, which takes numbers as they are
    summary_: dict[str, Any] = field(default_factory=dict)
    _background: Background | None = None  # for `explain`
    _evidence: HeldOutRecord | None = None  # on the held-out rows, for `report`

    @property
    def estimator_(self) -> Any:
        return self._predictor.estimator

    @property
    def support_vectors_(self) -> Matrix:
        """A kernel model's vectors, as features."""
        return self.estimator_.support_vectors_

    @property
    def compression_(self) -> Any:
        """What `compress` measured, if that made this model."""
        return self.estimator_.compression_

    @property
    def classes_(self) -> Array:
        if self._predictor.task != "classification":
            raise AttributeError(f"A {self._predictor.task} model has no classes_.")
        return self._as_given(self._predictor.classes)[self._order]

    def _as_given(self, labels: Array) -> Array:
        """In the type that the training frame gave. An estimator has 0.5 as text, and 1.0 as 1."""
        dtype = self._schema.label_dtype
        if dtype is None or self._predictor.task != "classification":
            return labels
        return labels.astype(dtype)

    @property
    def _order(self) -> Array:
        """Of the estimator's classes in `classes_`: numbers do not sort as their text does."""
        classes = self._predictor.classes
        if self._schema.label_dtype is None:
            return np.arange(len(classes))
        return np.argsort(self._as_given(classes))

    def predict(self, table: Data, *, read: Read = None) -> Array:
        """Each row's label or value. A one-class model gives 1, or -1 for an outlier."""
        return self._as_given(np.concatenate([found for found, _ in self._outputs(table, read)]))

    def predict_proba(self, table: Data, *, read: Read = None) -> Array:
        """Each row's probability of each class in `classes_`."""
        if not self._predictor.has_probabilities:
            raise ValueError(f"This {self._predictor.task} model has no probabilities.")
        blocks = [np.asarray(found)[:, self._order] for _, found in self._outputs(table, read)]
        return np.concatenate(blocks)

    def predict_interval(
        self, table: Data, level: float = USUAL_LEVEL, *, read: Read = None
    ) -> Array:
        """Two columns, between which the target lies for about a share `level` of new rows."""
        reach = self._predictor.reach(level)
        return np.asarray(self.predict(table, read=read)[:, None] + np.array([-reach, reach]))

    def evaluate(
        self, table: Data, *, target: str | None = None, read: Read = None
    ) -> dict[str, Any]:
        """The figures that suit the task, among them "accuracy" or "r2".

        The answers are in the column `target`; by default, the one that training had.
        """
        return self._evaluate(table, target, read, silence)

    def _evaluate(
        self, table: Data, target: str | None, read: Read, announce: Announce
    ) -> dict[str, Any]:
        blocks = self._blocks(table, read, target=target, needs_target=True, announce=announce)
        if self._predictor.task == "regression":
            return _errors(self._predictor, blocks)
        return _hits(self._predictor, blocks)

    def _outputs(
        self, table: Data, read: Read, announce: Announce = silence
    ) -> Iterator[tuple[Array, Array | None]]:
        target = self._schema.target
        if target and target.percent and self._predictor.task == "regression":
            announce(f"Predictions of {quoted(target.name)} are fractions: 0.12 is 12%.")
        for X, _ in self._blocks(table, read, announce=announce):
            yield self._predictor.outputs(X)

    def _blocks(self, table: Data, read: Read, **more: Any) -> Iterator[tuple[Matrix, Dataset]]:
        outputs = len(self._predictor.classes) * 8  # each becomes text in `widemargin predict`
        return blocks_of(table, self._schema, self._features, read, outputs=outputs, **more)

    def __repr__(self) -> str:
        target = f" of {self._schema.target.name!r}" if self._schema.target else ""
        return f"<Model: {self._predictor.task}{target} by {type(self.estimator_).__name__}>"

    def _repr_html_(self) -> str:
        figures, facts = self.summary_, []
        if settings := settings_text(figures.get("parameters", {})):
            facts.append(("Settings", settings))
        if "rows_fitted" in figures:
            facts.append(("Rows fitted", f"{figures['rows_fitted']:,}"))
        if scores := figures.get("held_out"):
            key, style = ("r2", ".4f") if "r2" in scores else ("accuracy", ".1%")
            both = f"{scores[key]:{style}}; the baseline has {scores['baseline']:{style}}"
            facts.append((f"{METRICS[key]}, held out", both))
        facts += fitted_facts(self.estimator_) + certificate_facts(self.estimator_)
        return html_table(repr(self)[1:-1], facts)


def _errors(predictor: Predictor, blocks: Iterable[tuple[Matrix, Dataset]]) -> dict[str, Any]:
    tally = ErrorMetrics(predictor.usual_half_width())
    for X, block in blocks:
        assert block.target is not None
        predictions = predictor.outputs(X)[0]
        if predictions.size > len(predictions):
            raise ValueError("This model has several targets, and only one can be scored.")
        tally.add(block.target.numbers(), predictions.ravel())
    return tally.figures()


def _hits(predictor: Predictor, blocks: Iterable[tuple[Matrix, Dataset]]) -> dict[str, Any]:
    classes = predictor.classes
    tally, answers = ClassMetrics(classes), Answers(classes)
    for X, block in blocks:
        assert block.target is not None
        truth, (labels, probabilities) = answers.places(block.target), predictor.outputs(X)
        tally.add(truth, classes.searchsorted(labels), probabilities)
    answers.report()
    return tally.figures(len(answers.unseen)) | {"unseen_labels": sorted(answers.unseen)}
