"""The whole graph: inputs, features, decision values and outputs."""

import json
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from widemargin.estimators.svm.base import KernelMachine
from widemargin.features.transforms import NumberTransform
from widemargin.formats.onnx.classes import Verdict, classify
from widemargin.formats.onnx.columns import scaled, table_features
from widemargin.formats.onnx.functions import decision_values
from widemargin.formats.onnx.graph import Graph, Port, Value
from widemargin.formats.onnx.subject import MATRIX, Subject
from widemargin.native.memory import Array
from widemargin.native.rows import dense
from widemargin.tasks.detection.detectors import ROUNDING, RowDetector

_ROUNDING = 1e-12  # by which two ways to compute one number may differ
_NUMBERS = ""  # the key of a table's numeric columns, which is no column's name


def graph_of(subject: Subject, dtype: DTypeLike) -> Graph:
    """`dtype` is that of the numbers that go in and come out. All between is float64."""
    graph = Graph(_inputs(subject, np.dtype(dtype)))
    matrices = {name: graph.input(name) for name in graph.inputs}
    if numbers := [matrices.pop(t.column) for t in subject.transforms if t.TAG == "number"]:
        matrices[_NUMBERS] = numbers[0].beside(*numbers[1:])
    if subject.transforms or isinstance(subject.estimator, KernelMachine):
        results = graph.in_blocks(matrices, lambda block: _results(block, subject))
    else:
        results = _results(matrices, subject)
    for name, shape in _shapes(subject, results).items():
        value = results[name] if shape else results[name].apply("Squeeze", [1])
        if name == "label":
            labels = label_array(subject.labels)
            value = graph.apply("Gather", labels, value.cast(np.int64))
            graph.output(name, value, Port(labels.dtype, shape))
        else:
            graph.output(name, value.cast(dtype), Port(np.dtype(dtype), shape))
    return graph


def metadata_of(subject: Subject) -> dict[str, str]:
    """What a service needs beside the outputs, each as JSON."""
    facts: dict[str, Any] = {}
    if subject.task == "classification":
        facts["classes"] = label_array(subject.labels)[subject.order].tolist()
    if subject.column_names:
        facts["columns"] = subject.column_names
    if subject.detector:
        facts["threshold"] = subject.detector.threshold
    if (reach := subject.predictor.usual_half_width()) is not None:
        facts["interval_half_width"] = reach
    return {key: json.dumps(fact) for key, fact in facts.items()}


def label_array(labels: Array) -> Array:
    """As booleans, int64, float64 or text, which every binding of ONNX Runtime can read."""
    if labels.dtype.kind == "O" and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    for dtype in (np.bool_, np.int64, np.uint64, np.float64):
        if np.can_cast(labels.dtype, dtype):
            return labels.astype(dtype)
    return labels.astype(str).astype(object)


def _inputs(subject: Subject, dtype: np.dtype[Any]) -> dict[str, Port]:
    if not subject.transforms:
        return {MATRIX: Port(dtype, (int(subject.estimator.n_features_in_),))}
    types: dict[str, DTypeLike] = {"number": dtype, "date": np.float64, "category": object}
    ports = {}
    for each in subject.transforms:
        ports[each.column] = Port(np.dtype(types[each.TAG]), (1,))
        if isinstance(each, NumberTransform) and each.qualifiers:
            ports[each.qualifier_name] = Port(np.dtype(object), (1,))
    return ports


def _features(block: dict[str, Value], subject: Subject) -> Value:
    if subject.features is None:
        return block[MATRIX].cast()
    if subject.features.sparse_scale:
        return scaled(block[MATRIX].cast(), subject.features.sparse_scale)
    return table_features(block.get(_NUMBERS), block, subject.features, subject.missing)


def _results(block: dict[str, Value], subject: Subject) -> dict[str, Value]:
    """Each output as a float64 matrix, with a label as its place among the classes."""
    x = _features(block, subject)
    values = decision_values(x, subject.estimator)
    if subject.task == "regression":
        return {"prediction": values}
    if subject.detector:
        verdict = _strangeness(x, values, subject.detector)
    elif subject.task == "one-class":
        slack = _ROUNDING * np.abs(subject.estimator.intercept_)  # the boundary itself is inside
        verdict = Verdict(values.apply("GreaterOrEqual", -slack), values)
    else:
        verdict = classify(values, subject.predictor)
    sign, order = subject.scores_in_order()
    scores = verdict.scores if order is None else verdict.scores.take(order)
    results = {"label": verdict.winners.cast(), "scores": scores if sign > 0 else -scores}
    if verdict.probabilities is not None:
        results["probabilities"] = verdict.probabilities.take(subject.order)
    return results


def _shapes(subject: Subject, results: dict[str, Value]) -> dict[str, tuple[int, ...]]:
    """Of one row of each output, as the estimator's own methods have them."""
    estimator, classes = subject.estimator, len(subject.labels)
    if subject.task == "regression":
        is_one = isinstance(estimator, KernelMachine) or estimator.coef_.ndim == 1
        return {"prediction": () if is_one else estimator.coef_.shape[:1]}
    by_pair = getattr(estimator, "decision_function_shape", None) == "ovo"
    scores = () if classes == 2 else (len(estimator.intercept_) if by_pair else classes,)
    shapes = {"label": (), "scores": scores, "probabilities": (classes,)}
    return {name: shapes[name] for name in results}


def _strangeness(x: Value, values: Value, detector: RowDetector) -> Verdict:
    """`RowDetector.score`, in which a row that is a support vector does not vouch for itself.

    Such a row is known by its product with a fixed random direction.
    """
    vectors = detector.machine.support_vectors_
    direction = np.random.default_rng(0).uniform(1, 2, (vectors.shape[1], 1))
    marks, sizes = dense(vectors @ direction).T, dense(abs(vectors) @ direction).T
    is_own = abs(x.apply("MatMul", direction) - marks).apply("Less", _ROUNDING * (1 + sizes))
    own = (is_own.cast() * detector.own_weights(vectors)).apply("ReduceMax", [1])
    scores = (own - values) / detector.machine.offset_
    return Verdict(scores.apply("LessOrEqual", detector.threshold + ROUNDING), scores)
