"""Support vector classification."""

import numpy as np

from widemargin.base.messages import Message, Spelling
from widemargin.base.warning import warn
from widemargin.estimators.common.parameters import DualOptions, KernelOptions, with_parameters
from widemargin.estimators.common.rules import POSITIVE_OR_INFINITE, RULES
from widemargin.estimators.svm.formulations import (
    ZeroMarginError,
    c_classification,
    nu_classification,
)
from widemargin.estimators.svm.hard_margin import hard_classification
from widemargin.estimators.svm.results import Machine, Subproblem
from widemargin.estimators.svm.voting import PairwiseClassifier
from widemargin.native.memory import Array
from widemargin.solvers.dual.easy_pairs import Soft


@with_parameters
class SVC(KernelOptions, DualOptions, PairwiseClassifier):
    """The soft-margin support vector classifier.

    For each pair of classes it minimises |w|**2 / 2 + C * sum of weight * max(0, 1 - y f(x)).

    Parameters
    ----------
    C : float, default=1.0
        The price of a margin error. Larger values follow the training rows more closely.
        Infinity is the hard margin, which raises `NotSeparableError` if there is none.
    """

    C: float = 1.0

    _rules = RULES | {"C": POSITIVE_OR_INFINITE}

    @property
    def _soft(self) -> Soft | None:
        return None if np.inf == self.C else Soft(C=float(self.C))

    def _solve_pair(self, task: Subproblem) -> Machine:
        soft = self._soft
        return hard_classification(task) if soft is None else c_classification(task, soft.C)


@with_parameters
class NuSVC(KernelOptions, DualOptions, PairwiseClassifier):
    """The support vector classifier, steered by a share of the rows in place of C.

    For each pair of classes it minimises |w|**2 / 2 - nu r + the weighted mean of
    max(0, r - y f(x)), and then divides f by the margin r.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of a pair's weight violates the margin, and at least this share is
        in support vectors. It cannot exceed twice the lighter class's share.
    """

    nu: float = 0.5

    def _check_totals(self, totals: Array) -> None:
        weighted, limit = self._largest_nu(totals * self.class_weight_), self._largest_nu(totals)
        if weighted is None:
            return

        def write(say: Spelling) -> str:
            if limit is None:
                return (
                    f"With these class weights nu can be at most {weighted}. Beyond that the model "
                    f"leans ever more to the heavier class. Lower {say('nu')}, or even out the "
                    "class weights."
                )
            fault = say.either("The specified nu is infeasible: nu", "--nu is infeasible: it")
            balanced = say("class_weight", "'balanced'")
            return f"{fault} must be at most {weighted}. Lower {say('nu')}, or use {balanced}."

        if limit is not None:
            raise ValueError(Message.of(write))
        warn(Message.of(write))

    def _least_support(self, totals: Array) -> Array:
        return np.asarray(self.nu * (totals + totals.max()) / 2)

    def _largest_nu(self, totals: Array) -> str | None:
        """The limit on nu in words, if nu is beyond it."""
        light, heavy = totals.argmin(), totals.argmax()
        limit = 2 * totals[light] / (totals[light] + totals[heavy])
        if self.nu <= limit * (1 + 1e-12):
            return None
        scale = 10.0 ** (3 - np.floor(np.log10(limit)))  # rounded down, so that it can be copied
        first, second = self.classes_[sorted([light, heavy])]
        return f"{np.floor(limit * scale * (1 + 1e-13)) / scale:g} for classes {first} and {second}"

    @property
    def _soft(self) -> Soft:
        return Soft(nu=float(self.nu))

    def _solve_pair(self, task: Subproblem) -> Machine:
        try:
            return nu_classification(task, float(self.nu))
        except ZeroMarginError:
            first, second = task.classes
            message = Message.of(
                lambda say: (
                    f"{say('nu')} is too small for this overlap: the margin is zero "
                    f"between classes {first} and {second} at {say('nu', f'{self.nu:g}')}. "
                    f"Raise {say('nu')}, or {say.either('use SVC', 'drop --nu')}."
                )
            )
            raise ValueError(message) from None
