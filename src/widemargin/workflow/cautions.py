"""Signs in the training rows that a score may mislead."""

import numpy as np

from widemargin.compute.memory import Array
from widemargin.tables.cells import counted, listed, quoted
from widemargin.tables.columns import Table
from widemargin.tables.dataset import Inputs

_UNEVEN = 10  # times the rows of the rarest class
_ROWS_EXAMINED, _FEWEST_ROWS = 5000, 40
_LEFT_UNEXPLAINED = 0.01  # of the target's variation, below which one column is suspect
_FEWEST_CHANGES = 20  # of class by chance, without which an orderly column may be luck


def imbalance(classes: Array, codes: Array) -> str | None:
    sizes = np.bincount(codes)
    if sizes.max() < _UNEVEN * sizes.min():
        return None
    rare, common = (quoted(classes[place]) for place in (sizes.argmin(), sizes.argmax()))
    return (
        f"The classes are uneven: {rare} has {counted(int(sizes.min()), 'row')} and {common} has "
        f"{sizes.max():,}, so accuracy flatters. See each class's recall. "
        "--class-weight balanced finds more of the rare rows, with more false alarms."
    )


def nothing_learnt(score: float, trivial: float) -> str | None:
    if score > max(trivial, 0):
        return None
    return (
        "The model is no better than the baseline in the folds, so it has learnt little or nothing."
    )


def leaks(inputs: Inputs, used: list[str], y: Array, *, are_classes: bool) -> str | None:
    """Names the columns that give the target away, each on its own.

    Sorted by such a column, a row has nearly the target of its neighbour.
    """
    if not isinstance(inputs, Table) or len(used) < 2 or len(y) < _FEWEST_ROWS:
        return None
    rows = np.random.default_rng(0).permutation(len(y))[:_ROWS_EXAMINED]
    y = y[rows]

    def roughness(ordered: Array) -> float:
        steps = np.diff(ordered)
        if are_classes:  # each class must begin somewhere
            return float(np.count_nonzero(steps) - len(np.unique(ordered)) + 1)
        return float(np.square(steps).sum())

    by_chance = roughness(y)
    if by_chance < _FEWEST_CHANGES if are_classes else by_chance == 0:
        return None
    suspects = [
        name
        for name in used
        if inputs[name].kind != "text"
        and roughness(y[np.argsort(inputs[name].values[rows], kind="stable")])
        <= _LEFT_UNEXPLAINED * by_chance
    ]
    if not suspects:
        return None
    which = "Column {}" if len(suspects) == 1 else "Each of the columns {}"
    return (
        f"{which.format(listed(suspects))} tells the target almost perfectly on its own. If it "
        f"leaks the answer, and will not be known in time, pass --ignore {quoted(suspects[0])}."
    )
