"""A table's raw columns to its features. Each function mirrors one of `tables.transforms`."""

from collections.abc import Mapping

import numpy as np

from widemargin.compute.memory import Array
from widemargin.formats.onnx.categories import category_features
from widemargin.formats.onnx.graph import Value
from widemargin.tables.cells import identity
from widemargin.tables.features import Features, SparseScale
from widemargin.tables.transforms import PERIODS, CategoryTransform, DateTransform, NumberTransform


def table_features(
    numbers: Value | None, others: Mapping[str, Value], features: Features, marks: tuple[str, ...]
) -> Value:
    """`numbers` has the numeric columns side by side, and `marks` the user's own for a gap."""
    missing = {mark.strip().lower() for mark in marks}
    blocks, places = [], []
    if numbers is not None:  # all at once, as there may be thousands
        numeric = [each for each in features.transforms if isinstance(each, NumberTransform)]
        blocks += _number_features(numbers, numeric, missing)
        places += [features.slices[each.column].start for each in numeric]
        places += [features.slices[each.column].start + 1 for each in numeric if each.marks_gaps]
    for transform in features.transforms:
        if isinstance(transform, CategoryTransform):
            blocks.append(category_features(others[transform.column], transform, missing))
        elif isinstance(transform, DateTransform):
            blocks += _date_features(others[transform.column], transform)
        else:
            continue
        span = features.slices[transform.column]
        places += range(span.start, span.stop)
    return blocks[0].beside(*blocks[1:]).take(np.argsort(places))


def scaled(x: Value, scale: SparseScale) -> Value:
    return x / divisors_of(scale) if len(scale.indices) else x


def divisors_of(scale: SparseScale) -> Array:
    divisors = np.ones(scale.width)
    divisors[scale.indices] = scale.divisors
    return divisors


def _number_features(
    given: Value, transforms: list[NumberTransform], missing: set[str]
) -> list[Value]:
    """Each column's value, and then the gaps of those that mark them."""

    def each(name: str) -> Array:
        return np.array([getattr(transform, name) for transform in transforms], np.float64)

    gaps = given.apply("IsNaN")
    for code in sorted(key for key in map(identity, missing) if isinstance(key, float)):
        # In the input's own type, as float32 cannot hold a code such as -99.9 exactly.
        rounded = given.graph.apply("CastLike", code, given)
        gaps = gaps.apply("Or", given.apply("Equal", rounded))
    values = gaps.select(each("fill"), given.cast())
    knees = np.array([transform.knee or 0.0 for transform in transforms])
    if knees.any():
        tamed = _asinh((values - each("pivot")) / np.where(knees, knees, 1))
        values = given.graph.apply("Where", knees > 0, tamed, values)
    blocks = [(values - each("centre")) / each("scale")]
    marked = np.flatnonzero(each("marks_gaps"))
    return [*blocks, gaps.take(marked).cast()] if len(marked) else blocks


def _asinh(x: Value) -> Value:
    """log(|x| + sqrt(x**2 + 1)) with the sign of x. ONNX Runtime has Asinh only in float32."""
    unit = abs(x).apply("Max", 1.0)  # taken out, so that the square cannot overflow
    size, one = abs(x) / unit, unit.apply("Reciprocal")
    rest = size + (size * size + one * one).apply("Sqrt")
    return (unit.apply("Log") + rest.apply("Log")) * x.apply("Sign")


def _date_features(seconds: Value, transform: DateTransform) -> list[Value]:
    gaps, blocks = seconds.apply("IsNaN"), []
    if transform.scale is not None:
        blocks.append((seconds - float(transform.centre)) / float(transform.scale))
    for cycle in transform.cycles:
        turns = seconds / float(PERIODS[cycle])
        # The cosine is a shifted sine, since older runtimes have Cos only in float32.
        angles = (turns - turns.apply("Floor")) * (2 * np.pi) + [0.0, np.pi / 2]
        blocks.append(angles.apply("Sin") / len(transform.cycles) ** 0.5)
    blocks = [gaps.select(0.0, block) for block in blocks]
    return [*blocks, gaps.cast()] if transform.marks_gaps else blocks
