"""Rows that sum up others, such as `Subtotal`, `North Total` and the `All` of a pivot table.

A label only makes a row a suspect, since a firm may be called Total. Its figures decide.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from widemargin.base.warning import warn
from widemargin.tables.cells.arrays import Floats, Mask, as_text, floats, mask, matches
from widemargin.tables.cells.numbers import read_numbers
from widemargin.tables.cells.text import counted, is_number, quoted
from widemargin.tables.grids.grid import Chunk, Grid
from widemargin.tables.grids.layout import holds_values

Rows = NDArray[np.intp]

_WORDS = (
    r"(?:grand |sub[- ]?|sous-)?total(?:s|es?)?|sum|all|overall|average|avg|mean"
    r"|(?:gesamt|zwischen|teil)?(?:summe|ergebnis)|(?:ins)?gesamt|totaal|итого|всего|[合小总總][計计]"
)
_LABEL = (
    rf"(?i)^[\s(*]*(?:(?P<alone>{_WORDS})|(?P<first>{_WORDS})[\s:].{{1,60}}"
    rf"|.{{1,60}}\s\(?(?P<last>{_WORDS}))[\s:.)*]*$"
)
_PLAIN = rf"(?i)^\W*(?:{_WORDS})\W*$|^totals?\b|total\W*$"
_MOST = 12  # columns of labels, columns of figures and kinds of label that are examined
_MOST_ROWS = 200_000  # that are examined at once
_MOST_TRIED = 1000  # rows of one label, before the rest are examined
_ROUNDING = 0.005  # the share by which a printed figure may be off
_COMMONPLACE = 0.05  # a figure that so many ordinary rows have may agree by chance


def without_totals(grid: Grid, *, whole: bool, every_row: bool) -> Grid:
    """Leaves them out aloud. If `every_row` is to be answered, they stay, to keep the step."""

    def chunks() -> Iterator[Chunk]:
        count, first = 0, ""
        for chunk in _whole(grid) if whole else grid.chunks:
            rows, labels = find_totals(grid, chunk)
            if len(rows):
                label = next(filter(None, (cells[rows[0]].as_py() for cells in labels.values())))
                first = first or f"{quoted(label)} on {chunk.places.at(int(rows[0]))}"
                count += len(rows)
            yield _in_step(grid, chunk, rows, labels) if every_row else _taken(chunk, rows)
        if count:
            done = "found" if every_row else "left out"
            warn(
                f"{grid.source}: {done} {counted(count, 'row')} with a total or mean of others; "
                f"the first is {first}."
            )

    return replace(grid, chunks=chunks())


def with_totals_emptied(grid: Grid) -> Grid:
    """For a block of a large table, whose rows keep their numbers. These then have no target."""
    chunk = grid.whole()
    grid = replace(grid, row_names=())  # they are numbered within the block
    if len(rows := find_totals(grid, chunk)[0]):
        chunk = replace(chunk, arrays=[_emptied(array, rows) for array in chunk.arrays])
    return replace(grid, chunks=iter([chunk]))


def _whole(grid: Grid) -> Iterator[Chunk]:
    whole = grid.whole()
    for start in range(0, count := len(whole.places), _MOST_ROWS):
        stop = min(start + _MOST_ROWS, count)
        places = whole.places.take(np.arange(start, stop))
        yield Chunk([array[start:stop] for array in whole.arrays], places)


def _taken(chunk: Chunk, rows: Rows) -> Chunk:
    if not len(rows):
        return chunk
    kept = np.delete(np.arange(len(chunk.places)), rows)
    return Chunk([_take(array, kept) for array in chunk.arrays], chunk.places.take(kept))


def _emptied(array: pa.Array, rows: Rows) -> pa.Array:
    places = np.arange(len(array))
    return _take(array, pa.array(places, mask=np.isin(places, rows)))


def _take(array: pa.Array, rows: Rows | pa.Array) -> pa.Array:
    try:
        return array.take(rows)
    except pa.ArrowNotImplementedError:  # for text as Polars holds it
        return as_text(array, trim=False).take(rows)


def _in_step(grid: Grid, chunk: Chunk, rows: Rows, labels: dict[int, pa.Array]) -> Chunk:
    """A label among numbers or dates becomes a gap. A file's last row can go, as none follows."""
    arrays, last = list(chunk.arrays), rows[:0]
    for column, cells in labels.items():
        if column >= 0 and len(rows) and _is_of_values(_emptied(arrays[column], rows)):
            own = rows[mask(cells.is_valid())[rows]]
            arrays[column] = _emptied(arrays[column], own)
            if not grid.is_typed and own.tolist() == [len(cells) - 1] and len(rows) == 1:
                last = own
    return _taken(Chunk(arrays, chunk.places), last)


