"""From a classifier's decision values to its winners, scores and probabilities.

Each function mirrors a method of one of `predictors.heads`, ties included.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from widemargin.evaluation.sigmoids import LARGEST_LOGIT, SUREST_PAIR
from widemargin.formats.onnx.graph import Value
from widemargin.formats.onnx.products import times
from widemargin.formats.onnx.transforms.columns import asinh
from widemargin.native.memory import Array
from widemargin.predictors.bends import KNEES, parts_of
from widemargin.predictors.heads import ClassHead, ClassScores, PairVote
from widemargin.predictors.pairs import reordered_pairs


class ClassOutputs(NamedTuple):
    """Matrices with a row for each row of data. A winner is a place among the classes."""

    winners: Value
    scores: Value
    probabilities: Value | None = None


def classify(values: Value, head: ClassHead) -> ClassOutputs:
    if isinstance(head, PairVote):
        found = _by_pairs(values, head)
    elif isinstance(head, ClassScores):
        found = _by_classes(values, head)
    else:
        raise TypeError(f"The head {type(head).__name__} has no rule for ONNX.")
    if found.probabilities is not None and head.by_probability:
        chances = found.probabilities
        gains = chances if head.costs is None else chances.apply("MatMul", -head.costs)
        return found._replace(winners=_best(gains))
    return found


def _by_classes(values: Value, head: ClassScores) -> ClassOutputs:
    each = values if len(head.classes) > 2 else (values * 0.0).beside(values)
    if head.bends is not None:
        logits = _bent_logits(values, head.bends, len(head.classes))
        return ClassOutputs(_best(logits), values, logits.apply("Softmax"))
    if head.sigmoids is not None:
        return ClassOutputs(_best(each), values, _against_the_rest(values, head.sigmoids))
    return ClassOutputs(_best(each), values, each.apply("Softmax") if head.is_softmax else None)


def _bent_logits(values: Value, bends: Array, classes: int) -> Value:
    (straight, *factors), offsets, mixing = parts_of(bends, classes)
    shares = (values + 1.0) / 2.0
    logits = shares.apply("MatMul", 4 * (mixing + straight * np.eye(classes))) + offsets
    for factor, (at, width) in zip(factors, KNEES, strict=True):
        logits = logits + asinh((shares - at) / width) * factor
    return logits


def _by_pairs(values: Value, head: PairVote) -> ClassOutputs:
    head.check_ties()
    count = len(head.classes)
    scores = values if count == 2 or head.by_pair else _standing(values, count, graded=True)
    probabilities = None if head.sigmoids is None else _probabilities(values, head.sigmoids, count)
    if head.by_probability:
        winners = values  # `classify` puts the likeliest class in its place
    elif head.precedence is not None and not head.break_ties:
        winners = _by_precedence(values, head.precedence)
    elif count == 2:
        winners = values.apply("GreaterOrEqual", 0.0)
    else:
        winners = _best(scores if head.break_ties else _standing(values, count, graded=False))
    return ClassOutputs(winners, scores, probabilities)


def _by_precedence(values: Value, order: Array) -> Value:
    """The vote of a model from a LIBSVM file, in which the earliest in `order` wins a tie."""
    places, signs = reordered_pairs(order)
    signs = -signs if len(order) == 2 else signs
    votes = _standing(values.take(places) * signs, len(order), graded=False)
    return values.graph.apply("Gather", order, _best(votes))


def _best(values: Value) -> Value:
    """The first of equals, as in NumPy."""
    return values.apply("ArgMax", axis=1)


def _standing(values: Value, count: int, *, graded: bool) -> Value:
    firsts, seconds = np.triu_indices(count, 1)
    pairs = np.arange(len(firsts))
    sides = sp.csr_array(
        (np.repeat([1.0, -1.0], len(pairs)), (np.append(firsts, seconds), np.tile(pairs, 2)))
    )
    won = values.apply("GreaterOrEqual" if graded else "Greater", 0.0).cast()
    # Class c is second in c pairs, and has each of those votes unless the first class takes it.
    votes = times(won, sides) + np.arange(count, dtype=np.float64)
    if not graded:
        return votes
    confidence = times(values, sides)
    return votes + confidence / ((abs(confidence) + 1.0) * 3.0)


def _expit(logits: Value) -> Value:
    """The operator Sigmoid would round small probabilities to 0."""
    falls = (-logits).apply("Clip", -LARGEST_LOGIT, LARGEST_LOGIT)
    return (falls.apply("Exp") + 1.0).apply("Reciprocal")


def _probabilities(values: Value, sigmoids: Array, count: int) -> Value:
    slopes, offsets = sigmoids.T
    if count == 2:
        logits = values * slopes - offsets
        return _expit((-logits).beside(logits))
    wins = _expit(values * slopes + offsets).apply("Clip", SUREST_PAIR, 1 - SUREST_PAIR)
    (a, b), pairs = np.triu_indices(count, 1), np.arange(len(sigmoids))
    places = np.zeros((count, count), np.int32)
    places[a, b], places[b, a] = pairs, pairs + len(pairs)
    identity = np.eye(count)
    r = wins.beside(1.0 - wins).take(places) * (1 - identity)
    form = 1.0 - r * r.apply("Transpose", perm=[0, 2, 1]) + (r * r).sum() * identity
    found = _solve_for_ones(form, count).apply("Max", SUREST_PAIR**2)
    return found / found.sum()


def _solve_for_ones(matrices: Value, count: int) -> Value:
    """p in A p = 1 for each row's A, by Gauss-Jordan elimination, as ONNX has no solver.

    A is positive definite, so it needs no pivoting. Each step uses up the first column of [A 1].
    """
    matrices.graph.holds(count * (count + 1))
    rest = matrices.apply("Pad", [0, 0, 0, 0, 0, 1], 1.0)
    for step, unit in enumerate(np.eye(count)):
        column, rest = rest.graph.apply_for(2, "Split", rest, [1, count - step], axis=2)
        row = rest.take([step]) / column.take([step])
        rest = rest - (column - unit[:, None]) * row
    return rest.apply("Squeeze", [2])


def _against_the_rest(scores: Value, sigmoids: Array) -> Value:
    logits = scores * sigmoids[:, 0] + sigmoids[:, 1]
    if len(sigmoids) == 1:
        logits = (-logits).beside(logits)
    log_expit = logits.apply("Min", 0.0) - ((-abs(logits)).apply("Exp") + 1.0).apply("Log")
    return log_expit.apply("Softmax")
