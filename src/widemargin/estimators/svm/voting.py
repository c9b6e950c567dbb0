"""scikit-learn's classifier interface over one machine for each pair of classes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from widemargin.estimators.common.labels import Labels
from widemargin.estimators.common.lazy import Classifier, by_blocks
from widemargin.estimators.common.parameters import ClassOptions, VoteOptions, with_parameters
from widemargin.estimators.svm.base import KernelMachine
from widemargin.estimators.svm.calibration import Calibrator
from widemargin.estimators.svm.pairs import fit_pairs
from widemargin.estimators.svm.results import Machine, SolvedMachines, Subproblem
from widemargin.estimators.svm.training import KernelFit
from widemargin.native.memory import Array
from widemargin.native.rows import Matrix, dense
from widemargin.predictors.heads import PairVote
from widemargin.predictors.pairs import pair_weights
from widemargin.solvers.certificate import Certificate
from widemargin.solvers.dual.easy_pairs import Soft


def gives_probabilities(model: Any) -> bool:
    if not model.probability:
        raise AttributeError("predict_proba is not available when probability=False.")
    return True


class Voting(VoteOptions, Classifier, KernelMachine):
    """Predicts from a function for each pair of classes."""

    classes_: Array
    _sigmoids: Array | None = None  # each pair's slope and offset, after a fit with probabilities
    _precedence: Array | None = None  # the classes' places in the order that wins ties, if unsorted

    @by_blocks
    def decision_function(self, X: Any) -> Array:
        """Each row's scores.

        With two classes there is one, positive for the second class. With more, "ovr" gives
        each class its votes, plus a fraction that grows with its pairs' scores; "ovo" gives each
        pair its score, positive for the pair's first class.
        """
        return self._apply(X, "scores")

    @by_blocks
    def predict(self, X: Any) -> Array:
        """Each row's class: the one that wins the most pairs, or else the most probable one."""
        check_is_fitted(self)
        self._head.check_ties()
        return self._apply(X, "predict")

    @available_if(gives_probabilities)  # type: ignore[untyped-decorator]
    @by_blocks
    def predict_proba(self, X: Any) -> Array:
        """Each row's probability of each class, in the order of `classes_`."""
        check_is_fitted(self)
        if self._sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return self._apply(X, "probabilities")

    @available_if(gives_probabilities)  # type: ignore[untyped-decorator]
    @by_blocks
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        return np.asarray(np.log(self.predict_proba(X)))

    @property
    def probA_(self) -> Array:  # noqa: N802
        """A in each pair's P(first class) = 1 / (1 + exp(A f + B)), as in LIBSVM."""
        check_is_fitted(self)
        return np.empty(0) if self._sigmoids is None else -self._sigmoids[:, 0]

    @property
    def probB_(self) -> Array:  # noqa: N802
        """B in the formula of `probA_`."""
        check_is_fitted(self)
        return np.empty(0) if self._sigmoids is None else -self._sigmoids[:, 1]

    def _calibrate(self, sigmoids: Array) -> None:
        """Take each pair's slope and offset from a cross-validation that was done elsewhere."""
        self.probability, self._sigmoids = True, sigmoids

    @property
    def _head(self) -> PairVote:
        return PairVote(
            self.classes_,
            self._sigmoids,
            precedence=self._precedence,
            break_ties=self.break_ties,
            by_pair=self.decision_function_shape == "ovo",
        )

    def _function_count(self) -> int:
        return max(len(self.classes_) * (len(self.classes_) - 1) // 2, 1)

    def _expected_shapes(self) -> dict[str, tuple[int, ...]]:
        shapes = super()._expected_shapes() | {"classes_": (max(len(self.classes_), 2),)}
        if self._sigmoids is not None:
            shapes["_sigmoids"] = self._function_count(), 2
        return shapes


@with_parameters
class PairwiseClassifier(ClassOptions, Voting):
    """Fits an exact machine to each pair of classes.

    Parameters
    ----------
    random_state : int, RandomState or None, default=None
        Accepted for compatibility. The fit draws no random numbers.

    Attributes
    ----------
    margin_
        The width 2 / |w| of the gutter: a number for two classes, or else one for each pair.
    """

    random_state: Any = None

    def _solve_pair(self, task: Subproblem) -> Machine:
        raise NotImplementedError

    @property
    def _soft(self) -> Soft | None:
        """The margin that `_solve_pair` fits, unless it is hard."""
        raise NotImplementedError

    def _check_totals(self, totals: Array) -> None:
        """Refuse a fit that these total sample weights of the classes make impossible."""

    def _solve(self, training: KernelFit, y: Any, weights: Array) -> SolvedMachines:
        labels = Labels.of(y, weights, self.class_weight, training.whole and training.whole.tally)
        self.classes_ = labels.classes
        self.class_weight_, count = labels.multipliers, len(labels.classes)
        self._check_totals(labels.totals)
        merged, grams = training.distinct_rows(labels.codes, labels.weights, by_class=True)
        # With two classes, scikit-learn's positive side is the second class and not the first.
        sign, guess = -1.0 if count == 2 else 1.0, self._guess(merged, count - 1)
        start = None if guess is None else sign * guess
        fit = functools.partial(fit_pairs, training, merged, grams, labels, start, self._soft)
        self.__dict__.pop("_sigmoids", None)
        self.__dict__.pop("_precedence", None)
        if self.probability:
            others = training.whole.sketches if training.whole else ()
            X = training.X if training.kernel.is_built_in else None
            calibrator = Calibrator(X, grams.exact, merged, labels.codes, weights, others)
            fitted = fit(self._solve_pair, calibrator)
            self._sigmoids = calibrator.finish(self.classes_)
        else:
            fitted = fit(self._solve_pair)
        assert fitted.margins is not None
        self.margin_ = float(fitted.margins[0]) if count == 2 else fitted.margins
        return fitted._replace(
            dual_coef=sign * fitted.dual_coef,
            intercept=sign * fitted.intercept,
            linear_weights={pair: sign * w for pair, w in fitted.linear_weights.items()},
        )

    def _excess(self, scores: Array, targets: Array) -> Array:
        first, second = np.triu_indices(len(self.classes_), 1)
        signs = (targets[:, None] == first).astype(np.int8) - (targets[:, None] == second)
        margins = scores * (signs if len(first) > 1 else -signs)
        return np.asarray(1 - margins.min(axis=1, where=signs != 0, initial=np.inf))

    def _iterations(self, certificate: Certificate) -> Array:
        return np.array([min(part.iterations, 2**31 - 1) for part in certificate.parts], np.int32)

    def _weigher(self) -> Callable[[], Matrix]:
        return functools.partial(pair_weights, dense(self.dual_coef_), self.n_support_)
