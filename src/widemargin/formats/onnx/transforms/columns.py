"""Each column by its transform, with the rules for numbers, dates and warps."""

from collections.abc import Callable, Mapping

import numpy as np

from widemargin.features.categories import CategoryTransform
from widemargin.features.dates import LEVELS, PART_WEIGHT, PERIODS, DateTransform
from widemargin.features.features import Features, SparseScale
from widemargin.features.images import ImageTransform
from widemargin.features.learnt.levels import LevelTransform
from widemargin.features.learnt.text_scores import TextScoreTransform
from widemargin.features.learnt.warps import WarpTransform
from widemargin.features.numbers import NumberTransform
from widemargin.features.scalers import Scalers
from widemargin.features.texts import TextTransform
from widemargin.formats.onnx.graph import Value
from widemargin.formats.onnx.transforms.categories import category_features, level_features
from widemargin.formats.onnx.transforms.images import image_features
from widemargin.formats.onnx.transforms.texts import text_features, text_scores
from widemargin.native.memory import Array
from widemargin.tables.cells.dates import DAY
from widemargin.tables.cells.text import identity
from widemargin.tables.parsing.schema import Schema


def table_features(
    numbers: Value | None, others: Mapping[str, Value], features: Features, schema: Schema
) -> Value:
    """`numbers` has the numeric columns side by side."""
    missing = {mark.strip().lower() for mark in schema.missing}
    withheld = {column.name for column in schema.columns if column.withholds}
    blocks, places = [], []
    if numbers is not None:  # all at once, as there may be thousands
        numeric = [(each, at) for each, at in features.firsts if isinstance(each, NumberTransform)]
        blocks += _number_features(numbers, others, [each for each, _ in numeric], missing)
        places += [span.start for _, span in numeric]
        places += [span.stop - 1 for each, span in numeric if each.marks_gaps]
        for each, span in numeric:
            places += range(span.start + 1, span.start + 1 + len(each.qualifiers))
    spans = list(zip(features.transforms, features.spans, strict=True))
    for transform, span in spans:
        if not isinstance(transform, NumberTransform | WarpTransform):
            more = {"withholds": transform.column in withheld} if transform.KIND == "text" else {}
            rule = _RULES[type(transform)]
            blocks.append(rule(others[transform.column], transform, missing, **more))
            places += range(span.start, span.stop)
    # A warp reads a feature that is already made, which may be that of an earlier warp.
    plain = blocks[0].beside(*blocks[1:])
    blocks, made = [plain], {place: (plain, k) for k, place in enumerate(places)}
    for transform, span in spans:
        if isinstance(transform, WarpTransform):
            block, k = made[features.slices[transform.column].start + transform.source]
            blocks.append(_warp_features(block.take([k]), transform))
            made |= {span.start + k: (blocks[-1], k) for k in range(transform.width)}
    return blocks[0].beside(*blocks[1:]).take(np.argsort(list(made)))


def _warp_features(x: Value, transform: WarpTransform) -> Value:
    """From the source feature. Each bin adds its rise, times the share of it that lies below x."""
    knots, heights = transform.knots, np.column_stack(transform.heights)
    x.graph.holds(len(knots))
    below: Value = ((x - knots[:-1]) / np.diff(knots)).apply("Clip", 0.0, 1.0)
    return below.apply("MatMul", np.diff(heights, axis=0)) + heights[:1]


def scaled(x: Value, scale: SparseScale) -> Value:
    return x / divisors_of(scale) if len(scale.indices) else x


def after_scalers(x: Value, scalers: Scalers | None) -> Value:
    for step in scalers.steps if scalers else ():
        if step.fill is not None:
            x = x.apply("IsNaN").select(step.fill, x)
        else:
            x = (x - step.centre) / step.scale
            x = x.apply("Clip", *step.bounds) if step.bounds else x
    return x


def divisors_of(scale: SparseScale) -> Array:
    divisors = np.ones(scale.width)
    divisors[scale.indices] = scale.divisors
    return divisors


