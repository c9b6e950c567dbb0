"""Each column's features before they are warped.

Some are predictions of the target. Where a row's own target would show through such a feature,
the training rows get cross-fitted values: each fold's come from the other folds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from widemargin.estimators.common.estimator import fit_once
from widemargin.estimators.linear.regression import Ridge
from widemargin.features.categories import COMMON_LEVEL, CategoryTransform, learn_category
from widemargin.features.dates import DateTransform
from widemargin.features.learnt.levels import LevelTransform
from widemargin.features.learnt.text_scores import TextScoreTransform
from widemargin.features.learnt.warps import WarpTransform
from widemargin.features.numbers import NumberTransform
from widemargin.features.texts import TextTransform
from widemargin.features.transform import Transform
from widemargin.native.memory import Array
from widemargin.native.rows import dense
from widemargin.solvers.kernel_learning.bins import BINS, bins_of
from widemargin.tables.parsing.columns import Column

_MANY_LEVELS, _MOST_MEANS, MOST_TARGETS = 30, 3, 8
_MOST_CODES = 1 << 20
_PRIOR_ROWS = 5  # of the overall mean, towards which a level's is shrunk
_RARE_Z, _SPIKE_Z = 2.5, 5  # standard errors
_FEWEST_IN_A_SPIKE = 2  # rows; unlike a name, a number tells no more than a stored vector does
_MOST_SPIKES, _TEXT_FOLDS = 200, 5


@dataclass(frozen=True)
class Targets:
    """What the training rows' features may learn from."""

    Y: Array  # standardised; a column for each class if there are many, the commonest first
    weights: Array  # with a mean of 1
    folds: Array  # each row's number, from 0
    are_independent: bool  # or else the rows come in groups or in time
    are_all_vectors: bool  # whether the model will keep every row

    def means(
        self, places: Array, y: Array, size: int, fewest: int = COMMON_LEVEL
    ) -> tuple[Array, Array]:
        """The shrunken mean of y at each of `size` places, and each row's cross-fitted mean.

        It is 0 at a place with under `fewest` rows, whose targets it would otherwise give away.
        """
        cells = places * (int(self.folds.max()) + 1) + self.folds
        sums = [np.bincount(places, v, size) for v in (None, self.weights, self.weights * y)]
        own = [np.bincount(cells, v)[cells] for v in (None, self.weights, self.weights * y)]

        def shrunk(rows: Array, weight: Array, total: Array) -> Array:
            return np.where(rows >= fewest, total / (weight + _PRIOR_ROWS), 0.0)

        return shrunk(*sums), shrunk(*(a[places] - b for a, b in zip(sums, own, strict=True)))


class Source(NamedTuple):
    transforms: list[Transform]
    block: Array  # of the training rows
    is_crossed: bool = False  # whether that differs from what the transforms give

    @property
    def has_code(self) -> bool:
        """Whether the first feature is a category code."""
        return isinstance(self.transforms[0], LevelTransform)


def source_of(usual: Transform, column: Column, targets: Targets) -> Source:
    """`usual` is the transform that other models have for this column."""
    if isinstance(usual, CategoryTransform):
        return _levels(column, targets)
    if isinstance(usual, TextTransform):
        return _text_scores(usual, column, targets)
    if isinstance(usual, DateTransform):  # warped waves can tell the months and weekdays apart
        usual = replace(usual, parts=())
        # Two days may share a wave's value but for rounding, which must not put a bin between them.
        return Source([usual], dense(usual.apply(column)).round(6))
    source = Source([usual], dense(usual.apply(column)))
    return _with_spikes(source, targets) if isinstance(usual, NumberTransform) else source


