"""Logistic regression, with the C and l1_ratio that score best in folds."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from widemargin.base.progress import Meter
from widemargin.base.warning import warn
from widemargin.estimators.common.labels import Labels
from widemargin.estimators.common.parameters import with_parameters
from widemargin.estimators.common.rules import (
    FLAG,
    POSITIVE_OR_INFINITE,
    SHARE,
    Rule,
    one_of,
    several,
)
from widemargin.estimators.linear.logistic import LogisticModel, LogisticRegression
from widemargin.estimators.linear_cv.base import (
    SCORING,
    Choice,
    Path,
    PathData,
    SelfTuning,
    best_place,
)
from widemargin.evaluation.splitters import Fold
from widemargin.native.memory import Array
from widemargin.solvers.certificate import Certificate

_UNSET = "warn"  # scikit-learn's default for three parameters, so that its own can be passed on
_UNSEEN = 40.0  # how far below the others a class scores, if a fold had no row of it to learn from
# They must be told of the classes that a fold's test rows lack.
_OF_ALL_CLASSES = {"neg_log_loss": "log_loss", "neg_brier_score": "brier_score_loss"}
_RATIOS = several(SHARE)


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, str) and value == _UNSET)


@with_parameters
class LogisticRegressionCV(SelfTuning, LogisticModel):
    """`LogisticRegression`, with the C and l1_ratio that have the best mean score in the folds.

    Parameters
    ----------
    Cs : int or list, default=10
        The values to try, or how many in equal ratios from 1e-4 to 1e4.
    l1_ratios : list, default=(0,)
        The shares of L1 to try. Each has its own path.
    penalty : "l2", "l1" or "elasticnet", default="elasticnet"
        "l2" and "l1" stand for one ratio of 0 or 1.
    scoring : str, callable or None, default=None
        One of scikit-learn's scorers, or a function of (estimator, X, y). None is accuracy. It is
        also what `score` gives.
    refit : bool, default=True
        False takes the mean of each fold's best coefficients, which is the optimum of no problem.
        The certificate then holds those folds' fits.
    use_legacy_attributes : bool, default=True
        Give `C_`, `l1_ratio_`, `scores_`, `coefs_paths_` and `n_iter_` the shapes of scikit-learn
        1.9, with an entry for each class. False gives its simpler ones, which are those below.
    tol, max_iter, solver, dual, intercept_scaling, random_state
        As for `LogisticRegression`.

    Attributes
    ----------
    C_, l1_ratio_, Cs_, l1_ratios_
        The choice, and the values tried.
    scores_, n_iter_, coefs_paths_
        For each fold, ratio and C: the score, the steps, and a row of coefficients for each column
        of scores, which ends in the intercept if there is one.
    """

    Cs: Any = 10
    l1_ratios: Any = _UNSET
    penalty: str = "deprecated"
    scoring: Any = _UNSET
    refit: bool = True
    use_legacy_attributes: bool | str = _UNSET
    tol: float = 1e-4
    max_iter: int = 100
    solver: str = "lbfgs"
    dual: bool = False
    intercept_scaling: float = 1.0
    random_state: Any = None
    verbose: bool | int = 0

    _plain = LogisticRegression
    _rules = LogisticRegression._rules | {
        "Cs": several(POSITIVE_OR_INFINITE, or_count=True),
        "l1_ratios": Rule(lambda v: _is_unset(v) or _RATIOS.holds(v), _RATIOS.wanted),
        "penalty": one_of("l2", "l1", "elasticnet", "deprecated"),
        "scoring": SCORING,
        "refit": FLAG,
        "use_legacy_attributes": Rule(lambda v: FLAG.holds(v) or _is_unset(v), FLAG.wanted),
    }

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """By `scoring`."""
        if _is_unset(self.scoring):
            return super().score(X, y, sample_weight)
        extra = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(self._scorer(self.classes_)(self, X, y, **extra))

    def _scorer(self, classes: Array) -> Any:
        from sklearn import metrics  # slow to import

        name = "accuracy" if _is_unset(self.scoring) else self.scoring
        if not (isinstance(name, str) and name in _OF_ALL_CLASSES):
            return metrics.get_scorer(name)
        options = {"greater_is_better": False, "response_method": "predict_proba"}
        last = {"pos_label": classes[-1]} if name == "neg_brier_score" and len(classes) == 2 else {}
        return metrics.make_scorer(
            getattr(metrics, _OF_ALL_CLASSES[name]), **options, labels=classes, **last
        )

    def _ratios(self) -> list[float]:
        given = None if _is_unset(self.l1_ratios) else np.ravel(self.l1_ratios).tolist()
        if self.penalty not in ("l1", "l2"):
            if given is None and self.penalty == "elasticnet":
                raise ValueError("l1_ratios must be specified when penalty is 'elasticnet'.")
            return given or [0.0]
        ratios = [float(self.penalty == "l1")]
        if given not in (None, ratios):
            warn(f"penalty={self.penalty!r} ignores l1_ratios={self.l1_ratios!r}.")
        return ratios

    def _search(self, data: PathData, groups: Any, meter: Meter) -> Choice:
        Cs = np.array(self.Cs, float) if np.ndim(self.Cs) else np.logspace(-4, 4, self.Cs)
        labels, ratios = Labels.of(data.y, data.weights, self.class_weight), self._ratios()
        classes, scorer = labels.classes, self._scorer(labels.classes)
        shared: dict[str, Any] = {"penalty": "auto"}
        if self.class_weight is not None:  # every fold has the multipliers of all the rows
            assert data.classes is not None
            shared["class_weight"] = dict.fromkeys(data.classes.tolist(), 0.0)
            shared["class_weight"] |= zip(classes.tolist(), labels.multipliers, strict=True)
        paths = [Path(self._model(**shared, l1_ratio=ratio), Cs) for ratio in ratios]

        def judge(fold: Fold) -> Callable[[Any], tuple[Any, float]]:
            if not self.refit and not np.isin(classes, data.y[fold.train]).all():
                raise ValueError("With refit=False, every fold must train on every class.")
            is_default = _is_unset(self.scoring) or self.scoring == "accuracy"
            score = _accuracy(data, fold.test) if is_default else data.scorer(scorer, fold.test)
            return lambda model: (whole := _with_classes(model, classes), score(whole))

        found = self._along(data, self._folds(data, groups), paths, judge, meter)

        def table(of: Callable[[Any, float], Any]) -> Array:
            return np.array([[[of(*each) for each in path] for path in fold] for fold in found])

        scores = table(lambda _, score: score)
        by_C = scores.swapaxes(1, 2)  # of equal scores, the first C wins
        if self.refit:
            places = [best_place(by_C)]
            model = clone(paths[places[0][1]].model).set_params(C=float(Cs[places[0][0]]))
        else:
            places = [best_place(fold[None]) for fold in by_C]
            model = _mean_of([fold[r][c][0] for fold, (c, r) in zip(found, places, strict=True)])
        height = data.X.shape[1] + bool(self.fit_intercept)
        attributes = {
            "Cs_": Cs,
            "l1_ratios_": np.array([None] if _is_unset(self.l1_ratios) else ratios),
            "C_": float(np.mean([Cs[c] for c, _ in places])),
            "l1_ratio_": float(np.mean([ratios[r] for _, r in places])),
            "scores_": scores,
            "n_iter_": table(lambda fitted, _: fitted.n_iter_[0]),
            "coefs_paths_": table(lambda fitted, _: fitted._coefficients()[:height].T),
        }
        is_legacy = _is_unset(self.use_legacy_attributes) or self.use_legacy_attributes
        return Choice(model, self._by_class(attributes, classes) if is_legacy else attributes)

    def _by_class(self, attributes: dict[str, Any], classes: Array) -> dict[str, Any]:
        """In the shapes of scikit-learn 1.9: C before the ratio, which is left out if unset."""
        named, is_unset = classes[1:] if len(classes) == 2 else classes, _is_unset(self.l1_ratios)
        scores, steps, coefs = (
            attributes[name][:, 0] if is_unset else attributes[name].swapaxes(1, 2)
            for name in ("scores_", "n_iter_", "coefs_paths_")
        )
        return attributes | {
            "C_": np.full(len(named), attributes["C_"]),
            "l1_ratio_": np.full(len(named), None if is_unset else attributes["l1_ratio_"]),
            "scores_": dict.fromkeys(named, scores),
            "n_iter_": steps[None],
            "coefs_paths_": {label: coefs[..., k, :] for k, label in enumerate(named)},
        }


def _accuracy(data: PathData, rows: Array) -> Callable[[Any], float]:
    """scikit-learn's scorer takes as long to check the labels as a step of the path takes."""
    X, y, weights = data.X[rows], data.y[rows], data.weights[rows]
    total = weights.sum() or np.nan
    return lambda model: float(weights @ (model._predictor.predict(X) == y) / total)


def _with_classes(model: Any, classes: Array) -> Any:
    """A fold's model, with next to no probability for the classes that it never saw."""
    if len(model.classes_) == len(classes):
        return model
    W, whole = model._coefficients(), np.zeros((model.n_features_in_ + 1, len(classes)))
    W = np.hstack([-W, W]) / 2 if W.shape[1] == 1 else W
    whole[:] = W.mean(axis=1, keepdims=True)
    whole[-1] -= _UNSEEN
    whole[:, classes.searchsorted(model.classes_)] = W
    model.classes_, model.coef_, model.intercept_ = classes, whole[:-1].T, whole[-1]
    return model


def _mean_of(models: list[Any]) -> Any:
    mean = copy.copy(models[0])
    mean.coef_ = np.mean([model.coef_ for model in models], axis=0)
    mean.intercept_ = np.mean([model.intercept_ for model in models], axis=0)
    mean.certificate_ = Certificate._of_all([model.certificate_ for model in models])
    return mean
