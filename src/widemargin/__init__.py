"""Exact, fast support vector machines with scikit-learn's interface."""

import importlib

TYPE_CHECKING = False  # `typing` is slow to import, and a command cannot yet catch Ctrl-C here

__version__ = "0.1.0"
__all__ = [
    "SVC",
    "SVR",
    "ElasticNet",
    "ElasticNetCV",
    "KernelRidge",
    "KernelRidgeClassifier",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LinearSVR",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "NotSeparableError",
    "NuSVC",
    "NuSVR",
    "NystroemSVC",
    "NystroemSVR",
    "OneClassSVM",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "TableClassifier",
    "TableRegressor",
    "TunedSVC",
    "TunedSVR",
    "compress",
    "explain",
    "export",
    "fit",
    "forecast",
    "load",
    "outliers",
    "plot",
    "report",
    "save",
    "summarize",
]

# Each name is imported on first use, so that `widemargin --help` never waits for NumPy or Numba.
_HOMES = {
    "SVC": "estimators.svm.classifiers",
    "NuSVC": "estimators.svm.classifiers",
    "SVR": "estimators.svm.regressors",
    "NuSVR": "estimators.svm.regressors",
    "OneClassSVM": "estimators.svm.one_class",
    "NystroemSVC": "estimators.low_rank.nystroem",
    "NystroemSVR": "estimators.low_rank.nystroem",
    "KernelRidge": "estimators.ridge.models",
    "KernelRidgeClassifier": "estimators.ridge.models",
    "LinearRegression": "estimators.linear.regression",
    "Ridge": "estimators.linear.regression",
    "LogisticRegression": "estimators.linear.logistic",
    "ElasticNet": "estimators.linear.lasso",
    "Lasso": "estimators.linear.lasso",
    "RidgeClassifier": "estimators.linear.ridge_classifier",
    "ElasticNetCV": "estimators.linear_cv.lasso",
    "LassoCV": "estimators.linear_cv.lasso",
    "RidgeCV": "estimators.linear_cv.ridge",
    "LogisticRegressionCV": "estimators.linear_cv.logistic",
    "LinearSVC": "estimators.linear.svm",
    "LinearSVR": "estimators.linear.svm",
    "explain": "insight.explanations.explaining",
    "report": "insight.reports.writing",
    "summarize": "insight.summary",
    "NotSeparableError": "estimators.svm.hard_margin",
    "TunedSVC": "estimators.tuning.tuned",
    "TunedSVR": "estimators.tuning.tuned",
    "Model": "tasks.table.model",
    "TableClassifier": "tasks.table.estimators",
    "TableRegressor": "tasks.table.estimators",
    "compress": "tasks.compressing",
    "fit": "tasks.table.fitting",
    "forecast": "tasks.forecasting.forecast",
    "outliers": "tasks.detection.outliers",
    "export": "formats.export",
    "load": "formats.model_file.saving",
    "save": "formats.model_file.saving",
}

if TYPE_CHECKING:
    from widemargin import plot
    from widemargin.estimators.linear.lasso import ElasticNet, Lasso
    from widemargin.estimators.linear.logistic import LogisticRegression
    from widemargin.estimators.linear.regression import LinearRegression, Ridge
    from widemargin.estimators.linear.ridge_classifier import RidgeClassifier
    from widemargin.estimators.linear.svm import LinearSVC, LinearSVR
    from widemargin.estimators.linear_cv.lasso import ElasticNetCV, LassoCV
    from widemargin.estimators.linear_cv.logistic import LogisticRegressionCV
    from widemargin.estimators.linear_cv.ridge import RidgeCV
    from widemargin.estimators.low_rank.nystroem import NystroemSVC, NystroemSVR
    from widemargin.estimators.ridge.models import KernelRidge, KernelRidgeClassifier
    from widemargin.estimators.svm.classifiers import SVC, NuSVC
    from widemargin.estimators.svm.hard_margin import NotSeparableError
    from widemargin.estimators.svm.one_class import OneClassSVM
    from widemargin.estimators.svm.regressors import SVR, NuSVR
    from widemargin.estimators.tuning.tuned import TunedSVC, TunedSVR
    from widemargin.formats.export import export
    from widemargin.formats.model_file.saving import load, save
    from widemargin.insight.explanations.explaining import explain
    from widemargin.insight.reports.writing import report
    from widemargin.insight.summary import summarize
    from widemargin.tasks.compressing import compress
    from widemargin.tasks.detection.outliers import outliers
    from widemargin.tasks.forecasting.forecast import forecast
    from widemargin.tasks.table.estimators import TableClassifier, TableRegressor
    from widemargin.tasks.table.fitting import fit
    from widemargin.tasks.table.model import Model
else:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "plot":
            return importlib.import_module(f"{__name__}.plot")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
