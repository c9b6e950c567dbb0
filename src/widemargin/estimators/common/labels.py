"""From a classifier's y and class_weight to numbered, weighted classes."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from widemargin.base.partitioned import each, kept, total
from widemargin.base.validation import check_finite
from widemargin.estimators.common.rules import NOT_NEGATIVE
from widemargin.native.memory import Array

MOST_CLASSES = 1000  # half a million pairs


class Tally(NamedTuple):
    """Sorted classes, and the weight of each."""

    classes: Array
    totals: Array

    @classmethod
    def of(cls, encoded: tuple[Array, Array], weights: Array) -> "Tally":
        return cls(encoded[0], np.bincount(encoded[1], weights))

    def joined(self, other: "Tally") -> "Tally":
        classes, totals = map(np.concatenate, zip(self, other, strict=True))
        return Tally.of(encode(classes), totals)


def tally_of(y: Array, weights: Array) -> Tally:
    tally: Tally = total(Tally.of, each(encode, y), weights, combine=Tally.joined)
    return tally


class Labels(NamedTuple):
    """A class without weight is left out, as if it had no rows."""

    classes: Array
    multipliers: Array  # of each class's weight
    totals: Array  # each class's weight before that
    codes: Array  # each row's place among the classes; any place for a row without weight
    weights: Array  # of each row, with its class's multiplier

    @classmethod
    def of(
        cls, y: Array, weights: Array, class_weight: Any, whole: Tally | None = None
    ) -> "Labels":
        """If these are only some of the rows, `whole` is the tally of them all."""
        encoded = kept(each(encode, y))
        classes, totals = whole or total(Tally.of, encoded, weights, combine=Tally.joined)
        multipliers = class_multipliers(class_weight, classes, totals)
        present = totals * multipliers > 0
        count = int(present.sum())
        if count < 2:
            among = "" if present.all() else " with any weight"
            named = f"1 class{among} ({classes[present][0]})" if count else f"no class{among}"
            raise ValueError(f"Classification needs at least 2 classes, but y has {named}.")
        if count > MOST_CLASSES:
            raise ValueError(
                f"y has {count} classes, and the limit is {MOST_CLASSES}. If y is a quantity, "
                "use regression."
            )
        if class_weight is not None:
            weights = weights * each(_looked_up, multipliers, classes, encoded)
        codes = each(_looked_up, np.maximum(np.cumsum(present) - 1, 0), classes, encoded)
        return cls(classes[present], multipliers[present], totals[present], codes, weights)


def _looked_up(table: Array, classes: Array, encoded: tuple[Array, Array]) -> Array:
    """Each row's entry in a table of all the classes, of which its block may have only some."""
    return np.asarray(table[classes.searchsorted(encoded[0])][encoded[1]])


def signs_of(codes: Array, positive: int) -> Array:
    return np.where(codes == positive, 1.0, -1.0)


def encode(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them."""
    if y.dtype.kind == "f":
        check_finite(y, "y")
    if y.dtype.kind == "O":
        for row, label in enumerate(y):
            if type(label) is not type(y[0]) and isinstance(label, str) != isinstance(y[0], str):
                raise ValueError(
                    f"Input y has a missing label or mixes text with numbers: {y[0]!r} at row 0 "
                    f"and {label!r} at row {row}."
                )
    if y.dtype.kind not in "biuU":
        check_classification_targets(y)
    classes = np.unique(y[:: 1 + len(y) // 1000])  # a sample usually has them all
    places = (y != classes[0]).astype(np.intp) if len(classes) == 2 else classes.searchsorted(y)
    if (classes.take(places, mode="clip") == y).all():
        return classes, places
    classes = np.unique(y)
    return classes, classes.searchsorted(y)


def class_multipliers(class_weight: Any, classes: Array, totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if class_weight == "balanced":
        shares = np.count_nonzero(totals) * totals / totals.sum()
        return np.asarray(np.divide(1, shares, np.zeros(len(classes)), where=totals > 0))
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a rare class. But with another class left out, this is a misspelling.
    if unknown and any(label not in class_weight for label in labels):
        raise ValueError(
            f"class_weight names {unknown[0]!r}, which is not among the classes {labels[:20]}."
        )
    for label, multiplier in class_weight.items():
        if not NOT_NEGATIVE.holds(multiplier):
            raise ValueError(
                f"class_weight is {multiplier!r} for class {label}. It must be "
                f"{NOT_NEGATIVE.wanted}."
            )
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)
