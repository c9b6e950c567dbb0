"""Saving and loading fitted models."""

import dataclasses
import os
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.kernel_choice import KernelChoice
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR
from widemargin.estimators.validation import check_parameters
from widemargin.formats.container import Arrays, read_container, write_container
from widemargin.formats.values import decode, encode

# The names on the left are part of the file format, and stay when the Python names change.
_KINDS: dict[str, Any] = {
    "svc": SVC,
    "nu-svc": NuSVC,
    "svr": SVR,
    "nu-svr": NuSVR,
    "one-class-svm": OneClassSVM,
}
_FIELDS = {
    "support": "support_",
    "support_vectors": "support_vectors_",
    "support_counts": "n_support_",
    "dual_coefficients": "dual_coef_",
    "intercepts": "intercept_",
    "iterations": "n_iter_",
    "status": "fit_status_",
    "training_shape": "shape_fit_",
    "feature_count": "n_features_in_",
    "certificate": "certificate_",
}
_CLASSIFIER_FIELDS = {"classes": "classes_", "class_weights": "class_weight_"}
_OPTIONAL_FIELDS = {"feature_names": "feature_names_in_"}


@dataclasses.dataclass(frozen=True)
class Source:
    """What a model remembers of its training file, so as to read later files the same way."""

    target: str | None = None
    target_position: int | None = None  # among the columns in use, from 0
    first_index: int | None = None  # of a LIBSVM file's features


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file that holds only data.

    The same model always gives the same bytes. If anything fails, a file that is already at
    `path` stays as it was.

    Raises
    ------
    TypeError
        If `model` is not one of widemargin's own estimators.
    ValueError
        If it is not fitted, or its kernel is a callable.
    """
    save_with_source(model, Source(), Path(path))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `widemargin fit` wrote. Nothing in the file is executed.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or needs a newer widemargin.
    """
    return load_with_source(Path(path))[0]


def save_with_source(model: Any, source: Source, path: Path) -> None:
    arrays: Arrays = {}
    document = {"model": _describe(model, "model", arrays), "source": dataclasses.asdict(source)}
    write_container(path, document, arrays)


def load_with_source(path: Path) -> tuple[Any, Source]:
    document, arrays = read_container(path)
    try:
        return _rebuild(document["model"], arrays), _source(document["source"])
    except KeyError as error:
        raise ValueError(f"{path} is not a valid model file: it lacks {error}.") from error
    except (AttributeError, IndexError, OverflowError, RecursionError, TypeError, ValueError) as e:
        raise ValueError(f"{path} cannot be loaded: {e}") from e


def _fields(estimator_type: type) -> dict[str, str]:
    return _FIELDS | (_CLASSIFIER_FIELDS if estimator_type in (SVC, NuSVC) else {})


def _describe(model: Any, name: str, arrays: Arrays) -> dict[str, Any]:
    kind = _savable_kind(model)
    parameters = model.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None  # no fit draws from it
    fields = _fields(type(model))
    fields |= {key: attr for key, attr in _OPTIONAL_FIELDS.items() if hasattr(model, attr)}
    sections = {
        "parameters": parameters,
        "kernel": model._kernel._asdict(),
        "fitted": {key: getattr(model, attribute) for key, attribute in fields.items()},
    }
    return {"kind": kind} | {
        section: {key: encode(value, f"{name}/{key}", arrays) for key, value in values.items()}
        for section, values in sections.items()
    }


def _savable_kind(model: Any) -> str:
    kind = next((kind for kind, known in _KINDS.items() if type(model) is known), None)
    if kind is None:
        names = ", ".join(known.__name__ for known in _KINDS.values())
        given = f"{type(model).__module__}.{type(model).__qualname__}"
        raise TypeError(f"Cannot save a {given}: a model file holds one of widemargin's {names}.")
    if not hasattr(model, "certificate_"):
        raise ValueError(f"Cannot save this {type(model).__name__}: it is not fitted yet.")
    for kernel in (model._kernel.name, model.kernel):
        if callable(kernel):
            raise ValueError(
                f"Cannot save the callable kernel {getattr(kernel, '__name__', kernel)!r}: a model "
                'file holds no code. Use kernel="precomputed", or pickle the model.'
            )
    check_parameters(model, model._rules)  # or the file could not be loaded
    return kind


def _rebuild(record: dict[str, Any], arrays: Arrays) -> Any:
    if record["kind"] not in _KINDS:
        raise ValueError(
            f"it holds a {record['kind']!r} model, which this widemargin does not know. "
            "Upgrade widemargin to load it."
        )
    parameters, kernel, fitted = (
        {key: decode(node, arrays) for key, node in record[section].items()}
        for section in ("parameters", "kernel", "fitted")
    )
    model = _KINDS[record["kind"]](**parameters)
    check_parameters(model, model._rules)
    fields = _fields(type(model))
    fields |= {key: attr for key, attr in _OPTIONAL_FIELDS.items() if key in fitted}
    for key, attribute in fields.items():
        setattr(model, attribute, fitted[key])
    model._kernel = KernelChoice(
        kernel["name"], float(kernel["gamma"]), float(kernel["coef0"]), int(kernel["degree"])
    )
    if not (model._kernel.is_built_in or kernel["name"] == "precomputed"):
        raise ValueError(f"its kernel {kernel['name']!r} is unknown")
    for key in ("support_vectors", "dual_coefficients", "intercepts"):
        if fitted[key].dtype not in (np.float32, np.float64):
            raise ValueError(f"its {key} are not floating-point numbers")
    model._prepare()
    return model


def _source(record: dict[str, Any]) -> Source:
    source = Source(record["target"], record["target_position"], record["first_index"])
    position = source.target_position
    if not (
        isinstance(source.target, str | None)
        and (position is None or (isinstance(position, int) and position >= 0))
        and source.first_index in (None, 0, 1)
    ):
        raise ValueError("its record of the training file is not valid")
    return source