def _levels(column: Column, targets: Targets) -> Source:
    """The code; the mean targets, unless the code alone does better; and how common a level is."""
    category, whole = (learn_category(column, _MOST_CODES, fewest)[0] for fewest in (None, 1))
    assert isinstance(category, CategoryTransform)
    assert isinstance(whole, CategoryTransform)
    common, places = len(category.levels), whole.places(column)
    is_rare = (places >= common) & (places < len(whole.levels))
    if _are_alike(places[is_rare], targets.Y[is_rare, :_MOST_MEANS]):
        category = whole
    size = category.width + 1
    places = category.places(column) % size
    values, titles, crossed = [np.arange(size, dtype=np.float64)], list[str](), {}
    is_many = whole.width > _MANY_LEVELS
    if category.width > 2 and not (is_many and targets.are_all_vectors):
        for y in targets.Y.T[:_MOST_MEANS]:
            means, own = targets.means(places, y, size)
            if is_many or not targets.are_independent:
                crossed[len(values)] = own
            values.append(means)
            titles.append(
                f"mean target {len(titles) + 1}" if len(targets.Y.T) > 1 else "mean target"
            )
    if is_many:
        counts = np.bincount(places, minlength=size)
        if category.rare:  # their pool is no level
            counts[len(category.levels)] = 0
        values.append(np.log(np.maximum(counts, COMMON_LEVEL - 1)))
        titles.append("log count")
    block = np.column_stack([crossed.get(j, each[places]) for j, each in enumerate(values)])
    transform = LevelTransform(column.name, category, common, tuple(titles), tuple(values))
    return Source([transform], block, bool(crossed))


def _are_alike(places: Array, Y: Array) -> bool:
    """Whether rows that share a place have clearly more alike targets than others have.

    The test is of the sum of y[i] y[k] over such pairs, beside its standard error.
    """
    for y in (Y - Y.mean(axis=0)).T if len(Y) else ():
        total, variance = (
            (np.square(np.bincount(places, v)).sum() - v @ v) / 2 for v in (y, y * y)
        )
        if variance > 1e-9 and total > _RARE_Z * np.sqrt(variance):
            return True
    return False


def _with_spikes(source: Source, targets: Targets) -> Source:
    """Adds the mean target of each common value, if exact values say more than their bins do.

    Amounts that are set by a rule, such as a tariff's, are often so.
    """
    x, y = source.block[:, 0], targets.Y[:, 0]
    values, counts = np.unique(x, return_counts=True)
    if len(targets.Y.T) > 1 or not BINS < len(values) < len(x) / 4 or not (bins := bins_of(x)):
        return source
    coarse, places = bins.knots.searchsorted(x), values.searchsorted(x)
    rest = y - targets.means(coarse, y, BINS + 2)[0][coarse]
    means, crossed = targets.means(places, rest, len(values), _FEWEST_IN_A_SPIKE)
    is_kept = counts >= _FEWEST_IN_A_SPIKE
    is_kept[np.argsort(-counts, kind="stable")[_MOST_SPIKES:]] = False
    crossed *= is_kept[places]
    if not crossed @ rest > _SPIKE_Z * np.linalg.norm(crossed * rest):
        return source
    # Each value is the tip of a narrow peak, and all other numbers give 0.
    knots = values[is_kept, None] + np.diff(values[is_kept]).min(initial=1) * 1e-3 * np.r_[-1:2]
    if not (np.diff(knots.ravel()) > 0).all():
        return source
    heights, column = (means[is_kept, None] * [0, 1, 0]).ravel(), source.transforms[0].column
    spikes = WarpTransform(column, 0, knots.ravel(), (heights,), (f"{column}: mean target",))
    return Source([*source.transforms, spikes], np.column_stack([source.block, crossed]), True)


def _text_scores(text: TextTransform, column: Column, targets: Targets) -> Source:
    X, Y, folds = text.apply(column), targets.Y, targets.folds % _TEXT_FOLDS

    def weights(rows: Array) -> Array:
        if not rows.any():
            return np.zeros((Y.shape[1], X.shape[1]))
        ridge = fit_once(Ridge(tol=1e-4), X[rows], Y[rows], targets.weights[rows])
        return np.asarray(ridge.coef_.reshape(Y.shape[1], -1), np.float64)

    block = np.zeros(Y.shape)
    for fold in np.unique(folds):
        block[folds == fold] = X[folds == fold] @ weights(folds != fold).T
    return Source([TextScoreTransform(column.name, text, tuple(weights(folds >= 0)))], block, True)