def _number_features(
    given: Value, others: Mapping[str, Value], transforms: list[NumberTransform], missing: set[str]
) -> list[Value]:
    """Each column's value, then the gaps of those that mark them, and then any qualifiers."""

    def each(name: str) -> Array:
        return np.array([getattr(transform, name) for transform in transforms], np.float64)

    gaps = given.apply("IsNaN")
    marks = {key for key in map(identity, missing) if isinstance(key, float)}
    for code in sorted(marks.union(*(transform.gap_codes for transform in transforms))):
        # In the input's own type, as float32 cannot hold a code such as -99.9 exactly.
        rounded = given.graph.apply("CastLike", code, given)
        applies = np.array([code in marks or code in t.gap_codes for t in transforms])
        gaps = gaps.apply("Or", given.apply("Equal", rounded).apply("And", applies))
    values = gaps.select(each("fill"), given.cast())
    knees = np.array([transform.knee or 0.0 for transform in transforms])
    if knees.any():
        tamed = asinh((values - each("pivot")) / np.where(knees, knees, 1))
        values = given.graph.apply("Where", knees > 0, tamed, values)
    blocks = [(values - each("centre")) / each("scale")]
    marked = np.flatnonzero(each("marks_gaps"))
    flags = {
        place: category_features(
            others[t.qualifier_name],
            CategoryTransform(t.column, t.qualifiers, apart=_cased(t)),
            set(),
        )
        for place, t in enumerate(transforms)
        if t.qualifiers
    }
    if len(marked):
        blanks = gaps.take(marked).cast()
        for place in flags.keys() & set(marked.tolist()):  # a word such as "trace" is no gap
            blanks = blanks * (flags[place].sum() * (-1.0 * (marked == place)) + 1.0)
        blocks.append(blanks)
    return [*blocks, *flags.values()]


def _cased(transform: NumberTransform) -> tuple[str, ...]:
    """Units keep their case, whereas words were read in lower case."""
    return tuple(each for each in transform.qualifiers if each != each.casefold())


def asinh(x: Value) -> Value:
    """log(|x| + sqrt(x**2 + 1)) with the sign of x. ONNX Runtime has Asinh only in float32."""
    unit = abs(x).apply("Max", 1.0)  # taken out, so that the square cannot overflow
    size, one = abs(x) / unit, unit.apply("Reciprocal")
    rest = size + (size * size + one * one).apply("Sqrt")
    return (unit.apply("Log") + rest.apply("Log")) * x.apply("Sign")


def _whole(value: Value, unit: float) -> Value:
    return (value / float(unit)).apply("Floor")


def _months(days: Value) -> Value:
    """Since a January. The Gregorian calendar repeats in 146,097 days, counted from a March."""
    day = days + 719_468.0
    day = day - _whole(day, 146_097) * 146_097.0
    year = _whole(day - _whole(day, 1460) + _whole(day, 36_524) - _whole(day, 146_096), 365)
    day = day - (year * 365.0 + _whole(year, 4) - _whole(year, 100))
    return _whole(day * 5.0 + 2.0, 153) + 2.0


def _date_features(seconds: Value, transform: DateTransform, missing: set[str]) -> Value:
    gaps, blocks = seconds.apply("IsNaN"), []
    if transform.scale is not None:
        held = seconds.apply("Clip", *transform.held) if transform.held else seconds
        blocks.append((held - float(transform.centre)) / float(transform.scale))
    for cycle in transform.cycles:
        turns = seconds / float(PERIODS[cycle])
        # The cosine is a shifted sine, since older runtimes have Cos only in float32.
        angles = (turns - turns.apply("Floor")) * (2 * np.pi) + [0.0, np.pi / 2]
        blocks.append(angles.apply("Sin") / len(transform.cycles) ** 0.5)
    for part in transform.parts:
        count, units = float(LEVELS[part]), _whole(seconds, 3600 if part == "hour" else DAY)
        if part != "hour":  # 1970 began on a Thursday
            units = _months(units) if part == "month" else units + 3.0
        place = units - _whole(units, count) * count
        blocks.append(place.apply("Equal", np.arange(count)).cast() * PART_WEIGHT)
    blocks = [gaps.select(0.0, block) for block in blocks]
    first, *others = [*blocks, gaps.cast()] if transform.marks_gaps else blocks
    return first.beside(*others)


# For the transforms that read one input each.
_RULES: dict[type, Callable[..., Value]] = {
    CategoryTransform: category_features,
    LevelTransform: level_features,
    DateTransform: _date_features,
    TextTransform: text_features,
    TextScoreTransform: text_scores,
    ImageTransform: lambda pixels, transform, _: image_features(pixels, transform),
}
