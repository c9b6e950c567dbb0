"""A kernel SVM of low rank, in the place of an exact one that could not take every row."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from widemargin.base.warning import catch_warnings
from widemargin.estimators.low_rank.nystroem import NystroemSVC, NystroemSVR
from widemargin.estimators.tuning.data import Fold
from widemargin.selection.contenders import Contender
from widemargin.selection.out_of_fold import OutOfFold, fitted_to
from widemargin.selection.plan import WIDTHS
from widemargin.selection.request import Request
from widemargin.selection.samples import Sample

TESTED_ROWS = 20_000  # on which the widths are compared
_CARRIED = "kernel", "C", "gamma", "degree", "coef0", "epsilon", "cache_size", "n_jobs"
_STEP = 4  # of gamma and C
_CLEAR_LEAD = 2  # standard errors
# Of the exact SVM's loss. So much is given up for a model that learns from far more rows than its
# trial did, and that is many times smaller and quicker.
_SMALL_LEAD = 0.05


def entry_like(exact: Contender, landmarks: int, request: Request) -> Contender:
    """The same objective on fewer functions, so the tuned parameters keep their meaning.

    C is not shrunk for the further rows: that would forbid the finer boundary that they can show.
    The search's sigmoids and errors are the exact model's, and stay behind.
    """
    tuned = exact.estimator.get_params()
    settings = {name: tuned[name] for name in _CARRIED if name in tuned}
    if "tol" in request.parameters:
        settings["tol"] = request.parameters["tol"]
    make = NystroemSVR if "epsilon" in tuned else NystroemSVC
    return replace(
        exact, estimator=make(n_components=landmarks, **settings), trial=None, sigmoids=None
    )


def tune_width(
    entry: Contender, sample: Sample, rows: int, request: Request, deadline: float
) -> None:
    """Try wider kernels on the sample's first `rows`, and take the middle of the good ones.

    The exact SVM's gamma suits a bump at each support vector. The landmarks lie much further
    apart, and bumps that narrow leave holes between them, while very wide ones are too stiff.
    Both faults show only with more rows than these, so the middle is safer than the best. A wider
    kernel needs larger coefficients for the same boundary, so C rises as gamma falls.
    """
    fold = Fold(*np.split(np.arange(len(sample)), [min(rows, 2 * len(sample) // 3)]))
    candidate, tested = entry.estimator, sample.X[fold.test]
    good: list[tuple[OutOfFold, Any]] = []
    for _ in range(WIDTHS):
        with catch_warnings(action="ignore"):  # the last fit speaks for itself
            fitted = fitted_to(candidate, sample, fold.train, deadline)
        trial = OutOfFold.of(sample, [fold], fitted.predict(tested))
        if any(other.clearly_beats(trial, _CLEAR_LEAD) for other, _ in good):
            return
        good = [each for each in good if not trial.clearly_beats(each[0], _CLEAR_LEAD)]
        good.append((trial, candidate))
        middle = good[(len(good) - 1) // 2 : len(good) // 2 + 1]
        entry.estimator = max(middle, key=lambda each: each[0].score)[1]
        C = candidate.C if "C" in request.parameters else _STEP * candidate.C
        gamma = fitted._kernel.parameters["gamma"] / _STEP
        candidate = clone(candidate).set_params(gamma=gamma, C=C)


def is_close(score: float, leader: float) -> bool:
    return leader - score <= _SMALL_LEAD * (1 - leader)


class Duel(NamedTuple):
    """How trials of the two SVMs did on the held-out rows. This is a summary's "low_rank"."""

    chosen: bool
    score: float
    exact_score: float
    exact_rows: int
    landmarks: int
    exact_timed_out: bool

    @classmethod
    def of(cls, low_rank: OutOfFold, exact: OutOfFold, **facts: Any) -> Self:
        is_small = is_close(low_rank.score, exact.score)
        chosen = is_small or not exact.clearly_beats(low_rank, _CLEAR_LEAD)
        return cls(chosen, low_rank.score, exact.score, **facts)

    def verdict(self, limit: float) -> str:
        why = f"An exact SVM of every row would overrun --time-limit {limit:g} or memory"
        ours = f"low-rank (Nystroem) SVM on {self.landmarks:,} landmarks"
        scores = (
            f"On the held-out rows its trial scored {self.score:.4f}, and an exact SVM of "
            f"{self.exact_rows:,} rows scored {self.exact_score:.4f}"
            f"{' when the clock stopped it' * self.exact_timed_out}."
        )
        if self.chosen:
            return f"{why}, so this is a {ours}. {scores}"
        return f"{why}. A {ours} could take more rows, but it was clearly worse. {scores}"
