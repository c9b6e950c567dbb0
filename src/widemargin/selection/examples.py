"""A table's rows with their answers, divided into those for the search and those held out."""

from typing import Any

import numpy as np

from widemargin.estimators.common.labels import class_multipliers
from widemargin.features.features import Features
from widemargin.features.scaling import Scaling
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.selection import samples
from widemargin.selection.request import Request
from widemargin.selection.samples import Sample, WholeTable
from widemargin.tables.cells.text import quoted
from widemargin.tables.dataset import Dataset
from widemargin.tasks.common.reading import check_sizes


class Examples:
    """The dataset may be a sample of a `whole` table, which `count` and `sizes` then describe."""

    def __init__(
        self, dataset: Dataset, task: str, request: Request, whole: WholeTable | None
    ) -> None:
        assert dataset.target is not None
        self.dataset, self.is_sample = dataset, whole is not None
        self.count = len(dataset) if whole is None else whole.rows
        self.classes, self.weights = np.empty(0), np.ones(len(dataset))
        self.sizes = np.array([self.count])  # of the classes
        self.class_weight: Any = None
        self.y: Array  # numbers, or places among the classes
        if task == "regression":
            self.answers = self.y = dataset.target.numbers()
            check_sizes(dataset.target.name, self.y, dataset.places)
            self._strata = np.zeros(len(dataset), np.intp)
        else:
            self.answers = dataset.target.labels()
            self.classes = np.array(sorted(set(self.answers.tolist())), self.answers.dtype)
            self._strata = self.y = self.classes.searchsorted(self.answers)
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
        self.searched, self.held = samples.split(self._strata)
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

    def blind_features(self, features: Features, scaling: Scaling) -> Features:
        """Learnt again without the held-out rows. If they cannot be spared, none is held out."""
        if not len(self.held):
            return features
        try:
            return Features.learn(self.dataset.take(np.sort(self.searched)).inputs, scaling)
        except ValueError:  # no column varies without those rows
            self.searched, self.held = samples.shuffled(self._strata), self.held[:0]
            return features

    def matrix(self, features: Features, rows: Array) -> Matrix:
        is_whole = np.array_equal(rows, np.arange(len(self.dataset)))  # then a copy is spared
        part = self.dataset if is_whole else self.dataset.take(rows)
        return features.transform(part.inputs, Unseen())

    def sample(self, features: Features, rows: Array) -> Sample:
        X = self.matrix(features, rows)
        return Sample(X, self.y[rows], self.weights[rows], len(self.classes))

    def coded(self, predictions: Array) -> Array:
        """As `y` has them."""
        return self.classes.searchsorted(predictions) if self.are_classes else predictions
