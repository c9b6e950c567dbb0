"""Tests of whether groups of rows differ, and of whether they differ in order."""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from widemargin.tables.cells.arrays import Floats
from widemargin.tables.parsing.columns import Column

BEYOND_CHANCE = 1e-4

_MOST_VALUES = 20  # of a category, that are compared


def measures(column: Column) -> Floats:
    """A matrix of numbers that stand for the column: ranks, or flags for its commonest values."""
    if column.kind == "category":
        codes, counts = np.unique(column.values, return_counts=True)
        commonest = codes[np.argsort(-counts, kind="stable")[:_MOST_VALUES]]
        return np.asarray(column.values[:, None] == commonest, np.float64)
    _, codes, counts = np.unique(column.values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts / 2)[codes, None], np.float64)


class Groups:
    """The mean of each column of X in each group. Groups are in the order of their keys."""

    def __init__(self, keys: NDArray[np.generic], X: Floats) -> None:
        _, codes, self.sizes = np.unique(keys, return_inverse=True, return_counts=True)
        X = X - X.mean(axis=0)
        X = X[:, X.std(axis=0) > 0]
        X = X / X.std(axis=0)
        sums = np.zeros((len(self.sizes), X.shape[1]))
        np.add.at(sums, codes, X)
        self.means = sums / self.sizes[:, None]
        self.explained = np.minimum(self.sizes @ self.means**2 / len(X), 1)  # share of variance

    def telling(self, chance: float = BEYOND_CHANCE) -> NDArray[np.bool_]:
        """The columns in which the groups differ, by an analysis of variance."""
        groups, rows = len(self.sizes), self.sizes.sum()
        if not 1 < groups < rows:
            return np.zeros(len(self.explained), bool)
        luck = special.betainc((rows - groups) / 2, (groups - 1) / 2, 1 - self.explained)
        return np.asarray(luck * len(luck) < chance)

    def are_in_order(self) -> bool:
        """Whether a smooth curve through the groups accounts for the way in which they differ."""
        count, means = len(self.sizes), self.means[:, self.telling()]
        if count < 4 or not means.size:
            return False
        degree = 1 if count <= 10 else 3
        counted = np.minimum(self.sizes, np.median(self.sizes))  # or two groups would decide
        weights = np.sqrt(counted)[:, None]
        curves = np.linalg.qr(weights * np.vander(np.linspace(-1, 1, count), degree + 1, True))[0]
        parts = np.square(curves.T @ (weights * means)).sum(axis=1)
        noise = np.mean(counted / self.sizes) * (1 - self.explained[self.telling()]).sum()
        smooth = parts[1:].sum()
        rough = np.square(weights * means).sum() - parts.sum() - noise * (count - degree - 1)
        share = smooth / (smooth + max(rough, 0))
        by_luck = special.betaincinv(degree / 2, (count - degree - 1) / 2, 0.98)
        return bool(share > max(by_luck, 0.5))

    def are_unrelated(self) -> bool:
        """Whether the groups differ, and neighbours do so about as much as any two."""
        means = self.means[:, self.telling()]
        steps = np.square(np.diff(means, axis=0)).mean(axis=0).sum()
        return bool(means.size and steps > 1.3 * means.var(axis=0).sum())  # 2 for a shuffle

    def overlap(self) -> bool:
        """Whether neighbours run into each other, as the rounded values of an amount do."""
        steps = np.median(np.abs(np.diff(self.means, axis=0)), axis=0)
        return bool((steps < 4 * np.sqrt(1 - self.explained)).all())
