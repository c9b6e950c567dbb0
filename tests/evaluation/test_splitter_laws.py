"""What every split must satisfy, on seeded tables of many sizes and shapes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from widemargin.evaluation.splitters import FOLDS, Splitter

SEEDS = range(40)
KINDS = pytest.mark.parametrize("by", ["", "groups", "times", "groups times"])


def drawn(seed, by=""):
    random = np.random.default_rng(seed)
    rows, classes = int(random.integers(200, 900)), int(random.integers(1, 5))
    strata = random.choice(classes, rows, p=random.dirichlet(np.full(classes, 20)))
    groups = 3 * random.integers(random.integers(20, 100), size=rows) if "groups" in by else None
    times = 1.0 * random.integers(random.integers(20, 2000), size=rows) if "times" in by else None
    return Splitter(strata, groups, times)


@KINDS
def test_nothing_that_is_tested_is_learnt_from(by):
    for splitter in (drawn(seed, by) for seed in SEEDS):
        folds = splitter.folds()
        assert len(folds) >= FOLDS - 1
        for train, test in [splitter.holdout(), *folds]:
            assert len(test) > 0
            assert len(np.union1d(train, test)) == len(train) + len(test)
            assert set(splitter.strata[train]) == set(splitter.strata)
            if "groups" in by:
                assert not set(splitter.groups[train]) & set(splitter.groups[test])
            if "times" in by:
                assert splitter.times[train].max() < splitter.times[test].min()


@KINDS
def test_no_row_is_tested_twice_and_only_time_leaves_any_out(by):
    for splitter in (drawn(seed, by) for seed in SEEDS):
        tested = np.concatenate([fold.test for fold in splitter.folds()])
        assert len(set(tested)) == len(tested)
        # The only group that counts as its class is never tested either.
        assert len(tested) >= {"": 1, "groups": 0.8}.get(by, 0.1) * len(splitter)


def test_each_test_set_has_a_fifth_of_each_class():
    for splitter in map(drawn, SEEDS):
        sizes = np.bincount(splitter.strata)
        for train, test in [splitter.holdout(), *splitter.folds()]:
            assert np.abs(np.bincount(splitter.strata[test]) - sizes / FOLDS).max() < 1
            assert len(train) + len(test) == len(splitter)


def test_any_start_of_the_shuffled_rows_has_the_classes_in_proportion():
    for splitter in map(drawn, SEEDS):
        order, shares = splitter.shuffled(), np.bincount(splitter.strata) / len(splitter)
        assert_array_equal(np.sort(order), np.arange(len(splitter)))
        assert set(splitter.strata[order[: len(shares)]]) == set(splitter.strata)
        for size in 120, 190:
            counts = np.bincount(splitter.strata[order[:size]])
            assert np.abs(counts - size * shares).max() < 2


@KINDS
def test_the_same_rows_are_split_the_same_way(by):
    first, second = ([drawn(0, by).holdout(), *drawn(0, by).folds()] for _ in range(2))
    np.testing.assert_equal(first, second)


def test_the_only_row_of_a_class_is_always_learnt_from():
    splitter = Splitter(np.append(np.arange(99) % 2, 2))
    assert all(99 in train for train, _ in [splitter.holdout(), *splitter.folds()])


@pytest.mark.parametrize(("rows", "held"), [(24, 0), (25, 5), (120_000, 10_000)])
def test_how_many_rows_are_held_out(rows, held):
    train, test = Splitter(np.zeros(rows, int)).holdout()
    assert (len(train), len(test)) == (rows - held, held)


def test_blocks_keep_a_group_or_a_stretch_of_time_together():
    for seed in SEEDS:
        grouped, timed = drawn(seed, "groups"), drawn(seed, "times")
        pairs = set(zip(grouped.groups, grouped.blocks(), strict=True))
        assert len(pairs) == len(set(grouped.groups))
        assert (np.diff(timed.blocks()[timed.times.argsort()]) >= 0).all()
        assert min(len(set(each.blocks())) for each in (grouped, timed)) >= 5
