"""A kernel SVM of low rank, in the place of an exact one that could not take every row."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from widemargin.base.progress import Meter
from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.low_rank.nystroem import ROWS_A_FEATURE, NystroemSVC, NystroemSVR
from widemargin.evaluation.splitters import Fold
from widemargin.kernels.registry import KERNELS
from widemargin.native.memory import Array
from widemargin.predictors.heads import ClassHead, Head
from widemargin.selection.candidates.candidate import Fitted
from widemargin.selection.candidates.svm import Svm
from widemargin.selection.out_of_fold import OutOfFold, fitted_to
from widemargin.selection.plan import CHECKING_FIT, FEWEST_ROWS, LAST_FIT, NEARLY_ALL, Plan

_LOW_RANK_FITS = 0.7  # share of the time limit, for all its fits together
_LANDMARKS = 2000, 1400, 1000, 700, 500, 350, 250
_SCANT_LANDMARKS = 175, 125, 90, 64  # only where nothing else takes every row in time
_ROWS_A_LANDMARK = 4  # with fewer, the exact fit is as cheap
_WORTH_LOW_RANK = 1.5  # times the rows of the exact fit
_TRIAL_ONE_IN, _TUNING_ONE_IN = 6, 3  # of the rows, and of the trial's rows
_TRIAL_ROWS_A_LANDMARK, _TUNING_ROWS_A_LANDMARK = 600, 100
_WIDTHS = 4  # the most kernels that it tries
_CARRIED = "kernel", "C", "gamma", "degree", "coef0", "epsilon", "cache_size", "n_jobs"
_STEP = 4  # of gamma and C
_CLEAR_LEAD = 2  # standard errors
# Of the exact SVM's loss. So much is given up for a model that learns from far more rows than its
# trial did, and that is many times smaller and quicker.
_SMALL_LEAD = 0.05


class LowRankSize(NamedTuple):
    landmarks: int
    rows: int
    trial_rows: int  # for the fit that is compared with the exact one

    @property
    def tuning_rows(self) -> int:
        """For each of the fits that choose the kernel's width."""
        most = min(self.trial_rows // _TUNING_ONE_IN, _TUNING_ROWS_A_LANDMARK * self.landmarks)
        return min(max(most, FEWEST_ROWS), self.trial_rows)


def size_for(
    plan: Plan, rows: int, exact_rows: int, rarest: float, *, held: bool
) -> LowRankSize | None:
    """The most landmarks with which every row is affordable; or else a few, on fewer rows.

    `rarest` is the smallest class's share of the rows. Unless the rows are `held` in memory,
    the last fit takes them all, whatever that costs.
    """
    # The exact SVM's trial has about so many rows, since its cost grows with their square.
    rival = exact_rows * math.sqrt(CHECKING_FIT / LAST_FIT)

    def size(landmarks: int, taken: int) -> LowRankSize:
        enough = min(taken / _TRIAL_ONE_IN, _TRIAL_ROWS_A_LANDMARK * landmarks)
        return LowRankSize(landmarks, taken, plan.rows(max(rival, enough)))

    def trials(fit: LowRankSize) -> float:
        widths = (_WIDTHS - 1) * _fit_cost(plan, fit.landmarks, fit.tuning_rows)  # usually
        return widths + _calibrated_cost(plan, fit.landmarks, fit.trial_rows, rarest)

    most, budget = plan.rows(rows) if held else rows, _LOW_RANK_FITS * plan.budget
    sizes = [size(count, most) for count in (*_LANDMARKS, *_SCANT_LANDMARKS * held)]
    while held and sizes[-1].rows > exact_rows:
        sizes.append(size(_LANDMARKS[-1], int(NEARLY_ALL * sizes[-1].rows)))
    for fit in sizes:
        is_worth = fit.rows >= min(rows, _WORTH_LOW_RANK * exact_rows)
        cost = trials(fit) + _calibrated_cost(plan, fit.landmarks, fit.rows, rarest)
        if is_worth and _ROWS_A_LANDMARK * fit.landmarks <= fit.rows and cost <= budget:
            return fit
    least = LowRankSize(_LANDMARKS[-1], rows, plan.rows(rival))
    return None if held or trials(least) > budget else least


def _fit_cost(plan: Plan, landmarks: int, rows: int) -> float:
    """A row is in a pair with each other class. Each pair has its own Newton steps.

    Among many rows those start close to the optimum, and few rows enter their Hessians.
    """
    pairs = max(math.comb(plan.classes, 2), 1)
    meetings = plan.classes - 1 if plan.classes else 1.3
    passes = rows * (2000 + landmarks * (40 + 12 * plan.kernel_entry))
    hessians = min(rows, 50_000 + rows / 6) * landmarks**2 / 4
    return meetings * (passes + hessians) + pairs * (1e7 + 2 * landmarks**3)


def _calibrated_cost(plan: Plan, landmarks: int, rows: int, rarest: float) -> float:
    has_folds = plan.classes and rarest * rows < ROWS_A_FEATURE * landmarks  # for probabilities
    return _fit_cost(plan, landmarks, rows) * (2.5 if has_folds else 1)


class LowRankSvm(Svm):
    """The same objective on fewer functions, so the tuned parameters keep their meaning.

    C is not shrunk for the further rows: that would forbid the finer boundary that they can show.
    It is tuned, calibrated and compared on one part of the search's rows, and learns from `train`.
    """

    def __init__(self, exact: Svm, size: LowRankSize) -> None:
        super().__init__(exact.examples)
        tuned, searched, self.size = exact.estimator.get_params(), self.examples.searched, size
        settings = {name: tuned[name] for name in _CARRIED if name in tuned}
        if "tol" in self.request.parameters:
            settings["tol"] = self.request.parameters["tol"]
        make = NystroemSVC if self.examples.are_classes else NystroemSVR
        self.estimator = make(n_components=size.landmarks, **settings)
        train, test = self.examples.splitter.take(searched).holdout()
        self.train, self._test = searched[train], searched[test]
        self.trial_rows = self.train[: size.trial_rows]

    @classmethod
    def in_place_of(cls, exact: Svm, rows: int) -> Self | None:
        examples = exact.examples
        rarest, held = examples.sizes.min() / examples.count, not examples.is_sample
        size = size_for(exact.plan, examples.count, rows, rarest, held=held)
        found = size and cls(exact, size)
        return found if found and len(found._test) else None

    def tune(self, compared: int, deadline: float, meter: Meter | None) -> None:
        """Try wider kernels, and take the middle of the good ones.

        The exact SVM's gamma suits a bump at each support vector. The landmarks lie much further
        apart, and bumps that narrow leave holes between them, while very wide ones are too stiff.
        Both faults show only with more rows than these, so the middle is safer than the best. A
        wider kernel needs larger coefficients for the same boundary, so C rises as gamma falls.
        """
        if "gamma" in self.request.parameters or not KERNELS[self.request.kernel].is_product:
            return
        sample = self.examples.sample(
            self.features, self.train[: self.size.tuning_rows], self.power
        )
        setting, good = self.estimator, list[tuple[OutOfFold, Any]]()
        for _ in range(_WIDTHS):
            fitted = fitted_to(setting, sample, np.arange(len(sample)), deadline)
            record = self._calibration(Fitted(fitted, {}, self.features, len(sample)))
            if any(other.clearly_beats(record, _CLEAR_LEAD) for other, _ in good):
                return
            good = [each for each in good if not record.clearly_beats(each[0], _CLEAR_LEAD)]
            good.append((record, setting))
            middle = good[(len(good) - 1) // 2 : len(good) // 2 + 1]
            self.estimator = min(middle, key=lambda each: each[0].loss)[1]
            C = setting.C if "C" in self.request.parameters else _STEP * setting.C
            gamma = predictor_of(fitted).kernel.parameters["gamma"] / _STEP  # type: ignore[union-attr]
            setting = clone(setting).set_params(gamma=gamma, C=C)

    def _calibration(self, fitted: Fitted) -> OutOfFold:
        sample = self.examples.sample(fitted.features, self._test, self.power)
        fold = Fold(self._test[:0], np.arange(len(sample)))
        return self.scored(sample, [fold], fitted.predictor.values(sample.X))

    def calibrated(self, trial: Fitted) -> Fitted:
        """Intervals and a threshold come from its own errors."""
        self.out_of_fold = self._calibration(trial)
        settings = self.settings_of(self.out_of_fold.head) | self.decision_for(self.trial_rows)
        return trial._replace(head=settings)

    def sigmoids_for(self, rows: Array) -> None:
        """The estimator finds its own, from far more rows than were kept from the trials."""

    def settings_of(self, head: Head) -> dict[str, Any]:
        """The estimator's own sigmoids come from random folds, which ignore groups and times."""
        is_whole = len(head.classes) == len(self.examples.classes)
        if isinstance(head, ClassHead) and is_whole and not self.examples.validation.is_random:
            return {"sigmoids": head.sigmoids}
        return super().settings_of(head)

    def validated(self, fitted: Fitted) -> OutOfFold:
        """Any fit's record on the rows that were kept from the trials."""
        predictions = self.examples.predictions(fitted.predictor, fitted.features, self._test)
        metric, head = self.examples.metric, fitted.predictor.head
        return OutOfFold(len(self._test), metric, predictions, head, metric.loss(predictions))


def is_close(record: OutOfFold, leader: OutOfFold) -> bool:
    return record.loss <= (1 + _SMALL_LEAD) * leader.loss


class LowRankComparison(NamedTuple):
    """How trials of the two SVMs did. Its fields are the keys of a summary's "low_rank"."""

    chosen: bool
    score: float
    exact_score: float
    exact_rows: int
    landmarks: int
    exact_timed_out: bool

    @classmethod
    def of(cls, low_rank: OutOfFold, exact: OutOfFold, rival: Fitted, landmarks: int) -> Self:
        chosen = is_close(low_rank, exact) or not exact.clearly_beats(low_rank, _CLEAR_LEAD)
        return cls(chosen, low_rank.score, exact.score, rival.rows, landmarks, rival.was_cut_short)

    def verdict(self, limit: float) -> str:
        why = f"An exact SVM of every row would overrun --time-limit {limit:g} or memory"
        ours = f"low-rank (Nystroem) SVM on {self.landmarks:,} landmarks"
        scores = (
            f"On rows that neither learnt from, its trial scored {self.score:.4f}, and an exact "
            f"SVM of {self.exact_rows:,} rows scored {self.exact_score:.4f}"
            f"{' when the clock stopped it' * self.exact_timed_out}."
        )
        if self.chosen:
            return f"{why}, so this is a {ours}. {scores}"
        return f"{why}. A {ours} could take more rows, but it was clearly worse. {scores}"
