"""From a classifier's y and class_weight to numbered, weighted classes."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from widemargin.compute.memory import Array
from widemargin.estimators.validation import NOT_NEGATIVE, check_finite

MOST_CLASSES = 1000  # half a million pairs


class Labels(NamedTuple):
    """A class without weight is left out, as if it had no rows."""

    classes: Array
    multipliers: Array  # of each class's weight
    totals: Array  # each class's weight before that
    codes: Array  # each row's place among the classes; any place for a row without weight
    weights: Array  # of each row, with its class's multiplier

    @classmethod
    def of(cls, y: Array, weights: Array, class_weight: Any) -> "Labels":
        classes, codes = encode(y)
        totals = np.bincount(codes, weights)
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
        weights = weights if class_weight is None else weights * multipliers[codes]
        codes = codes if present.all() else np.maximum(np.cumsum(present) - 1, 0)[codes]
        return cls(classes[present], multipliers[present], totals[present], codes, weights)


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
