"""A table's rows with their answers, divided into those for the search and those held out."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from widemargin.base.validation import canonical
from widemargin.estimators.common.labels import class_multipliers
from widemargin.evaluation.metrics import Predictions
from widemargin.evaluation.splitters import Fold, Splitter
from widemargin.features.dates import HELD_FROM, Trend, Trends
from widemargin.features.features import Features, Recipe
from widemargin.features.numbers import NumberTransform
from widemargin.features.scaling import Scaling
from widemargin.features.unseen import Unseen
from widemargin.native.memory import Array
from widemargin.native.once import cached_property
from widemargin.native.rows import Matrix, dense, is_sparse
from widemargin.predictors.heads import Head
from widemargin.predictors.links import powered
from widemargin.predictors.predictor import Predictor
from widemargin.selection.dependence import Validation, says_when, times_of, validation_for
from widemargin.selection.objective import metric_for, rule_for
from widemargin.selection.request import Request
from widemargin.selection.trials import FEWEST_TRIAL_ROWS, TRIAL_ROWS, QuickTrial
from widemargin.tables.cells.text import quoted
from widemargin.tables.dataset import Dataset
from widemargin.tables.grids.grid import Places
from widemargin.tables.parsing.columns import Column, Table
from widemargin.tables.targets import places_among

_SKEWED = 0.75  # a target with less skewness than this is fitted as it is
_MOST_TRENDS = 3
_SCALINGS: tuple[Scaling, ...] = "auto", "standard"
_WORTH_A_TAIL = 0.9  # times the squared error, since one wild cell can throw such a line far off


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
    truth: Array  # y, before any power was taken of it

    def __len__(self) -> int:
        return len(self.y)

    def first(self, rows: int) -> Self:
        if rows >= len(self):
            return self
        parts = self.X[:rows], self.y[:rows], self.weights[:rows], self.splitter.take(slice(rows))
        return type(self)(*parts, self.all_classes, self.truth[:rows])

    def holding(self, trends: list[int], train: Array) -> Self:
        """With these features held at their latest level in `train`, as a last fit holds them."""
        if not trends:
            return self
        times = dense(self.X[:, trends])
        excess = np.maximum(times - np.quantile(times[train], HELD_FROM, axis=0), 0)
        change = sp.csr_matrix(excess) @ sp.eye(self.X.shape[1], format="csr")[trends]
        return replace(self, X=canonical(self.X - (change if is_sparse(self.X) else dense(change))))

    @cached_property
    def classes(self) -> Array:
        """Those that these rows have."""
        return np.unique(self.y) if self.all_classes else np.empty(0, np.intp)

    @cached_property
    def folds(self) -> list[Fold]:
        return self.splitter.folds()

    def guess(self, rows: Array) -> Array:
        """The mean of these rows, or their share in each of `classes`."""
        own = self.y[rows, None] == self.classes if self.all_classes else self.truth[rows, None]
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
        return Predictions(self.truth[rows], found, chances, self.weights[rows], blocks)


class Examples:
    """The dataset may be a sample of a `whole` table, which `count` and `sizes` then describe."""

    def __init__(
        self, dataset: Dataset, task: str, request: Request, whole: WholeTable | None
    ) -> None:
        self.row_weights, self.mean_weight = np.ones(len(dataset)), 1.0
        if request.weight:
            weights = weights_of(dataset.column(request.weight, "--weight"), dataset.places)
            if not weights.any():
                raise ValueError(f"Every weight in column {quoted(request.weight)} is 0.")
            dataset = dataset.leaving_out(request.weight, "the rows' weights").take(weights > 0)
            weights = weights[weights > 0]
            # The search's ranges suit a mean weight of 1, whatever unit the weights are in.
            self.mean_weight = 1.0 if request.pins_penalty else float(weights.mean())
            self.row_weights = weights / self.mean_weight
        assert dataset.target is not None
        self.dataset, self.request, self.is_sample = dataset, request, whole is not None
        self.task = task
        self._features: dict[tuple[Recipe, bool], Features] = {}
        self._matrices: dict[Recipe, Matrix] = {}  # of the first rows of the search
        self._forms: dict[bool, tuple[Recipe, float]] = {}
        self.count = len(dataset) if whole is None else whole.rows
        self.classes, self.weights = np.empty(0), self.row_weights  # for the fits in the folds
        self.sizes = np.array([self.count])  # of the classes
        self.class_weight: Any = None  # for the estimator
        moves = None  # the weights of classes that move only the decision
        self.y: Array  # numbers, or places among the classes
        if task == "regression":
            self.answers = self.y = dataset.target.numbers()
            dataset.places.check_sizes(dataset.target.name, self.y)
            strata = np.zeros(len(dataset), np.intp)
        else:
            self.answers = dataset.target.labels()
            self.classes = np.array(sorted(set(self.answers.tolist())), self.answers.dtype)
            strata = self.y = self.classes.searchsorted(self.answers)
            self.sizes = sizes = np.bincount(self.y)
            if whole is not None and whole.labels:
                self.sizes = np.maximum(whole.sizes(self.classes), sizes)
            if (given := request.class_weight(self.classes)) is not None:
                totals = np.bincount(self.y, self.row_weights) * self.sizes / sizes
                moves = class_multipliers(given, self.classes, totals)
                if request.pins_penalty:
                    self.class_weight, self.weights = given, self.row_weights * moves[self.y]
                    moves = None
        if (self.y == self.y[0]).all():
            raise ValueError(
                f"{dataset.places.source}: the target {quoted(dataset.target.name)} is "
                f"{quoted(dataset.target.words.cells()[0])} in every row. "
                "Learning needs at least two classes or values."
            )
        self.metric = metric_for(request, self.classes, self.sizes)
        totals = np.bincount(strata, self.row_weights) * self.sizes / np.bincount(strata)
        self.rule = rule_for(request, self.metric, totals, moves)
        self._sought = np.isin(dataset.places.numbers, whole.sought if whole else [])
        self._split(validation_for(dataset, self.y, strata, request, self._leak))

    def _split(self, validation: Validation) -> None:
        self.validation, self.splitter = validation, validation.splitter
        self.searched, self.held = self.splitter.holdout()
        self._release(self._sought[self.held])  # only rows drawn at random give a fair score

    def _release(self, unwanted: Array) -> None:
        """Stop holding some rows out. The search gets them, unless they would give others away."""
        if self.splitter.is_random:
            self.searched = np.append(self.searched, self.held[unwanted])
        self.held = self.held[~unwanted]

    def at_random(self) -> Self:
        """The same rows, split as if they had no groups or times."""
        other = copy.copy(self)
        other._features, other._matrices = {}, {}
        other._split(self.validation.at_random())
        return other

    @property
    def are_classes(self) -> bool:
        return bool(len(self.classes))

    def first(self, count: int) -> Array:
        """So many rows for a last fit, which may take the held-out ones too."""
        if self.splitter.is_random:
            return np.concatenate([self.searched, self.held])[:count]
        return self.splitter.shuffled()[:count]  # the latest rows matter no less than the others

    def hold_out_at_most(self, rows: float) -> None:
        self._release(np.random.default_rng(0).permutation(len(self.held)) >= rows)

    def _trial(self, rows: Array, trends: Trends, scaling: Scaling = "auto") -> QuickTrial:
        inputs = self.dataset.take(rows).inputs
        try:
            X = Features.learn(inputs, Recipe(scaling, trends, True)).transform(inputs, Unseen())
        except ValueError:  # no column varies in these rows
            X = np.zeros((len(rows), 1))
        return QuickTrial(X, self.y[rows], are_classes=self.are_classes)

    def _leak(self, rows: Array, splitter: Splitter, looser: Splitter) -> float:
        dates = self._dates if splitter.times is not None else []
        trial = self._trial(rows, tuple((column.name, "none") for column in dates))
        return trial.leak(splitter.take(rows), looser.take(rows))

    @property
    def _dates(self) -> list[Column]:
        inputs = self.dataset.inputs
        dates = [c for c in inputs.columns if c.kind == "date"] if isinstance(inputs, Table) else []
        return [
            c
            for c in dates
            if not c.type.left_out and (c.name == self.request.time or says_when(c))
        ]

    def recipe(self, *, is_linear: bool) -> Recipe:
        return self._form(is_linear)[0]

    def power(self, *, is_linear: bool) -> float:
        return self._form(is_linear)[1]

    def _form(self, is_linear: bool) -> tuple[Recipe, float]:
        """The features and the power of the target, which a line must choose together."""
        if is_linear in self._forms:
            return self._forms[is_linear]
        recipes = [Recipe(self.request.scaling_for(self.task), self._trends(is_linear), True)]
        if is_linear and self.request.scale is None and not self.are_classes:
            # To tame a column's tail bends a line, which may have been right as it was.
            transforms = self.features(recipes[0], blind=True).transforms
            if any(isinstance(each, NumberTransform) and each.knee for each in transforms):
                recipes.append(replace(recipes[0], scaling="standard"))
        rows, form = self.searched[:TRIAL_ROWS], (recipes[0], self.powers[0])
        if len(recipes) * len(self.powers) > 1 and (folds := self.splitter.take(rows).folds(3)):
            least = np.inf
            for recipe, scaling in zip(recipes, _SCALINGS, strict=False):
                trial = self._trial(rows, recipe.trends, scaling)
                loss, power = trial.power(folds, self.powers, is_linear=is_linear)
                if loss < _WORTH_A_TAIL * least:
                    form, least = (recipe, power), loss
        return self._forms.setdefault(is_linear, form)

    def _trends(self, is_linear: bool) -> Trends:
        """Later rows will lie beyond every date, so a trend has to prove itself on later rows."""
        inputs, rows, dates = self.dataset.inputs, self.searched[:TRIAL_ROWS], self._dates
        columns = inputs.columns if isinstance(inputs, Table) else ()
        trends: dict[str, Trend] = {c.name: "linear" if is_linear else "held" for c in dates}
        is_only = sum(not c.type.left_out for c in columns) == 1
        for column in dates[: _MOST_TRENDS * (len(rows) >= FEWEST_TRIAL_ROWS)]:
            trial = self._trial(rows, (*{**trends, column.name: "none"}.items(),))
            splitter = Splitter(self.splitter.strata[rows], None, times_of(column)[rows])
            found = trial.trend(splitter, is_linear=is_linear)
            trends[column.name] = "held" if is_only and found == "none" else found
        return (*trends.items(),)

    @property
    def keeps_target(self) -> bool:
        """Whether the model that was asked for must predict the target with no link."""
        return self.request.pins_penalty or self.request.model in ("linear", "linear-svm")

    @cached_property
    def powers(self) -> tuple[float, ...]:
        """Those that may be taken of the target."""
        y = self.y[self.searched]
        if self.are_classes or self.keeps_target or self.y.min() < 0 or len(y) < FEWEST_TRIAL_ROWS:
            return (1,)
        if not y.std() or np.mean(((y - y.mean()) / y.std()) ** 3) < _SKEWED:
            return (1,)
        # Beyond a sample there may be a zero, which has no logarithm.
        return (1, 0.5, 0) if self.y.min() > 0 and not self.is_sample else (1, 0.5)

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
                self._matrices = {}
                return self.features(recipe, blind=False)
        return self._features[key]

    def matrix(self, features: Features, rows: Array) -> Matrix:
        is_whole = np.array_equal(rows, np.arange(len(self.dataset)))  # then a copy is spared
        part = self.dataset if is_whole else self.dataset.take(rows)
        return features.transform(part.inputs, Unseen())

    def searched_matrix(self, recipe: Recipe, size: int) -> Matrix:
        """Of the first rows of the search. Candidates with one recipe share it."""
        features, X = self.features(recipe, blind=True), self._matrices.get(recipe)
        rows = self.searched[:size]
        if X is None or X.shape[0] < len(rows):
            X = self._matrices[recipe] = canonical(self.matrix(features, rows))
        return X if X.shape[0] == len(rows) else X[: len(rows)]

    def sample(self, features: Features, rows: Array, power: float = 1) -> Sample:
        return self.sample_of(canonical(self.matrix(features, rows)), rows, power)

    def sample_of(self, X: Matrix, rows: Array, power: float) -> Sample:
        y, splitter = self.y[rows], self.splitter.take(rows)
        return Sample(X, powered(y, power), self.weights[rows], splitter, len(self.classes), y)

    def predictions(self, predictor: Predictor, features: Features, rows: Array) -> Predictions:
        """Of a model that was fitted to the `answers`."""
        sample, head = self.sample(features, rows), predictor.head
        found, chances = predictor.outputs(sample.X)
        if self.are_classes:
            head = Head(self.classes.searchsorted(head.classes))
        else:
            chances = head.usual_intervals(found)
        given = sample.predictions(np.arange(len(rows)), head, found, chances)
        return given._replace(weights=self.row_weights[rows])


def weights_of(column: Column, places: Places) -> Array:
    for row in np.flatnonzero(~(column.values >= 0))[:1].tolist():
        cell = "" if column.gaps[row] else column.values[row]
        raise places.error(row, column.name, cell, "is no weight, which must be 0 or more")
    return column.values
