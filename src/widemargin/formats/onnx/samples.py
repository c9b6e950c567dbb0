"""Made-up rows on which to try a graph. They lie where the model's scores vary."""

from typing import Any

import numpy as np

from widemargin.features.categories import CategoryTransform
from widemargin.features.dates import DateTransform
from widemargin.features.images import ImageTransform
from widemargin.features.learnt.levels import LevelTransform
from widemargin.features.numbers import NumberTransform
from widemargin.features.texts import TextTransform
from widemargin.formats.onnx.functions import linear_weights
from widemargin.formats.onnx.transforms.columns import divisors_of
from widemargin.native.memory import Array
from widemargin.native.rows import dense
from widemargin.predictors.predictor import Predictor
from widemargin.tables.cells.dates import DAY, to_datetimes
from widemargin.tables.cells.images import LEVEL
from widemargin.tables.cells.terms import Texts
from widemargin.tables.grids.grid import Places
from widemargin.tables.parsing.columns import Column, ColumnType, Table
from widemargin.tasks.table.parts import ModelParts

_ROWS, _FEWEST_ROWS, _MOST_ENTRIES = 256, 2, 1 << 22
_ODD = 0.03  # share of a table's cells that are gaps, and again of those that are unseen
_JITTER = 1e-3
_TERMS, _NOISE = 40, 10  # in a text, at most; grey levels
_FARTHEST = 30.0  # of a tamed number, before sinh undoes the taming


def sample_rows(parts: ModelParts) -> Array | Table:
    """What the user would give: a table's own columns, or else a matrix."""
    random = np.random.default_rng(0)
    X, features = _sample_features(parts.predictor, random), parts.features
    if parts.scalers:
        is_gap = random.random(X.shape) < _ODD * parts.scalers.fills_gaps
        return np.where(is_gap, np.nan, parts.scalers.restore(X))
    if features is None:
        return X
    # No row may be a support vector but for rounding, since a detector looks for those.
    X += _JITTER * random.normal(size=X.shape) * (X != 0)
    if features.sparse_scale:
        return np.asarray(X * divisors_of(features.sparse_scale))
    columns = (_MAKERS[each.TAG](each, X[:, span], random) for each, span in features.firsts)
    return Table(tuple(columns), Places("The sample", "row", np.arange(1, len(X) + 1)))


def _sample_features(predictor: Predictor, random: np.random.Generator) -> Array:
    """Support vectors and points between them or, without those, round where scores are 0."""
    width = predictor.width
    count = max(_FEWEST_ROWS, min(_ROWS, _MOST_ENTRIES // width))
    vectors = predictor.vectors
    if (known := vectors.shape[0]) > 1:
        firsts = random.integers(known, size=count)
        seconds = (firsts + random.integers(1, known, size=count)) % known
        starts, ends = (dense(vectors[each]).astype(np.float64) for each in (firsts, seconds))
        steps = ends - starts
        if kernel := predictor.kernel:
            steps[:, kernel.code_features] = 0
        if kernel and kernel.is_local:  # or a narrow kernel would be 0 at them all
            term = kernel.terms[0]
            lengths = np.linalg.norm(steps * term.factors(width), term.inner, axis=1, keepdims=True)
            steps[::2] /= np.maximum(term.gamma ** (1 / term.inner) * lengths[::2], 1)
        steps[1::4] = 0
        return np.asarray(starts + steps * random.random((count, 1)))
    weights = linear_weights(predictor)
    if weights is None:
        centre = dense(vectors)
    else:
        intercept = np.broadcast_to(predictor.intercepts, weights.shape[0])
        centre = weights.T @ np.linalg.lstsq(dense(weights @ weights.T), -intercept)[0]
    return np.asarray(centre + random.normal(size=(count, width)))


def _numbers(transform: NumberTransform, X: Array, random: np.random.Generator) -> Column:
    values = transform.centre + transform.scale * X[:, 0]
    if transform.knee is not None:
        values = transform.pivot + transform.knee * np.sinh(values.clip(-_FARTHEST, _FARTHEST))
    values[random.random(len(X)) < _ODD] = np.nan
    qualifiers = None
    if transform.qualifiers:
        qualifiers = random.choice(np.array(["", *transform.qualifiers], object), len(X))
    return Column(ColumnType(transform.column, "number"), values, qualifiers=qualifiers)


def _dates(transform: DateTransform, X: Array, random: np.random.Generator) -> Column:
    seconds = random.uniform(0, DAY, len(X))
    if transform.span:
        first, last = transform.span
        seconds += random.uniform(first, last + (last - first) / 4, len(X))
    elif transform.scale is not None:
        seconds += transform.centre + transform.scale * X[:, 0].clip(-3, 3)
    seconds[random.random(len(X)) < _ODD] = np.nan
    return Column(ColumnType(transform.column, "date"), to_datetimes(seconds))


def _categories(transform: CategoryTransform, X: Array, random: np.random.Generator) -> Column:
    levels = [*transform.levels, "a value that training never saw"]
    codes, chance = np.minimum(X.argmax(axis=1), len(levels) - 1), random.random(len(X))
    codes[chance < 2 * _ODD] = len(levels) - 1
    codes[chance < _ODD] = -1
    return Column(ColumnType(transform.column, "category"), codes, Texts(levels))


def _levels(transform: LevelTransform, X: Array, random: np.random.Generator) -> Column:
    is_own = np.rint(X[:, :1]) == transform.values[0][: transform.category.width]
    return _categories(transform.category, is_own, random)


def _texts(transform: TextTransform, X: Array, random: np.random.Generator) -> Column:
    """Of terms that are drawn as often as training had them, in either case, and unseen words."""
    terms = np.array([*transform.terms.split("\n"), "unseenword"], object)
    chances = np.append(np.exp(-transform.idf), np.exp(-transform.idf).sum() * _ODD)
    drawn = random.choice(terms, (len(X), _TERMS), p=chances / chances.sum())
    texts = [" ".join(each[: random.integers(1, _TERMS)]) + "." for each in drawn]
    texts[::2] = map(str.title, texts[::2])
    codes = np.where(random.random(len(X)) < _ODD, -1, np.arange(len(X)))
    return Column(ColumnType(transform.column, "text"), codes, Texts(texts))


def _images(transform: ImageTransform, X: Array, random: np.random.Generator) -> Column:
    """Each cell has the brightness that the features give it, under some noise."""
    height, width, _ = shape = transform.format.shape
    cells = transform.restore(X).reshape(len(X), transform.rows, transform.columns, 1)
    cells = cells[:, np.arange(height) * transform.rows // height]
    cells = cells[:, :, np.arange(width) * transform.columns // width]
    pixels = (cells + random.integers(-_NOISE, _NOISE, (len(X), *shape))).clip(0, 255) * LEVEL
    kind = ColumnType(transform.column, "image")
    return Column(kind, np.arange(len(X)), images=pixels.astype(np.uint16))


_MAKERS: dict[str, Any] = {
    "number": _numbers,
    "date": _dates,
    "category": _categories,
    "level": _levels,
    "text": _texts,
    "text-score": lambda transform, X, random: _texts(transform.text, X, random),
    "image": _images,
}
