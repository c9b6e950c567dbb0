"""The values that `fit`'s flags can take."""

from enum import StrEnum


class ModelName(StrEnum):
    AUTO = "auto"
    SVM = "svm"
    LEARNT_KERNEL = "learnt-kernel"
    LINEAR_SVM = "linear-svm"
    LOGISTIC = "logistic"
    LINEAR = "linear"
    SPARSE = "sparse"


class TaskName(StrEnum):
    CLASSIFICATION = "classification"
    REGRESSION = "regression"
    ONE_CLASS = "one-class"


class KernelName(StrEnum):
    RBF = "rbf"
    LINEAR = "linear"
    POLY = "poly"
    SIGMOID = "sigmoid"
    LAPLACIAN = "laplacian"


class Scale(StrEnum):
    AUTO = "auto"
    STANDARD = "standard"
    NONE = "none"
