"""Settles the number of vectors: as asked, or the fewest that keep within a disagreement."""

import math

from widemargin.base.progress import Meter
from widemargin.estimators.compression.reduction import (
    MOST_VECTORS,
    LinearReduction,
    ReducedModel,
    Reduction,
)
from widemargin.estimators.compression.report import Comparison
from widemargin.predictors.predictor import Predictor

_CAUTION = 1.5  # standard errors by which the validation rows must clear the limit
_TRIAL_EFFORT = 0.4
_GROWTH, _CLOSE_ENOUGH = 3, 1.15  # ratios of sizes
_ROWS_PER_DISAGREEMENT, _MOST_VALIDATED = 5, 10_000


def validation_size(limit: float | None) -> int:
    """Enough rows that a model at the limit would show several disagreements."""
    if limit is None:
        return 0
    return math.ceil(_ROWS_PER_DISAGREEMENT / max(limit, _ROWS_PER_DISAGREEMENT / _MOST_VALIDATED))


def of_size(reduction: Reduction | LinearReduction, count: int, meter: Meter) -> ReducedModel:
    if count >= reduction.exact_count:
        return reduction.exact()
    return reduction.reduce(count, 1.0, meter)


def fewest(
    reduction: Reduction | LinearReduction,
    limit: float,
    most: int | None,
    original: Predictor,
    validation: Comparison,
    test: Comparison,
    meter: Meter,
) -> ReducedModel:
    """Grows the size until it passes, and then bisects. Failing that, it gives the largest.

    The validation rows decide, with a margin, so that the test rows seldom have a say and their
    figure stays a fair estimate.
    """
    most = most or reduction.exact_count
    largest = min(most, reduction.exact_count - 1, MOST_VECTORS)
    failed, passed, best = 0, largest + 1, None
    while failed + 1 < passed and (best is None or passed > _CLOSE_ENOUGH * failed):
        if best is None:
            count = min(max(_GROWTH * failed, 2), largest)
        else:
            count = max(round(math.sqrt(failed * passed)), failed + 1)
        terms = reduction.reduce(count, _TRIAL_EFFORT, meter.part(0.08))
        small = terms.like(original)
        found, error = validation.disagreement(small)
        if found + _CAUTION * error <= limit and test.disagreement(small)[0] <= limit:
            passed, best = count, terms
        else:
            failed = count
    return of_size(reduction, most, meter.part(0.2)) if best is None else best