def _is_of_values(array: pa.Array) -> bool:
    cells = as_text(array[:1000]).drop_null()[:20].to_pylist()
    return holds_values([[cell] for cell in cells], 0)


def find_totals(grid: Grid, chunk: Chunk) -> tuple[Rows, dict[int, pa.Array]]:
    """Their rows, and each column's suspect labels. A frame's row names count from -1 down."""
    places = chunk.places.numbers - 1
    names = {-k: each.take(places) for k, each in enumerate(grid.row_names, 1)}
    labels, words = {}, {}
    for column, array in (names | _label_columns(chunk.arrays)).items():
        if (found := matches(texts := as_text(array, trim=False), _LABEL)).any():
            labels[column] = _emptied(texts, np.flatnonzero(~found))
            words[column] = np.flatnonzero(found)
    is_total = np.zeros(len(chunk.places), bool)
    if not labels:
        return np.flatnonzero(is_total), labels
    figures, families = _figures(grid, chunk), _families(labels, words)
    is_suspect = np.isin(np.arange(len(is_total)), np.concatenate(list(words.values())))
    if is_suspect.all():
        return np.flatnonzero(is_total), labels
    # Totals of several levels must not count each other, and yet a suspect may be an ordinary row.
    for aside in (is_suspect, is_total) if len(families) > 1 else (is_suspect,):
        for rows in families:
            if not is_total[rows].any():
                is_total[_summing(figures, rows, aside)] = True
    if is_suspect[-1] and not is_total[-1]:
        last = (cells[-1].as_py() or "" for cells in labels.values())
        is_lone = any(re.search(_PLAIN, label) for label in last) and any(
            rows.tolist() == [len(is_total) - 1] for rows in families
        )
        closes = _closes(figures[:-1][~is_total[:-1]], figures[-1], is_lone=is_lone)
        is_total[-1] = closes or (is_lone and _is_out_of_place(chunk, labels))
    return np.flatnonzero(is_total), labels


def _label_columns(arrays: Sequence[pa.Array]) -> dict[int, pa.Array]:
    """Those of words, and the first few, where a label may stand below years."""
    found = {}
    for column, array in enumerate(arrays):
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if str(kind) in ("string", "large_string", "string_view") and (
            column < 3
            or not (is_number(array[0].as_py() or "") and is_number(array[-1].as_py() or ""))
        ):
            found[column] = array
            if len(found) == _MOST:
                break
    return found


def _families(labels: dict[int, pa.Array], words: dict[int, Rows]) -> list[Rows]:
    """The rows that have the same word in the same columns, the largest group first."""
    suspects = np.unique(np.concatenate(list(words.values())))
    family = np.zeros(len(suspects), np.intp)
    for column in words:
        texts = labels[column].take(suspects).dictionary_encode()
        parts = pc.extract_regex(texts.dictionary, _LABEL).flatten()
        marks = pc.utf8_lower(pc.binary_join_element_wise(*parts, "|")).dictionary_encode().indices
        codes = marks.take(texts.indices).fill_null(len(marks)).to_numpy()
        family = np.unique(family * (len(marks) + 1) + codes, return_inverse=True)[1]
    _, firsts, sizes = np.unique(family, return_index=True, return_counts=True)
    return [suspects[family == each] for each in np.lexsort((firsts, -sizes))[:_MOST]]


def _figures(grid: Grid, chunk: Chunk) -> Floats:
    """The last few columns of numbers, with NaN for any other cell."""
    columns = []
    for array in reversed(chunk.arrays):
        values = _numbers(array, grid.points_may_group)
        if np.isfinite(values).any():
            columns.append(np.clip(values, -1e100, 1e100))
        if len(columns) == _MOST:
            break
    return np.column_stack(columns) if columns else np.empty((len(chunk.places), 0))


def _numbers(array: pa.Array, points_may_group: bool) -> Floats:
    if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
        return floats(array)
    if pa.types.is_nested(array.type) or not _is_of_values(array):
        return np.empty(0)
    choices = map(read_numbers(as_text(array))[0].under, (points_may_group, not points_may_group))
    return max(choices, key=lambda values: int(np.isfinite(values).sum()))


