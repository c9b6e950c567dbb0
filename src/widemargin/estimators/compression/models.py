"""The compressed estimators."""

import copy
import functools
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.metaestimators import available_if

from widemargin.base.progress import Meter, progress_bar
from widemargin.base.warning import warn
from widemargin.estimators.common.lazy import Regressor, by_blocks, is_lazy
from widemargin.estimators.common.rules import RULES, Rule, check_parameters
from widemargin.estimators.compression.checks import (
    SIZE_RULES,
    check_count,
    checked_machine,
    with_checked_rows,
)
from widemargin.estimators.compression.reduction import LinearReduction, ReducedModel, Reduction
from widemargin.estimators.compression.report import Comparison, Labeller, measure
from widemargin.estimators.compression.rows import gather
from widemargin.estimators.compression.sizing import choosers_for, fewest, of_size
from widemargin.estimators.svm.base import KernelMachine, SharedVectors
from widemargin.estimators.svm.one_class import Region
from widemargin.estimators.svm.voting import Voting
from widemargin.evaluation.intervals import intervals_around, widened
from widemargin.native.memory import Array
from widemargin.native.threads import Team, single_threaded_blas, thread_count

_INHERITED = "_kernel", "n_features_in_", "_first_index", "classes_", "_sigmoids", "_precedence"


class Compressed(SharedVectors):
    """What `compress` makes of an estimator. `fit` fits that anew, and compresses it again.

    Attributes
    ----------
    support_vectors_, dual_coef_, intercept_
        `dual_coef_` has a row for each function and a column for each vector.
    compression_ : Compression
        Its size, speed and agreement beside the original's.
    """

    _rules: ClassVar[dict[str, Rule]] = RULES | SIZE_RULES
    _usual_disagreement: ClassVar[float] = 0.01
    _errors: Array | None = None  # a regressor's, from `ranked_errors`

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_vectors: int | None = None,
        max_disagreement: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.n_vectors = n_vectors
        self.max_disagreement = max_disagreement
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def kernel(self) -> Any:
        if hasattr(self, "_kernel"):
            return self._kernel.name
        return getattr(self.estimator, "kernel", "rbf")

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit a copy of `estimator` to the rows, and compress it."""
        check_parameters(self, self._rules)
        is_machine = isinstance(self.estimator, KernelMachine)
        if not (is_machine and isinstance(self, _type_for(self.estimator))):
            raise TypeError(f"{type(self).__name__} cannot be fitted from {self.estimator!r}.")
        original = clone(self.estimator)
        original.set_params(**_shared_parameters(self, original))
        original, fitted = checked_machine(original.fit(X, y, sample_weight)), clone(self)
        fitted._compress(original, None if is_lazy(X) else X, None, None)
        self.__dict__ = vars(fitted) | {"estimator": self.estimator}
        return self

    def _labeller(self, original: Any) -> Labeller:
        raise NotImplementedError

    def _adopt(self, original: Any, terms: ReducedModel) -> Self:
        self.__dict__.update(
            {k: v for k in _INHERITED if (v := getattr(original, k, None)) is not None}
        )
        self.shape_fit_ = getattr(original, "shape_fit_", original.support_vectors_.shape)
        self.support_vectors_, self.dual_coef_, self.intercept_ = terms
        self._prepare()
        return self

    def _compress(self, original: Any, X: Any, errors: Array | None, labeller: Labeller) -> None:
        """Become a small `original`, whose out-of-fold `errors` give its intervals."""
        count, limit = self.n_vectors, self.max_disagreement
        if count is None and limit is None:
            limit = self._usual_disagreement
        check_count(count, original)
        original, X = with_checked_rows(original, X)
        names = getattr(original, "feature_names_in_", None)
        original = copy.copy(original).set_params(n_jobs=self.n_jobs)
        vars(original).pop("feature_names_in_", None)  # from here on, rows are bare matrices
        labeller = labeller or self._labeller(original)
        with (
            progress_bar("Compressing", visible=self.verbose > 0) as bar,
            Team(thread_count(self.n_jobs)) as team,
            single_threaded_blas(),
        ):
            split, meter = gather(original, X, choosers_for(limit), team), Meter(bar.part(1.0))
            judging = Comparison(original, split.judging, labeller)
            reduction: Reduction | LinearReduction
            if original._kernel.is_linear:
                reduction = LinearReduction(original, split)
            else:  # far from its vectors a function is its intercept, which must stay an outlier's
                reduction = Reduction(original, split, team, shifts=not isinstance(self, Region))
            if limit is None:
                assert count is not None
                terms = of_size(reduction, count, meter)
            else:
                choosing = Comparison(original, split.choosing, labeller)
                build = functools.partial(self._adopt, original)
                terms = fewest(reduction, limit, count, build, choosing, judging, meter)
            self._adopt(original, terms)
            self.compression_ = measure(original, self, judging, split.judges)
            if errors is not None:
                self._errors = widened(errors, judging.differences(self)[:, 0])
            meter.advance(1.0)
        if names is not None:
            self.feature_names_in_ = names
        self._warn_of_shortfall(limit)

    def _warn_of_shortfall(self, limit: float | None) -> None:
        report = self.compression_
        if limit is None:
            return
        if report.disagreement > limit + 1e-9:  # an exact regressor still differs by rounding
            warn(
                f"The disagreement is {report.disagreement:.2%}, above the limit of {limit:.2%}, "
                f"because at most {self.n_vectors:,} vectors were allowed."
            )
        elif report.vectors == report.original_vectors:
            warn(
                f"No smaller model was found within a disagreement of {limit:.2%}, so all "
                f"{report.vectors:,} vectors are kept. Allow more, or give a number of vectors."
            )


class CompressedSVC(Voting, Compressed):
    """A compressed classifier. See `compress`."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_vectors: int | None = None,
        max_disagreement: float | None = None,
        probability: bool = False,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.estimator = estimator
        self.n_vectors = n_vectors
        self.max_disagreement = max_disagreement
        self.probability = probability
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _labeller(self, original: Any) -> Labeller:
        winners: Labeller = original._winners
        return winners


