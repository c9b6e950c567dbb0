"""The whole graph: inputs, features, decision values and outputs."""

import json
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from widemargin.evaluation.intervals import half_width
from widemargin.features.numbers import NumberTransform
from widemargin.features.transform import Transform
from widemargin.formats.onnx.classes import ClassOutputs, classify
from widemargin.formats.onnx.functions import decision_values
from widemargin.formats.onnx.graph import Graph, Port, Value
from widemargin.formats.onnx.transforms.columns import after_scalers, scaled, table_features
from widemargin.native.memory import Array
from widemargin.native.rows import dense
from widemargin.predictors import heads
from widemargin.predictors.heads import ClassHead
from widemargin.predictors.links import PowerLink
from widemargin.tasks.detection.detectors import ROUNDING, RowDetector
from widemargin.tasks.table.parts import ModelParts

MATRIX = "X"  # the name of the input that holds whole rows
_ROUNDING = 1e-12  # by which two ways to compute one number may differ
_NUMBERS = ""  # the key of a table's numeric columns, which is no column's name


def graph_of(parts: ModelParts, dtype: DTypeLike) -> Graph:
    """`dtype` is that of the numbers that go in and come out. All between is float64."""
    graph = Graph(_inputs(parts, np.dtype(dtype)))
    matrices = {name: graph.input(name) for name in graph.inputs}
    if numbers := [matrices.pop(t.column) for t in _transforms(parts) if t.KIND == "number"]:
        matrices[_NUMBERS] = numbers[0].beside(*numbers[1:])
    if _transforms(parts) or parts.predictor.kernel:
        results = graph.in_blocks(matrices, lambda block: _results(block, parts))
    else:
        results = _results(matrices, parts)
    for name, shape in _shapes(parts, results).items():
        value = results[name] if shape else results[name].apply("Squeeze", [1])
        if name == "label":
            labels = label_array(parts.labels)
            value = graph.apply("Gather", labels, value.cast(np.int64))
            graph.output(name, value, Port(labels.dtype, shape))
        else:
            graph.output(name, value.cast(dtype), Port(np.dtype(dtype), shape))
    return graph


def metadata_of(parts: ModelParts) -> dict[str, str]:
    """What a service needs beside the outputs, each as JSON."""
    facts: dict[str, Any] = {}
    if parts.predictor.task == "classification":
        facts["classes"] = label_array(parts.labels)[parts.order].tolist()
    if parts.predictor.feature_names is not None:
        facts["columns"] = list(map(str, parts.predictor.feature_names))
    if parts.detector:
        facts["threshold"] = parts.detector.threshold
    if threshold := parts.summary.get("threshold"):
        facts["positive_class"], facts["threshold"] = threshold["class"], threshold["value"]
    head = parts.predictor.head
    if isinstance(head, heads.ValueHead) and head.usual_intervals(np.zeros(1)) is not None:
        half = half_width(np.asarray(head.errors), heads.USUAL_LEVEL)
        if head.scales is None:
            facts["interval_half_width"] = half
        else:  # to be interpolated, and level beyond the ends
            facts["interval_half_widths"] = (head.scales * [[1], [half]]).T.tolist()
        if head.never_negative:
            facts["interval_floor"] = 0.0
    return {key: json.dumps(fact, default=str) for key, fact in facts.items()}


def label_array(labels: Array) -> Array:
    """As booleans, int64, float64 or text, which every binding of ONNX Runtime can read."""
    if labels.dtype.kind == "O" and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    for dtype in (np.bool_, np.int64, np.uint64, np.float64):
        if np.can_cast(labels.dtype, dtype):
            return labels.astype(dtype)
    return labels.astype(str).astype(object)


def scores_in_order(parts: ModelParts) -> tuple[float, Array | None]:
    """The sign and the order of columns that suit the predictor's scores to the user's classes."""
    if (np.diff(order := parts.order) > 0).all():
        return 1.0, None
    return (-1.0, None) if len(order) == 2 else (1.0, order)


def _transforms(parts: ModelParts) -> tuple[Transform, ...]:
    """One for each column. There are none if the input is one matrix."""
    return tuple(each for each, _ in parts.features.firsts) if parts.features else ()


