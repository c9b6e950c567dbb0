"""The compressed estimators."""

from dataclasses import field, replace
from typing import Any, ClassVar, Self

from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils.metaestimators import available_if

from widemargin.base.progress import Meter, progress_bar
from widemargin.base.warning import warn
from widemargin.estimators.common.estimator import predictor_of
from widemargin.estimators.common.lazy import Regressor, is_lazy
from widemargin.estimators.common.parameters import with_parameters
from widemargin.estimators.common.rules import RULES, check_parameters
from widemargin.estimators.compression.checks import (
    SIZE_RULES,
    check_count,
    checked_machine,
    checked_rows,
)
from widemargin.estimators.compression.reduction import LinearReduction, ReducedModel, Reduction
from widemargin.estimators.compression.report import Comparison, Labeller, measure, size_of
from widemargin.estimators.compression.rows import split_rows
from widemargin.estimators.compression.sizing import fewest, of_size, validation_size
from widemargin.estimators.ridge.classes import ScoredClasses
from widemargin.estimators.svm.base import KernelMachine, SharedVectors
from widemargin.estimators.svm.one_class import Region
from widemargin.estimators.svm.voting import Voting
from widemargin.evaluation.intervals import widened
from widemargin.native.memory import Array
from widemargin.native.threads import Team, single_threaded_blas, thread_count
from widemargin.predictors.heads import ValueHead
from widemargin.predictors.predictor import Predictor

_OF_CLASSES = "classes_", "_sigmoids", "_precedence", "_is_softmax"
_INHERITED = "_kernel", "feature_names_in_", "_first_index", *_OF_CLASSES


@with_parameters
class Compressed(SharedVectors):
    """What `compress` makes of an estimator. `fit` fits that anew, and compresses it again.

    Attributes
    ----------
    support_vectors_, dual_coef_, intercept_
        `dual_coef_` has a row for each function and a column for each vector.
    compression_ : Compression
        Its size, speed and agreement beside the original's.
    """

    estimator: Any = field(default=None, kw_only=False)
    n_vectors: int | None = None
    max_disagreement: float | None = None

    _rules = RULES | SIZE_RULES
    _usual_disagreement: ClassVar[float] = 0.01

    @property
    def kernel(self) -> Any:
        if hasattr(self, "_kernel"):
            return self._kernel.name if self._kernel.plain_term else self._kernel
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
        rows = None if is_lazy(X) else checked_rows(original, X)
        fitted._compress(original, predictor_of(original), rows, None)
        self.__dict__ = vars(fitted) | {"estimator": self.estimator}
        return self

    def _compress(self, machine: Any, original: Predictor, X: Any, labeller: Labeller) -> None:
        """Become a small copy of `machine`, whose predictor is `original`. X has been checked."""
        count, limit = self.n_vectors, self.max_disagreement
        if count is None and limit is None:
            limit = self._usual_disagreement
        check_count(count, machine)
        original = replace(original if X is None else original.matched(X)[0], n_jobs=self.n_jobs)
        head = original.head
        labeller = labeller or (None if isinstance(head, ValueHead) else head.predict)
        trained_on = machine.shape_fit_[0] if hasattr(machine, "support_") else None
        with (
            progress_bar("Compressing", visible=self.verbose > 0) as bar,
            Team(thread_count(self.n_jobs)) as team,
            single_threaded_blas(),
        ):
            split = split_rows(original, trained_on, X, validation_size(limit), team)
            test, meter = Comparison(original, split.test, labeller), Meter(bar.part(1.0))
            reduction: Reduction | LinearReduction
            if original.linear_weights is not None:
                reduction = LinearReduction(original, split)
            else:  # far from its vectors a function is its intercept, which must stay an outlier's
                reduction = Reduction(original, split, team, shifts=not isinstance(self, Region))
            if limit is None:
                assert count is not None
                reduced = of_size(reduction, count, meter)
            else:
                validation = Comparison(original, split.validation, labeller)
                reduced = fewest(reduction, limit, count, original, validation, test, meter)
            self._adopt(machine, reduced, original.width)
            small, sizes = reduced.like(original), (size_of(machine), size_of(self))
            self.compression_ = measure(original, small, test, split.measured_on, sizes)
            if isinstance(head, ValueHead) and head.errors is not None:
                self._errors: Array | None = widened(head.errors, test.changes(small, head))
            meter.advance(1.0)
        self._warn_of_shortfall(limit)

    def _adopt(self, machine: Any, reduced: ReducedModel, width: int) -> None:
        self.__dict__.update(
            {k: v for k in _INHERITED if (v := getattr(machine, k, None)) is not None}
        )
        self.shape_fit_ = getattr(machine, "shape_fit_", machine.support_vectors_.shape)
        self.support_vectors_, self.dual_coef_, self.intercept_ = reduced
        self.n_features_in_ = width
        self._prepare()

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


@with_parameters
class CompressedSVC(Voting, Compressed):
    """A compressed classifier. See `compress`."""


class CompressedKernelClassifier(ScoredClasses, Compressed):
    """A compressed classifier with a score for each class. See `compress`."""


class CompressedSVR(Regressor, Compressed):
    """A compressed regressor. See `compress`."""

    _usual_disagreement: ClassVar[float] = 0.1

    @available_if(lambda model: model._errors is not None)  # type: ignore[untyped-decorator]
    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """As for the `TunedSVR` that this was, but wider by what compression changed."""
        return self._head.intervals(self.predict(X), level)


class CompressedOneClassSVM(Region, Compressed):
    """A compressed outlier detector. See `compress`."""


def _type_for(machine: Any) -> type[Compressed]:
    if is_classifier(machine):
        return CompressedSVC if isinstance(machine, Voting) else CompressedKernelClassifier
    return CompressedSVR if is_regressor(machine) else CompressedOneClassSVM


def _shared_parameters(source: Any, target: Any) -> dict[str, Any]:
    names = "probability", "decision_function_shape", "break_ties", "n_jobs", "verbose"
    return {k: getattr(source, k) for k in names if hasattr(source, k) and k in target.get_params()}


def compress_estimator(
    machine: Any,
    predictor: Predictor,
    X: Any,
    parameters: dict[str, Any],
    labeller: Labeller = None,
) -> Compressed:
    """A small copy of a fitted kernel machine. `labeller` says what a label is, if not its head."""
    original = checked_machine(machine)
    unfitted = original.estimator if isinstance(original, Compressed) else original
    small = _type_for(original)(clone(unfitted, safe=False))
    small.set_params(**_shared_parameters(original, small) | parameters)
    check_parameters(small, small._rules)
    small._compress(original, predictor, X, labeller)
    small.verbose = False  # it belongs to this call
    return small
