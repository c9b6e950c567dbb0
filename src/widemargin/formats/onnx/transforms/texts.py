"""Free text to its TF-IDF, as `tables.cells.terms` and `features.texts` find it.

ONNX can neither normalise text nor replace within it. So a block of texts becomes one array of
character codes, and words are found in that by arithmetic. Each is then known by a 62-bit hash.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from widemargin.features.learnt.text_scores import TextScoreTransform
from widemargin.features.texts import TextTransform
from widemargin.formats.onnx.graph import RUNTIME, Value
from widemargin.formats.onnx.products import times
from widemargin.formats.onnx.transforms import characters
from widemargin.native.memory import Array
from widemargin.tables.cells.personal import EMAIL
from widemargin.tables.cells.terms import BETWEEN_WORDS, IN_A_WORD, LONG_NUMBER
from widemargin.tables.cells.text import WORD_GAPS

_PRIME = 2**31 - 1
_ENTRIES = 1 << 16  # that a row is taken to need, since the longest text sets a block's width
# Two codes beyond Unicode's stand for all the letters, and all the signs, that no term has.
_OTHER_LETTER, _OTHER_SIGN = 0x110000, 0x110001
_SPACE, _SIGN, _LETTER, _DIGIT = range(4)
_UNKNOWN = -1


class Characters(NamedTuple):
    """Those of all the texts, one after another. Each text ends in a space."""

    codes: Value
    sorts: Value
    rows: Value


def text_scores(
    cells: Value, transform: TextScoreTransform, missing: Collection[str], *, withholds: bool
) -> Value:
    features = text_features(cells, transform.text, missing, withholds=withholds)
    return times(features, np.array(transform.weights))


def text_features(
    cells: Value, transform: TextTransform, missing: Collection[str], *, withholds: bool
) -> Value:
    graph, width = cells.graph, transform.width
    graph.holds(max(width, _ENTRIES))
    terms = [term.split(" ") for term in transform.terms.split("\n")]
    numbers = {word: k for k, word in enumerate(sorted({word for term in terms for word in term}))}
    # One more text, dropped at the end, has a word, so that no array is ever empty.
    texts = cells.apply("Concat", [["@"]], axis=0).apply("Squeeze", [1])
    space, gaps = characters.space_pattern(), map(re.escape, sorted({*WORD_GAPS, *missing}))
    is_gap = texts.apply("RegexFullMatch", pattern=f"{space}*(?i:{'|'.join(gaps)}){space}*")
    found = _characters(is_gap.select("", texts), {*"".join(numbers)}, withholds=withholds)
    words, rows = _words(found, list(numbers))

    # A pair's key is beyond every word's. It is not sought across texts, or with an unknown word.
    size, following = len(numbers), _shifted(words, -1)
    is_pair = _shifted(rows, -1).apply("Equal", rows)
    is_pair = is_pair.apply("And", words.apply("Min", following).apply("Greater", _UNKNOWN))
    pairs = is_pair.select((words + 1) * size + following, _UNKNOWN)
    keys = [numbers[t[-1]] + (size * (numbers[t[0]] + 1) if len(t) > 1 else 0) for t in terms]
    table = dict(zip(keys, range(width), strict=True))
    places = graph.look_up(words.apply("Concat", pairs, axis=0), table, width)

    # Each row has one more feature, which gathers the unknown terms and has no weight.
    entries = rows.apply("Concat", rows, axis=0) * (width + 1) + places
    entries, _, _, counts = graph.apply_for(4, "Unique", entries)
    rows, height = entries / (width + 1), texts.apply("Shape")
    idf = graph.apply("Gather", np.append(transform.idf, 0), entries - rows * (width + 1))
    weights = (counts.cast().apply("Log") + 1.0) * idf
    squares = _added_at(rows, weights * weights, height).take(rows, axis=0)
    weights = weights / squares.apply("Max", np.finfo(float).tiny).apply("Sqrt")
    X = _added_at(entries, weights, height * (width + 1)).apply("Reshape", [-1, width + 1])
    return X.apply("Slice", [0, 0], [-1, -1])


def _added_at(places: Value, values: Value, size: Value) -> Value:
    zeros = places.graph.apply("Expand", 0.0, size)
    return zeros.apply("ScatterElements", places, values, reduction="add")


def _shifted(values: Value, steps: int) -> Value:
    """Each entry has the one so many steps before it, or 0."""
    padded = values.apply("Pad", [max(steps, 0), max(-steps, 0)])
    ends = ([0], [-steps]) if steps > 0 else ([-steps], [np.iinfo(np.int64).max])
    return padded.apply("Slice", *ends)


def _places(flags: Value) -> Value:
    return flags.apply("NonZero").apply("Squeeze", [0])


def _characters(texts: Value, alphabet: set[str], *, withholds: bool) -> Characters:
    graph, readings = texts.graph, characters.readings({*alphabet, "@"})
    joining = sorted(re.escape(piece) for piece in readings if len(piece) > 1)
    pattern = "|".join([*[EMAIL] * withholds, *joining, "(?s:.)"])
    settings = {"mark": 0, "mincharnum": 1, "pad_value": " ", "tokenexp": pattern}
    pieces = texts.apply("StringConcat", " ").apply("Tokenizer", domain=RUNTIME, **settings)
    length, pieces = pieces.apply("Shape", start=1), pieces.apply("Reshape", [-1])

    # Most pieces pad the shorter texts, and only the first of a run of spaces matters.
    shown = pieces.apply("Equal", " ").apply("Not").cast(np.int64)
    kept = _places((shown + _shifted(shown, 1)).apply("Greater", 0))
    pieces, rows = pieces.take(kept, axis=0), kept / length

    spelt = list(dict.fromkeys(readings.values()))
    numbers = {reading: k for k, reading in enumerate(spelt)}
    found = graph.look_up(pieces, {k: numbers[v] for k, v in readings.items()}, _UNKNOWN)
    # Of the pieces that are not listed, only an e-mail address has several characters.
    unlisted = _places(found.apply("Equal", _UNKNOWN))
    strangers = pieces.take(unlisted, axis=0)
    is_letter = strangers.apply("RegexFullMatch", pattern=characters.word_pattern())
    is_single = strangers.apply("RegexFullMatch", pattern="(?s:.)")
    others = is_letter.select(len(spelt), is_single.select(len(spelt) + 1, numbers["@"]))
    found = found.apply("ScatterElements", unlisted, others)

    # A piece may become several characters, as a ligature does.
    text = "".join(spelt)
    codes = np.array([*map(ord, text), _OTHER_LETTER, _OTHER_SIGN])
    sorts = np.array([*map(_sort_of, text), _LETTER, _SIGN])
    sizes = np.array([*map(len, spelt), 1, 1])
    counts = graph.apply("Gather", sizes, found)
    offsets = graph.apply("Range", 0, counts.apply("ReduceMax", keepdims=0), 1)
    pairs = offsets.apply("Less", counts.apply("Unsqueeze", [1])).apply("NonZero")
    owners = pairs.take(0, axis=0)
    at = graph.apply("Gather", np.cumsum(sizes) - sizes, found.take(owners, axis=0))
    at = at + pairs.take(1, axis=0)
    own = [graph.apply("Gather", each, at) for each in (codes, sorts)]
    return Characters._make([*own, rows.take(owners, axis=0)])


def _sort_of(character: str) -> int:
    patterns = {_SPACE: f"[{BETWEEN_WORDS}]", _DIGIT: r"\d", _LETTER: IN_A_WORD}
    return next((sort for sort, each in patterns.items() if re.match(each, character)), _SIGN)


def _words(found: Characters, known: list[str]) -> tuple[Value, Value]:
    """Each word's or sign's place among the `known`, and its row."""
    graph, (codes, sorts, rows) = found.codes.graph, found
    digits = sorts.apply("Equal", _DIGIT).cast(np.int64)
    # A run of digits that is long enough is found at its end, and is then marked from there.
    ends = graph.apply("Min", digits, *(_shifted(digits, k) for k in range(1, LONG_NUMBER)))
    long = graph.apply("Max", ends, *(_shifted(ends, -k) for k in range(1, LONG_NUMBER)))
    codes = long.apply("Equal", 1).select(ord("0"), codes)

    goes_on = sorts.apply("Min", _shifted(sorts, 1)).apply("GreaterOrEqual", _LETTER)
    kept = _places(sorts.apply("Greater", _SPACE))
    codes, rows, begins = (each.take(kept, axis=0) for each in (codes, rows, goes_on.apply("Not")))
    starts, size = _places(begins), kept.apply("Shape")
    owners = begins.cast(np.int64).apply("CumSum", 0) - 1
    offsets = graph.apply("Range", 0, size.apply("Squeeze"), 1) - starts.take(owners, axis=0)
    bounds = starts.apply("Concat", size, axis=0)

    longest = max(map(len, known))  # all later places share a factor, as no known word has them
    factors = np.random.default_rng(0).integers(1, _PRIME, (longest + 1, 2))
    own = graph.apply("Gather", factors, offsets.apply("Min", longest))
    parts = (own * codes.apply("Unsqueeze", [1])).apply("Mod", _PRIME)
    sums = parts.apply("CumSum", 0).apply("Pad", [1, 0, 0, 0]).take(bounds, axis=0)
    sums = sums.apply("Slice", [1], [np.iinfo(np.int64).max]) - sums.apply("Slice", [0], [-1])
    hashes = sums.apply("Mod", _PRIME)
    keys = hashes.take(0) * _PRIME + hashes.take(1)
    table = dict(zip(_hashes(known, factors).tolist(), range(len(known)), strict=True))
    return graph.look_up(keys, table, _UNKNOWN), rows.take(starts, axis=0)


def _hashes(words: list[str], factors: Array) -> Array:
    """Twice over, the sum of each character's code times a random factor for its place."""
    sizes, codes = np.array([*map(len, words)]), np.array([*map(ord, "".join(words))])
    starts = np.cumsum(sizes) - sizes
    parts = factors[np.arange(len(codes)) - starts.repeat(sizes)] * codes[:, None] % _PRIME
    return np.asarray(np.add.reduceat(parts, starts) % _PRIME @ [_PRIME, 1])