class CompressedSVR(Regressor, Compressed):
    """A compressed regressor. See `compress`."""

    _usual_disagreement: ClassVar[float] = 0.1

    @by_blocks
    def predict(self, X: Any) -> Array:
        """The estimated target of each row."""
        return self._scores(X, np.ravel)

    @available_if(lambda model: model._errors is not None)  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """As for the `TunedSVR` that this was, but wider by what compression changed."""
        assert self._errors is not None
        return intervals_around(self.predict(X), self._errors, level)

    def _labeller(self, original: Any) -> Labeller:
        return None


class CompressedOneClassSVM(Region, Compressed):
    """A compressed outlier detector. See `compress`."""

    def _labeller(self, original: Any) -> Labeller:
        return lambda scores: scores[:, 0] >= 0


def _type_for(machine: Any) -> type[Compressed]:
    if is_classifier(machine):
        return CompressedSVC
    return CompressedSVR if is_regressor(machine) else CompressedOneClassSVM


def _shared_parameters(source: Any, target: Any) -> dict[str, Any]:
    names = "probability", "decision_function_shape", "break_ties", "n_jobs", "verbose"
    return {k: getattr(source, k) for k in names if hasattr(source, k) and k in target.get_params()}


def compress_estimator(
    model: Any,
    X: Any,
    parameters: dict[str, Any],
    *,
    errors: Array | None = None,
    labeller: Labeller = None,
) -> Compressed:
    """A small copy of a fitted kernel machine or search. `labeller` says what a label is."""
    original = checked_machine(model)
    recipe = original.estimator if isinstance(original, Compressed) else original
    small = _type_for(original)(clone(recipe, safe=False))
    small.set_params(**_shared_parameters(original, small) | parameters)
    check_parameters(small, small._rules)
    small._compress(original, X, vars(model).get("_errors", errors), labeller)
    small.verbose = False  # it belongs to this call
    return small
