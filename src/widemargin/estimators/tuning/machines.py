"""All the machines of one kernel: each class pair, in some folds, at some values of C."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from widemargin.backends.cpu.cache import comes_on_demand
from widemargin.backends.gram import Gram
from widemargin.backends.precision import Grams
from widemargin.base.progress import Meter
from widemargin.estimators.svm.formulations import range_unit, signed_box
from widemargin.estimators.svm.pairs import Pairs
from widemargin.native.memory import Array
from widemargin.native.threads import single_threaded_blas
from widemargin.solvers.dual.path import TOO_SLOW, WHOLE, follow
from widemargin.solvers.dual.problem import DualProblem
from widemargin.solvers.dual.solver import Settings

_BLOCK_ENTRIES = 1 << 19  # of the scores, and of the kernel values, held at a time


class HeldOut(NamedTuple):
    """What one fold says of its test rows, for each C."""

    values: Array  # C x slot x row
    responses: list[list[Array]]  # in blocks of rows


class Machines:
    """Solutions on the distinct rows, which for a classifier are in order of class.

    `beta` and `values` are indexed by fold, C, slot and row, where a slot is a row of
    `dual_coef_`. So `values` has each row's decision values in the pairs of its own class.
    """

    def __init__(
        self, grams: Grams, targets: Array, pairs: Pairs | None, weights: Array, Cs: Array
    ) -> None:
        self._grams, self._targets, self._pairs = grams, targets, pairs
        self._weights, self._Cs = weights, Cs
        self._count = 1 if pairs is None else len(pairs.all)
        slots = 1 if pairs is None else len(pairs.sizes) - 1
        self.beta, self.values = np.zeros((2, len(weights), len(Cs), slots, len(targets)))
        self._intercepts = np.zeros((len(weights), len(Cs), self._count))
        self._endings = np.zeros((len(weights), len(Cs), self._count), np.int8)
        self._first_exact = np.full((len(weights), self._count), len(Cs))
        self._ends = [len(Cs)]  # where any task has given up, which spares the others the trouble

    @property
    def endings(self) -> Array:
        """The worst ending at each C."""
        return np.asarray(self._endings.max(axis=(0, 2)))

    def solve(
        self, epsilon: float, settings: Settings, threads: int, meter: Meter, *, alone: bool
    ) -> None:
        """Unless these machines run `alone`, those of other kernels keep the threads busy."""
        folds, size = len(self._weights), len(self._targets)
        settings = replace(settings, cache_bytes=settings.cache_bytes // threads)
        # Folds that stay together share a written-out matrix, or a cache.
        apart = threads > 1 and self._count < threads and size > WHOLE
        apart &= alone or not comes_on_demand(self._grams.fast, size, settings.cache_bytes)
        groups = [slice(k, k + 1) for k in range(folds)] if apart else [slice(0, folds)]
        tasks = list(itertools.product(range(self._count), groups))

        def work(task: tuple[int, slice]) -> None:
            self._solve(*task, epsilon, settings)
            meter.advance(1 / len(tasks))

        self._grams.fast.team.each(work, tasks, threads)

    def _solve(self, machine: int, folds: slice, epsilon: float, settings: Settings) -> None:
        if (end := min(self._ends)) == 0:
            return
        if self._pairs is None:
            rows, unit = np.arange(len(self._targets)), range_unit(self._targets)
            ones, places = np.ones(len(rows)), [((0, slice(None)), slice(None))]
            problem = DualProblem(self._targets, -ones, ones, epsilon=epsilon, unit=lambda _: unit)
        else:
            rows, signs, places = self._pairs.layout(self._pairs.all[machine])
            problem = DualProblem(signs, *signed_box(signs, np.ones(len(rows))))
        shares, grams = self._weights[folds].take(rows, axis=1), self._grams.restrict(rows)
        paths = follow(problem, shares, self._Cs[:end], grams, settings)
        for (slot, members), part in places:
            self.beta[folds, :end, slot, members] = paths.beta[..., part]
            self.values[folds, :end, slot, members] = paths.values[..., part]
        self._intercepts[folds, :end, machine] = paths.levels
        self._endings[folds, :end, machine] = paths.endings
        self._first_exact[folds, machine] = paths.first_exact
        if (lost := paths.endings.max(axis=0) >= TOO_SLOW).any():
            self._ends.append(int(lost.argmax()))

    def held_out(
        self, tested: list[Array], reduce: Callable[[Array], Array], threads: int, *, by_vote: bool
    ) -> list[HeldOut]:
        """Each fold's results on its rows, keeping only what `reduce` makes of their scores.

        If that is the class that wins `by_vote`, a row that wins every pair of its own class
        needs no other scores.
        """
        found = [
            HeldOut(self.values[fold][..., rows], [[] for _ in self._Cs])
            for fold, rows in enumerate(tested)
        ]

        def work(fold: int) -> None:
            rows, (values, responses) = tested[fold], found[fold]
            is_open = np.ones(len(rows), bool)
            if by_vote and self._count > 1:
                signs = np.where(np.arange(values.shape[1])[:, None] < self._targets[rows], -1, 1)
                is_open[:] = ~(signs * values[: min(self._ends)] > 0).all(axis=(0, 1))
            for place, scores in self._scores(fold, rows[is_open]):
                responses[place].append(reduce(scores))
            if not is_open.all():
                for blocks in responses[: min(self._ends)]:
                    winners = self._targets[rows]
                    winners[is_open] = np.concatenate([winners[:0], *blocks])
                    blocks[:] = [winners]

        self._grams.fast.team.each(work, range(len(found)), threads if self._count > 1 else 1)
        return found

    def _scores(self, fold: int, rows: Array) -> Iterator[tuple[int, Array]]:
        """A fold's scores as its fitted model would give them: blocks of rows, by place in C."""
        end = min(self._ends)
        if self._count == 1:  # with two classes, a positive score means the second
            sign = 1 if self._pairs is None else -1
            yield from enumerate(sign * self.values[fold, :end, 0][:, rows, None])
            return
        switch = min(int(self._first_exact[fold].min()), end)
        for gram, places in (
            (self._grams.fast, range(switch)),
            (self._grams.exact, range(switch, end)),
        ):
            if places:
                for block in self._all_pairs(gram, fold, slice(places.start, places.stop), rows):
                    yield from zip(places, block, strict=True)

    def _all_pairs(self, gram: Gram, fold: int, Cs: slice, rows: Array) -> Iterator[Array]:
        """A pair's gradient knows only its own two classes, so the others need a product."""
        assert self._pairs is not None
        beta, edges = self.beta[fold, Cs], self._pairs.edges
        support = np.flatnonzero(beta.any(axis=(0, 1)))
        cuts, (count, slots, _) = support.searchsorted(edges), beta.shape
        coefficients = beta[..., support].reshape(count * slots, -1)
        step = max(1, _BLOCK_ENTRIES // max(count * slots * (slots + 1), np.diff(cuts).max()))
        a, b = np.array(self._pairs.all).T
        for first in range(0, len(rows), step):
            block = rows[first : first + step]
            sums = np.zeros((slots + 1, count * slots, len(block)))
            with single_threaded_blas():
                for label, (start, stop) in enumerate(itertools.pairwise(cuts)):
                    gram.team.checkpoint()
                    if stop > start:
                        tile = gram._buffer("held out", stop - start, len(block))
                        gram.tile(support[start:stop], block, tile)
                        sums[label] = coefficients[:, start:stop] @ tile[:, : len(block)]
            sums = sums.reshape(slots + 1, count, slots, len(block))
            scores = (sums[a, :, b - 1] + sums[b, :, a]).transpose(1, 2, 0)
            yield np.add(scores, self._intercepts[fold, Cs, None], order="C")