def _inputs(parts: ModelParts, dtype: np.dtype[Any]) -> dict[str, Port]:
    if not _transforms(parts):
        return {MATRIX: Port(dtype, (parts.predictor.width,))}
    if parts.features and (image := parts.features.image):
        return {image.column: Port(dtype, image.format.shape)}
    types: dict[str, DTypeLike] = {"number": dtype, "date": np.float64}
    ports = {}
    for each in _transforms(parts):
        ports[each.column] = Port(np.dtype(types.get(each.KIND, object)), (1,))
        if isinstance(each, NumberTransform) and each.qualifiers:
            ports[each.qualifier_name] = Port(np.dtype(object), (1,))
    return ports


def _features(block: dict[str, Value], parts: ModelParts) -> Value:
    if parts.features is None:
        return after_scalers(block[MATRIX].cast(), parts.scalers)
    if parts.features.sparse_scale:
        return scaled(block[MATRIX].cast(), parts.features.sparse_scale)
    assert parts.schema is not None
    return table_features(block.get(_NUMBERS), block, parts.features, parts.schema)


def _results(block: dict[str, Value], parts: ModelParts) -> dict[str, Value]:
    """Each output as a float64 matrix, with a label as its place among the classes."""
    x = _features(block, parts)
    values = decision_values(x, parts.predictor)
    if isinstance(parts.predictor.head, heads.ValueHead):
        link = parts.predictor.head.link
        return {"prediction": values if link is None else _linked(values, link)}
    if parts.detector:
        found = _strangeness(x, values, parts.detector)
    elif not isinstance(head := parts.predictor.head, ClassHead):
        slack = _ROUNDING * np.abs(parts.predictor.intercepts)  # the boundary itself is inside
        found = ClassOutputs(values.apply("GreaterOrEqual", -slack), values)
    else:
        found = classify(values, head)
    sign, order = scores_in_order(parts)
    scores = found.scores if order is None else found.scores.take(order)
    results = {"label": found.winners.cast(), "scores": scores if sign > 0 else -scores}
    if found.probabilities is not None:
        results["probabilities"] = found.probabilities.take(parts.order)
    return results


def _linked(values: Value, link: PowerLink) -> Value:
    kept = values.apply("Clip", link.low, link.high)
    if link.power == 1:
        return kept
    return (kept * kept + link.variance if link.power else kept.apply("Exp")) * link.factor


def _shapes(parts: ModelParts, results: dict[str, Value]) -> dict[str, tuple[int, ...]]:
    """Of one row of each output, as the estimator's own methods have them."""
    head, classes = parts.predictor.head, len(parts.labels)
    if isinstance(head, heads.ValueHead):
        return {"prediction": () if head.is_flat else parts.estimator.coef_.shape[:1]}
    by_pair = isinstance(head, heads.PairVote) and head.by_pair
    scores = () if classes == 2 else (len(parts.predictor.intercepts) if by_pair else classes,)
    shapes = {"label": (), "scores": scores, "probabilities": (classes,)}
    return {name: shapes[name] for name in results}


def _strangeness(x: Value, values: Value, detector: RowDetector) -> ClassOutputs:
    """`RowDetector.score`, in which a row that is a support vector does not vouch for itself.

    Such a row is known by its product with a fixed random direction.
    """
    vectors = detector.machine.support_vectors_
    direction = np.random.default_rng(0).uniform(1, 2, (vectors.shape[1], 1))
    marks, sizes = dense(vectors @ direction).T, dense(abs(vectors) @ direction).T
    is_own = abs(x.apply("MatMul", direction) - marks).apply("Less", _ROUNDING * (1 + sizes))
    own = (is_own.cast() * detector.own_weights(vectors)).apply("ReduceMax", [1])
    scores = (own - values) / detector.machine.offset_
    if len(checks := detector.checks):
        sums = _sums(x, checks.starts, checks.stops)
        failed = sums.apply("Less", checks.lows).apply("Or", sums.apply("Greater", checks.highs))
        scores = scores + failed.cast().sum() * detector.penalty
    return ClassOutputs(scores.apply("LessOrEqual", detector.threshold + ROUNDING), scores)


def _sums(x: Value, starts: Array, stops: Array) -> Value:
    """Of the features in each span, of which most have only one."""
    wide = np.flatnonzero(stops - starts > 1)
    blocks = [x.take(starts), *(x.take(np.arange(starts[k], stops[k])).sum() for k in wide)]
    places = np.arange(len(starts))
    places[wide] = len(starts) + np.arange(len(wide))
    return blocks[0].beside(*blocks[1:]).take(places)
