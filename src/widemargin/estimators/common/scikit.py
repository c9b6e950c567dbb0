"""scikit-learn's base classes. It has no types, so mypy is shown stand-ins.

Given a base of unknown type, mypy would let an estimator's constructor take any misspelt keyword.
"""

import importlib.util
from typing import Any

__all__ = ["BaseEstimator", "ClassifierMixin", "MultiOutputMixin", "OutlierMixin", "RegressorMixin"]

MYPY = False  # which mypy takes to be true
if MYPY:

    class Untyped:
        __sklearn_tags__: Any
        __setstate__: Any
        _repr_html_: Any
        _repr_mimebundle_: Any

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: Any) -> None: ...
        def __getstate__(self) -> Any: ...

    class BaseEstimator(Untyped): ...

    class ClassifierMixin(Untyped): ...

    class MultiOutputMixin: ...

    class OutlierMixin:
        fit_predict: Any

    class RegressorMixin(Untyped): ...

else:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        MultiOutputMixin,
        OutlierMixin,
        RegressorMixin,
    )

if not MYPY and importlib.util.find_spec("sklearn.callback"):
    from sklearn.callback import CallbackSupportMixin as Watched
else:

    class Watched:
        def set_callbacks(self, *callbacks: Any) -> Any:
            raise ImportError("Callbacks need scikit-learn 1.9 or later.")
