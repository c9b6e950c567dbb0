"""Signs in the training rows that a score may mislead."""

import numpy as np
from scipy.special import gammaln

from widemargin.evaluation.splitters import Splitter
from widemargin.native.memory import Array
from widemargin.selection.out_of_fold import OutOfFold
from widemargin.tables.cells.text import counted, listed, quoted
from widemargin.tables.dataset import Inputs
from widemargin.tables.parsing.columns import Column, Table

_UNEVEN = 10  # times the rows of the rarest class
_ROWS_EXAMINED, _ROWS_FOR_FLAGS, _FEWEST_ROWS = 5000, 20_000, 40
_MUCH_OF_A_CLASS = 0.1  # share of its rows that a suspect flag marks
_MINORITY = 0.4  # share of the rows; honest columns often make a larger class certain
_LEFT_UNEXPLAINED = 0.01  # of the target's variation, below which one column is suspect
_ODDS_AGAINST_LUCK = 1e5  # that any column puts the target in order by chance


def imbalance(classes: Array, sizes: Array) -> str | None:
    if sizes.max() < _UNEVEN * sizes.min():
        return None
    rare, common = (quoted(classes[place]) for place in (sizes.argmin(), sizes.argmax()))
    return (
        f"The classes are uneven: {rare} has {counted(int(sizes.min()), 'row')} and {common} has "
        f"{sizes.max():,}, so accuracy flatters. See each class's recall. "
        "--class-weight balanced finds more of the rare rows, with more false alarms."
    )


def nothing_learnt(record: OutOfFold, trivial: OutOfFold) -> str | None:
    if record.loss < trivial.loss and (record.metric.name != "r2" or record.score > 0):
        return None
    return (
        "The model is no better than the baseline in the folds, so it has learnt little or nothing."
    )


def leaks(inputs: Inputs, used: list[str], y: Array, *, are_classes: bool) -> str | None:
    """Names the columns that give the target away, each on its own.

    Sorted by such a column, a row has nearly the target of its neighbour. Or else the column is
    a flag, or is mostly empty or zero, and whenever it is set the class is certain.
    """
    if not isinstance(inputs, Table) or len(used) < 2 or len(y) < _FEWEST_ROWS:
        return None
    random = np.random.default_rng(0)
    order = (
        Splitter(y).shuffled() if are_classes else random.permutation(len(y))
    )  # rare classes come first
    flagged = order[:_ROWS_FOR_FLAGS]
    classes, rows = y[flagged], random.permutation(order[:_ROWS_EXAMINED])
    y = y[rows]
    _, codes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    log_orders = gammaln(len(y) + 1) - gammaln(sizes + 1).sum()
    if log_orders - are_classes * gammaln(len(sizes) + 1) < np.log(_ODDS_AGAINST_LUCK * len(used)):
        return None

    def roughness(ordered: Array) -> float:
        steps = np.diff(ordered)
        return float(np.count_nonzero(steps) if are_classes else np.square(steps).sum())

    def allowance(values: Array, least: float) -> float:
        return least + _LEFT_UNEXPLAINED * (roughness(values) - least)

    # A skewed target is rough even in its own order, so its ranks are judged too.
    ranks = (np.cumsum(sizes) - sizes / 2)[codes]
    views = [(ranks, allowance(ranks, roughness(np.sort(ranks))))]
    if not are_classes:
        views.append((y, allowance(y, 0)))

    def tells(name: str) -> bool:
        by_column = np.argsort(inputs[name].values[rows], kind="stable")
        return any(roughness(values[by_column]) <= allowed for values, allowed in views)

    suspects = [name for name in used if inputs[name].kind != "text" and tells(name)]
    others = [name for name in used if are_classes and name not in suspects]
    flags = [name for name in others if _settles(inputs[name].take(flagged), classes, len(used))]
    findings = [
        f"{'Column' if len(names) == 1 else 'Each of the columns'} {listed(names)} {finding}."
        for names, finding in (
            (suspects, "tells the target almost perfectly on its own"),
            (flags, "tells the target on its own wherever it is set: those rows have one class"),
        )
        if names
    ]
    if not findings:
        return None
    return (
        f"{' '.join(findings)} If it leaks the answer, and will not be known in time, pass "
        f"--ignore {quoted([*suspects, *flags][0])}."
    )


def _settles(column: Column, y: Array, columns: int) -> bool:
    """Whether the rows that lack the column's usual value are much of one class, and no other."""
    values = np.where(column.gaps, -np.inf, column.values.astype(np.float64))
    usual = np.partition(values, len(y) // 2)[len(y) // 2]  # if any value has half of the rows
    counts, sizes = np.bincount(y[values != usual], minlength=1), np.bincount(y)
    found, size = counts.max(), sizes[counts.argmax()]
    return bool(
        found >= (1 - _LEFT_UNEXPLAINED) * counts.sum()
        and found >= _MUCH_OF_A_CLASS * size
        and size <= _MINORITY * len(y)
        and found * np.log(len(y) / size) > np.log(_ODDS_AGAINST_LUCK * columns)
    )
