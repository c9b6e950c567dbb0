"""A column of text to the features of its categories, matching cells as `tables` does."""

import unicodedata
from collections.abc import Iterator, Mapping

import numpy as np

from widemargin.features.categories import CategoryTransform
from widemargin.features.learnt.levels import LevelTransform
from widemargin.formats.onnx.graph import Value
from widemargin.tables.cells.text import TRUTHS, WORD_GAPS, identity, tidy

_FILLER = "\x1f"  # `tidy` takes it for a space, so no level has it
_NUMBER = r" *[-+]?(\d{1,40}(\.\d{0,40})?|\.\d{1,40})([eE][-+]?\d\d?)? *"  # never overflows
_NO_FEATURE, _NO_MATCH = -1, -2


def category_features(cells: Value, transform: CategoryTransform, missing: set[str]) -> Value:
    places = _places(cells, transform, missing)
    return places.apply("Equal", np.arange(transform.width)).cast()


def level_features(cells: Value, transform: LevelTransform, missing: set[str]) -> Value:
    places = _places(cells, transform.category, missing).apply("Squeeze", [1])
    return cells.graph.apply("Gather", np.column_stack(transform.values), places)


def _places(cells: Value, transform: CategoryTransform, missing: set[str]) -> Value:
    """Each cell's feature, or -1. `missing` has the user's own marks for a gap, in lower case.

    A rare level has the feature of an unseen one, so the graph need not list it.
    """
    graph, levels = cells.graph, {level: place for place, level in enumerate(transform.levels)}
    unseen = len(levels) if transform.rare else _NO_FEATURE
    gap = transform.width - 1 if transform.marks_gaps else _NO_FEATURE
    gaps = dict.fromkeys(sorted(WORD_GAPS | missing), gap)
    apart = {text: levels.pop(text, unseen) for text in transform.apart}
    apart = {text: place for text, place in apart.items() if text.lower() not in missing}
    if transform.is_flag:
        places_of = {transform.identity(level): place for level, place in levels.items()}
        levels |= {w: places_of.get(transform.identity(w), unseen) for w in [*TRUTHS, "0", "1"]}
    length = 1 + max(len(text.split()) for text in levels | gaps | apart)
    # One more cell, dropped at the end, since the operators on text fail on an empty batch.
    cells = cells.apply("Concat", [[""]], axis=0)
    words = _words(cells.apply("Squeeze", [1]), length)
    exact = words[0]
    for word in words[1:]:
        exact = exact.apply("StringConcat", " ").apply("StringConcat", word)
    # Any other locale may be absent where the graph runs.
    folded = exact.apply("StringNormalizer", case_change_action="LOWER", locale="C")

    table = _table(levels, length, keep_case=transform.keep_case)
    places = graph.look_up(exact if transform.keep_case else folded, table, unseen)
    marks = graph.look_up(folded, _table(gaps, length, keep_case=False), _NO_MATCH)
    places = marks.apply("Equal", _NO_MATCH).select(places, marks).apply("Unsqueeze", [1])
    keys = {identity(text): place for text, place in (levels | gaps).items()}
    if numbers := {key: place for key, place in keys.items() if isinstance(key, float)}:
        places = _by_value(cells, words[0].apply("Unsqueeze", [1]), numbers, places)
    if apart:
        typed = graph.look_up(exact, _table(apart, length, keep_case=True), _NO_MATCH)
        typed = typed.apply("Unsqueeze", [1])
        places = typed.apply("Equal", _NO_MATCH).select(places, typed)
    return places.apply("Slice", [0], [-1])


def _words(cells: Value, length: int) -> list[Value]:
    """The first `length` words of each cell, padded with the filler. Stray spaces are gone."""
    padded = cells.apply("StringConcat", f" {_FILLER}" * length)
    words, _ = cells.graph.apply_for(2, "StringSplit", padded, maxsplit=length)
    cells.graph.holds(4 * length)
    return [words.take(place) for place in range(length)]


def _table(places: Mapping[str, int], length: int, *, keep_case: bool) -> dict[str, int]:
    """With each text as the graph will have it, once its words are joined again."""
    return {
        " ".join([*spelling.split(), *[_FILLER] * length][:length]): place
        for text, place in places.items()
        for spelling in _spellings(text, keep_case=keep_case)
    } or {"": _NO_FEATURE}  # which no cell matches, but a table cannot be empty


def _spellings(text: str, *, keep_case: bool) -> Iterator[str]:
    """The graph lowers only A to Z, so the usual forms of other letters are listed."""
    cases = [text.lower(), text.upper(), text.title(), text.capitalize(), text.casefold()]
    key = identity(text, keep_case=keep_case)
    for cased in [text, *cases]:
        if identity(tidy(cased), keep_case=keep_case) == key:
            for form in unicodedata.normalize("NFC", cased), unicodedata.normalize("NFD", cased):
                yield form if keep_case else form.encode().lower().decode()


def _by_value(cells: Value, word: Value, numbers: Mapping[float, int], places: Value) -> Value:
    """7, 7.0 and 007 are one level. Cells that are none of these numbers keep their `places`."""
    values = cells.apply("RegexFullMatch", pattern=_NUMBER).select(word, "NaN").cast()
    hits = values.apply("Equal", list(numbers)).cast()
    cells.graph.holds(len(numbers))
    found = (hits * (np.array(list(numbers.values()), np.float64) - _NO_MATCH)).sum()
    return found.apply("Greater", 0.0).select(found.cast(np.int64) + _NO_MATCH, places)