def _summing(figures: Floats, rows: Rows, aside: Mask) -> Rows:
    """Those of these like rows that sum up others, provided that most of them clearly do."""
    aside = aside | np.isin(np.arange(len(aside)), rows)
    own, others = figures[rows], np.where(aside[:, None], np.nan, figures)
    # Each row may stand for a part that is told by its other cells, and lies anywhere.
    total, count = np.nansum(others, axis=0), np.isfinite(others).sum(axis=0)
    together = np.isclose(np.nansum(own, axis=0), total, 1e-4, 0) & (count > 1.8 * len(rows))
    if not together.any() and len(rows) > _MOST_TRIED:  # a common category is soon cleared
        end = rows[_MOST_TRIED]
        if not len(_summing(figures[:end], rows[:_MOST_TRIED], aside[:end])):
            return rows[:0]
    is_rare = _are_rare(own, others[~aside])
    if (together & (is_rare.mean(axis=0) > 0.5) & (total != 0)).any():
        return rows
    sums, counts, squares = (
        np.pad(np.nancumsum(each, axis=0), ((1, 0), (0, 0)))
        for each in (others, np.isfinite(others), others**2)
    )
    spans = [(np.zeros_like(rows), np.full_like(rows, len(aside)))]
    for marks in np.flatnonzero(aside), rows:  # back or on to the next of any kind, or of its own
        edges, places = np.r_[0, marks, len(aside)], marks.searchsorted(rows)
        spans += [(edges[places], rows), (rows, edges[places + 2])]
    fits, tells = np.zeros((2, len(rows)), bool)
    for first, stop in spans:
        total, count = sums[stop] - sums[first], counts[stop] - counts[first]
        mean, square = np.array([total, squares[stop] - squares[first]]) / np.maximum(count, 1)
        # In a column that drifts, such as a row number, any cell is near its group's mean.
        is_central = 25 * (own - mean) ** 2 < square - mean**2 * (1 + 1e-9)
        is_sum, is_mean = _agree(own, total), _agree(own, mean) & is_central
        # A row may well lie near the mean in one column of many.
        is_mean &= (2 * is_mean.sum(axis=1) >= np.isfinite(own).sum(axis=1))[:, None]
        agrees = (is_sum | is_mean) & (own != 0)
        fits |= agrees.any(axis=1)
        tells |= (agrees & is_rare & (count > 1)).any(axis=1)
    if fits.mean() <= 0.5 or tells.sum() < fits.sum() / 3:
        return rows[:0]
    # The group of the first or the last may lie partly in another chunk.
    return rows[fits | ((len(rows) > 4) & np.isin(rows, rows[[0, -1]]))]


def _agree(figures: Floats, expected: Floats) -> Mask:
    return np.abs(figures - expected) <= _ROUNDING * np.abs(figures)


def _are_rare(own: Floats, others: Floats) -> Mask:
    is_rare = np.zeros(own.shape, bool)
    for column, values in enumerate(np.sort(others[:: len(others) // 10_000 + 1], axis=0).T):
        figures = own[:, column]
        tolerance = _ROUNDING * np.abs(figures)
        near = values.searchsorted(figures + tolerance, "right") - values.searchsorted(
            figures - tolerance
        )
        is_rare[:, column] = near <= _COMMONPLACE * len(values)
    return is_rare


def _closes(others: Floats, last: Floats, *, is_lone: bool) -> bool:
    """Whether the last row sums up all the others.

    If no other has its label, it need not be exact: rows may have been filtered since, and the
    mean of a pivot table weighs each row by a count that is not shown.
    """
    used = np.isfinite(last) & (np.isfinite(others).sum(axis=0) > 0)
    others, last = others[:, used], last[used]
    if not used.any():
        return False
    total, is_highest = np.nansum(others, axis=0), last > np.nanmax(others, axis=0)
    if (_agree(last, total) & is_highest).any():
        return True
    error = np.nanstd(others, axis=0) / np.sqrt(np.isfinite(others).sum(axis=0))
    is_mean = np.abs(last - np.nanmean(others, axis=0)) < error
    is_large = is_highest & (last > 0.8 * np.nansum(np.abs(others), axis=0))
    return bool(is_lone and max(is_mean.mean(), is_large.mean()) > 0.5)


def _is_out_of_place(chunk: Chunk, labels: dict[int, pa.Array]) -> bool:
    """Whether the last row's label is among numbers or dates, or the row has no other words."""
    columns = _label_columns(chunk.arrays)
    own = [k for k in columns if k in labels and labels[k][-1].is_valid]
    words = [k for k, array in columns.items() if not _is_of_values(array[:-1])]
    beside = [as_text(columns[k][-2:]).to_pylist() for k in words if k not in own]
    is_bare = bool(beside) and all(cells[0] and not cells[-1] for cells in beside)
    return is_bare or any(k not in words for k in own)
