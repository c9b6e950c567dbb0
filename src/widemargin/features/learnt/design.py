"""From a table to what a kernel is learnt on, and from the learnt kernel to a model's features."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from widemargin.features.categories import COMMON_LEVEL
from widemargin.features.features import Features
from widemargin.features.learnt.levels import LevelTransform
from widemargin.features.learnt.sources import Source, Targets, source_of
from widemargin.features.learnt.warps import WarpTransform
from widemargin.kernels.kernel import Kernel
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix
from widemargin.solvers.kernel_learning.bins import BINS, Bins, bins_of
from widemargin.solvers.kernel_learning.parameters import POWERS, TERMS, WarpedKernel
from widemargin.tables.parsing.columns import Table

_ROWS_TO_WEIGH_BY = 2000
_MARGIN = 0.5  # of a feature's range


class CrossFitted(NamedTuple):
    """The values that some features have in the rows that those features learnt from."""

    numbers: Array  # of those rows, rising
    features: Array
    values: Array

    def put(self, X: Matrix, numbers: Array) -> Matrix:
        """Into the features of the rows with these numbers, wherever they are among its own."""
        if len(self.features):
            places = np.minimum(self.numbers.searchsorted(numbers), len(self.numbers) - 1)
            rows = np.flatnonzero(self.numbers[places] == numbers)
            X[np.ix_(rows, self.features)] = self.values[places[rows]]
        return X

    def renumbered(self, numbers: Array) -> "CrossFitted":
        """With `numbers[k]`, which rise, in place of each number k."""
        return self._replace(numbers=numbers[self.numbers])


class Warped(NamedTuple):
    features: Features
    kernel: Kernel  # of those features
    crossed: CrossFitted
    weights: dict[str, dict[str, float]]  # each column's share of each term; they add up to 1


class _Input(NamedTuple):
    source: int
    feature: int  # among the source's
    bins: Bins | None  # None for a code


class KernelDesign:
    """`positions` and `first_lengths` are for the learner, and have only the rows of the `pool`."""

    def __init__(
        self, table: Table, numbers: Array, usual: Features, targets: Targets, pool: Array
    ) -> None:
        """`usual` has the features that other models would have. `numbers` tell the rows apart."""
        self._usual, self._numbers = usual, numbers
        self._sources: list[Source] = []
        binned, codes, positions = [], [], {}
        fewest = min(COMMON_LEVEL, 1 + len(pool) // 10)
        for place, (transform, _) in enumerate(usual.firsts):
            source = source_of(transform, table[transform.column], targets)
            for feature, x in enumerate(source.block[pool].T):
                if source.has_code and feature == 0:
                    codes.append(_Input(place, feature, None))
                    positions[place, feature] = x.astype(np.float32)
                elif bins := bins_of(x, fewest):
                    binned.append(_Input(place, feature, bins))
                    positions[place, feature] = bins.positions(x).astype(np.float32)
            self._sources.append(
                source if source.is_crossed else source._replace(block=np.empty(0))
            )
        self._inputs = binned + codes
        if not self._inputs:
            raise ValueError("No column varies in enough rows for a kernel to be learnt.")
        self.positions = np.array([positions[each.source, each.feature] for each in self._inputs])
        lengths = [each.bins.lengths for each in binned if each.bins]
        self.first_lengths = np.reshape(lengths, (-1, 2, BINS))

    def warped(self, learnt: WarpedKernel, *, extrapolates: bool) -> Warped:
        """Each term takes a number from a warp of its own, and a flag or a code as it is."""
        transforms: list[Any] = []
        scales, codes, crossed, blocks = list[Array](), list[int](), list[int](), list[Array]()
        for place, source in enumerate(self._sources):
            own, start = list(source.transforms), len(scales)
            names = [name for transform in own for name in transform.feature_names()]
            scales += [np.zeros(len(TERMS)) for _ in names]
            for j, (_, feature, bins) in (
                e for e in enumerate(self._inputs) if e[1].source == place
            ):
                if bins is None:
                    scales[start + feature] = learnt.distances[:, j - learnt.numbers]
                    codes.append(start + feature)
                elif len(bins.knots) == 2 and np.array_equal(bins.knots, [0, 1]):
                    scales[start + feature] = learnt.lengths[:, j, 0]
                elif len(used := np.flatnonzero(learnt.lengths[:, j].any(axis=1))):
                    lengths, name = learnt.lengths[:, j, : len(bins.knots) - 1], names[feature]
                    titles = tuple(f"{name}: {TERMS[t].title} warp" for t in used)
                    knots, heights = _warps(bins.knots, lengths, extrapolates)
                    own.append(
                        WarpTransform(own[0].column, feature, knots, (*heights[used],), titles)
                    )
                    scales += list(np.eye(len(TERMS))[used])
            transforms += own
            if source.is_crossed:
                warps = [warp.after(source.block) for warp in own[len(source.transforms) :]]  # type: ignore[attr-defined]
                blocks += [source.block, *warps]
                crossed += range(start, len(scales))
        is_code = np.isin(np.arange(len(scales)), codes) if codes else None
        terms = tuple(
            term.kind(weight=float(amplitude), scales=own_scales.copy(), codes=is_code)
            for term, amplitude, own_scales in zip(
                TERMS, learnt.amplitudes, np.transpose(scales), strict=True
            )
            if own_scales.any()
        )
        order = np.argsort(self._numbers, kind="stable")
        values = np.hstack(blocks)[order] if blocks else np.empty(0)
        return Warped(
            replace(self._usual, transforms=tuple(transforms)),
            Kernel(terms),
            CrossFitted(self._numbers[order], np.array(crossed, np.intp), values),
            self._weights(learnt),
        )

    def _weights(self, learnt: WarpedKernel) -> dict[str, dict[str, float]]:
        rows = np.random.default_rng(0).permutation(self.positions.shape[1])[:_ROWS_TO_WEIGH_BY]
        effects, shares = (
            learnt.effects(self.positions[:, rows]),
            np.zeros((len(self._sources), len(TERMS))),
        )
        np.add.at(shares, [each.source for each in self._inputs], effects.T / (effects.sum() or 1))
        titles = [term.title for term in TERMS]
        return {
            column: dict(zip(titles, row, strict=True))
            for column, row in zip(self._usual.columns, shares.round(6).tolist(), strict=True)
        }


def _warps(knots: Array, lengths: Array, extrapolates: bool) -> tuple[Array, Array]:
    """The knots, and each term's heights there.

    One more bin at each end lets the RBF term carry a trend on. The others could only fade there.
    """
    if extrapolates:
        margin = _MARGIN * np.ptp(knots)
        ends = (lengths / np.diff(knots))[:, [0, -1]] * margin * (POWERS == 2)
        knots = np.r_[knots[0] - margin, knots, knots[-1] + margin]
        lengths = np.column_stack([ends[:, 0], lengths, ends[:, 1]])
    return knots, np.pad(lengths, [(0, 0), (1, 0)]).cumsum(axis=1)


def without_unused_levels(features: Features, vectors: Matrix) -> Features:
    """Without the names of the rare levels that none of these vectors has."""
    transforms = tuple(
        each.without_unused_levels(vectors[:, span.start])
        if isinstance(each, LevelTransform)
        else each
        for each, span in zip(features.transforms, features.spans, strict=True)
    )
    return replace(features, transforms=transforms)
