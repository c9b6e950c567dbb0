"""Saving and loading fitted models."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.estimators.common.rules import check_parameters
from widemargin.features.scalers import is_pipeline
from widemargin.formats.libsvm.estimators import estimator_of
from widemargin.formats.libsvm.parser import is_libsvm_model, parse_model
from widemargin.formats.model_file import table_models, version_1
from widemargin.formats.model_file.container import Arrays, read_container, write_container
from widemargin.formats.model_file.detectors import DETECTOR_KINDS
from widemargin.formats.model_file.kinds import KINDS, EstimatorKind, Sections
from widemargin.formats.model_file.pipelines import PIPELINE_KINDS
from widemargin.formats.model_file.values import decode, encode
from widemargin.formats.sharing import tell_of_rows
from widemargin.tasks.unwrapping import held_model

TABLE_KINDS = table_models.TABLE_KINDS | DETECTOR_KINDS | PIPELINE_KINDS


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to one file that holds only data.

    The same model always gives the same bytes. If anything fails, a file that is already at
    `path` stays as it was. Given a result of `outliers` or `forecast`, it saves its `model`.
    If the file holds support vectors, which are training rows, a logged note says so.

    Raises
    ------
    TypeError
        If `model` is not one of widemargin's own, or a pipeline of scalers and one of them.
    ValueError
        If it is not fitted, or its kernel is a callable.
    """
    arrays: Arrays = {}
    model = held_model(model)
    record = _describe(model, "model", arrays)
    write_container(Path(path), {"model": record}, arrays)
    tell_of_rows(model, Path(path))


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `widemargin fit` wrote, or a LIBSVM model file.

    Nothing in the file is executed.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or needs a newer widemargin.
    """
    if is_libsvm_model(path := Path(path)):
        return estimator_of(parse_model(path))
    document, arrays = read_container(path)
    try:
        return _rebuild(document["model"], arrays, document["version"])
    except KeyError as error:
        raise ValueError(f"{path} is not a valid model file: it lacks {error}.") from error
    except (AttributeError, IndexError, OverflowError, RecursionError, TypeError, ValueError) as e:
        raise ValueError(f"{path} cannot be loaded: {e}") from e


def _kind_of(value: Any) -> str | None:
    types = {kind.type: name for name, kind in KINDS.items()}
    types |= {kind.type: name for name, kind in TABLE_KINDS.items() if kind.type}
    return "pipeline" if is_pipeline(value) else types.get(type(value))


def _describe(model: Any, name: str, arrays: Arrays) -> dict[str, Any]:
    if (kind_name := _kind_of(model)) is None:
        names = ", ".join(kind.type.__name__ for kind in KINDS.values())
        given = f"{type(model).__module__}.{type(model).__qualname__}"
        raise TypeError(
            f"Cannot save a {given}: a model file holds a result of fit, outliers or forecast, or "
            f"one of widemargin's {names}, alone or after scalers in a Pipeline."
        )
    if kind_name in TABLE_KINDS:
        sections = {"fitted": TABLE_KINDS[kind_name].fields_of(model)}
    else:
        sections = _estimator_sections(model, KINDS[kind_name])

    def written(section: str, key: str, value: Any) -> Any:
        # A parameter may share its key with a fitted field, as the kernel does.
        member = f"{name}/{key}" if section == "fitted" else f"{name}/{section}/{key}"
        if _kind_of(value) is None:
            return encode(value, member, arrays)
        return {"type": "model", **_describe(value, member, arrays)}

    return {"kind": kind_name} | {
        section: {key: written(section, key, value) for key, value in values.items()}
        for section, values in sections.items()
    }


def _estimator_sections(model: Any, kind: EstimatorKind) -> Sections:
    if not all(hasattr(model, attribute) for attribute in kind.fields.values()):
        raise ValueError(f"Cannot save this {type(model).__name__}: it is not fitted yet.")
    parameters = model.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState):
        parameters["random_state"] = None  # the fit is over, and prediction draws nothing
    optional = {key: getattr(model, attribute, None) for key, attribute in kind.optional.items()}
    fitted = {key: getattr(model, attribute) for key, attribute in kind.fields.items()}
    fitted |= {key: value for key, value in optional.items() if value is not None}
    sections = {"parameters": parameters, "fitted": fitted}
    kind.store(model, sections)
    check_parameters(model, model._rules)  # or the file could not be loaded
    return sections


def _rebuild(record: dict[str, Any], arrays: Arrays, version: int) -> Any:
    if record["kind"] not in (*KINDS, *TABLE_KINDS):
        raise ValueError(
            f"it holds a {record['kind']!r} model, which this widemargin does not know. "
            "Upgrade widemargin to load it."
        )

    def read(node: Any) -> Any:
        nested = isinstance(node, dict) and node.get("type") == "model"
        return _rebuild(node, arrays, version) if nested else decode(node, arrays)

    sections = {
        section: {key: read(node) for key, node in nodes.items()}
        for section, nodes in record.items()
        if section not in ("kind", "type")
    }
    if version == 1:
        sections = version_1.upgraded(record["kind"], sections)
    if record["kind"] in TABLE_KINDS:
        return TABLE_KINDS[record["kind"]].build(sections["fitted"])
    kind = KINDS[record["kind"]]
    model, fitted = kind.type(**sections["parameters"]), sections["fitted"]
    check_parameters(model, model._rules)
    optional = {key: attribute for key, attribute in kind.optional.items() if key in fitted}
    for key, attribute in {**kind.fields, **optional}.items():
        setattr(model, attribute, fitted[key])
    kind.restore(model, sections)
    return model
