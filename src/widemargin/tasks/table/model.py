"""A model of a table: how its columns become features, and what predicts from those."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from widemargin.estimators.common.display import (
    certificate_facts,
    fitted_facts,
    html_table,
    settings_text,
)
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.predictors.heads import USUAL_LEVEL
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.reading import Read
from widemargin.tasks.table import wording
from widemargin.tasks.table.parts import ModelParts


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

    _parts: ModelParts

    @property
    def estimator_(self) -> Any:
        return self._parts.estimator

    @property
    def summary_(self) -> dict[str, Any]:
        return self._parts.summary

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
        if (task := self._parts.predictor.task) != "classification":
            raise AttributeError(f"A {task} model has no classes_.")
        return self._parts.labels[self._parts.order]

    def predict(self, table: Data, *, read: Read = None) -> Array:
        """Each row's label or value. A one-class model gives 1, or -1 for an outlier."""
        found = np.concatenate([found for found, *_ in self._parts.outputs(table, read)])
        return found if self._parts.predictor.task == "regression" else self._parts.labels[found]

    def predict_proba(self, table: Data, *, read: Read = None) -> Array:
        """Each row's probability of each class in `classes_`."""
        if not (head := self._parts.predictor.head).has_probabilities:
            raise ValueError(f"This {head.task} model has no probabilities.")
        blocks = [np.asarray(found) for _, found, _ in self._parts.outputs(table, read)]
        return np.concatenate(blocks)[:, self._parts.order]

    def predict_files(self, files: Data, *, read: Read = None) -> dict[str, Any]:
        """Each image's or document's path, with its label, in the order that `predict` has."""
        answers: dict[str, Any] = {}
        for found, _, rows in self._parts.outputs(files, read):
            if (names := rows.places.names) is None:
                raise ValueError("These rows have no files of their own. Use predict.")
            is_number = self._parts.predictor.task == "regression"
            labels = found if is_number else self._parts.labels[found]
            answers |= zip(names, labels.tolist(), strict=True)
        return answers

    def predict_interval(
        self, table: Data, level: float = USUAL_LEVEL, *, read: Read = None
    ) -> Array:
        """Two columns, between which the target lies for about a share `level` of new rows."""
        parts = self._parts
        blocks = (
            parts.intervals(rows, found, level) for found, _, rows in parts.outputs(table, read)
        )
        return np.concatenate([*map(np.asarray, blocks)])

    def evaluate(
        self, table: Data, *, target: str | None = None, read: Read = None
    ) -> dict[str, Any]:
        """The figures that suit the task, among them "accuracy" or "r2", and "intervals".

        The answers are in the column `target`; by default, the one that training had.
        """
        return self._parts.evaluate(table, target, read)

    def __repr__(self) -> str:
        target = f" of {self._parts.target.name!r}" if self._parts.target else ""
        return f"<Model: {self._parts.predictor.task}{target} by {type(self.estimator_).__name__}>"

    def _repr_html_(self) -> str:
        figures, facts = self.summary_, []
        if settings := settings_text(figures.get("parameters", {})):
            facts.append(("Settings", settings))
        if "rows_fitted" in figures:
            facts.append(("Rows fitted", f"{figures['rows_fitted']:,}"))
        if scores := figures.get("held_out"):
            facts.append(("Rows held out", f"{scores['rows']:,}"))
            facts.append(("Rows were split", wording.split_text(figures)))
            for name, score in wording.scores_in(scores, figures).items():
                text = wording.with_interval(scores, name, score)
                if name in ("accuracy", "r2"):
                    text += f"; the baseline has {wording.shown(name, scores['baseline'])}"
                facts.append((f"{wording.TITLES[name]}, held out", text))
            if flattering := wording.random_split_text(figures):
                facts.append(("On a random split", flattering))
        if name := wording.metric_name(figures):
            facts.append(("Chosen by", wording.TITLES[name]))
        facts += wording.choices(figures)
        facts += fitted_facts(self.estimator_) + certificate_facts(self.estimator_)
        return html_table(repr(self)[1:-1], facts)
