"""Any fitted model taken apart, which is the form that the rest of the package works on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from widemargin.estimators.common.estimator import predictor_of
from widemargin.evaluation.metrics import ClassMetrics, ErrorMetrics
from widemargin.features.features import Features
from widemargin.features.scalers import Scalers
from widemargin.kernels.terms import L1
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix
from widemargin.predictors.predictor import Predictor
from widemargin.tables.cells.text import quoted
from widemargin.tables.dataset import Dataset
from widemargin.tables.parsing.columns import ColumnType
from widemargin.tables.parsing.schema import Schema
from widemargin.tables.readers.sources import Data
from widemargin.tasks.common.background import Background
from widemargin.tasks.common.reading import Announce, Read, blocks_of, silence
from widemargin.tasks.detection.detectors import RowDetector
from widemargin.tasks.table.beyond_range import BeyondRange
from widemargin.tasks.table.scores.answers import Answers
from widemargin.tasks.table.scores.gallery import Gallery
from widemargin.tasks.table.scores.held_out import HeldOutRecord
from widemargin.tasks.table.scores.uncertainty import ScoredRows, metric_of


@dataclass(frozen=True, eq=False)
class ModelParts:
    """A table is read by `schema`, becomes `features`, and goes to `predictor`."""

    estimator: Any  # never a search
    head: Mapping[str, Any] = field(default_factory=dict)  # replaces fields of the estimator's head
    schema: Schema | None = None  # None if it takes arrays
    features: Features | None = None  # None if it takes numbers as they are
    summary: dict[str, Any] = field(default_factory=dict)
    background: Background | None = None  # for `explain`
    held_out: HeldOutRecord | None = None  # for `report`
    detector: RowDetector | None = None  # which scores rows by this estimator
    gallery: Gallery | None = None  # for `report`, until the model is saved
    scalers: Scalers | None = None  # of a pipeline, which has no `features`

    @property
    def predictor(self) -> Predictor:
        found = predictor_of(self.estimator, **self.head)
        return replace(found, feature_names=self.scalers.feature_names) if self.scalers else found

    @property
    def target(self) -> ColumnType | None:
        return self.schema.target if self.schema else None

    @property
    def has_columns(self) -> bool:
        """Whether it turns named columns into features."""
        return bool(self.features and self.features.transforms)

    @property
    def labels(self) -> Array:
        """The classes in their type in training. An estimator has 0.5 as text, and 1.0 as 1."""
        predictor, dtype = self.predictor, self.schema.label_dtype if self.schema else None
        is_typed = dtype and predictor.task == "classification"
        return predictor.classes.astype(dtype) if is_typed else predictor.classes

    @property
    def order(self) -> Array:
        """Of the classes as a user sees them: numbers do not sort as their text does."""
        is_typed = self.schema and self.schema.label_dtype
        return np.argsort(self.labels) if is_typed else np.arange(len(self.labels))

    def reading_files(self) -> Self:
        """A bare estimator gets a schema, by which it takes a file's numbers as they are."""
        if self.schema is not None:
            return self
        predictor = self.predictor
        if predictor.feature_names is None:
            schema = Schema(sparse_width=predictor.width, first_index=predictor.first_index)
            if predictor.kernel and not predictor.kernel.is_built_in:
                # Every row of a precomputed kernel starts with its serial number, at index 0.
                schema = replace(schema, index_use=((0, 1000),))
        else:
            schema = Schema(tuple(ColumnType(str(n), "number") for n in predictor.feature_names))
        return replace(self, schema=schema)

    def blocks(self, table: Data, read: Read, **more: Any) -> Iterator[tuple[Matrix, Dataset]]:
        assert self.schema is not None
        outputs = len(self.predictor.classes) * 8  # each becomes text in `widemargin predict`
        kernel = self.predictor.kernel
        norm = 1 if kernel and kernel.plain_term and kernel.plain_term.inner == L1 else 2
        prepare = self.features or self.scalers
        more |= {"norm": norm, "group": self.summary.get("validation", {}).get("group") or ""}
        return blocks_of(table, self.schema, prepare, read, outputs=outputs, **more)

    def outputs(
        self, table: Data, read: Read, announce: Announce = silence
    ) -> Iterator[tuple[Array, Array | None, Dataset]]:
        """Blocks of numbers or places among the classes, with any probabilities, and their rows."""
        predictor, target = self.predictor, self.target
        if target and target.percent and predictor.task == "regression":
            announce(f"Predictions of {quoted(target.name)} are fractions: 0.12 is 12%.")
        for X, block in self.blocks(table, read, announce=announce):
            yield *predictor.outputs(X), block

    def intervals(self, block: Dataset, predictions: Array, level: float | None) -> Array | None:
        """For the predictions of these rows. With no level they are the usual ones, or None."""
        head, shifts = self.predictor.head, None
        if self.features and self.head.get("errors") is not None:
            shifts = self._beyond_range.shifts(block.inputs, predictions)
        if level is None:
            return head.usual_intervals(predictions, shifts)
        return head.intervals(predictions, level, shifts)

    @cached_property
    def _beyond_range(self) -> BeyondRange:
        assert self.features is not None
        return BeyondRange(self.predictor, self.features)

    def evaluate(
        self, table: Data, target: str | None, read: Read, announce: Announce = silence
    ) -> dict[str, Any]:
        predictor = self.predictor
        classes, errors = predictor.classes, ErrorMetrics()
        metric = metric_of(self.summary, predictor.task, classes)
        answers, hits = Answers(classes), ClassMetrics(classes, metric.positive)
        scored = ScoredRows(metric, self.summary)
        for X, block in self.blocks(
            table, read, target=target, needs_target=True, announce=announce
        ):
            assert block.target is not None
            found, probabilities = predictor.outputs(X)
            if predictor.task != "regression":
                rows = answers.places(block.target), found, probabilities
                hits.add(*rows)
            elif found.size > len(found):
                raise ValueError("This model has several targets, and only one can be scored.")
            else:
                rows = block.target.numbers(), found.ravel(), self.intervals(block, found, None)
                errors.add(*rows)
            scored.add(*rows)
        if predictor.task == "regression":
            return errors.figures() | {"intervals": scored.intervals()}
        answers.report()
        more = {"unseen_labels": sorted(answers.unseen), "intervals": scored.intervals()}
        return hits.figures(len(answers.unseen), metric.costs) | more
