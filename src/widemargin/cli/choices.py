"""The values that `fit`'s flags can take."""

from typing import Literal

ModelName = Literal["auto", "svm", "learnt-kernel", "linear-svm", "logistic", "linear", "sparse"]
TaskName = Literal["classification", "regression", "one-class"]
KernelName = Literal["rbf", "linear", "poly", "sigmoid", "laplacian"]
Scale = Literal["auto", "standard", "none"]
