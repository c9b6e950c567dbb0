"""A table's rows with their answers, divided into those for the search and those held out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from widemargin.base.validation import canonical
from widemargin.estimators.common.labels import class_multipliers
from widemargin.evaluation.metrics import METRICS, Predictions
from widemargin.evaluation.repeats import equal_rows, originals
from widemargin.evaluation.splitters import Fold, Splitter
from widemargin.features.features import Features, Recipe
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix
from widemargin.predictors.heads import Head
from widemargin.predictors.predictor import Predictor
from widemargin.selection.request import Request
from widemargin.tables.cells.text import quoted
from widemargin.tables.dataset import Dataset
from widemargin.tables.targets import places_among

_MANY_COPIES = 1 / 3  # of the rows; a table may well hold fewer, and so will its later rows


@dataclass(frozen=True)
class WholeTable:
    """A table of which only a sample is at hand."""

    rows: int
    sought: Array  # the numbers of the sample's rows that were not drawn at random
    labels: Mapping[str, int]  # the rows of each, as it was typed

    def sizes(self, classes: Array) -> Array:
        places, counts = np.array(places_among(classes, self.labels)), [*self.labels.values()]
        return np.bincount(places + 1, counts, len(classes) + 1)[1:].astype(np.int64)


@dataclass(frozen=True)
class Sample:
    """Shuffled rows, so that a larger sample holds a smaller and its folds."""

    X: Matrix
    y: Array  # numbers, or places among the table's classes
    weights: Array
    splitter: Splitter
    all_classes: int  # 0 for regression

    def __len__(self) -> int:
        return len(self.y)

    def first(self, rows: int) -> Self:
        if rows >= len(self):
            return self
        parts = self.X[:rows], self.y[:rows], self.weights[:rows], self.splitter.take(slice(rows))
        return type(self)(*parts, self.all_classes)

    @cached_property
    def classes(self) -> Array:
        """Those that these rows have."""
        return np.unique(self.y) if self.all_classes else np.empty(0, np.intp)

    @cached_property
    def folds(self) -> list[Fold]:
        return self.splitter.folds()

    def guess(self, rows: Array) -> Array:
        """The mean of these rows, or their share in each of `classes`."""
        own = self.y[rows, None] == self.classes if self.all_classes else self.y[rows, None]
        return np.asarray(np.average(own, axis=0, weights=self.weights[rows]))

    def predictions(
        self, rows: Array, head: Head, found: Array, chances: Array | None
    ) -> Predictions:
        """From a head's outputs for some rows. Its classes are places among the table's."""
        if self.all_classes:
            own = np.eye(len(head.classes))[found] if chances is None else chances
            found, chances = head.classes[found], np.zeros((len(rows), self.all_classes))
            chances[:, head.classes] = own
        blocks = self.splitter.take(rows).blocks()
        return Predictions(self.y[rows], found, chances, self.weights[rows], blocks)


class Examples:
    """The dataset may be a sample of a `whole` table, which `count` and `sizes` then describe."""

    def __init__(
        self, dataset: Dataset, task: str, request: Request, whole: WholeTable | None
    ) -> None:
        assert dataset.target is not None
        self.dataset, self.request, self.is_sample = dataset, request, whole is not None
        self.task = task
        self._features: dict[tuple[Recipe, bool], Features] = {}
        self.count = len(dataset) if whole is None else whole.rows
        self.classes, self.weights = np.empty(0), np.ones(len(dataset))
        self.sizes = np.array([self.count])  # of the classes
        self.class_weight: Any = None
        self.y: Array  # numbers, or places among the classes
        if task == "regression":
            self.answers = self.y = dataset.target.numbers()
            dataset.places.check_sizes(dataset.target.name, self.y)
            strata = np.zeros(len(dataset), np.intp)
        else:
            self.answers = dataset.target.labels()
            self.classes = np.array(sorted(set(self.answers.tolist())), self.answers.dtype)
            strata = self.y = self.classes.searchsorted(self.answers)
            self.class_weight = request.class_weight(self.classes)
            self.sizes = sizes = np.bincount(self.y)
            if whole is not None and whole.labels:
                self.sizes = np.maximum(whole.sizes(self.classes), sizes)
            self.weights = class_multipliers(self.class_weight, self.classes, sizes)[self.y]
        if (self.y == self.y[0]).all():
            raise ValueError(
                f"{dataset.places.source}: the target {quoted(dataset.target.name)} is "
                f"{quoted(dataset.target.words.cells()[0])} in every row. "
                "Learning needs at least two classes or values."
            )
        metric = METRICS["accuracy" if self.are_classes else "r2"]
        self.metric = replace(metric, classes=len(self.classes))
        self.splitter = Splitter(strata)
        self.searched, self.held = self.splitter.holdout()
        if whole is not None:  # only rows that were drawn at random can give a fair score
            sought = np.isin(dataset.places.numbers[self.held], whole.sought)
            self.searched = np.append(self.searched, self.held[sought])
            self.held = self.held[~sought]

    @property
    def are_classes(self) -> bool:
        return bool(len(self.classes))

    def first(self, count: int) -> Array:
        """So many rows for a last fit, which may take the held-out ones too."""
        return np.concatenate([self.searched, self.held])[:count]

    def hold_out_at_most(self, rows: float) -> None:
        if len(self.held) > rows:
            held, spare = np.split(np.random.default_rng(0).permutation(self.held), [int(rows)])
            self.held, self.searched = np.sort(held), np.append(self.searched, spare)

    def recipe(self, *, is_linear: bool) -> Recipe:
        return Recipe(self.request.scaling_for(self.task))

    def features(self, recipe: Recipe, *, blind: bool) -> Features:
        """If `blind`, without the held-out rows. If those cannot be spared, none is held out."""
        key = recipe, blind and len(self.held) > 0
        if key not in self._features:
            rows = self.dataset.take(np.sort(self.searched)) if key[1] else self.dataset
            try:
                self._features[key] = Features.learn(rows.inputs, recipe)
            except ValueError:  # no column varies without those rows
                if not key[1]:
                    raise
                self.searched, self.held = self.splitter.shuffled(), self.held[:0]
                return self.features(recipe, blind=False)
        return self._features[key]

    def matrix(self, features: Features, rows: Array) -> Matrix:
        is_whole = np.array_equal(rows, np.arange(len(self.dataset)))  # then a copy is spared
        part = self.dataset if is_whole else self.dataset.take(rows)
        return features.transform(part.inputs, Unseen())

    def sample(self, features: Features, rows: Array) -> Sample:
        X = self.matrix(features, rows)
        splitter = self.splitter.take(rows)
        copies = originals(X := canonical(X), equal_rows(X), self.y[rows])
        if copies is not None and len(np.unique(copies)) < (1 - _MANY_COPIES) * len(rows):
            splitter = replace(splitter, groups=copies)
        return Sample(X, self.y[rows], self.weights[rows], splitter, len(self.classes))

    def predictions(self, predictor: Predictor, features: Features, rows: Array) -> Predictions:
        """Of a model that was fitted to the `answers`."""
        sample, head = self.sample(features, rows), predictor.head
        found, chances = predictor.outputs(sample.X)
        if self.are_classes:
            head = Head(self.classes.searchsorted(head.classes))
        else:
            chances = head.usual_intervals(found)
        return sample.predictions(np.arange(len(rows)), head, found, chances)
