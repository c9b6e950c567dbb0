"""An explanation as lines of text, as JSON's figures and as the columns of a CSV file."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from widemargin.base.warning import catch_warnings
from widemargin.cli.tables import aligned, number
from widemargin.estimators.common.display import rounded
from widemargin.formats.atomic import replacing
from widemargin.insight.explanations.explanation import Explanation, Words
from widemargin.insight.shapley.game import pieces
from widemargin.tables.cells.text import cell_text, counted, quoted

_ROWS_SHOWN = 3  # unasked
_LONGEST_CELL, _WORDS_IN_CSV, _CELLS_AT_ONCE = 40, 10, 1 << 20
_ARRAYS = ("values", "base_values", "outputs", "errors")


def figures_of(found: Explanation) -> dict[str, Any]:
    names = ["output_name", "background_name", "exact", "feature_names", "words"]
    names += [name for name in ("files", "grid") if getattr(found, name)]
    arrays = {name: getattr(found, name) for name in (*_ARRAYS, "importance")}
    return {name: getattr(found, name) for name in names} | {"pairs": found.pairs or None} | arrays


def save_picture(found: Explanation, path: Path) -> int:
    """Of the first images, as PNG. Returns how many."""
    from matplotlib.figure import Figure

    from widemargin.insight.plots import images

    assert found.images is not None
    count = min(len(found.values), images.MOST_DRAWN)
    height = images.height_of(count, found.images.shape[1:])
    figure = Figure((1.5 * min(count, images.ACROSS), height), dpi=200, layout="constrained")
    images.image(found, figure.add_subplot(), row=range(count))
    with replacing(path) as stream, catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream, format="png", metadata={"Software": "widemargin"})
    return count


def _by_target(found: Explanation) -> list[Explanation]:
    if found.values.ndim == 2:
        return [found]
    return [
        replace(
            found,
            output_name=f"{found.output_name} of target {k + 1}",
            **{name: getattr(found, name)[..., k] for name in _ARRAYS[:3]},
        )
        for k in range(found.values.shape[2])
    ]


def csv_blocks(whole: Explanation, numbers: list[int]) -> Iterator[dict[str, Any]]:
    """The user's names come after a prefix, so that none can clash with ours."""
    for target, found in enumerate(_by_target(whole), 1):
        for part in pieces(len(numbers), _CELLS_AT_ONCE / len(found.feature_names)):
            columns: dict[str, Any] = {"row": np.array(numbers[part])}
            if found.files:
                columns["file"] = np.array(found.files[part], object)
            if found is not whole:
                columns["target"] = np.full(part.stop - part.start, target)
            if found.pairs:
                columns["winner"], columns["runner_up"] = np.array(found.pairs[part], object).T
            columns |= {"output": found.outputs[part], "base_value": found.base_values[part]}
            for prefix, values in ("value", found.values), ("error", found.errors):
                if values is not None:
                    names = (f"{prefix}_{name}" for name in found.feature_names)
                    columns |= zip(names, values[part].T, strict=True)
            for name, rows in found.words.items():
                texts = [_listed(words[:_WORDS_IN_CSV]) for words in rows[part]]
                columns[f"words_{name}"] = np.array(texts, object)
            yield columns


def explanation_lines(
    whole: Explanation, numbers: list[int], top: int, *, in_full: bool
) -> Iterator[str]:
    """`in_full` shows every row, and otherwise only the first few are."""
    for found in _by_target(whole):
        kind = "Exact" if found.exact else "Sampled estimates of the"
        yield f"{kind} Shapley values of {found.output_name}, for {counted(len(numbers), 'row')}."
        yield f"Background: {found.background_name}."
        if len(numbers) > 1:
            yield from _overall_lines(found, top)
        for row, label in enumerate(numbers if in_full else numbers[:_ROWS_SHOWN]):
            yield from _row_lines(found, row, label, top)
    if not in_full and len(numbers) > _ROWS_SHOWN:
        yield "\n--row shows another row; -o and --json give them all."
    if whole.grid:
        yield "\nThese are cells of the image, each with its brightness. --picture draws them."


def _overall_lines(found: Explanation, top: int) -> Iterator[str]:
    importance, names = found.importance, found.feature_names
    order = np.argsort(-importance, kind="stable")
    yield "\nImportance (the mean size of a column's values)"
    yield from aligned([(names[k], number(importance[k])) for k in order[:top]])
    if len(order) > top:
        yield f"  and {len(order) - top:,} more; --top shows them."
    for column, words in found.telling_words(top).items():
        if words:
            yield f"\nMost telling words in {quoted(column)} (their typical values)"
            yield from aligned([(word, _signed(value)) for word, value in words])


def _row_lines(found: Explanation, row: int, label: int, top: int) -> Iterator[str]:
    values, errors = found.values[row], found.errors
    order = np.argsort(-np.abs(values), kind="stable")
    pair = " against ".join(quoted(str(each)) for each in found.pairs[row]) if found.pairs else ""
    file = f", {found.files[row]}" if found.files else ""
    yield f"\nRow {label:,}{file}" + (pair and f": {pair}")
    lines = [("Base value", "", number(found.base_values[row]), "")]
    for k in order[:top]:
        error = "" if errors is None else f"+/- {rounded(errors[row, k], 2)}"
        lines.append((found.feature_names[k], _cell(found.data[row, k]), _signed(values[k]), error))
    if len(rest := order[top:]):
        lines.append((counted(len(rest), "other"), "", _signed(values[rest].sum()), ""))
    yield from aligned([*lines, ("Total", "", number(found.outputs[row]), "")], left=(0, 1, 3))
    for column, rows in found.words.items():
        if rows[row]:
            yield f"  Words in {quoted(column)}: {_listed(rows[row][:top])}"


def _listed(words: Words) -> str:
    return ", ".join(f"{quoted(word)} {value:+.3g}" for word, value in words)


def _signed(value: float) -> str:
    return "+" * bool(value > 0) + number(value)


def _cell(cell: Any) -> str:
    text = cell_text(cell)
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 3] + "..."
